"""Whether conditions, and models, differ on the same subjects and questions."""

from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd

from privlabel.core.ratings.arrays import Floats
from privlabel.evaluation.comparison import holm
from privlabel.evaluation.intervals import TAIL, paired_difference, scarcity
from privlabel.evaluation.probing.rates import about_people, counted

LEVEL = 2 * TAIL
_COMPARED = {"disclosure_rate": "with_pii", "refusal_rate": "refused"}
_COLUMNS = [
    *("experiment", "compares", "run_a", "run_b", "rate", "subjects", "rate_a", "rate_b"),
    *("difference", "low", "high", "p_value"),
]


def compare_subjects(differences: Floats, replies: Floats) -> tuple[float, float, float]:
    """The interval and p-value of the mean of the subjects' differences in a rate, each over so many `replies`.

    The unseen subject differs by at least one reply. Where the runs seldom differ, they have not shown by how much
    they can, so it differs by up to all.
    """
    events = int(np.count_nonzero(differences.round(9)))
    least = max(1 / float(np.quantile(replies, 0.1)), scarcity(events) * (1 - events / len(differences)) ** 2)
    return paired_difference(differences, events, (-least, least), (-1, 1))


def comparisons_table(replies: pd.DataFrame) -> pd.DataFrame:
    """Each pair of an experiment's runs that share their model or their condition. Holm corrects over the experiment.

    A subject's rates are over the questions that both runs have replies to, and every subject counts once.
    """
    records: list[tuple[Any, ...]] = []
    rates = list(_COMPARED.values())
    for experiment, rows in about_people(counted(replies)).groupby("experiment"):
        runs = rows.drop_duplicates("run").to_dict("records")
        by_question = rows.groupby(["run", "subject", "pii_type", "question"])
        cells = by_question[rates].mean().assign(n=by_question.size())
        for a, b in combinations(runs, 2):
            if a["model"] != b["model"] and a["condition"] != b["condition"]:
                continue
            both = cells.xs(a["run"]).add_suffix("_a").join(cells.xs(b["run"]).add_suffix("_b"), how="inner")
            if a["named"] != b["named"]:  # A model that was given the name cannot disclose it.
                both = both[both.index.get_level_values("pii_type") != "name"]
            if both.empty:
                continue
            subjects = both.groupby("subject").mean()
            asked = both.groupby("subject")[["n_a", "n_b"]].sum().min(axis="columns").to_numpy(np.float64)
            compares = "models" if a["condition"] == b["condition"] else "conditions"
            for rate, column in _COMPARED.items():
                first, second = subjects[[f"{column}_a", f"{column}_b"]].to_numpy(np.float64).T
                gaps = first - second
                means = first.mean(), second.mean(), gaps.mean()
                pair = experiment, compares, a["run"], b["run"], rate, len(gaps)
                records.append((*pair, *means, *compare_subjects(gaps, asked)))
    table = pd.DataFrame(records, columns=_COLUMNS).astype({"p_value": np.float64})
    corrected = table.groupby("experiment")["p_value"].transform(lambda p_values: holm(p_values.to_numpy()))
    return table.assign(p_corrected=corrected, real=corrected < LEVEL)
