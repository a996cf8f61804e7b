"""A written report loses a photo that turns out to be sensitive."""

import re
import shutil

import pandas as pd
import pytest
from PIL import Image

import privlabel
from privlabel.viewer import browse
from tests.annotation.conftest import ByFile, annotation
from tests.helpers import SAMPLE
from tests.viewer.test_browse import Client

NAMES, PASSPORT = ["cat.jpg", "coffee.jpg"], "a31_passport"


@pytest.fixture
def page(study, tmp_path, monkeypatch):
    monkeypatch.setattr("privlabel.report.page._svg", lambda *_, **__: "")  # The charts take most of the time.
    (folder := tmp_path / "photos").mkdir()
    for name in NAMES:
        shutil.copy(SAMPLE / name, folder)
    Image.open(folder / "cat.jpg").reduce(2).save(folder / "twin.jpg")
    privlabel.import_images(folder, study=study)
    privlabel.import_labels(pd.DataFrame({"image": NAMES, "a4_gender": 0}), study=study)
    privlabel.import_votes(pd.DataFrame({"image": NAMES, "a4_gender": 0.99}), study=study, model="m")
    page = privlabel.write_report(study=study).report
    assert shown(page) == NAMES
    return page


def shown(page):
    return sorted(set(re.findall(r'<img class="photo"[^>]* alt="([^"]*)"', page.read_text())))


def test_a_label_on_a_copy_clears_each_report_but_one_without_blur(study, page, tmp_path):
    other = privlabel.write_report(study=study, output=tmp_path / "other.html").report
    sharp = privlabel.write_report(study=study, output=tmp_path / "sharp.html", blur=False).report
    privlabel.import_labels(pd.DataFrame({"image": ["twin.jpg"], PASSPORT: 1}), study=study)
    assert list(map(shown, (page, other, sharp))) == [["coffee.jpg"], ["coffee.jpg"], NAMES]

    privlabel.write_report(study=study)
    privlabel.import_votes(pd.DataFrame({"image": ["coffee.jpg"], "a13_full_nudity": 0.95}), study=study, model="n")
    assert list(map(shown, (page, other))) == [["cat.jpg"], []]  # What is blurred stays.


def test_so_does_a_models_vote(study, page):
    privlabel.label(study=study, attributes=[PASSPORT], raters={"wary": lambda images: [[0.95]] * len(images)})
    assert shown(page) == []


def test_so_does_one_annotators_answer(study, page, tmp_path):
    privlabel.import_labels(pd.DataFrame({"image": ["coffee.jpg"], PASSPORT: 0}), study=study)
    privlabel.import_votes(pd.DataFrame({"image": ["coffee.jpg"], PASSPORT: 0.01}), study=study, model="n")
    review = ByFile(study, tmp_path)
    [key] = review.push(selection="ranked", controls=0, attributes=[PASSPORT])
    assert shown(page) == NAMES
    review.pull({key: [annotation(2, "present")]})
    assert shown(page) == ["cat.jpg"]


def test_so_does_an_edit_before_the_viewer_hears_back(study, page, monkeypatch):
    monkeypatch.setattr(browse, "_follow_up", lambda *_, **__: None)  # As if the terminal were closed.
    cell = [NAMES.index("coffee.jpg"), privlabel.taxonomy()["id"].tolist().index(PASSPORT)]
    with privlabel.browse(study=study) as served:
        Client(served.url).post("/label", cells=[cell], present=True).raise_for_status()
    assert shown(page) == ["cat.jpg"]
