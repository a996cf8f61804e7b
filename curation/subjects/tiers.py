"""How well known each subject is."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from privlabel.core.errors import PrivlabelError, require_choice
from privlabel.core.messages import log
from privlabel.core.wording import some
from privlabel.curation.subjects.counts import cached_counts
from privlabel.curation.subjects.records import Records
from privlabel.curation.subjects.table import CONSENT, PUBLIC, SYNTHETIC, Subject

TABLE = "table"
NEAR = 1.2
"""A count within this factor of a cut-off could fall on its other side tomorrow."""


@dataclass(frozen=True)
class Tiers:
    table: pd.DataFrame
    """`name, basis, count, tier, near_cutoff, note`, in the order of the subjects. An unknown tier is ''."""
    cutoffs: dict[str, float]
    """The least count of each tier."""
    rule: str


def assign_tiers(
    subjects: Sequence[Subject], records: Records, source: str | None, cutoffs: Sequence[float] | None
) -> Tiers:
    source = _one_source(subjects, records, source)
    cached = cached_counts(records, source)
    counts = [s.count if source == TABLE else cached.get(s.query) if s.basis == PUBLIC else None for s in subjects]
    public = [n for s, n in zip(subjects, counts, strict=True) if s.basis == PUBLIC and not s.tier and n is not None]
    counted = "the maintainer's counts" if source == TABLE else f"search counts from {source}"
    if cutoffs is not None:
        if len(cutoffs) not in (2, 3) or list(cutoffs) != sorted(set(cutoffs), reverse=True) or min(cutoffs) < 0:
            raise PrivlabelError("Give the least count of high, of medium and optionally of low, falling: 5000,200,0.")
        least = dict(zip(("high", "medium", "low"), [*cutoffs, 0], strict=False))
        rule = f"Tiers follow {counted}: {', '.join(f'{tier} from {value:,.0f}' for tier, value in least.items())}."
    else:
        # A private person's count reaches medium only if it matches some public figure's.
        least = {"high": _middle(public), "medium": min(public), "low": 0} if public else {"low": 0}
        rule = (
            f"Public figures are high or medium by the median of {counted}."
            if public
            else "The maintainer set the tiers."
        )
    edges = [value for tier, value in least.items() if value and (cutoffs is not None or tier == "high")]
    rows = []
    for subject, number in zip(subjects, counts, strict=True):
        tier, note = _tier(subject, number, least, source)
        near = not note and number is not None and any(edge / NEAR <= number <= edge * NEAR for edge in edges)
        rows.append((subject.name, subject.basis, number, tier, int(near), note))
    table = pd.DataFrame(rows, columns=["name", "basis", "count", "tier", "near_cutoff", "note"])
    return Tiers(table.astype({"count": "Int64"}), {t: v for t, v in least.items() if v in edges}, rule)


def _middle(counts: Sequence[int]) -> float:
    """The median, unless so many share the lowest count that all would be high."""
    median, lowest = float(np.median(counts)), min(counts)
    return median if median > lowest else min((number for number in counts if number > lowest), default=lowest)


def _tier(subject: Subject, number: int | None, least: dict[str, float], source: str) -> tuple[str, str]:
    if subject.basis == SYNTHETIC:
        return "zero", "synthetic"
    if subject.tier:
        return subject.tier, "set in the table"
    if number is None and subject.basis == CONSENT:
        return "low", "private" if subject.count is None else f"private; the table's count is not from {source}"
    if number is None:
        return "", "no count: run `subjects count`, or give a tier"
    return next(((tier, "") for tier, value in least.items() if number >= value), ("", "below the lowest cut-off"))


def _one_source(subjects: Sequence[Subject], records: Records, source: str | None) -> str:
    """Counts from different sources cannot be compared, so one serves for everybody."""
    available = sorted({entry["source"] for entry in records.counts})
    if any(subject.count is not None and subject.basis == PUBLIC for subject in subjects) or not available:
        available.append(TABLE)
    if source is None and len(available) > 1:
        raise PrivlabelError(
            f"There are counts from {some(available)}, which cannot be mixed. Choose one with --source."
        )
    require_choice("source of counts", source or available[0], [*dict.fromkeys([*available, TABLE])])
    return source or available[0]


def describe_tiers(tiers: Tiers) -> None:
    """Say the rule, draw the counts by their number of digits, and name who is near a cut-off."""
    log.info("%s", tiers.rule)
    lengths = Counter(len(str(int(number))) for number in tiers.table["count"].dropna())
    for digits, number in sorted(lengths.items()):
        log.info("%14s %s %d", f"under {10**digits:,}", "#" * min(number, 50), number)
    if near := tiers.table["name"][tiers.table["near_cutoff"] == 1].tolist():
        log.warning("Near a cut-off: %s.", some(near, 10))
