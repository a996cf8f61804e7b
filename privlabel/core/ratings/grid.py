"""A value for each image and attribute, in which equal rows are kept once.

A million images with one of a thousand classes each have only a thousand different rows of labels. So a rule that is
about one row at a time is written for plain arrays, and the functions here apply it to each different row once.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse

from privlabel.core import blockwise
from privlabel.core.tables.limits import check_grid

T = TypeVar("T", bound=np.generic)
_Positions = NDArray[np.intp]
_CELLS_AT_ONCE = 1 << 20


@dataclass(frozen=True, eq=False)
class Grid(Generic[T]):
    lines: NDArray[T]
    """(lines, attributes). Some may be of no row."""
    line_of: _Positions
    """(rows,)."""

    @staticmethod
    def of(array: NDArray[T]) -> "Grid[T]":
        """With a line for each row, and no copy."""
        return Grid(array, np.arange(len(array)))

    @staticmethod
    def full(shape: tuple[int, int], value: T) -> "Grid[T]":
        return Grid(np.full((1, shape[1]), value), np.zeros(shape[0], np.intp))

    @staticmethod
    def of_rows(rows: Mapping[int, NDArray[T]], shape: tuple[int, int], elsewhere: T) -> "Grid[T]":
        line_of = np.zeros(shape[0], np.intp)
        line_of[list(rows)] = np.arange(1, len(rows) + 1)
        return Grid(np.array([np.full(shape[1], elsewhere), *rows.values()]), line_of)

    @staticmethod
    def marking(rows: _Positions, attributes: _Positions, shape: tuple[int, int]) -> "Grid[np.bool_]":
        """True in these cells."""
        line_of = alike_by_entries(rows, attributes, shape[0])
        lines = np.zeros((line_of.max(initial=-1) + 1, shape[1]), np.bool_)
        lines[line_of[rows], attributes] = True
        return Grid(lines, line_of)

    def __len__(self) -> int:
        return len(self.line_of)

    @property
    def shape(self) -> tuple[int, int]:
        return len(self), self.lines.shape[1]

    def dense(self) -> NDArray[T]:
        """(rows, attributes), not to be written to. Past the limit for such an array, it is refused."""
        if len(self) == len(self.lines) and (self.line_of == np.arange(len(self))).all():
            return self.lines
        check_grid(*self.shape)
        return self.lines[self.line_of]

    def at(self, rows: Any, attributes: Any = slice(None)) -> NDArray[T]:
        """As `dense()[rows, attributes]`."""
        return np.asarray(self.lines[self.line_of[rows], attributes])

    def nonzero(self) -> tuple[_Positions, _Positions]:
        """As `np.nonzero(dense())`."""
        cells = sparse.csr_array(self.lines != 0)[self.line_of]
        return np.repeat(np.arange(len(self)), np.diff(cells.indptr)), cells.indices.astype(np.intp)

    def with_rows(self, rows: Any) -> "Grid[T]":
        return Grid(self.lines, self.line_of[rows])

    def with_rows_or(self, rows: _Positions, missing: T) -> "Grid[T]":
        """`missing` fills those that are -1."""
        lines = np.vstack([self.lines, np.full((1, self.shape[1]), missing)])
        return Grid(lines, np.append(self.line_of, len(self.lines))[rows])

    def placed(self, places: _Positions | Sequence[int], rows: int, elsewhere: T) -> "Grid[T]":
        """With its own rows at these places among more."""
        own = np.full(rows, -1, np.intp)
        own[places] = np.arange(len(self))
        return self.with_rows_or(own, elsewhere)

    def with_columns(self, attributes: Sequence[int]) -> "Grid[T]":
        return Grid(self.lines[:, attributes], self.line_of)


def alike_by_entries(rows: _Positions, entries: _Positions, count: int) -> _Positions:
    """(count,): equal for rows without any of these entries, and for rows with one and the same. Others stand alone."""
    kinds = np.full(count, -1, np.intp)
    kinds[rows] = entries
    several = np.flatnonzero(np.bincount(rows, minlength=count) > 1)
    kinds[several] = -2 - several
    return pd.factorize(kinds)[0]


def alike_in_all(numberings: Sequence[_Positions]) -> tuple[_Positions, _Positions]:
    """A number for each row, equal where it is in each of these; and a row that has each number."""
    joint = np.zeros(len(numberings[0]), np.intp)
    for numbers in numberings:
        joint = pd.factorize(joint * (numbers.max(initial=0) + 1) + numbers)[0]
    examples = np.empty(joint.max(initial=-1) + 1, np.intp)
    examples[joint] = np.arange(len(joint))
    return joint, examples


def _in_blocks(grids: Sequence[Grid[Any]]) -> tuple[_Positions, Iterator[list[NDArray[Any]]]]:
    """Each row's position among the combinations of lines that occur, and copies of those, some at a time."""
    joint, examples = alike_in_all([grid.line_of for grid in grids])
    size = _CELLS_AT_ONCE // max(1, *(grid.shape[1] for grid in grids))
    return joint, ([grid.at(examples[part]) for grid in grids] for part in blockwise.blocks(len(examples), size))


def combine_several(rule: Callable[..., Sequence[NDArray[Any]]], *grids: Grid[Any]) -> list[Grid[Any]]:
    """`rule` takes the same rows of each grid, which it may write to, and returns those of each result."""
    joint, blocks = _in_blocks(grids)
    results: dict[int, _Lines] = {}
    for block in blocks:
        for number, rows in enumerate(rule(*block)):
            results.setdefault(number, _Lines(rows.dtype, rows.shape[1])).add(rows)
    return [lines.grid().with_rows(joint) for lines in results.values()]


def combine(rule: Callable[..., NDArray[T]], *grids: Grid[Any]) -> Grid[T]:
    return combine_several(lambda *block: [rule(*block)], *grids)[0]


def per_row(rule: Callable[..., Any], *grids: Grid[Any]) -> NDArray[Any]:
    """(rows,), by a rule that gives one value for each."""
    joint, blocks = _in_blocks(grids)
    return np.concatenate([rule(*block) for block in blocks])[joint]


def per_attribute(rule: Callable[..., Any], *grids: Grid[Any]) -> _Positions:
    """(attributes,): in how many rows the rule holds."""
    joint, blocks = _in_blocks(grids)
    repeats, start, total = np.bincount(joint).astype(np.float64), 0, np.zeros(1)
    for block in blocks:
        holds = rule(*block)
        total = total + repeats[start : start + len(holds)] @ holds
        start += len(holds)
    return total.astype(np.intp)


def count_cells(rule: Callable[..., Any], *grids: Grid[Any]) -> int:
    """Those in which the rule holds."""
    return int(per_row(lambda *block: np.count_nonzero(rule(*block), axis=1), *grids).sum())


class _Lines:
    """Collects rows, and keeps each different one once."""

    def __init__(self, kind: np.dtype[Any], width: int) -> None:
        self._kind, self._width = kind, width
        self._known: dict[bytes, int] = {}
        self._line_of: list[int] = []

    def add(self, rows: NDArray[Any]) -> None:
        whole = np.ascontiguousarray(rows, self._kind).view(f"V{self._kind.itemsize * self._width}")
        self._line_of += [self._known.setdefault(row, len(self._known)) for row in whole.ravel().tolist()]

    def grid(self) -> Grid[Any]:
        lines = np.frombuffer(bytearray().join(self._known), self._kind).reshape(-1, self._width)
        return Grid(lines, np.array(self._line_of, np.intp))
