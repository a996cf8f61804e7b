"""The entry to the table reader: tell the format from the content, and name what cannot be read."""

import zipfile
from pathlib import Path

import pandas as pd

from privlabel.core.errors import PrivlabelError, did_you_mean, first_line
from privlabel.core.files import PathLike
from privlabel.core.tables.delimited import read_delimited
from privlabel.core.tables.json_tables import read_json
from privlabel.core.tables.table import Expected, Table
from privlabel.core.tables.typed import read_frame, read_parquet, read_xlsx

TableSource = PathLike | pd.DataFrame

MAX_TABLE_BYTES = 4 << 30
_JSON_SUFFIXES = (".json", ".jsonl", ".ndjson")
TABLE_SUFFIXES = (".csv", ".tsv", ".txt", ".xlsx", ".xls", ".ods", ".parquet", *_JSON_SUFFIXES)
_OLD_EXCEL_MAGIC = b"\xd0\xcf\x11\xe0"


def read_table(source: TableSource, expected: Expected) -> Table:
    if isinstance(source, pd.DataFrame):
        return read_frame("The DataFrame", source)
    path = Path(source).expanduser()
    if not path.is_file():
        if path.exists():
            raise PrivlabelError(f"{path} is not a file. Name the table's file itself.")
        neighbours = [entry.name for entry in path.parent.glob("*")]
        hint = did_you_mean(path.name, neighbours) or " Check the path."
        raise PrivlabelError(f"There is no file {path}.{hint}")
    if path.stat().st_size > MAX_TABLE_BYTES:
        raise PrivlabelError(f"{path} is over 4 GiB, the limit for a table. Split it into several files.")
    try:
        return _read_file(path, expected)
    except UnicodeError:
        raise PrivlabelError(f"{path} is in an unknown text encoding. Save it as UTF-8.") from None
    except (OSError, ValueError, KeyError, SyntaxError, zipfile.BadZipFile) as error:
        raise PrivlabelError(
            f"Cannot read {path}: {first_line(error)}. Save it again as CSV, JSON, xlsx or Parquet."
        ) from error


def _read_file(path: Path, expected: Expected) -> Table:
    with path.open("rb") as stream:
        start = stream.read(64)
    if start.startswith(b"PK\x03\x04"):
        return read_xlsx(path, expected)
    if start.startswith(b"PAR1"):
        return read_parquet(path)
    if start.startswith(_OLD_EXCEL_MAGIC):
        raise PrivlabelError(f"{path} is an old or encrypted Excel file. Save it as plain xlsx or CSV.")
    if path.suffix.lower() in _JSON_SUFFIXES or start.lstrip().startswith((b'{"', b"[{")):
        return read_json(path, expected)
    return read_delimited(path, expected)
