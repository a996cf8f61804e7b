"""Whether one run beats another."""

from itertools import combinations

import numpy as np
import pandas as pd

from privlabel.core.ratings.arrays import ABSENT, UNKNOWN, Codes, Floats, Ratings, is_decided
from privlabel.evaluation.intervals import paired_difference
from privlabel.evaluation.metrics import f1_macro_of, outcomes, rates

_KINDS = np.array([[[a, b] for a in pair for b in pair] for pair in np.eye(4)[[[0, 2], [3, 1]]]]).reshape(8, 2, 4)
"""Two runs' `outcomes` for a cell labelled present, then absent: both are right, only a, only b, neither."""
_ONLY_A_RIGHT, _ONLY_B_RIGHT = [1, 5], [2, 6]
_ONE_RIGHT = np.isin(range(len(_KINDS)), _ONLY_A_RIGHT + _ONLY_B_RIGHT)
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

    Uses the cells that both runs answered. The observations are the images' jackknife pseudo-values (Tukey, 1958),
    so attributes that go together in an image are not counted as independent evidence. An event is an image on which
    the runs differ about an attribute's rarer label.
    """
    kinds = np.where(is_decided(a) & is_decided(b) & is_decided(labels), _kinds(labels, a, b), len(_KINDS))
    counts = np.stack([(kinds == kind).sum(axis=0) for kind in range(len(_KINDS))], axis=-1)
    with_label = counts.reshape(-1, 2, 4).sum(axis=2).repeat(4, axis=1)
    attributes = with_label.min(axis=1) > 0
    if not attributes.any():
        return 0, 0, np.nan, np.nan, np.nan, np.nan
    kinds = kinds[np.ix_((kinds[:, attributes] < len(_KINDS)).any(axis=1), attributes)]
    images, scored = kinds.shape
    totals, with_label = np.tensordot(counts[attributes], _KINDS, 1)[:, None], with_label[attributes]
    gaps = _gaps(totals)
    difference = float(gaps.mean())

    # (attributes, kinds): what one cell less, or one more, does to the mean.
    less, more = ((_gaps(totals + step * _KINDS) - gaps) / scored for step in (-1, 1))
    if scored > 1:
        # Without its only label of a kind, an attribute leaves the mean. The jackknife overstates such a jump.
        dropped = (difference - gaps) / (scored - 1)
        less = np.where((with_label == 1) & (np.abs(dropped) < np.abs(less)), dropped, less)
    influence = (1 - images) * _sum_by_image(less, kinds)

    is_rarer = with_label <= with_label[:, ::-1]
    rarer, differing = _sum_by_image(is_rarer, kinds), _sum_by_image(is_rarer & _ONE_RIGHT, kinds)
    events = int(np.count_nonzero(differing))
    together = (differing @ (differing - 1) + 1) / (differing @ (rarer - 1) + 1)

    def unseen(lost: list[int]) -> float:
        """What a run loses on the unseen image: one attribute, those that go together, or without events all."""
        losses = np.abs(more[:, lost])
        alike = _sum_by_image(is_rarer * losses.repeat(4, axis=1), kinds).max()
        return float(images + 1) * float(max(losses.max(), together * alike, losses.max(axis=1).sum() / (1 + events)))

    at_least = difference - unseen(_ONLY_B_RIGHT), difference + unseen(_ONLY_A_RIGHT)
    return scored, images, difference, *paired_difference(difference + influence - influence.mean(), events, at_least)


def _sum_by_image(table: Floats, kinds: Codes) -> Floats:
    """(images,): the sum of the cells' entries in an (attributes, kinds) table. A cell of no kind adds nothing."""
    return np.asarray(np.pad(table, [(0, 0), (0, 1)])[np.arange(len(table)), kinds].sum(axis=1))


def _kinds(labels: Codes, a: Codes, b: Codes) -> Codes:
    """Each cell's position in `_KINDS`."""
    return np.asarray(4 * (labels == ABSENT) + 2 * (a != labels) + (b != labels), np.int8)


def _gaps(totals: Floats) -> Floats:
    """(...) from (..., 2, 4): the first run's F1-macro minus the second's."""
    f1_macro = f1_macro_of(totals)
    return f1_macro[..., 0] - f1_macro[..., 1]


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
