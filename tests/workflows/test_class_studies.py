import json
from functools import partial

import numpy as np
import pandas as pd
import pytest
from scipy.special import softmax

import privlabel
from privlabel.annotation.review_results import ReviewResults
from privlabel.annotation.sensitive import to_blur
from privlabel.core.tables import limits
from privlabel.core.taxonomy.one_class import NONE_OF_THESE
from privlabel.curation import freezing, splits
from privlabel.report import analysis
from privlabel.study.opening import open_study
from tests.annotation.conftest import ByFile, annotation
from tests.helpers import dump, make_images
from tests.viewer.test_browse import Client

CLASSES = ["passport", *(f"kind {number:02}" for number in range(1, 52))]
NAMES = [f"{number:03}.png" for number in range(156)]
TRUTH = pd.Series(CLASSES * 3, pd.Index(NAMES, name="image"), name="label")


@pytest.fixture
def _no_room(monkeypatch):
    """There is room for a line for each class, and not for each image."""
    monkeypatch.setattr(limits, "MAX_GRID", 2 * len(CLASSES) ** 2)
    monkeypatch.setattr(analysis, "_CELLS_OF_CLASSES", 0)


def classes_in(study, table="labels"):
    return privlabel.export(table, study=study).query("label == 1").set_index("image")["attribute"]


@pytest.mark.usefixtures("_no_room")
def test_editions_and_corrections_need_no_grid(study, tmp_path):
    path, export = tmp_path / "labels.csv", tmp_path / "export.csv"
    TRUTH.to_csv(path)
    assert privlabel.import_labels(path, study=study).labels == len(NAMES) * len(CLASSES)
    table = privlabel.export("labels", study=study, output=export)
    assert table[["image", "attribute"]].to_numpy().tolist() == TRUTH.reset_index().to_numpy().tolist()
    edition = TRUTH.mask(TRUTH.index == NAMES[0], CLASSES[9])
    edition.to_csv(path)
    privlabel.import_labels(path, study=study)
    table = table.astype({"label": object})
    table.loc[1, "attribute"], table.loc[2, "label"] = CLASSES[7], NONE_OF_THESE
    table.to_csv(export, index=False)
    privlabel.import_labels(export, study=study, corrections=True)
    assert classes_in(study).to_dict() == edition.drop(NAMES[2]).to_dict() | {NAMES[1]: CLASSES[7]}
    assert classes_in(study, "original-labels").to_dict() == edition.to_dict()
    assert privlabel.export("changes", study=study)["image"].tolist() == [NAMES[1], NAMES[1], NAMES[2]]


@pytest.mark.usefixtures("_no_room")
def test_what_needs_a_grid_is_refused_before_the_work_and_leaves_the_study_as_it_was(study, tmp_path, monkeypatch):
    privlabel.import_labels(TRUTH, study=study)
    before, few = dump(study), TRUTH.head(3).reset_index()
    monkeypatch.setattr(splits, "find_duplicates", None)
    monkeypatch.setattr(freezing, "find_covers", None)
    for refused in (
        partial(privlabel.import_labels, pd.concat([few.assign(annotator=name) for name in "ab"])),
        partial(privlabel.import_labels, few.assign(attribute="blurry", label=1)),
        partial(privlabel.import_votes, few.rename(columns={"label": "attribute"}).assign(p_present=0.9)),
        privlabel.splits_make,
        partial(privlabel.release_create, "v1", output=tmp_path / "release", redact=True),
    ):
        with pytest.raises(limits.GridTooLargeError, match="156 images"):
            refused(study=study)
        assert dump(study) == before


def test_a_study_that_outgrows_its_votes_names_the_way_out(study, request):
    privlabel.import_labels(TRUTH, study=study)
    privlabel.import_votes(TRUTH.rename("attribute").reset_index().assign(p_present=0.9), study=study, model="mine")
    request.getfixturevalue("_no_room")
    with pytest.raises(limits.GridTooLargeError, match="privlabel runs drop mine"):
        privlabel.status(study=study)
    privlabel.runs_drop("mine", study=study)
    assert privlabel.status(study=study).votes == 0


@pytest.mark.parametrize("classes", [3, 52])
def test_a_class_may_be_called_none_of_these(study, classes):
    truth = TRUTH[TRUTH.isin(CLASSES[:classes])].replace(CLASSES[0], NONE_OF_THESE)
    privlabel.import_labels(truth.mask(truth.index == NAMES[0], CLASSES[1]), study=study)
    privlabel.import_votes(0.9 * pd.get_dummies(truth) + 0.1 / classes, study=study)
    first = privlabel.export("suspects", study=study).iloc[0]
    assert (first["image"], first["suggested"]) == (NAMES[0], NONE_OF_THESE)


def test_labels_that_no_model_has_seen_have_no_suspects(study, tmp_path):
    privlabel.import_labels(TRUTH, study=study)
    assert privlabel.export("suspects", study=study).empty
    assert privlabel.share(study=study, output=tmp_path / "copy").labels == len(NAMES) * len(CLASSES)
    assert privlabel.find_label_errors(TRUTH.to_numpy(), np.full((len(NAMES), len(CLASSES)), np.nan)).empty


@pytest.mark.slow
@pytest.mark.usefixtures("_no_room")
def test_class_folders_are_audited_without_a_grid_and_the_rest_is_refused(study, tmp_path, tiny_encoders, monkeypatch):
    photos = make_images(tmp_path / "photos", *(f"{label}/{name}" for name, label in TRUTH.items()))
    page = privlabel.audit(photos, study=study, models=tiny_encoders).report.read_text()
    assert ("Likely label errors" in page, "a score for each image and class" in page) == (True, True)
    suspects = privlabel.export("suspects", study=study)
    assert sorted(suspects["attribute"] + "/" + suspects["image"].str[-7:]) == sorted(suspects["image"])
    assert (len(suspects), suspects["p_error"].between(0, 1).all()) == (len(NAMES), True)
    assert "review push" not in " ".join(privlabel.status(study=study).next_steps)
    with open_study(study) as opened, opened.reading(), monkeypatch.context() as patch:
        blurred, captions = to_blur(results := ReviewResults(opened)), results.captions_of([0, 51])
        assert blurred[[name.startswith("passport") for name in results.catalog.names]].tolist() == [True] * 3
        patch.setattr(limits, "MAX_GRID", 10**6)
        np.testing.assert_allclose(captions, ReviewResults(opened).captions_of([0, 51]), atol=0.01)
    for refused in (
        lambda: privlabel.export("scores", study=study),
        lambda: privlabel.export("consensus", study=study),
        lambda: privlabel.share(study=study, output=tmp_path / "copy"),
        lambda: privlabel.review_push(study=study, output=tmp_path / "tasks.json"),
        lambda: privlabel.browse(study=study).__enter__(),
    ):
        with pytest.raises(limits.GridTooLargeError, match="156 images and 52 attributes"):
            refused()


@pytest.mark.slow
def test_many_classes_are_reviewed_edited_and_shared(study, tmp_path):
    privlabel.import_images(make_images(tmp_path / "photos", *NAMES), study=study)
    privlabel.import_labels(TRUTH.mask(TRUTH.index.isin(NAMES[1:5]), CLASSES[30]), study=study)
    noise = np.random.default_rng(0).normal(size=(len(NAMES), len(CLASSES)))
    votes = softmax(noise + 9 * pd.get_dummies(TRUTH)[CLASSES].to_numpy(), axis=1)
    privlabel.import_votes(pd.DataFrame(votes, TRUTH.index, CLASSES), study=study)
    review = ByFile(study, tmp_path)
    review.push(budget=4, selection="ranked", controls=0)
    cases = review.reviews.sort_values("image")
    assert cases[["image", "attribute"]].to_numpy().tolist() == TRUTH[1:5].reset_index().to_numpy().tolist()
    no_class = json.loads((tmp_path / "tasks.json").read_text())[0]["data"]["reasons"][-1]["value"]
    answers = zip(cases.index, [("present", None), ("absent", no_class), ("absent", None)], strict=False)
    review.pull({key: [annotation(who, said, reason=why) for who in (2, 3)] for key, (said, why) in answers})
    with privlabel.browse(study=study) as served:
        Client(served.url).post("/no_class", cells=[[4, CLASSES.index("kind 30")]]).raise_for_status()
    suspects = review.export("suspects").set_index("image").sort_index()
    assert suspects["label"][1:5].tolist() == [1, 0, 1, 0]
    assert suspects.loc[[NAMES[1], NAMES[2], NAMES[4]], "p_error"].tolist() == [0, 0, 0]
    assert suspects.loc[NAMES[3], "suggested"] != TRUTH[NAMES[3]]
    privlabel.share(study=study, output=tmp_path / "copy")
    shared = privlabel.export("suspects", study=tmp_path / "copy")
    np.testing.assert_allclose(shared["p_error"], suspects["p_error"].sort_values(ascending=False))
    assert "What is in the images" in privlabel.write_report(study=study).report.read_text()
