import numpy as np
import pandas as pd
import pytest
from PIL import Image, ImageDraw, ImageFont

import privlabel
from privlabel import PrivlabelError
from privlabel.core.ratings.arrays import ABSENT
from privlabel.core.ratings.run_settings import Read
from privlabel.core.taxonomy.attributes import Attribute
from privlabel.core.taxonomy.taxonomy_tables import vispr_taxonomy
from privlabel.evaluation.raters import ocr_rater
from privlabel.evaluation.raters.small_print import Detail, detail_of, find_details
from privlabel.models.ocr import TextReader
from privlabel.study.votes import Vote
from tests.helpers import cli, dump
from tests.viewer.test_browse import Client

WITHOUT_A_MODEL = set(Detail) - {Detail.NAME, Detail.FULL_NAME}


def found_in(*lines, wanted=WITHOUT_A_MODEL):
    return {detail for detail, found in find_details(lines, wanted).items() if max(found.values(), default=0) > 0.5}


@pytest.mark.parametrize(
    ("lines", "details"),
    [
        (["(212) 555-O1l7"], {Detail.PHONE}),
        (["Tel.", "62.55.0181"], {Detail.PHONE}),
        (["jo @example ,org"], {Detail.EMAIL}),
        (["Follow @jo_lind"], {Detail.USERNAME}),
        (["12 Sample Street", "Exampleton, OH 44101"], {Detail.ADDRESS, Detail.PART_OF_ADDRESS}),
        (["Date of birth", "03/04/1980"], {Detail.BIRTH_DATE, Detail.DATE}),
        (["4111 1111 1111 1121"], {Detail.CARD}),
        (["AB12 CDE"], {Detail.PLATE}),
        (["Order no. 212-555-0117", "Total 1,283.50", "3 for 2 @ checkout", "www.example.org", "1970 x 708 mm"], set()),
        (["Call for papers", "55561151"], set()),
        ([], set()),
    ],
    ids=lambda value: value[0] if isinstance(value, list) and value else "",
)
def test_details_are_found_despite_misread_characters(lines, details):
    assert found_in(*lines) == details


def test_only_attributes_that_are_text_are_asked():
    asked = {attribute.id.partition("_")[0] for attribute in vispr_taxonomy() if detail_of(attribute)}
    assert asked == {f"a{n}" for n in (19, 20, 21, 24, 30, 49, 74, 75, 78, 79, 82, 85, 90, 103, 104)}
    own = [detail_of(Attribute(name, name, "?", "?")) for name in ("Phone number", "cell phone", "email_address")]
    assert own == [Detail.PHONE, None, Detail.EMAIL]


@pytest.mark.slow
def test_real_ocr_outvotes_models_that_cannot_read_and_keeps_a_box_and_no_text(study, tmp_path, browser):
    (photos := tmp_path / "photos").mkdir()
    for name, text in (("private", "Call Maria Lindqvist on 212-555-0147"), ("harmless", "Fresh bread daily")):
        photo = Image.new("RGB", (4000, 3000), "tan")
        ImageDraw.Draw(photo).text((1000, 2400), text, "black", ImageFont.load_default(32))
        photo.save(photos / f"{name}.jpg")
    privlabel.import_images(photos, study=study)
    blind = pd.DataFrame({"image": ["private.jpg", "harmless.jpg"], "attribute": "a49_phone", "p_present": 0.05})
    privlabel.import_votes(pd.concat(blind.assign(model=model) for model in "abc"), study=study)
    with pytest.raises(PrivlabelError, match="ocr can tell only"):
        privlabel.label(study=study, models=["ocr"], attributes=["a4_gender"])
    privlabel.label(study=study, models=["ocr"])
    assert privlabel.export("flagged", study=study)["attributes"].str.split("|").map(set).tolist() == [
        {"a49_phone", "a19_name_full", "a20_name_first", "a21_name_last"},
        {""},
    ]
    stored = "\n".join(dump(study)) + privlabel.write_report(study=study).report.read_text()
    assert [text for text in ("555-0147", "Lindqvist") if text in stored] == []
    with privlabel.browse(study=study) as browsing:
        box = Client(browsing.url).post("/details", cells=[[1, 0]]).json()["attributes"][0]["regions"][0]["box"]
        page = browser.new_page()
        page.goto(f"{browsing.url}&open=private.jpg")
        assert page.locator("#boxes .chosen").get_attribute("title") == "Phone number"
        page.close()
    assert box == pytest.approx([0.25, 0.8, 0.385, 0.813], abs=0.015)


NOTES = [
    ["Date of birth", "06/09/1996"],
    ["12 Sample Street", "Flat 6", "Exampleton, OH 44101"],
    ["Telephone", "866-609-1086"],
    ["Found a grey cat", "sam.doe@example.org"],
]


@pytest.mark.slow
@pytest.mark.parametrize("first", range(4))
def test_notes_in_four_turns_are_each_read_in_order_with_their_boxes(first):
    photo, places = Image.new("RGB", (1200, 1100), "white"), {}
    for number, note in enumerate(NOTES):
        for row, text in enumerate(note):
            line, layer = Image.new("L", (500, 500)), Image.new("L", photo.size)
            ImageDraw.Draw(line).text((40, 150 + 56 * row), text, 255, ImageFont.load_default(38))
            layer.paste(line.rotate(90 * (first + number)), (600 * (number % 2), 550 * (number // 2)))
            photo.paste("black", mask=layer)
            places[text] = [edge / side for edge, side in zip(layer.getbbox(), photo.size * 2, strict=True)]
    lines = TextReader().read(photo)
    upright_first = NOTES[-first:] + NOTES[:-first]
    assert [line.text for line in lines] == [text for note in upright_first for text in note]
    assert [line.box for line in lines] == [pytest.approx(places[line.text], abs=0.02) for line in lines]
    assert found_in(*(line.text for line in lines)) >= {Detail.BIRTH_DATE, Detail.ADDRESS, Detail.PHONE, Detail.EMAIL}


@pytest.mark.slow
def test_a_large_line_in_a_small_busy_photo_is_read():
    noise = np.random.default_rng(4).integers(256, size=(48, 48, 3), dtype=np.uint8)
    photo = Image.fromarray(noise).resize((640, 480), Image.Resampling.BICUBIC)
    photo.paste("white", (40, 200, 600, 280))
    ImageDraw.Draw(photo).text((60, 215), "Ring us: +44 20 7946 0123", "black", ImageFont.load_default(40))
    assert any("7946" in line.text for line in TextReader().read(photo))


@pytest.mark.slow
def test_a_run_that_missed_turned_text_is_not_resumed(study, photos, monkeypatch):
    monkeypatch.setattr(ocr_rater, "_votes", lambda reader, image, questions: [Vote(ABSENT, 0.02)] * len(questions))
    privlabel.import_images(photos, study=study)
    with monkeypatch.context() as earlier:
        earlier.setattr(ocr_rater, "Read", lambda engine, **_: Read(engine))
        privlabel.label(study=study, models=["ocr"], attributes=["a49_phone"])
    privlabel.label(study=study, models=["ocr"], attributes=["a49_phone"])
    assert privlabel.runs_list(study=study)[["run", "in_panel"]].values.tolist() == [["ocr", 0], ["ocr-2", 1]]


@pytest.mark.slow
def test_the_ocr_library_starts_no_telemetry(study, photos, tmp_path):
    """Its native code connects where no watch in Python sees it. First it stores an identifier for the machine."""
    (home := tmp_path / "home").mkdir()
    surroundings = {"HOME": str(home), "XDG_CACHE_HOME": str(home), "ORT_DISABLE_TELEMETRY": "0"}
    privlabel.import_images(photos, study=study)
    result = cli("label", "--study", study, "--model", "ocr", "--attributes", "a49_phone", env=surroundings)
    assert result.returncode == 0, result.stderr
    assert list(home.rglob("*onnxruntime*")) == []
