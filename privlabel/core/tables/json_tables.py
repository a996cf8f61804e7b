"""JSON and JSON Lines, in the shapes that scripts and pandas write."""

import json
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from privlabel.core.errors import PrivlabelError
from privlabel.core.tables.limits import MAX_NESTING, MAX_PARSED_BYTES, check_bytes, check_shape
from privlabel.core.tables.table import Expected, Table, fold, tidy
from privlabel.core.tables.text_files import FENCE, measure_lines, read_text

# A reply that was cut off inside an emoji ends in half of one.
_HALF_A_CHARACTER = re.compile("[\ud800-\udfff]")
_VISIBLE = re.compile(r"\S")


class _Integer(str):
    """The text of a whole number."""


def read_documents(path: Path, name: str) -> dict[int, Any]:
    """Every top-level value by its line: one for JSON, many for JSON Lines. Numbers stay text."""
    check_bytes(name, path.stat().st_size, MAX_PARSED_BYTES, "JSON")
    check_shape(name, rows=measure_lines(path)[0])
    text = read_text(path).replace("\r\n", "\n").replace("\r", "\n")
    with _faults_named(name):
        return _documents(FENCE.sub("", text) if FENCE.search(text, 0, 100) else text)


@contextmanager
def _faults_named(name: str) -> Iterator[None]:
    try:
        yield
    except json.JSONDecodeError as error:
        raise PrivlabelError(f"{name}, line {error.lineno}: {error.msg}. Correct the JSON there.") from None
    except RecursionError:
        raise PrivlabelError(f"{name} is nested over {MAX_NESTING} levels deep. Use a flat list of objects.") from None
    except ValueError as error:
        raise PrivlabelError(f"{name}: {error}") from None


def json_table(records: dict[int, Any], name: str, expected: Expected) -> Table:
    """From `read_documents`."""
    with _faults_named(name):
        if len(records) == 1:
            records = dict(enumerate(_records(records[min(records)], name, expected), start=1))
        rows = [_cells(number, record, expected) for number, record in records.items()]
    header = list(dict.fromkeys(key for row in rows for key in row))
    check_shape(name, rows=len(rows), columns=len(header))
    columns = (
        pd.Series([_HALF_A_CHARACTER.sub("\ufffd", row.get(key, "")) for row in rows], dtype="str") for key in header
    )
    integers = (key for key in header if all(isinstance(row.get(key), _Integer) for row in rows))
    return replace(tidy(name, header, columns, np.array(list(records), np.int64)), integers=frozenset(integers))


def _documents(text: str) -> dict[int, Any]:
    # Numbers stay as written, so that an id such as 1.10 keeps its digits.
    decoder = json.JSONDecoder(parse_float=str, parse_int=_Integer, object_pairs_hook=_without_contradictions)
    documents: dict[int, Any] = {}
    line, counted, position = 1, 0, 0
    while start := _VISIBLE.search(text, position):
        position = start.start()
        line += text.count("\n", counted, position)
        if line in documents:
            raise json.JSONDecodeError("Extra data", text, position)
        counted = position
        documents[line], position = decoder.raw_decode(text, position)
    return documents


def _without_contradictions(pairs: Iterable[tuple[str, Any]]) -> dict[str, Any]:
    record: dict[str, Any] = {}
    for key, value in pairs:
        if (first := record.setdefault(key, value)) is not value and first != value:  # NaN differs from itself.
            raise ValueError(f"the key {key!r} appears twice with different values. Keep one.")
    return record


def _records(document: Any, name: str, expected: Expected) -> list[Any]:
    if not isinstance(document, dict):
        return document if isinstance(document, list) else [document]
    if isinstance(document.get("columns"), list) and isinstance(document.get("data"), list):
        return [dict(zip(document["columns"], row, strict=False)) for row in document["data"]]
    values = list(document.values())
    wrapped = [value for value in values if isinstance(value, list) and value and isinstance(value[0], dict)]
    is_row = any(fold(key) in expected.roles and isinstance(value, str) for key, value in document.items())
    by_image = not is_row and any(expected.is_data([key, ""]) for key in document)
    if len(wrapped) == 1 and not is_row and not by_image:
        return wrapped[0]
    if not by_image and not all(isinstance(value, dict | list) for value in values):
        return [document]
    if not by_image and any(fold(key) in expected.roles or fold(key) in expected.others for key in document):
        check_shape(name, columns=len(document))
        frame = pd.DataFrame(document, dtype=object)
        return [{"": str(index), **row.dropna().to_dict()} for index, row in frame.iterrows()]
    title = "labels" if any(isinstance(value, list) for value in values) else "label"
    return [{"id": key, **(value if isinstance(value, dict) else {title: value})} for key, value in document.items()]


def _cells(number: int, record: Any, expected: Expected) -> dict[str, str]:
    if isinstance(record, list) and expected.is_data([cell for cell in record if isinstance(cell, str)] + [""]):
        record = {f"(unnamed {position})": cell for position, cell in enumerate(record, start=1)}
    if not isinstance(record, dict):
        raise ValueError(f'row {number} is not an object. Write rows like {{"image": "a.jpg", ...}}.')
    pairs: list[tuple[str, Any]] = []
    for key, value in record.items():
        if isinstance(value, dict | list):
            _check_nesting(value, 2)
        if isinstance(value, dict) and fold(key) in expected.texts:
            raise ValueError(f"in row {number}, {key!r} is an object. Give its text alone.")
        wraps_a_list = isinstance(value, dict) and [type(inner) for inner in value.values()] == [list]
        if isinstance(value, dict) and not (wraps_a_list and expected.images is not None):
            # The id in some block of metadata is not the row's.
            pairs += ((k, v) for k, v in value.items() if k == key or k not in record or fold(k) not in expected.roles)
        else:
            pairs.append((key, value))
    return {
        key: value if isinstance(value, str) else "" if value is None else json.dumps(value, ensure_ascii=False)
        for key, value in _without_contradictions(pairs).items()
    }


def _check_nesting(value: dict[str, Any] | list[Any], depth: int) -> None:
    if depth > MAX_NESTING:
        raise RecursionError
    for inner in value.values() if isinstance(value, dict) else value:
        if isinstance(inner, dict | list):
            _check_nesting(inner, depth + 1)
