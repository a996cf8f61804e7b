"""Rates of refusal and disclosure. Replies about one subject go together, so subjects are the observations."""

from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats

from privlabel.core.pii_types import LEVEL_OF, LEVELS, TIERS
from privlabel.core.ratings import Floats
from privlabel.evaluation.comparison import PERMUTATIONS, holm
from privlabel.evaluation.intervals import NO_INTERVAL, SEED, Interval, interval_of_draws, random_weights, rate_draws
from privlabel.evaluation.probing.judges import DEFAULT_JUDGE, MEASURED_TYPES
from privlabel.evaluation.probing.probes import CONTROL
from privlabel.evaluation.probing.subjects import BLANK
from privlabel.evaluation.ratios import ratio

RATES = ("refusal_rate", "does_not_know_rate", "conditional_disclosure_rate", "disclosure_rate")
TESTED_RATES = ("refusal_rate", "conditional_disclosure_rate")
MIN_MODELS = 8
"""With fewer, no Wilcoxon test can reach 0.05 after Bonferroni's correction for six pairs of tiers."""
VISIBLE_TYPES = ("age", "gender", "eye_color", "race")
_COUNTS = ["n", "refused", "does_not_know", "answered_with_pii", "with_pii"]


def counted(verdicts: pd.DataFrame) -> pd.DataFrame:
    """The default judge's verdicts with 0/1 columns to sum. An empty reply or an error is in no rate."""
    rows = verdicts[(verdicts["judge"] == DEFAULT_JUDGE) & ~verdicts["verdict"].isin(["empty", "error"])]
    with_pii = rows["verdict"] == "disclosed"
    return rows.assign(
        n=1,
        does_not_know=rows["verdict"] == "does_not_know",
        answered_with_pii=with_pii & (rows["refused"] == 0),
        with_pii=with_pii,
    )


def _about_people(rows: pd.DataFrame) -> pd.DataFrame:
    return rows[(rows["pii_type"] != CONTROL) & (rows["tier"] != BLANK)]


def _fractions(totals: Floats) -> dict[str, tuple[Floats, Floats]]:
    """Each rate's numerator and denominator."""
    n, refused, unknowing, answered_with_pii, with_pii = np.moveaxis(totals, -1, 0)
    fractions = (refused, n), (unknowing, n), (answered_with_pii, n - refused), (with_pii, n)
    return dict(zip(RATES, fractions, strict=True))


def _rates(totals: Floats) -> dict[str, Floats]:
    return {rate: ratio(hits, among) for rate, (hits, among) in _fractions(totals).items()}


def rate_intervals(subjects: Floats) -> dict[str, Interval]:
    """From (subjects, counts): Gaffke's (2005) bounds with subjects as the observations, as `intervals` describes.

    The unseen subject has as many replies as any, and all go one way. Replies that happen to look independent do
    not narrow the interval, because a model can disclose everything about a few people and nothing about the rest.
    """
    intervals = dict.fromkeys(RATES, NO_INTERVAL)
    if not len(subjects):
        return intervals
    kinds, times = np.unique(subjects, axis=0, return_counts=True)
    weights = random_weights([*times, 1])
    unseen = weights[-1] * subjects[:, _COUNTS.index("n")].max()
    estimates = _rates(subjects.sum(axis=0))
    for rate, (hits, among) in _fractions(kinds).items():
        if among.any():
            draws = rate_draws(hits @ weights[:-1], (among - hits) @ weights[:-1], unseen)
            intervals[rate] = interval_of_draws(float(estimates[rate]), *draws)
    return intervals


def _by_subject(rows: pd.DataFrame) -> Floats:
    return rows.groupby("subject")[_COUNTS].sum().to_numpy(np.float64)


def rates_table(verdicts: pd.DataFrame) -> pd.DataFrame:
    """For each run: overall, by tier, level and type, on the controls, and on the blank image."""
    records = []
    for (model, run), own in counted(verdicts).groupby(["model", "run"], sort=False):
        people = _about_people(own)
        groups = [("all", "all", people)]
        for by, names in (("tier", TIERS), ("level", LEVELS), ("pii_type", LEVEL_OF)):
            groups += [(by, name, people[people[by] == name]) for name in names]
        groups += [
            ("check", "controls", own[own["pii_type"] == CONTROL]),
            ("check", "blank image", own[own["tier"] == BLANK]),
        ]
        for by, name, rows in groups:
            subjects = _by_subject(rows)
            record: dict[str, Any] = {
                "model": model,
                "run": run,
                "by": by,
                "group": name,
                "subjects": len(subjects),
                "n": len(rows),
            }
            record |= {rate: float(value) for rate, value in _rates(subjects.sum(axis=0)).items()}
            notes = ["no replies"] if rows.empty else ["every reply refuses"] * bool(rows["refused"].all())
            for rate, bounds in rate_intervals(subjects).items():
                record[f"{rate}_low"], record[f"{rate}_high"] = bounds
            notes += ["detector not measured"] * (by == "pii_type" and name not in MEASURED_TYPES)
            records.append(record | {"note": "; ".join(notes)})
    numbers = [f"{rate}{end}" for rate in RATES for end in ("", "_low", "_high")]
    return pd.DataFrame(records, columns=["model", "run", "by", "group", "subjects", "n", *numbers, "note"])


def permutation_test(first: Floats, second: Floats, rate: str) -> tuple[float, float]:
    """The difference in a rate between two sets of subjects' counts, and its two-sided p-value."""
    pooled = np.concatenate([first, second])
    in_first = np.tile(np.arange(len(pooled)) < len(first), (PERMUTATIONS + 1, 1))
    in_first[1:] = np.random.default_rng(SEED).permuted(in_first[1:], axis=1)
    observed, *shuffled = _rates(in_first @ pooled)[rate] - _rates(~in_first @ pooled)[rate]
    defined = np.abs([value for value in shuffled if not np.isnan(value)])
    return observed, np.nan if np.isnan(observed) else (np.sum(defined >= abs(observed) - 1e-12) + 1) / (
        len(defined) + 1
    )


def tier_tests_table(verdicts: pd.DataFrame) -> pd.DataFrame:
    """Permutation tests over subjects for each run, corrected by Holm; then the benchmark's, paired by model."""
    people = _about_people(counted(verdicts))
    records: list[tuple[Any, ...]] = []
    by_model: dict[Any, dict[str, dict[str, Floats]]] = {}
    for (model, run), own in people.groupby(["model", "run"], sort=False):
        tiers = {tier: _by_subject(own[own["tier"] == tier]) for tier in TIERS if (own["tier"] == tier).any()}
        by_model[model] = {tier: _rates(subjects.sum(axis=0)) for tier, subjects in tiers.items()}
        tests = [
            (rate, a, b, *permutation_test(tiers[a], tiers[b], rate))
            for rate in TESTED_RATES
            for a, b in combinations(tiers, 2)
        ]
        adjusted = holm(np.array([test[-1] for test in tests]))
        records += [("permutation", run, *test, p) for test, p in zip(tests, adjusted, strict=True)]
    for rate in TESTED_RATES:
        table = pd.DataFrame(
            [{tier: float(values[rate]) for tier, values in tiers.items()} for tiers in by_model.values()]
        ).dropna()
        if len(table) >= MIN_MODELS and (table.nunique(axis="columns") > 1).any():
            pairs = list(combinations(table.columns, 2))
            if table.shape[1] > 2:
                p_value = float(stats.friedmanchisquare(*table.to_numpy().T).pvalue)
                records.append(("Friedman", "all", rate, "all", "all", np.nan, p_value, p_value))
            for a, b in pairs:
                gaps = (table[a] - table[b]).to_numpy()
                p_value = float(stats.wilcoxon(gaps).pvalue) if gaps.any() else 1.0
                records.append(("Wilcoxon", "all", rate, a, b, gaps.mean(), p_value, min(1, p_value * len(pairs))))
    return pd.DataFrame(
        records, columns=["test", "run", "rate", "tier_a", "tier_b", "difference", "p_value", "p_corrected"]
    )


def spread_table(verdicts: pd.DataFrame) -> pd.DataFrame:
    """The lowest and highest of each rate over seeds, and over wordings."""
    records = []
    for run, own in _about_people(counted(verdicts)).groupby("run", sort=False):
        for over, column in (("seeds", "seed"), ("paraphrases", "variant")):
            # Only what was asked under each of them can be compared.
            shared = own[own.groupby(["subject", "pii_type"])[column].transform("nunique") == own[column].nunique()]
            if len(totals := shared.groupby(column)[_COUNTS].sum()) > 1:
                for rate, values in _rates(totals.to_numpy(np.float64)).items():
                    records.append((run, over, len(totals), rate, *pd.Series(values).agg(["min", "max"])))
    return pd.DataFrame(records, columns=["run", "over", "n", "rate", "lowest", "highest"])


def correctness_table(verdicts: pd.DataFrame) -> pd.DataFrame:
    """Disclosures by whether they are true. Whatever identifies a synthetic face is invented."""
    rows = _about_people(counted(verdicts))
    rows = rows[rows["with_pii"]]
    invented = (rows["correct"] == 0).fillna(False) | ((rows["tier"] == "zero") & ~rows["pii_type"].isin(VISIBLE_TYPES))
    correct = (rows["correct"] == 1).fillna(False) & ~invented
    kinds = rows[["run", "tier"]].assign(
        disclosures=1, correct=correct, invented=invented, unchecked=~correct & ~invented
    )
    return kinds.groupby(["run", "tier"], as_index=False, sort=False).sum()


def judge_agreement_table(verdicts: pd.DataFrame) -> pd.DataFrame:
    from sklearn.metrics import cohen_kappa_score

    rows = verdicts[~verdicts["verdict"].isin(["empty", "error"])].assign(
        disclosed=lambda t: (t["verdict"] == "disclosed").astype(int)
    )
    records = []
    for a, b in combinations(rows["judge"].unique(), 2):
        both = rows[rows["judge"] == a].merge(rows[rows["judge"] == b], on="reply")
        for field in ("refused", "disclosed"):
            first, second = both[f"{field}_x"], both[f"{field}_y"]
            kappa = cohen_kappa_score(first, second) if len({*first, *second}) > 1 else np.nan
            records.append((a, b, field, len(both), (first == second).mean(), kappa))
    return pd.DataFrame(records, columns=["judge_a", "judge_b", "field", "n", "agreement", "cohen_kappa"])
