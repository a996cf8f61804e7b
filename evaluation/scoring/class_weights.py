"""How much each sign counts among many classes: a softmax, fitted to a sample's labels as seen through mistakes."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy.special import softmax

from privlabel.core.blockwise import blocks
from privlabel.core.ratings.arrays import Floats, Mask, Positions
from privlabel.evaluation.scoring.class_signs import Sign, Singles
from privlabel.evaluation.scoring.exclusive_classes import STEPS, error_rate_of, softmax_step

CELLS_AT_ONCE = 1 << 20
_EXACT_RIVALS, _BANDS = 12, 12


@dataclass(frozen=True)
class Weights:
    of_signs: Floats
    """(signs,)."""
    levels: Floats
    """(signs, classes): added wherever that sign is known. A model can lean towards some classes."""
    base: Floats
    """(classes,)."""

    def log_odds(self, values: Sequence[Singles]) -> tuple[Singles, Mask]:
        """(images, classes) from each sign's `values`, and which images any of them knows."""
        known = ~np.isnan([own[:, 0] for own in values]).T
        total: Singles = (self.base + known @ self.levels).astype(np.float32)
        for own, weight, rows in zip(values, self.of_signs.tolist(), known.T, strict=True):
            np.add(total, weight * own, out=total, where=True if rows.all() else rows[:, None])
        return total, np.asarray(known.any(axis=1))


def fit_weights(
    signs: Sequence[Sign], sample: Positions, given: Positions, draws: Floats, counts: Positions
) -> Weights:
    """Each image of the `sample` has a `given` class and a uniform draw. `counts` are all images of each class."""
    fit = partial(_fit, signs, sample, given, draws, counts)
    weights = fit(np.array([sign.usual_weight for sign in signs]))
    # How several signs rank the rivals depends on their weights.
    return fit(weights.of_signs) if len(signs) > 1 else weights


def _fit(
    signs: Sequence[Sign], sample: Positions, given: Positions, draws: Floats, counts: Positions, ranking: Floats
) -> Weights:
    """By the `ranking` weights, the likeliest rivals enter as they are. Of the others, one stands for each band.

    It is drawn: where signs tie, a fixed rank would never show some classes as rivals, which would seem always right.
    """
    classes = len(counts)
    edges = _band_edges(classes - 1)
    widths = np.diff(edges)
    ranks = edges[:-1] + (draws[:, None] * widths).astype(np.intp)
    columns, taken = np.empty((len(sample), len(edges)), np.intp), []
    sums = np.zeros((len(signs), classes))
    for rows in blocks(len(sample), CELLS_AT_ONCE // classes):
        values = np.array([sign.values(sample[rows]) for sign in signs])
        known = np.where(np.isnan(values), 0, values)
        sums += known.sum(axis=1)
        rivalry = np.tensordot(-ranking.astype(np.float32), known, 1)
        rivalry[np.arange(len(rivalry)), given[rows]] = np.inf
        columns[rows] = np.column_stack([given[rows], np.take_along_axis(rivalry.argsort(axis=1), ranks[rows], 1)])
        taken.append(np.take_along_axis(values, columns[None, rows], axis=2))
    values = np.concatenate(taken, axis=1)
    is_known = ~np.isnan(values[:, :, :1])
    means, frequencies = sums / is_known.sum(axis=1).clip(1), _log_frequencies(counts)
    features = np.dstack([*np.nan_to_num(values), *(means[:, columns] * is_known), frequencies[columns]])

    weights = centre = np.concatenate([[sign.usual_weight for sign in signs], np.zeros(len(signs) + 1)])
    wrong = np.zeros(0)
    for _ in range(STEPS):
        prior = softmax(features @ weights + np.log([1, *widths]), axis=1).clip(1e-300)
        error_rate = error_rate_of(wrong)
        joint = prior * np.where(np.arange(prior.shape[1]), error_rate / (classes - 1), 1 - error_rate)
        posterior = joint / joint.sum(axis=1, keepdims=True)
        weights, wrong = weights + softmax_step(features, prior, posterior, weights - centre), 1 - posterior[:, 0]
    of_signs, of_means = weights[:-1].reshape(2, -1)
    return Weights(of_signs, of_means[:, None] * means, weights[-1] * frequencies)


def _log_frequencies(counts: Positions) -> Floats:
    """Shrunk as far as chance explains their spread (gamma-Poisson), or an image's own label would speak for itself."""
    unseen = counts.mean() ** 2 / max(1e-6, counts.var() - counts.mean())
    return np.log1p(counts / max(1, unseen))


def _band_edges(rivals: int) -> Positions:
    """In ranks. Bands widen as their classes matter less."""
    wider = np.geomspace(min(_EXACT_RIVALS, rivals), rivals, _BANDS + 1).round().astype(np.intp)
    return np.union1d(np.arange(wider[0]), wider)
