import numpy as np
import openpyxl
import pandas as pd
import pytest

from privlabel import PrivlabelError
from privlabel.core.system.files import replacing
from privlabel.core.tables import csv_text, text_files
from privlabel.core.tables.read import read_table
from privlabel.core.tables.table import Expected
from privlabel.core.tables.write import write_table

TEXTS = ["=cmd()", "-1", "@x", "'=quoted", "'plain", "007", "写真"]
FRAME = pd.DataFrame({"image": pd.Categorical(TEXTS), "p": -0.123456789012345})


@pytest.mark.parametrize("suffix", ["csv", "tsv", "json", "jsonl", "parquet", "xlsx"])
def test_text_and_numbers_read_back(tmp_path, suffix):
    write_table(FRAME, tmp_path / f"t.{suffix}")
    cells = read_table(tmp_path / f"t.{suffix}", Expected({"image"})).cells
    assert cells["image"].tolist() == TEXTS
    assert set(cells["p"]) == {"-0.123456789012345"}


def test_no_text_becomes_a_formula(tmp_path):
    write_table(FRAME, tmp_path / "t.csv")
    write_table(FRAME, tmp_path / "t.xlsx")
    assert (tmp_path / "t.csv").read_text().splitlines()[1] == "'=cmd(),-0.123456789012345"
    assert {cell.data_type for cell in openpyxl.load_workbook(tmp_path / "t.xlsx").active["A"]} == {"s"}


def test_a_table_too_long_for_a_sheet_is_refused(tmp_path):
    with pytest.raises(PrivlabelError, match="a sheet holds"):
        write_table(pd.DataFrame({"n": range(1 << 20)}), tmp_path / "t.xlsx")
    assert not list(tmp_path.iterdir())


def test_a_failed_write_leaves_the_old_file(tmp_path):
    def fill_the_disk():
        with replacing(tmp_path / "t.csv") as scratch:
            scratch.write_text("half")
            raise OSError(28, "No space left on device")

    (tmp_path / "t.csv").write_text("old")
    with pytest.raises(PrivlabelError, match="No space left"):
        fill_the_disk()
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


def test_a_long_table_has_the_same_text_as_a_short_one(tmp_path, monkeypatch):
    random = np.random.default_rng(0)
    numbers = [
        *random.normal(size=396) * 10.0 ** random.integers(-12, 20, 396),
        1e-5,
        1e-6,
        1e-9,
        2e-10,
        0.0,
        -0.0,
        1.0,
        1e-4,
        np.nan,
        np.inf,
    ]
    texts = pd.Series(np.resize(["a,b", 'say "x"', "two\nlines", "a\tb", "=1", " é", "", None], 406), dtype="str")
    counts = pd.array([*range(405), None], "Int16")
    frame = pd.DataFrame({"p": numbers, "text": texts, "kind": texts.astype("category"), "n,": counts, "m": -1})
    for suffix in ("csv", "tsv"):
        for name, rows in (("short", 1000), ("long", 100)):
            monkeypatch.setattr(csv_text, "_ROWS_AT_ONCE", rows)
            write_table(frame, tmp_path / f"{name}.{suffix}")
        assert (tmp_path / f"long.{suffix}").read_bytes() == (tmp_path / f"short.{suffix}").read_bytes()


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252", "utf-16"])
def test_an_accent_far_down_a_long_file_decides_its_encoding(tmp_path, monkeypatch, encoding):
    monkeypatch.setattr(text_files, "_BLOCK", 256)
    text = "image,label\n" + "photo.jpg,cat\n" * 200 + "café.jpg,cat\n" + "photo.jpg,dog\n" * 50
    (tmp_path / "labels.csv").write_bytes(text.encode(encoding))
    assert text_files.read_text(tmp_path / "labels.csv") == text
