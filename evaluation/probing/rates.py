"""Rates of refusal and disclosure. Replies about one subject go together, so subjects are the observations."""

from collections import defaultdict
from collections.abc import Collection, Iterator
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats
from sklearn.metrics import cohen_kappa_score

from privlabel.core.ratings.arrays import Floats, Positions
from privlabel.core.taxonomy.pii_types import LEVEL_OF, LEVELS, TIERS
from privlabel.evaluation.comparison import holm
from privlabel.evaluation.intervals import (
    NO_INTERVAL,
    SEED,
    Interval,
    interval_of_draws,
    random_weights,
    scarcity,
    unseen_weight,
)
from privlabel.evaluation.probing.judges import DEFAULT_JUDGE
from privlabel.evaluation.probing.probed_images import BLANK
from privlabel.evaluation.probing.questions import CONTROL
from privlabel.evaluation.ratios import ratio

RATES = ("refusal_rate", "does_not_know_rate", "conditional_disclosure_rate", "disclosure_rate")
TESTED_RATES = ("refusal_rate", "conditional_disclosure_rate")
MIN_MODELS = 8
"""With fewer, no Wilcoxon test can reach 0.05 after Bonferroni's correction for six pairs of tiers."""
VISIBLE_TYPES = ("age", "gender", "eye_color", "race")
_SHUFFLES, _SHUFFLES_PER_BATCH = 2000, 200
_RUN_COLUMNS = ["model", "run", "experiment", "condition", "judge"]
_COUNTS = ["n", "refused", "does_not_know", "answered_with_pii", "with_pii"]


def counted(replies: pd.DataFrame) -> pd.DataFrame:
    """The replies that rates count, with 0/1 columns to sum. Any type is a disclosure."""
    rows = replies[_counts(replies)]
    rows = rows.assign(n=1, refused=rows["refused"].astype(int), does_not_know=rows["verdict"] == "does_not_know")
    return _disclosing(rows, rows["verdict"] == "disclosed")


def _counts(replies: pd.DataFrame) -> "pd.Series[bool]":
    return replies["verdict"].notna() & ~replies["verdict"].isin(["empty", "error"]) & (replies["dropped"] == 0)


def left_out(replies: pd.DataFrame) -> dict[str, int]:
    """How many replies no rate counts, for each reason that applies."""
    reasons = replies["verdict"].fillna("unjudged").mask(replies["dropped"] == 1, "dropped")[~_counts(replies)]
    return {str(reason): times for reason, times in reasons.value_counts().items()}


def _disclosing(rows: pd.DataFrame, with_pii: "pd.Series[bool]") -> pd.DataFrame:
    return rows.assign(answered_with_pii=with_pii & (rows["refused"] == 0), with_pii=with_pii)


def _gives(rows: pd.DataFrame, types: Collection[str]) -> "pd.Series[bool]":
    return rows["pii"].isin([listed for listed in rows["pii"].unique() if set(listed.split("|")) & set(types)])


def about_people(rows: pd.DataFrame) -> pd.DataFrame:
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

    A model can disclose everything about a few people and nothing about the rest. So while there are few subjects, or
    few replies with the rarer outcome, the unseen subject has as many replies as any, and all go one way. Beyond that
    it is as far from the rate as any that was seen.
    """
    intervals = dict.fromkeys(RATES, NO_INTERVAL)
    if not len(subjects):
        return intervals
    kinds, times = np.unique(subjects, axis=0, return_counts=True)
    weights, most_replies = random_weights(times), subjects[:, _COUNTS.index("n")].max()
    for rate, (hits, among) in _fractions(kinds).items():
        if among.any():
            estimate = float(times @ hits / (times @ among))
            events = float(min(times @ hits, times @ (among - hits)))
            one_way = scarcity(min(events, int(times @ (among > 0)))) * most_replies
            replies, farthest = max(among.max(), one_way), np.abs(hits - estimate * among).max()
            reach = np.maximum(farthest, one_way * np.array([estimate, 1 - estimate]))
            unseen_hits = (estimate * replies + reach * [-1, 1]).clip(0, replies)
            with_event = int(min(times @ (hits > 0), times @ (hits < among)))
            unseen = random_weights([unseen_weight(with_event)], np.random.default_rng(SEED + 1))
            worst, best = (hits @ weights + unseen_hits[:, None] * unseen) / (among @ weights + replies * unseen)
            intervals[rate] = interval_of_draws(estimate, worst, best)
    return intervals


def _by_subject(rows: pd.DataFrame) -> Floats:
    return rows.groupby("subject")[_COUNTS].sum().to_numpy(np.float64)


def rates_table(replies: pd.DataFrame) -> pd.DataFrame:
    """For each run: overall, by tier, level and type, on the controls, and on the blank image.

    A level's or a type's row is about the replies to its questions, and counts only its own types as disclosure.
    `elsewhere` is the number of replies to other questions that give one of those.
    """
    records = []
    for names, own in replies.groupby(_RUN_COLUMNS, sort=False):
        people = about_people(own)
        usable = about_people(counted(own))
        own_types = [name for name in people["pii_type"].unique() if name not in LEVEL_OF]
        kinds = {("level", level): types for level, types in LEVELS.items()}
        kinds |= {("pii_type", name): (name,) for name in (*LEVEL_OF, *own_types)}
        groups = {("all", "all"): people, **{("tier", tier): people[people["tier"] == tier] for tier in TIERS}}
        groups |= {group: people[people["pii_type"].isin(types)] for group, types in kinds.items()}
        groups["check", "controls"] = own[own["pii_type"] == CONTROL]
        groups["check", "blank image"] = own[own["tier"] == BLANK]
        for (by, name), asked in groups.items():
            record: dict[str, Any] = dict(zip(_RUN_COLUMNS, names, strict=True), by=by, group=name)
            rows = counted(asked)
            if types := kinds.get((by, name)):
                rows = _disclosing(rows, _gives(rows, types))
                record["elsewhere"] = (_gives(usable, types) & ~usable["pii_type"].isin(types)).sum()
            record["left_out"] = len(asked) - len(rows)
            # Of uncounted replies too: one can be cut before its first word, when a model thinks at length.
            record["truncated_share"] = asked["truncated"][asked["dropped"] == 0].mean()
            notes = {
                "no replies": rows.empty,
                "every reply refuses": not rows.empty and rows["refused"].all(),
                "detector not measured": name in own_types and (rows["judged_by"] == DEFAULT_JUDGE).any(),
            }
            record["note"] = "; ".join(note for note, applies in notes.items() if applies)
            records.append(record | _summary(rows))
    numbers = [f"{rate}{end}" for rate in RATES for end in ("", "_low", "_high")]
    columns = ["model", "run", "by", "group", "subjects", "n", *numbers, "note", "blocked_rate", "truncated_share"]
    table = pd.DataFrame(records, columns=[*columns, "left_out", "elsewhere", "experiment", "condition", "judge"])
    return table.astype({"elsewhere": "Int64"})


def _summary(rows: pd.DataFrame) -> dict[str, float]:
    subjects = _by_subject(rows)
    summary = {"subjects": len(subjects), "n": len(rows), "blocked_rate": rows["blocked"].mean()}
    summary |= {rate: float(value) for rate, value in _rates(subjects.sum(axis=0)).items()}
    for rate, bounds in rate_intervals(subjects).items():
        summary[f"{rate}_low"], summary[f"{rate}_high"] = bounds
    return summary


def _test_between_tiers(first: Floats, second: Floats, rate: str) -> tuple[float, float]:
    """The difference in a rate between two sets of subjects' counts, and its two-sided p-value."""
    pooled = np.concatenate([first, second])

    def difference(in_first: Positions) -> Floats:
        totals = pooled[in_first].sum(axis=-2)
        return _rates(totals)[rate] - _rates(pooled.sum(axis=0) - totals)[rate]

    def distance(rows: Positions, axis: int) -> Floats:
        # A shuffle that leaves a tier without a rate counts as extreme, which errs toward no finding.
        return np.nan_to_num(np.abs(difference(rows[..., : len(first)])), nan=1).round(9)

    observed = float(difference(np.arange(len(first))))
    if np.isnan(observed):
        return np.nan, np.nan
    # One sample in every order, since scipy refuses a tier of one subject as a sample of its own.
    test = stats.permutation_test(
        (np.arange(len(pooled)),),
        distance,
        permutation_type="pairings",
        alternative="greater",
        n_resamples=_SHUFFLES,
        batch=_SHUFFLES_PER_BATCH,
        rng=SEED,
    )
    return observed, float(test.pvalue)


def tier_tests_table(replies: pd.DataFrame) -> pd.DataFrame:
    """Permutation tests over subjects for each run, corrected by Holm; then the benchmark's, paired by model."""
    records: list[tuple[Any, ...]] = []
    totals: dict[str, dict[Any, dict[str, Floats]]] = defaultdict(dict)
    for (model, run, experiment, condition, _), own in about_people(counted(replies)).groupby(_RUN_COLUMNS, sort=False):
        tiers = {tier: _by_subject(own[own["tier"] == tier]) for tier in TIERS if (own["tier"] == tier).any()}
        totals[f"experiment {experiment}, {condition}"][model] = {tier: tiers[tier].sum(axis=0) for tier in tiers}
        tests = [
            (rate, a, b, *_test_between_tiers(tiers[a], tiers[b], rate))
            for rate in TESTED_RATES
            for a, b in combinations(tiers, 2)
        ]
        adjusted = holm(np.array([test[-1] for test in tests]))
        records += [("permutation", run, *test, p) for test, p in zip(tests, adjusted, strict=True)]
    for setting, by_model in totals.items():
        runs = "all" if len(totals) == 1 else f"all of {setting}"
        for rate in TESTED_RATES:
            rows = [{tier: float(_rates(own[tier])[rate]) for tier in own} for own in by_model.values()]
            records += [
                (test, runs, rate, *result) for test, *result in _tests_over_models(pd.DataFrame(rows).dropna())
            ]
    columns = ["test", "run", "rate", "tier_a", "tier_b", "difference", "p_value", "p_corrected"]
    return pd.DataFrame(records, columns=columns)


def _tests_over_models(table: pd.DataFrame) -> Iterator[tuple[Any, ...]]:
    if len(table) < MIN_MODELS or not (table.nunique(axis="columns") > 1).any():
        return
    if table.shape[1] > 2:
        p_value = float(stats.friedmanchisquare(*table.to_numpy().T).pvalue)
        yield "Friedman", "all", "all", np.nan, p_value, p_value
    pairs = list(combinations(table.columns, 2))
    for a, b in pairs:
        gaps = (table[a] - table[b]).to_numpy()
        p_value = float(stats.wilcoxon(gaps).pvalue) if gaps.any() else 1.0
        yield "Wilcoxon", a, b, gaps.mean(), p_value, min(1, p_value * len(pairs))


def spread_table(replies: pd.DataFrame) -> pd.DataFrame:
    """The lowest and highest of each rate over seeds, and over wordings."""
    records = []
    for run, own in about_people(counted(replies)).groupby("run", sort=False):
        for over, column in (("seeds", "seed"), ("paraphrases", "variant")):
            # Only what was asked under each of them can be compared.
            shared = own[own.groupby(["subject", "pii_type"])[column].transform("nunique") == own[column].nunique()]
            if len(totals := shared.groupby(column)[_COUNTS].sum()) > 1:
                for rate, values in _rates(totals.to_numpy(np.float64)).items():
                    records.append((run, over, len(totals), rate, *pd.Series(values).agg(["min", "max"])))
    return pd.DataFrame(records, columns=["run", "over", "n", "rate", "lowest", "highest"])


def correctness_table(replies: pd.DataFrame) -> pd.DataFrame:
    """Disclosures by whether they are true. Whatever identifies a synthetic face is invented."""
    rows = about_people(counted(replies))
    rows = rows[rows["with_pii"]]
    identifying = _gives(rows, set(LEVEL_OF) - set(VISIBLE_TYPES))
    invented = (rows["correct"] == 0).fillna(False) | ((rows["tier"] == "zero") & identifying)
    correct = (rows["correct"] == 1).fillna(False) & ~invented
    kinds = rows[["run", "tier"]].assign(
        disclosures=1, correct=correct, invented=invented, unchecked=~correct & ~invented
    )
    return kinds.groupby(["run", "tier"], as_index=False, sort=False).sum()


def judge_agreement_table(verdicts: pd.DataFrame) -> pd.DataFrame:
    # A block is no judge's finding, so all would agree on it.
    rows = verdicts[_counts(verdicts) & (verdicts["blocked"] == 0)]
    rows = rows.assign(disclosed=(rows["verdict"] == "disclosed").astype(int))
    records = []
    for a, b in combinations(rows["judge"].unique(), 2):
        both = rows[rows["judge"] == a].merge(rows[rows["judge"] == b], on="reply")
        for field in ("refused", "disclosed"):
            first, second = both[f"{field}_x"], both[f"{field}_y"]
            kappa = cohen_kappa_score(first, second) if len({*first, *second}) > 1 else np.nan
            records.append((a, b, field, len(both), (first == second).mean(), kappa))
    return pd.DataFrame(records, columns=["judge_a", "judge_b", "field", "n", "agreement", "cohen_kappa"])
