"""95% intervals that hold with few cases, rare events or none.

A single share or count has an exact interval. Other statistics extend it: give each observation a random weight
(Rubin's Bayesian bootstrap, 1981), and add one unseen observation, the worst for the lower bound and the best for
the upper. For a single share that is Clopper and Pearson's interval; for a bounded mean, Gaffke's (2005); and with
one unseen observation per sample, the melded interval of Fay, Proschan and Brittain (2015). A plain bootstrap has
no unseen observation, and so takes what it has not seen to be impossible.

An image has many attributes, and a subject many replies. One that goes the same way on all of them would outweigh all
that were seen, so as events grow in number, the unseen one becomes no more extreme than those.
"""

from bisect import bisect_left

import numpy as np
from numpy.typing import ArrayLike
from scipy import stats
from scipy.optimize import brentq
from scipy.special import ndtr

from privlabel.core.ratings.arrays import Floats

TAIL = 0.025
"""The chance that the truth lies beyond one bound."""
DRAWS = 4000
SEED = 0
_SIMULATED_TAIL = 0.8
"""The part of a tail that simulated bounds cut off. The rest is two standard errors of a quantile of the draws."""
_FEW_EVENTS, _MANY_EVENTS = 15, 25
_ROUNDING = 1e-12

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
    """From a statistic's draws with the worst unseen observation, and with the best. It contains the estimate.

    Where the draws have a row for each place that the unseen one may be in, the widest bounds count.
    """
    low = np.quantile(worst, tail * _SIMULATED_TAIL, axis=-1, method="lower").min()
    high = np.quantile(best, 1 - tail * _SIMULATED_TAIL, axis=-1, method="higher").max()
    return float(np.fmin(low, estimate)), float(np.fmax(high, estimate))


def scarcity(events: float) -> float:
    """1 while the events are few, falling to 0 where they show how the observations vary."""
    return float(np.interp(events, [_FEW_EVENTS, _MANY_EVENTS], [1, 0]))


def unseen_weight(events: float) -> float:
    """With many events, half an unseen observation is enough, as in Lancaster's (1961) mid-p."""
    return (1 + scarcity(events)) / 2


def paired_difference(
    differences: Floats, events: int, at_least: Interval, at_most: Interval = (-np.inf, np.inf)
) -> tuple[float, float, float]:
    """The interval of a mean difference between -1 and 1, and the two-sided p-value of 0.

    The interval is all that this test does not reject, so the two agree. The unseen difference is the worst that was
    seen, or one of the usual size in the other direction. It reaches `at_least` and `at_most` to these values, below
    and above. With differences of one size, and few `events`, this is the sign test.
    """
    values, times = np.unique(differences, return_counts=True)
    weights = np.append(times, unseen_weight(events))

    def side(sign: int, nearest: float, farthest: float) -> tuple[float, float]:
        def p_value(mean: float) -> float:
            gaps = sign * values - mean
            usual = times @ gaps**2 / max(float(times @ np.abs(gaps)), _ROUNDING)  # Ties do not make it smaller.
            unseen = max(min(gaps.min(), -usual, sign * nearest - mean), sign * farthest - mean)
            return _chance_of_no_gain(np.append(gaps, unseen), weights)

        at_zero = p_value(0)
        start, end = (0, 1) if at_zero < TAIL else (-1, 0)
        bound = start if p_value(start) >= TAIL else brentq(lambda mean: p_value(mean) - TAIL, start, end)
        return sign * float(bound), at_zero

    (low, p_low), (high, p_high) = map(side, (1, -1), at_least, at_most)
    return low, high, min(1, 2 * p_low, 2 * p_high)


def _chance_of_no_gain(values: Floats, counts: Floats) -> float:
    """That the values, with `random_weights` for their counts, sum to 0 or less.

    By Barndorff-Nielsen's (1986) saddlepoint formula, since draws cannot give the small p-values that survive Holm.
    """
    if values.max() <= _ROUNDING or values.min() >= -_ROUNDING:
        return float(values.max() <= _ROUNDING)
    poles = (1 - _ROUNDING) / values.min(), (1 - _ROUNDING) / values.max()
    tilt = brentq(lambda tilt: counts @ (values / (1 - tilt * values)), *poles)
    deviance = 2 * counts @ np.log1p(-tilt * values)
    if deviance < 1e-6:  # The formula is singular at the mean.
        return 0.5
    root = np.copysign(np.sqrt(deviance), tilt)
    score = tilt * np.sqrt(counts @ (values / (1 - tilt * values)) ** 2)
    return float(ndtr(root + np.log(score / root) / root))
