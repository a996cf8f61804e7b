import numpy as np
import pandas as pd
import pytest
from scipy import stats

import privlabel
from privlabel import PrivlabelError
from privlabel.annotation.designs.screening_sample import check_of
from privlabel.annotation.draws import Frame
from tests.annotation.conftest import ByFile, annotation
from tests.helpers import SAMPLE, invoke, make_images

NAMES = sorted(path.name for path in SAMPLE.glob("*.jpg"))


@pytest.fixture
def screened(study, tmp_path):
    """The first two images are flagged, and no model has seen the last."""
    privlabel.import_images(SAMPLE, study=study)
    phone, email = np.full((2, len(NAMES) - 1), 0.1)
    phone[:2], email[1] = (0.7, 0.8), 0.9
    votes = pd.DataFrame({"image": NAMES[:-1], "a49_phone": phone, "a90_email": email})
    votes = votes.melt("image", var_name="attribute", value_name="p_present")
    privlabel.import_votes(votes.assign(model="m"), study=study)
    return ByFile(study, tmp_path)


@pytest.mark.slow
def test_flagged_has_a_row_for_each_image_with_the_riskiest_first(screened):
    privlabel.review_withhold([NAMES[0]], study=screened.study)
    table = screened.export("flagged")
    assert table[:2].round(2).to_numpy().tolist() == [
        [NAMES[1], 0.9, "a90_email|a49_phone", 0],
        [NAMES[0], 0.7, "a49_phone", 1],
    ]
    assert (len(table), table["image"].iloc[-1], table["score"].count()) == (len(NAMES), NAMES[-1], len(NAMES) - 1)
    privlabel.import_labels(pd.DataFrame({"image": [NAMES[5]], "a90_email": 1}), study=screened.study)
    assert privlabel.export("flagged", study=screened.study, attributes=["a90_email"])["image"][0] == NAMES[5]


@pytest.mark.slow
def test_what_a_screening_finds_is_withheld_and_the_card_bounds_the_rest(screened, tmp_path):
    invoke("review", "withhold", "--flagged", "--study", screened.study)
    privlabel.review_withhold(NAMES[-1:], study=screened.study, undo=True)
    keys = screened.push(selection="screen", budget=6, annotators=1)
    assert screened.push(selection="screen", budget=6) == keys
    assert "Is any of these visible?" in (tmp_path / "tasks.json").read_text()
    cases = screened.reviews.loc[keys]
    assert (cases["image"].nunique(), set(cases["image"]) & set(NAMES[:2])) == (6, set())
    screened.pull({key: [annotation(2, "absent")] for key in keys[1:]})
    privlabel.review_decide(cases[:1].assign(decision="present"), study=screened.study)
    assert screened.export("flagged").query("withheld == 1")["image"].nunique() == 3
    assert screened.export("labels")["label"].tolist() == [0] * 10

    kept = len(NAMES) - 3
    assert privlabel.release_create("v1", study=screened.study, output=tmp_path / "v1").facts["images"] == kept
    card = (tmp_path / "v1" / "README.md").read_text()
    assert f"3 images of the original folder were withheld. This release has {kept}." in card
    assert f"at most {kept - 5} of the {kept} images" in card
    assert "5 blind, 1 by decisions" in card
    page = privlabel.write_report(study=screened.study).report.read_text()
    assert f"counting every withheld image, at most {kept - 2} show" in page
    assert "Likely label errors</h2>" not in page

    privlabel.review_withhold(list(cases["image"][1:3]), study=screened.study)
    privlabel.release_create("v1", study=screened.study, output=tmp_path / "v1")
    card = (tmp_path / "v1" / "README.md").read_text()
    assert f"at most {kept - 5} of the {kept - 2} images" in card
    assert "Labels added: 6." in card


def released(study, output, version="v1"):
    privlabel.release_create(version, study=study, output=output, own_ids=True)
    return sorted(pd.read_parquet(output / "train" / "metadata.parquet")["image_id"])


@pytest.mark.slow
def test_an_image_that_a_screener_doubts_goes_neither_into_a_release_nor_to_the_hub(screened, tmp_path):
    privlabel.review_withhold(study=screened.study, flagged=True)
    privlabel.review_withhold(NAMES[2:], study=screened.study, undo=True)
    keys = screened.push(selection="screen", budget=4)
    assert released(screened.study, tmp_path / "v1") == NAMES[2:]
    answers = [
        [annotation(2, "present")],
        [annotation(2, "present"), annotation(3, "absent")],
        [annotation(2, "unsure")],
    ]
    screened.pull(dict(zip(keys, answers, strict=False)))
    with pytest.raises(PrivlabelError, match="3 images that the screening has not cleared"):
        privlabel.publish(tmp_path / "v1", "lab/set", dry_run=True)
    doubted = screened.reviews.loc[keys[:3]]
    assert released(screened.study, tmp_path / "v1") == sorted(set(NAMES[2:]) - set(doubted["image"]))
    assert "Would create" in privlabel.publish(tmp_path / "v1", "lab/set", dry_run=True)
    privlabel.review_decide(doubted.assign(decision="absent"), study=screened.study)
    assert released(screened.study, tmp_path / "v1") == NAMES[2:]
    card = (tmp_path / "v1" / "README.md").read_text()
    assert ("saw no score" in card, "recorded decisions on 3 images" in card) == (False, True)


def test_what_was_not_cleared_stays_out_until_someone_lets_it_in(screened, tmp_path, said):
    privlabel.review_withhold(study=screened.study, flagged=True)
    later = pd.DataFrame({"image": NAMES[2:4], "attribute": ["a49_phone", "a13_full_nudity"], "p_present": [0.95, 0.6]})
    privlabel.import_votes(later.assign(model="another"), study=screened.study)
    assert released(screened.study, tmp_path / "v1") == NAMES[4:-1]
    for text in ("Left out 3 images", f"Flagged: {NAMES[2]}", f"nudity: {NAMES[3]}", f"by a model: {NAMES[-1]}"):
        assert text in said.text
    assert "had not cleared them: 3." in (tmp_path / "v1" / "README.md").read_text()
    privlabel.review_withhold([NAMES[3], NAMES[-1]], study=screened.study, undo=True)
    assert released(screened.study, tmp_path / "v2", "v2") == NAMES[3:]


def test_another_model_does_not_clear_what_the_detector_has_not_seen(screened, tmp_path):
    options = {"study": screened.study, "models": [], "attributes": ["a49_phone"]}
    privlabel.label(**options, raters=[lambda images: [0.01] * len(images)], limit=5)
    privlabel.review_withhold(study=screened.study, flagged=True, above=0.3)
    assert released(screened.study, tmp_path / "v1") == NAMES[2:5]


def test_letting_an_image_in_accepts_only_what_was_found_by_then(screened, tmp_path):
    privlabel.review_withhold(study=screened.study, flagged=True)
    privlabel.review_withhold(NAMES[:4], study=screened.study, undo=True)
    found = {"image": NAMES[1:4], "attribute": ["a49_phone", "a13_full_nudity", "a4_gender"], "p_present": 0.99}
    privlabel.import_votes(pd.DataFrame(found).assign(model="another"), study=screened.study)
    assert released(screened.study, tmp_path / "v1") == NAMES[:2] + NAMES[4:-1]


@pytest.mark.slow
def test_labels_that_miss_everything_overrule_no_detector(tmp_path, study):
    names = [f"{number:02}.png" for number in range(40)]
    privlabel.import_images(make_images(tmp_path / "photos", *names), study=study)
    privlabel.import_labels(pd.DataFrame({"image": names, "a9_face_complete": 0}), study=study)
    found = [0.97] * 3 + [0.7] + [0.02] * 36
    votes = pd.DataFrame({"image": names, "attribute": "a9_face_complete", "model": "detector", "p_present": found})
    privlabel.import_votes(votes, study=study)
    suspects = privlabel.export("suspects", study=study)
    assert sorted(suspects.query("p_error > 0.5")["image"]) == names[:3]
    assert sorted(privlabel.export("flagged", study=study).query("score > 0.5")["image"]) == names[:4]

    privlabel.import_votes(votes.assign(model="unsure", p_present=np.clip(found, 0, 0.8)), study=study)
    assert sorted(privlabel.export("suspects", study=study).query("p_error > 0.5")["image"]) == names[:3]

    for model in ("blind", "also blind"):
        privlabel.import_votes(votes.assign(model=model, p_present=0.01), study=study)
    review = ByFile(study, tmp_path)
    review.push(selection="ranked", budget=1, controls=0)
    privlabel.review_decide(review.reviews.assign(decision="absent"), study=study)
    flagged = privlabel.export("flagged", study=study).query("score > 0.5")["image"]
    assert set(flagged) == set(names[:3]) - set(review.reviews["image"]) != set(names[:3])


def test_a_release_without_a_sample_claims_no_bound(screened, tmp_path):
    privlabel.review_withhold(study=screened.study, flagged=True, attributes=["a90_email"])
    privlabel.release_create("v1", study=screened.study, output=tmp_path / "v1")
    card = (tmp_path / "v1" / "README.md").read_text()
    assert [text for text in ("Nobody has checked", "not cleared them: 1", "above 0.5") if text not in card] == []
    assert "extra_gated_prompt: Do not use this dataset to identify anyone.\n" in card
    with pytest.raises(PrivlabelError, match="label --attributes a4_gender"):
        privlabel.review_withhold(study=screened.study, flagged=True, attributes=["a4_gender"])


def test_a_release_that_was_not_screened_is_not_to_be_passed_on(screened, tmp_path):
    privlabel.review_withhold([NAMES[0]], study=screened.study)
    privlabel.import_labels(pd.DataFrame({"image": [NAMES[5]], "a90_email": 1}), study=screened.study)
    privlabel.release_create("v1", study=screened.study, output=tmp_path / "v1")
    _, gate, card = (tmp_path / "v1" / "README.md").read_text().split("---\n", 2)
    assert "do not pass it on" in " ".join(gate.split())
    assert "do not pass it on" in card


def test_a_sample_of_the_folder_still_has_its_withheld_images(screened):
    privlabel.review_withhold(study=screened.study, flagged=True)
    sent = screened.push(selection="unlabelled", attributes=["a49_phone"], annotators=1)
    screened.pull({key: [annotation(2, "absent")] for key in sent})
    [row] = screened.export("weighted-metrics").to_dict("records")
    assert (len(sent), row["prevalence_high"]) == (len(NAMES) - 3, pytest.approx(2 / (len(NAMES) - 1)))


@pytest.mark.parametrize("private", [5, 30, 120])
def test_the_bound_holds_what_is_left(private):
    frame = Frame(np.append(np.ones(1000, np.int8), [0] * 7)[:, None], [0, 0.1], None)
    coverage = 0
    for found in range(min(private, 30) + 1):
        draws = pd.DataFrame({"image": range(100), "verdict": ["present"] * found + ["absent"] * (100 - found)})
        check = check_of(
            draws.assign(selection=1, stratum_size=1000, case_id=range(100)), {1: frame}, np.arange(1007) >= found
        )
        coverage += stats.hypergeom.pmf(found, 1000, private, 100) * (private - found + 7 <= check.most)
    assert coverage >= 0.975
    assert check.most < 450


@pytest.mark.slow
def test_status_counts_the_decisions_that_withhold_and_names_the_models(screened, said):
    privlabel.review_withhold(study=screened.study, flagged=True)
    assert {entry.partition(" ")[2] for entry in privlabel.review_status(study=screened.study).withheld} == {
        "(by the models)"
    }
    keys = screened.push(selection="screen", budget=4)
    privlabel.review_withhold([screened.reviews.loc[keys[3], "image"]], study=screened.study)
    status = privlabel.review_decide(screened.reviews.loc[keys[:2]].assign(decision="present"), study=screened.study)
    assert str(status).splitlines()[0] in privlabel.write_report(study=screened.study, images=False).report.read_text()
    assert "Recorded 2 decisions (2 present)." in said.text
    assert str(status).startswith(
        "4 cases: 2 present, 0 absent, 0 unsure, 0 conflict, 1 pending, 1 withdrawn. "
        "That includes 3 cases whose photo is now withheld."
    )
