"""Tables of replies that were made elsewhere, and of verdicts that were."""

import re
from collections.abc import Collection

import numpy as np
import pandas as pd

from privlabel.core.errors import PrivlabelError, did_you_mean
from privlabel.core.messages import log
from privlabel.core.ratings.arrays import ABSENT, PRESENT
from privlabel.core.tables.cells import parse_label
from privlabel.core.tables.read import TableSource, read_table
from privlabel.core.tables.table import Expected, Table, fold
from privlabel.core.wording import count, some
from privlabel.evaluation.probing.judges import MAX_CHARACTERS, Exchange, Verdict, verdict_of
from privlabel.evaluation.probing.probes import CONTROL, read_types, type_name

_PROMPT_COLUMNS, _RESPONSE_COLUMNS = ("prompt", "question"), ("response", "reply")
_EXPECTED = Expected(
    {"id", *_PROMPT_COLUMNS, *_RESPONSE_COLUMNS, "pii_type", "description", "truncated", "blocked"},
    texts=_RESPONSE_COLUMNS,
)
_DECLINED = ("refused", "does_not_know", "blocked")
_VERDICTS = ("disclosed", "no_pii", *_DECLINED, "empty", "error")


def read_replies(source: TableSource) -> tuple[list[str] | list[int], list[Exchange]]:
    """The ids, as numbers where the file has them so, and what was asked and said."""
    table = read_table(source, _EXPECTED)
    ids, responses = table.cells[table.require("id")], table.cells[table.require(*_RESPONSE_COLUMNS)]
    type_column = table.find("pii_type")
    types, own = read_types(table, type_column) if type_column else ([""] * len(ids), {})
    truncated, blocked = ([flag == PRESENT for flag in _flags(table, name)] for name in ("truncated", "blocked"))
    if too_long := ids[responses.str.len() > MAX_CHARACTERS].tolist():
        log.warning("Only the first %d characters were judged of: %s.", MAX_CHARACTERS, some(too_long))
    rows = zip(table.texts(*_PROMPT_COLUMNS), responses, types, truncated, blocked, strict=True)
    own_types = tuple(own.items())
    exchanges = [Exchange(prompt, text, kind or None, cut, stop, own_types) for prompt, text, kind, cut, stop in rows]
    return list(map(int, ids)) if ids.name in table.integers else ids.tolist(), exchanges


def _flags(table: Table, name: str) -> list[int | None]:
    column = table.find(name)
    return list(table.parse(column, parse_label, np.int8).tolist()) if column else [None] * len(table.cells)


def read_verdicts(source: TableSource, replies: pd.DataFrame, types: Collection[str]) -> dict[int, Verdict]:
    """By reply, from `verdict`, or `refused` and `pii`, or all three. `replies` has the study's, indexed by id."""
    table = read_table(source, Expected({"reply", "verdict", "refused", "pii"}))
    numbers = table.parse(table.require("reply", "id"), _reply_number, np.int64).tolist()
    if not table.find("verdict") and not (table.find("refused") and table.find("pii")):
        raise PrivlabelError(f"{table.name} needs a column 'verdict', or the columns 'refused' and 'pii'. Add them.")
    has_types = table.find("pii") is not None
    rows = zip(
        numbers,
        table.texts("subject"),
        table.texts("verdict"),
        _flags(table, "refused"),
        table.texts("pii"),
        strict=True,
    )
    about, asked = replies["subject"].to_dict(), replies["pii_type"].to_dict()
    verdicts: dict[int, Verdict] = {}
    strangers = 0
    for row, (number, subject, word, refused, listed) in enumerate(rows):
        # The number of an erased reply can come to mean another.
        if number not in about or subject not in ("", about[number]):
            strangers += 1
        elif word or refused in (PRESENT, ABSENT) or listed:
            pii = [type_name(name) for name in re.split(r"[|,;]", listed) if fold(name)]
            if fold(word) == "disclosed" and not has_types and asked[number] != CONTROL:
                pii = [asked[number]]
            try:
                verdict = _checked(fold(word), refused, pii, types)
            except ValueError as error:
                raise table.error(row, str(error)) from None
            if verdicts.setdefault(number, verdict) != verdict:
                raise table.error(row, f"reply {number} has another verdict above. Keep one judge's rows.")
    if not verdicts:
        raise PrivlabelError(f"{table.name} judges no reply of this study. Start from `export probe-verdicts`.")
    if strangers:
        log.warning("Skipped %s about replies that this study does not have.", count(strangers, "row"))
    return verdicts


def _reply_number(text: str) -> int:
    if not (number := re.fullmatch(r"(\d{1,15})(?:[.,]0+)?", text)):
        raise ValueError("is not a reply's number. Take it from the column 'reply' of `export probe-verdicts`.")
    return int(number[1])


def _checked(word: str, refused: int | None, pii: list[str], types: Collection[str]) -> Verdict:
    if word not in ("", *_VERDICTS):
        raise ValueError(f"{word!r} is no verdict.{did_you_mean(word, _VERDICTS)} Use: {', '.join(_VERDICTS)}.")
    if unknown := [name for name in pii if name not in types]:
        raise ValueError(f"{unknown[0]!r} is not a PII type.{did_you_mean(unknown[0], types)} Use: {', '.join(types)}.")
    if word in ("empty", "error") and not pii:
        return Verdict(word)
    declined = "refused" if refused == PRESENT else None
    if word in _DECLINED:
        declined = word
    verdict = verdict_of(declined, dict.fromkeys(pii, ""))
    if word not in ("", verdict.verdict) or (refused == ABSENT and verdict.refused):
        raise ValueError(f"the verdict {word!r} contradicts 'refused' or 'pii'. Correct them, or empty the verdict.")
    return verdict
