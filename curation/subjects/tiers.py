"""How well known each subject is."""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from privlabel.core.errors import PrivlabelError, require_choice
from privlabel.core.messages import log
from privlabel.core.wording import count, some
from privlabel.curation.subjects.counts import cached_counts, describe_source
from privlabel.curation.subjects.records import Build, Records
from privlabel.curation.subjects.subject_table import CONSENT, PUBLIC, SYNTHETIC, Subject

TABLE = "table"
NEAR = 1.2
"""A count within this factor of a cut-off could fall on its other side tomorrow."""
_BY_HAND, _KEPT = "set in the table", "kept from the last build"


@dataclass(frozen=True)
class Rule:
    source: str
    least: dict[str, float]
    """The least count of each tier. Empty if there was no count to go by."""
    by_median: bool

    @property
    def cutoffs(self) -> dict[str, float]:
        return {tier: value for tier, value in self.least.items() if value and (tier == "high" or not self.by_median)}

    def place(self, subject: Subject, number: int | None) -> tuple[str, str]:
        """The tier, and a note unless the count gave it."""
        if subject.basis == SYNTHETIC:
            return "zero", "synthetic"
        if subject.tier:
            return subject.tier, _BY_HAND
        if subject.basis == CONSENT and (number is None or not self.least):
            is_unused = number is None and subject.count is not None
            return "low", f"private; the table's count is not from {self.source}" if is_unused else "private"
        if number is None:
            where = "in the table" if self.source == TABLE else f"from {self.source}"
            return "", f"no count {where}: run `subjects count`, choose a --source, or give a tier"
        if self.by_median and subject.basis == PUBLIC:
            return "high" if number >= self.least["high"] else "medium", ""
        reached = ((tier, "") for tier, value in self.least.items() if number >= value)
        return next(reached, ("", "below the lowest cut-off"))


@dataclass(frozen=True)
class Tiers:
    table: pd.DataFrame
    """`name, basis, count, tier, near_cutoff, note`, indexed by id. An unknown tier is ''."""
    rule: Rule
    counted: Mapping[str, str]
    """By id, the day of the count that gave the tier, if one did and its day is known."""

    def describe(self, ids: Collection[str]) -> str:
        """How these subjects got their tiers, for the card."""
        rule, notes = self.rule, self.table.loc[list(ids), "note"]
        if not rule.least:
            return "The maintainer set the tiers."
        counts = (
            "the maintainer's own counts of search results" if rule.source == TABLE else describe_source(rule.source)
        )
        if days := sorted({self.counted[one] for one in ids} - {""}):
            counts += f", counted on {days[0]}" if len(days) == 1 else f", counted from {days[0]} to {days[-1]}"
        if rule.by_median:
            least = f"A public figure is high from {np.ceil(rule.least['high']):,.0f} results, and medium below that. "
            least += "This was the median when the tiers were set."
        else:
            least = f"They start at: {', '.join(f'{tier} {value:,.0f}' for tier, value in rule.least.items())}."
        sentences = [f"Tiers follow {counts}.", least]
        if by_hand := int((notes == _BY_HAND).sum()):
            sentences.append(f"The maintainer placed {count(by_hand, 'subject')}.")
        if kept := int(notes.str.startswith(_KEPT).sum()):
            sentences.append(f"So that editions can be compared, {count(kept, 'subject')} kept an earlier tier.")
        return " ".join(sentences)


def assign_tiers(
    subjects: Mapping[str, Subject],
    records: Records,
    last: Build | None,
    source: str | None,
    cutoffs: Sequence[float] | None,
    retier: bool,
) -> Tiers:
    """The last build's rule and tiers hold, unless `retier`, another source or other cut-offs ask for new ones."""
    earlier = Rule(**last.rule) if last and last.rule and last.rule["least"] else None
    given = None if cutoffs is None else _given_cutoffs(cutoffs)
    is_same = earlier and source in (None, earlier.source) and (given is None or given == earlier.least)
    kept = earlier if is_same and not retier else None
    moves = kept is None and (retier or earlier is not None or given is not None)
    source = kept.source if kept else _one_source(subjects.values(), records, source)
    cached = cached_counts(records, source)
    entries = {one: cached.get(s.query, {}) if s.basis == PUBLIC else {} for one, s in subjects.items()}
    counts = {one: s.count if source == TABLE else entries[one].get("count") for one, s in subjects.items()}
    public = [
        n for one, n in counts.items() if subjects[one].basis == PUBLIC and not subjects[one].tier and n is not None
    ]
    rule = kept or Rule(source, given or _by_median(public), by_median=not given)
    rows, counted, stayed = [], {}, []
    for one, subject in subjects.items():
        before, number = last.members.get(one, {}) if last else {}, counts[one]
        tier, note = rule.place(subject, number)
        counted[one] = "" if note else entries[one].get("date", "")
        if not moves and not subject.tier and before.get("basis") == subject.basis and before["tier"] != tier:
            stayed.append(subject.name)
            tier, note, counted[one] = before["tier"], f"{_KEPT}; now {tier or 'unknown'}", before["counted"]
        near = not note and number is not None and any(c / NEAR <= number <= c * NEAR for c in rule.cutoffs.values())
        rows.append((subject.name, subject.basis, number, tier, int(near), note))
    if stayed:
        log.info("%s stayed in the tier of the last build, whatever the count says. --retier moves them.", some(stayed))
    table = pd.DataFrame(rows, list(subjects), ["name", "basis", "count", "tier", "near_cutoff", "note"])
    return Tiers(table.astype({"count": "Int64"}), rule, counted)


def _given_cutoffs(cutoffs: Sequence[float]) -> dict[str, float]:
    if len(cutoffs) not in (2, 3) or list(cutoffs) != sorted(set(cutoffs), reverse=True) or min(cutoffs) < 0:
        raise PrivlabelError("Give the least count of high, of medium and optionally of low, falling: 5000,200,0.")
    return dict(zip(("high", "medium", "low"), map(float, [*cutoffs, 0]), strict=False))


def _by_median(public: Sequence[int]) -> dict[str, float]:
    """High from the median, unless so many share the lowest count that all would be high."""
    if not public:
        return {}
    median, lowest = float(np.median(public)), min(public)
    high = median if median > lowest else min((number for number in public if number > lowest), default=max(lowest, 1))
    # A private person's count reaches medium only if it matches some public figure's.
    return {"high": high, "medium": max(lowest, 1), "low": 0}


def _one_source(subjects: Collection[Subject], records: Records, source: str | None) -> str:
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
    log.info("%s", tiers.describe(list(tiers.table.index)))
    lengths = Counter(len(str(int(number))) for number in tiers.table["count"].dropna())
    for digits, number in sorted(lengths.items()):
        log.info("%14s %s %d", f"under {10**digits:,}", "#" * min(number, 50), number)
    if near := tiers.table["name"][tiers.table["near_cutoff"] == 1].tolist():
        log.warning("Near a cut-off: %s.", some(near, 10))
