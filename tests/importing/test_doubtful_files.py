"""Files that were once taken for something else: a table of facts about images, and a table in a Markdown fence."""

import pandas as pd
import pytest

from privlabel import PrivlabelError
from privlabel.core.tables.read import read_table
from privlabel.core.tables.table import Expected
from tests.importing.test_datasets import FLAT, read, said_of

PHOTOS = {"a.jpg": "", "b.jpg": ""}
LABELS = {"a": "cat -dog", "b": "-cat dog"}


def pets(title):
    return f"image,{title}\na.jpg,cat\nb.jpg,dog\n"


def sites(title):
    return f"image,{title}\na.jpg,arm\nb.jpg,leg\n"


@pytest.mark.parametrize(
    "files",
    [
        PHOTOS | {"metadata.csv": sites("site"), "train.csv": pets("label")},
        PHOTOS | {"metadata.csv": "image,flash\na.jpg,1\nb.jpg,0\n", "train.csv": pets("target")},
        PHOTOS | {"metadata.csv": sites("site"), "train.csv": "image,cat,dog\na.jpg,1,0\nb.jpg,0,1\n"},
        FLAT | {"metadata.csv": sites("site"), "classes.txt": "cat\ndog"},
        PHOTOS | {"metadata.csv": pets("label"), "train.csv": sites("site")},
        PHOTOS | {"metadata.csv": pets("species"), "train.csv": pets("kind")},
        PHOTOS | {"metadata.csv": pets("species")},
        PHOTOS | {"metadata.csv": sites("label"), "labels.csv": pets("species")},
    ],
)
def test_facts_about_images_do_not_stand_in_for_their_labels(tmp_path, files):
    assert said_of(read(tmp_path, files)) == LABELS


@pytest.mark.parametrize(("of_sites", "of_pets"), [("site", "species"), ("category", "label")])
def test_where_the_titles_do_not_tell_the_user_chooses(tmp_path, of_sites, of_pets):
    with pytest.raises(PrivlabelError, match=r"several label files.*Choose one with --labels"):
        read(tmp_path, PHOTOS | {"metadata.csv": sites(of_sites), "train.csv": pets(of_pets)})


@pytest.mark.parametrize("ending", ["\n", "\r\n"])
@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("t.csv", "```csv\nid,name\nkey,Key\n```\n"),
        ("t.csv", "\n```\nsep=;\nid;name\nkey;Key\n```"),
        ("t.csv", "```csv,\nid,name\nkey,Key\n```,\n"),
        ("t.tsv", "~~~ tsv\nid\tname\nkey\tKey\n~~~\n"),
        ("t.json", '```json\n[{"id": "key", "name": "Key"}]\n```\n'),
    ],
)
def test_a_markdown_fence_is_no_row(tmp_path, name, text, ending):
    (tmp_path / name).write_text(text, newline=ending)
    assert read_table(tmp_path / name, Expected({"id", "name"})).cells.to_dict("records") == [
        {"id": "key", "name": "Key"}
    ]


def test_a_fence_within_a_cell_stays(tmp_path):
    rows = pd.DataFrame({"id": ["1", "2"], "response": ["Here:\n```\n555 0100\n```", "```"]})
    rows.to_csv(tmp_path / "t.csv", index=False)
    cells = read_table(tmp_path / "t.csv", Expected({"id", "response"})).cells
    assert cells["response"].tolist() == rows["response"].tolist()
