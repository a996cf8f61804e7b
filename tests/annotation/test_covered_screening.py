import json

import numpy as np
import pandas as pd
import pytest
from PIL import Image

import privlabel
from privlabel.annotation.designs.screening_sample import check_of
from privlabel.annotation.draws import Frame
from privlabel.annotation.screening import STILL_SEEN, screened_attributes
from privlabel.core.boxes import Box
from privlabel.core.taxonomy.attributes import FACES, PLATES, SIGNATURE
from privlabel.study.opening import open_study
from privlabel.study.shown_covers import are_hidden
from tests.annotation.conftest import annotation
from tests.annotation.covered_study import FOUND, MISSED, Covered, black_in
from tests.helpers import SAMPLE


@pytest.fixture
def covered(tmp_path):
    return Covered(tmp_path, 4)


def shown(folder, key, name="tasks"):
    """The boxes on a task's image; None if it has none."""
    tasks = {task["data"]["case_id"]: task["data"] for task in json.loads((folder / f"{name}.json").read_text())}
    if (image := tasks.get(key, {}).get("image", "gone")).startswith("data:"):
        return black_in(image)
    path = folder / f"{name}-images" / image.rpartition("/")[2]
    return black_in(path) if path.exists() else None


@pytest.mark.slow
def test_a_find_stays_out_until_it_is_covered_and_absent_says_nothing_of_the_original(covered, tmp_path):
    unlocated, found, *_ = covered.names
    covered.redact([*FACES, SIGNATURE])
    covered.vote([unlocated], SIGNATURE)
    keys = covered.sample()
    assert sorted(keys) == covered.names[1:]
    assert "still visible, outside the black boxes?" in (tmp_path / "tasks.json").read_text()
    status = str(covered.answer(keys, present=[found]))
    assert "2 images kept with --redact. People who saw no score checked 3 covered photos" in status
    assert f"in `browse`: {found}." in status
    assert covered.export("labels").empty
    assert (covered.left_out(covered=False), covered.screening(None)) == ({found: STILL_SEEN}, None)
    assert (covered.screening([*FACES, SIGNATURE]).most, covered.screening([*FACES, SIGNATURE]).flagged) == (0, 0)

    covered.draw(found, (0.2, 0.2, 0.3, 0.3))  # The screeners' copy hid that already.
    assert covered.left_out()[found] == STILL_SEEN
    action = covered.draw(found)
    assert (found in covered.left_out(), found in covered.left_out(covered=False)) == (False, True)
    covered.undo(action)
    assert found in covered.left_out()
    privlabel.review_withhold([found], study=covered.study, undo=True)
    assert (list(covered.left_out()), covered.left_out(covered=False)) == ([unlocated], {})
    assert covered.screening([*FACES, SIGNATURE]).flagged == 1


@pytest.mark.slow
def test_the_bound_follows_the_covers_and_a_second_sample_asks_only_what_has_changed(covered):
    found, thinned, thickened, _ = covered.names
    covered.answer(covered.sample(), present=[found])
    covered.draw(found), covered.draw(thickened)
    assert covered.screening().most == 1
    covered.remove(thinned)
    assert covered.screening().most == 2
    keys = covered.sample("second.json")
    assert sorted(keys) == [found, thinned, thickened]
    covered.answer(keys)
    assert covered.screening().most == 0
    covered.redact(PLATES, boxes=())
    assert (covered.screening(PLATES).most, covered.screening(PLATES).flagged) == (3, 4)


@pytest.mark.parametrize("embed", [False, pytest.param(True, marks=pytest.mark.slow)])
def test_an_open_task_follows_its_covers_and_a_settled_one_is_taken_back(covered, tmp_path, embed):
    settled, waiting, other, _ = covered.names
    keys = covered.sample(embed_images=embed)
    covered.answer({settled: keys[settled]})
    covered.draw(settled), covered.draw(waiting)
    privlabel.review_status(study=covered.study)
    assert [shown(tmp_path, keys[one]) for one in (settled, waiting, other)] == [None, [FOUND, MISSED], [FOUND]]
    covered.answer(keys)
    assert covered.screening().most == 1  # The box may have hidden what the sample would have found.


@pytest.mark.slow
def test_a_task_is_covered_when_its_file_changes_or_it_goes_out_again(covered, tmp_path):
    name = covered.names[0]
    key = covered.sample()[name]
    privlabel.review_close(study=covered.study)
    covered.draw(name)
    covered.push("again.json", again=True)
    assert shown(tmp_path, key, "again") == shown(tmp_path, key) == [FOUND, MISSED]
    with Image.open(path := tmp_path / "photos" / name) as image:
        image.resize((2 * image.width, 2 * image.height)).save(path)
    privlabel.review_status(study=covered.study)
    assert shown(tmp_path, key) is None
    covered.redact()
    covered.push("again.json", again=True)
    assert shown(tmp_path, key) == [FOUND, MISSED]

    covered.redact(PLATES, boxes=())
    privlabel.review_status(study=covered.study)
    assert not (tmp_path / "tasks-images").exists()
    assert key not in (later := covered.sample("plates.json")).values()
    assert len(later) == 4


@pytest.mark.slow
def test_a_doubt_keeps_a_photo_out_and_a_box_that_ends_it_must_stay(covered, tmp_path):
    disputed, flagged, *_ = covered.names
    keys = covered.sample(annotators=2)
    answers = {
        keys[disputed]: [annotation(2, "present"), annotation(3, "absent")],
        keys[flagged]: [annotation(2, "unsure", flag=True)],
    }
    covered.pull(answers)
    assert covered.left_out() == {disputed: "doubted by a screener", flagged: "withheld"}
    action = covered.draw(disputed)
    [key] = covered.push("third.json", adjudicate=4)
    assert shown(tmp_path, key, "third") == [FOUND, MISSED]
    covered.pull({key: [annotation(4, "absent")]})
    assert disputed not in covered.left_out()
    covered.undo(action)
    assert covered.left_out()[disputed] == STILL_SEEN


@pytest.mark.slow
def test_samples_of_originals_and_of_covered_photos_stay_apart_also_in_a_shared_copy(covered, tmp_path):
    assert covered.left_out(covered=False) == {}
    plain = covered.sample("plain.json", selection="screen-originals", attributes=FACES[:1], budget=1)
    keys = covered.sample()
    [(name, key)] = plain.items()
    assert (shown(tmp_path, key, "plain"), shown(tmp_path, keys[name])) == ([], [FOUND])
    covered.answer(keys)
    assert (covered.left_out(), len(covered.left_out(covered=False))) == ({}, 4)
    assert (covered.screening().most, covered.screening(None).most) == (0, None)
    covered.answer(plain)
    covered.remove(name)
    privlabel.share(study=covered.study, output=tmp_path / "copy")
    for study in (covered.study, tmp_path / "copy"):
        page = privlabel.write_report(study=study).report.read_text()
        assert "a redacted release would hold 4. People who saw no score checked 4 covered photos" in page
        assert "at most 1 of the 4 images" in page
        assert "checked 1 image, drawn" in page


@pytest.mark.slow
def test_a_copy_of_a_find_needs_a_box_of_its_own(covered, tmp_path):
    with Image.open(min(SAMPLE.glob("*.jpg"))) as image:
        image.save(tmp_path / "photos" / "whole.jpg")
        image.crop((0, 0, image.width * 0.8, image.height * 0.8)).save(tmp_path / "photos" / "crop.jpg")
    privlabel.import_images(tmp_path / "photos", study=covered.study)
    covered.names += ["whole.jpg", "crop.jpg"]
    covered.vote(covered.names, FACES[1]), covered.redact()
    covered.answer(covered.sample(), present=["whole.jpg"])
    covered.draw("whole.jpg")
    assert list(covered.left_out()) == ["crop.jpg"]
    covered.draw("crop.jpg")
    assert covered.left_out() == {}


def test_a_photo_without_a_score_for_the_redaction_is_not_checked(covered):
    covered.vote(covered.names[1:], PLATES[0])
    covered.redact(PLATES)
    assert covered.left_out() == {covered.names[0]: "not checked yet"}
    with open_study(covered.study) as study:
        assert screened_attributes(study) == set(PLATES)


def test_several_covers_can_hide_a_box_together():
    box, left = Box(0.2, 0.2, 0.6, 0.6), Box(0, 0, 0.4, 1)
    assert are_hidden([box], [left, Box(0.4, 0.1, 0.7, 0.6)])
    assert not are_hidden([box], [left, Box(0.41, 0.1, 0.7, 0.6)])
    assert not are_hidden([box], [left, Box(0.4, 0.1, 0.7, 0.59)])


@pytest.mark.parametrize("missed", [20, 60])
@pytest.mark.slow
def test_the_bound_holds_when_finds_are_covered_and_boxes_are_removed(missed):
    random, frame = np.random.default_rng(missed), Frame(np.append(np.ones(400, np.int8), [0] * 5)[:, None], [], None)
    held = []
    for _ in range(150):
        shows, drawn = np.arange(405) < missed, random.permutation(400)[:80]
        draws = pd.DataFrame({"image": drawn, "verdict": np.where(shows[drawn], "present", "absent")})
        finds, thinned = drawn[shows[drawn]], random.random(405) < 0.05
        kept = ~np.isin(np.arange(405), finds[1:])
        shows[finds[:1]] = False  # One is covered, and the rest stay out.
        shows |= thinned | (np.arange(405) >= 400)
        check = check_of(draws.assign(selection=1, stratum_size=400, case_id=drawn), {1: frame}, kept, {1: ~thinned})
        held.append((shows & kept).sum() <= check.most < 160)
    assert np.mean(held) >= 0.96
