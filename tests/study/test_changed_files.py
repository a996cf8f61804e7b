"""Labels, votes and verdicts belong to the picture, whatever happens to its file."""

import shutil

import pandas as pd
import pytest
from PIL import Image

import privlabel
from tests.annotation.conftest import ByFile
from tests.helpers import SAMPLE
from tests.pictures.drawing import inbox

NAMES = ["cat.jpg", "coffee.jpg", "rocket.jpg"]
SCORES = {"cat.jpg": 0.9, "coffee.jpg": 0.2, "rocket.jpg": 0.1}


@pytest.fixture
def folder(tmp_path, study):
    """The cat has a label, a vote and a verdict of its own."""
    (folder := tmp_path / "photos").mkdir()
    for name in NAMES:
        shutil.copy(SAMPLE / name, folder)
    pd.DataFrame({"image": NAMES, "a4_gender": 0, "a59_sports": [1, 0, 0]}).to_csv(tmp_path / "l.csv", index=False)
    privlabel.import_labels(tmp_path / "l.csv", study=study)
    privlabel.import_images(folder, study=study)
    votes = pd.DataFrame({"image": NAMES, "attribute": "a4_gender", "model": "m", "p_present": SCORES.values()})
    privlabel.import_votes(votes, study=study)
    review = ByFile(study, tmp_path)
    review.push(selection="agreement", attributes=["a4_gender"], controls=0)
    privlabel.review_decide(review.reviews.assign(decision="present"), study=study)
    return folder


def after_import(folder, study):
    """By file name: the verdict's attribute, the label's, and the vote."""
    privlabel.import_images(folder, study=study)
    files = privlabel.export("images", study=study).query("skipped.isna()").set_index("image")["path"]
    labels = privlabel.export("labels", study=study).pivot(index="image", columns="attribute", values="label")
    votes = privlabel.export("votes", study=study).set_index("image")["p_present"]
    rows = labels.join(votes).reindex(files.index).fillna(-1)
    return {path.rpartition("/")[2]: tuple(rows.loc[image]) for image, path in files.items()}


CAT, COFFEE, ROCKET, NOTHING = (1, 1, 0.9), (0, 0, 0.2), (0, 0, 0.1), (-1, -1, -1)


def test_another_picture_inherits_nothing_and_the_old_one_gets_it_back(folder, study, said):
    shutil.copy(SAMPLE / "officer.jpg", folder / "cat.jpg")
    assert after_import(folder, study) == {"cat.jpg": NOTHING, "coffee.jpg": COFFEE, "rocket.jpg": ROCKET}
    assert "describes an earlier picture for cat.jpg" in said.text
    shutil.copy(SAMPLE / "cat.jpg", folder)
    assert after_import(folder, study)["cat.jpg"] == CAT


@pytest.mark.slow
def test_new_bytes_of_the_same_picture_lose_nothing(folder, study, tmp_path):
    cat = Image.open(SAMPLE / "cat.jpg")
    cat.save(folder / "cat.jpg", quality=50)
    assert after_import(folder, study)["cat.jpg"] == CAT
    (folder / "cat.jpg").write_bytes(b"cut short")
    assert "cat.jpg" not in after_import(folder, study)
    cat.reduce(2).rotate(90, expand=True).save(folder / "cat.jpg")
    assert after_import(folder, study)["cat.jpg"] == CAT
    (folder / "cat.jpg").unlink()
    cat.save(folder / "cat.png")
    assert after_import(folder, study)["cat.png"] == CAT
    (folder / "cat.png").unlink()
    cat.resize((224, 224)).save(folder / "kitten.jpg")
    assert after_import(folder, study)["kitten.jpg"] == CAT
    privlabel.review_push(
        study=study, output=tmp_path / "more.json", selection="sample", attributes=["a4_gender"], controls=0
    )
    assert privlabel.export("reviews", study=study)[["verdict", "state"]].to_numpy().tolist() == [["present", ""]]


@pytest.mark.parametrize(
    ("moves", "expected"),
    [
        ([("cat", "kitten")], {"kitten": CAT, "coffee": COFFEE}),
        ([("cat", "x"), ("coffee", "cat"), ("x", "coffee")], {"cat": COFFEE, "coffee": CAT}),
        ([("cat", "a"), ("coffee", "cat")], {"a": CAT, "cat": COFFEE}),
        ([("coffee", "z"), ("cat", "coffee")], {"coffee": CAT, "z": COFFEE}),
    ],
    ids=["renamed", "swapped", "shifted down", "shifted up"],
)
def test_everything_follows_a_renamed_picture(folder, study, moves, expected):
    privlabel.import_labels(
        pd.DataFrame({"image": NAMES, "a59_sports": [1, 0, 0], "split": ["test", "a", "b"]}), study=study
    )
    for old, new in moves:
        (folder / f"{old}.jpg").rename(folder / f"{new}.jpg")
    assert after_import(folder, study) == {"rocket.jpg": ROCKET} | {f"{k}.jpg": v for k, v in expected.items()}
    cat = [f"{name}.jpg" for name in expected if expected[name] == CAT]
    assert privlabel.export("reviews", study=study)["image"].tolist() == cat
    assert privlabel.export("splits", study=study).query("split == 'test'")["image"].tolist() == cat


@pytest.mark.parametrize("images_first", [True, False])
def test_only_an_edited_row_describes_the_new_picture(folder, study, tmp_path, images_first):
    shutil.copy(SAMPLE / "officer.jpg", folder / "cat.jpg")
    shutil.copy(SAMPLE / "astronaut.jpg", folder / "coffee.jpg")
    if images_first:
        privlabel.import_images(folder, study=study)
    pd.DataFrame({"image": NAMES, "a4_gender": 0, "a59_sports": 0}).to_csv(tmp_path / "l.csv", index=False)
    privlabel.import_labels(tmp_path / "l.csv", study=study)
    assert after_import(folder, study) == {"cat.jpg": (0, 0, -1), "coffee.jpg": NOTHING, "rocket.jpg": ROCKET}
    privlabel.import_labels(tmp_path / "l.csv", study=study)
    assert after_import(folder, study)["coffee.jpg"] == (0, 0, -1)


def test_a_file_that_was_never_readable_keeps_its_labels_once_it_is(photos, study):
    whole = (photos / "a.jpg").read_bytes()
    (photos / "a.jpg").write_bytes(whole[:200])
    privlabel.import_images(photos, study=study)
    privlabel.import_labels(pd.DataFrame({"image": ["a", "b"], "a4_gender": 1}), study=study)
    (photos / "a.jpg").write_bytes(whole)
    assert privlabel.import_images(photos, study=study).images_without_labels == ["trip/c.jpg"]


@pytest.mark.slow
def test_models_are_asked_again_only_for_other_pixels(folder, study, tiny_model, said):
    options = {"study": study, "models": [tiny_model], "attributes": ["a4_gender"]}
    privlabel.label(**options)
    (folder / "cat.jpg").write_bytes((SAMPLE / "cat.jpg").read_bytes() + b"metadata")
    Image.open(SAMPLE / "coffee.jpg").reduce(2).save(folder / "coffee.jpg")
    privlabel.import_images(folder, study=study)
    privlabel.label(**options)
    assert "1 of 3 images to label" in said.text


def test_only_the_same_pixels_share_what_a_model_found(folder, study):
    def rater(images):
        return [0.1] * len(images)

    options = {"study": study, "models": [], "raters": [rater], "attributes": ["a4_gender"]}
    privlabel.label(**options)
    (folder / "cat.jpg").write_bytes((SAMPLE / "cat.jpg").read_bytes() + b"metadata")
    Image.open(SAMPLE / "coffee.jpg").save(folder / "coffee.jpg", quality=95)
    privlabel.import_images(folder, study=study)
    votes = privlabel.export("votes", study=study).query("model != 'm'")
    assert sorted(votes["image"]) == ["cat.jpg", "rocket.jpg"]


def test_another_screenshot_of_one_program_inherits_nothing(tmp_path, study):
    (folder := tmp_path / "screens").mkdir()
    inbox("the help desk").save(folder / "monday.png")
    inbox("the shop").save(folder / "today.png")
    privlabel.import_images(folder, study=study)
    privlabel.import_labels(pd.DataFrame({"image": ["monday.png", "today.png"], "a90_email": 0}), study=study)
    (folder / "monday.png").unlink()
    inbox("ann@example.org").save(folder / "tuesday.png")
    inbox("bob@example.org").save(folder / "today.png")
    assert privlabel.import_images(folder, study=study).images_without_labels == ["today.png", "tuesday.png"]
