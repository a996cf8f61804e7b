"""CSV and its relatives, in the encodings and dialects that spreadsheets save."""

import csv
import io
import re
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import ExitStack, suppress
from itertools import chain, dropwhile, islice, takewhile
from pathlib import Path

from privlabel.core.errors import PrivlabelError
from privlabel.core.tables.limits import check_shape
from privlabel.core.tables.table import HEADER_SEARCH_ROWS, Expected, NumberedRow, Table, table_from_rows
from privlabel.core.tables.text_files import FENCE, encoding_of, measure_lines

DELIMITERS = ",;\t|"
FORMULA = r"'*[-=+@\t\r]"
"""Text that a spreadsheet would run. Our writer puts an apostrophe before it, and the reader takes that off."""
MAX_LINE_BYTES = 10_000_000


def read_delimited(path: Path, name: str, expected: Expected) -> Table:
    length, longest = measure_lines(path)
    check_shape(name, rows=length - HEADER_SEARCH_ROWS)
    if longest > MAX_LINE_BYTES:
        raise PrivlabelError(f"{name} does not look like a table of text. Save it as CSV or xlsx.")
    encoding = encoding_of(path, name)
    with ExitStack() as files:

        def lines() -> Iterator[str]:
            return files.enter_context(path.open(encoding=encoding, newline=""))

        filled = (line for line in lines() if line.strip() and not FENCE.fullmatch(line.strip()))
        head = list(islice(filled, 2 * HEADER_SEARCH_ROWS))
        declared = re.fullmatch(r'"?sep=(.)"?[,;\s]*', head[0] if head else "", re.IGNORECASE)
        delimiter = declared[1] if declared else _delimiter(head, expected)
        rows = islice(_rows(name, lines, delimiter, expected), bool(declared), None)
        cells = table_from_rows(name, rows, expected, length=length).cells
    guard = f"^'({FORMULA})"
    for column in cells.columns:
        if cells[column].str.startswith("'").any():
            cells[column] = cells[column].str.replace(guard, r"\1", regex=True)
    return Table(name, cells.rename(columns=lambda title: re.sub(guard, r"\1", title)))


def _delimiter(head: list[str], expected: Expected) -> str:
    def rows(delimiter: str) -> Iterator[list[str]]:
        for line in head:
            with suppress(csv.Error):  # The real reading reports it, with its row.
                yield from csv.reader([line], delimiter=delimiter, skipinitialspace=True)

    def fit(delimiter: str) -> tuple[int, int, int, int]:
        parsed = list(rows(delimiter))
        roles, others, _ = max(map(expected.score, parsed), default=(0, 0, False))
        widths = Counter(len(row) for row in parsed if len(row) > 1)
        return roles, sum(map(expected.is_data, parsed)), others, max(widths.values(), default=0)

    best = max(DELIMITERS, key=fit)
    # Spaces also stand within names and titles, so they separate only where nothing else sets the images apart.
    _, data_rows, _, even_rows = fit(best)
    return " " if fit(" ")[1] > 2 * max(data_rows, even_rows) else best


def _rows(name: str, lines: Callable[[], Iterator[str]], delimiter: str, expected: Expected) -> Iterator[NumberedRow]:
    # A quote that is still open takes in the added line, and so shows as a row of several lines.
    reader = csv.reader(chain(lines(), ["\n"]), delimiter=delimiter, skipinitialspace=True)
    is_blank = re.compile(rf"[\s{re.escape(delimiter)}]*").fullmatch
    verbatim, copied, last = lines(), 0, 0
    try:
        for cells in filter(any, reader):
            number = reader.line_num
            if number > last + 1 and re.search("[\r\n]", "".join(cells)):
                own_lines = list(dropwhile(is_blank, islice(verbatim, last - copied, number - copied)))
                copied = number
                _check_quotes(own_lines, len(cells), delimiter, expected)
                number -= len(own_lines) - 1
            last = reader.line_num
            if any(cells[1:]) or not FENCE.fullmatch(cells[0]):
                yield number, cells
    except csv.Error as error:
        row = last + 1 + sum(1 for _ in takewhile(is_blank, islice(lines(), last, None)))
        raise PrivlabelError(f"{name}, row {row}: {error}. Check the quotes in that row.") from None


def _check_quotes(lines: list[str], width: int, delimiter: str, expected: Expected) -> None:
    """A stray quote runs on to the next one, and would swallow the rows between them."""
    unpadded = re.sub(rf'" +(?=[{re.escape(delimiter)}\r\n]|$)', '"', "".join(lines))
    try:
        list(csv.reader(io.StringIO(unpadded, newline=""), delimiter=delimiter, skipinitialspace=True, strict=True))
    except csv.Error:
        raise csv.Error("a quote is never closed") from None
    # Two stray quotes make a valid cell. Only in a table of images can its lines be told from those of a long text.
    inner = [[cell.strip().strip('"') for cell in line.split(delimiter)] for line in lines]
    if expected.images is not None and (
        any(map(expected.is_data, inner[1:])) or {len(row) for row in inner} == {width}
    ):
        raise csv.Error("a quote runs on into the rows below, which would be lost")
