"""One score per cell from all the evidence, and the probability that its label is wrong. See docs/methods.md."""

import json
import zlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, fields, replace
from functools import partial
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit

from privlabel.core.blockwise import Scalar, in_blocks, nothing
from privlabel.core.messages import progress
from privlabel.core.ratings.arrays import ABSENT, PRESENT, Floats, Mask, Positions, Ratings, is_decided
from privlabel.core.ratings.grid import Grid
from privlabel.core.system.parallel import map_ahead
from privlabel.evaluation.dissent import class_sets
from privlabel.evaluation.scoring.calibration import Fold, Judgement, judge, ridge
from privlabel.evaluation.scoring.companions import label_correlations
from privlabel.evaluation.scoring.evidence import Evidence, EvidenceSource, gather_evidence
from privlabel.evaluation.scoring.exclusive_classes import judge_classes
from privlabel.evaluation.scoring.settling import settle_doubt
from privlabel.evaluation.scoring.subsamples import draws_of, image_chances

FOLDS, FOLDS_IF_LARGE = 10, 5
_LARGE_FROM_IMAGES = 5000
_CELLS_PER_BLOCK = 2_500_000
_FEWEST_SAMPLED_CELLS, _FEWEST_SAMPLED_IMAGES = 800_000, 4000
"""A fit has a dozen weights for each attribute, which a sample settles. The embeddings still learn from every image."""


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
        if not self.classes:
            return nothing(self.score.shape)
        spread = np.full(self.score.shape, np.nan)
        for members, own in zip(self.classes, self.none.T, strict=True):
            spread[:, members] = own[:, None]
        return spread


def score_cells(
    ratings: Ratings, sources: Sequence[EvidenceSource] = (), groups: Positions | None = None
) -> CellScores:
    """By the votes and these `sources`. `groups` is (images,), and equal for copies of one image."""
    copies = numbered(np.arange(len(ratings.images)) if groups is None else groups)
    return score_evidence(ratings, gather_evidence(ratings, sources, copies))


def numbered(groups: Positions) -> Positions:
    """The same groups, from zero on."""
    return np.unique(groups, return_inverse=True)[1]


def score_evidence(ratings: Ratings, evidence: Evidence) -> CellScores:
    labels, copies = ratings.corrected, evidence.copies
    labelled = is_decided(labels)

    def by_images(compute: Callable[[Evidence], NDArray[Scalar]]) -> NDArray[Scalar]:
        unused = nothing(labels.shape)
        plain = replace(
            evidence, features=None, look_alikes=[], of_boxes=[], captions=unused, contrast=unused, outdone=unused
        )
        return in_blocks(len(labels), lambda rows: compute(plain.of_images(rows)))

    def unaided() -> Floats:
        return by_images(lambda part: expit(part.log_odds))

    if not labelled.any():
        score, unknown = unaided(), nothing(labels.shape)
        return CellScores(score, score, unknown, unknown, [], np.zeros((len(labels), 0)), copies)

    looked_at = by_images(lambda part: part.looked_at)
    # The kinds of evidence that an image has. Each is fitted on its own images, however few they are.
    has = (
        looked_at.all(axis=1),
        evidence.encoded,
        ratings.answered.any(axis=1),
        is_decided(ratings.verified).any(axis=1),
    )
    kinds = np.packbits(has, axis=0, bitorder="little")[0].astype(np.intp)
    score, doubt, in_no_class = np.empty(labels.shape), np.empty(labels.shape), np.zeros(labels.shape, np.float32)
    folds, draws = folds_of(ratings.images, copies), draws_of(ratings.images)
    parts = (
        part for number in np.unique(folds) for part in _parts_of_fold(ratings, evidence, folds == number, kinds, draws)
    )
    with progress("Ranking labels", len(labels), "images") as advance:
        # One block is judged while the next is prepared. A second at once would take another 0.8 GB.
        is_large = len(labels) >= _LARGE_FROM_IMAGES
        for images, judgement, outside in map_ahead(_judge, parts, 1) if is_large else map(_judge, parts):
            if outside.any():
                in_no_class[images] = outside
            log_odds, (if_absent, if_present) = judgement.log_odds, judgement.label_evidence
            score[images] = expit(log_odds)
            marked = ratings.labels[images] == PRESENT
            doubt[images] = expit(np.where(marked, -(log_odds + if_present), log_odds + if_absent))
            advance(len(images))
    classes = class_sets(ratings)
    none = in_no_class[:, [members[0] for members in classes]].astype(np.float64)
    doubt, p_error, none = settle_doubt(ratings, doubt, none, classes, ratings.answered | looked_at)
    return CellScores(score, unaided(), p_error, doubt, classes, none, copies)


def folds_of(images: Sequence[str], copies: Positions) -> Positions:
    """(images,): copies share a fold. It follows from their names, so that the order of rows changes nothing."""
    lowest = np.full(len(images), 2**32)
    np.minimum.at(lowest, copies, [zlib.crc32(name.encode()) for name in images])
    return np.asarray(lowest[copies] % (FOLDS if len(images) < _LARGE_FROM_IMAGES else FOLDS_IF_LARGE), np.intp)


@dataclass(frozen=True)
class _Part:
    """A block of a fold's held-out images, together with a sample of the others."""

    rows: Positions
    held_out: Mask
    """(rows,)."""
    make_fold: Callable[[], Fold]
    """It takes much memory, so it is made only once its turn has come."""
    sets: list[list[int]]
    independent: Mask
    correlations: Floats


def _judge(part: _Part) -> tuple[Positions, Judgement, Floats]:
    """Its held-out images. With (images, attributes): the probability of being of no class in that attribute's set."""
    fold = part.make_fold()
    judgement, none = judge(fold, part.independent, part.correlations), np.zeros(fold.taught.shape)
    for members in part.sets:
        none[:, members] = judge_classes(fold, judgement, members)[:, None]
    own = part.held_out
    return part.rows[own], Judgement(judgement.log_odds[own], judgement.label_evidence[:, own]), none[own]


def _parts_of_fold(
    ratings: Ratings, evidence: Evidence, held_out: Mask, kinds: Positions, draws: Floats
) -> Iterator[_Part]:
    attributes = len(ratings.taxonomy)
    present, absent = ((ratings.corrected == code) & ~held_out[:, None] for code in (PRESENT, ABSENT))
    taught = present | absent
    sets = class_sets(ratings, teaching := np.asarray(taught.any(axis=1)))
    independent = np.ones((attributes, attributes), np.bool_)
    for members in sets:
        independent[np.ix_(members, members)] = False
    correlations = label_correlations(ratings.corrected[teaching]) * independent

    parts = -(-int(held_out.sum()) // max(_FEWEST_SAMPLED_IMAGES, _CELLS_PER_BLOCK // attributes))
    size = max(
        _FEWEST_SAMPLED_IMAGES,
        _FEWEST_SAMPLED_CELLS // attributes,
        min(len(held_out) // 20, _CELLS_PER_BLOCK // attributes),
    )
    chances = image_chances(present, absent, kinds, size)
    sampled = draws[0] < chances
    learnt = ridge(evidence, taught, present, wanted := np.flatnonzero(sampled | held_out))

    def fold_of(chosen: Mask) -> Fold:
        rows, own = np.flatnonzero(chosen), ratings.with_images(chosen)
        labels, verified = (Grid.of(np.asfortranarray(codes)) for codes in (own.labels, own.verified))
        return Fold(
            replace(own, label_grid=labels, verified_grid=verified),
            evidence.of_images(rows, "F"),
            np.asfortranarray(taught[rows]),
            verified.dense(),
            1 / np.where(sampled[rows], chances[rows], 1),
            draws[1, rows],
            np.asfortranarray(learnt[np.searchsorted(wanted, rows)]),
        )

    for part in range(parts):
        chosen = sampled | (held_out & ((draws[0] * parts).astype(np.intp) == part))
        yield _Part(np.flatnonzero(chosen), held_out[chosen], partial(fold_of, chosen), sets, independent, correlations)
