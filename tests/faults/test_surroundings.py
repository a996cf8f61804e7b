"""A full disk, a read-only folder, other commands at the same time, files that change, and no network."""

import ctypes
import os
import shutil
import subprocess
import threading

import pandas as pd
import pytest
from PIL import Image

import privlabel
from privlabel.core.system.files import replacing, write_text
from privlabel.evaluation.raters import vlm_rater
from privlabel.evaluation.raters.schedule import in_random_order
from privlabel.models.checkpoints import fetch_checkpoints
from privlabel.study.database import labelling_lock
from privlabel.study.opening import open_study
from privlabel.study.stored_files import load_files
from scripts.benchmarks.measuring import free_port
from tests.faults.processes import Command, leftovers, refusal, run, succeed
from tests.helpers import COMMAND, SAMPLE, SMOLVLM, dump, picture, simulated_tables, tables

slow = pytest.mark.slow
# Above SQLite's shared-memory file, so that the study opens and the write is what fails.
NEARLY_FULL = {"RLIMIT_FSIZE": 33_000}


@slow
@pytest.mark.parametrize(
    "arguments",
    [
        ("import", "votes", "more.csv"),
        ("export", "votes", "--output", "out.jsonl"),
        ("export", "votes", "--output", "out.xlsx"),
        ("report", "--output", "out.html"),
    ],
    ids=lambda arguments: arguments[-1],
)
def test_a_full_disk_loses_nothing(filled, arguments):
    votes = simulated_tables(300)[2]
    privlabel.import_votes(votes, study=filled / "study")
    votes.assign(model=votes["model"] + "-2").to_csv(filled / "more.csv")
    for name in ("out.jsonl", "out.xlsx", "out.html"):
        (filled / name).write_text("earlier")
    before = dump(filled / "study")
    assert "space" in refusal(run(filled, *arguments, **NEARLY_FULL))
    # A report's path is noted before it is written, so that withholding never misses one.
    notes = 'INSERT INTO "outputs"', """INSERT INTO "revisions" VALUES('sensitive'"""
    assert [line for line in dump(filled / "study") if not line.startswith(notes)] == before
    assert {path.read_text() for path in filled.glob("out.*")} == {"earlier"}
    assert leftovers(filled) == []
    succeed(filled, *arguments)


@slow
def test_a_release_that_does_not_fit_leaves_no_copies(inputs, work):
    Image.effect_noise((400, 400), 99).save(inputs / "photos" / "029.jpg")
    privlabel.import_images(inputs / "photos", study=work / "study")
    privlabel.import_labels(inputs / "labels.csv", study=work / "study")
    privlabel.release_create("v1", study=work / "study", output=work / "set", images=False)
    assert "Cannot write" in refusal(run(work, "release", "create", "v1", "--output", "set", "--images", **NEARLY_FULL))
    assert (list(work.rglob("*.jpg")), leftovers(work), (work / "set" / "train.parquet").exists()) == ([], [], True)


def obey_permissions():
    """root would write anywhere."""
    if os.getuid() == 0:
        pr_capbset_drop, cap_dac_override = 24, 1
        ctypes.CDLL(None).prctl(pr_capbset_drop, cap_dac_override, 0, 0, 0)


@slow
def test_a_data_folder_that_cannot_be_entered_does_not_hold_up_a_withholding(filled, tmp_path):
    (locked := tmp_path / "locked").mkdir(mode=0)
    page = privlabel.write_report(study=filled / "study").report
    image = privlabel.export("suspects", study=filled / "study")["image"][0]
    surroundings = os.environ | {"PRIVLABEL_DATA": str(locked / "data")}
    command = [*COMMAND, "review", "withhold", image]
    subprocess.run(command, cwd=filled, env=surroundings, preexec_fn=obey_permissions, check=True)
    assert "The image is withheld" in page.read_text()


@slow
def test_a_read_only_study_is_read_and_writes_are_refused(filled, inputs):
    def attempt(*command):
        return subprocess.run(command, cwd=filled, capture_output=True, text=True, preexec_fn=obey_permissions)

    (filled / "study").chmod(0o555)
    try:
        if attempt("touch", "study/new").returncode == 0:
            pytest.skip("Permissions do not bind this user.")
        assert "540 votes" in attempt(*COMMAND, "status").stdout
        assert attempt(*COMMAND, "report", "--output", "r.html").returncode == 0
        for arguments, fix in (
            (["report"], "--output"),
            (["import", "labels", inputs / "labels.csv"], "a folder that you can write to"),
            (["export", "labels", "--output", "study/l.csv"], "a place that you can write to"),
            (["label"], "--study"),
        ):
            result = attempt(*COMMAND, *arguments)
            [line] = result.stderr.splitlines()
            assert (result.returncode, fix in line) == (1, True), line
    finally:
        (filled / "study").chmod(0o755)


@slow
def test_commands_at_once_give_what_they_give_in_turn(filled, inputs, tmp_path):
    (folder := tmp_path / "together").mkdir()
    imports = [("images", "photos"), ("labels", "labels.csv"), ("votes", "votes.csv")] * 2
    for outcome in [one.wait() for one in [Command(folder, "import", what, inputs / name) for what, name in imports]]:
        assert outcome.code == 0, outcome.said
    assert tables(folder / "study", "images", "labels", "votes") == tables(
        filled / "study", "images", "labels", "votes"
    )
    writers = [("export", "votes", "-o", "v.parquet"), ("release", "create", "v1", "-o", "set")] * 3
    for outcome in [one.wait() for one in [Command(folder, *arguments) for arguments in writers]]:
        assert outcome.code == 0, outcome.said
    assert len(pd.read_parquet(folder / "v.parquet")) == 540
    assert len(list((folder / "set").rglob("*.jpg"))) == 30
    assert leftovers(folder) == []


def test_two_writers_of_one_file_take_turns_and_keep_its_permissions(tmp_path):
    (target := tmp_path / "report.html").touch(mode=0o600)
    second = threading.Thread(target=write_text, args=(target, "second"))
    with replacing(target) as scratch:
        scratch.write_text("first")
        second.start()
        second.join(0.2)
        assert (scratch.read_text(), target.read_text()) == ("first", "")
    second.join()
    assert (target.read_text(), target.stat().st_mode & 0o777, leftovers(tmp_path)) == ("second", 0o600, [])


def test_the_taxonomy_cannot_change_under_a_run(filled, inputs):
    labels, study = inputs / "labels.csv", filled / "study"
    with labelling_lock(study):
        assert privlabel.import_labels(labels, study=study).labels == 180
        with pytest.raises(privlabel.PrivlabelError, match="Another process is labelling"):
            privlabel.import_labels(labels, study=study, taxonomy=privlabel.taxonomy()[::-1])


@pytest.mark.slow
def test_images_that_change_or_vanish_during_a_run(inputs, study, tiny_model, monkeypatch):
    photos, save_votes = inputs / "photos", vlm_rater.save_votes
    privlabel.import_images(photos, study=study, limit=7)
    with open_study(study) as opened:
        changed, vanished = (file.location for file in in_random_order(load_files(opened))[4:6])

    def meddle(*arguments):
        picture(99).save(changed)
        vanished.unlink(missing_ok=True)
        save_votes(*arguments)

    options = {"study": study, "models": [tiny_model], "attributes": ["a4_gender"], "limit": 7}
    with monkeypatch.context() as patch:
        patch.setattr(vlm_rater, "save_votes", meddle)
        summary = privlabel.audit(photos, **options)
    assert summary.skipped == {
        changed.name: "the file changed after it was imported",
        vanished.name: "no such file or directory",
    }
    assert summary.votes == 5
    assert f"privlabel import images {photos} --study {study}" in privlabel.status(study=study).next_steps
    privlabel.audit(photos, **options)
    privlabel.audit(photos, **options | {"study": study.with_name("fresh")})
    assert tables(study, "votes") == tables(study.with_name("fresh"), "votes")


def test_a_study_that_moves_alone_is_whole_and_says_when_its_images_have_gone(filled, inputs, tmp_path):
    before = tables(filled / "study", "images", "labels", "votes")
    study = shutil.move(filled / "study", tmp_path / "my 100% #1 study?")
    assert tables(study, "images", "labels", "votes") == before
    (inputs / "photos").rename(tmp_path / "elsewhere")
    assert next(iter(privlabel.status(study=study).next_steps)).startswith("privlabel import images FOLDER")
    assert privlabel.import_images(tmp_path / "elsewhere", study=study).images == 30
    assert tables(study, "labels", "votes") == before[1:]


@slow
def test_an_audit_with_downloaded_models_uses_no_network(work):
    fetch_checkpoints([SMOLVLM])
    outcome = succeed(work, "audit", SAMPLE, "--model", SMOLVLM, "--limit", 1, "--attributes", "Gender", offline=True)
    assert "1 vote from 1 model" in outcome.said
    # The watch does notice a connection.
    assert run(work, "label", "--model", "m", "--server", f"http://127.0.0.1:{free_port()}/v1", offline=True).code == 99
