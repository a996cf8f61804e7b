"""Label and vote files over time: edited, corrected and imported again."""

import shutil

import pandas as pd
import pytest

import privlabel
from privlabel.evaluation.raters.planning import Plan
from tests.helpers import cells, make_images

NAMES = [f"{n}.png" for n in range(6)]


def save(path, images=NAMES, **columns):
    path.parent.mkdir(exist_ok=True)
    pd.DataFrame({"image": images, **columns}).to_csv(path, index=False)
    return path


def gender(study, table="labels"):
    """Each image's label as a character, with a dash for unknown."""
    labels = cells(privlabel.export(table, study=study))
    return "".join(str(labels.get((name, "a4_gender"), "-")) for name in NAMES)


@pytest.fixture
def folder(tmp_path):
    save(make_images(tmp_path / "photos", *NAMES) / "labels.csv", a4_gender=0)
    return tmp_path / "photos"


@pytest.fixture
def audit(folder, study, monkeypatch):
    """All of an audit but the models and the report."""
    monkeypatch.setattr("privlabel.workflows.audit.score_study", lambda *_: None)
    monkeypatch.setattr("privlabel.workflows.audit.report_on", lambda _: None)
    monkeypatch.setattr("privlabel.evaluation.raters.planning.plan_runs", lambda *_: Plan())
    return lambda place=folder, **options: privlabel.audit(place, study=study, **options)


def test_an_edition_drops_its_deleted_rows_cells_columns_and_splits(tmp_path, study, monkeypatch):
    privlabel.import_labels(save(tmp_path / "l.csv", a4_gender=1, a59_sports=0, split="train"), study=study)
    save(tmp_path / "l.csv", NAMES[1:], a4_gender=["", 0, 1, 1, 1], split=["train", "test", "", "train", "train"])
    monkeypatch.chdir(tmp_path)
    assert privlabel.import_labels("l.csv", study=study).labels == 4
    assert gender(study) == "--0111"
    splits = privlabel.export("splits", study=study).set_index("image")["split"]
    assert splits.to_dict() == {"1.png": "train", "2.png": "test", "4.png": "train", "5.png": "train"}


def test_a_path_that_is_used_again_for_another_batch_adds_to_the_labels(tmp_path, study):
    path = tmp_path / "batch.csv"
    privlabel.import_labels(save(path, NAMES[:3], a4_gender=1), study=study)
    privlabel.import_labels(save(path, NAMES[2:], a4_gender=0), study=study)
    privlabel.import_labels(save(path, NAMES, attribute="a37_receipt", label=0), study=study)
    assert gender(study) == "110000"
    assert privlabel.import_labels(save(path, NAMES[1:], attribute="a37_receipt", label=0), study=study).labels == 11


def test_an_edited_vote_file_drops_its_deleted_rows(tmp_path, study):
    for names in (NAMES, NAMES[2:]):
        path = save(tmp_path / "votes.csv", names, attribute="a4_gender", model="m", p_present=0.9)
        privlabel.import_votes(path, study=study)
    assert privlabel.export("votes", study=study)["image"].tolist() == NAMES[2:]
    for models in (["m", "other"], ["m"]):
        rows = pd.DataFrame({"image": NAMES[2:], "attribute": "a4_gender", "p_present": 0.9})
        pd.concat(rows.assign(model=model) for model in models).to_csv(path, index=False)
        privlabel.import_votes(path, study=study)
    assert set(privlabel.export("votes", study=study)["model"]) == {"m"}


@pytest.mark.parametrize("corrections", [False, True])
def test_no_audit_undoes_a_later_import(audit, folder, study, tmp_path, corrections):
    audit()
    fixes = save(tmp_path / "fixed" / "labels.csv", NAMES[:3], a4_gender=[1, 1, 0])
    privlabel.import_labels(fixes, study=study, corrections=corrections)
    audit()
    assert gender(study) == "110000"
    save(folder / "labels.csv", NAMES[:5], a4_gender=[0, 0, 1, 0, 0])
    audit()
    assert gender(study) == ("11000-" if corrections else "11100-")
    moved = folder.rename(tmp_path / "moved")
    save(moved / "labels.csv", NAMES[:4], a4_gender=[0, 0, 1, 1])
    audit(moved)
    assert gender(study) == ("1101--" if corrections else "1111--")


def test_an_audit_follows_a_file_that_is_changed_back_and_a_frame(audit, folder, study):
    for label in (0, 1, 0):
        save(folder / "labels.csv", a4_gender=label)
        audit()
        assert gender(study) == str(label) * 6
    frame = pd.DataFrame({"image": NAMES, "a4_gender": 1})
    audit(labels=frame)
    privlabel.import_labels(frame[:1].assign(a4_gender=0), study=study)
    audit(labels=frame)
    assert gender(study) == "011111"


def test_an_audit_keeps_corrected_splits_and_takes_edited_ones(audit, folder, study):
    save(folder / "labels.csv", a4_gender=0, split="train")
    audit()
    privlabel.import_labels(pd.DataFrame({"image": NAMES[:1], "a4_gender": 0, "split": "test"}), study=study)
    save(folder / "labels.csv", a4_gender=0, split=["train"] * 5 + ["test"])
    audit()
    assert privlabel.export("splits", study=study).query("split == 'test'")["image"].tolist() == ["0.png", "5.png"]


def test_corrections_are_changes_and_leave_the_originals(audit, folder, study, tmp_path):
    audit()
    save(folder / "labels.csv", a4_gender=[1, 1, 0, 0, 0, 0], a59_sports=[1, *[""] * 5], source="Ann")
    privlabel.import_labels(folder / "labels.csv", study=study, corrections=True)
    audit()
    assert (gender(study), gender(study, "original-labels")) == ("110000", "000000")
    changes = privlabel.export("changes", study=study).fillna({"old": -1}).drop(columns="time")
    assert changes.to_numpy().tolist() == [
        ["0.png", "a4_gender", 0, 1, "Ann", "correction"],
        ["0.png", "a59_sports", -1, 1, "Ann", "correction"],
        ["1.png", "a4_gender", 0, 1, "Ann", "correction"],
    ]
    facts = privlabel.release_create("v1", study=study, output=tmp_path / "v1").facts
    assert (facts["corrected"], facts["added"]) == (2, 1)
    privlabel.import_labels(save(tmp_path / "new.csv", ["5"], a4_gender=1), study=study, corrections=True, replace=True)
    assert (gender(study), gender(study, "original-labels")) == ("000001", "000000")


def test_following_the_advice_turns_an_import_into_corrections(audit, folder, study, tmp_path):
    audit()
    for path in (
        save(tmp_path / "fixes.csv", NAMES[:1], a4_gender=1),
        save(folder / "labels.csv", a4_gender=[0, 1] * 3),
    ):
        for corrections in (False, True):
            privlabel.import_labels(path, study=study, corrections=corrections)
        assert gender(study, "original-labels") == "000000"
    assert gender(study) == "110101"


def test_keys_that_are_renamed_with_their_files_make_an_edition(audit, folder, study):
    audit()
    privlabel.import_labels(pd.DataFrame({"image": NAMES[1:2], "a4_gender": 1}), study=study)
    for name in NAMES:
        (folder / name).rename(folder / f"x{name}")
    save(folder / "labels.csv", [f"x{name}" for name in NAMES[1:]], a4_gender=0)
    audit()
    assert privlabel.export("labels", study=study)["label"].tolist() == [1, 0, 0, 0, 0]


def test_an_edition_is_known_after_the_whole_project_has_moved(tmp_path):
    privlabel.import_labels(save(tmp_path / "old" / "l.csv", a4_gender=1), study=tmp_path / "old" / "study")
    new = shutil.move(tmp_path / "old", tmp_path / "new")
    privlabel.import_labels(save(new / "l.csv", NAMES[1:], a4_gender=1), study=new / "study")
    assert gender(new / "study") == "-11111"
