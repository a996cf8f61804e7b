"""The entry to the table reader: tell the format from the content, and name what cannot be read."""

import os
import re
import sys
import tempfile
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import BinaryIO

import pandas as pd

from privlabel.core.arguments import require_type
from privlabel.core.errors import PrivlabelError, did_you_mean, first_line
from privlabel.core.system.files import PathLike
from privlabel.core.tables.arrow_tables import parquet_frame
from privlabel.core.tables.delimited import read_delimited
from privlabel.core.tables.json_tables import json_table, read_documents
from privlabel.core.tables.limits import MAX_BYTES, check_bytes
from privlabel.core.tables.table import Expected, Table
from privlabel.core.tables.typed import read_frame, read_xlsx

TableSource = PathLike | pd.DataFrame

_JSON_SUFFIXES = (".json", ".jsonl", ".ndjson")
TABLE_SUFFIXES = (".csv", ".tsv", ".txt", ".xlsx", ".xls", ".ods", ".parquet", *_JSON_SUFFIXES)
_MAGIC = {b"PK\x03\x04": "xlsx", b"PAR1": "parquet", b"\xd0\xcf\x11\xe0": "xls"}
_MARGIN = rb"[^!-~]*"
"""What can stand before the first visible character, in any encoding."""


def read_table(source: TableSource, expected: Expected) -> Table:
    """`source` can also be a pipe, or '-' for standard input."""
    name = source_name(source)
    if isinstance(source, pd.DataFrame):
        with faults_named(name):
            return read_frame(name, source)
    with local_file(source) as path:
        return read_file(path, name, expected)


@contextmanager
def local_file(source: PathLike) -> Iterator[Path]:
    """A file that can be read several times, which telling its format takes. Within, its faults are named."""
    name, path = source_name(source), Path(source).expanduser()
    with faults_named(name), ExitStack() as stack:
        if str(source) == "-":
            path = stack.enter_context(_copy_of(sys.stdin.buffer, name))
        elif path.is_dir():
            raise PrivlabelError(f"{name} is a folder. Name the table's file itself.")
        elif not path.exists():
            hint = did_you_mean(path.name, [entry.name for entry in path.parent.glob("*")])
            raise PrivlabelError(f"There is no file {name}.{hint or ' Check the path.'}")
        elif not path.is_file():
            path = stack.enter_context(_copy_of(stack.enter_context(path.open("rb")), name))
        check_bytes(name, path.stat().st_size, MAX_BYTES, "a table")
        yield path


@contextmanager
def faults_named(name: str) -> Iterator[None]:
    try:
        yield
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
    require_type(source, str | os.PathLike, "A table is a path or a pandas DataFrame")
    return "Standard input" if str(source) == "-" else str(Path(source).expanduser())


def source_path(source: TableSource) -> Path | None:
    """Where a table can be found again, and so edited; None for a DataFrame or a pipe."""
    if isinstance(source, pd.DataFrame) or str(source) == "-":
        return None
    path = Path(source).expanduser()
    return path.parent.resolve() / path.name if path.is_file() else None


@contextmanager
def _copy_of(stream: BinaryIO, name: str) -> Iterator[Path]:
    with tempfile.TemporaryDirectory() as scratch:
        with (path := Path(scratch, "table")).open("wb") as copy:
            while block := stream.read(1 << 20):
                copy.write(block)
                check_bytes(name, copy.tell(), MAX_BYTES, "a table")
        yield path


def format_of(path: Path) -> str:
    """'xlsx', 'xls', 'parquet', 'json', 'xml' or 'text', by how the file starts."""
    with path.open("rb") as stream:
        start = stream.read(256)
    if binary := _MAGIC.get(start[:4]):
        return binary
    if path.suffix.lower() in _JSON_SUFFIXES or re.match(_MARGIN + rb'(\[[\s\0]*)?\{[\s\0]*"', start):
        return "json"
    return "xml" if path.suffix.lower() == ".xml" or re.match(_MARGIN + rb"<\?xml", start) else "text"


def read_file(path: Path, name: str, expected: Expected) -> Table:
    match format_of(path):
        case "xlsx":
            return read_xlsx(path, name, expected)
        case "parquet":
            return read_frame(name, parquet_frame(path, name))
        case "json":
            return json_table(read_documents(path, name), name, expected)
        case "text":
            return read_delimited(path, name, expected)
        case "xls":
            raise PrivlabelError(f"{name} is an old or encrypted Excel file. Save it as plain xlsx or CSV.")
    raise PrivlabelError(f"{name} is XML, and not a table. Save it as CSV, JSON, xlsx or Parquet.")
