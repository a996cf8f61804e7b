import json

import numpy as np
import openpyxl
import pandas as pd
import pytest

import privlabel
from privlabel import PrivlabelError
from privlabel.core.taxonomy.taxonomy_tables import read_taxonomy, vispr_taxonomy
from tests.core.dialects import read_labels
from tests.helpers import make_images

TAXONOMY = vispr_taxonomy()
WIDE = pd.DataFrame({"image": ["007", "café.jpg"], "a4_gender": [1, 0], "a59_sports": [None, 1]})
EXPECTED = {("007", "a4_gender"): 1, ("café.jpg", "a4_gender"): 0, ("café.jpg", "a59_sports"): 1}


def read(source, images=()):
    file = read_labels(source, TAXONOMY, images)
    return {(file.keys[k], TAXONOMY[a].id): file.labels.at(k, a) for k, a in np.argwhere(file.labels.dense() >= 0)}


@pytest.fixture
def read_text(tmp_path):
    def write_and_read(text, name="labels.csv", images=()):
        (tmp_path / name).write_text(text, encoding="utf-8")
        return read(tmp_path / name, images)

    return write_and_read


WRITERS = {
    "index.csv": lambda path: WIDE.to_csv(path),
    "comma.csv": lambda path: WIDE.to_csv(path, sep=";", decimal=",", index=False),
    "a.tsv": lambda path: WIDE.to_csv(path, sep="\t", index=False, encoding="utf-16-le"),
    "long.csv": lambda path: WIDE.melt("image", var_name="attribute", value_name="label").to_csv(path, index=False),
    "a.xlsx": lambda path: WIDE.to_excel(path, startrow=2, startcol=1),
    "a.parquet": lambda path: WIDE.set_index("image").to_parquet(path),
    "parquet-named.csv": lambda path: WIDE.to_parquet(path),
    "a.jsonl": lambda path: WIDE.to_json(path, orient="records", lines=True),
    **{f"{o}.json": lambda path, o=o: WIDE.to_json(path, orient=o) for o in ("records", "columns", "split", "table")},
    "by-image.json": lambda path: WIDE.set_index("image").to_json(path, orient="index"),
    "by-attribute.json": lambda path: WIDE.set_index("image").to_json(path),
}


@pytest.mark.parametrize("name", WRITERS)
def test_every_format_gives_the_same_labels(tmp_path, name):
    WRITERS[name](tmp_path / name)
    assert read(tmp_path / name) == EXPECTED


def test_dataframes():
    assert read(WIDE) == read(WIDE.set_index("image")) == read(WIDE.set_index("image").rename_axis(None)) == EXPECTED


@pytest.mark.parametrize(
    "listed",
    [
        "a4_gender|Sports",
        '"a4_gender, a59_sports"',
        "Gender;sports",
        "['a4_gender' 'a59_sports']",
        "a4_gender a59_sports",
    ],
)
def test_a_list_makes_the_rest_absent(read_text, listed):
    labels = read_text(f"id,labels\nx,{listed}\ny,a0_safe\n")
    assert len(labels) == 2 * 67
    assert [cell for cell, label in labels.items() if label] == [("x", "a4_gender"), ("x", "a59_sports")]


def test_an_empty_list_is_unknown_only_where_the_file_can_say_nothing_here(read_text):
    assert read_text("image,labels\nx,a4_gender\ny,\n")["y", "a4_gender"] == 0
    rows = [{"image": "x", "labels": []}, {"image": "y", "labels": None}]
    assert {image for image, _ in read_text(json.dumps(rows), "l.json")} == {"x"}


def test_a_list_that_nobody_has_filled_in_is_passed_over_in_a_folder(tmp_path, study):
    folder = make_images(tmp_path / "photos", "train/a.jpg", "train/b.jpg", "test/c.jpg")
    (folder / "train.csv").write_text("image,labels\na.jpg,cat|dog\nb.jpg,dog\n")
    (folder / "test.csv").write_text("image,labels\nc.jpg,\n")
    privlabel.import_images(folder, study=study)
    privlabel.import_labels(folder, study=study)
    assert set(privlabel.export("labels", study=study).dropna()["image"]) == {"a.jpg", "b.jpg"}


def test_safe_beside_a_private_label_is_ignored(read_text, said):
    labels = read_text("image,a0_safe,a4_gender\nx,1,\ny,1,1\n")
    assert labels["x", "a31_passport"] == 0
    assert [cell for cell in labels if cell[0] == "y"] == [("y", "a4_gender")]
    assert "row 3" in said.text


def test_other_columns_are_skipped_with_a_hint(read_text, said):
    assert read_text("image,notes,a4_gender,a59_sport\nx,blurry,1,1\n") == {("x", "a4_gender"): 1}
    assert "'notes'" in said.text
    assert "Did you mean 'a59_sports'" in said.text


def test_labels_on_two_sheets_are_not_half_read(tmp_path):
    with pd.ExcelWriter(tmp_path / "l.xlsx") as book:
        for name in ("train", "test"):
            pd.DataFrame({"image": [name], "Gender": 1}).to_excel(book, sheet_name=name, index=False)
    with pytest.raises(PrivlabelError, match="could be the table: train, test"):
        read_labels(tmp_path / "l.xlsx", TAXONOMY)


def test_xlsx_takes_the_sheet_with_labels_and_the_zeros_it_shows(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["Read me", "first"])
    sheet = book.create_sheet("Labels")
    sheet.append(["image", "Gender"])
    sheet.append([7, True])
    sheet["A2"].number_format = "000"
    book.save(tmp_path / "l.xlsx")
    assert read(tmp_path / "l.xlsx") == {("007", "a4_gender"): 1}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("image,a4_gender\nx,1\ny,0\nx,0\n", "rows 2 and 4 contradict each other about a4_gender of 'x'"),
        ("image,a4_gender,Gender\nx,1,0\n", "two cells of row 2 contradict"),
        ("Title\n\nimage,a4_gender\nx,maybe\n", "row 4: 'maybe' in column 'a4_gender' is not a label"),
        ("image,attribute,label\nx,a4_gendr,1\n", "row 2.*Did you mean 'a4_gender'"),
        ("image,labels\nx,Gender|Sprots\n", "lists 'Sprots'.*Did you mean 'Sports'"),
        ("image,a4_gender\n,1\n", "row 2.*names no image"),
        ("image,a4_gender\nx,1,0\n", "row 2: 3 cells, but the header has 2"),
        ('image,a4_gender\n"x,1\ny,0\n', "row 2: a quote is never closed"),
        ('image,a4_gender,notes\nx,1,"blurry\ny,0,\nz,0,5" wide\n', "row 2: a quote is never closed"),
        ("image,colour\nx,1\n", "no column of labels"),
        ("a59_sports,a4_gender\n0,1\n", "no column 'image'"),
        ("2017_1,a4_gender\n2017_2,a4_gender\n", "Add a header"),
        ('image,a4_gender,notes\nx,1,"blurry\ny,0,\nz,0,5"\n', "row 2: a quote runs on"),
        ('image,a4_gender,notes\n\nx.jpg,1,"\ny.jpg,0,"\n', "row 3: a quote runs on"),
        ("image,label\nx,Gender\ny,Sports\nx,Sports\n", "rows 2 and 4 contradict.*--column labels="),
        ("image,a4_gender\nx,\n", "every cell is empty"),
        ("image,a4_gender\n", "no rows"),
        ("", "is empty"),
        ('{"image": "x", "a4_gender": 1}\n{"image": oops}', "line 2"),
        ('{"x": {"a4_gender": 1}, "x": {"a4_gender": 0}}', "appears twice"),
        ("[{" + '"a":[' * 100_000, "nested over|line 1"),
        ("PK\x03\x04 cut short", "Cannot read"),
    ],
    ids=lambda value: value[:30],
)
def test_faults_are_named(read_text, text, message):
    with pytest.raises(PrivlabelError, match=message):
        read_text(text)


@pytest.mark.parametrize("header", ["", "Bild,Art\n", "Round two,final\nBild,Art\n"])
def test_a_first_row_without_its_image_is_not_the_header(read_text, header):
    labels = read_text(f"{header}lost,Sports\nb,Gender\nc,Sports\n", images=["b.jpg", "c.jpg"])
    assert [cell for cell, label in labels.items() if label] == [
        ("lost", "a59_sports"),
        ("b", "a4_gender"),
        ("c", "a59_sports"),
    ]


def test_two_spellings_of_one_image_must_agree(read_text):
    assert read_text("image,a4_gender\nx,1\nx.jpg,1\n", images=["x.jpg"]) == {("x", "a4_gender"): 1}
    with pytest.raises(PrivlabelError, match="contradict"):
        read_text("image,a4_gender\nx,1\nx.jpg,0\n", images=["x.jpg"])


def test_a_row_of_words_is_not_taken_for_the_header(read_text):
    assert read_text("image,kind,a4_gender\nx,photo,present\n") == {("x", "a4_gender"): 1}
    assert {image for image, _ in read_text("Bild,Art\nx,Gender\ny,Sports\n")} == {"x", "y"}
    assert read_text(",a4_gender\nx,present\n") == {("x", "a4_gender"): 1}


def test_a_formula_that_was_never_computed_is_text(tmp_path):
    pd.DataFrame({"image": ["=1+1"], "a4_gender": [1]}).to_excel(tmp_path / "l.xlsx")
    assert read(tmp_path / "l.xlsx") == {("=1+1", "a4_gender"): 1}
    pd.DataFrame({"image": ["x"], "a4_gender": [1], "a59_sports": ["=C2"]}).to_excel(tmp_path / "l.xlsx")
    with pytest.raises(PrivlabelError, match="'=C2' in column 'a59_sports' is not a label"):
        read(tmp_path / "l.xlsx")


@pytest.mark.parametrize(
    "ids",
    [[b"2017001"], [{"bytes": None, "path": "2017001"}], pd.Categorical([2017001.0]), np.float32([2017001])],
    ids=["bytes", "hub image", "category", "float32"],
)
def test_ids_of_any_dtype(ids):
    assert read(pd.DataFrame({"image": ids, "a4_gender": 1})) == {("2017001", "a4_gender"): 1}


def test_lists_that_are_stored_as_categories():
    labels = read(pd.DataFrame({"image": ["x"], "labels": pd.Categorical(["Gender|Sports"])}))
    assert [cell for cell, label in labels.items() if label] == [("x", "a4_gender"), ("x", "a59_sports")]


def test_own_attributes_may_be_called_photo_or_split():
    own = read_taxonomy(pd.DataFrame({"id": ["photo", "split", "passport"], "question": "Is it?"}))
    file = read_labels(pd.DataFrame({"id": ["x"], "photo": 1, "split": 0}).set_index("id", drop=False), own)
    assert (file.keys, file.labels.dense().tolist(), file.splits) == (["x"], [[1, 0, -1]], {})
