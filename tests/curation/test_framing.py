import base64
import io
import re
import sys

import numpy as np
import pytest
from PIL import Image

from privlabel import PrivlabelError
from privlabel.curation.subjects import framing
from privlabel.curation.subjects.framing import choose_face
from privlabel.curation.subjects.frontal_faces import Face
from tests.curation.projects import ADA, BO, CY, Project
from tests.helpers import SAMPLE

LEFT, RIGHT, DOUBTFUL = Face(0.3, 0.5, 0.2, 200), Face(1.5, 0.5, 0.3, 90), Face(0.1, 0.8, 0.1, 40)


@pytest.mark.parametrize(
    ("faces", "answer", "chosen"),
    [
        ([DOUBTFUL, RIGHT], "", RIGHT),
        ([DOUBTFUL, RIGHT], "1", DOUBTFUL),
        ([DOUBTFUL, LEFT, RIGHT], "left", LEFT),
        ([DOUBTFUL, LEFT, RIGHT], "2", RIGHT),
        ([LEFT, RIGHT], "largest", RIGHT),
        ([LEFT, RIGHT], "none", None),
        ([RIGHT], "right", RIGHT),
        ([], "left", None),
    ],
)
def test_which_face_is_meant(faces, answer, chosen):
    assert choose_face(faces, answer, (200, 100)) == chosen


@pytest.mark.parametrize(
    ("faces", "answer", "message"),
    [([LEFT, RIGHT], "", "2 faces were"), ([LEFT, RIGHT], "3", "only 2 faces"), ([RIGHT], "left", "other half")],
)
def test_no_face_is_guessed(faces, answer, message):
    with pytest.raises(ValueError, match=message):
        choose_face(faces, answer, (200, 100))


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path / "in")


@pytest.fixture
def pairs(project, monkeypatch):
    """A wide photo has two faces: in its red left half, and in its blue right half."""
    monkeypatch.setattr(framing, "find_faces", lambda photo: [LEFT, RIGHT] if photo.width > photo.height else [])
    for name in ("one", "two", "three"):
        path = project.folder / project.photo(name)
        pixels = np.array(Image.open(path).resize((96, 48))) // 2
        pixels[:, :48, 0] = pixels[:, 48:, 2] = 255
        Image.fromarray(pixels).save(path)
    return project


def sides(project):
    means = [np.asarray(Image.open(path)).mean(axis=(0, 1)) for path in project.dataset.rglob("*.jpg")]
    return sorted("left" if red > blue else "right" for red, _, blue in means)


def shown(project):
    page = (project.private / "contact-sheet.html").read_text()
    return {name: base64.b64decode(jpeg) for jpeg, name in re.findall(r'base64,(.*?)".*?<b>(.*?)</b>', page)}


def files(project):
    return {path: path.read_bytes() for path in project.folder.glob("*/**/*") if path.is_file()}


def test_a_stop_names_every_photo_and_changes_nothing(pairs):
    pairs.write(CY).build()
    before = files(pairs)
    with pytest.raises(PrivlabelError) as error:
        pairs.write({"name": ADA, "photo": "one"}, {"name": BO, "photo": "two|three"}).build()
    assert [line.partition("subjects.csv, ")[2] for line in str(error.value).splitlines()[1:4]] == [
        "row 2: 'Ada Quill' in one.png: 2 faces were found. Write `left` or `right`.",
        "row 3: 'Bo Fenwick' in two.png: 2 faces were found. Write `two.png: left` or `two.png: right`.",
        "row 3: 'Bo Fenwick' in three.png: 2 faces were found. Write `three.png: left` or `three.png: right`.",
    ]
    after = files(pairs)
    assert after.pop(pairs.private / "which-face.html").count(b"<img") == 3
    assert {path: after[path] for path in after if path.parent.name != "photos"}.items() <= before.items()
    assert before.keys() <= after.keys()


@pytest.mark.parametrize(
    ("answer", "expected"),
    [
        ("Left ", ["left", "left"]),
        ("2.0", ["right", "right"]),
        ("one.png: left | photos\\TWO.png:2", ["left", "right"]),
        ("right; one: 1", ["left", "right"]),
    ],
)
def test_the_table_says_which(pairs, answer, expected):
    with pytest.raises(PrivlabelError, match="not clear"):
        pairs.write({"name": ADA, "photo": "one|two"}).build()
    pairs.write({"name": ADA, "photo": "one|two", "face": answer}).build()
    assert sides(pairs) == expected
    assert not (pairs.private / "which-face.html").exists()


@pytest.mark.parametrize(
    ("answer", "message"),
    [("blond", "Write left, right"), ("0", "Write left"), ("onee.png: 1", "one.png"), ("left|right", "two answers")],
)
def test_an_answer_that_cannot_be_read(pairs, answer, message):
    with pytest.raises(PrivlabelError, match=f"row 2: `face`.*{message}"):
        pairs.write({"name": ADA, "photo": "one|two", "face": answer}).build()


def test_another_face_is_another_file_of_the_same_subject(pairs):
    pairs.write({"name": ADA, "photo": "one", "face": "left"}).build()
    tiers, (first,) = pairs.tiers, pairs.dataset.rglob("*.jpg")
    pairs.write({"name": ADA, "photo": "one", "face": "right"}).build()
    assert (pairs.tiers, first.exists(), sides(pairs)) == (tiers, False, ["right"])


def test_what_needs_a_look_is_warned_of_and_marked(pairs, monkeypatch, caplog):
    beside = Face(0.45, 0.5, 0.1, 40)
    monkeypatch.setattr(framing, "find_faces", lambda photo: [LEFT, beside] if photo.width > photo.height else [])
    page = pairs.write({"name": ADA, "photo": "one"}, BO).build().sheet.read_text()
    for text in ("may be a second face in {}", "reaches into the crop of {}", "face in {} has few pixels"):
        assert text.format("one.png (Ada Quill)") in caplog.text
        assert page.count(text.format("this photo")) == 1
    assert "No face was found in Bo Fenwick.png (Bo Fenwick)" in caplog.text


def test_the_sheet_is_private_and_loses_whoever_leaves_or_withdraws(pairs):
    odd = {"name": "Di <b>\nTarn", "photo": "Di"}
    built = pairs.write(ADA, BO, CY, odd).build()
    assert built.sheet == pairs.private / "contact-sheet.html"
    assert str(built.sheet) in str(built)
    assert not list(pairs.dataset.rglob("*.html"))
    assert [Image.open(io.BytesIO(jpeg)).size for jpeg in shown(pairs).values()] == [(32, 32)] * 4
    pairs.write(ADA, BO, odd).build()
    before = shown(pairs)
    assert list(before) == [ADA, BO, "Di &lt;b&gt; Tarn"]
    with pytest.raises(PrivlabelError, match="not clear"):
        pairs.write(ADA, BO, odd, {"name": "Ed Voss", "photo": "one"}).build()
    copy = pairs.copy("copy")
    copy.remove(ADA)
    copy.remove(odd["name"])
    for one in (copy, pairs):
        assert shown(one) == {BO: before[BO]}
        assert [path.name for path in one.private.glob("*.html*")] == ["contact-sheet.html"]
    assert "tarn" not in copy.written()
    assert sys.platform == "win32" or built.sheet.stat().st_mode & 0o777 == 0o600


@pytest.mark.slow
def test_two_real_faces_stop_the_build_until_one_is_chosen(project):
    photo = Image.new("RGB", (400, 200))
    photo.paste(Image.open(SAMPLE / "astronaut.jpg").crop((100, 0, 350, 250)).resize((200, 200)))
    photo.paste(Image.open(SAMPLE / "officer.jpg").resize((171, 200)), (220, 0))
    photo.save(project.folder / "photos" / f"{ADA}.png")
    with pytest.raises(PrivlabelError, match="2 faces were found"):
        project.write(ADA).build()
    project.write(ADA, face="right").build()
    (image,) = project.dataset.rglob("*.jpg")
    red, _, blue = Image.open(image).getpixel((30, 8))
    assert blue > red + 50  # The wall behind the officer.
