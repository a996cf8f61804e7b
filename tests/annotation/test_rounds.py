import json

import numpy as np
import pandas as pd
import pytest

import privlabel
from privlabel import PrivlabelError
from privlabel.annotation import serving
from privlabel.annotation.cases import wording_of
from privlabel.annotation.draws import ChosenCase, Draw, DrawKind
from privlabel.annotation.sending import push_to_file
from privlabel.core.taxonomy.taxonomy_tables import read_taxonomy
from privlabel.evaluation.scoring import kept_scores
from privlabel.study.opening import open_study
from tests.annotation.conftest import ByFile, annotation
from tests.annotation.label_studio import FACE, small_study
from tests.helpers import cells, make_images, simulated_tables

CLASSES = ["cat", "dog", "fox"]


def errors_in(review, truth):
    return sum(label != truth.loc[cell] for cell, label in cells(review.export("labels")).items())


def total(review):
    return review.export("progress").set_index("attribute").loc["all"]


def next_steps(review):
    return " ".join(privlabel.status(study=review.study).next_steps)


@pytest.mark.slow
def test_rounds_go_on_until_few_errors_are_left_and_the_card_says_how_many(review, truth, tmp_path):
    errors, suspects = errors_in(review, truth), review.export("suspects")
    keys = review.push(budget=30)
    assert review.push() == keys
    drawn = review.reviews.groupby("kind")
    assert drawn.size().to_dict() == {"random": 3, "ranked": 27}
    assert set(cells(drawn.get_group("ranked"))) == set(cells(suspects[:27]))
    assert cells(review.reviews, "p_error").items() <= cells(suspects, "p_error").items()
    assert "Finish the 30 open cases" in str(privlabel.review_status(study=review.study))

    status = review.answer_truly(truth)
    assert "Go on: the next round of 30 tasks" in str(status)
    assert "in 5 min of annotators' time" in str(status)
    assert status.annotators["seconds"].tolist() == [4, 6]
    assert "review push" in next_steps(review)
    assert "release" not in next_steps(review)
    while status.go_on:
        assert len(review.push()) == 30
        status = review.answer_truly(truth)
        assert total(review)["left_low"] <= errors_in(review, truth) <= total(review)["left_high"]
    assert "You can stop" in str(status)
    assert "review close" in next_steps(review)
    progress = review.export("progress").set_index("attribute")
    assert progress.loc["all", "found"] == errors - errors_in(review, truth) > 0.9 * errors
    assert progress.loc["all", "reviewed"] == progress["reviewed"][1:].sum() == len(review.reviews) < 4 * errors

    privlabel.release_create("v1", study=review.study, output=tmp_path / "v1", images=False)
    card = (tmp_path / "v1" / "README.md").read_text()
    found, left = progress.loc["all", ["found", "left"]]
    assert f"| Before review | {(found + left) / 720:.2%} |" in card
    assert f"| After review | {left / 720:.2%} |" in card
    page = privlabel.write_report(study=review.study).report.read_text()
    assert [text for text in ("You can stop", "Errors found against tasks", "Annotator 2") if text not in page] == []


@pytest.mark.slow
def test_a_ranked_list_alone_never_ends_a_review_or_gives_a_rate(review, truth, tmp_path):
    review.push(selection="ranked", budget=300)
    assert review.answer_truly(truth).go_on
    assert total(review)["left_high"] == 720 - 300
    privlabel.release_create("v1", study=review.study, output=tmp_path / "v1", images=False)
    assert "has not been measured" in (tmp_path / "v1" / "README.md").read_text()


@pytest.mark.slow
def test_the_bound_allows_for_what_no_finished_round_has_seen(review, truth, tmp_path):
    review.push(budget=100, random=1, attributes=["a4_gender"])
    hard = review.reviews.index[0]
    answers = review.true_answers(truth)
    review.pull(answers | {hard: []})
    assert total(review)["left_high"] == 720 - 99
    review.pull(answers)
    bounds = review.export("progress").set_index("attribute")["left_high"]
    assert (bounds["a4_gender"] < 10, bounds["a17_color"]) == (True, 120)
    assert bounds["all"] == bounds["a4_gender"] + 600

    new = make_images(tmp_path / "more", *(f"{n}.png" for n in range(150)))
    names = [f"{n}.png" for n in range(120, 150)]
    privlabel.import_images(new, study=review.study)
    privlabel.import_labels(pd.DataFrame({"image": names, "a4_gender": 0}), study=review.study)
    votes = pd.DataFrame({"image": names, "attribute": "a4_gender", "model": "late", "p_present": 0.1})
    privlabel.import_votes(votes, study=review.study)
    assert total(review)["left_high"] == bounds["all"] + 30


@pytest.mark.slow
def test_importing_the_corrected_labels_does_not_hide_what_the_random_cases_showed(review, truth):
    review.push(budget=100, random=0.6)
    review.answer_truly(truth)
    before = total(review)
    privlabel.import_labels(review.export("labels"), study=review.study)
    columns = ["found", "left_low", "left_high"]
    assert total(review)["left"] < 2 * before["left"] + 5
    assert total(review)[columns].tolist() == before[columns].tolist()


@pytest.mark.slow
def test_withheld_images_are_left_out_and_that_is_said(review, truth):
    review.push(budget=20)
    privlabel.review_withhold([review.reviews["image"].iloc[0]], study=review.study)
    assert "leave out 6 labels" in str(review.answer_truly(truth))


@pytest.mark.slow
def test_verdicts_on_unlabelled_cells_change_the_scores_of_other_images(ready, tmp_path):
    truth, _, votes = simulated_tables(120)
    review = ByFile(tmp_path / "unlabelled", tmp_path)
    privlabel.import_images(tmp_path / "photos", study=review.study)
    privlabel.import_votes(votes, study=review.study)

    def loss():
        scores = review.export("scores").merge(review.reviews, how="left").query("verdict.isna()")
        return np.mean([(score - truth.loc[cell]) ** 2 for cell, score in cells(scores, "score").items()])

    review.push(selection="unlabelled")
    before = loss()
    review.answer_truly(truth)
    assert loss() < 0.8 * before


@pytest.mark.slow
def test_the_fit_is_kept_until_its_input_changes(review, truth, monkeypatch):
    fits, estimate = [], kept_scores.score_evidence
    monkeypatch.setattr(kept_scores, "score_evidence", lambda *given: fits.append(given) or estimate(*given))
    first = review.export("suspects")
    review.push(budget=5)
    assert review.export("suspects").equals(first)
    assert len(fits) == 1
    (review.study / "kept-arrays" / "scores").write_bytes(b"PK damaged")
    assert review.export("suspects").equals(first)
    review.answer_truly(truth)
    assert not review.export("suspects").equals(first)
    assert len(fits) == 3


@pytest.fixture
def classes(study, tmp_path):
    """Image 0 is a dog and image 1 a fox. Both are labelled cat, and the model takes both for dogs."""
    names = [f"{n}.jpg" for n in range(45)]
    given = np.array([0, 0, *np.arange(2, 45) % 3])
    seen = np.eye(3)[[1, 1, *given[2:]]] * 0.9 + 0.03
    privlabel.import_images(make_images(tmp_path / "photos", *names), study=study)
    taxonomy = pd.DataFrame({"id": CLASSES, "name": CLASSES, "question": [f"A {name}?" for name in CLASSES]})
    labels = pd.DataFrame(np.eye(3, dtype=int)[given], pd.Index(names, name="image"), CLASSES)
    privlabel.import_labels(labels, study=study, taxonomy=taxonomy)
    cell = pd.MultiIndex.from_product([names, CLASSES], names=["image", "attribute"])
    privlabel.import_votes(pd.DataFrame({"p_present": seen.ravel(), "model": "m"}, cell).reset_index(), study=study)
    return ByFile(study, tmp_path)


def classes_of(review, image):
    return review.export("labels").query("image == @image and label == 1")["attribute"].tolist()


def both(answer, reason=None):
    return [annotation(person, answer, reason=reason) for person in (2, 3)]


@pytest.mark.parametrize("selection", ["round", "ranked"])
@pytest.mark.slow
def test_a_wrong_class_is_one_task_and_one_correction(classes, selection, tmp_path):
    classes.push(selection=selection, budget=2, controls=0)
    cases = classes.reviews.sort_values("image")
    assert cases[["image", "attribute"]].to_numpy().tolist() == [["0.jpg", "dog"], ["1.jpg", "dog"]]
    offered = json.loads((tmp_path / "tasks.json").read_text())[0]["data"]["reasons"]
    assert [reason["value"] for reason in offered] == ["cat instead", "fox instead", "None of these"]
    dog, fox = cases.index
    classes.pull({dog: both("present"), fox: both("absent", "fox instead")})
    assert [classes_of(classes, image) for image in cases["image"]] == [["dog"], ["fox"]]
    assert total(classes)[["reviewed", "found"]].tolist() == [2, 2]
    changes = classes.export("changes").query("image == '1.jpg'")
    assert cells(changes, "new") == {("1.jpg", "cat"): 0, ("1.jpg", "fox"): 1}
    classes.pull({dog: [annotation(2, "present")]})
    assert classes_of(classes, "0.jpg") == ["cat"]


def decide(review, image, attribute, decision):
    table = pd.DataFrame({"image": [image], "attribute": attribute, "decision": decision})
    privlabel.review_decide(table, study=review.study)


def labels_of(review, image):
    return review.export("labels").query("image == @image")["label"].tolist()


@pytest.mark.slow
def test_annotators_who_agree_on_none_of_the_classes_rule_out_all_at_once(classes):
    classes.push(budget=2)
    first, second = classes.reviews.sort_values("image").index
    one_names_a_class = [annotation(2, "absent", reason="None of these"), annotation(3, "absent", reason="fox instead")]
    classes.pull({first: both("absent", "None of these"), second: one_names_a_class})
    assert [labels_of(classes, image) for image in ("0.jpg", "1.jpg")] == [[0, 0, 0], [1, 0, 0]]
    assert total(classes)["found"] == 1
    asked_next = classes.push(budget=5)
    assert {"0.jpg", "1.jpg"} & set(classes.reviews.loc[asked_next, "image"]) == {"1.jpg"}


@pytest.mark.slow
def test_none_of_the_classes_can_be_decided_under_any_class_and_taken_back(classes):
    classes.push(budget=2)
    decide(classes, "0.jpg", "cat", "None of these")  # It was asked as a dog.
    assert labels_of(classes, "0.jpg") == [0, 0, 0]
    assert cells(classes.export("changes"), "new") == {("0.jpg", "cat"): 0}
    decide(classes, "0.jpg", "cat", "pending")
    assert classes_of(classes, "0.jpg") == ["cat"]


@pytest.mark.slow
def test_none_of_the_classes_outranks_the_answers_on_another_class_until_one_is_decided(classes):
    classes.pull({key: both("absent") for key in classes.push(budget=2)})
    classes.pull({key: both("present") for key in classes.push(budget=2)})
    assert classes_of(classes, "0.jpg") != []
    decide(classes, "0.jpg", "dog", "none of these")
    assert labels_of(classes, "0.jpg") == [0, 0, 0]
    classes.pull({key: [] for key in classes.reviews.index}, accept_deletions=True)
    decide(classes, "0.jpg", "dog", "present")
    assert classes_of(classes, "0.jpg") == ["dog"]


def test_only_a_class_can_be_none_of_these(tmp_path):
    review = ByFile(small_study(tmp_path), tmp_path)
    review.push()
    with pytest.raises(PrivlabelError, match="is no class"):
        decide(review, "telling name 0.png", FACE, "none of these")


def test_among_many_classes_none_is_told_apart_from_one_that_is_not_offered():
    taxonomy = read_taxonomy([f"kind {n}" for n in range(12)])
    wording = wording_of(taxonomy, ChosenCase(Draw(0, 0, DrawKind.RANKED, 1, "", 1), 1, 0, 0.5, rivals=range(1, 12)))
    assert wording.reasons[-3:] == ["kind 9 instead", "Another class", "None of all 12 classes"]
    assert [wording.classes.get(reason) for reason in wording.reasons[-2:]] == [None, "none of these"]
    assert "kind 11" in wording.guidance


@pytest.mark.slow
def test_an_image_is_asked_again_until_it_has_a_class(classes):
    truth = pd.DataFrame(0, ["0.jpg", "1.jpg"], CLASSES)
    truth.loc["0.jpg", "dog"] = truth.loc["1.jpg", "fox"] = 1
    classes.push(budget=2)
    classes.answer_truly(truth)
    while classes_of(classes, "1.jpg") != ["fox"]:
        assert len(classes_of(classes, "1.jpg")) <= 1
        [key] = classes.push(budget=1)
        assert classes.reviews.loc[key, "image"] == "1.jpg"
        classes.answer_truly(truth)
    assert total(classes)["found"] == 2


@pytest.mark.slow
def test_labels_that_an_import_has_changed_have_had_no_chance(review, truth):
    review.push(budget=300, random=0.8)
    review.answer_truly(truth)
    labels = review.export("labels").merge(review.reviews[["image", "attribute", "verdict"]], how="left")
    flipped = labels[labels["verdict"].isna()][:150].drop(columns="verdict")
    privlabel.import_labels(flipped.assign(label=1 - flipped["label"]), study=review.study)
    assert total(review)["left_low"] <= errors_in(review, truth) <= total(review)["left_high"]


@pytest.mark.slow
def test_the_advice_is_about_what_a_plain_push_would_send(review, truth):
    nudity = pd.DataFrame({"image": truth.index, "a12_semi_nudity": 0, "a31_passport": [1] * 40 + [0] * 80})
    privlabel.import_labels(nudity, study=review.study)
    review.push(budget=30, attributes=["a4_gender"], exclude=["a31_passport"])
    assert review.answer_truly(truth).go_on
    review.push()
    assert review.reviews["image"].min() >= "040.jpg"
    assert review.reviews["attribute"].nunique() > 1
    privlabel.import_labels(truth, study=review.study, taxonomy=privlabel.taxonomy().query("id != 'a31_passport'"))
    assert len(review.export("progress")) == 7


@pytest.mark.slow
def test_conflicts_and_abandoned_cases_are_no_reason_to_stop_and_no_bar_to_closing(review, truth):
    keys = review.push(budget=150)
    conflict = [annotation(2, "present"), annotation(3, "absent")]
    assert "Settle the 150 conflicts" in str(review.pull(dict.fromkeys(keys, conflict)))
    left_open = review.reviews.query("kind == 'random'").index[0]
    review.pull(review.true_answers(truth) | {left_open: conflict[:1]})
    assert "You can stop" in str(privlabel.review_close(study=review.study))
    assert "release create" in next_steps(review)


@pytest.mark.slow
def test_small_rounds_draw_their_share_at_random_too(review, truth):
    for _ in range(3):
        review.push(budget=3)
        review.answer_truly(truth)
    assert review.reviews["kind"].value_counts().to_dict() == {"ranked": 8, "random": 1}


@pytest.mark.slow
def test_a_push_after_closing_brings_back_the_images_of_earlier_files(review, tmp_path):
    review.push(budget=5)
    staged = set((tmp_path / "tasks-images").iterdir())
    privlabel.review_close(study=review.study)
    review.push("more.json", budget=10)
    assert set((tmp_path / "tasks-images").iterdir()) == staged


@pytest.mark.slow
def test_a_queue_that_has_run_out_is_filled_again_once_there_are_new_images(tmp_path, monkeypatch, said):
    review, refiller = ByFile(small_study(tmp_path), tmp_path), serving.Refiller(budget=60)

    def by_file(study, gate, _client, *sending):
        return push_to_file(study, gate, tmp_path / "tasks.json", *sending)

    def cases_after_refill():
        with open_study(review.study) as study:
            refiller.refill(study, None)
        return len(review.reviews)

    monkeypatch.setattr(serving, "push_to_server", by_file)
    assert cases_after_refill() == 6
    review.pull({key: [annotation(2, "absent"), annotation(3, "absent")] for key in review.reviews.index})
    assert [cases_after_refill(), cases_after_refill()] == [6, 6]
    assert said.text.count("No new case fits") == 1

    make_images(tmp_path / "more", *(f"{n}.png" for n in range(7)))
    (tmp_path / "more" / "6.png").rename(tmp_path / "photos" / "new.png")
    privlabel.import_images(tmp_path / "photos", study=review.study)
    assert cases_after_refill() == 6
    privlabel.import_labels(pd.DataFrame({"image": ["new.png"], FACE: 0}), study=review.study)
    privlabel.import_votes(pd.DataFrame({"image": ["new.png"], FACE: 0.9}), study=review.study, model="a")
    assert cases_after_refill() == 7


@pytest.mark.filterwarnings("error::pandas.errors.Pandas4Warning")
def test_a_review_with_no_next_round_prints_without_a_warning(tmp_path):
    review = ByFile(small_study(tmp_path), tmp_path)
    status = review.pull({key: [annotation(2, "absent"), annotation(3, "absent")] for key in review.push()})
    assert status.progress["next_yield"].isna().all()
    assert "next yield" in str(status)
    assert "nan" not in str(status).lower()
