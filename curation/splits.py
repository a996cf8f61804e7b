"""`splits`: making and checking a study's splits."""

import math
import sys
from collections.abc import Mapping, Sequence
from itertools import compress
from typing import Any

import numpy as np
import pandas as pd

from privlabel.core.commands import command
from privlabel.core.errors import PrivlabelError
from privlabel.core.images.keys import match_keys
from privlabel.core.messages import log
from privlabel.core.ratings.arrays import ABSENT, PRESENT, Mask, Ratings, is_decided
from privlabel.core.system.files import PathLike
from privlabel.core.tables.cell_tables import IMAGE_COLUMNS, check_split_name, image_column, read_keys
from privlabel.core.tables.cells import EMPTY_WORDS, split_list
from privlabel.core.tables.read import TableSource, read_table
from privlabel.core.tables.table import Expected
from privlabel.core.tables.write import print_table
from privlabel.core.wording import count, some
from privlabel.curation.stratification import joined_units, stratify, subset
from privlabel.pictures.copy_groups import find_duplicates
from privlabel.study.database import Study
from privlabel.study.loading import load_ratings
from privlabel.study.opening import use_study
from privlabel.study.room import require_room_for_cells
from privlabel.study.stored_splits import in_split, load_members, load_partition, save_splits, split_names


@command("splits list")
def splits_list(*, study: PathLike) -> pd.DataFrame:
    """List the splits and subsets. `export splits` gives their images.

    Each has its size, and the attribute whose share is furthest from the whole study's.

    Examples:
        privlabel splits list --study my-study
    """
    with use_study(study) as opened:
        return _splits_overview(opened, load_ratings(opened, []))


@command("splits make")
def splits_make(
    *,
    study: PathLike,
    shares: Mapping[str, float] | str = "train=70,val=10,test=20",
    seed: int = 0,
    subjects: TableSource | None = None,
    replace: bool = False,
) -> pd.DataFrame:
    """Make splits with like shares of each attribute. Copies, and a subject's images, stay in one split.

    Args:
        shares: (NAME=N,NAME=N) Each split's share of the images.
        replace: Replace the splits that the study already has.

    Examples:
        privlabel splits make --study my-study --shares train=80,test=20
    """
    wanted = _read_shares(shares)
    with use_study(study) as opened:
        require_room_for_cells(opened)
        ratings = load_ratings(opened, [])
        if load_partition(opened, ratings.images) and not replace:
            raise PrivlabelError(
                "The study has splits, which others' results may rest on. Add --replace to make new ones."
            )
        _make_splits(opened, ratings, wanted, subjects, seed)
        return _splits_overview(opened, ratings)


@command("splits official")
def splits_official(*, study: PathLike) -> pd.DataFrame:
    """Go back to the splits that came with the labels.

    Examples:
        privlabel splits official --study my-study
    """
    with use_study(study) as opened:
        require_room_for_cells(opened)
        ratings = load_ratings(opened, [])
        if not load_members(opened, "official", ratings.images):
            raise PrivlabelError("No splits came with the labels. Import labels with a `split` column, or VISPR.")
        save_splits(opened, "made", {})
        return _splits_overview(opened, ratings)


@command("splits subset")
def splits_subset(
    name: str, *, study: PathLike, size: int, split: str | None = None, at_least: int = 5, seed: int = 0
) -> pd.DataFrame:
    """Draw a smaller set that keeps the rare attributes.

    Args:
        name: (NAME) The subset's name, for use with --split.
        size: How many images.
        at_least: Positives to keep of each attribute, where possible.

    Examples:
        privlabel splits subset small --size 500 --split test --study my-study
    """
    with use_study(study) as opened:
        ratings = load_ratings(opened, [])
        _make_subset(opened, ratings, name, split, size, at_least, seed)
        return _splits_overview(opened, ratings)


def _print_and_fail_on_a_leak(problems: pd.DataFrame) -> None:
    print_table(problems)
    if "leak" in set(problems["problem"]):
        sys.exit(1)


@command("splits check", show=_print_and_fail_on_a_leak)
def splits_check(*, study: PathLike, subjects: TableSource | None = None) -> pd.DataFrame:
    """List leaks between the splits, and copies whose labels disagree. A leak gives the exit code 1.

    There is one row for each image involved.

    Examples:
        privlabel splits check --study my-study
    """
    with use_study(study) as opened:
        ratings = load_ratings(opened, [])
        partition = load_partition(opened, ratings.images)
    return _split_problems(ratings, partition, subjects)


def _read_shares(shares: Mapping[str, float] | str) -> dict[str, float]:
    pairs: Sequence[Sequence[Any]]
    pairs = [part.split("=") for part in shares.split(",")] if isinstance(shares, str) else list(shares.items())
    try:
        weights = [float(share) for _, share in pairs]
    except ValueError:
        weights = []
    if len(weights) < 2 or not all(0 < weight < math.inf for weight in weights):
        raise PrivlabelError("Give two or more splits with shares above zero, such as train=80,test=20.")
    names = [_checked(str(name).strip()) for name, _ in pairs]
    if len(set(names)) < len(names):
        raise PrivlabelError("Two splits have one name. Name each split once.")
    return dict(zip(names, weights, strict=True))


def _make_splits(
    study: Study, ratings: Ratings, shares: Mapping[str, float], subjects: TableSource | None, seed: int
) -> None:
    _check_seed(seed)
    names, weights = list(shares), np.array(list(shares.values()))
    groups = [*_subject_groups(subjects, ratings).values(), *_copy_groups(ratings)]
    units = joined_units(len(ratings.images), groups)
    if len(set(units)) < len(names):
        raise PrivlabelError(f"There are too few separate images for {len(names)} splits. Import more.")
    chosen = stratify(ratings.corrected == PRESENT, units, weights / weights.sum(), seed)
    if empty := [name for position, name in enumerate(names) if position not in chosen]:
        log.warning("No image went to %s. Raise its share.", some(empty))
    save_splits(study, "made", {image: names[split] for image, split in zip(ratings.images, chosen, strict=True)})


def _make_subset(
    study: Study, ratings: Ratings, name: str, split: str | None, size: int, at_least: int, seed: int
) -> None:
    _check_seed(seed)
    name = _checked(name)
    pool = np.flatnonzero(in_split(study, split, ratings.images))
    if name in load_partition(study, ratings.images):
        raise PrivlabelError(f"{name!r} is a split. Give the subset another name.")
    if not 0 < size <= len(pool):
        raise PrivlabelError(f"There are {count(len(pool), 'image')} to draw from. Give a --size up to that.")
    present = ratings.corrected[pool] == PRESENT
    chosen = subset(present, size, at_least, seed)
    is_short = present[chosen].sum(axis=0) < np.minimum(at_least, present.sum(axis=0))
    if short := list(compress(ratings.taxonomy.ids, is_short)):
        log.warning("Too small for %d positives of %s.", at_least, some(short))
    save_splits(study, "subset", {ratings.images[image]: name for image in pool[chosen]})


def _split_problems(ratings: Ratings, partition: Mapping[str, Mask], subjects: TableSource | None) -> pd.DataFrame:
    splits = split_names(partition, len(ratings.images))
    copies = {f"copies {number}": group for number, group in enumerate(_copy_groups(ratings), start=1)}
    people = {f"subject {name}": group for name, group in _subject_groups(subjects, ratings).items()}
    twice = np.flatnonzero(np.sum(list(partition.values()), axis=0) > 1).tolist() if partition else []
    rows = [
        ("leak", f"listed twice {number}", ratings.images[image], name, "")
        for number, image in enumerate(twice, start=1)
        for name, members in partition.items()
        if members[image]
    ]
    leaks, disagreements = len(twice), 0
    for name, group in (copies | people).items():
        if len({splits[image] for image in group}) > 1:  # A release makes a split of the images that have none.
            leaks += 1
            rows += [("leak", name, ratings.images[image], splits[image], "") for image in group]
        labels = ratings.corrected[group]
        differing = (labels == PRESENT).any(axis=0) & (labels == ABSENT).any(axis=0)
        if name in copies and differing.any():
            disagreements += 1
            attributes = "|".join(compress(ratings.taxonomy.ids, differing))
            rows += [("labels disagree", name, ratings.images[image], splits[image], attributes) for image in group]
    log.info("%s; labels disagree in %s.", _leaks_found(leaks, ratings, splits), count(disagreements, "group"))
    return pd.DataFrame(rows, columns=["problem", "group", "image", "split", "attributes"])


def _leaks_found(leaks: int, ratings: Ratings, splits: Sequence[str]) -> str:
    """Without two splits there is nothing to leak between, which is no sign that a dataset is clean."""
    names = sorted(set(splits) - {""})
    outside = [image for image, split in zip(ratings.images, splits, strict=True) if not split]
    if len(names) < 2 and not leaks:
        log.warning(
            "The study has %s. Give the labels a `split` column, import the other splits, or run `splits make`.",
            f"only the split {names[0]!r}" if names else "no splits",
        )
    if outside and names:
        log.warning("%s in no split: %s.", count(len(outside), "image is", "images are"), some(outside, 3))
    if leaks or len(names) > 1:
        return count(leaks, "leak")
    return "There is nothing to check for leaks" if names else f"None of {count(len(outside), 'image')} is in a split"


def _splits_overview(study: Study, ratings: Ratings) -> pd.DataFrame:
    labels = pd.DataFrame(ratings.corrected, columns=ratings.taxonomy.ids).where(is_decided(ratings.corrected))
    overall = labels.mean()
    partition = "made" if load_members(study, "made", ratings.images) else "official"
    kinds = {partition: load_partition(study, ratings.images), "subset": load_members(study, "subset", ratings.images)}
    rows = []
    for kind, members in kinds.items():
        for name, images in members.items():
            gaps = 100 * (labels[images].mean() - overall).abs().dropna()
            largest = (None, None) if gaps.empty else (round(gaps.max(), 2), gaps.idxmax())
            rows.append((name, kind, int(images.sum()), *largest))
    return pd.DataFrame(rows, columns=["split", "kind", "images", "largest_gap_points", "attribute"])


def _check_seed(seed: int) -> None:
    if seed < 0:
        raise PrivlabelError("Give a seed from 0.")


def _checked(name: str) -> str:
    try:
        return check_split_name(name)
    except ValueError as error:
        raise PrivlabelError(f"{name!r} {error}") from None


def _copy_groups(ratings: Ratings) -> list[list[int]]:
    paths = {str(position): file.path for position, file in enumerate(ratings.files) if file}
    duplicates = find_duplicates(paths)
    if unseen := len(ratings.images) - len(duplicates.images):
        log.warning("%s without a readable file could not be checked for copies.", count(unseen, "image"))
    return [list(map(int, group)) for group in duplicates.groups]


def _subject_groups(source: TableSource | None, ratings: Ratings) -> dict[str, list[int]]:
    if source is None:
        return {}
    table = read_table(source, Expected({*IMAGE_COLUMNS, "subject"}))
    keys, row_keys = read_keys(table, image_column(table))
    found = match_keys(keys, ratings.images).found
    groups: dict[str, list[int]] = {}
    for row, cell in enumerate(table.cells[table.require("subject", "subject_id")]):
        key = keys[row_keys[row]]
        if key not in found:
            raise table.error(row, f"the study has no one image {key!r}. Correct or delete the row.")
        for person in split_list(" ".join(cell.casefold().split()), "|;"):
            if person not in (*EMPTY_WORDS, "unknown", "none"):
                groups.setdefault(person, []).append(found[key])
    return groups
