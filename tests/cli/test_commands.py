import io
import os
import shutil
import signal
import subprocess
import sys
import time

import pandas as pd
import pytest

import privlabel
from tests.helpers import COMMAND, SAMPLE, SMOLVLM, cells, cli, invoke, make_images

COLUMNS = {
    "labels": "image attribute label",
    "votes": "image attribute model run answer p_present",
    "metrics": "model run attribute n precision_present recall_present precision_absent recall_absent "
    "balanced_accuracy f1_macro roc_auc average_precision",
    "agreement": "attribute n fleiss_kappa",
    "pairs": "rater attribute_a attribute_b same only_a only_b",
    "suspects": "image attribute label p_error",
}


@pytest.mark.parametrize("table", COLUMNS)
def test_exported_columns(voted_study, table):
    frame = pd.read_csv(io.StringIO(invoke("export", table, "--study", voted_study)))
    names = COLUMNS[table].split()
    assert list(frame.columns[: len(names)]) == names
    assert frame[names].notna().all().all()
    assert len(frame) >= 6


def test_runs_takes_the_study_on_either_side(voted_study):
    invoke("runs", "--study", voted_study, "choose", "alpha", "beta")
    invoke("runs", "drop", "beta", "--study", voted_study)
    runs = pd.read_csv(io.StringIO(invoke("runs", "--study", voted_study)))
    assert runs[["run", "in_panel"]].to_numpy().tolist() == [["alpha", True], ["gamma", False]]


@pytest.mark.parametrize(
    ("arguments", "unwanted"),
    [(["--help"], "pandas"), (["review", "push", "-h"], "pandas"), (["report", "--elbow", "2"], "torch")],
)
@pytest.mark.slow
def test_light_commands_stay_light(voted_study, arguments, unwanted):
    command = [sys.executable, "-X", "importtime", *COMMAND[1:], *arguments]
    env = os.environ | {"PRIVLABEL_STUDY": str(voted_study)}
    result = subprocess.run(command, capture_output=True, text=True, check=True, env=env)
    imported = {line.rpartition("|")[2].strip() for line in result.stderr.splitlines()}
    assert "typer" in imported
    assert unwanted not in imported


@pytest.mark.slow
def test_a_mistake_is_one_line_on_stderr(voted_study):
    result = cli("export", "metrcs", "--study", voted_study)
    assert (result.returncode, result.stdout, len(result.stderr.splitlines())) == (1, "", 1)
    assert "Did you mean 'metrics'" in result.stderr


@pytest.mark.slow
@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGKILL])
def test_a_stopped_audit_resumes_to_the_same_votes(tmp_path, study, tiny_model, stop):
    folder = make_images(tmp_path / "photos", *(f"{n}.jpg" for n in range(60)))
    arguments = ["audit", folder, "--study", study, "--model", tiny_model, "--dtype", "float32"]
    with subprocess.Popen(
        [*COMMAND, *arguments],
        stderr=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        while not ((study / "study.sqlite").exists() and privlabel.status(study=study).votes):
            assert process.poll() is None
            time.sleep(0.05)
        process.send_signal(stop)
        assert "Traceback" not in process.communicate()[1]
    done, partial = divmod(privlabel.status(study=study).votes, 67)
    assert partial == 0
    assert 0 < done < 60
    assert f"{60 - done} of 60 images to label" in cli(*arguments).stderr
    privlabel.audit(folder, study=tmp_path / "unbroken", models=[tiny_model], dtype="float32")
    pd.testing.assert_frame_equal(
        privlabel.export("votes", study=study), privlabel.export("votes", study=tmp_path / "unbroken"), atol=1e-5
    )


@pytest.mark.slow
def test_real_weights_see_what_the_sample_shows(study, tmp_path):
    names = ["astronaut.jpg", "cat.jpg", "rocket.jpg", "specimen-receipt.jpg"]
    (folder := tmp_path / "photos").mkdir()
    for name in names:
        shutil.copy(SAMPLE / name, folder)
    pd.read_csv(SAMPLE / "labels.csv", index_col="image").loc[names].to_csv(folder / "labels.csv")
    result = cli("audit", folder, "--study", study, "--model", SMOLVLM, "--attributes", "a37_receipt,Face (Complete)")
    assert result.returncode == 0, result.stderr
    assert "4 images, 268 labels, 8 votes" in result.stdout
    p = cells(privlabel.export("votes", study=study), "p_present")
    assert p["specimen-receipt.jpg", "a37_receipt"] > 10 * p["cat.jpg", "a37_receipt"]
    assert p["astronaut.jpg", "a9_face_complete"] > p["rocket.jpg", "a9_face_complete"]
    assert "model-labelled" in (study / "report.html").read_text()
