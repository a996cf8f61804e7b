"""Tables that come back as corrections, and images that are none of the classes."""

import sqlite3
from contextlib import closing

import pandas as pd
import pytest

import privlabel
from privlabel import PrivlabelError
from privlabel.core.ratings.arrays import ABSENT
from privlabel.core.taxonomy.one_class import NONE_OF_THESE
from privlabel.study import corrections
from privlabel.study.loading import load_ratings
from privlabel.study.opening import open_study
from tests.helpers import cells, make_images

NAMES = [f"{n:02}.png" for n in range(20)]
FACE = "a9_face_complete"
PETS = ["cat", "dog"] * 10


@pytest.fixture
def label(study, tmp_path):
    """Saves and imports the label file."""

    def save(**columns):
        pd.DataFrame({"image": NAMES, **columns}).to_csv(tmp_path / "labels.csv", index=False)
        privlabel.import_labels(tmp_path / "labels.csv", study=study)

    return save


@pytest.fixture
def correct(study):
    return lambda table, **options: privlabel.import_labels(table, study=study, corrections=True, **options)


def ones(*numbers):
    return [int(n in numbers) for n in range(len(NAMES))]


def faces(study):
    return [int(name[:2]) for name in privlabel.export("labels", study=study).query("label == 1")["image"]]


def exported(study, changes=(), **options):
    table = privlabel.export("labels", study=study, **options)
    for number, value in dict(changes).items():
        table.loc[table["image"] == NAMES[number], "label"] = value
    return table


def classes(study, name):
    return privlabel.export("labels", study=study).query("image == @name and label == 1")["attribute"].tolist()


def has_no_class(study, number):
    with open_study(study) as opened:
        return (load_ratings(opened, []).verified[number] == ABSENT).all()


@pytest.mark.parametrize("fixed_first", [False, True])
@pytest.mark.parametrize("by_correction", [False, True])
def test_untouched_rows_undo_no_fix(study, label, correct, said, fixed_first, by_correction):
    def fix():
        if by_correction:
            correct(pd.DataFrame({"image": NAMES[:3], FACE: 1}))
        else:
            label(**{FACE: ones(0, 1, 2)})
        assert faces(study)[:3] == [0, 1, 2]

    label(**{FACE: ones()})
    table = exported(study, {19: 1})
    for step in [fix, lambda: correct(table)][:: 1 if fixed_first else -1]:
        step()
    assert faces(study) == [0, 1, 2, 19]
    assert set(privlabel.export("changes", study=study)["new"]) == {1}
    assert ("repeats earlier labels of 00.png, 01.png, 02.png" in said.text) == fixed_first


def test_nor_do_those_of_a_filtered_export_or_a_copy_of_the_label_file(study, label, correct):
    label(**{FACE: ones()})
    table = exported(study, {5: 1})[:8]
    label(**{FACE: ones(0, 1)})
    correct(table)
    correct(pd.DataFrame({"image": NAMES, FACE: ones(7)}))
    assert faces(study) == [0, 1, 5, 7]


@pytest.mark.parametrize("in_place", [False, True])
def test_nor_those_of_a_few_rows_of_which_most_were_fixed_since(study, label, correct, tmp_path, in_place):
    label(**{FACE: ones()})
    table = exported(study, {4: 1}, output=tmp_path / "top.csv")[:5]
    correct(pd.DataFrame({"image": NAMES[:4], FACE: 1}))
    table.to_csv(path := tmp_path / ("top.csv" if in_place else "copy.csv"), index=False)
    correct(path)
    assert faces(study) == [0, 1, 2, 3, 4]


def test_the_right_class_can_be_written_in_the_row_of_the_wrong_one(study, label, correct):
    label(label=PETS)
    table = exported(study).astype({"label": str})
    table.loc[0, "label"] = "Dog"
    correct(table)
    assert cells(privlabel.export("changes", study=study), "new") == {("00.png", "cat"): 0, ("00.png", "dog"): 1}


def test_an_unchanged_export_changes_nothing(study, label, correct):
    label(**{FACE: ones()})
    table = exported(study)
    label(**{FACE: ones(0, 1)})
    correct(table)
    correct(exported(study))
    label(**{FACE: ones(1, 2)})
    assert faces(study) == [1, 2]


def test_a_correction_can_be_taken_back_in_a_new_export_or_by_hand(study, label, correct, tmp_path):
    label(**{FACE: ones()})
    correct(exported(study, {3: 1}))
    correct(exported(study, {3: 0}))
    assert faces(study) == []
    correct(exported(study, {4: 1, 5: 1}))
    correct(pd.DataFrame({"image": NAMES[4:6], FACE: 0}))
    assert faces(study) == []
    # This is also the first export with one change. Its path tells which export it is.
    correct(exported(study, {6: 1}))
    exported(study, {6: 0, 7: 1}, output=tmp_path / "new.csv").to_csv(tmp_path / "new.csv", index=False)
    correct(tmp_path / "new.csv")
    assert faces(study) == [7]


def test_a_table_keeps_its_corrections_when_it_is_imported_again_edited_or_put_in_place_of_all(
    study, label, correct, tmp_path
):
    label(**{FACE: ones()})
    table, path = exported(study, {19: 1}), tmp_path / "checked.csv"
    for number in (19, 19, 18):
        table.loc[number, "label"] = 1
        table.to_csv(path, index=False)
        correct(path)
        label(**{FACE: ones(0, 1)})
        assert faces(study) == sorted({0, 1, number, 19})
    correct(exported(study, {17: 1}), replace=True)
    label(**{FACE: ones(2)})
    assert faces(study) == [2, 17, 18, 19]


def test_changes_are_dated_after_a_file_is_changed_back(study, label, correct, tmp_path):
    label(**{FACE: ones()})
    for last in (1, 0, 1):
        pd.DataFrame({"image": NAMES[:3], FACE: [1, 1, last]}).to_csv(tmp_path / "fixes.csv", index=False)
        correct(tmp_path / "fixes.csv")
    assert privlabel.export("changes", study=study)["image"].tolist() == NAMES[:3]


def test_an_export_does_not_fail_on_a_busy_study(study, label, monkeypatch):
    label(**{FACE: ones(1)})
    monkeypatch.setattr(corrections, "_PATIENCE_SECONDS", 0)
    with closing(sqlite3.connect(study / "study.sqlite", isolation_level=None)) as writer:
        writer.execute("BEGIN IMMEDIATE")
        assert faces(study) == [1]


def test_one_changed_cell_gives_an_image_another_class(study, label, correct):
    label(label=PETS)
    correct(exported(study, {0: 1}))
    assert classes(study, "00.png") == ["dog"]


@pytest.mark.parametrize(
    "columns",
    [
        {"label": NONE_OF_THESE},
        {"class": "None of these"},
        {"suggested": NONE_OF_THESE},
        {"attribute": "cat", "label": NONE_OF_THESE},
        {"attribute": NONE_OF_THESE, "label": 1},
        {NONE_OF_THESE: 1},
        {"cat": 0, "dog": 0},
    ],
    ids=str,
)
def test_none_of_these_is_about_one_set_and_outlasts_a_new_class(study, label, correct, columns):
    label(label=PETS)
    privlabel.import_labels(pd.DataFrame({"image": NAMES, "blurry": 1}), study=study)
    correct(pd.DataFrame({"image": NAMES[:1], **columns}))
    assert cells(privlabel.export("changes", study=study), "new") == {("00.png", "cat"): 0}
    label(label=["wolf", "wolf", *PETS[2:]])
    assert (classes(study, "00.png"), classes(study, "01.png")) == (["blurry"], ["blurry", "wolf"])
    with open_study(study) as opened:
        ratings = load_ratings(opened, [])
    verified = dict(zip(ratings.taxonomy.ids, ratings.verified[0], strict=True))
    assert verified == {"cat": 0, "dog": 0, "wolf": 0, "blurry": -1}


def test_none_of_these_rules_out_classes_that_the_table_does_not_name_and_leaves_real_ones(study, correct):
    given = pd.DataFrame({"image": NAMES[:4], "label": ["cat", "dog", "none", "other"]})
    privlabel.import_labels(given, study=study, taxonomy=pd.DataFrame({"id": given["label"]}))
    correct(given.assign(label=["none", NONE_OF_THESE, "other", NONE_OF_THESE]))
    assert [classes(study, name) for name in NAMES[:4]] == [["none"], [], ["other"], []]
    assert has_no_class(study, 1)


def test_in_an_old_export_only_the_words_rule_out_a_class_that_came_since(study, label, correct):
    label(label=PETS)
    table = exported(study).astype({"label": str})
    label(label=["dog", "dog", "dog", *PETS[3:]])
    table.loc[[0, 4], "label"] = [NONE_OF_THESE, "0"]
    correct(table)
    assert [classes(study, name) for name in NAMES[:3]] == [[], ["dog"], ["dog"]]


def test_the_suggestions_among_the_suspects_can_be_imported(study, label, correct):
    label(label=PETS)
    suspects = {"image": NAMES[:3], "attribute": PETS[:3], "label": 1, "suggested": ["dog", NONE_OF_THESE, None]}
    correct(pd.DataFrame(suspects), columns={"label": "suggested"})
    assert [classes(study, name) for name in NAMES[:3]] == [["dog"], [], ["cat"]]
    assert has_no_class(study, 1)


@pytest.mark.slow
def test_the_exported_suspects_can_be_corrected_in_place(study, label, correct, tmp_path):
    label(label=PETS)
    privlabel.import_votes(pd.DataFrame({"image": NAMES, "cat": 0.6, "dog": 0.4}), study=study, model="m")
    privlabel.export("suspects", study=study, output=(path := tmp_path / "suspects.csv"))
    label(label=["dog", *PETS[1:]])
    table = pd.read_csv(path, dtype=str).set_index("image")
    table.loc[NAMES[1:3], "label"] = [NONE_OF_THESE, "dog"]
    table.to_csv(path)
    correct(path)
    assert [classes(study, name) for name in NAMES[:4]] == [["dog"], [], ["dog"], ["dog"]]
    assert set(privlabel.export("changes", study=study)["image"]) == set(NAMES[1:3])


def test_with_two_sets_it_must_say_of_which(study, label, correct):
    label(label=PETS)
    privlabel.import_labels(pd.DataFrame({"image": NAMES, "scene": ["indoor", "outdoor"] * 10}), study=study)
    with pytest.raises(PrivlabelError, match="the study has several sets"):
        correct(pd.DataFrame({"image": NAMES[:1], "label": NONE_OF_THESE}))
    correct(pd.DataFrame({"image": NAMES[:1], "scene": NONE_OF_THESE}))
    correct(pd.DataFrame({"image": NAMES[1:2], "attribute": "dog", "label": NONE_OF_THESE}))
    assert [classes(study, name) for name in NAMES[:2]] == [["cat"], ["outdoor"]]


@pytest.mark.slow
def test_none_of_these_survives_an_export_and_a_release(study, label, correct, tmp_path):
    privlabel.import_images(make_images(tmp_path / "photos", *NAMES), study=study)
    label(label=PETS)
    correct(pd.DataFrame({"image": NAMES[:1], "label": NONE_OF_THESE}))
    table = exported(study)
    privlabel.import_labels(table, study=tmp_path / "fresh")
    with open_study(tmp_path / "fresh") as opened:
        ratings = load_ratings(opened, [])
    assert (ratings.class_sets, ratings.labels[0].tolist()) == ([[0, 1]], [0, 0])
    privlabel.import_labels(tmp_path / "labels.csv", study=tmp_path / "again")
    privlabel.import_labels(table, study=tmp_path / "again", corrections=True)
    assert has_no_class(tmp_path / "again", 0)
    assert privlabel.release_create("v1", study=study, output=tmp_path / "v1").facts["corrected"] == 1
    released = pd.read_csv(tmp_path / "v1" / "labels.csv")[["cat", "dog"]]
    assert released.sum(axis=1).value_counts().to_dict() == {1: 19, 0: 1}


def test_a_correction_can_give_a_class_that_no_label_has(study, correct):
    taxonomy = pd.DataFrame({"id": ["cat", "dog", "wolf"]})
    privlabel.import_labels(pd.DataFrame({"image": NAMES, "label": PETS}), study=study, taxonomy=taxonomy)
    correct(pd.DataFrame({"image": NAMES[:1], "label": "wolf"}))
    assert classes(study, "00.png") == ["wolf"]


def test_an_annotator_counts_once_however_their_name_is_spelt(study):
    for name, given in (("Ann Lee", "cat"), ("bo", "dog"), ("ann_lee", "dog"), ("ANN LEE", "cat")):
        table = pd.DataFrame({"image": NAMES[:3], "label": [given, "cat", "dog"], "annotator": name})
        privlabel.import_labels(table, study=study)
    assert classes(study, "00.png") == []
    assert set(privlabel.export("annotator-labels", study=study)["annotator"]) == {"Ann Lee", "bo"}
