import base64
import io
import re

import numpy as np
import pandas as pd
import pytest
from PIL import Image

import privlabel
from privlabel.annotation.holding import open_gate
from privlabel.core.boxes import Box
from privlabel.pictures.outlining import Outline
from privlabel.report.blocks import Spot
from privlabel.report.thumbnails import StudyPhotos
from privlabel.study.catalog import load_catalog
from privlabel.study.gate import Audience
from privlabel.study.opening import open_study
from tests.planted_regions import (
    LOWER_LEFT,
    NUDITY,
    UPPER_RIGHT,
    add_detector,
    faces,
    outline_in,
    planted_study,
    stripes_in,
)


@pytest.fixture
def found(study, tmp_path):
    """Image 1 is sensitive."""
    add_detector(planted_study(study, tmp_path / "photos"), faces())
    privlabel.import_labels(pd.DataFrame({"image": ["1.png"], NUDITY: 1}), study=study)
    return study


def pictures(report, section, name):
    """On this image's first card about a face."""
    cards = report.read_text().partition(f'<section id="{section}">')[2].split("<article>")[1:]
    card = next(card for card in cards if f'<p class="id">{name}' in card and "Face (Complete)" in card)
    encoded = re.findall(r'base64,([^"]*)', card.partition("</article>")[0])
    return [Image.open(io.BytesIO(base64.b64decode(one))) for one in encoded]


@pytest.mark.slow
def test_cards_outline_the_region_and_enlarge_it_from_the_full_picture(found):
    report = privlabel.write_report(study=found).report
    for section in ("suspects", "disagreements"):
        whole, part = pictures(report, section, "0.png")
        assert outline_in(whole) == pytest.approx(LOWER_LEFT, abs=0.04)
        assert stripes_in(part) == 15
        assert len(pictures(report, section, "1.png")) == 1
    privlabel.review_withhold(["0.png"], study=found)
    assert [pictures(report, section, "0.png") for section in ("suspects", "disagreements")] == [[]] * 2


@pytest.mark.slow
def test_the_preview_of_a_redaction_paints_over_the_face_and_leaves_out_what_is_sensitive(found):
    page = privlabel.write_report(study=found).report.read_text()
    section = page.partition('<section id="covered">')[2].partition("</section>")[0]
    assert sorted(re.findall(r'<p class="id">([^<]*)', section)) == ["0.png", "2.png", "3.png"]
    photos = [Image.open(io.BytesIO(base64.b64decode(one))) for one in re.findall(r'base64,([^"]*)', section)]
    assert len(photos) == 3
    for photo in photos:
        face = photo.crop([round(share * side) for share, side in zip(LOWER_LEFT, photo.size * 2, strict=True)])
        assert np.asarray(face).max() < 40 < np.asarray(photo).mean()
    assert "Covered for publishing" not in privlabel.write_report(study=found, images=False).report.read_text()


def test_the_gate_enlarges_only_what_the_blur_has_left(found):
    with open_study(found) as study:
        gate, files = open_gate(study, Audience.REPORT), load_catalog(study).files
    parts = [gate.enlargements(file.image, [LOWER_LEFT], 260, 90)[0] for file in files[:2]]
    assert [stripes_in(Image.open(io.BytesIO(part))) for part in parts] == [15, 0]


@pytest.mark.parametrize(("read", "enlargements"), [(LOWER_LEFT, 0), (Box(0.16, 0.7, 0.3, 0.8), 0), (UPPER_RIGHT, 1)])
def test_text_that_ocr_has_read_is_in_no_enlargement(found, read, enlargements):
    with open_study(found) as study:
        gate, file = open_gate(study, Audience.REPORT), load_catalog(study).files[0].image
    photo = StudyPhotos(gate, text={file.sha256: [read]})(file, False, [Spot(Outline(LOWER_LEFT), "Receipt")])
    assert (Image.open(io.BytesIO(photo.jpeg)).width, len(photo.enlargements)) == (260, enlargements)
