"""Making and checking a study's splits."""

import math
from collections.abc import Mapping, Sequence
from itertools import compress
from typing import Any

import numpy as np
import pandas as pd

from privlabel.core.errors import PrivlabelError
from privlabel.core.images.keys import match_keys
from privlabel.core.messages import log
from privlabel.core.ratings.arrays import ABSENT, PRESENT, Ratings, is_decided
from privlabel.core.tables.cell_tables import IMAGE_COLUMNS, check_split_name, image_column, read_keys
from privlabel.core.tables.cells import EMPTY_WORDS, split_list
from privlabel.core.tables.read import TableSource, read_table
from privlabel.core.tables.table import Expected
from privlabel.core.wording import count, some
from privlabel.curation.stratification import joined_units, stratify, subset
from privlabel.pictures.duplicates import find_duplicates
from privlabel.study.database import Study
from privlabel.study.splits import in_split, load_members, load_partition, save_splits


def read_shares(shares: Mapping[str, float] | str) -> dict[str, float]:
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


def make_splits(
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


def make_subset(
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


def split_problems(ratings: Ratings, splits: Sequence[str], subjects: TableSource | None) -> pd.DataFrame:
    copies = {f"copies {number}": group for number, group in enumerate(_copy_groups(ratings), start=1)}
    people = {f"subject {name}": group for name, group in _subject_groups(subjects, ratings).items()}
    rows, leaks, disagreements = [], 0, 0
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
    log.info("%s; labels disagree in %s.", count(leaks, "leak"), count(disagreements, "group"))
    return pd.DataFrame(rows, columns=["problem", "group", "image", "split", "attributes"])


def splits_overview(study: Study, ratings: Ratings) -> pd.DataFrame:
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
