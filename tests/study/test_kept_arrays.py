from dataclasses import dataclass

import numpy as np
import pytest

from privlabel.core.blockwise import nothing
from privlabel.study import kept_arrays
from privlabel.study.database import KEPT_FOLDER
from privlabel.study.kept_arrays import digest, kept
from privlabel.study.opening import open_study

GRID = np.arange(60_000.0).reshape(10_000, 3, 2)


@dataclass
class Parts:
    arrays: dict
    names: list


@pytest.fixture
def opened(tmp_path, monkeypatch):
    monkeypatch.setattr(kept_arrays, "_MAPPED_FROM_BYTES", 100)
    with open_study(tmp_path / "study", create=True) as study:
        yield study


def test_it_is_made_once_for_a_key_and_again_if_it_is_cut_short(opened):
    made, arrays = [], {"grid": GRID.T, "few": np.array([True]), "none": nothing((9, 9)), "empty": np.zeros((4, 0))}

    def ask(key):
        return kept(opened, "parts", key, lambda: made.append(key) or Parts(arrays, ["a"]), [Parts])

    found = [ask(key) for key in "aab"]
    path = opened.folder / KEPT_FOLDER / "parts"
    np.testing.assert_equal(vars(found[1]), {"arrays": arrays, "names": ["a"]})
    assert digest(found[0]) == digest(found[1]) != digest(found[2])
    assert not path.stat().st_mode & 0o077
    del found
    path.write_bytes(path.read_bytes()[:5000])
    np.testing.assert_equal(ask("b").arrays, arrays)
    assert made == ["a", "b", "b"]


@pytest.mark.parametrize(
    "index",
    [
        5,
        (5, 1, 0),
        np.s_[:, 0],
        np.s_[::-2, :1],
        [9999, 0],
        GRID[:, 0, 0] > 9,
        GRID > 9,
        ([1, 2], [0, 2]),
        np.s_[..., 1],
    ],
)
def test_an_array_on_the_disk_is_indexed_as_any_other(opened, index):
    np.testing.assert_array_equal(kept(opened, "grid", "key", lambda: GRID)[index], GRID[index], strict=True)


def test_what_is_computed_from_it_is_plain(opened):
    grid = kept(opened, "grid", "key", lambda: GRID)
    assert [type(value) for value in (grid + 1, grid.max(), grid[:2])] == [np.ndarray, np.float64, np.ndarray]


def test_where_nothing_can_be_kept_it_is_still_made(opened):
    (opened.folder / KEPT_FOLDER).touch()
    assert kept(opened, "grid", "key", lambda: GRID) is GRID


def test_what_is_remembered_ends_with_any_write_or_rollback(opened):
    reads = []

    def colour():
        return opened.remembered("colour", lambda: reads.append(1) or opened.fact("colour"))

    assert (colour(), colour(), len(reads)) == (None, None, 1)
    with open_study(opened.folder) as other:
        other.set_fact("colour", "red")
    assert colour() == "red"
    opened.db.execute("BEGIN")
    opened.set_fact("colour", "blue")
    assert colour() == "blue"
    opened.db.rollback()
    assert colour() == "red"
