"""How often an audit reads each file and loads each model."""

import os
import signal
import subprocess
import sys
from collections import Counter
from types import SimpleNamespace

import numpy as np
import psutil
import pytest

import privlabel
from privlabel.core.system import parallel
from privlabel.evaluation.raters import passes
from privlabel.models import choosing, residents
from privlabel.pictures import loader
from privlabel.study import folder_import
from privlabel.study.embeddings import load_embeddings
from privlabel.study.opening import open_study
from privlabel.study.runs import find_runs
from privlabel.workflows import audit as auditing
from tests.helpers import picture

SIZES = [(640, 480), (30, 20), (1500, 2000)] + [(90, 70)] * 17


@pytest.fixture
def folder(tmp_path):
    (folder := tmp_path / "photos").mkdir()
    for number, size in enumerate(SIZES):
        picture(number, size).save(folder / f"{number:02}.jpg")
    return folder


@pytest.fixture
def counts(monkeypatch):
    """Of decodings and readings by content, and of loadings by model. Reports, which decode too, are left out."""
    counted = {"decode": Counter(), "read": Counter(), "load": Counter()}

    def counting(kind, owner, name, key):
        function = getattr(owner, name)
        monkeypatch.setattr(owner, name, lambda *a, **k: counted[kind].update([key(a[0])]) or function(*a, **k))

    counting("decode", loader, "decode", hash)
    for module in (loader, folder_import):
        counting("read", module, "read_bytes", str)
    for kind in (choosing.LocalModel, choosing.LocalEncoder):
        counting("load", kind, "open", lambda model: model.name)
    monkeypatch.setattr(auditing, "report_on", lambda _: SimpleNamespace(report=None))
    return counted


def vectors(study):
    with open_study(study) as opened:
        blocks = [block for run in find_runs(opened, None) for block in load_embeddings(opened, run)]
    return [values[np.argsort(contents)].astype(float) for contents, values in blocks]


def test_the_import_and_the_encoders_share_one_decoding(folder, study, tiny_encoders, counts):
    privlabel.audit(folder, study=study, models=tiny_encoders, attributes=["a4_gender"])
    assert [len(own) for own in vectors(study)] == [len(SIZES)] * 2
    assert list(counts["load"].values()) == [1, 1]
    for kind in ("read", "decode"):  # One is tried before anything is downloaded.
        assert len(counts[kind]) == len(SIZES)
        assert counts[kind].total() <= len(SIZES) + 1


@pytest.mark.slow
@pytest.mark.parametrize("way", ["later", "too slow", "in processes"])
def test_an_encoder_sees_the_same_during_an_import_and_later(way, folder, study, tmp_path, tiny_encoders, monkeypatch):
    options = {"models": tiny_encoders, "attributes": ["a4_gender"], "dtype": "float32"}
    privlabel.audit(folder, study=tmp_path / "at once", **options)
    (folder / "zz.jpg").write_bytes(b"no image")
    if way == "too slow":
        monkeypatch.setattr(passes, "_PATIENCE_SECONDS", -1e9)
    if way == "in processes":
        for name, value in {"WORKERS": 2, "_THREADS_UP_TO": 0, "_WORTH_PROCESSES": 5}.items():
            monkeypatch.setattr(parallel, name, value)
        privlabel.audit(folder, study=study, **options | {"models": tiny_encoders[:1]})
    if way == "later":
        privlabel.import_images(folder, study=study)
    privlabel.audit(folder, study=study, **options)
    for own, other in zip(vectors(study), vectors(tmp_path / "at once"), strict=True):
        np.testing.assert_allclose(own, other, atol=2e-3)


@pytest.mark.slow
def test_models_that_fit_stay_loaded_and_share_each_reading(
    folder, tmp_path, tiny_model, other_model, counts, monkeypatch
):
    def votes_of(study):
        privlabel.import_images(folder, study=study)
        for counter in counts.values():
            counter.clear()
        privlabel.label(study=study, models=[tiny_model, other_model], attributes=["a4_gender"], dtype="float32")
        return privlabel.export("votes", study=study)["p_present"]

    together = votes_of(tmp_path / "roomy")
    assert (list(counts["load"].values()), set(counts["read"].values())) == ([1, 1], {1})
    monkeypatch.setattr(residents, "usable_memory", lambda: 1000)
    in_turn = votes_of(tmp_path / "cramped")
    assert (list(counts["load"].values()), set(counts["read"].values())) == ([2, 2], {2})
    assert len(together) == 2 * len(SIZES)
    np.testing.assert_allclose(together, in_turn, atol=1e-4)


SCRIPT = """
import os, time
from privlabel.core.system import parallel
parallel.WORKERS, parallel._THREADS_UP_TO = 2, 0
print("started", flush=True)
for worker in parallel.map_on_cores(lambda _: os.getpid(), range(10**6), 0, portable=10**6):
    print(worker, flush=True)
    time.sleep(60)
"""


@pytest.mark.slow
@pytest.mark.parametrize("stop", [signal.SIGKILL, signal.SIGINT])
def test_workers_end_with_their_parent_and_never_run_its_script(stop, tmp_path):
    (script := tmp_path / "unguarded.py").write_text(SCRIPT)
    with subprocess.Popen(
        [sys.executable, script],
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as parent:
        assert parent.stdout.readline() == "started\n"
        worker = psutil.Process(int(parent.stdout.readline()))
        assert worker.pid != parent.pid
        os.kill(parent.pid, stop)
        assert parent.stdout.read() == ""  # The workers hold this pipe open.
    assert not worker.is_running() or worker.status() == psutil.STATUS_ZOMBIE
