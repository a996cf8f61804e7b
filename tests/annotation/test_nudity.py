"""Who is kept out of a review."""

import numpy as np
import pandas as pd
import pytest

import privlabel
from privlabel.annotation.review_results import ReviewResults
from privlabel.annotation.sensitive import kept_from_annotators, to_blur
from privlabel.study.opening import open_study
from tests.annotation.conftest import ByFile
from tests.helpers import cells, make_images

GENDER, NUDITY = "a4_gender", "a12_semi_nudity"
NAMES = pd.Index([f"{n:03}.png" for n in range(120)], name="image")
TRUTH = pd.DataFrame({GENDER: np.arange(120) % 2, NUDITY: (np.arange(120) < 12).astype(int)}, NAMES)
MISSED, FALSE_ALARM = NAMES[11], NAMES[13]

pytestmark = pytest.mark.slow


def reviewed(study, tmp_path, labels, p_nudity):
    """Four images lack their label of gender: one with nudity, one whose nudity was missed, and two others."""
    privlabel.import_images(make_images(tmp_path / "photos", *NAMES), study=study)
    labels = labels.copy()
    labels.loc[NAMES[[1, 11, 13, 15]], GENDER] = 0
    privlabel.import_labels(labels, study=study)
    privlabel.import_votes((0.02 + 0.96 * TRUTH).assign(**{NUDITY: p_nudity}).reset_index(), study=study, model="m")
    return ByFile(study, tmp_path)


@pytest.fixture
def review(study, tmp_path):
    """The model says that every image has nudity, and is surest of those that do and of one more."""
    p_nudity = np.where(TRUTH[NUDITY] | (NAMES == FALSE_ALARM), 0.9999, np.linspace(0.55, 0.93, 120))
    return reviewed(study, tmp_path, TRUTH.assign(**{NUDITY: TRUTH[NUDITY].where(NAMES != MISSED, 0)}), p_nudity)


def asked(review, image):
    return sorted(review.reviews.query("image == @image")["attribute"])


def test_a_model_that_leans_toward_nudity_blurs_images_and_shuts_none_out(review):
    with open_study(review.study) as study, study.reading():
        results = ReviewResults(study)
        assert NAMES[kept_from_annotators(results)].tolist() == [*NAMES[:12], FALSE_ALARM]
        assert to_blur(results).all()


def test_nudity_in_doubt_is_asked_first_and_a_stop_says_what_was_left_out(review):
    review.push(budget=2)
    assert set(cells(review.reviews)) == {(MISSED, NUDITY), (FALSE_ALARM, NUDITY)}
    while (status := review.answer_truly(TRUTH)).go_on:
        review.push(budget=40)
    assert [asked(review, image) for image in (MISSED, FALSE_ALARM)] == [[NUDITY], [NUDITY, GENDER]]
    assert GENDER in asked(review, NAMES[15])
    for text in (str(status), str(privlabel.status(study=review.study))):
        assert "leave out 12 labels of 12 images with known or likely nudity" in text.partition("You can stop")[2]


def test_nudity_without_a_label_is_asked_where_it_hides_a_likely_error(study, tmp_path):
    review = reviewed(study, tmp_path, TRUTH[[GENDER]], np.where(NAMES <= FALSE_ALARM, 0.8, 0.05))
    review.push(budget=4)
    assert set(cells(review.reviews)) == {*((NAMES[n], NUDITY) for n in (1, 11, 13)), (NAMES[15], GENDER)}
    assert review.answer_truly(TRUTH).go_on
    review.push(budget=1, random=0)
    assert asked(review, FALSE_ALARM) == [NUDITY, GENDER]


def test_where_people_have_marked_no_nudity_the_likeliest_images_are_checked_for_it_first(study, tmp_path, said):
    p_nudity = np.where(np.arange(120) < 2, 0.85, np.linspace(0.02, 0.2, 120))
    review = reviewed(study, tmp_path, TRUTH.assign(**{NUDITY: 0}), p_nudity)
    review.push(budget=3, attributes=[GENDER])
    assert not asked(review, NAMES[1])
    assert "Nudity is in doubt in 2 images. A round without --attributes" in said.text
    review.push(budget=5)
    assert [asked(review, image) for image in NAMES[:2]] == [[NUDITY]] * 2


def test_a_case_that_is_held_back_is_not_waited_for(review):
    review.push(budget=3)
    [held] = review.reviews.query("attribute == @GENDER").index
    marks = pd.DataFrame({"image": [review.reviews.loc[held, "image"]], NUDITY: 1})
    privlabel.import_labels(marks, study=review.study, corrections=True)
    assert "Finish the" not in str(review.pull(review.true_answers(TRUTH) | {held: []}))
    assert "review pull" not in " ".join(privlabel.status(study=review.study).next_steps)


def test_a_review_that_nudity_leaves_nothing_to_ask_says_so(study, tmp_path):
    privlabel.import_images(make_images(tmp_path / "photos", *NAMES[:2]), study=study)
    privlabel.import_labels(TRUTH[:2], study=study)
    privlabel.import_votes(TRUTH[[GENDER]][:2].reset_index(), study=study, model="m")
    review = ByFile(study, tmp_path)
    review.push(selection="ranked", controls=0, budget=1, include_nudity=True)
    assert "2 labels of 2 images with known or likely nudity" in str(privlabel.review_status(study=study))
    assert "known or likely nudity" in privlabel.write_report(study=study).report.read_text()
