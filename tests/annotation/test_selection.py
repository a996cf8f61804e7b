import json
import re

import pandas as pd
import pytest
from PIL import Image

import privlabel
from privlabel import PrivlabelError
from privlabel.annotation.designs.unlabelled import spread_evenly
from tests.annotation.conftest import ByFile
from tests.helpers import cells, picture, simulated_tables


def chosen(review, kind):
    return set(cells(review.reviews.query("kind == @kind"), "kind"))


def disputed(review, votes=3):
    suspects = review.export("suspects")
    return suspects[(suspects["votes_present"] - 3 * suspects["label"]).abs() >= votes]


@pytest.mark.slow
def test_agreement_takes_unanimous_disputes_on_the_five_highest_kappas_with_controls(review):
    keys = review.push(selection="agreement")
    top = review.export("agreement")["attribute"][:5]
    assert chosen(review, "agreement") == set(cells(disputed(review)[lambda t: t["attribute"].isin(top)]))
    controls = review.reviews.query("kind == 'control'")
    assert len(controls) / len(keys) == pytest.approx(0.2, abs=0.02)
    assert (controls["label"] == controls["panel"]).all()
    assert 0.5 < (controls["label"] == "absent").mean() < 1
    assert set(controls["attribute"]) <= set(top)
    kinds = review.reviews.loc[keys, "kind"].tolist()
    assert kinds != sorted(kinds)


@pytest.mark.slow
def test_the_votes_the_attributes_and_a_budget_can_be_set(review):
    expected = disputed(review, 2).query("attribute == 'a4_gender'")[:4]
    assert len(review.push(selection="agreement", attributes=["Gender"], min_votes=2, budget=4, controls=0)) == 4
    assert chosen(review, "agreement") == set(cells(expected))


@pytest.mark.slow
def test_a_kappa_threshold_replaces_the_top_five(review):
    best = review.export("agreement")[:2]
    review.push(selection="agreement", min_kappa=best["fleiss_kappa"].min())
    assert set(review.reviews["attribute"]) == set(best["attribute"])


@pytest.mark.slow
def test_a_sample_is_seeded_and_records_its_chance(review):
    options = {"selection": "sample", "per_attribute": 3, "attributes": ["a4_gender"], "controls": 0}
    stratum = set(cells(disputed(review).query("attribute == 'a4_gender' and label == 0")))
    keys = review.push(**options)
    assert chosen(review, "sample") < stratum
    assert review.reviews["chance"].tolist() == [3 / len(stratum)] * 3
    assert review.push(**options) == keys
    assert len(review.push(**options, seed=1)) > 3


@pytest.mark.slow
def test_ranked_goes_on_to_new_cases_only_once_the_old_are_answered(review, truth):
    first = set(cells(review.export("suspects")[:8]))
    keys = review.push(selection="ranked", budget=10)
    assert (chosen(review, "ranked"), len(keys)) == (first, 10)
    assert review.push(selection="ranked", budget=10) == keys
    assert review.push("other.json", selection="ranked", budget=10) == []
    assert review.push("other.json", again=True) == keys
    before = cells(review.export("suspects"), "p_error")
    review.answer_truly(truth)
    after = cells(review.export("suspects"), "p_error")
    assert {after[cell] for cell in first} == {0}
    assert sum(after[cell] != before[cell] for cell in after) > 100
    assert not set(review.push(selection="ranked", budget=10)) & set(keys)
    assert len(chosen(review, "ranked")) == 16


@pytest.mark.slow
def test_tasks_are_blind_and_images_are_clean(review, tmp_path):
    exif = Image.Exif()
    exif.update({0x0112: 6, 0x010F: "Secret camera"})
    for path in (tmp_path / "photos").iterdir():
        picture(int(path.stem)).save(path, "TIFF", exif=exif)
    privlabel.import_images(tmp_path / "photos", study=review.study)
    review.push(attributes=["a4_gender"])
    tasks = json.loads((tmp_path / "tasks.json").read_text())
    assert {tuple(task) for task in tasks} == {("data",)}
    # Apart from its key and its image, every task of an attribute is the same.
    assert len({json.dumps(task["data"] | {"case_id": "", "image": ""}) for task in tasks}) == 1
    for task in tasks:
        [path] = re.fullmatch(
            r"/data/local-files/\?d=(tasks-images/k[0-9a-f]{20}\.jpg)", task["data"]["image"]
        ).groups()
        with Image.open(tmp_path / path) as staged:
            assert (staged.format, staged.size, dict(staged.getexif())) == ("JPEG", (48, 64), {})
    assert 'name="answer"' in (tmp_path / "tasks.config.xml").read_text()
    assert "nudity" in (tmp_path / "tasks.instructions.html").read_text()


@pytest.mark.slow
def test_reasons_and_guidance_follow_the_attribute(review, tmp_path):
    cell = {"image": ["000.jpg"], "attribute": "a31_passport"}
    privlabel.import_labels(pd.DataFrame(cell | {"label": 0}), study=review.study)
    privlabel.import_votes(pd.DataFrame(cell | {"model": "alpha", "answer": "present"}), study=review.study)
    review.push(selection="agreement", attributes=["a4_gender", "a31_passport"], min_votes=1)
    texts = {"passport" in text: text for text in map(json.dumps, json.loads((tmp_path / "tasks.json").read_text()))}
    assert [word in texts[False] for word in ("living", "Statue")] == [True, True]
    assert [word in texts[True] for word in ("living", "Statue")] == [False, False]


@pytest.mark.slow
def test_sensitive_and_unchecked_images_can_be_left_out(review):
    with pytest.raises(PrivlabelError, match="label --attributes a12_semi_nudity,a13_full_nudity"):
        review.push(exclude=["nudity"])
    nudity = pd.DataFrame({"image": [f"{n:03}.jpg" for n in range(100)], "a12_semi_nudity": [1] * 40 + [0] * 60})
    privlabel.import_labels(nudity, study=review.study)
    review.push(exclude=["nudity"])
    assert "040.jpg" <= review.reviews["image"].min() < review.reviews["image"].max() < "100.jpg"


@pytest.mark.slow
def test_unlabelled_photos_get_a_sample_whose_weights_add_up(ready, tmp_path):
    truth, _, votes = simulated_tables(120)
    review = ByFile(tmp_path / "unlabelled", tmp_path)
    privlabel.import_images(tmp_path / "photos", study=review.study)
    privlabel.import_votes(votes, study=review.study)
    with pytest.raises(PrivlabelError, match="--selection unlabelled"):
        review.push()
    assert len(review.push(selection="unlabelled", per_attribute=24)) == 24 * 6
    assert (1 / review.reviews["chance"]).sum() == pytest.approx(120 * 6)
    assert review.export("weighted-metrics")["accuracy"].isna().all()
    review.answer_truly(truth)
    estimates = review.export("weighted-metrics").query("model == 'alpha'")
    actual = ((votes.query("model == 'alpha'")["p_present"] > 0.5).to_numpy() == truth.to_numpy().ravel()).mean()
    assert estimates["accuracy"].mean() == pytest.approx(actual, abs=0.06)
    assert len(review.export("labels")) == 24 * 6
    assert "Estimated accuracy without labels" in privlabel.write_report(study=review.study).report.read_text()


def test_small_strata_pass_their_share_on():
    assert spread_evenly(20, [100, 2, 0, 7]) == [11, 2, 0, 7]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"selection": "rank"}, "Did you mean 'ranked'"),
        ({"per_attribute": 5}, "goes with --selection sample or unlabelled"),
        ({"selection": "agreement", "min_votes": 4}, "Give 0 to 3"),
        ({"min_votes": 1}, "goes with --selection agreement or sample, not round"),
        ({"controls": 1}, "out of range"),
        ({"annotators": 3}, "2 annotators"),
        ({"adjudicate": "ann@example.org"}, "by number"),
        ({"image_base_url": "images.example.org"}, "must be an address"),
    ],
)
def test_bad_options_push_nothing(review, options, message):
    with pytest.raises(PrivlabelError, match=message):
        review.push(**options)
    assert review.reviews.empty


@pytest.mark.slow
def test_attributes_without_labels_take_none_of_the_five_places(review):
    votes = review.export("votes")
    unlabelled = privlabel.taxonomy()["id"][-5:]
    copied = votes.query("model == 'alpha' and attribute == 'a4_gender'")
    perfect = [copied.assign(attribute=a, model=m, run=m) for a in unlabelled for m in votes["model"].unique()]
    privlabel.import_votes(pd.concat(perfect), study=review.study)
    review.push(selection="agreement")
    assert review.reviews["attribute"].nunique() == 5
    assert review.export("suspects").query("paper_rule == 1")["attribute"].nunique() == 5


def test_a_question_without_a_definition_is_shown_once(study, photos, tmp_path):
    privlabel.import_images(photos, study=study)
    votes = pd.DataFrame({"image": ["a.jpg"], "attribute": "flag", "model": "m", "p_present": 0.9})
    privlabel.import_votes(votes, study=study, taxonomy=pd.DataFrame({"id": ["flag"], "question": "A flag?"}))
    privlabel.review_push(study=study, selection="unlabelled", output=tmp_path / "tasks.json")
    [task] = json.loads((tmp_path / "tasks.json").read_text())
    assert (task["data"]["question"], task["data"]["definition"]) == ("A flag?", "")
