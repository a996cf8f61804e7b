"""How well a model's answers match the human labels. Only cells that have both count."""

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from privlabel.core.ratings.arrays import ABSENT, NONE, PRESENT, Codes, Floats, Ratings, Run, is_decided
from privlabel.evaluation.intervals import (
    NO_INTERVAL,
    Interval,
    interval_of_draws,
    random_weights,
    rate_draws,
    share_interval,
)
from privlabel.evaluation.ratios import ratio

METRIC_COLUMNS = [
    "model", "run", "attribute", "n", "precision_present", "recall_present", "precision_absent", "recall_absent",
    "balanced_accuracy", "f1_macro", "roc_auc", "average_precision", "balanced_accuracy_low",
    "balanced_accuracy_high", "positives", "said_present", "none", "note",
    *(f"{rate}_{answer}_{end}" for answer in ("present", "absent") for rate in ("precision", "recall")
      for end in ("low", "high")),
]  # fmt: skip


def outcomes(labels: Codes, answers: Codes) -> NDArray[np.bool_]:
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
    f1_macro = ratio(tp, 2 * tp + fp + fn) + ratio(tn, 2 * tn + fp + fn)
    return {
        "precision_present": ratio(tp, tp + fp),
        "recall_present": recall_present,
        "precision_absent": ratio(tn, tn + fn),
        "recall_absent": recall_absent,
        "balanced_accuracy": balanced,
        "f1_macro": np.where(np.isnan(balanced), np.nan, f1_macro),
    }


def balanced_accuracy_interval(totals: Floats) -> Interval:
    """From (4,) totals of `outcomes`: the two recalls' exact intervals, melded (Fay, Proschan and Brittain, 2015)."""
    estimate = float(rates(totals)["balanced_accuracy"])
    if np.isnan(estimate):
        return NO_INTERVAL
    tp, fp, fn, tn, unseen_present, unseen_absent = random_weights([*totals, 1, 1])
    worst, best = np.mean([rate_draws(tp, fn, unseen_present), rate_draws(tn, fp, unseen_absent)], axis=0)
    return interval_of_draws(estimate, worst, best)


def ranking_quality(labels: Codes, p_present: Floats, weights: Floats | None = None) -> tuple[float, float]:
    """ROC AUC and average precision of (cells,) probabilities. NaN without both classes or a probability."""
    from sklearn.metrics import average_precision_score, roc_auc_score

    if len(np.unique(labels)) < 2 or np.isnan(p_present).any():
        return np.nan, np.nan
    return (
        float(roc_auc_score(labels, p_present, sample_weight=weights)),
        float(average_precision_score(labels, p_present, sample_weight=weights)),
    )


def metrics_table(ratings: Ratings) -> pd.DataFrame:
    """One row per run and attribute that it was asked about. `note` says why a cell is empty."""
    frames = []
    for run, answers, p_present in zip(ratings.runs, ratings.answers, ratings.p_present, strict=True):
        totals = outcomes(ratings.labels, answers).sum(axis=0)
        tp, fp, fn, tn = totals.T
        used = is_decided(ratings.labels) & is_decided(answers)
        ranking = np.array(
            [ranking_quality(ratings.labels[rows, a], p_present[rows, a]) for a, rows in enumerate(used.T)]
        )
        low, high = np.transpose([balanced_accuracy_interval(own) for own in totals])
        reasons = {
            "every answer is NONE": ~is_decided(answers).any(axis=0),
            "no labels on the answered images": tp + fp + fn + tn == 0,
            "no image is labelled present": tp + fn == 0,
            "no image is labelled absent": fp + tn == 0,
            "never says present": tp + fp == 0,
            "never says absent": tn + fn == 0,
            "no probabilities": np.isnan(ranking[:, 0]),
        }
        frame = pd.DataFrame(
            {
                "model": run.model,
                "run": run.name,
                "attribute": ratings.taxonomy.ids,
                "n": totals.sum(axis=1),
                **rates(totals),
                "roc_auc": ranking[:, 0],
                "average_precision": ranking[:, 1],
                "balanced_accuracy_low": low,
                "balanced_accuracy_high": high,
                "positives": tp + fn,
                "said_present": tp + fp,
                "none": (answers == NONE).sum(axis=0),
                "note": [_note(reasons, attribute) for attribute in range(len(ratings.taxonomy))],
                **_share_bounds("precision_present", tp, fp),
                **_share_bounds("recall_present", tp, fn),
                **_share_bounds("precision_absent", tn, fn),
                **_share_bounds("recall_absent", tn, fp),
            }
        )
        frames.append(frame[(answers >= 0).any(axis=0)])
    return pd.concat(frames, ignore_index=True) if frames else pd.DataFrame(columns=METRIC_COLUMNS)


def _share_bounds(name: str, hits: Floats, misses: Floats) -> dict[str, Floats]:
    pairs = zip(hits.tolist(), (hits + misses).tolist(), strict=True)
    low, high = np.transpose([share_interval(hit, cases) if cases else NO_INTERVAL for hit, cases in pairs])
    return {f"{name}_low": low, f"{name}_high": high}


def encoder_metrics(ratings: Ratings, run: Run, scores: Floats) -> pd.DataFrame:
    """Rows for `metrics_table`, from (images, attributes) caption scores. With no threshold, only the order counts."""
    rows = []
    for attribute in np.flatnonzero(~np.isnan(scores).all(axis=0)).tolist():
        used = is_decided(ratings.labels[:, attribute]) & ~np.isnan(scores[:, attribute])
        labels = ratings.labels[used, attribute]
        positives = int((labels == PRESENT).sum())
        reasons = {
            "no labels on the scored images": not len(labels),
            "no image is labelled present": not positives,
            "no image is labelled absent": positives == len(labels),
            "an encoder gives scores, not answers": True,
        }
        note = next(reason for reason, applies in reasons.items() if applies)
        quality = ranking_quality(labels, scores[used, attribute])
        rows.append((run.model, run.name, ratings.taxonomy[attribute].id, len(labels), *quality, positives, 0, note))
    columns = ["model", "run", "attribute", "n", "roc_auc", "average_precision", "positives", "none", "note"]
    return pd.DataFrame(rows, columns=columns).reindex(columns=METRIC_COLUMNS)


def _note(reasons: dict[str, NDArray[np.bool_]], attribute: int) -> str:
    applying = [reason for reason, applies in reasons.items() if applies[attribute]]
    # The first four each empty the whole row, or nearly, and so make the rest redundant.
    return applying[0] if applying and applying[0] in list(reasons)[:4] else "; ".join(applying)


def reliability(labels: Codes, p_present: Floats, bins: int = 10) -> pd.DataFrame:
    """For each bin of probability that has cells: `n`, `mean_p` and the `share_present` by the labels."""
    used = is_decided(labels) & ~np.isnan(p_present)
    cells = pd.DataFrame({"p": p_present[used], "present": labels[used] == PRESENT})
    by_bin = cells.groupby(np.digitize(cells["p"], np.linspace(0, 1, bins + 1)[1:-1], right=True))
    return by_bin.agg(n=("p", "size"), mean_p=("p", "mean"), share_present=("present", "mean"))
