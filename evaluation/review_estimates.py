"""What a review's verdicts say about the panel and the labels. `draws` is the table of that name."""

from collections import Counter
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from privlabel.evaluation.intervals import NO_INTERVAL, count_interval, share_interval
from privlabel.evaluation.samples import Sample, choose_sample, is_settled, supports_estimate, unsettled_note

_QUEUES = ("agreement", "ranked")
"""The selections that draw nothing at random."""


def panel_right_table(draws: pd.DataFrame) -> pd.DataFrame:
    """The rest of the paper's Table 1: where panel and label differed, how often the review sided with the panel.

    The bounds are for all the disputes that the cases were chosen from. Those that a queue passed over could go
    either way, like the unsettled ones.
    """
    rows = []
    for group, sample, passed_over, scope in _disputes(draws):
        cases = sample.cases
        settled = cases[is_settled(cases)]
        right = settled["verdict"] == settled["panel"]
        disputes = len(cases) + passed_over
        bounds = share_interval(int(right.sum()), disputes, disputes - len(settled), sample.tail)
        estimated = supports_estimate(cases)
        numbers = (right.mean() if estimated else np.nan, *(bounds if len(settled) else NO_INTERVAL))
        unexplained = "no reason given" if cases["panel"].iloc[0] == "present" else "overlooked"
        reasons = Counter(reason for text in settled["reasons"][~right] for reason in (text or unexplained).split("|"))
        mistakes = "; ".join(f"{reason} ({times})" for reason, times in reasons.most_common())
        note = "; ".join(filter(None, [unsettled_note(cases, estimated=estimated), scope]))
        rows.append((*group, len(cases), len(settled), *numbers, mistakes, note))
    columns = ["attribute", "kind", "panel", "cases", "n", "panel_right", "low", "high", "mistakes", "note"]
    return pd.DataFrame(rows, columns=columns)


def _disputes(draws: pd.DataFrame) -> Iterator[tuple[Any, Sample, int, str]]:
    """For each attribute, kind and answer of the panel: the cases, how many were passed over at most, and a note."""
    disputed = draws[draws["panel"].notna() & draws["label"].notna() & (draws["panel"] != draws["label"])]
    for group, cases in disputed.groupby(["attribute", "kind", "panel"]):
        if cases["kind"].iloc[0] in _QUEUES:
            passed_over = _left_by_budget(cases, draws) + _answered_before(cases, disputed)
            scope = "not chosen at random, so the share is of these cases only" if passed_over else ""
            yield group, Sample(cases.drop_duplicates("case_id")), passed_over, scope
        else:
            sample = choose_sample(cases)
            yield group, sample, 0, sample.cases["stratum"].iloc[0] if cases["stratum"].nunique() > 1 else ""


def _left_by_budget(cases: pd.DataFrame, draws: pd.DataFrame) -> int:
    """The cells that the last push of this queue left out. Their attributes are not recorded, so all of them count."""
    last = cases.sort_values("selection").iloc[-1]
    if last["stratum"] == "all":
        return 0
    pushed = (draws["selection"] == last["selection"]) & (draws["kind"] == last["kind"])
    return int(last["stratum_size"] - pushed.sum())


def _answered_before(cases: pd.DataFrame, disputed: pd.DataFrame) -> int:
    """A queue skips what is answered, so after another queue, or a partly answered sample, it holds the leftovers."""
    attribute, panel = cases.iloc[0][["attribute", "panel"]]
    alike = disputed[(disputed["attribute"] == attribute) & (disputed["panel"] == panel)]
    earlier = alike[alike["selection"] < cases["selection"].max()]
    skipped = ~earlier["case_id"].isin(cases["case_id"])
    # Skipping the whole of a random sample leaves a random rest.
    harmless = ~earlier["kind"].isin(_QUEUES) & skipped.groupby(earlier["selection"]).transform("all")
    return int(earlier["case_id"][skipped & ~harmless].nunique())


def missing_labels_table(draws: pd.DataFrame) -> pd.DataFrame:
    """How many labels of present are missing in each stratum that was sampled at random, and only there."""
    rows = []
    for group, own in draws[draws["kind"] == "sample"].groupby(["attribute", "stratum"], sort=False):
        sample = choose_sample(own)
        cases, size = sample.cases, int(sample.cases["stratum_size"].iloc[0])
        verdicts = cases["verdict"][is_settled(cases)]
        found, n = int((verdicts == "present").sum()), len(verdicts)
        low, high = count_interval(found, len(cases), size, len(cases) - n, sample.tail) if n else NO_INTERVAL
        estimated = supports_estimate(cases)
        missing = size * found / n if estimated else np.nan
        rows.append((*group, size, n, found, missing, low, high, unsettled_note(cases, estimated=estimated)))
    columns = ["attribute", "stratum", "stratum_size", "n", "found", "missing", "low", "high", "note"]
    return pd.DataFrame(rows, columns=columns).astype(dict.fromkeys(["missing", "low", "high"], float))
