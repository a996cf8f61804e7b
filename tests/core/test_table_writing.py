import openpyxl
import pandas as pd
import pytest

from privlabel import PrivlabelError
from privlabel.core.system.files import replacing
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
