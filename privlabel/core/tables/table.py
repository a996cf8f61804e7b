"""A table as read from a user: every cell is text, and every row knows where it came from."""

import re
import unicodedata
from array import array
from collections.abc import Callable, Collection, Container, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import chain, dropwhile, islice
from typing import Any, TypeVar

import numpy as np
import pandas as pd
import pyarrow
from numpy.typing import NDArray

from privlabel.core.errors import PrivlabelError, did_you_mean
from privlabel.core.images.keys import has_image_suffix, loosest_form
from privlabel.core.messages import log
from privlabel.core.tables.limits import MAX_COLUMNS, check_shape
from privlabel.core.wording import quoted, some

HEADER_SEARCH_ROWS = 30
_CELLS_PER_BATCH = 200_000
_TEXTS_TO_TELL = 500_000

NumberedRow = tuple[int, list[str]]
Scalar = TypeVar("Scalar", bound=np.generic)


def fold(name: str) -> str:
    """A name without its case, spacing and punctuation: 'Face (Complete)' is 'face_complete'."""
    text = unicodedata.normalize("NFKC", name).casefold()
    # Many scripts write their vowels as marks, which are not alphanumeric and yet tell names apart.
    kept = (c if c.isalnum() or unicodedata.category(c).startswith("M") else " " for c in text)
    return "_".join("".join(kept).split())


@dataclass(frozen=True)
class Expected:
    """Folded names that a header may hold, by which it is told from a title above it."""

    roles: Collection[str]
    others: Collection[str] = ()
    texts: Collection[str] = ()
    """Those that must hold plain text, and no JSON object."""
    images: Container[str] | None = None
    """For a table with an image in each row, the known ones' `loosest_form`. Its header can be unfamiliar, or none."""

    def is_data(self, cells: Sequence[str]) -> bool:
        """Whether this is a row about an image, and so neither a title nor the header."""
        if self.images is None or len(cells) < 2:
            return False
        if any(
            has_image_suffix(cell.strip()) or has_image_suffix(cell.partition("?")[0]) for cell in cells[:MAX_COLUMNS]
        ):
            return True
        return loosest_form(cells[0].strip()) in self.images and not self.score(cells)[0]

    def score(self, cells: Sequence[str]) -> tuple[int, int, bool]:
        names = {fold(cell[:200]) for cell in cells[:MAX_COLUMNS]}
        roles = sum(name in self.roles for name in names)
        others = sum(name in self.others for name in names)
        # A lone cell is a title, even one that reads "Labels".
        return (roles, others, True) if len(names - {""}) > 1 or others else (0, 0, False)


@dataclass(frozen=True)
class Table:
    """`cells` is indexed by the row numbers that an editor shows. Empty cells are ''. A column can be categorical."""

    name: str
    cells: pd.DataFrame
    integers: frozenset[str] = frozenset()
    """The columns that the source typed as whole numbers, for output that must repeat them."""
    classes: Mapping[str, list[str]] = field(default_factory=dict)
    """The values that a column's type allows, in their order, where the source declares them."""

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

    def texts(self, *names: str) -> list[str]:
        """The cells of an optional column, which are all empty if the table lacks it."""
        column = self.find(*names)
        return self.cells[column].tolist() if column else [""] * len(self.cells)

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


def table_from_rows(name: str, rows: Iterator[NumberedRow], expected: Expected, *, length: int = 0) -> Table:
    """Find the header among the first rows, and build the table from the rows below it.

    `length` is the number of rows, if that is known beforehand.
    """
    filled = (row for row in rows if any(row[1]))
    head = list(islice(filled, HEADER_SEARCH_ROWS))
    if not head:
        raise PrivlabelError(f"{name} is empty. It needs a header and at least one row.")
    start = _header_position([cells for _, cells in head], expected)
    if start < 0:  # Without a header, rows can be of any length.
        head += filled
        header = [""] * max(len(cells) for _, cells in head)
    else:
        header = _header(name, head, start, expected)
    check_shape(name, rows=length - head[max(start, 0)][0], columns=len(header))

    numbers = array("q")
    chunks: list[list[pyarrow.Array]] = [[] for _ in header]
    body = chain(head[start + 1 :], filled)
    width = len(header)
    while True:
        # One flat list: a list per row would keep the garbage collector busy for half of the time.
        texts: list[str] = []
        for row in islice(body, _CELLS_PER_BATCH // width):
            numbers.append(row[0])
            texts += row[1] if len(row[1]) == width else _fit(name, row, width)
        if not texts:
            break
        check_shape(name, rows=len(numbers), columns=width)
        for position, column in enumerate(chunks):
            column.append(pyarrow.array(texts[position::width], pyarrow.large_string()).dictionary_encode())
    return tidy(name, header, (_joined(chunks.pop(0)) for _ in header), np.asarray(numbers))


def _joined(chunks: list[pyarrow.Array]) -> "pd.Series[str]":
    """Texts that repeat are never spelt out, which for millions of votes would take gigabytes."""
    if 4 * sum(len(chunk.dictionary) for chunk in chunks) < sum(map(len, chunks)):
        repeating: pd.Series[str] = pyarrow.chunked_array(chunks).to_pandas()
        return repeating
    unpacked = [chunks.pop(0).dictionary_decode() for _ in range(len(chunks))]
    return pd.Series(pyarrow.chunked_array(unpacked, pyarrow.large_string()), dtype="str")


def _header_position(head: list[list[str]], expected: Expected) -> int:
    """-1 if the table starts with its data."""
    scores = [expected.score(cells) for cells in head]
    naming = [row for row, score in enumerate(scores) if score[1]]
    if expected.images is not None and (len(naming) > 1 or naming == [len(head) - 1]):
        # Attributes in several rows are those rows' classes, and no sign of a header.
        scores = [(roles, 0, is_wide) for roles, _, is_wide in scores]
    is_data = [expected.is_data(cells) for cells in head]
    first = next((row for row in range(len(head)) if is_data[row] and 2 * sum(is_data[row:]) > len(head) - row), None)
    if first is None:
        return max(range(len(head)), key=scores.__getitem__)
    # A row whose image is missing shows itself by the values that it shares with the rows below.
    while first and not scores[first - 1][0] and _recurs(head[first - 1], head[first:]):
        first -= 1
    # pandas writes ",label" above an index of images. Of rows that fit equally, the earlier are titles.
    above = [row for row in range(first) if scores[row][2] or (len(head[row]) == 2 and not head[row][0])]
    return max(above, key=lambda row: (scores[row], row), default=-1)


def _recurs(row: list[str], below: list[list[str]]) -> bool:
    """Whether most of its cells after the first are found again in their columns."""
    alike = [other for other in below if len(other) == len(row)]
    found = [any(other[column] == row[column] for other in alike) for column in range(1, len(row))]
    return bool(row[0]) and 2 * sum(found) > len(found)


def _header(name: str, head: list[NumberedRow], start: int, expected: Expected) -> list[str]:
    header, below = head[start][1], [cells for _, cells in head[start + 1 :]]
    if lost := [str(number) for number, cells in head[:start] if sum(map(bool, cells)) >= max(2, len(header))]:
        log.warning("%s: took row %d for the header, and skipped row %s above it.", name, head[start][0], some(lost))
    titles = list(dropwhile(lambda title: not title.strip(), header[::-1]))[::-1]
    # R and CelebA give the column of images no title.
    untitled = all(expected.is_data([cells[0], ""]) and "".join(cells[len(titles) :]).strip() for cells in below)
    return ["", *titles] if below and untitled and not expected.score(header)[0] else header


def tidy(name: str, header: Sequence[str], cells: "Iterable[pd.Series[str]]", numbers: NDArray[np.int64]) -> Table:
    """Give the text of each column one spelling, and drop empty rows and nameless empty columns."""
    columns: dict[str, pd.Series[str]] = {}
    filled = np.zeros(len(numbers), bool)
    for position, (given, texts) in enumerate(zip(header, cells, strict=True)):
        title, column = unicodedata.normalize("NFC", given).strip(), _one_spelling(texts)
        filled |= (column != "").to_numpy()
        if not title or re.fullmatch(r"Unnamed: \d+", title):
            if (column == "").all():
                continue
            title = f"(unnamed {position + 1})"
        if title in columns:
            raise PrivlabelError(f"{name} has two columns named {title!r}. Remove or rename one.")
        columns[title] = column.reset_index(drop=True)
    if not filled.any():
        raise PrivlabelError(f"{name} has no rows below its header. Check that it is the right file.")
    frame = pd.DataFrame(columns, copy=False).set_axis(pd.Index(numbers))
    return Table(name, frame if filled.all() else frame[filled])


def _one_spelling(texts: "pd.Series[str]") -> "pd.Series[Any]":
    """Whatever system saved it: trimmed, with composed accents and plain line ends."""
    if _are_mostly_distinct(texts):
        return _spelt(texts)
    codes, found = pd.factorize(texts, use_na_sentinel=False)
    distinct = _spelt(pd.Series(found, dtype="str"))
    # Millions of votes repeat a few names, which as categories take a tenth of the memory.
    column = distinct.astype("category") if 4 * len(distinct) < len(texts) else distinct
    return pd.Series(column.array.take(codes), copy=False)


def _are_mostly_distinct(texts: "pd.Series[str]") -> bool:
    """As millions of probabilities are, whose index would take several times their own memory."""
    if len(texts) < 2 * _TEXTS_TO_TELL or isinstance(texts.dtype, pd.CategoricalDtype):
        return False
    return texts.head(_TEXTS_TO_TELL).nunique() > 0.8 * _TEXTS_TO_TELL


def _spelt(texts: "pd.Series[str]") -> "pd.Series[str]":
    distinct = texts.fillna("").str.strip()
    if distinct.str.contains("\r", regex=False).any():
        distinct = distinct.str.replace("\r\n?", "\n", regex=True)
    if not distinct.str.isascii().all():
        distinct = distinct.map(partial(unicodedata.normalize, "NFC"))
    return distinct


def warn_of_skipped(table: Table, used: Collection[str | None], known: Collection[str]) -> None:
    for column in table.columns:
        if column not in used and not is_row_counter(table, column):
            log.warning("%s: skipped the column %r.%s", table.name, column, did_you_mean(column, known))


def is_row_counter(table: Table, column: str) -> bool:
    """Whether this is the index that pandas or R writes in front of the data."""
    return column.startswith("(unnamed") and bool(table.cells[column].str.fullmatch(r"\d+").all())


def _fit(name: str, row: NumberedRow, width: int) -> list[str]:
    number, cells = row
    if any(cell.strip() for cell in cells[width:]):
        raise PrivlabelError(
            f"{name}, row {number}: {len(cells)} cells, but the header has {width}. "
            "Put quotes around a cell that holds the separator, or name the extra column."
        )
    return cells[:width] + [""] * (width - len(cells))
