"""Whether one run beats another."""

from itertools import combinations

import numpy as np
import pandas as pd

from privlabel.core.ratings.arrays import UNKNOWN, Codes, Floats, Mask, Ratings, is_decided
from privlabel.evaluation.intervals import SEED, Interval, interval_of_draws
from privlabel.evaluation.metrics import outcomes, rates

PERMUTATIONS = 2000
_PERMUTATIONS_PER_BATCH = 200
_WEIGHTINGS = 1000
"""Fewer than other intervals draw, because each one passes over every image."""
_WEIGHTINGS_PER_BATCH = 100
# One image's `outcomes` for runs a and b where only a is right, with a label of present and with one of absent.
_ONLY_A_RIGHT = np.array([[[1, 0, 0, 0], [0, 0, 1, 0]], [[0, 0, 0, 1], [0, 1, 0, 0]]])[:, :, None, :]
_ONLY_B_RIGHT = _ONLY_A_RIGHT[:, ::-1]
_COLUMNS = ["run_a", "run_b", "attributes", "n", "difference", "low", "high", "p_value"]


def holm(p_values: Floats) -> Floats:
    """Holm's (1979) correction, which bounds the chance of any false finding. NaNs are not tests."""
    order = np.argsort(p_values)[: np.count_nonzero(~np.isnan(p_values))]
    adjusted = np.full(len(p_values), np.nan)
    adjusted[order] = np.maximum.accumulate(p_values[order] * np.arange(len(order), 0, -1)).clip(max=1)
    return adjusted


def compare_runs(ratings: Ratings) -> pd.DataFrame:
    """For each pair of runs, the difference in mean F1-macro (a minus b), its interval and its test."""
    rows = [
        (a.name, b.name, *paired_test(ratings.labels, answers_a, answers_b))
        for (a, answers_a), (b, answers_b) in combinations(zip(ratings.runs, ratings.answers, strict=True), 2)
    ]
    frame = pd.DataFrame(rows, columns=_COLUMNS)
    return frame.assign(
        p_holm=holm(frame["p_value"].to_numpy(np.float64)),
        note=np.where(frame["attributes"] == 0, "no shared answers with labels of both kinds", ""),
    )


def paired_test(labels: Codes, a: Codes, b: Codes) -> tuple[int, int, float, float, float, float]:
    """Attributes, images, difference in mean F1-macro, its 95% interval, and a two-sided p-value.

    Uses the cells that both runs answered. The test swaps the two runs' answers image by image (Yeh, 2000),
    so attributes that go together in an image are not counted as independent evidence.
    """
    shared = np.where(is_decided(a) & is_decided(b), labels, UNKNOWN).astype(np.int8)
    attributes = ~np.isnan(rates(outcomes(shared, a).sum(axis=0))["f1_macro"])
    images = is_decided(shared[:, attributes]).any(axis=1)
    if not attributes.any():
        return 0, 0, np.nan, np.nan, np.nan, np.nan
    cells = np.ix_(images, attributes)
    per_image = np.stack([outcomes(shared[cells], answers[cells]) for answers in (a, b)], axis=1)
    observed = float(_difference(per_image.sum(axis=0)))
    low, high = difference_interval(per_image)
    return int(attributes.sum()), len(per_image), observed, low, high, _swap_test(per_image)


def _swap_test(per_image: Mask) -> float:
    """The p-value, from (images, 2, attributes, 4) `outcomes`.

    `scipy.stats.permutation_test` shuffles the images themselves, which at 80,000 takes over 20 seconds a pair of runs.
    """
    random = np.random.default_rng(SEED)
    totals = per_image.sum(axis=0).astype(np.float64)
    observed = abs(_difference(totals))
    gain_of_a = (per_image[:, 1].astype(np.float32) - per_image[:, 0]).reshape(len(per_image), -1)
    as_extreme = 0
    for _ in range(PERMUTATIONS // _PERMUTATIONS_PER_BATCH):
        swaps = random.integers(2, size=(_PERMUTATIONS_PER_BATCH, len(per_image)), dtype=np.int8)
        moved = (swaps.astype(np.float32) @ gain_of_a).reshape(len(swaps), *totals.shape[1:])
        swapped = _difference(totals + np.stack([moved, -moved], axis=1))
        as_extreme += int((np.abs(swapped) >= observed - 1e-12).sum())
    return (as_extreme + 1) / (PERMUTATIONS + 1)


def difference_interval(per_image: Mask) -> Interval:
    """From (images, 2, attributes, 4) `outcomes`. `intervals` describes the method.

    Whole images are weighted, and on the unseen one a run loses on every attribute, since attributes go together.
    """
    random = np.random.default_rng(SEED)
    flat = per_image.reshape(len(per_image), -1).astype(np.float32)
    batches = [
        random.standard_exponential((_WEIGHTINGS_PER_BATCH, len(flat)), np.float32) @ flat
        for _ in range(_WEIGHTINGS // _WEIGHTINGS_PER_BATCH)
    ]
    totals = np.concatenate(batches).reshape(_WEIGHTINGS, *per_image.shape[1:])
    unseen = random.standard_exponential((_WEIGHTINGS, 1, 1, 1))
    worst = np.min([_gaps(totals + unseen * image) for image in _ONLY_B_RIGHT], axis=0)
    best = np.max([_gaps(totals + unseen * image) for image in _ONLY_A_RIGHT], axis=0)
    return interval_of_draws(float(_difference(per_image.sum(axis=0))), worst.mean(axis=-1), best.mean(axis=-1))


def _gaps(totals: Floats) -> Floats:
    """(..., attributes) from (..., 2, attributes, 4): the first run's F1-macro minus the second's."""
    f1_macro = rates(totals)["f1_macro"]
    return f1_macro[..., 0, :] - f1_macro[..., 1, :]


def _difference(totals: Floats) -> Floats:
    return np.asarray(_gaps(totals).mean(axis=-1))


def shared_f1(ratings: Ratings) -> pd.DataFrame:
    """F1-macro by attribute and run, for the runs that cover the most attributes, on the cells that they all answered.

    A run that answered only easy attributes, or other images, would otherwise seem the best.
    """
    scored = ~np.isnan(rates(outcomes(ratings.labels, ratings.answers).sum(axis=1))["f1_macro"])
    broadest = scored[scored.sum(axis=1).argmax()]
    compared = ratings.with_runs(np.flatnonzero(scored[:, broadest].all(axis=1)).tolist())
    labels = np.where(is_decided(compared.answers).all(axis=0), ratings.labels, UNKNOWN).astype(np.int8)
    f1_macro = rates(outcomes(labels, compared.answers).sum(axis=1))["f1_macro"]
    return pd.DataFrame(f1_macro.T, ratings.taxonomy.ids, [run.name for run in compared.runs]).dropna()


def times_best(f1_macro: pd.DataFrame) -> "pd.Series[int]":
    """On how many attributes, its rows, each run alone has the highest value."""
    is_best = f1_macro.eq(f1_macro.max(axis="columns"), axis="index")
    return is_best[is_best.sum(axis="columns") == 1].sum()
