"""How well a model's answers match the human labels. Only cells that have both count."""

from typing import Any

import numpy as np
import pandas as pd

from privlabel.core.ratings.arrays import ABSENT, NONE, PRESENT, UNKNOWN, Codes, Floats, Mask, Ratings, Run, is_decided
from privlabel.evaluation.intervals import (
    NO_INTERVAL,
    Interval,
    interval_of_draws,
    random_weights,
    rate_draws,
    share_interval,
)
from privlabel.evaluation.ratios import first_reasons, ratio

METRIC_COLUMNS = [
    "model", "run", "attribute", "n", "precision_present", "recall_present", "precision_absent", "recall_absent",
    "balanced_accuracy", "f1_macro", "roc_auc", "average_precision", "balanced_accuracy_low",
    "balanced_accuracy_high", "positives", "said_present", "none", "note",
    "precision_present_low", "precision_present_high", "recall_present_low", "recall_present_high",
    "precision_absent_low", "precision_absent_high", "recall_absent_low", "recall_absent_high",
    "f1_macro_low", "f1_macro_high",
]  # fmt: skip


def outcomes(labels: Codes, answers: Codes) -> Mask:
    """(..., 4): whether each cell is a true positive, false positive, false negative or true negative."""
    cases = ((PRESENT, PRESENT), (ABSENT, PRESENT), (PRESENT, ABSENT), (ABSENT, ABSENT))
    return np.stack([(labels == label) & (answers == answer) for label, answer in cases], axis=-1)


def rates(totals: Floats) -> dict[str, Floats]:
    """Rates from totals of `outcomes` (Sokolova and Lapalme, 2009).

    Balanced accuracy and F1-macro average over both classes, so they are undefined where the labels lack one.
    """
    tp, fp, fn, tn = np.moveaxis(totals, -1, 0)
    recall_present, recall_absent = ratio(tp, tp + fn), ratio(tn, tn + fp)
    balanced = (recall_present + recall_absent) / 2
    return {
        "precision_present": ratio(tp, tp + fp),
        "recall_present": recall_present,
        "precision_absent": ratio(tn, tn + fn),
        "recall_absent": recall_absent,
        "balanced_accuracy": balanced,
        "f1_macro": np.where(np.isnan(balanced), np.nan, f1_macro_of(totals)),
    }


def f1_macro_of(totals: Floats) -> Floats:
    """From (..., 4) totals of `outcomes`. A class without a right answer has an F1 of 0, even if it has no labels."""
    tp, fp, fn, tn = np.moveaxis(totals, -1, 0)
    return np.asarray(sum(right / np.where(right > 0, 2 * right + fp + fn, 1) for right in (tp, tn)))


def two_class_intervals(totals: Floats) -> tuple[Interval, Interval]:
    """Of balanced accuracy and F1-macro, from (4,) totals of `outcomes`. `intervals` describes the method."""
    estimates = rates(totals)
    if np.isnan(estimates["f1_macro"]):
        return NO_INTERVAL, NO_INTERVAL
    tp, fp, fn, tn, present, absent = random_weights([*totals, 1, 1])
    balanced = np.mean([rate_draws(tp, fn, present), rate_draws(tn, fp, absent)], axis=0)
    # F1 takes either kind of mistake alike, but is high only with right answers in both classes.
    f1_macro = f1_macro_of(np.transpose([[tp, fp, fn + present, tn], [tp + present, fp, fn, tn + absent]], (0, 2, 1)))
    return (
        interval_of_draws(float(estimates["balanced_accuracy"]), *balanced),
        interval_of_draws(float(estimates["f1_macro"]), *f1_macro),
    )


def ranking_quality(labels: Codes, p_present: Floats, weights: Floats | None = None) -> tuple[float, float]:
    """ROC AUC and average precision of (cells,) probabilities. NaN without both classes or a probability."""
    from sklearn.metrics import average_precision_score, roc_auc_score

    if len(np.unique(labels)) < 2 or np.isnan(p_present).any():
        return np.nan, np.nan
    return (
        float(roc_auc_score(labels, p_present, sample_weight=weights)),
        float(average_precision_score(labels, p_present, sample_weight=weights)),
    )


def ranking_qualities(labels: Codes, p_present: Floats, used: Mask) -> Floats:
    """(2, attributes) from (images, attributes): each attribute's `ranking_quality` on the `used` cells."""
    return np.transpose([ranking_quality(labels[rows, a], p_present[rows, a]) for a, rows in enumerate(used.T)])


def metrics_table(ratings: Ratings) -> pd.DataFrame:
    """One row per run and attribute that it was asked about. `note` says why a cell is empty."""
    frames = []
    for run, answers, p_present in zip(ratings.runs, ratings.answers, ratings.p_present, strict=True):
        names = pd.DataFrame({"model": run.model, "run": run.name, "attribute": ratings.taxonomy.ids})
        frame = names.assign(**_metrics(ratings.labels, answers, p_present))
        frames.append(frame[(answers != UNKNOWN).any(axis=0)])
    return pd.concat(frames, ignore_index=True) if frames else pd.DataFrame(columns=METRIC_COLUMNS)


def _metrics(labels: Codes, answers: Codes, p_present: Floats) -> dict[str, Any]:
    """One run's columns, with a value for each attribute."""
    totals = outcomes(labels, answers).sum(axis=0)
    tp, fp, fn, tn = totals.T
    roc_auc, average_precision = ranking_qualities(labels, p_present, is_decided(labels) & is_decided(answers))
    (low, high), (f1_low, f1_high) = np.transpose([two_class_intervals(own) for own in totals], (1, 2, 0))
    why_row_is_empty = {
        "every answer is NONE": ~is_decided(answers).any(axis=0),
        "no labels on the answered images": tp + fp + fn + tn == 0,
        "no image is labelled present": tp + fn == 0,
        "no image is labelled absent": fp + tn == 0,
    }
    gaps = {
        "never says present": tp + fp == 0,
        "never says absent": tn + fn == 0,
        "no probabilities": np.isnan(roc_auc),
    }
    notes = [
        reason or "; ".join(gap for gap, applies in gaps.items() if applies[attribute])
        for attribute, reason in enumerate(first_reasons(why_row_is_empty))
    ]
    return {
        "n": totals.sum(axis=1),
        **rates(totals),
        "roc_auc": roc_auc,
        "average_precision": average_precision,
        "balanced_accuracy_low": low,
        "balanced_accuracy_high": high,
        "positives": tp + fn,
        "said_present": tp + fp,
        "none": (answers == NONE).sum(axis=0),
        "note": notes,
        **_share_bounds("precision_present", tp, fp),
        **_share_bounds("recall_present", tp, fn),
        **_share_bounds("precision_absent", tn, fn),
        **_share_bounds("recall_absent", tn, fp),
        "f1_macro_low": f1_low,
        "f1_macro_high": f1_high,
    }


def _share_bounds(name: str, hits: Floats, misses: Floats) -> dict[str, Floats]:
    pairs = zip(hits.tolist(), (hits + misses).tolist(), strict=True)
    low, high = np.transpose([share_interval(hit, cases) if cases else NO_INTERVAL for hit, cases in pairs])
    return {f"{name}_low": low, f"{name}_high": high}


def encoder_metrics(ratings: Ratings, run: Run, scores: Floats) -> pd.DataFrame:
    """Rows for `metrics_table`, from (images, attributes) caption scores. With no threshold, only the order counts."""
    used = is_decided(ratings.labels) & ~np.isnan(scores)
    n, positives = used.sum(axis=0), (used & (ratings.labels == PRESENT)).sum(axis=0)
    roc_auc, average_precision = ranking_qualities(ratings.labels, scores, used)
    reasons = {
        "no labels on the scored images": n == 0,
        "no image is labelled present": positives == 0,
        "no image is labelled absent": positives == n,
        "an encoder gives scores, not answers": True,
    }
    frame = pd.DataFrame({"model": run.model, "run": run.name, "attribute": ratings.taxonomy.ids}).assign(
        n=n,
        roc_auc=roc_auc,
        average_precision=average_precision,
        positives=positives,
        none=0,
        note=first_reasons(reasons),
    )
    return frame.reindex(columns=METRIC_COLUMNS).iloc[np.flatnonzero(~np.isnan(scores).all(axis=0))]


def reliability(labels: Codes, p_present: Floats, bins: int = 10) -> pd.DataFrame:
    """For each bin of probability that has cells: `n`, `mean_p` and the `share_present` by the labels."""
    used = is_decided(labels) & ~np.isnan(p_present)
    cells = pd.DataFrame({"p": p_present[used], "present": labels[used] == PRESENT})
    inner_edges = np.linspace(0, 1, bins + 1)[1:-1]
    by_bin = cells.groupby(np.digitize(cells["p"], inner_edges, right=True))
    return by_bin.agg(n=("p", "size"), mean_p=("p", "mean"), share_present=("present", "mean"))


def reliability_table(ratings: Ratings) -> pd.DataFrame:
    """Each run's `reliability`, over all attributes."""
    rows = [
        (run.model, run.name, *row)
        for run, p_present in zip(ratings.runs, ratings.p_present, strict=True)
        for row in reliability(ratings.labels, p_present).itertuples()
    ]
    return pd.DataFrame(rows, columns=["model", "run", "bin", "n", "mean_p", "share_present"])


def calibration_error(bins: pd.DataFrame) -> float:
    """From `reliability`: the mean distance between probability and share, over the cells."""
    return float(np.average((bins["mean_p"] - bins["share_present"]).abs(), weights=bins["n"]))
