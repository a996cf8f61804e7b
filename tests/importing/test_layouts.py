from pathlib import Path

import pytest

from privlabel import PrivlabelError
from privlabel.core.taxonomy.taxonomy_tables import vispr_taxonomy
from privlabel.importing.image_folders import scan_folder
from privlabel.importing.labels import formats
from privlabel.importing.labels.candidate import Setting
from privlabel.importing.labels.reading import labels_in_folder
from tests.importing.layouts import CLASSES, LAYOUTS, SPLIT, write_layout


def touch(folder, *paths):
    for path in paths:
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        (folder / path).touch()
    return folder


def found_in(folder):
    images = scan_folder(folder)
    setting = Setting(vispr_taxonomy(), True, {path: images.root / path for path in images.paths})
    return labels_in_folder(folder, images.others, setting)


@pytest.mark.parametrize("name", LAYOUTS)
def test_each_layout_is_found_and_read(tmp_path, name):
    expected = write_layout(name, tmp_path, touch)
    labels = found_in(tmp_path)
    read = {
        (Path(key).stem, attribute.replace("_", " ")): value
        for file in labels.files
        for key, row in zip(file.keys, file.labels.dense().tolist(), strict=True)
        for attribute, value in zip(labels.taxonomy.ids, row, strict=True)
    }
    assert read == {(image, name): int(name in own) for image, own in expected.items() for name in CLASSES}


NEW_FORMAT = """
from privlabel.importing.labels.statements import Record

NAME, SUFFIXES = "arrows", (".arrows",)

def read(source):
    if source.path.suffix in SUFFIXES:
        pairs = (line.split(" -> ") for line in source.path.read_text().splitlines())
        return source.statements(Record(image, {"": [name]}) for image, name in pairs)
"""


def test_a_new_format_is_one_module(tmp_path, monkeypatch):
    (tmp_path / "with_arrows.py").write_text(NEW_FORMAT)
    monkeypatch.setattr(formats, "__path__", [*formats.__path__, str(tmp_path)])
    monkeypatch.setattr(formats, "_formats", formats._formats.__wrapped__)
    photos = touch(tmp_path / "photos", "a.jpg", "b.jpg")
    (photos / "truth.arrows").write_text("a.jpg -> dog\nb.jpg -> cat\n")
    assert found_in(photos).files[0].labels.dense().tolist() == [[0, 1], [1, 0]]


@pytest.mark.parametrize("name", ["voc", "vertex csv"])
def test_splits_that_no_folder_gives(tmp_path, name):
    write_layout(name, tmp_path, touch)
    splits = {Path(key).stem: split for key, split in found_in(tmp_path).files[0].splits.items()}
    assert splits == (SPLIT if name == "voc" else dict.fromkeys(SPLIT, "training"))


@pytest.mark.parametrize(
    "paths",
    [
        ["2021/a.jpg", "2022-03 Rome/b.jpg"],
        ["train/a.jpg", "test/b.jpg"],
        ["a.jpg", "work/b.jpg", "trip/c.jpg"],
        ["DCIM/100APPLE/a.jpg", "DCIM/101APPLE/b.jpg"],
    ],
)
def test_albums_and_splits_are_no_classes(tmp_path, paths):
    assert found_in(touch(tmp_path, *paths)) is None


def test_a_train_among_vehicles_is_a_class(tmp_path):
    assert found_in(touch(tmp_path, "bus/a.jpg", "train/b.jpg")).taxonomy.ids == ["bus", "train"]


def test_no_other_table_stands_in_for_the_labels(tmp_path):
    touch(tmp_path, "a.jpg", "b.jpg")
    (tmp_path / "truth.csv").write_text("image,label\na.jpg,dog\nb.jpg,cat\n")
    (tmp_path / "people.csv").write_text("image,label,annotator\na.jpg,dog,1\na.jpg,dog,2\n")
    (tmp_path / "labels.csv").write_text("image,label\na.jpg,cat\nb.jpg,dog\n")
    labels, people = found_in(tmp_path).files
    assert labels.labels.dense().tolist() == [[1, 0], [0, 1]]
    assert (people.labels.dense().max(), people.annotations.names) == (-1, ["1", "2"])
    (tmp_path / "labels.csv").write_text('image,label\n"a.jpg,cat\n')
    with pytest.raises(PrivlabelError, match=r"labels\.csv, row 2"):
        found_in(tmp_path)
    (tmp_path / "labels.csv").unlink()
    (tmp_path / "people.csv").write_text("image,label\na.jpg,cat\n")
    with pytest.raises(PrivlabelError, match="Choose one with --labels"):
        found_in(tmp_path)


@pytest.mark.parametrize(
    "other", ["image,cat,dog\na.jpg,1,0\nb.jpg,0,1\nc.jpg,0,0\n", "image,cat,dog,owl\na.jpg,1,0,0\nb.jpg,0,1,0\n"]
)
def test_of_two_files_with_the_same_marks_the_one_that_covers_more_is_read(tmp_path, other):
    touch(tmp_path, "a.jpg", "b.jpg", "c.jpg")
    (tmp_path / "first.csv").write_text("image,cat,dog\na.jpg,1,0\nb.jpg,0,1\n")
    (tmp_path / "second.csv").write_text(other)
    assert [file.path.name for file in found_in(tmp_path).files] == ["second.csv"]


@pytest.mark.parametrize(
    ("layout", "path", "text", "message"),
    [
        ("yolo", "labels/val/c.txt", "7 0.1 0.1 0.1 0.1", "class 7"),
        ("yolo", "labels/val/c.txt", "1 0.1 0.1 0.1 0.1\ncat", r"c\.txt, row 2"),
        ("voc", "Annotations/a.xml", "<annotation><object>", r"a\.xml"),
        (
            "labelbox",
            "export.ndjson",
            '{"data_row": {"external_id": "a.jpg"}, "projects": {"p": {}}}',
            "lacks 'labels'",
        ),
    ],
)
def test_a_damaged_file_is_named(tmp_path, layout, path, text, message):
    write_layout(layout, tmp_path, touch)
    (tmp_path / path).write_text(text)
    with pytest.raises(PrivlabelError, match=message):
        found_in(tmp_path)
