import re
import shutil
import sqlite3
from contextlib import closing

import pandas as pd
import pytest

import privlabel
from privlabel import PrivlabelError
from privlabel.workflows.export import TABLES
from tests.annotation.conftest import ByFile, annotation
from tests.helpers import PEOPLE, ROOT, make_images, simulated_tables

# These hold what stays behind.
PERSONAL = {
    "replies": None,
    "release-ids": None,
    "images": ["path"],
    "answers": ["annotator", "note"],
    "changes": ["by"],
    "embeddings": None,
    "annotator-labels": ["annotator"],
    "probe-verdicts": ["subject", "response", "judge"],
    "probe-judges": ["judge_a", "judge_b"],
}


def assert_same_tables(study, copy):
    for name in TABLES:
        if (dropped := PERSONAL.get(name, [])) is not None:
            own, theirs = (privlabel.export(name, study=one).drop(columns=dropped) for one in (study, copy))
            folders = {r"^/.*/": ""}
            own, theirs = (one.filter(regex="^(?!model|rater)").replace(folders, regex=True) for one in (own, theirs))
            pd.testing.assert_frame_equal(own, theirs, obj=name)


def written(study, folder):
    privlabel.write_report(study=study, figures=folder, output=folder / "page" / "report.html", images=False)
    return {path.name: path.read_bytes() for path in folder.glob("*.*")}


@pytest.fixture
def reviewed(study, tmp_path):
    """With labels by name under whole paths, one of them of a lost image, and a review."""
    _, labels, votes = simulated_tables(60)
    photos = make_images(tmp_path / "secret-place" / "photos", *labels.index[1:])
    privlabel.import_images(photos, study=study)
    by_three = pd.concat([labels.assign(annotator=name) for name in ("Ann Able", "Bo Baker", "Cy Clark")])
    by_three.rename(index=lambda name: str(photos / name)).to_csv(photos.parent / "labels.csv")
    privlabel.import_labels(photos.parent / "labels.csv", study=study)
    privlabel.import_votes(votes, study=study)
    review = ByFile(study, photos.parent)
    first, second, *others = review.push(selection="sample", per_attribute=3)
    answers = {key: [annotation(who, "present") for who in ("di@example.org", "ed@example.org")] for key in others}
    noted = annotation("di@example.org", "absent", flag=True)
    noted["result"].append({"from_name": "note", "value": {"text": ["My neighbour Flo Fry"]}})
    review.pull(answers | {first: [noted]})
    decision = review.reviews.loc[[second], ["image", "attribute"]].assign(
        decision="absent", by="Gil Gow", reason="Toy"
    )
    privlabel.review_decide(decision, study=study)
    return study


@pytest.mark.slow
def test_a_copy_gives_the_same_results_and_holds_nothing_personal(reviewed, tmp_path, tiny_model, tiny_encoders):
    privlabel.label(study=reviewed, models=tiny_encoders, attributes=PEOPLE)
    privlabel.label(study=reviewed, models=[tiny_model], attributes=PEOPLE[:1], limit=2, seeds=[0, 1], dtype="float32")
    privlabel.share(study=reviewed, output=(copy := tmp_path / "copy"))
    assert [path.name for path in copy.iterdir()] == ["study.sqlite"]
    stored = (copy / "study.sqlite").read_bytes()
    with closing(sqlite3.connect(reviewed / "study.sqlite")) as db:
        queries = ["vectors FROM embeddings", "signature FROM signatures", "CAST(reply AS BLOB) FROM votes"]
        private = [value[:40] for query in queries for (value,) in db.execute(f"SELECT {query}") if value]
    names = [b"Ann Able", b"example.org", b"Flo Fry", b"Gil Gow", b"secret-place", bytes(tmp_path.parent)]
    assert len(private) > 170
    assert [value for value in [*private, *names] if len(value) > 6 and value in stored] == []

    own, theirs = written(reviewed, tmp_path / "own"), written(copy, tmp_path / "theirs")
    assert own.keys() == theirs.keys() >= {"balanced-accuracy.pdf", "seen.csv", "order.tex", "provenance.tex"}
    assert {name for name in own if own[name] != theirs[name]} == {"runs.tex", "runs.csv"}  # They name the folders.
    settings = [privlabel.runs_list(study=one).drop(columns="model") for one in (reviewed, copy)]
    pd.testing.assert_frame_equal(*settings)
    for name in ("suspects", "scores", "flagged", "progress"):
        own, theirs = (privlabel.export(name, study=one).to_csv() for one in (reviewed, copy))
        assert own.replace(f"{tmp_path}/secret-place/photos/", "") == theirs
    assert (copy / "study.sqlite").read_bytes() == stored


@pytest.mark.slow
@pytest.mark.parametrize("release", ["study-1", "study-2"])
def test_every_table_of_a_released_study_comes_from_its_copy(release, tmp_path):
    study = shutil.copytree(ROOT / "tests/promises" / release, tmp_path / "old") / "study"
    privlabel.runs_reparse("SmolVLM-256M-Instruct:sampled+rules", study=study)
    replies = privlabel.export("probe-verdicts", study=study, reveal=True)
    privlabel.share(study=study, output=(copy := tmp_path / "copy"))
    assert_same_tables(study, copy)
    shared = privlabel.export("probe-verdicts", study=copy, reveal=True)
    assert set(shared["response"]) == {"[erased]"} != set(replies["response"])
    assert all(re.fullmatch(r"subject-\d+|blank", subject) for subject in shared["subject"])


@pytest.mark.slow
def test_a_copy_cannot_be_changed_and_replaces_only_a_copy(voted_study, tmp_path, photos):
    privlabel.share(study=voted_study, output=(copy := tmp_path / "copy"))
    for change in (
        lambda: privlabel.import_images(photos, study=copy),
        lambda: privlabel.runs_drop(["alpha"], study=copy),
        lambda: privlabel.label(study=copy),
        lambda: privlabel.share(study=copy, output=tmp_path / "third"),
    ):
        with pytest.raises(PrivlabelError, match="is a shared copy"):
            change()
    for taken in (voted_study, photos):
        with pytest.raises(PrivlabelError, match="neither empty nor a shared copy"):
            privlabel.share(study=voted_study, output=taken)
    privlabel.runs_drop(["alpha"], study=voted_study)
    assert privlabel.share(study=voted_study, output=copy).panel == ["beta", "gamma"]


@pytest.mark.parametrize(
    "place", ["/home/jdoe/x", "home/jdoe/x", "gpu7:/jdoe", "$HOME/jdoe", "C:/jdoe", "http://jdoe:80"]
)
def test_no_place_stays_in_an_id_or_a_runs_name(study, tmp_path, place):
    cell = {"image": [f"{place}/a.png"], "attribute": "a4_gender"}
    privlabel.import_labels(pd.DataFrame(cell | {"label": 1}), study=study)
    privlabel.import_votes(pd.DataFrame(cell | {"model": f"{place}/final", "p_present": 0.2}), study=study)
    privlabel.share(study=study, output=tmp_path / "copy")
    assert b"jdoe" not in (tmp_path / "copy" / "study.sqlite").read_bytes()
    assert privlabel.export("votes", study=tmp_path / "copy")[["image", "p_present"]].to_numpy().tolist() == [
        ["a.png", 0.2]
    ]
