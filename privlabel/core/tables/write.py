"""Writing tables so that text stays text."""

import json
import re
from collections.abc import Callable
from pathlib import Path

import pandas as pd

from privlabel.core.errors import PrivlabelError, require_choice
from privlabel.core.files import replacing
from privlabel.core.tables.delimited import FORMULA

MAX_SHEET_ROWS = 1_048_575
_ROWS_PER_CHUNK = 100_000


def check_suffix(path: Path) -> None:
    require_choice("output suffix", path.suffix.lower(), _WRITERS)


def write_table(frame: pd.DataFrame, path: Path) -> None:
    """Write in the format that the suffix names."""
    check_suffix(path)
    with replacing(path) as scratch:
        _WRITERS[path.suffix.lower()](frame, scratch)


def _guard_formula(value: object) -> object:
    return f"'{value}" if isinstance(value, str) and re.match(FORMULA, value) else value


def _write_delimited(frame: pd.DataFrame, path: Path, delimiter: str) -> None:
    texts = frame.select_dtypes(exclude=["number", "bool"]).columns
    guarded = frame.assign(**{column: frame[column].map(_guard_formula) for column in texts})
    guarded.to_csv(path, sep=delimiter, index=False, lineterminator="\n", compression=None)


def _records(frame: pd.DataFrame) -> list[str]:
    # pandas' own JSON writer rounds floats.
    plain = frame.astype(object).where(frame.notna(), None)
    return [json.dumps(record, ensure_ascii=False) for record in plain.to_dict("records")]


def _write_json_lines(frame: pd.DataFrame, path: Path) -> None:
    with path.open("w", encoding="utf-8", newline="\n") as stream:
        for start in range(0, len(frame), _ROWS_PER_CHUNK):
            stream.writelines(f"{line}\n" for line in _records(frame.iloc[start : start + _ROWS_PER_CHUNK]))


def _write_json(frame: pd.DataFrame, path: Path) -> None:
    path.write_text("[\n" + ",\n".join(_records(frame)) + "\n]\n", encoding="utf-8")


def _write_xlsx(frame: pd.DataFrame, path: Path) -> None:
    import openpyxl
    from openpyxl.cell.cell import ILLEGAL_CHARACTERS_RE, WriteOnlyCell

    if len(frame) > MAX_SHEET_ROWS:
        raise PrivlabelError(
            f"The table has {len(frame):,} rows and a sheet holds {MAX_SHEET_ROWS:,}. Use .csv or .parquet."
        )
    workbook = openpyxl.Workbook(write_only=True)
    sheet = workbook.create_sheet("privlabel")

    def cell(value: object) -> object:
        if not isinstance(value, str):
            return value
        text = WriteOnlyCell(sheet, ILLEGAL_CHARACTERS_RE.sub("\ufffd", value))
        text.data_type = "s"  # Otherwise openpyxl stores text that starts with = as a formula.
        return text

    sheet.append([cell(column) for column in frame.columns])
    for row in frame.astype(object).where(frame.notna(), None).itertuples(index=False):
        sheet.append([cell(value) for value in row])
    workbook.save(path)


_WRITERS: dict[str, Callable[[pd.DataFrame, Path], None]] = {
    ".csv": lambda frame, path: _write_delimited(frame, path, ","),
    ".tsv": lambda frame, path: _write_delimited(frame, path, "\t"),
    ".json": _write_json,
    ".jsonl": _write_json_lines,
    ".parquet": lambda frame, path: frame.to_parquet(path, index=False),
    ".xlsx": _write_xlsx,
}
