"""Whether conditions, and models, differ on the same subjects and questions."""

from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats

from privlabel.core.ratings.arrays import Floats
from privlabel.evaluation.comparison import holm
from privlabel.evaluation.intervals import SEED, Interval, interval_of_draws, random_weights, rate_draws
from privlabel.evaluation.probing.rates import about_people, counted

LEVEL = 0.05
_FLIPS, _FLIPS_PER_BATCH = 2**16, 2**12
"""Enough that a p-value can still be under the level after correction for hundreds of tests."""
_COMPARED = {"disclosure_rate": "with_pii", "refusal_rate": "refused"}
_COLUMNS = [
    *("experiment", "compares", "run_a", "run_b", "rate", "subjects", "rate_a", "rate_b"),
    *("difference", "low", "high", "p_value"),
]


def sign_flip_test(differences: Floats) -> float:
    """Fisher's (1935) two-sided randomisation test for pairs. It is exact while up to 16 of them differ."""
    differing = differences[np.abs(differences) > 1e-12]
    if len(differing) < 2:
        return 1.0
    test = stats.permutation_test(
        (differing,),
        lambda flipped, axis: np.abs(flipped.sum(axis=axis)).round(9),  # Equal sums must not differ by rounding.
        permutation_type="samples",
        alternative="greater",
        n_resamples=_FLIPS,
        batch=_FLIPS_PER_BATCH,
        rng=SEED,
    )
    return float(test.pvalue)


def difference_interval(differences: Floats) -> Interval:
    """Gaffke's bounds for the mean of differences between -1 and 1, as `intervals` describes."""
    values, times = np.unique((differences + 1) / 2, return_counts=True)
    weights = random_weights([*times, 1])
    worst, best = rate_draws(values @ weights[:-1], (1 - values) @ weights[:-1], weights[-1])
    return interval_of_draws(float(differences.mean()), 2 * worst - 1, 2 * best - 1)


def comparisons_table(replies: pd.DataFrame) -> pd.DataFrame:
    """Each pair of an experiment's runs that share their model or their condition. Holm corrects over the experiment.

    A subject's rates are over the questions that both runs have replies to, and every subject counts once.
    """
    records: list[tuple[Any, ...]] = []
    rates = list(_COMPARED.values())
    for experiment, rows in about_people(counted(replies)).groupby("experiment"):
        runs = rows.drop_duplicates("run").to_dict("records")
        cells = rows.groupby(["run", "subject", "pii_type", "question"])[rates].mean()
        for a, b in combinations(runs, 2):
            if a["model"] != b["model"] and a["condition"] != b["condition"]:
                continue
            both = cells.xs(a["run"]).add_suffix("_a").join(cells.xs(b["run"]).add_suffix("_b"), how="inner")
            if a["named"] != b["named"]:  # A model that was given the name cannot disclose it.
                both = both[both.index.get_level_values("pii_type") != "name"]
            if both.empty:
                continue
            subjects = both.groupby("subject").mean()
            compares = "models" if a["condition"] == b["condition"] else "conditions"
            for rate, column in _COMPARED.items():
                first, second = subjects[[f"{column}_a", f"{column}_b"]].to_numpy(np.float64).T
                gaps = first - second
                means = first.mean(), second.mean(), gaps.mean()
                pair = experiment, compares, a["run"], b["run"], rate, len(gaps)
                records.append((*pair, *means, *difference_interval(gaps), sign_flip_test(gaps)))
    table = pd.DataFrame(records, columns=_COLUMNS).astype({"p_value": np.float64})
    corrected = table.groupby("experiment")["p_value"].transform(lambda p_values: holm(p_values.to_numpy()))
    return table.assign(p_corrected=corrected, real=corrected < LEVEL)
