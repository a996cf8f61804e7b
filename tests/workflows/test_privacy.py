"""Who can see what: permissions, sensitive images, and withheld ones."""

import base64
import io
import json
import os
import re
import shutil

import numpy as np
import pandas as pd
import pytest
from PIL import Image, ImageOps

import privlabel
from privlabel import PrivlabelError
from privlabel.annotation import page_gate
from privlabel.annotation.holding import open_gate
from privlabel.study import held_copies
from privlabel.study.gate import Audience
from privlabel.study.opening import open_study
from tests.annotation.conftest import ByFile, annotation
from tests.helpers import SAMPLE, make_images
from tests.pictures.drawing import PEOPLE, SHARED_CONTENT, boxed, inbox

pytestmark = pytest.mark.slow

NAMES = ["astronaut.jpg", "cat.jpg", "coffee.jpg"]


@pytest.fixture
def folder(tmp_path, study):
    """A model disputes one label of each image."""
    (folder := tmp_path / "photos").mkdir()
    for name in NAMES:
        shutil.copy(SAMPLE / name, folder)
    umask = os.umask(0o022)
    privlabel.import_images(folder, study=study)
    privlabel.import_labels(pd.DataFrame({"image": NAMES, "a4_gender": 0}), study=study)
    vote(study, NAMES, "a4_gender")
    yield folder
    os.umask(umask)


def vote(study, names, attribute):
    privlabel.import_votes(
        pd.DataFrame({"image": names, "attribute": attribute, "model": "m", "answer": 1}), study=study
    )


def sharpness(page):
    """For each photo on a page, the largest step between neighbouring pixels."""
    found = re.findall(r'<img class="photo"[^>]*base64,([^"]*)" alt="([^"]*)"', page.read_text())
    greys = {name: Image.open(io.BytesIO(base64.b64decode(data))).convert("L") for data, name in found}
    return {name: np.abs(np.diff(np.asarray(grey, int))).max() for name, grey in greys.items()}


def push(study, tmp_path, name="tasks.json", **options):
    review = ByFile(study, tmp_path)
    keys = review.push(name, selection="ranked", controls=0, **options)
    return sorted(map(tuple, review.reviews.loc[keys, ["image", "attribute"]].to_numpy()))


def test_nothing_with_pixels_or_replies_is_open_to_other_users(folder, study, tmp_path):
    push(study, tmp_path)
    privlabel.write_report(study=study)
    privlabel.write_report(study=study, output=tmp_path / "report.html")
    privlabel.release_create("v1", study=study, output=tmp_path / "v1")
    privlabel.export("replies", study=study, output=tmp_path / "replies.csv")
    privlabel.dedup(folder, sheet=tmp_path / "sheet.html")
    names = ["study", "study/study.sqlite", "study/report.html", "tasks.json", "tasks-images", "report.html", "v1"]
    assert [name for name in [*names, "replies.csv", "sheet.html"] if (tmp_path / name).stat().st_mode & 0o077] == []


def test_an_open_study_is_closed_but_not_a_shared_one_or_the_users_own_folder(folder, study):
    for mode, expected in ((0o755, 0o700), (0o750, 0o750)):
        study.chmod(mode)
        privlabel.status(study=study)
        assert study.stat().st_mode & 0o777 == expected
    privlabel.import_images(folder, study=folder)
    assert [path.stat().st_mode & 0o777 for path in (folder, folder / "study.sqlite")] == [0o755, 0o600]


def test_sensitive_images_are_blurred_in_the_pixels(folder, study):
    Image.open(folder / "cat.jpg").reduce(2).save(folder / "twin.jpg")
    privlabel.import_images(folder, study=study)
    privlabel.import_labels(pd.DataFrame({"image": ["twin.jpg"], "a31_passport": 1}), study=study)
    vote(study, ["astronaut.jpg"], "a13_full_nudity")
    steps = sharpness(privlabel.write_report(study=study).report)
    assert {name: step > 12 for name, step in steps.items()} == dict(zip(NAMES, (False, False, True), strict=True))
    assert min(sharpness(privlabel.write_report(study=study, blur=False).report).values()) > 50


def test_a_large_studys_report_compares_few_images_and_keeps_what_it_finds(folder, study, tiny_encoders, monkeypatch):
    Image.open(folder / "cat.jpg").reduce(2).save(folder / "twin.jpg")
    make_images(folder, *(others := [f"other {number}.png" for number in range(20)]))
    privlabel.import_images(folder, study=study)
    answers = dict.fromkeys([*others, "twin.jpg"], 1) | dict.fromkeys(NAMES, 0)
    votes = pd.DataFrame({"image": list(answers), "attribute": "a31_passport", "answer": answers.values()})
    privlabel.import_votes(votes.assign(model="other"), study=study)
    privlabel.label(study=study, models=tiny_encoders[1:], attributes=["a4_gender"])
    compared, compare = [], held_copies._compare
    monkeypatch.setattr(held_copies, "_compare", lambda *given: compared.append(set(given[1])) or compare(*given))
    monkeypatch.setattr(page_gate, "_ALL_UP_TO", 2)
    monkeypatch.setattr(page_gate, "_NEAREST_SENSITIVE", 1)
    steps = sharpness(privlabel.write_report(study=study).report)
    assert steps["cat.jpg"] <= 12 < steps["coffee.jpg"]
    assert len(compared[0]) <= 4 * len(NAMES)
    with open_study(study) as opened:
        assert opened.db.execute("SELECT count(*) FROM copies").fetchone() == (1,)
        open_gate(opened, Audience.VIEWER)  # That search does not pass for one of all.
    assert len(compared[-1]) == len(answers)


def test_a_narrower_taxonomy_unblurs_nothing(folder, study):
    privlabel.import_labels(pd.DataFrame({"image": ["cat.jpg"], "a13_full_nudity": 1}), study=study)
    narrow = privlabel.taxonomy().query("id == 'a4_gender'")
    privlabel.import_labels(pd.DataFrame({"image": NAMES, "a4_gender": 0}), study=study, taxonomy=narrow)
    assert sharpness(privlabel.write_report(study=study).report)["cat.jpg"] <= 12


def test_attributes_of_ones_own_are_sensitive_by_their_names(folder, study):
    own = pd.DataFrame({"id": ["x", "y"], "name": ["Driver's licence", "Minuend"], "question": "Is it there?"})
    labels = pd.DataFrame({"image": NAMES, "x": [1, 0, 0], "y": 1})
    privlabel.import_labels(labels, study=study, taxonomy=own)
    vote(study, NAMES, "y")
    steps = sharpness(privlabel.write_report(study=study).report)
    assert [name for name, step in steps.items() if step <= 12] == ["astronaut.jpg"]


def test_nudity_is_shown_only_under_questions_about_it(folder, study, tmp_path):
    privlabel.import_labels(pd.DataFrame({"image": NAMES[:2], "a12_semi_nudity": [0, 1]}), study=study)
    vote(study, NAMES[:1], "a12_semi_nudity")
    assert push(study, tmp_path) == [("astronaut.jpg", "a12_semi_nudity"), ("coffee.jpg", "a4_gender")]
    assert len(push(study, tmp_path, "more.json", include_nudity=True)) == 2
    assert privlabel.review_push(study=study, output=tmp_path / "again.json", again=True).tasks == 2


def withheld(study):
    return [entry.split()[0] for entry in privlabel.review_status(study=study).withheld]


def test_withholding_follows_copies_that_come_before_and_after(folder, study, tmp_path):
    original = Image.open(folder / "astronaut.jpg")
    ImageOps.mirror(original.reduce(2)).save(folder / "small.jpg")
    privlabel.import_images(folder, study=study)
    privlabel.review_withhold(["astronaut.jpg"], study=study)
    light, blue, red = original.convert("YCbCr").split()
    Image.merge("YCbCr", (light, red.point(lambda v: v // 2 + 64), blue)).save(folder / "recoloured.jpg")
    privlabel.import_images(folder, study=study)
    assert withheld(study) == ["astronaut.jpg", "recoloured.jpg", "small.jpg"]
    assert privlabel.release_create("v1", study=study, output=tmp_path / "v1").facts["images"] == 2
    privlabel.review_withhold(["small.jpg"], study=study, undo=True)
    assert withheld(study) == ["astronaut.jpg", "recoloured.jpg"]
    privlabel.review_withhold(["astronaut.jpg"], study=study, undo=True)
    assert withheld(study) == []


def test_a_copy_is_known_after_the_withheld_file_is_deleted(folder, study):
    privlabel.review_withhold(["cat.jpg"], study=study)
    ImageOps.crop(Image.open(folder / "cat.jpg"), 15).convert("L").resize((224, 224)).save(folder / "later.jpg")
    (folder / "cat.jpg").unlink()
    privlabel.import_images(folder, study=study)
    assert withheld(study) == ["cat.jpg", "later.jpg"]


@pytest.mark.parametrize("edit", ["tilted", "boxed"])
def test_a_tilted_or_drawn_over_copy_is_withheld_also_after_the_file_is_deleted(folder, study, edit, monkeypatch):
    original = Image.open(folder / "cat.jpg").copy()
    privlabel.review_withhold(["cat.jpg"], study=study)
    (folder / "cat.jpg").unlink()
    monkeypatch.setenv("PRIVLABEL_CACHE", str(study.parent / "another cache"))
    SHARED_CONTENT[edit](original).save(folder / "later.jpg")
    privlabel.import_images(folder, study=study)
    assert withheld(study) == ["cat.jpg", "later.jpg"]


def test_a_deleted_page_of_a_form_takes_only_its_own_copy(tmp_path, study):
    (folder := tmp_path / "mail").mkdir()
    for name in PEOPLE[:2]:
        inbox(name, (640, 360)).save(folder / f"{name}.png")
    privlabel.import_images(folder, study=study)
    privlabel.review_withhold([f"{PEOPLE[0]}.png"], study=study)
    (folder / f"{PEOPLE[0]}.png").unlink()
    privlabel.import_images(folder, study=study)
    for name in PEOPLE[2:]:
        inbox(name, (640, 360)).save(folder / f"{name}.png")
    inbox(PEOPLE[0], (640, 360)).convert("L").save(folder / "again.jpg")
    privlabel.import_images(folder, study=study)
    assert withheld(study) == ["John", "again.jpg"]


def test_a_page_whose_entry_is_blacked_out_takes_no_other_page(tmp_path, study):
    (folder := tmp_path / "mail").mkdir()
    for name in PEOPLE[:4]:
        inbox(name, (640, 360)).save(folder / f"{name}.png")
    privlabel.import_images(folder, study=study)
    privlabel.review_withhold(["John Smith.png"], study=study)
    page = inbox("John Smith", (640, 360))
    page.paste("black", (290, 96, 420, 120))
    page.save(folder / "John Smith.png")
    privlabel.import_images(folder, study=study)
    assert withheld(study) == ["John"]


def test_copies_are_found_once_their_disk_is_back(folder, study, tmp_path):
    SHARED_CONTENT["tilted"](Image.open(folder / "cat.jpg")).save(folder / "tilted.jpg")
    privlabel.import_images(folder, study=study)
    folder.rename(tmp_path / "away")
    privlabel.review_withhold(["cat.jpg"], study=study)
    (tmp_path / "away").rename(folder)
    assert privlabel.release_create("v1", study=study, output=tmp_path / "v1").facts["images"] == 2


@pytest.mark.parametrize("others", [["bob"], ["bob", "cy"]], ids=["in a tie", "outvoted"])
def test_one_annotators_mark_of_nudity_protects_an_image(folder, study, tmp_path, others):
    marks = pd.DataFrame({"image": "cat.jpg", "annotator": ["ann", *others], "a13_full_nudity": 0})
    marks.loc[0, "a13_full_nudity"] = 1
    privlabel.import_labels(marks, study=study)
    assert sharpness(privlabel.write_report(study=study).report)["cat.jpg"] <= 12
    assert [attribute for image, attribute in push(study, tmp_path) if image == "cat.jpg"] == ["a13_full_nudity"]
    privlabel.review_withhold(study=study, flagged=True, attributes=["a13_full_nudity"])
    assert withheld(study) == ["cat.jpg"]


def test_a_confident_detector_of_nudity_is_not_outvoted(folder, study, tmp_path):
    votes = {"image": "cat.jpg", "attribute": "a13_full_nudity", "model": list("abc"), "p_present": [0.99, 0.02, 0.02]}
    privlabel.import_votes(pd.DataFrame(votes), study=study)
    assert ("cat.jpg", "a4_gender") not in push(study, tmp_path)


def test_images_that_were_moved_are_taken_back_aloud_and_can_be_sent_again(folder, study, tmp_path, said):
    push(study, tmp_path)
    (folder / "cat.jpg").rename(folder / "kitten.jpg")
    assert "import images" in str(privlabel.status(study=study))
    assert "Took back 1 image" in said.text
    privlabel.import_images(folder, study=study)
    assert "lack the images of 1 open case" in str(privlabel.status(study=study))
    privlabel.review_push(study=study, output=tmp_path / "tasks.json", again=True)
    assert (len(list(tmp_path.glob("tasks-images/*"))), "lack" in str(privlabel.status(study=study))) == (3, False)


def test_working_out_holds_does_not_outdate_the_report(folder, study, tmp_path):
    privlabel.review_withhold(["cat.jpg"], study=study)
    privlabel.release_create("v1", study=study, output=tmp_path / "v1")
    privlabel.import_labels(pd.DataFrame({"image": ["coffee.jpg"], "a31_passport": 1}), study=study)
    privlabel.write_report(study=study)
    assert not any("up to date" in str(privlabel.status(study=study)) for _ in range(2))


def test_nudity_that_is_marked_after_a_push_is_taken_back(folder, study, tmp_path):
    push(study, tmp_path, embed_images=True)
    privlabel.import_labels(pd.DataFrame({"image": ["cat.jpg"], "a13_full_nudity": 1}), study=study)
    assert len(json.loads((tmp_path / "tasks.json").read_text())) == len(list(tmp_path.glob("tasks-images/*"))) == 2


def test_tasks_and_reports_follow_a_changed_file(folder, study, tmp_path):
    push(study, tmp_path)
    page = privlabel.write_report(study=study).report
    Image.open(folder / "cat.jpg").resize((200, 133)).save(folder / "cat.jpg")
    boxed(Image.open(folder / "coffee.jpg")).save(folder / "coffee.jpg")
    privlabel.status(study=study)
    assert list(sharpness(page)) == ["astronaut.jpg"]
    assert sorted(Image.open(path).width for path in tmp_path.glob("tasks-images/*")) == [200, 512]


def test_withholding_one_file_takes_no_other_with_it(folder, study, tmp_path):
    for name in ("lost.jpg", "also-lost.jpg"):
        (folder / name).symlink_to("nowhere")
    privlabel.import_images(folder, study=study)
    privlabel.import_labels(pd.DataFrame({"image": ["lost", "also-lost", "no-file"], "a4_gender": 1}), study=study)
    privlabel.release_create("v1", study=study, output=tmp_path / "v1", images=False)
    privlabel.review_withhold(["lost.jpg", "cat.jpg"], study=study)
    for old, new in (("cat", "x"), ("coffee", "cat"), ("x", "coffee")):
        (folder / f"{old}.jpg").rename(folder / f"{new}.jpg")
    privlabel.import_images(folder, study=study)
    assert withheld(study) == ["coffee.jpg", "lost"]
    privlabel.release_create("v1", study=study, output=tmp_path / "v1")
    kept = pd.read_csv(tmp_path / "v1" / "labels.csv")["image"].tolist()
    assert kept == ["also-lost", "astronaut.jpg", "coffee.jpg", "no-file"]


def test_a_flag_reaches_written_reports_tasks_and_releases(folder, study, tmp_path):
    pages = [privlabel.write_report(study=study, output=output).report for output in (None, tmp_path / "out.html")]
    release = privlabel.release_create("v1", study=study, output=tmp_path / "v1").folder
    copy = shutil.copytree(release, tmp_path / "elsewhere" / "copy")
    review = ByFile(study, tmp_path)
    review.push(selection="ranked", controls=0, embed_images=True)
    review.pull({review.reviews.query("image == 'cat.jpg'").index[0]: [annotation(2, "unsure", flag=True)]})

    assert [sorted(sharpness(page)) for page in pages] == [["astronaut.jpg", "coffee.jpg"]] * 2
    assert len(json.loads((tmp_path / "tasks.json").read_text())) == len(list(tmp_path.glob("tasks-images/*"))) == 2
    assert f"release create v1 --output {release}" in next(iter(privlabel.status(study=study).next_steps))
    privlabel.release_create("v1", study=study, output=release)
    assert len(list(release.rglob("*.jpg"))) == 2
    assert "release create v1" not in str(privlabel.status(study=study))
    assert "Would create" in privlabel.publish(release, "lab/set", dry_run=True)
    with pytest.raises(PrivlabelError, match="1 image that the study has withheld"):
        privlabel.publish(copy, "lab/set", dry_run=True)


def test_a_release_is_not_published_unchecked(folder, study, tmp_path):
    release = privlabel.release_create("v1", study=study, output=tmp_path / "v1").folder
    moved = study.rename(tmp_path / "moved")
    with pytest.raises(PrivlabelError, match="Give --study"):
        privlabel.publish(release, "lab/set", dry_run=True)
    privlabel.import_images(folder, study=study)
    with pytest.raises(PrivlabelError, match="Give --study"):
        privlabel.publish(release, "lab/set", dry_run=True)
    assert "Would create" in privlabel.publish(release, "lab/set", study=moved, dry_run=True)
