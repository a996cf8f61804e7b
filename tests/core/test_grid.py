import numpy as np
import pytest

from privlabel.core.ratings import grid
from privlabel.core.ratings.grid import Grid, combine, count_cells, per_attribute, per_row
from privlabel.core.tables.limits import GridTooLargeError


@pytest.mark.parametrize("rows", [0, 1, 200])
def test_rules_on_grids_give_what_they_give_on_arrays(rows, monkeypatch):
    monkeypatch.setattr(grid, "_CELLS_AT_ONCE", 20)
    random = np.random.default_rng(rows)
    first, second = (Grid(random.integers(-1, 2, (n, 5), np.int8), random.integers(n - 1, size=rows)) for n in (4, 9))
    arrays = first.dense().copy(), second.dense().copy()

    def larger(one, other):
        return np.maximum(one, other, out=one)

    combined = combine(larger, first, second)
    assert np.array_equal(combined.dense(), np.maximum(*arrays))
    assert len(combined.lines) == len(np.unique(combined.dense(), axis=0))
    assert np.array_equal(first.dense(), arrays[0])
    assert np.array_equal(
        per_row(lambda one, other: (one * other).sum(axis=1), first, second), np.prod(arrays, 0).sum(1)
    )
    assert np.array_equal(per_attribute(np.less, first, second), np.less(*arrays).sum(axis=0))
    assert count_cells(np.less, first, second) == np.less(*arrays).sum()
    assert np.array_equal(first.nonzero(), arrays[0].nonzero())


def test_marks_share_lines_and_stay_in_their_cells():
    rows, attributes = np.array([0, 1, 2, 2, 5]), np.array([3, 3, 3, 1, 0])
    marks = Grid.marking(rows, attributes, (6, 4))
    assert sorted(zip(*marks.nonzero(), strict=True)) == sorted(zip(rows, attributes, strict=True))
    assert len(marks.lines) == 4


def test_a_grid_too_large_for_an_array_is_counted_and_never_built():
    classes = Grid(np.eye(1000, dtype=np.int8), np.arange(200_000) % 1000)
    assert count_cells(np.logical_not, classes) == 200_000 * 999
    with pytest.raises(GridTooLargeError, match="200,000 images and 1,000 attributes"):
        classes.dense()
