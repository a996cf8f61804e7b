"""The entry to the table reader: tell the format from the content, and name what cannot be read."""

import os
import re
import sys
import tempfile
import zipfile
import zlib
from pathlib import Path
from typing import BinaryIO

import pandas as pd

from privlabel.core.errors import PrivlabelError, did_you_mean, first_line
from privlabel.core.files import PathLike
from privlabel.core.tables.delimited import read_delimited
from privlabel.core.tables.json_tables import read_json
from privlabel.core.tables.limits import MAX_BYTES, check_bytes
from privlabel.core.tables.table import Expected, Table
from privlabel.core.tables.typed import read_frame, read_parquet, read_xlsx

TableSource = PathLike | pd.DataFrame

_JSON_SUFFIXES = (".json", ".jsonl", ".ndjson")
TABLE_SUFFIXES = (".csv", ".tsv", ".txt", ".xlsx", ".xls", ".ods", ".parquet", *_JSON_SUFFIXES)
_OLD_EXCEL_MAGIC = b"\xd0\xcf\x11\xe0"


def read_table(source: TableSource, expected: Expected) -> Table:
    """`source` can also be a pipe, or '-' for standard input."""
    name = source_name(source)
    try:
        if isinstance(source, pd.DataFrame):
            return read_frame(name, source)
        path = Path(source).expanduser()
        if str(source) == "-":
            return _read_stream(sys.stdin.buffer, name, expected)
        if path.is_file():
            return _read_file(path, name, expected)
        if path.is_dir():
            raise PrivlabelError(f"{name} is a folder. Name the table's file itself.")
        if not path.exists():
            hint = did_you_mean(path.name, [entry.name for entry in path.parent.glob("*")])
            raise PrivlabelError(f"There is no file {name}.{hint or ' Check the path.'}")
        with path.open("rb") as stream:
            return _read_stream(stream, name, expected)
    except UnicodeError:
        raise PrivlabelError(f"{name} is in an unknown text encoding. Save it as UTF-8.") from None
    except PermissionError:
        raise PrivlabelError(f"You may not read {name}. Change its permissions, or use a copy.") from None
    except (OSError, ValueError, KeyError, SyntaxError, EOFError, zipfile.BadZipFile, zlib.error) as error:
        raise PrivlabelError(
            f"Cannot read {name}: {first_line(error)}. Save it again as CSV, JSON, xlsx or Parquet."
        ) from error


def source_name(source: TableSource) -> str:
    if isinstance(source, pd.DataFrame):
        return "The DataFrame"
    if not isinstance(source, str | os.PathLike):
        raise TypeError(f"A table is a path or a pandas DataFrame, not a {type(source).__name__}.")
    return "Standard input" if str(source) == "-" else str(Path(source).expanduser())


def source_path(source: TableSource) -> Path | None:
    """Where a table can be found again, and so edited; None for a DataFrame or a pipe."""
    if isinstance(source, pd.DataFrame) or str(source) == "-":
        return None
    path = Path(source).expanduser()
    return path.parent.resolve() / path.name if path.is_file() else None


def _read_stream(stream: BinaryIO, name: str, expected: Expected) -> Table:
    """Telling the format and the encoding takes several passes, and a pipe allows one."""
    with tempfile.TemporaryDirectory() as scratch:
        with (path := Path(scratch, "table")).open("wb") as copy:
            while block := stream.read(1 << 20):
                copy.write(block)
                check_bytes(name, copy.tell(), MAX_BYTES, "a table")
        return _read_file(path, name, expected)


def _read_file(path: Path, name: str, expected: Expected) -> Table:
    check_bytes(name, path.stat().st_size, MAX_BYTES, "a table")
    with path.open("rb") as stream:
        start = stream.read(256)
    if start.startswith(b"PK\x03\x04"):
        return read_xlsx(path, name, expected)
    if start.startswith(b"PAR1"):
        return read_parquet(path, name)
    if start.startswith(_OLD_EXCEL_MAGIC):
        raise PrivlabelError(f"{name} is an old or encrypted Excel file. Save it as plain xlsx or CSV.")
    if path.suffix.lower() in _JSON_SUFFIXES or re.match(r'\s*(\[\s*)?\{\s*"', _ascii_of(start)):
        return read_json(path, name, expected)
    return read_delimited(path, name, expected)


def _ascii_of(start: bytes) -> str:
    """The same in UTF-8 and UTF-16, with a byte order mark or without."""
    return start.decode("ascii", "ignore").replace("\0", "")
