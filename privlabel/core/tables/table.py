"""A table as read from a user: every cell is text, and every row knows where it came from."""

import re
import unicodedata
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, islice
from typing import TypeVar

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from privlabel.core.errors import PrivlabelError
from privlabel.core.wording import quoted, some

MAX_ROWS = 50_000_000
MAX_COLUMNS = 5_000
HEADER_SEARCH_ROWS = 30

NumberedRow = tuple[int, list[str]]
Scalar = TypeVar("Scalar", bound=np.generic)


def fold(name: str) -> str:
    """A name without its case, spacing and punctuation: 'Face (Complete)' is 'face_complete'."""
    return re.sub(r"[\W_]+", "_", unicodedata.normalize("NFKC", name).casefold()).strip("_")


@dataclass(frozen=True)
class Expected:
    """Folded names that a header may hold, by which it is told from a title above it."""

    roles: Collection[str]
    others: Collection[str] = ()

    def score(self, cells: Sequence[str]) -> tuple[int, int, bool]:
        names = {fold(cell[:200]) for cell in cells[:MAX_COLUMNS]}
        roles = sum(name in self.roles for name in names)
        others = sum(name in self.others for name in names)
        # A lone cell is a title, even one that reads "Labels".
        return (roles, others, True) if len(names - {""}) > 1 or others else (0, 0, False)


@dataclass(frozen=True)
class Table:
    """`cells` is indexed by the row numbers that an editor shows. Empty cells are ''."""

    name: str
    cells: pd.DataFrame
    integers: frozenset[str] = frozenset()
    """The columns that a JSON file gave as whole numbers, for output that must repeat them."""

    @property
    def columns(self) -> list[str]:
        return list(self.cells.columns)

    def find(self, *names: str) -> str | None:
        """The column with the first of these folded names that the table has."""
        for name in names:
            found = [column for column in self.columns if fold(column) == name]
            if len(found) > 1:
                raise PrivlabelError(f"{self.name} has the columns {some(found)}. Keep one of them.")
            if found:
                return found[0]
        return None

    def require(self, *names: str) -> str:
        column = self.find(*names)
        if column is None:
            raise PrivlabelError(
                f"{self.name} has no column {names[0]!r}. Its columns are: {some(self.columns, 8)}. "
                "Add that column, or correct the header."
            )
        return column

    def row_number(self, position: int) -> int:
        return int(self.cells.index[position])

    def error(self, position: int, message: str) -> PrivlabelError:
        return PrivlabelError(f"{self.name}, row {self.row_number(position)}: {message}")

    def parse(self, column: str, parser: Callable[[str], object], dtype: type[Scalar]) -> NDArray[Scalar]:
        """Parse each distinct text once. A parser's ValueError is reported with the row and column."""
        codes, texts = pd.factorize(self.cells[column])
        values = np.empty(len(texts), dtype)
        for code, text in enumerate(texts):
            try:
                values[code] = parser(text)
            except ValueError as error:
                position = int(np.argmax(codes == code))
                raise self.error(position, f"{quoted(text)} in column {column!r} {error}") from None
        return values[codes]


def table_from_rows(name: str, rows: Iterator[NumberedRow], expected: Expected) -> Table:
    """Find the header among the first rows, and build the table from the rows below it."""
    filled = (row for row in rows if any(row[1]))
    head = list(islice(filled, HEADER_SEARCH_ROWS))
    if not head:
        raise PrivlabelError(f"{name} is empty. It needs a header and at least one row.")
    start = max(range(len(head)), key=lambda position: expected.score(head[position][1]))
    header = head[start][1]
    _check_width(name, len(header))
    chunks = []
    body = chain(head[start + 1 :], filled)
    while batch := list(islice(body, 100_000)):
        if batch[-1][0] > MAX_ROWS:
            raise too_many_rows(name)
        cells = [_fit(name, row, len(header)) for row in batch]
        chunks.append(pd.DataFrame(cells, index=[number for number, _ in batch], dtype="str"))
    return tidy(name, header, pd.concat(chunks) if chunks else pd.DataFrame(columns=range(len(header))))


def too_many_rows(name: str) -> PrivlabelError:
    return PrivlabelError(f"{name} has more than {MAX_ROWS:,} rows. Split it into several files.")


def tidy(name: str, header: Iterable[str], cells: pd.DataFrame) -> Table:
    """Trim the cells, and drop empty rows and nameless empty columns."""
    titles = [unicodedata.normalize("NFC", title).strip() for title in header]
    _check_width(name, len(titles))
    columns: dict[str, pd.Series[str]] = {}
    for position, title in enumerate(titles):
        column = cells.iloc[:, position].astype("str").fillna("").str.strip()
        if not title or re.fullmatch(r"Unnamed: \d+", title):
            if (column == "").all():
                continue
            title = f"(unnamed {position + 1})"
        if title in columns:
            raise PrivlabelError(f"{name} has two columns named {title!r}. Remove or rename one.")
        columns[title] = column
    frame = pd.DataFrame(columns)
    frame = frame[(frame != "").any(axis="columns")]
    if frame.empty:
        raise PrivlabelError(f"{name} has no rows below its header. Check that it is the right file.")
    return Table(name, frame)


def is_row_counter(table: Table, column: str) -> bool:
    """Whether this is the index that pandas or R writes in front of the data."""
    return column.startswith("(unnamed") and bool(table.cells[column].str.fullmatch(r"\d+").all())


def _check_width(name: str, width: int) -> None:
    if width > MAX_COLUMNS:
        raise PrivlabelError(f"{name} has more than {MAX_COLUMNS:,} columns. Use one row per label.")


def _fit(name: str, row: NumberedRow, width: int) -> list[str]:
    number, cells = row
    if len(cells) == width:
        return cells
    if any(cell.strip() for cell in cells[width:]):
        raise PrivlabelError(
            f"{name}, row {number}: {len(cells)} cells, but the header has {width}. "
            "Put quotes around a cell that holds the separator, or name the extra column."
        )
    return cells[:width] + [""] * (width - len(cells))
