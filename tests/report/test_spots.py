import base64
import io
import re

import pandas as pd
import pytest
from PIL import Image

import privlabel
from privlabel.annotation.holding import open_gate
from privlabel.core.boxes import Origin
from privlabel.core.taxonomy.taxonomy_tables import vispr_taxonomy
from privlabel.evaluation.shown_regions import Region
from privlabel.report.blocks import spots_of
from privlabel.report.thumbnails import shown, through
from privlabel.study.catalog import load_catalog
from privlabel.study.gate import Audience
from privlabel.study.opening import open_study
from tests.planted_regions import LOWER_LEFT, NUDITY, add_detector, faces, outline_in, planted_study, stripes_in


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


def test_cards_outline_the_region_and_enlarge_it_from_the_full_picture(found):
    report = privlabel.write_report(study=found).report
    for section in ("suspects", "disagreements", "seen"):
        whole, part = pictures(report, section, "0.png")
        assert outline_in(whole) == pytest.approx(LOWER_LEFT, abs=0.04)
        assert stripes_in(part) == 15
        assert len(pictures(report, section, "1.png")) == 1
    privlabel.review_withhold(["0.png"], study=found)
    assert [pictures(report, section, "0.png") for section in ("suspects", "disagreements", "seen")] == [[]] * 3


def test_the_gate_enlarges_only_what_the_blur_has_left(found):
    with open_study(found) as study:
        gate, files = open_gate(study, Audience.REPORT), load_catalog(study).files
    parts = [gate.enlargements(file.image, [LOWER_LEFT], 260, 90)[0] for file in files[:2]]
    assert [stripes_in(Image.open(io.BytesIO(part))) for part in parts] == [15, 0]


def test_text_that_ocr_has_read_is_outlined_and_never_enlarged(found):
    with open_study(found) as study:
        gate, file = open_gate(study, Audience.REPORT), load_catalog(study).files[0].image
    regions = [Region(0, origin, 0.9, LOWER_LEFT) for origin in (Origin.OCR, Origin.DETECTOR)]
    text, thing = (shown(through(gate), file, spots=spots_of([one], vispr_taxonomy())) for one in regions)
    assert (text.jpeg, len(text.enlargements), len(thing.enlargements)) == (thing.jpeg, 0, 1)
