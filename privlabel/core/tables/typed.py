"""Sources whose cells have types: xlsx, Parquet and DataFrames. Their values become text."""

import json
import re
import warnings
import zipfile
from collections.abc import Iterator
from contextlib import closing
from datetime import datetime, time
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from privlabel.core.errors import PrivlabelError
from privlabel.core.messages import log
from privlabel.core.tables.table import (
    HEADER_SEARCH_ROWS,
    MAX_ROWS,
    Expected,
    NumberedRow,
    Table,
    table_from_rows,
    tidy,
    too_many_rows,
)

MAX_UNPACKED_XLSX_BYTES = 1 << 30


def read_frame(name: str, frame: pd.DataFrame) -> Table:
    if any(frame.index.names) or not pd.api.types.is_integer_dtype(frame.index):
        frame = frame.reset_index(names=[name or "" for name in frame.index.names], allow_duplicates=True)
    cells = pd.DataFrame({position: _texts(frame.iloc[:, position]) for position in range(frame.shape[1])})
    cells.index = pd.RangeIndex(1, len(cells) + 1)
    return tidy(name, map(str, frame.columns), cells)


def read_parquet(path: Path) -> Table:
    import pyarrow.parquet

    if pyarrow.parquet.read_metadata(path).num_rows > MAX_ROWS:
        raise too_many_rows(str(path))
    return read_frame(str(path), pd.read_parquet(path))


def read_xlsx(path: Path, expected: Expected) -> Table:
    """Read the sheet whose header fits best, since workbooks often open with notes."""
    import openpyxl

    with zipfile.ZipFile(path) as archive:
        if sum(entry.file_size for entry in archive.infolist()) > MAX_UNPACKED_XLSX_BYTES:
            raise PrivlabelError(f"{path} unpacks to over 1 GiB, the limit for xlsx. Save it as CSV.")

    def fit(sheet: Any) -> tuple[int, int, bool]:
        head = islice(_sheet_rows(sheet), HEADER_SEARCH_ROWS)
        return max((expected.score(cells) for _, cells in head), default=(0, 0, False))

    with (
        warnings.catch_warnings(action="ignore"),  # openpyxl warns about styles, which we do not read.
        path.open("rb") as stream,
        closing(openpyxl.load_workbook(stream, read_only=True, data_only=True)) as workbook,
    ):
        sheet = max(workbook.worksheets, key=fit)
        if len(workbook.worksheets) > 1:
            log.warning("%s has several sheets; only %r is read.", path, sheet.title)
        return table_from_rows(str(path), _sheet_rows(sheet), expected)


def _sheet_rows(sheet: Any) -> Iterator[NumberedRow]:
    sheet.reset_dimensions()  # Some writers record a wrong size, which would cut the sheet short.
    for number, row in enumerate(sheet.iter_rows(), start=1):
        yield number, [_cell_text(cell) for cell in row]


def _cell_text(cell: Any) -> str:
    text = _text(cell.value)
    if text.isdigit() and re.fullmatch("00+", cell.number_format or ""):
        return text.zfill(len(cell.number_format))  # The sheet shows 007 but stores 7.
    return text


def _texts(column: "pd.Series[Any]") -> "pd.Series[str]":
    column = column.reset_index(drop=True)
    if column.dtype == object or pd.api.types.is_datetime64_any_dtype(column):
        return column.map(_text).astype("str")
    texts = column.astype("str")
    # An integer column with a gap arrives as floats.
    return texts.str.removesuffix(".0") if pd.api.types.is_float_dtype(column) else texts


def _text(value: Any) -> str:
    if isinstance(value, list | tuple | set | np.ndarray):
        return json.dumps([_text(item) for item in value])
    if pd.isna(value):
        return ""
    if isinstance(value, datetime) and value.time() == time():
        return value.date().isoformat()
    return str(value).removesuffix(".0") if isinstance(value, float) else str(value)
