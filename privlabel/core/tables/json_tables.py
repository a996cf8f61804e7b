"""JSON and JSON Lines, in the shapes that scripts and pandas write."""

import json
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd

from privlabel.core.errors import PrivlabelError
from privlabel.core.tables.delimited import open_text
from privlabel.core.tables.table import Expected, Table, fold, tidy

MAX_JSON_BYTES = 1 << 30


class _Integer(str):
    """The text of a whole number."""


def read_json(path: Path, expected: Expected) -> Table:
    if path.stat().st_size > MAX_JSON_BYTES:
        raise PrivlabelError(f"{path} is over 1 GiB, the limit for JSON. Save it as CSV or Parquet.")
    with open_text(path) as stream:
        text = stream.read().replace("\r\n", "\n").replace("\r", "\n")
    try:
        documents = _documents(text)
        if len(documents) == 1:
            records = dict(enumerate(_records(documents[min(documents)], expected), start=1))
        else:
            records = documents
        rows = {number: _cells(number, record) for number, record in records.items()}
    except json.JSONDecodeError as error:
        raise PrivlabelError(f"{path}, line {error.lineno}: {error.msg}. Correct the JSON there.") from None
    except RecursionError:
        raise PrivlabelError(f"{path} is nested too deeply. Use a flat list of objects.") from None
    except ValueError as error:
        raise PrivlabelError(f"{path}: {error}") from None
    frame = pd.DataFrame(list(rows.values()), index=list(rows), dtype="str")
    integers = (name for name in frame.columns if all(isinstance(row.get(name), _Integer) for row in rows.values()))
    return replace(tidy(str(path), frame.columns, frame), integers=frozenset(integers))


def _documents(text: str) -> dict[int, Any]:
    """Every top-level value by its line: one for JSON, many for JSON Lines."""
    # Numbers stay as written, so that an id such as 1.10 keeps its digits.
    decoder = json.JSONDecoder(parse_float=str, parse_int=_Integer, object_pairs_hook=_without_contradictions)
    documents: dict[int, Any] = {}
    line, counted, position = 1, 0, 0
    while True:
        while position < len(text) and text[position].isspace():
            position += 1
        if position == len(text):
            return documents
        line += text.count("\n", counted, position)
        if line in documents:
            raise json.JSONDecodeError("Extra data", text, position)
        counted = position
        documents[line], position = decoder.raw_decode(text, position)


def _without_contradictions(pairs: Iterable[tuple[str, Any]]) -> dict[str, Any]:
    record: dict[str, Any] = {}
    for key, value in pairs:
        if record.setdefault(key, value) != value:
            raise ValueError(f"the key {key!r} appears twice with different values. Keep one.")
    return record


def _records(document: Any, expected: Expected) -> list[Any]:
    if not isinstance(document, dict):
        return document if isinstance(document, list) else [document]
    if isinstance(document.get("columns"), list) and isinstance(document.get("data"), list):
        return [dict(zip(document["columns"], row, strict=False)) for row in document["data"]]
    values = list(document.values())
    wrapped = [value for value in values if isinstance(value, list) and value and isinstance(value[0], dict)]
    is_row = any(fold(key) in expected.roles and isinstance(value, str) for key, value in document.items())
    if len(wrapped) == 1 and not is_row:
        return wrapped[0]
    if not all(isinstance(value, dict | list) for value in values):
        return [document]
    if any(fold(key) in expected.roles or fold(key) in expected.others for key in document):
        frame = pd.DataFrame(document, dtype=object)
        return [{"": str(index), **row.dropna().to_dict()} for index, row in frame.iterrows()]
    return [{"id": key, **(value if isinstance(value, dict) else {"labels": value})} for key, value in document.items()]


def _cells(number: int, record: Any) -> dict[str, str]:
    if not isinstance(record, dict):
        raise ValueError(f'row {number} is not an object. Write rows like {{"image": "a.jpg", ...}}.')
    pairs: list[tuple[str, Any]] = []
    for key, value in record.items():
        pairs += value.items() if isinstance(value, dict) else [(key, value)]
    return {
        key: value if isinstance(value, str) else "" if value is None else json.dumps(value)
        for key, value in _without_contradictions(pairs).items()
    }
