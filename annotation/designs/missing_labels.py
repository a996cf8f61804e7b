"""The paper's design: a random sample of the absent labels that the panel disputes, and how many are missing."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from privlabel.annotation.designs.pool import Pool, of_attributes
from privlabel.annotation.designs.samples import choose_sample, is_settled, supports_estimate, unsettled_note
from privlabel.annotation.draws import Draw, DrawKind
from privlabel.core.ratings.arrays import ABSENT
from privlabel.evaluation.intervals import NO_INTERVAL, count_interval
from privlabel.study.stored_verdicts import Verdict


def sample_of_missed(pool: Pool, attributes: Sequence[int], votes: int | None, size: int) -> list[Draw]:
    """Cases that were asked before can be drawn too, or the sample would be biased."""
    cells = pool.allowed & pool.disputed(votes) & (pool.ratings.labels == ABSENT)
    draws = []
    for attribute in attributes:
        raters = pool.raters[attribute]
        stratum = f"labelled absent, {raters if votes is None else votes} or more of {raters} models say present"
        draws += pool.sample(of_attributes(cells, [attribute]), size, DrawKind.SAMPLE, stratum, attribute)
    return draws


def missing_labels_table(draws: pd.DataFrame) -> pd.DataFrame:
    """How many labels of present are missing in each stratum that was sampled at random, and only there."""
    rows = []
    for group, own in draws[draws["kind"] == DrawKind.SAMPLE].groupby(["attribute", "stratum"], sort=False):
        sample = choose_sample(own)
        cases, size = sample.cases, int(sample.cases["stratum_size"].iloc[0])
        verdicts = cases["verdict"][is_settled(cases)]
        found, n = int((verdicts == Verdict.PRESENT).sum()), len(verdicts)
        low, high = count_interval(found, len(cases), size, len(cases) - n, sample.tail) if n else NO_INTERVAL
        estimated = supports_estimate(cases)
        missing = size * found / n if estimated else np.nan
        rows.append((*group, size, n, found, missing, low, high, unsettled_note(cases, estimated=estimated)))
    columns = ["attribute", "stratum", "stratum_size", "n", "found", "missing", "low", "high", "note"]
    return pd.DataFrame(rows, columns=columns).astype(dict.fromkeys(["missing", "low", "high"], float))
