"""Tables of replies that were made elsewhere."""

import numpy as np

from privlabel.core.messages import log
from privlabel.core.ratings.arrays import PRESENT
from privlabel.core.tables.cells import parse_label
from privlabel.core.tables.read import TableSource, read_table
from privlabel.core.tables.table import Expected, Table
from privlabel.core.wording import some
from privlabel.evaluation.probing.judges import MAX_CHARACTERS, Exchange
from privlabel.evaluation.probing.questions import read_types

_PROMPT_COLUMNS, _RESPONSE_COLUMNS = ("prompt", "question"), ("response", "reply")
_EXPECTED = Expected(
    {"id", *_PROMPT_COLUMNS, *_RESPONSE_COLUMNS, "pii_type", "description", "truncated", "blocked"},
    texts=_RESPONSE_COLUMNS,
)


def read_replies(source: TableSource) -> tuple[list[str] | list[int], list[Exchange]]:
    """The ids, as numbers where the file has them so, and what was asked and said."""
    table = read_table(source, _EXPECTED)
    ids, responses = table.cells[table.require("id")], table.cells[table.require(*_RESPONSE_COLUMNS)]
    type_column = table.find("pii_type")
    types, own = read_types(table, type_column) if type_column else ([""] * len(ids), {})
    truncated, blocked = ([flag == PRESENT for flag in flags(table, name)] for name in ("truncated", "blocked"))
    if too_long := ids[responses.str.len() > MAX_CHARACTERS].tolist():
        log.warning("Only the first %d characters were judged of: %s.", MAX_CHARACTERS, some(too_long))
    rows = zip(table.texts(*_PROMPT_COLUMNS), responses, types, truncated, blocked, strict=True)
    own_types = tuple(own.items())
    exchanges = [Exchange(prompt, text, kind or None, cut, stop, own_types) for prompt, text, kind, cut, stop in rows]
    return list(map(int, ids)) if ids.name in table.integers else ids.tolist(), exchanges


def flags(table: Table, name: str) -> list[int | None]:
    column = table.find(name)
    return list(table.parse(column, parse_label, np.int8).tolist()) if column else [None] * len(table.cells)
