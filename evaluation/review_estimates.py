"""What a review's verdicts say about the panel and the labels. `draws` is the table of that name."""

from collections import Counter
from typing import Any

import numpy as np
import pandas as pd
from scipy.stats import binomtest

from privlabel.core.ratings import ABSENT, PRESENT, Floats, Ratings, is_decided
from privlabel.evaluation.bootstrap import RESAMPLES, SEED, interval, ratio
from privlabel.evaluation.metrics import outcomes, ranking_quality, rates

_SETTLED = ["present", "absent"]


def wilson(successes: int, trials: int) -> tuple[float, float, float]:
    """A share with its 95% Wilson (1927) interval; NaN without trials."""
    if not trials:
        return np.nan, np.nan, np.nan
    bounds = binomtest(successes, trials).proportion_ci(method="wilson")
    return successes / trials, float(bounds.low), float(bounds.high)


def panel_right_table(draws: pd.DataFrame) -> pd.DataFrame:
    """The rest of the paper's Table 1: where panel and label differed, how often the review sided with the panel."""
    disputed = draws[draws["panel"].notna() & draws["label"].notna() & (draws["panel"] != draws["label"])]
    rows = []
    for group, cases in disputed.drop_duplicates(["case_id", "kind"]).groupby(["attribute", "kind", "panel"]):
        settled = cases[cases["verdict"].isin(_SETTLED)]
        right = settled["verdict"] == settled["panel"]
        unexplained = "no reason given" if cases["panel"].iloc[0] == "present" else "overlooked"
        reasons = Counter(reason for text in settled["reasons"][~right] for reason in (text or unexplained).split("|"))
        mistakes = "; ".join(f"{reason} ({times})" for reason, times in reasons.most_common())
        note = "" if len(settled) else "no verdict yet"
        rows.append((*group, len(cases), len(settled), *wilson(int(right.sum()), len(settled)), mistakes, note))
    columns = ["attribute", "kind", "panel", "cases", "n", "panel_right", "low", "high", "mistakes", "note"]
    return pd.DataFrame(rows, columns=columns)


def _samples(draws: pd.DataFrame, kind: str, by: list[str]) -> list[pd.DataFrame]:
    """For each group, the sample with the most verdicts. Pooling samples would count their common cases twice."""
    chosen = []
    for _, own in draws[draws["kind"] == kind].groupby(by, sort=False):
        settled = own["verdict"].isin(_SETTLED).groupby(own["selection"]).sum()
        chosen.append(own[own["selection"] == settled[::-1].idxmax()])
    return chosen


def missing_labels_table(draws: pd.DataFrame) -> pd.DataFrame:
    """How many labels of present are missing in each stratum that was sampled at random, and only there."""
    rows = []
    for sample in _samples(draws, "sample", ["attribute", "stratum"]):
        attribute, stratum, size = sample.iloc[0][["attribute", "stratum", "stratum_size"]]
        found, n = int((sample["verdict"] == "present").sum()), int(sample["verdict"].isin(_SETTLED).sum())
        # The reviewed cases are known, so only the rest of the stratum is estimated.
        estimate = found + (size - n) * np.array(wilson(found, n))
        note = "no verdict yet" if not n else f"{len(sample) - n} drawn but unsettled" if n < len(sample) else ""
        rows.append((attribute, stratum, size, n, found, *estimate, note))
    return pd.DataFrame(
        rows, columns=["attribute", "stratum", "stratum_size", "n", "found", "missing", "low", "high", "note"]
    )


def weighted_metrics_table(draws: pd.DataFrame, ratings: Ratings) -> pd.DataFrame:
    """Metrics over all unlabelled images, each verdict weighted by the images it stands for (Horvitz-Thompson)."""
    positions = {name: position for position, name in enumerate(ratings.images)}
    rows = []
    for sample in _samples(draws[draws["state"] != "outdated"], "unlabelled", ["attribute"]):
        attribute = ratings.taxonomy.ids.index(sample["attribute"].iloc[0])
        settled = sample[sample["verdict"].isin(_SETTLED)]
        complete = settled["stratum"].nunique() == sample["stratum"].nunique()
        images = settled["image"].map(positions).to_numpy(np.intp)
        truth = np.where(settled["verdict"] == "present", PRESENT, ABSENT).astype(np.int8)
        weights, resampled = _weights(settled)
        for run, answers, p_present in zip(ratings.runs, ratings.answers, ratings.p_present, strict=True):
            said = answers[images, attribute]
            used = is_decided(said)
            row: dict[str, Any] = {
                "model": run.model,
                "run": run.name,
                "attribute": sample["attribute"].iloc[0],
                "n": used.sum(),
            }
            if complete:
                cells = outcomes(truth, said).astype(np.float64)
                row |= _rates(weights @ cells)
                for name, values in _rates(resampled @ cells).items():
                    low, high = interval(values)
                    # Resampling cannot show the uncertainty of a sample without a single mistake.
                    row |= {f"{name}_low": low, f"{name}_high": high} if low < high else {}
                row["roc_auc"] = ranking_quality(truth[used], p_present[images, attribute][used], weights[used])[0]
            note = "every verdict is the same" if len(set(truth)) == 1 else ""
            rows.append(row | {"note": note if complete else "a band of scores has no verdict yet"})
    measures = ["prevalence", "accuracy", "balanced_accuracy", "precision_present", "recall_present"]
    numbers = [*[f"{name}{end}" for name in measures for end in ("", "_low", "_high")], "roc_auc"]
    return pd.DataFrame(rows, columns=["model", "run", "attribute", "n", *numbers, "note"]).astype(
        dict.fromkeys(numbers, float)
    )


def _rates(totals: Floats) -> dict[str, Floats]:
    tp, _, fn, tn = np.moveaxis(totals, -1, 0)
    everything = totals.sum(axis=-1)
    return rates(totals) | {"accuracy": ratio(tp + tn, everything), "prevalence": ratio(tp + fn, everything)}


def _weights(settled: pd.DataFrame) -> tuple[Floats, Floats]:
    """Each case's weight, and (resamples, cases) weights by Rao and Wu's (1988) bootstrap for stratified samples."""
    random = np.random.default_rng(SEED)
    weights, resampled = np.zeros(len(settled)), np.zeros((RESAMPLES, len(settled)))
    for members in settled.groupby("stratum").indices.values():
        n, size = len(members), settled["stratum_size"].to_numpy()[members][0]
        weights[members] = resampled[:, members] = size / n
        if n > 1:
            times_drawn = random.multinomial(n - 1, np.full(n, 1 / n), RESAMPLES)
            spread = np.sqrt(1 - n / size)  # A stratum that was reviewed whole adds no uncertainty.
            resampled[:, members] *= 1 - spread + spread * times_drawn * n / (n - 1)
    return weights, resampled
