import json

import numpy as np
import pandas as pd
import pytest

import privlabel
from tests.annotation.conftest import ByFile, annotation
from tests.helpers import cells, make_images

FACE = "a9_face_complete"
NAMES = [f"{n:02}.png" for n in range(60)]
TRUTH = pd.DataFrame({FACE: np.arange(60) % 2}, pd.Index(NAMES, name="image"))

pytestmark = pytest.mark.slow


@pytest.fixture
def unvoted(study, tmp_path):
    """Two annotators differ on the first six images."""
    privlabel.import_images(make_images(tmp_path / "photos", *NAMES), study=study)
    ann, bob = (TRUTH.reset_index().assign(annotator=name) for name in ("ann", "bob"))
    bob.loc[:5, FACE] ^= 1
    privlabel.import_labels(pd.concat([ann, bob]), study=study)
    return ByFile(study, tmp_path)


@pytest.fixture
def review(unvoted):
    privlabel.import_votes((0.05 + 0.9 * TRUTH).reset_index(), study=unvoted.study, model="m")
    return unvoted


def card(review, name):
    return (
        privlabel.release_create(name, study=review.study, output=review.folder / name).folder / "README.md"
    ).read_text()


@pytest.mark.parametrize("options", [{}, {"selection": "ranked", "controls": 0}], ids=["round", "ranked"])
def test_ties_are_asked_first(review, options):
    review.push(budget=6, **options)
    assert review.reviews["image"].tolist() == NAMES[:6]


def test_ties_need_no_model(unvoted):
    assert "review push" in " ".join(privlabel.status(study=unvoted.study).next_steps)
    unvoted.push(budget=4)
    assert "Go on: 2 ties between annotators" in str(unvoted.answer_truly(TRUTH))
    unvoted.push()
    assert "leave out 54 labels" in str(unvoted.answer_truly(TRUTH))
    assert "6 errors found" in privlabel.write_report(study=unvoted.study).report.read_text()
    assert cells(unvoted.export("labels")) == {(name, FACE): label for name, label in TRUTH[FACE].items()}


def test_an_open_tie_is_no_reason_to_stop_and_counts_on_the_card(review):
    review.push()
    unsure = {key: [annotation(2, "unsure"), annotation(3, "unsure")] for key in review.reviews.index[:3]}
    status = str(review.pull(review.true_answers(TRUTH) | unsure))
    assert ("Settle the 3 ties" in status, "can stop" in status) == (True, False)
    expected = ("Before review | 10.00%", "After review | 5.00% | 5.00% to 5.00%", "leaves that label null: 3.")
    text = card(review, "v1")
    assert [part for part in expected if part not in text] == []
    privlabel.import_labels(TRUTH[:3], study=review.study, corrections=True)
    assert "You can stop" in str(privlabel.review_status(study=review.study))
    assert "After review | 0.00%" in card(review, "v2")


def test_a_tie_that_nudity_keeps_from_the_annotators_is_still_open(review):
    privlabel.import_labels(pd.DataFrame({"image": NAMES[:1], "a13_full_nudity": 1}), study=review.study)
    review.push()
    assert NAMES[0] not in review.reviews["image"].tolist()
    assert "Settle the 1 tie" in str(review.answer_truly(TRUTH))


def test_a_tie_of_classes_is_one_task_that_offers_both_and_is_asked_until_settled(study, tmp_path):
    classes, review = [f"kind{n:02}" for n in range(12)], ByFile(study, tmp_path)
    privlabel.import_images(make_images(tmp_path / "photos", *NAMES), study=study)
    ann = pd.DataFrame({"image": NAMES, "label": classes * 5, "annotator": "ann"})
    bob = ann.assign(annotator="bob")
    bob.loc[:1, "label"] = "kind11"
    privlabel.import_labels(pd.concat([ann, bob]), study=study)
    review.push()
    cases = review.reviews
    assert cases["image"].tolist() == NAMES[:2]
    tasks = {task["data"]["case_id"]: json.dumps(task) for task in json.loads((tmp_path / "tasks.json").read_text())}
    for key, own in zip(cases.index, classes, strict=False):
        [other] = {own, "kind11"} - {cases.loc[key, "attribute"]}
        assert f"{other} instead" in tasks[key]
    answers = dict(zip(cases.index, ["present", "absent"], strict=True))
    assert review.pull({key: [annotation(2, word), annotation(3, word)] for key, word in answers.items()}).go_on
    [key] = review.push()
    assert review.reviews.loc[key, ["image", "attribute"]].tolist() == [NAMES[1], other]
    status = review.pull({key: [annotation(2, "present"), annotation(3, "present")]})
    assert (status.progress.loc[0, "found"], "You can stop" in str(status)) == (2, True)
