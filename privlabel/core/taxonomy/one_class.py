"""Sets of classes of which an image has at most one."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from privlabel.core.ratings.arrays import ABSENT, PRESENT, UNSAID, CodeGrid, Codes, Mask, Positions
from privlabel.core.ratings.grid import per_row

ClassSets = Sequence[Sequence[int]]
"""Each set's positions in the taxonomy."""
FEW_WITH_TWO_CLASSES = 0.03
"""The share of images that may have none or several of a set's classes. So few are mistakes, and it is still a set."""
NONE_OF_THESE = "none of these"
"""Stands where a class would, for an image in which every class of the set is absent."""
NO_CLASS, OPEN = -1, -2
"""Stand where a class's position would: for none of them, and for labels that do not say which."""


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


def columns_of(members: Sequence[int]) -> slice | list[int]:
    """For indexing by a set. A slice copies nothing, and a set is nearly always one."""
    own = list(members)
    return slice(own[0], own[-1] + 1) if own and own == list(range(own[0], own[-1] + 1)) else own


def has_several(codes: Codes, members: Sequence[int]) -> Mask:
    """(rows,): those that have more than one of these classes."""
    return np.asarray(np.count_nonzero(codes[:, columns_of(members)] == PRESENT, axis=1) > 1)


def with_several(grid: CodeGrid, members: Sequence[int]) -> Positions:
    return np.flatnonzero(per_row(lambda codes: has_several(codes, members), grid))


def answers_in(codes: Codes, members: Sequence[int], offered: ClassSets = ()) -> Positions:
    """(rows,): the position of each row's one class, or NO_CLASS, or OPEN.

    A row has no class if all are absent, or all of one of the sets that were `offered` when it was written.
    """
    present = codes[:, columns_of(members)] == PRESENT
    classes = present.sum(axis=1)
    has_none = _all_absent(codes, members, [members, *offered])
    return np.select(
        [classes == 1, (classes == 0) & has_none], [np.take(members, present.argmax(axis=1)), NO_CLASS], OPEN
    )


def keep_one_class(codes: Codes, rank: NDArray[Any], sets: ClassSets, offered: ClassSets = ()) -> None:
    """Where an image has a class, make its others absent, in place. Of several, that of the highest `rank` stays.

    Both are (images, attributes). All of an image's classes take the rank of the one that stays. Where all of a set
    that was `offered` are absent, so are the classes that have joined it since.
    """
    for members in sets:
        columns = columns_of(members)
        own, ranks = codes[:, columns], rank[:, columns]
        present = own == PRESENT
        has_class = present.any(axis=1)
        deciding = np.where(np.where(has_class[:, None], present, own == ABSENT), ranks, -1)
        answered = (has_class | _all_absent(codes, members, offered))[:, None]
        stays = present & (np.arange(len(members)) == deciding.argmax(axis=1, keepdims=True))
        codes[:, columns] = np.where(answered, stays, own)
        rank[:, columns] = np.where(answered, deciding.max(axis=1, keepdims=True), ranks)


def unsaid_rows(attributes: int) -> defaultdict[int, Codes]:
    """By image, for `give_labels`."""
    return defaultdict(lambda: np.full(attributes, UNSAID))


def give_labels(row: Codes, labels: Mapping[int, int], sets: ClassSets, *, names_all: bool) -> None:
    """Set one image's labels, in place. A class rules out its rivals, and with `names_all` so does any label."""
    deciding = {attribute for attribute, label in labels.items() if names_all or label == PRESENT}
    for members in sets:
        if not deciding.isdisjoint(members):
            row[columns_of(members)] = ABSENT
    row[list(labels)] = list(labels.values())


def _all_absent(codes: Codes, members: Sequence[int], offered: ClassSets) -> Mask:
    rows = np.zeros(len(codes), bool)
    for own in offered:
        if shared := sorted(set(own) & set(members)):
            rows |= (codes[:, columns_of(shared)] == ABSENT).all(axis=1)
    return rows
