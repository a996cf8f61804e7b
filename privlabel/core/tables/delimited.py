"""CSV and its relatives, in the encodings and dialects that spreadsheets save."""

import codecs
import csv
import io
import re
from collections.abc import Iterator
from itertools import chain, islice
from pathlib import Path
from typing import TextIO

from privlabel.core.errors import PrivlabelError
from privlabel.core.messages import log
from privlabel.core.tables.table import HEADER_SEARCH_ROWS, Expected, NumberedRow, Table, table_from_rows

DELIMITERS = ",;\t|"
FORMULA = r"'*[-=+@\t\r]"
"""Text that a spreadsheet would run. Our writer puts an apostrophe before it, and the reader takes that off."""
MAX_LINE_CHARACTERS = 10_000_000
_BYTE_ORDER_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
    codecs.BOM_UTF8: "utf-8-sig",
}


def open_text(path: Path) -> TextIO:
    return path.open(encoding=_encoding(path), newline="")


def read_delimited(path: Path, expected: Expected) -> Table:
    with open_text(path) as stream:
        lines = _lines(path, stream)
        head = list(islice(lines, 10 * HEADER_SEARCH_ROWS))
        if declared := re.fullmatch(r'"?sep=(.)"?[,;\s]*', head[0] if head else "", re.IGNORECASE):
            delimiter, head[0] = declared[1], "\n"
        else:
            delimiter = max(DELIMITERS, key=lambda candidate: _header_score(head, candidate, expected))
        table = table_from_rows(str(path), _rows(path, chain(head, lines), delimiter), expected)
    return Table(table.name, table.cells.apply(lambda column: column.str.replace(f"^'({FORMULA})", r"\1", regex=True)))


def _encoding(path: Path) -> str:
    with path.open("rb") as stream:
        start = stream.read(4096)
        for mark, encoding in _BYTE_ORDER_MARKS.items():
            if start.startswith(mark):
                return encoding
        if start.count(0) > len(start) / 4:
            return "utf-16-le" if start[1::2].count(0) > start[::2].count(0) else "utf-16-be"
        stream.seek(0)
        try:
            for _ in codecs.iterdecode(iter(lambda: stream.read(1 << 20), b""), "utf-8"):
                pass
        except UnicodeDecodeError:
            log.warning("%s is not UTF-8, so it is read as Windows-1252. Check any accented names.", path)
            return "cp1252"
    return "utf-8"


def _lines(path: Path, stream: TextIO) -> Iterator[str]:
    while line := stream.readline(MAX_LINE_CHARACTERS):
        if len(line) == MAX_LINE_CHARACTERS or "\0" in line:
            raise PrivlabelError(f"{path} does not look like a table of text. Save it as CSV or xlsx.")
        yield line


def _header_score(head: list[str], delimiter: str, expected: Expected) -> tuple[int, int, bool]:
    scores = [(0, 0, False)]
    for line in head:
        try:
            scores += map(expected.score, csv.reader(io.StringIO(line), delimiter=delimiter))
        except csv.Error:
            continue  # The real reading reports it, with its row.
    return max(scores)


def _rows(path: Path, lines: Iterator[str], delimiter: str) -> Iterator[NumberedRow]:
    exhausted = False

    def watched() -> Iterator[str]:
        nonlocal exhausted
        yield from lines
        exhausted = True

    reader = csv.reader(watched(), delimiter=delimiter, skipinitialspace=True)
    number = 1
    try:
        for cells in reader:
            # Only an open quote makes the reader ask for a line past the last before it yields a row.
            if exhausted:
                raise csv.Error("a quote is never closed")
            yield number, cells
            number = reader.line_num + 1
    except csv.Error as error:
        raise PrivlabelError(f"{path}, row {number}: {error}. Check the quotes in that row.") from None
