"""95% intervals that hold with few cases, rare events or none.

A single share or count has an exact interval. Other statistics extend it: give each observation a random weight
(Rubin's Bayesian bootstrap, 1981), and add one unseen observation, the worst for the lower bound and the best for
the upper. For a single share that is Clopper and Pearson's interval; for a bounded mean, Gaffke's (2005); and with
one unseen observation per sample, the melded interval of Fay, Proschan and Brittain (2015). A plain bootstrap has
no unseen observation, and so takes what it has not seen to be impossible.
"""

from bisect import bisect_left

import numpy as np
from numpy.typing import ArrayLike
from scipy import stats

from privlabel.core.ratings.arrays import Floats

TAIL = 0.025
"""The chance that the truth lies beyond one bound."""
DRAWS = 4000
SEED = 0
_SIMULATED_TAIL = 0.8
"""The part of a tail that simulated bounds cut off. The rest is two standard errors of a quantile of the draws."""

Interval = tuple[float, float]
NO_INTERVAL: Interval = (np.nan, np.nan)


def share_interval(hits: int, cases: int, unknown: int = 0, tail: float = TAIL) -> Interval:
    """Clopper and Pearson's (1934) interval. It holds whatever the `unknown` among the `cases` turn out to be."""
    misses = cases - hits - unknown
    low = stats.beta.ppf(tail, hits, cases - hits + 1) if hits else 0
    high = stats.beta.isf(tail, cases - misses + 1, misses) if misses else 1
    return float(low), float(high)


def count_interval(hits: int, drawn: int, size: int, unknown: int = 0, tail: float = TAIL) -> Interval:
    """The hits among `size` cases, from a sample without replacement, by inverting the hypergeometric test.

    Konijn (1973). It holds whatever the `unknown` among the `drawn` turn out to be.
    """

    def most(seen: int) -> int:
        rejected = bisect_left(
            range(size + 1), True, key=lambda total: stats.hypergeom.cdf(seen, size, total, drawn) <= tail
        )
        # Only a review of every case can rule out one more.
        return max(rejected - 1, seen + (drawn < size))

    return size - most(drawn - hits), most(hits + unknown)


def random_weights(counts: ArrayLike, random: np.random.Generator | None = None) -> Floats:
    """(kinds, draws): the total weight of each kind of observation, given how many there are of it."""
    shapes = np.asarray(counts, np.float64)[:, None]
    return (random or np.random.default_rng(SEED)).standard_gamma(shapes, (len(shapes), DRAWS))


def rate_draws(hits: Floats, misses: Floats, unseen: Floats) -> tuple[Floats, Floats]:
    """A rate with the unseen weight as misses, and as hits."""
    total = hits + misses + unseen
    return hits / total, (hits + unseen) / total


def interval_of_draws(estimate: float, worst: Floats, best: Floats, tail: float = TAIL) -> Interval:
    """From a statistic's draws with the worst unseen observation, and with the best. It contains the estimate."""
    low = np.quantile(worst, tail * _SIMULATED_TAIL, method="lower")
    high = np.quantile(best, 1 - tail * _SIMULATED_TAIL, method="higher")
    return float(np.fmin(low, estimate)), float(np.fmax(high, estimate))
