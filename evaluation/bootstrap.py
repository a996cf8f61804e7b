"""Percentile bootstrap over images (Efron and Tibshirani, 1993, chapter 13)."""

import warnings
from typing import Any

import numpy as np
from numpy.typing import NDArray

from privlabel.core.ratings import Floats

RESAMPLES = 1000
SEED = 0
MIN_PER_CLASS = 5
"""With fewer cases than this in a class, resampling cannot show how uncertain a rate is."""
_RESAMPLES_PER_BATCH = 100


def ratio(numerator: Any, denominator: Any) -> Floats:
    """Division in which an undefined result is NaN, never 0 or infinity."""
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.where(denominator != 0, np.true_divide(numerator, denominator), np.nan)


def resampled_totals(per_image: NDArray[Any]) -> Floats:
    """(resamples, ...): the totals of `per_image` (images, ...) over images drawn with replacement."""
    images, *shape = per_image.shape
    if not images:
        return np.zeros((RESAMPLES, *shape))
    random = np.random.default_rng(SEED)
    flat = per_image.reshape(images, -1).astype(np.float32)  # Counts stay exact below 2**24.
    totals = []
    for _ in range(RESAMPLES // _RESAMPLES_PER_BATCH):
        draws = random.integers(images, size=(_RESAMPLES_PER_BATCH, images))
        times_drawn = np.stack([np.bincount(draw, minlength=images) for draw in draws])
        totals.append(times_drawn.astype(np.float32) @ flat)
    return np.concatenate(totals).reshape(RESAMPLES, *shape).astype(np.float64)


def interval(resampled: Floats) -> tuple[Floats, Floats]:
    """The 95% interval along the first axis, from the resamples in which the statistic is defined."""
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
        low, high = np.nanpercentile(resampled, [2.5, 97.5], axis=0)
    return low, high
