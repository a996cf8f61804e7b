"""The two promises of CHANGELOG.md. These records change only with a release."""

import io
import json
import os
import re
import shutil
import sqlite3
import tomllib
from contextlib import closing
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import yaml
from PIL import Image

import privlabel
from privlabel.study.opening import open_study
from privlabel.study.stored_files import load_signature
from privlabel.study.stored_releases import load_release
from privlabel.workflows.export import TABLES
from tests.helpers import ROOT, cells, dump
from tests.promises import interface, make_study

KEPT = sorted(Path(__file__).parent.glob("study-*"), key=lambda folder: int(folder.name.partition("-")[2]))


@pytest.fixture(params=KEPT, ids=lambda folder: folder.name)
def released(request, tmp_path):
    return shutil.copytree(request.param, tmp_path / "copy") / "study"


@pytest.fixture(params=KEPT[2:], ids=lambda folder: folder.name)
def with_boxes(request, tmp_path):
    return shutil.copytree(request.param / "with-boxes", tmp_path / "copy")


def check_is_as_recorded(contents, folder):
    """Returns the names of the recorded tables."""

    def as_text(source):
        return pd.read_csv(source, dtype=str, keep_default_na=False)

    recorded = {path.stem: as_text(path) for path in (folder / "expected").iterdir()}
    for name, expected in recorded.items():
        assert len(expected), name
        pd.testing.assert_frame_equal(as_text(io.StringIO(contents[name].to_csv()))[expected.columns], expected)
    return recorded.keys()


def test_what_the_last_release_showed_still_works():
    promised = json.loads(interface.RECORD.read_text())
    assert interface.broken(promised, interface.current(), (ROOT / "CHANGELOG.md").read_text(encoding="utf-8")) == []


@pytest.mark.parametrize(
    ("changelog", "lost"),
    [
        ("", 2),
        ("- `report` loses `--gone`.", 2),
        ("- `export` loses `--gone`. Upgrade: leave it out.\n- `report` is faster.", 2),
        ("- `report` loses `--gone`.\n  Upgrade: leave it out.", 0),
    ],
)
def test_only_a_break_with_an_upgrade_step_gets_through(changelog, lost):
    promised = {"privlabel report": ["--study", "--gone"], "examples": ["privlabel report --gone", "privlabel report"]}
    assert len(interface.broken(promised, {"privlabel report": ["--study", "--new"]}, changelog)) == lost


def test_only_what_the_docs_show_is_promised(tmp_path):
    (page := tmp_path / "page.md").write_text("A figure.\n\n```sh\nprivlabel report --no-images\n```\n")
    whole = {"privlabel report": ["--no-images", "--figure"], "privlabel hidden": ["--no-images"]}
    expected = {"privlabel report": ["--no-images"], "examples": ["privlabel report --no-images"]}
    assert interface.shown(whole, [page]) == expected


@pytest.mark.parametrize("read_only", [False, True], ids=["writable", "read-only"])
def test_a_released_study_opens_whole(released, read_only, monkeypatch):
    stored = (released / "study.sqlite").read_bytes()
    if read_only:  # Permissions would not stop root.
        monkeypatch.setattr(os, "access", lambda path, mode: mode != os.W_OK)
    names = check_is_as_recorded(make_study.contents(released), released.parent)
    assert names >= {"labels", "votes", "draws", "answers", "changes", "releases", "probe-verdicts"}
    assert not read_only or (released / "study.sqlite").read_bytes() == stored


def test_its_boxes_covers_and_edits_open_whole(with_boxes):
    names = check_is_as_recorded(make_study.contents_with_boxes(with_boxes / "study"), with_boxes)
    assert names >= {"regions", "covers", "history", "holds"}


def test_its_dataset_is_given_back_as_it_was_frozen(with_boxes, tmp_path):
    expected = json.loads((with_boxes / "given-back.json").read_text())
    assert make_study.given_back(with_boxes / "study", tmp_path / "v1") == expected != {}


def test_its_shared_copy_gives_the_same_tables(with_boxes):
    for name in ("labels", "votes", "regions"):
        shared, own = (privlabel.export(name, study=with_boxes / one) for one in ("shared", "study"))
        pd.testing.assert_frame_equal(shared, own)


@pytest.mark.parametrize(("version", "table"), [("v1", "original-labels"), ("v2", "labels")])
def test_its_releases_keep_the_labels_from_before_and_after_the_review(released, version, table):
    with open_study(released) as opened:
        release = load_release(opened, version)
    expected = pd.read_csv(released.parent / "expected" / f"{table}.csv")
    expected = expected[expected["image"].isin(release.table.index)]
    assert release.table[release.taxonomy.ids].stack().dropna().to_dict() == cells(expected) != {}


def test_its_labels_and_verdicts_stay_with_their_pictures(released):
    photos, labels = released.parent / "photos", privlabel.export("labels", study=released)
    for path in photos.rglob("*.png"):
        Image.open(path).save(path, compress_level=0)
    privlabel.import_images(photos, study=released)
    assert privlabel.export("labels", study=released).equals(labels)
    assert len(privlabel.review_status(study=released).withheld) == 1


def test_format_2s_copied_ocr_votes_are_left_to_be_cast_and_its_lost_files_keep_a_sketch(tmp_path):
    folder = shutil.copytree(KEPT[1], tmp_path / "copy")
    with closing(sqlite3.connect(folder / "study" / "study.sqlite")) as db, db:
        # As 2.0 recorded a look-alike that took the place of e.png.
        [(old,)] = db.execute("SELECT content FROM files WHERE path = 'e.png'")
        new = db.execute(
            "INSERT INTO contents SELECT NULL, 'new', picture, likeness FROM contents WHERE id = ?", (old,)
        )
        columns = "question, answer, p_present, mass, reason, reply, parser_reply, box"
        db.execute(f"INSERT INTO votes SELECT run, ?, {columns} FROM votes WHERE content = ?", (new.lastrowid, old))
    with open_study(folder / "study") as opened:
        query = "SELECT DISTINCT model FROM votes JOIN runs ON id = run WHERE content = ?"
        before, after = ({model for (model,) in opened.db.execute(query, (one,))} for one in (old, new.lastrowid))
        sketch = load_signature(opened, new.lastrowid).sketch()
    assert (before - after, len(after)) == ({"ocr"}, 1)
    original = Image.open(folder / "photos" / "e.png")
    assert np.abs(np.subtract(sketch.convert("L"), original.convert("L").resize(sketch.size), dtype=int)).mean() < 3


def test_its_tables_are_those_of_a_new_study(released, tmp_path):
    """So a released migration was not edited."""
    for folder in (released, tmp_path / "new"):
        with open_study(folder, create=True):
            pass
    old, new = ({line for line in dump(one) if line.startswith("CREATE")} for one in (released, tmp_path / "new"))
    assert old == new


def test_the_newest_studies_have_a_row_in_every_table(tmp_path):
    files = shutil.copytree(KEPT[-1], tmp_path / "copy").rglob("study.sqlite")
    script = "\n".join(line for file in files for line in dump(file.parent))
    assert set(re.findall(r"CREATE TABLE (\w+)", script)) <= set(re.findall(r'INSERT INTO "(\w+)"', script))


@pytest.mark.slow
def test_work_on_it_goes_on(released, tmp_path):
    assert "Annotators have settled 3 of " in " ".join(privlabel.write_report(study=released).findings)
    assert all(len(privlabel.export(name, study=released).columns) for name in TABLES)
    assert privlabel.status(study=released).images == 6
    frozen = privlabel.release_create("v1", study=released, output=tmp_path / "v1", images=False)
    assert (frozen.facts["images"], frozen.facts["corrected"]) == (6, 0)
    before = privlabel.export("draws", study=released)
    privlabel.review_push(study=released, output=tmp_path / "tasks.json", again=True)
    assert privlabel.export("draws", study=released).equals(before)


@pytest.mark.slow
def test_its_runs_resume_without_asking_again(released, said):
    runs = privlabel.runs_list(study=released)
    model = runs["model"][0] + "@" + re.search(r"revision=(\w+)", runs["settings"][0])[1]
    for options in make_study.RUNS:
        privlabel.label(study=released, models=[model], attributes=make_study.ATTRIBUTES, dtype="float32", **options)
    assert said.text.count("nothing left to label") == len(make_study.RUNS)
    assert privlabel.runs_list(study=released)["votes"].equals(runs["votes"])


def test_the_citation_is_of_this_version():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    citation = yaml.safe_load((ROOT / "CITATION.cff").read_text())
    assert (citation["version"], citation["license"]) == (project["version"], project["license"])
