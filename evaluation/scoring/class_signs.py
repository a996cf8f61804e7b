"""What speaks for each of many classes, computed for some images at a time and never kept for all."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from privlabel.core.blockwise import blocks
from privlabel.core.ratings.arrays import PRESENT, Floats, Mask, Positions, Ratings, Vectors, is_decided
from privlabel.core.taxonomy.one_class import columns_of
from privlabel.evaluation.scoring.box_evidence import Detection
from privlabel.evaluation.scoring.captions import unit_length
from privlabel.evaluation.scoring.evidence import Encoding
from privlabel.evaluation.scoring.ridge import Features

Singles = NDArray[np.float32]
Closeness = Callable[[Singles, Positions, Positions], Floats]

# How much each counts until the labels say otherwise, in log-odds.
_PER_CAPTION_SIMILARITY, _PER_CENTRE_SIMILARITY, _PER_BOX_LOGIT = 40.0, 10.0, 0.3
_BARE_ANSWER, _LEAST_PROBABILITY, _ROUNDING = 0.9, 1e-30, 0.05
_UNANSWERED, _LEAST_LEFT, _PER_GAP = 0.1, 1e-6, 4.0
_SHRINKAGE = 1.0
"""Of the embeddings' covariance, in units of its mean eigenvalue. Whitened fully, their faintest noise would count."""
_IMAGES_FOR_COVARIANCE = 20_000


@dataclass(frozen=True)
class Sign:
    values: Callable[[Positions], Singles]
    """(these images, classes), in log-odds up to a constant for each image. NaN in the rows of which it knows none."""
    closeness: dict[str, Closeness]
    """For `chance_of_none`: how well some class fits, from those values, their images and the likeliest class."""
    usual_weight: float = 1


def _of_likeliest(values: Singles, _: Positions, likeliest: Positions) -> Floats:
    return values[np.arange(len(values)), likeliest].astype(np.float64)


def by_votes(ratings: Ratings, members: Sequence[int]) -> Iterator[Sign]:
    """Of each run that has answered about these classes."""
    columns = columns_of(members)
    for answers, p_present in zip(ratings.answers, ratings.p_present, strict=True):
        counts = np.count_nonzero(is_decided(answers[:, columns]), axis=1)
        if counts.any():
            yield _by_run(answers[:, columns], p_present[:, columns], 1 / len(ratings.runs))
        if (counts % len(members)).any():
            yield _by_gaps(answers[:, columns], 1 / len(ratings.runs))


def _by_run(answers: NDArray[np.int8], p_present: Floats, share: float) -> Sign:
    # A probability of zero is one that was rounded down, or that none of a forest's trees gave.
    least = max(_LEAST_PROBABILITY, float(np.min(p_present, initial=1 - _BARE_ANSWER, where=p_present > 0)) / 2)
    totals, is_whole = p_present.sum(axis=1, where=p_present > 0), (p_present > 0).all(axis=1)
    # A classifier's sum to one, or to less where only its likeliest classes are given.
    are_shares = totals.any() and (totals < 1 + _ROUNDING).all() and (totals[is_whole] > 1 - _ROUNDING).all()

    def values(images: Positions) -> Singles:
        given, p = answers[images], p_present[images].astype(np.float32)
        if not (is_given := is_decided(given) & ~np.isnan(p)).all():
            known = is_decided(given)
            p = np.where(is_given, p, np.float32(np.where(given == PRESENT, _BARE_ANSWER, 1 - _BARE_ANSWER)))
            left = (1 - p.sum(axis=1, where=known, keepdims=True)) / (~known).sum(axis=1, keepdims=True).clip(1)
            p = np.where(known, p, np.float32(left.clip(_LEAST_LEFT) if are_shares else _UNANSWERED))
            p[~known.any(axis=1)] = np.nan
        log_odds = np.log(p.clip(least))
        return np.asarray(share * (log_odds if are_shares else log_odds - np.log((1 - p).clip(max(least, 1e-6)))))

    def closeness(own: Singles, images: Positions, likeliest: Positions) -> Floats:
        return np.where(is_decided(answers[images, likeliest]), _of_likeliest(own, images, likeliest), np.nan)

    return Sign(values, {} if are_shares else {"votes": closeness})


def _by_gaps(answers: NDArray[np.int8], share: float) -> Sign:
    """A class without an answer may be too unlikely to name, or one that was not asked about. The labels tell which."""

    def values(images: Positions) -> Singles:
        gaps = ~is_decided(answers[images])
        return np.where(gaps.all(axis=1, keepdims=True), np.nan, np.float32(share * _PER_GAP) * gaps)

    return Sign(values, {}, usual_weight=0)


def by_captions(encoding: Encoding, directions: Singles, members: Sequence[int], attributes: int) -> Sign:
    """`directions` are `caption_directions`, for a taxonomy of so many `attributes`."""
    of_classes = np.ascontiguousarray(_PER_CAPTION_SIMILARITY * directions[list(members)].T)

    def closeness(values: Singles, images: Positions, likeliest: Positions) -> Floats:
        """Without the vocabulary, the background captions are the other things."""
        if encoding.other_things:
            other: Vectors = encoding.other_things.similarity[images]
        else:
            other = (encoding.vectors[images].astype(np.float32) @ directions[attributes:].T).max(axis=1, initial=0)
        return np.asarray(_of_likeliest(values, images, likeliest) / _PER_CAPTION_SIMILARITY - other)

    return Sign(lambda images: encoding.vectors[images].astype(np.float32) @ of_classes, {"captions": closeness})


def by_boxes(detection: Detection, members: Sequence[int]) -> Sign:
    def values(images: Positions) -> Singles:
        best = detection.best[images][:, columns_of(members)]
        with np.errstate(invalid="ignore"):
            usual = np.nansum(best, axis=1, keepdims=True) / (~np.isnan(best)).sum(axis=1, keepdims=True)
        return (_PER_BOX_LOGIT * np.where(np.isnan(best), usual, best)).astype(np.float32)

    return Sign(values, {})


class Centres:
    """How close an image lies to each class's centre, in whitened embeddings. A group of copies is one example."""

    def __init__(self, features: Features, encoded: Mask, copies: Positions, sample: Positions) -> None:
        """`copies` are numbered from zero. `sample` has the images in an order that owes nothing to the labels."""
        self._features, self._encoded, self._copies = features, encoded, copies
        seen = sample[encoded[sample]]
        self._example_of = np.zeros(copies.max() + 1, np.intp)
        self._example_of[copies[seen[::-1]]] = seen[::-1]
        some = features[np.sort(seen[:_IMAGES_FOR_COVARIANCE])]
        variances, axes = np.linalg.eigh((some.T @ some).astype(np.float64))
        self._whitening = (axes / np.sqrt(variances + _SHRINKAGE * variances.mean() + 1e-12)).astype(np.float32)

    def _vectors(self, groups: Positions) -> Singles:
        return unit_length(self._features[self._example_of[groups]] @ self._whitening)

    def sign(self, memberships: sparse.csr_array) -> Sign:
        """`memberships` is (images, classes). An image's own group is taken out of the centres that it is held to."""
        seen = np.flatnonzero(self._encoded & (memberships.sum(axis=1) > 0))
        shares = 1 / np.bincount(self._copies[seen])[self._copies[seen]]
        averaging = sparse.csr_array((shares, (self._copies[seen], seen)), (len(self._example_of), len(self._copies)))
        weights = sparse.csr_array(averaging @ memberships, dtype=np.float32)
        sums = np.zeros((weights.shape[1], self._whitening.shape[1]))
        for groups in blocks(weights.shape[0]):
            sums += weights[groups].T @ self._vectors(np.arange(groups.start, groups.stop))
        # As if each had a tenth of an example elsewhere, so that a class without any is close to nothing.
        squares = np.square(sums).sum(axis=1) + 0.01
        centres = np.ascontiguousarray((_PER_CENTRE_SIMILARITY * sums.T / np.sqrt(squares)), np.float32)

        def values(images: Positions) -> Singles:
            similarities: Singles = self._vectors(self._copies[images]) @ centres
            own = weights[self._copies[images]].tocoo()
            products = similarities[own.row, own.col] * np.sqrt(squares[own.col]) / _PER_CENTRE_SIMILARITY
            without = (squares[own.col] - 2 * own.data * products + own.data**2).clip(0.01)
            similarities[own.row, own.col] = _PER_CENTRE_SIMILARITY * (products - own.data) / np.sqrt(without)
            similarities[~self._encoded[images]] = np.nan
            return similarities

        return Sign(values, {"distance": _of_likeliest, "ridge": _of_two_likeliest})


def _of_two_likeliest(values: Singles, _: Positions, likeliest: Positions) -> Floats:
    """An image between two classes is still one of them."""
    others = values.copy()
    others[np.arange(len(values)), likeliest] = 0
    return np.asarray(_of_likeliest(values, _, likeliest) + others.max(axis=1))
