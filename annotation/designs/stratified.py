"""Intervals for rates over a finite set of images, from a small random sample in each of its strata.

Each stratum's undrawn images are filled in by Polya's urn (Ghosh and Meeden, 1997), from its drawn cases and one
unseen case. For one stratum that gives the exact hypergeometric bounds, and the strata are melded as in Bayer, Fay
and Graubard (arXiv:2205.13494).
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from privlabel.core.ratings.arrays import ABSENT, PRESENT, UNKNOWN, Codes, Floats, is_decided
from privlabel.evaluation.intervals import SEED, random_weights
from privlabel.evaluation.metrics import outcomes
from privlabel.evaluation.ratios import ratio

Draws = tuple[Floats, Floats]
"""A rate's draws with every unknown case against it, and in its favour."""


@dataclass(frozen=True)
class Stratum:
    size: int
    truth: Codes
    """(drawn,): each verdict, UNKNOWN where it is unsettled."""


@dataclass(frozen=True)
class RunAnswers:
    """One run's answers in a stratum."""

    drawn: Codes
    most_present: int
    """On how many of all the stratum's images it says present, at most."""
    most_absent: int


def prevalence_draws(strata: Sequence[Stratum]) -> Draws:
    random = np.random.default_rng(SEED)
    filled = [
        _fill(stratum, np.equal.outer(stratum.truth, [PRESENT, ABSENT]).sum(axis=0), random) for stratum in strata
    ]
    present, absent, unknown = np.sum(filled, axis=0)
    return _rate(present, absent, unknown, unknown)


def performance_draws(strata: Sequence[Stratum], answers: Sequence[RunAnswers]) -> dict[str, Draws]:
    """One run's rates, over the images that it answered."""
    random = np.random.default_rng(SEED)
    filled = []
    for stratum, said in zip(strata, answers, strict=True):
        counts = outcomes(stratum.truth, said.drawn).sum(axis=0)
        unanswered = (is_decided(stratum.truth) & ~is_decided(said.drawn)).sum()
        *cells, _, unknown = _fill(stratum, np.append(counts, unanswered), random)
        # The run's answers are known: where it never says present, no false positive can hide.
        may_say_present = np.minimum(unknown, said.most_present - counts[:2].sum())
        may_say_absent = np.minimum(unknown, said.most_absent - counts[2:].sum())
        filled.append([*cells, unknown, may_say_present, may_say_absent])
    tp, fp, fn, tn, unknown, may_say_present, may_say_absent = np.sum(filled, axis=0)
    recall = _rate(tp, fn, against=may_say_absent, in_favour=may_say_present)
    specificity = _rate(tn, fp, against=may_say_present, in_favour=may_say_absent)
    return {
        "accuracy": _rate(tp + tn, fp + fn, unknown, unknown),
        "balanced_accuracy": ((recall[0] + specificity[0]) / 2, (recall[1] + specificity[1]) / 2),
        "precision_present": _rate(tp, fp, may_say_present, may_say_present),
        "recall_present": recall,
    }


def _fill(stratum: Stratum, counts: Floats, random: np.random.Generator) -> Floats:
    """(kinds + 1, draws): the stratum's images of each kind that `counts` has, and lastly those that could be any."""
    unsettled, undrawn = (stratum.truth == UNKNOWN).sum(), stratum.size - len(stratum.truth)
    weights = random_weights([*counts, unsettled + 1], random)
    filled = random.multinomial(undrawn, (weights / weights.sum(axis=0)).T).T.astype(np.float64)
    filled[-1] = filled[-1].clip(min=min(undrawn, 1))  # Only a review of every image leaves no doubt.
    return np.asarray(filled + np.append(counts, unsettled)[:, None])


def _rate(hits: Floats, misses: Floats, against: Floats, in_favour: Floats) -> Draws:
    worst, best = ratio(hits, hits + misses + against), ratio(hits + in_favour, hits + misses + in_favour)
    return np.nan_to_num(worst, nan=0), np.nan_to_num(best, nan=1)
