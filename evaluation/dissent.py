"""Where annotators disagree: their ties, and what those who were outvoted say about a label."""

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit, logit

from privlabel.core.ratings.arrays import PRESENT, Floats, Mask, Ratings, is_decided
from privlabel.evaluation.scoring.exclusive_classes import exclusive_sets

_LEVELS = 6
_PRIOR_CASES = 5.0
_PRIOR_SLOPE = 4.0
"""Until the data say otherwise: the log-odds of an error rise by this much from no dissent to nothing but dissent."""
_STEPS = 10


def class_sets(ratings: Ratings, rows: Mask | None = None) -> list[list[int]]:
    """The sets of classes that exclude each other, as the label files say, else as the labels of these rows show."""
    declared = [sorted(members) for members in ratings.class_sets]
    taken = {position for members in declared for position in members}
    if declared and taken.issuperset(np.flatnonzero(ratings.labelled).tolist()):
        return declared
    shown = exclusive_sets(ratings.labels if rows is None else ratings.labels[rows])
    return declared + [members for members in shown if taken.isdisjoint(members)]


def dissent_of(ratings: Ratings) -> tuple[NDArray[np.int32], NDArray[np.int32]]:
    """(images, attributes), twice: how many annotators gave the other answer than the label, and how many answered."""
    if not ratings.annotations:
        nobody = np.broadcast_to(np.int32(0), ratings.labels.shape)
        return nobody, nobody
    present, people = ratings.annotations.tally(len(ratings.images))
    return np.where(ratings.corrected == PRESENT, people - present, present), people


def tied(ratings: Ratings) -> Mask:
    """(images, attributes): where the annotators' answers have no majority, and nothing has settled the label since.

    Of classes that exclude each other, those that someone chose. Once these are all ruled out, the remaining ones.
    """
    if not ratings.annotations:
        return np.zeros(ratings.label_grid.shape, bool)
    split = (ratings.annotations.tally(len(ratings.images))[0] > 0) & ~is_decided(ratings.labels)
    unsettled = ~is_decided(ratings.corrected)
    ties = split & unsettled
    for members in class_sets(ratings) if split.any() else ():
        classless = split[:, members].any(axis=1) & ~(ratings.corrected[:, members] == PRESENT).any(axis=1)
        left = np.where(ties[:, members].any(axis=1, keepdims=True), ties[:, members], unsettled[:, members])
        ties[:, members] = left & classless[:, None]
    return np.asarray(ties)


def weigh_dissent(ratings: Ratings, p_error: Floats) -> Floats:
    """(images, attributes): `p_error` once the share of annotators who dissent is seen.

    The odds are multiplied by how much more often that share occurs among wrong labels than among right ones. Both
    frequencies are fitted by expectation-maximisation with `p_error` as the prior, so annotators who err together are
    not counted twice, as they would be by Dawid and Skene's (1979) model.
    """
    if not ratings.annotations:
        return p_error
    dissent, people = dissent_of(ratings)
    level = np.ceil((_LEVELS - 1) * dissent / people.clip(1)).astype(np.intp)
    usable = (people > 1) & is_decided(ratings.corrected) & ~np.isnan(p_error)
    marked, log_odds = ratings.corrected == PRESENT, logit(p_error.clip(1e-9, 1 - 1e-9))
    result, alone = p_error.copy(), usable.copy()
    for members in class_sets(ratings):
        rows = np.flatnonzero((marked[:, members].sum(axis=1) == 1) & usable[:, members].all(axis=1))
        block = np.ix_(rows, np.array(members))
        alone[block] = False
        if len(rows):
            result[block] = _weigh_classes(p_error[block], marked[block], level[block])
    for cells in (alone & marked, alone & ~marked):
        if cells.any():
            result[cells] = _posterior(log_odds[cells], level[cells])
    return result


def _weigh_classes(p_error: Floats, marked: Mask, level: NDArray[np.intp]) -> Floats:
    """(images, classes). The doubt about an image's class is shared out among the others, by their own support."""
    wrong = _posterior(logit(p_error[marked].clip(1e-9, 1 - 1e-9)), level[marked])
    support = np.zeros(marked.shape)
    support[~marked] = _posterior(logit(p_error[~marked].clip(1e-9, 1 - 1e-9)), level[~marked])
    return np.where(marked, wrong[:, None], wrong[:, None] * support / support.sum(axis=1, keepdims=True))


def _posterior(log_odds: Floats, level: NDArray[np.intp]) -> Floats:
    seen = np.bincount(level, minlength=_LEVELS) / len(level)
    expected = seen * np.exp(_PRIOR_SLOPE * np.linspace(0, 1, _LEVELS))
    posterior: Floats = expit(log_odds)
    for _ in range(_STEPS):
        if_wrong = np.bincount(level, posterior, _LEVELS) + _PRIOR_CASES * expected / expected.sum()
        if_right = np.bincount(level, 1 - posterior, _LEVELS) + _PRIOR_CASES * seen
        posterior = expit(log_odds + np.log(if_wrong[level] / if_wrong.sum() / (if_right[level] / if_right.sum())))
    return posterior
