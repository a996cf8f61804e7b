"""Scores where each image has one of many classes. It keeps a few candidates per image, and no value for every cell.

The model is that of `exclusive_classes.py`: a softmax, seen through a confusion matrix. An image's candidates and the
rest together are a small set of classes of their own, to which the rules for dissent and verdicts apply as they stand.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse
from scipy.special import expit, logit

from privlabel.core.blockwise import blocks, nothing
from privlabel.core.messages import progress
from privlabel.core.ratings.arrays import ABSENT, PRESENT, UNKNOWN, Codes, Floats, Mask, Positions, Ratings, is_decided
from privlabel.core.ratings.grid import Grid, per_row
from privlabel.core.taxonomy.attributes import Attribute, Taxonomy
from privlabel.core.taxonomy.one_class import answers_in, columns_of
from privlabel.evaluation.scoring.cell_scores import CellScores, folds_of
from privlabel.evaluation.scoring.class_signs import Centres, Sign, Singles
from privlabel.evaluation.scoring.class_weights import CELLS_AT_ONCE, Weights, fit_weights
from privlabel.evaluation.scoring.exclusive_classes import (
    PRIOR_IMAGES,
    SHARPENING,
    STEPS,
    USUAL_ERROR_RATE,
    error_rate_of,
    possible_classes,
    settled_as_none,
)
from privlabel.evaluation.scoring.none_of_these import Classified, chance_of_none
from privlabel.evaluation.scoring.ridge import Features
from privlabel.evaluation.scoring.settling import settle_doubt
from privlabel.evaluation.scoring.subsamples import draws_of

MANY_CLASSES = 50
_CANDIDATES = 10
_SAMPLED_IMAGES = 4000
"""There are two weights for each sign. The centres and the confusions still learn from every image."""


def many_classes(ratings: Ratings) -> list[int] | None:
    """The classes, if all labels are about one set of many."""
    members = max((sorted(own) for own in ratings.class_sets), key=len, default=[])
    return members if len(members) >= MANY_CLASSES and ratings.is_only_about(members) else None


@dataclass(frozen=True)
class ClassScores:
    """As `CellScores`, with a column for each of an image's candidates. A last one is for all other classes."""

    members: list[int]
    candidates: NDArray[np.int32]
    """(images, candidates): positions in the taxonomy. Any class that a person has given the image is among them."""
    score: Floats
    p_error: Floats
    doubt: Floats
    none: Floats
    """(images,)."""
    copies: Positions

    @property
    def classes(self) -> list[list[int]]:
        return [self.members]

    def spread(self, values: Floats, attributes: Sequence[int]) -> Floats:
        """(images, these attributes), from one of its arrays. The other classes share the last column equally."""
        own, candidates = values[:], self.candidates[:]
        is_member = np.isin(attributes, self.members)
        cells = own[:, -1:] * np.where(is_member, 1 / (len(self.members) - candidates.shape[1]), np.nan)
        columns = pd.Index(attributes).get_indexer(pd.Index(candidates.ravel())).reshape(candidates.shape)
        rows, slots = np.nonzero(columns >= 0)
        cells[rows, columns[rows, slots]] = own[rows, slots]
        return np.asarray(cells)

    def as_cells(self, ratings: Ratings, unlabelled: CellScores) -> CellScores:
        """`unlabelled` are the same study's scores without any label, which stand for all other attributes."""
        attributes = range(unlabelled.score.shape[1])
        score, p_error, doubt = (self.spread(values, attributes) for values in (self.score, self.p_error, self.doubt))
        p_error[is_decided(ratings.verified) & ~np.isnan(p_error)] = 0
        p_error[~is_decided(ratings.corrected)] = doubt[~is_decided(ratings.labels)] = np.nan
        others = np.setdiff1d(attributes, self.members)
        score[:, others] = unlabelled.score[:][:, others]
        return CellScores(score, unlabelled.unaided, p_error, doubt, self.classes, self.none[:][:, None], self.copies)


def among_candidates(ratings: Ratings, candidates: NDArray[np.int32]) -> Ratings:
    """With each image's own candidates in place of the attributes. Their ids are their columns' numbers."""
    cells, width = (np.arange(len(candidates))[:, None], candidates), candidates.shape[1]
    if lines := ratings.annotations:
        lines = replace(lines, codes=np.take_along_axis(lines.codes, candidates[lines.images], axis=1))
    return replace(
        ratings,
        taxonomy=Taxonomy(tuple(Attribute.named(str(column)) for column in range(width))),
        label_grid=Grid.of(ratings.label_grid.at(*cells)),
        verified_grid=Grid.of(ratings.verified_grid.at(*cells)),
        answers=ratings.answers[:, *cells],
        p_present=ratings.p_present[:, *cells],
        annotations=lines,
        class_sets=[list(range(width))],
    )


@dataclass(frozen=True)
class Embedded:
    features: Features
    encoded: Mask
    """(images,): which some encoder has seen."""


@dataclass(frozen=True)
class _Beliefs:
    """Before any image's label is seen. Arrays are (images, candidates + 1), unless they say otherwise."""

    classes: NDArray[np.int32]
    """Positions among the members. The last is one of the other classes, and stands for all of them."""
    prior: Floats
    sharp: Floats
    """That against which a label is judged."""
    viewed: Mask
    """(images,)."""
    strangeness: dict[str, Floats]
    """(images,) each, for `chance_of_none`."""


def score_classes(
    ratings: Ratings, members: list[int], signs: Sequence[Sign], embedded: Embedded | None, copies: Positions
) -> ClassScores:
    """By these `signs`, and by what the labels of other images teach about the embeddings."""
    if not signs and not embedded:
        candidates = np.tile(np.array(members[:_CANDIDATES], np.int32), (len(copies), 1))
        unknown = nothing((len(copies), _CANDIDATES + 1))
        return ClassScores(members, candidates, unknown, unknown, unknown, np.zeros(len(copies)), copies)
    classes, folds = len(members), folds_of(ratings.images, copies)
    given, current = (_class_of(grid, members) for grid in (ratings.label_grid, ratings.corrected_grid))
    draws, named = draws_of(ratings.images), _named(ratings, members, given, current)
    order = np.argsort(draws[0], kind="stable")
    sample = np.sort(order[given[order] >= 0][:_SAMPLED_IMAGES])
    counts = np.bincount(given[given >= 0], minlength=classes)
    centres = embedded and Centres(embedded.features, embedded.encoded, copies, order)
    memberships = _by_class(current.clip(0)[:, None], (current >= 0)[:, None], classes)

    # Wrong labels have misled the centres, so they are made again from what those probably should be.
    turns = 2 if centres else 1
    for turn in range(turns):
        own_signs = [*signs, centres.sign(memberships)] if centres else signs
        weights = fit_weights(own_signs, sample, given[sample], draws[1, sample], counts)
        beliefs = _believe(own_signs, weights, named, f"Ranking labels, pass {turn + 1} of {turns}")
        few = _with_the_rest(ratings, members, beliefs.classes)
        is_none = settled_as_none(few.verified) == 1
        training = beliefs.viewed & (given >= 0)
        possible = possible_classes(few.verified)
        posterior, likelihood = _see_labels(beliefs, given, possible, training & ~is_none, folds, classes)
        taught = posterior * possible * (((given >= 0) | (current >= 0)) & ~is_none)[:, None]
        taught /= taught.sum(axis=1, keepdims=True).clip(1e-300)
        memberships = _by_class(beliefs.classes[:, :-1], taught[:, :-1] * (taught[:, :-1] > 0.01), classes)

    marked, rows = few.labels == PRESENT, np.arange(len(given))
    likeliest, as_it_looks = beliefs.classes[rows, beliefs.prior[:, :-1].argmax(axis=1)], beliefs.prior[:, 0]
    images = Classified(
        classes, likeliest, given.clip(0), as_it_looks, likelihood, training, settled_as_none(few.verified)
    )
    none_before, none = chance_of_none(beliefs.strangeness, images)
    none = np.where(training, none, none_before)
    score, posterior = beliefs.prior * (1 - none_before[:, None]), posterior * (1 - none[:, None])
    doubt = np.where(marked, (posterior.sum(axis=1, where=~marked) + none)[:, None], posterior).clip(max=1)
    # An image without a class has been denied each on its own.
    doubt[given < 0] = expit(logit(score[given < 0]) + np.log(USUAL_ERROR_RATE))
    doubt, p_error, nones = settle_doubt(few, doubt, none[:, None], few.class_sets, beliefs.viewed[:, None])
    candidates = np.array(members, np.int32)[beliefs.classes[:, :-1]]
    return ClassScores(members, candidates, score, p_error, doubt, nones[:, 0], copies)


def _class_of(grid: Grid[np.int8], members: list[int]) -> Positions:
    """(images,): the position among the members, or -1."""
    return pd.Index(members).get_indexer(pd.Index(per_row(lambda codes: answers_in(codes, members), grid)))


def _by_class(classes: NDArray[np.integer], values: NDArray[Any], count: int) -> sparse.csr_array:
    """(images, `count`), from two of (images, some)."""
    rows, slots = np.nonzero(values)
    cells = rows, classes[rows, slots].astype(np.intp)
    return sparse.csr_array((values[rows, slots].astype(np.float32), cells), shape=(len(values), count))


def _named(ratings: Ratings, members: list[int], given: Positions, current: Positions) -> sparse.csr_array:
    """(images, classes): how much claim to be a candidate each has by what people said. The given class has most."""
    said = np.column_stack([given, current])
    claims = _by_class(said, (said >= 0) * np.array([4, 2]), len(members))
    if lines := ratings.annotations:
        chosen = lines.tally(len(given))[0][:, members]
        claims = claims + sparse.csr_array(chosen / np.float32(chosen.max() + 1))
    return sparse.csr_array(claims)


def _believe(signs: Sequence[Sign], weights: Weights, named: sparse.csr_array, title: str) -> _Beliefs:
    """The one step that goes through every cell."""
    images, count = named.shape
    classes, viewed = np.empty((images, _CANDIDATES + 1), np.int32), np.empty(images, np.bool_)
    prior, sharp = np.empty((2, *classes.shape))
    strangeness = {name: np.full(images, np.nan) for sign in signs for name in sign.closeness}
    with progress(title, images, "images") as advance:
        for block in blocks(images, CELLS_AT_ONCE // count):
            rows = np.arange(block.start, block.stop)
            values = [sign.values(rows) for sign in signs]
            log_odds, viewed[block] = weights.log_odds(values)
            likeliest = log_odds.argmax(axis=1)
            for sign, own in zip(signs, values, strict=True):
                for name, closeness in sign.closeness.items():
                    strangeness[name][block] = np.fmin(strangeness[name][block], -closeness(own, rows, likeliest))
            log_odds -= log_odds[np.arange(len(rows)), likeliest, None]
            classes[block] = _candidates(log_odds, named[block].tocoo())
            prior[block], sharp[block] = (_shares(scale * log_odds, classes[block]) for scale in (1, SHARPENING))
            advance(len(rows))
    return _Beliefs(classes, prior, sharp, viewed, strangeness)


def _candidates(log_odds: Singles, named: sparse.coo_array) -> Positions:
    """Those that people have named, and then the likeliest. `log_odds` are at most zero."""
    keys = -log_odds
    keys[named.row, named.col] = -named.data
    first = np.argpartition(keys, _CANDIDATES, axis=1)[:, : _CANDIDATES + 1]
    return np.take_along_axis(first, np.take_along_axis(keys, first, axis=1).argsort(axis=1), axis=1)


def _shares(log_odds: Singles, classes: NDArray[np.int32]) -> Floats:
    """The softmax, with all but the candidates summed. It writes to `log_odds`."""
    own = np.exp(np.take_along_axis(log_odds, classes[:, :-1], axis=1).clip(-600), dtype=np.float64)
    others = np.exp(np.maximum(log_odds, -80, out=log_odds), out=log_odds)  # Smaller numbers are slow to compute with.
    np.put_along_axis(others, classes[:, :-1], 0, axis=1)
    shares = np.column_stack([own, others.sum(axis=1)])
    return np.asarray(shares / shares.sum(axis=1, keepdims=True))


def _with_the_rest(ratings: Ratings, members: list[int], classes: NDArray[np.int32]) -> Ratings:
    """`among_candidates`. Only a verdict on all classes rules out the rest."""
    few = among_candidates(ratings, np.array(members, np.int32)[classes])
    is_whole = per_row(lambda codes: is_decided(codes[:, columns_of(members)]).all(axis=1), ratings.verified_grid)
    verified: Codes = few.verified.copy()
    verified[:, -1] = np.where(is_whole, ABSENT, UNKNOWN)
    return replace(few, verified_grid=Grid.of(verified))


def _see_labels(
    beliefs: _Beliefs, given: Positions, possible: Mask, training: Mask, folds: Positions, count: int
) -> tuple[Floats, Floats]:
    """The probability of each true class once the given one is seen, and (images,): that of the given one.

    Only the confusions that occur are counted. An image is judged by those of the other folds, and its verdicts teach
    these but are left out of its own result.
    """
    classes, is_given = beliefs.classes[:, :-1], beliefs.classes == given[:, None]
    pairs = pd.factorize((classes * np.int64(count) + given[:, None].clip(0)).ravel())[0].reshape(classes.shape)

    def in_other_folds(keys: NDArray[np.integer], weights: Floats) -> Floats:
        cells = keys * (size := folds.max() + 1) + folds[:, None]
        sums = np.bincount(cells.ravel(), weights.ravel(), (keys.max() + 1) * size).reshape(-1, size)
        return np.asarray((sums.sum(axis=1, keepdims=True) - sums).ravel()[cells])

    settled = np.zeros(is_given.shape)
    for _ in range(STEPS // 4 + 1):
        error_rate = error_rate_of(settled.sum(axis=1, where=~is_given)[settled.any(axis=1)])
        confusion = np.where(is_given, 1 - error_rate, error_rate / (count - 1))
        counts, totals = (in_other_folds(keys, settled[:, :-1]) for keys in (pairs, classes))
        confusion[:, :-1] = (counts + PRIOR_IMAGES * confusion[:, :-1]) / (totals + PRIOR_IMAGES)
        confusion[given < 0] = 1
        joint = beliefs.sharp * confusion
        settled = joint * possible * training[:, None]
        settled /= settled.sum(axis=1, keepdims=True).clip(1e-300)
    # Unsharpened, or every hard image's label would be better explained by none of the classes.
    return joint / joint.sum(axis=1, keepdims=True), (beliefs.prior * confusion).sum(axis=1)
