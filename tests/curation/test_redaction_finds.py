"""What becomes a cover: by its rules, and with the real models."""

import numpy as np
import pytest
from PIL import ExifTags, Image, ImageDraw

import privlabel
from privlabel.core.boxes import Box, Origin
from privlabel.core.taxonomy.attributes import FACES, SIGNATURE
from privlabel.curation.redaction.finds import Find, covering_of
from privlabel.evaluation.raters.ocr_rater import locate_details
from privlabel.evaluation.raters.small_print import Detail
from privlabel.models.ocr import Line, TextReader
from tests.faults.killing import check_survives_kills
from tests.helpers import SAMPLE

SIZE, SMALL, LARGE = (1000, 1000), Box(0.4, 0.4, 0.5, 0.5), Box(0.1, 0.1, 0.9, 0.9)
CARD = "a30_credit_card"


@pytest.mark.parametrize(
    ("find", "is_covered", "is_located"),
    [
        (Find(FACES[0], Origin.DETECTOR, 0.15, SMALL), True, True),
        (Find(FACES[0], Origin.DETECTOR, 0.05, SMALL), False, False),
        (Find(FACES[0], Origin.DETECTOR, 0.15, LARGE), False, False),
        (Find(CARD, Origin.DETECTOR, 0.3, SMALL), False, False),
        (Find(CARD, Origin.DETECTOR, 0.9, SMALL), True, True),
        (Find(CARD, Origin.DETECTOR, 0.9, LARGE), True, False),
        (Find(CARD, Origin.OCR, 0.9, SMALL), True, False),
        (Find(SIGNATURE, Origin.DETECTOR, 0.9, SMALL), False, False),
        (Find(SIGNATURE, Origin.ANNOTATION, 1, SMALL), True, True),
    ],
)
def test_a_cover_is_not_always_enough(find, is_covered, is_located):
    covering = covering_of([find], SIZE, "")
    assert (bool(covering.covers), bool(covering.located)) == (is_covered, is_located)


def test_a_cover_has_a_margin_and_takes_in_those_within_it():
    finds = [Find(FACES[0], Origin.DETECTOR, 1, SMALL), Find(FACES[1], Origin.DETECTOR, 1, Box(0.42, 0.42, 0.48, 0.48))]
    [cover] = covering_of(finds, SIZE, "").covers
    assert (cover.box, cover.attributes) == (Box(0.38, 0.38, 0.52, 0.52), FACES)


def test_a_box_that_is_nearly_covered_raises_more_doubt_than_a_sure_one_or_none():
    doubts = [covering_of([Find(FACES[0], Origin.DETECTOR, p, SMALL)], SIZE, "").doubt for p in (0.09, 0.99)]
    assert doubts[0] > doubts[1] > covering_of([], SIZE, "").doubt


def test_a_number_that_is_read_in_pieces_gets_its_whole_row():
    lines = [
        Line("Tel. 020 7946", Box(0.1, 0.1, 0.3, 0.12)),
        Line("0958", Box(0.32, 0.1, 0.38, 0.12)),
        Line("Fresh bread", Box(0.1, 0.13, 0.3, 0.15)),
        Line("Open daily", Box(0.7, 0.1, 0.9, 0.12)),
    ]
    [(_, box)] = locate_details(lines, SIZE, {Detail.PHONE})[Detail.PHONE]
    assert box == Box(0.1, 0.1, 0.38, 0.12)


@pytest.mark.slow
def test_the_real_models_cover_a_turned_face_and_text_and_a_killed_command_resumes(tmp_path):
    (photos := tmp_path / "photos").mkdir()
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    Image.open(SAMPLE / "astronaut.jpg").rotate(90, expand=True).save(photos / "turned.jpg", exif=exif)
    sign = Image.open(SAMPLE / "coffee.jpg").resize((1100, 800))
    draw = ImageDraw.Draw(sign)
    draw.rectangle((0, 0, 420, 200), "white")
    draw.text((20, 20), "Tel. +44 20 7946 0958", "black", font_size=32)
    draw.text((20, 140), "fresh bread", "black", font_size=32)
    sign.rotate(180).save(photos / "sign.png")
    (work := tmp_path / "work").mkdir()
    privlabel.redact(photos, output=tmp_path / "safe", study=work / "study", attributes=[*FACES, "a49_phone"])

    assert [line.text for line in TextReader().read(Image.open(tmp_path / "safe" / "sign.png"))] == ["fresh bread"]
    face = np.asarray(Image.open(tmp_path / "safe" / "turned.jpg").resize((100, 100)))
    assert face[17:31, 38:50].max() < 10 < face[60:].mean()

    def read(folder):
        return {path.name: path.read_bytes() for path in (folder / "again").glob("[!.]*")}

    def whole(folder):
        return all(data == (tmp_path / "safe" / name).read_bytes() for name, data in read(folder).items())

    arguments = [
        "redact",
        photos,
        "--output",
        "again",
        "--study",
        "study",
        "--attributes",
        ",".join([*FACES, "a49_phone"]),
    ]
    check_survives_kills(work, arguments, read, whole)
