import base64
import io
import json

import numpy as np
import pytest
from PIL import Image

import privlabel
from tests.annotation.conftest import ByFile, annotation
from tests.planted_regions import (
    FACE,
    LOWER_LEFT,
    NAMES,
    SCENE,
    SIZE,
    add_detector,
    faces,
    outline_in,
    photo,
    planted_study,
    stripes_in,
)


@pytest.fixture
def review(study, tmp_path):
    return ByFile(planted_study(study, tmp_path / "photos"), tmp_path)


def tasks_of(review, name="tasks.json"):
    """By image and attribute: each task's data, with its `picture`."""
    tasks, cases = {}, review.reviews
    for data in (task["data"] for task in json.loads((review.folder / name).read_text())):
        start, _, encoded = data["image"].partition("base64,")
        content = base64.b64decode(encoded) or (review.folder / start.partition("?d=")[2]).read_bytes()
        cell = tuple(cases.loc[data["case_id"], ["image", "attribute"]]) if data["case_id"] in cases.index else None
        tasks[cell] = data | {"picture": Image.open(io.BytesIO(content))}
    return tasks


def halves(task):
    """The photo, and what is below it."""
    picture = task["picture"]
    return picture.crop((0, 0, picture.width, picture.width // 2)), picture.crop((0, picture.width // 2, *picture.size))


def points_at_the_face(task):
    whole, below = halves(task)
    return outline_in(whole) == pytest.approx(LOWER_LEFT, abs=0.02) and stripes_in(below) == 15


@pytest.mark.parametrize("embed", [False, True])
@pytest.mark.slow
def test_a_sure_box_and_a_wild_guess_make_the_same_task(review, embed):
    add_detector(review.study, faces())
    review.push(selection="ranked", budget=16, controls=0, embed_images=embed)
    tasks = tasks_of(review)
    about_faces = [tasks[name, FACE] for name in NAMES]
    assert all(map(points_at_the_face, about_faces))
    told = [{**task, "case_id": "", "image": "", "picture": task["picture"].size} for task in about_faces]
    assert told == [told[0]] * 8
    assert told[0]["definition"].startswith("The outline, also shown enlarged, is only a guess.")
    for task in (tasks[name, SCENE] for name in NAMES):
        assert (outline_in(task["picture"]), "outline" in task["definition"]) == (None, False)


def test_the_outline_covers_nothing_of_its_box(review):
    add_detector(review.study, faces())
    review.push(selection="ranked", budget=1, controls=0, attributes=[FACE])
    [((name, _), task)] = tasks_of(review).items()
    shown, original = (np.asarray(one.convert("L"), int) for one in (task["picture"], photo(NAMES.index(name))))
    assert np.abs(shown[:600] - original)[420:480, 120:180].max() < 20


@pytest.mark.slow
def test_an_image_that_the_detector_has_not_seen_does_not_stand_out(review, said):
    add_detector(review.study, faces(NAMES[:3]))
    review.push(selection="ranked", budget=8, controls=0, attributes=[FACE])
    assert {task["picture"].size for task in tasks_of(review).values()} == {SIZE}
    assert "no task has an outline" in said.text
    add_detector(review.study, faces(NAMES[3:6]))
    review.push(again=True)
    tasks = tasks_of(review)
    assert [outline_in(halves(task)[0]) is not None for task in tasks.values()] == [True] * 8
    assert all(points_at_the_face(tasks[name, FACE]) for name in NAMES[:6])
    assert "the image of 2 tasks" in said.text


@pytest.mark.slow
def test_a_review_that_began_without_a_detector_keeps_its_copies_until_it_closes(review):
    folder = review.folder / "tasks-images"
    disputed, _ = review.push(selection="ranked", budget=2, controls=0, attributes=[FACE])
    plain = set(folder.iterdir())
    review.pull({disputed: [annotation(2, "present"), annotation(3, "absent")]})
    add_detector(review.study, faces())
    review.push(selection="ranked", budget=3, controls=0, attributes=[FACE])
    review.push("third.json", adjudicate=4)
    tasks = [*tasks_of(review).values(), *tasks_of(review, "third.json").values()]
    assert len(tasks) > 2
    assert all(map(points_at_the_face, tasks))
    assert plain < set(folder.iterdir())
    privlabel.review_withhold([review.reviews.loc[disputed, "image"]], study=review.study)
    assert (len(plain & set(folder.iterdir())), list(review.folder.glob("third-images/*"))) == (1, [])
    privlabel.review_close(study=review.study, pull=False)
    assert not folder.exists()


@pytest.mark.slow
def test_a_photo_that_is_saved_again_keeps_its_outline(review):
    add_detector(review.study, faces())
    review.push(selection="ranked", budget=1, controls=0, attributes=[FACE])
    [(name, _)] = tasks_of(review)
    photo(NAMES.index(name)).resize((2400, 1200), Image.Resampling.NEAREST).save(review.folder / "photos" / name)
    privlabel.write_report(study=review.study, images=False)
    [task] = tasks_of(review).values()
    assert (task["picture"].width, points_at_the_face(task)) == (2048, True)


def test_a_question_about_a_whole_image_has_no_outline(review):
    add_detector(review.study, faces())
    review.push(selection="screen", attributes=[FACE])
    assert {task["picture"].size for task in tasks_of(review).values()} == {SIZE}
