"""Queues, which draw nothing at random, and how often the panel was right. `draws` is the table of that name."""

from collections import Counter
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from privlabel.annotation.designs.pool import Pool, highest
from privlabel.annotation.designs.samples import Sample, choose_sample, is_settled, supports_estimate, unsettled_note
from privlabel.annotation.draws import Draw, DrawKind
from privlabel.core.ratings.arrays import Mask
from privlabel.evaluation.intervals import NO_INTERVAL, share_interval

LIKELIEST, _ALL = "likeliest errors", "all"
_QUEUES = (DrawKind.AGREEMENT, DrawKind.RANKED)


def draw_queue(pool: Pool, cells: Mask, kind: DrawKind, size: int | None) -> list[Draw]:
    """This many of the open labels among the cells, the most urgent first, or all of them.

    Pending cases are drawn again beside them, so that the queue's record is whole.
    """
    new = cells & pool.candidates
    chosen = np.transpose(highest(pool.urgency, new, new.size if size is None else size)).tolist()
    questions = [(image, pool.to_ask(image, attribute)) for image, attribute in chosen]
    pending = np.argwhere(cells & pool.cells_of(pool.waiting)).tolist()
    stratum = _ALL if len(chosen) == new.sum() else LIKELIEST
    candidates = int(new.sum()) + len(pending)
    return [Draw(image, attribute, kind, 1.0, stratum, candidates) for image, attribute in [*pending, *questions]]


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
    # A round's random cases have unequal chances, so their plain share would estimate nothing.
    for group, cases in disputed[disputed["kind"] != DrawKind.RANDOM].groupby(["attribute", "kind", "panel"]):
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
    if last["stratum"] == _ALL:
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
