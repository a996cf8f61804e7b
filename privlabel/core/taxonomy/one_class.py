"""Sets of classes of which an image has at most one."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from privlabel.core.ratings.arrays import ABSENT, PRESENT, Codes, Positions

ClassSets = Sequence[Sequence[int]]
"""Each set's positions in the taxonomy."""
FEW_WITH_TWO_CLASSES = 0.03
"""The share of images that may have none or several of a set's classes. So few are mistakes, and it is still a set."""
NONE_OF_THESE = "none of these"
"""Stands where a class would, for an image in which every class of the set is absent."""


def joined(sets: Iterable[Sequence[int]]) -> list[list[int]]:
    """Sets that share a class are one, such as those of two files in each of which some class does not occur."""
    groups: list[set[int]] = []
    for members in map(set, sets):
        touching = [group for group in groups if group & members]
        groups = [*(group for group in groups if not group & members), members.union(*touching)]
    return sorted(sorted(group) for group in groups if len(group) > 1)


def set_of(attribute: int, sets: ClassSets) -> list[int]:
    """This class and those that exclude it. Empty if the attribute is no class."""
    return next((list(members) for members in sets if attribute in members), [])


def with_several(codes: Codes, members: Sequence[int]) -> Positions:
    """The rows that have more than one of these classes."""
    return np.flatnonzero((codes[:, members] == PRESENT).sum(axis=1) > 1)


def keep_one_class(codes: Codes, rank: NDArray[Any], sets: ClassSets) -> None:
    """Where an image has a class, make its others absent, in place. Of several, that of the highest `rank` stays.

    Both are (images, attributes). What is made absent takes the rank of what stays.
    """
    for members in sets:
        own, ranks = codes[:, members], rank[:, members]
        best = np.where(own == PRESENT, ranks, -1).max(axis=1, keepdims=True)
        beaten = (best >= 0) & (own != ABSENT) & ((own != PRESENT) | (ranks < best))
        codes[:, members], rank[:, members] = np.where(beaten, ABSENT, own), np.where(beaten, best, ranks)
