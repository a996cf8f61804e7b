"""One score per cell from all the evidence, and the probability that its label is wrong. See docs/methods.md."""

import zlib
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import expit

from privlabel.core.messages import progress
from privlabel.core.ratings.arrays import PRESENT, UNKNOWN, Floats, Positions, Ratings, is_decided
from privlabel.evaluation.dissent import class_sets, weigh_dissent
from privlabel.evaluation.scoring.calibration import Fold, Judgement, judge
from privlabel.evaluation.scoring.evidence import Encoding, gather_evidence
from privlabel.evaluation.scoring.exclusive_classes import among_remaining_classes, judge_classes
from privlabel.evaluation.scoring.neighbours import copy_groups

FOLDS, FOLDS_IF_LARGE = 10, 5
_LARGE_FROM_IMAGES = 5000


@dataclass(frozen=True)
class Estimates:
    score: Floats
    """(images, attributes): the probability of presence, made without the cell's label. NaN without evidence."""
    unaided: Floats
    """(images, attributes): the same, made without any label."""
    p_error: Floats
    """(images, attributes): the probability that the current label is wrong. NaN without a label or a model's view."""
    doubt: Floats
    """(images, attributes): the same for the imported label, as if the cell had no verdict."""
    classes: list[list[int]]
    """The sets of attributes of which an image has one."""
    copies: Positions
    """(images,): equal for copies of one image. For `nearest_neighbours`."""


def estimate(ratings: Ratings, encodings: Sequence[Encoding] = (), groups: Positions | None = None) -> Estimates:
    """`groups` is (images,), and equal for identical files."""
    groups = np.arange(len(ratings.images)) if groups is None else groups
    copies = copy_groups([encoding.vectors for encoding in encodings], groups)
    evidence = gather_evidence(ratings, encodings, copies)
    labels, unaided = ratings.corrected, expit(evidence.log_odds)
    labelled = is_decided(labels)
    if not labelled.any():
        nothing = np.full(labels.shape, np.nan)
        return Estimates(unaided, unaided, nothing, nothing, [], copies)

    score, doubt = np.empty(labels.shape), np.empty(labels.shape)
    folds = folds_of(ratings.images, copies)
    with progress("Ranking labels", len(np.unique(folds)), "folds") as advance:
        for number in np.unique(folds):
            held_out = folds == number
            judgement = _judge_fold(Fold(ratings, evidence, labelled & ~held_out[:, None], ratings.verified))
            log_odds, (if_absent, if_present) = judgement.log_odds[held_out], judgement.label_evidence[:, held_out]
            score[held_out] = expit(log_odds)
            marked = ratings.labels[held_out] == PRESENT
            doubt[held_out] = expit(np.where(marked, -(log_odds + if_present), log_odds + if_absent))
            advance(1)
    doubt = weigh_dissent(replace(ratings, verified=np.full_like(ratings.verified, UNKNOWN)), doubt)
    classes = class_sets(ratings)
    seen = ratings.answered | evidence.encoded[:, None]
    # A label that two people have settled is not in doubt.
    p_error = np.where(is_decided(ratings.verified), 0, doubt)
    for members in classes:
        p_error[:, members] = among_remaining_classes(ratings, p_error, members)
    p_error[~(labelled & seen)] = np.nan
    doubt[~(is_decided(ratings.labels) & seen)] = np.nan
    return Estimates(score, unaided, p_error, doubt, classes, copies)


def folds_of(images: Sequence[str], copies: Positions) -> Positions:
    """(images,): copies share a fold. It follows from their names, so that the order of rows changes nothing."""
    lowest = np.full(len(images), 2**32)
    np.minimum.at(lowest, copies, [zlib.crc32(name.encode()) for name in images])
    return np.asarray(lowest[copies] % (FOLDS if len(images) < _LARGE_FROM_IMAGES else FOLDS_IF_LARGE), np.intp)


def _judge_fold(fold: Fold) -> Judgement:
    sets = class_sets(fold.ratings, np.asarray(fold.taught.any(axis=1)))
    independent = np.ones((len(fold.ratings.taxonomy),) * 2, np.bool_)
    for members in sets:
        independent[np.ix_(members, members)] = False
    judgement = judge(fold, independent)
    for members in sets:
        judge_classes(fold, judgement, members)
    return judgement
