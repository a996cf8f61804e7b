"""One score per cell from all the evidence, and the probability that its label is wrong. See docs/methods.md."""

import json
import zlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from typing import Any, Self

import numpy as np
from scipy.special import expit

from privlabel.core.messages import progress
from privlabel.core.ratings.arrays import PRESENT, Floats, Mask, Positions, Ratings, is_decided
from privlabel.evaluation.dissent import class_sets, weigh_dissent
from privlabel.evaluation.scoring.calibration import Fold, Judgement, judge
from privlabel.evaluation.scoring.evidence import EvidenceSource, gather_evidence
from privlabel.evaluation.scoring.exclusive_classes import among_remaining_classes, judge_classes

FOLDS, FOLDS_IF_LARGE = 10, 5
_LARGE_FROM_IMAGES = 5000


@dataclass(frozen=True)
class CellScores:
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
    none: Floats
    """(images, sets of classes): the probability that the image is none of them, a part of its class's `p_error`."""
    copies: Positions
    """(images,): equal for copies of one image. For `nearest_neighbours`."""

    def as_arrays(self, images: Positions | slice = slice(None)) -> dict[str, Any]:
        """For storing, with these images' rows."""
        arrays = {name: value[images] for name, value in vars(self).items() if name != "classes"}
        return arrays | {"classes": json.dumps(self.classes)}

    @classmethod
    def from_arrays(cls, stored: Mapping[str, Any]) -> Self:
        arrays = {field.name: stored[field.name] for field in fields(cls)}
        return cls(**arrays | {"classes": json.loads(str(arrays["classes"]))})

    @property
    def none_by_attribute(self) -> Floats:
        """(images, attributes): `none` of the attribute's set, NaN for one that is no class."""
        spread = np.full(self.score.shape, np.nan)
        for members, own in zip(self.classes, self.none.T, strict=True):
            spread[:, members] = own[:, None]
        return spread


def score_cells(
    ratings: Ratings, sources: Sequence[EvidenceSource] = (), groups: Positions | None = None
) -> CellScores:
    """By the votes and these `sources`. `groups` is (images,), and equal for copies of one image."""
    copies = np.unique(np.arange(len(ratings.images)) if groups is None else groups, return_inverse=True)[1]
    evidence = gather_evidence(ratings, sources, copies)
    labels, unaided = ratings.corrected, expit(evidence.log_odds)
    labelled = is_decided(labels)
    if not labelled.any():
        nothing = np.full(labels.shape, np.nan)
        return CellScores(unaided, unaided, nothing, nothing, [], np.zeros((len(labels), 0)), copies)

    score, doubt, in_no_class = np.empty(labels.shape), np.empty(labels.shape), np.empty(labels.shape, np.float32)
    folds = folds_of(ratings.images, copies)
    with progress("Ranking labels", len(np.unique(folds)), "folds") as advance:
        for number in np.unique(folds):
            held_out = folds == number
            judgement, outside = _judge_fold(Fold(ratings, evidence, labelled & ~held_out[:, None], ratings.verified))
            in_no_class[held_out] = outside[held_out]
            log_odds, (if_absent, if_present) = judgement.log_odds[held_out], judgement.label_evidence[:, held_out]
            score[held_out] = expit(log_odds)
            marked = ratings.labels[held_out] == PRESENT
            doubt[held_out] = expit(np.where(marked, -(log_odds + if_present), log_odds + if_absent))
            advance(1)
    classes, alone = class_sets(ratings), doubt
    doubt = weigh_dissent(ratings.as_imported(), doubt)
    none = np.zeros((len(labels), len(classes)))
    for number, members in enumerate(classes):
        marked = ratings.labels[:, members] == PRESENT
        none[:, number] = in_no_class[:, members[0]]
        if ratings.annotations:
            doubt[:, members], none[:, number] = _with_none(
                marked, alone[:, members], doubt[:, members], none[:, number]
            )
    seen = ratings.answered | evidence.looked_at
    # A label that two people have settled is not in doubt.
    p_error = np.where(is_decided(ratings.verified), 0, doubt)
    for number, members in enumerate(classes):
        p_error[:, members], none[:, number] = among_remaining_classes(ratings, p_error, none[:, number], members)
    p_error[~(labelled & seen)] = np.nan
    doubt[~(is_decided(ratings.labels) & seen)] = np.nan
    return CellScores(score, unaided, p_error, doubt, classes, none, copies)


def _with_none(marked: Mask, before: Floats, after: Floats, none: Floats) -> tuple[Floats, Floats]:
    """Dissent shares all doubt about an image's class out among the others. None of them keeps its share of it."""
    is_single = marked.sum(axis=1) == 1
    wrong_before, wrong = (np.nan_to_num(doubt).sum(axis=1, where=marked) for doubt in (before, after))
    share = np.where(is_single, none / wrong_before.clip(1e-12), 0).clip(max=1)
    rivals = np.nan_to_num(after).sum(axis=1, where=~marked).clip(1e-12)
    scale = np.where(is_single, wrong * (1 - share) / rivals, 1)
    return np.where(marked, after, after * scale[:, None]), np.where(is_single, wrong * share, none)


def folds_of(images: Sequence[str], copies: Positions) -> Positions:
    """(images,): copies share a fold. It follows from their names, so that the order of rows changes nothing."""
    lowest = np.full(len(images), 2**32)
    np.minimum.at(lowest, copies, [zlib.crc32(name.encode()) for name in images])
    return np.asarray(lowest[copies] % (FOLDS if len(images) < _LARGE_FROM_IMAGES else FOLDS_IF_LARGE), np.intp)


def _judge_fold(fold: Fold) -> tuple[Judgement, Floats]:
    """With (images, attributes): the probability that the image is of no class in that attribute's set."""
    sets = class_sets(fold.ratings, np.asarray(fold.taught.any(axis=1)))
    independent = np.ones((len(fold.ratings.taxonomy),) * 2, np.bool_)
    for members in sets:
        independent[np.ix_(members, members)] = False
    judgement = judge(fold, independent)
    none = np.zeros(fold.taught.shape)
    for members in sets:
        none[:, members] = judge_classes(fold, judgement, members)[:, None]
    return judgement, none
