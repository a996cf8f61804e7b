import shutil
import unicodedata
from itertools import permutations

import numpy as np
import pandas as pd
import pytest

import privlabel
from privlabel import PrivlabelError
from tests.helpers import cells, dump, make_images, picture

LABELS = pd.DataFrame({"image": ["a", "c.jpg", "lost"], "a4_gender": [1, 0, 1]})
VOTES = pd.DataFrame(
    {
        "image": ["a.jpg", "trip/c", "b", "lost.jpg"],
        "attribute": "Gender",
        "model": "m",
        "p_present": [0.9, 0.5, 0.1, None],
    }
)


def export(table, study, **options):
    return privlabel.export(table, study=study, **options)


@pytest.mark.slow
def test_the_order_of_imports_makes_no_difference(photos, tmp_path):
    steps = [(privlabel.import_images, photos), (privlabel.import_labels, LABELS), (privlabel.import_votes, VOTES)]
    for number, order in enumerate(permutations(steps)):
        study = tmp_path / str(number)
        for function, source in order:
            summary = function(source, study=study)
        answers = {image: answer for (image, _), answer in cells(export("votes", study), "answer").items()}
        assert answers == {"a": "present", "b.png": "absent", "c.jpg": "absent", "lost": "none"}
        assert (summary.labels_without_image, summary.images_without_labels) == (["lost"], ["b.png"])
        assert export("metrics", study).loc[0, ["n", "balanced_accuracy"]].tolist() == [2, 1]


def test_what_counts_as_an_image(photos):
    for junk in (".DS_Store", "._a.jpg", "notes.txt", "__MACOSX/a.jpg", "broken.jpg"):
        (photos / junk).parent.mkdir(exist_ok=True)
        (photos / junk).write_text("junk")
    picture(7).save(photos / "no-suffix", "PNG")
    picture(8).save(photos / unicodedata.normalize("NFD", "é.jpg"), "WEBP")
    (photos / "loop").symlink_to(photos)
    summary = privlabel.import_images(photos, study=photos / "study")
    assert summary.skipped == {"broken.jpg": "not an image in a supported format"}
    assert summary.images_without_labels == ["a.jpg", "b.png", "no-suffix", "trip/c.jpg", "é.jpg"]


def test_two_folders_with_the_same_names_stay_apart(tmp_path, study):
    privlabel.import_images(make_images(tmp_path / "train", "1.jpg", "2.jpg"), study=study)
    privlabel.import_images(make_images(tmp_path / "test", "2.jpg", "3.jpg"), study=study)
    assert export("images", study)["image"].tolist() == ["1.jpg", "3.jpg", "test/2.jpg", "train/2.jpg"]


def test_a_study_that_moves_with_its_images_finds_them(tmp_path):
    privlabel.import_images(make_images(tmp_path / "old" / "photos", "a.jpg"), study=tmp_path / "old" / "study")
    shutil.move(tmp_path / "old", tmp_path / "new")
    assert export("images", tmp_path / "new" / "study")["path"].tolist() == [str(tmp_path / "new/photos/a.jpg")]


def test_the_same_name_in_other_folders_is_another_image(study):
    for image, label in (("train/1.jpg", 1), ("test/1.jpg", 0)):
        privlabel.import_labels(pd.DataFrame({"image": [image], "a4_gender": label}), study=study)
    assert export("labels", study)["label"].tolist() == [0, 1]


def test_a_later_label_wins_and_replace_starts_again(study, said):
    privlabel.import_labels(LABELS, study=study)
    correction = pd.DataFrame({"image": ["a", "c.jpg"], "a4_gender": [0, None]})
    privlabel.import_labels(correction, study=study)
    assert export("labels", study)["label"].tolist() == [0, 0, 1]
    assert "changes 1 label" in said.text
    privlabel.import_labels(LABELS, study=study)
    assert export("labels", study)["label"].tolist() == [1, 0, 1]
    privlabel.import_labels(correction, study=study, replace=True)
    assert cells(export("labels", study)) == {("a", "a4_gender"): 0}


def test_votes_continue_a_run_unless_they_contradict_it(study, said):
    for part in (VOTES[:2], VOTES[1:], VOTES):
        privlabel.import_votes(part, study=study)
    privlabel.import_votes(VOTES.assign(p_present=0.7), study=study)
    runs = privlabel.runs_list(study=study)
    assert runs[["run", "in_panel", "votes"]].to_numpy().tolist() == [["m", False, 4], ["m-2", True, 4]]
    assert "m leaves" in said.text
    assert export("votes", study, runs=["m"])["p_present"].max() == 0.9


def test_other_runs_never_leak_into_kappa(voted_study):
    before = export("agreement", voted_study)
    votes = export("votes", voted_study, runs=["alpha"])
    privlabel.import_votes(votes.assign(run="contrary", answer="absent"), study=voted_study)
    assert not export("agreement", voted_study).equals(before)
    with pytest.raises(PrivlabelError, match="one run per model"):
        privlabel.runs_choose(["contrary", "beta", "alpha"], study=voted_study)
    privlabel.runs_choose(["alpha", "beta", "gamma"], study=voted_study)
    assert export("agreement", voted_study).equals(before)
    privlabel.runs_drop(["contrary"], study=voted_study)
    assert privlabel.runs_list(study=voted_study)["run"].tolist() == ["alpha", "beta", "gamma"]


@pytest.mark.parametrize("suffix", ["csv", "jsonl", "parquet"])
def test_exports_import_again_unchanged(voted_study, tmp_path, suffix):
    for table, load in (("labels", privlabel.import_labels), ("votes", privlabel.import_votes)):
        exported = export(table, voted_study, output=tmp_path / f"{table}.{suffix}")
        load(tmp_path / f"{table}.{suffix}", study=tmp_path / "copy")
        pd.testing.assert_frame_equal(export(table, tmp_path / "copy"), exported, check_exact=True)


@pytest.mark.parametrize(
    ("function", "table", "message"),
    [
        (privlabel.import_labels, LABELS.assign(image=["x", "y", "z"]), "matches no image"),
        (privlabel.import_votes, VOTES.assign(p_present=[0.1, 0.2, 0.3, 80]), "row 4: '80'.*not a probability"),
        (privlabel.import_votes, VOTES.assign(image=["a", "b", "c", "a.jpg"]), "rows 1 and 4 contradict"),
        (privlabel.import_votes, VOTES.assign(answer="maybe"), "not an answer"),
        (privlabel.import_votes, VOTES.assign(model=""), "model is empty"),
        (privlabel.import_votes, VOTES.drop(columns="p_present"), "neither"),
    ],
)
def test_a_failed_import_changes_nothing(photos, study, function, table, message):
    privlabel.import_images(photos, study=study)
    before = dump(study)
    with pytest.raises(PrivlabelError, match=message):
        function(table, study=study)
    assert dump(study) == before


def test_ids_that_fit_nothing_or_too_much_are_named(tmp_path, study, said):
    privlabel.import_labels(pd.DataFrame({"image": ["a"], "a4_gender": [1]}), study=study)
    privlabel.import_images(make_images(tmp_path / "photos", "a.jpg", "a.png"), study=study)
    assert "which image is meant by a." in said.text
    assert "shares no image" in said.text


@pytest.mark.parametrize(
    ("stem", "saved"),
    [("000790", "790"), ("1.10", "1,1"), ("123456789012345", "1.23457E+14"), ("2024-03-09", "9/3/24")],
)
def test_an_id_that_was_taken_for_a_number_or_a_date_is_named(tmp_path, study, said, stem, saved):
    privlabel.import_images(make_images(tmp_path / "photos", f"{stem}.jpg", "b.jpg"), study=study)
    with pytest.raises(privlabel.PrivlabelError, match="Keep that column as text"):
        privlabel.import_labels(pd.DataFrame({"image": [saved], "a4_gender": 1}), study=study)
    privlabel.import_labels(pd.DataFrame({"image": [saved, "b"], "a4_gender": 1}), study=study)
    assert f"'{stem}.jpg' for a number or a date, and written '{saved}'" in said.text


@pytest.mark.parametrize("suffix", ["csv", "xlsx", "jsonl"])
def test_images_that_differ_only_in_suffix_case_or_zeros_keep_their_own_labels(tmp_path, study, said, suffix):
    names = ["a.jpg", "a.png", "A.jpg", "7.jpg", "007.jpg", "=1+1.jpg", "2024-01-02.jpg", "写真.jpg"]
    folder = make_images(tmp_path / "photos", *names)
    if len(list(folder.iterdir())) < len(names):
        pytest.skip("This file system ignores letter case.")
    labels = pd.DataFrame(np.eye(len(names), dtype=int), names, privlabel.taxonomy()["id"][: len(names)])
    privlabel.import_labels(labels, study=tmp_path / "first")
    privlabel.export("labels", study=tmp_path / "first", output=tmp_path / f"labels.{suffix}")
    privlabel.import_images(folder, study=study)
    privlabel.import_labels(tmp_path / f"labels.{suffix}", study=study)
    assert cells(privlabel.export("labels", study=study)) == labels.stack().to_dict()
    assert [(row.image, row.path) for row in privlabel.export("images", study=study).itertuples()] == [
        (name, str(folder / name)) for name in sorted(names)
    ]
    assert [record.levelname for record in said.records] == ["INFO"] * 3


def test_a_limit_gives_no_image_the_labels_of_its_namesake(tmp_path, study):
    folder = make_images(tmp_path / "photos", "test/1.jpg", "test/2.jpg", "train/1.jpg")
    privlabel.import_labels(pd.DataFrame({"image": ["train/1.jpg", "2.jpg"], "a4_gender": 1}), study=study)
    summary = privlabel.import_images(folder, study=study, limit=2)
    assert (summary.images_without_labels, summary.labels_without_image) == (["test/1.jpg"], ["train/1.jpg"])
    summary = privlabel.import_images(folder, study=study)
    assert (summary.images, summary.skipped, summary.labels_without_image) == (3, {}, [])


def test_a_key_never_matches_a_file_in_another_folder(tmp_path, study, said):
    privlabel.import_images(make_images(tmp_path / "photos", "test/2.jpg", "train/1.jpg"), study=study)
    summary = privlabel.import_labels(pd.DataFrame({"image": ["test/1.jpg", "old/2.jpg"], "a4_gender": 1}), study=study)
    assert summary.labels_without_image == ["old/2.jpg", "test/1.jpg"]
    assert "shares no image" in said.text


def test_a_file_that_changed_while_its_folder_moved_is_the_same_image(photos, study, tmp_path):
    privlabel.import_images(photos, study=study)
    privlabel.review_withhold("a.jpg", study=study)
    moved = photos.rename(tmp_path / "moved")
    picture(9).save(moved / "a.jpg")
    (moved / "b.png").unlink()
    summary = privlabel.import_images(moved, study=study)
    assert (summary.images, list(summary.skipped)) == (2, ["b.png"])
    assert privlabel.review_status(study=study).withheld == ["a.jpg (by the maintainer)"]


def test_our_own_output_is_neither_imported_nor_written_over_input(photos, study):
    (labels := photos / "labels.csv").write_text("image,a4_gender\na,0\n")
    privlabel.import_images(photos, study=study)
    privlabel.import_labels(labels, study=study)
    privlabel.import_votes(privlabel.export("labels", study=study).assign(model="m", answer=1), study=study)
    assert privlabel.review_push(study=study, output=photos / "tasks.json", selection="ranked").tasks == 1
    privlabel.release_create("v1", study=study, output=photos / "v1")
    assert privlabel.import_images(photos, study=study).images == 3
    with pytest.raises(privlabel.PrivlabelError, match="would be lost"):
        privlabel.export("metrics", study=study, output=labels)


def test_an_export_is_narrowed_or_refused(voted_study):
    privlabel.splits_subset("some", study=voted_study, size=50)
    options = {"study": voted_study, "attributes": ["Gender"], "split": "some"}
    assert privlabel.export("comparisons", **options)[["attributes", "n"]].to_numpy().tolist() == [[1, 50]] * 3
    assert len(privlabel.export("votes", **options)) == 3 * 50
    for table in ("images", "missing-labels"):
        with pytest.raises(privlabel.PrivlabelError, match="Leave out"):
            privlabel.export(table, **options)
