"""Making and checking splits."""

import sys
from collections.abc import Mapping

import pandas as pd

from privlabel.core.commands import command
from privlabel.core.errors import PrivlabelError
from privlabel.core.system.files import PathLike
from privlabel.core.tables.read import TableSource
from privlabel.core.tables.write import print_table
from privlabel.curation.splits import make_splits, make_subset, read_shares, split_problems, splits_overview
from privlabel.study.loading import load_ratings
from privlabel.study.opening import use_study
from privlabel.study.splits import load_members, load_partition, save_splits, split_names


@command("splits list")
def splits_list(*, study: PathLike) -> pd.DataFrame:
    """List the splits and subsets. `export splits` gives their images.

    Each has its size, and the attribute whose share is furthest from the whole study's.

    Examples:
        privlabel splits list --study my-study
    """
    with use_study(study) as opened:
        return splits_overview(opened, load_ratings(opened, []))


@command("splits make")
def splits_make(
    *,
    study: PathLike,
    shares: Mapping[str, float] | str = "train=70,val=10,test=20",
    seed: int = 0,
    subjects: TableSource | None = None,
    replace: bool = False,
) -> pd.DataFrame:
    """Make stratified splits in which no copy and no subject straddles two.

    Args:
        shares: (NAME=N,NAME=N) Each split's share of the images.
        replace: Although the study has splits.

    Examples:
        privlabel splits make --study my-study --shares train=80,test=20
    """
    wanted = read_shares(shares)
    with use_study(study) as opened:
        ratings = load_ratings(opened, [])
        if load_partition(opened, ratings.images) and not replace:
            raise PrivlabelError(
                "The study has splits, which others' results may rest on. Add --replace to make new ones."
            )
        make_splits(opened, ratings, wanted, subjects, seed)
        return splits_overview(opened, ratings)


@command("splits official")
def splits_official(*, study: PathLike) -> pd.DataFrame:
    """Go back to the splits that came with the labels.

    Examples:
        privlabel splits official --study my-study
    """
    with use_study(study) as opened:
        ratings = load_ratings(opened, [])
        if not load_members(opened, "official", ratings.images):
            raise PrivlabelError("No splits came with the labels. Import labels with a `split` column, or VISPR.")
        save_splits(opened, "made", {})
        return splits_overview(opened, ratings)


@command("splits subset")
def splits_subset(
    name: str, *, study: PathLike, size: int, split: str | None = None, at_least: int = 5, seed: int = 0
) -> pd.DataFrame:
    """Draw a smaller set that keeps the rare attributes.

    Args:
        name: (NAME) For use with --split.
        size: How many images.
        at_least: Positives to keep of each attribute, where possible.

    Examples:
        privlabel splits subset small --size 500 --split test --study my-study
    """
    with use_study(study) as opened:
        ratings = load_ratings(opened, [])
        make_subset(opened, ratings, name, split, size, at_least, seed)
        return splits_overview(opened, ratings)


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
        splits = split_names(load_partition(opened, ratings.images), len(ratings.images))
    return split_problems(ratings, splits, subjects)
