"""A real server with real weights, and a mock for the faults that one cannot be made to show."""

import json
import math
import os
import shutil
import subprocess
import sys
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from types import SimpleNamespace

import httpx
import pytest

import privlabel
from privlabel import PrivlabelError
from privlabel.core.system import http
from privlabel.models import server as server_module
from privlabel.models.checkpoints import fetch_checkpoints
from scripts.benchmarks.measuring import free_port
from tests.helpers import SAMPLE, SMOLVLM, running


def step(chosen, **likely):
    entries = [{"token": token, "logprob": math.log(p)} for token, p in likely.items()]
    return {"token": chosen, "logprob": math.log(likely[chosen]), "top_logprobs": entries}


@pytest.fixture
def mock(monkeypatch):
    state = SimpleNamespace(bodies=[], keys=set(), flying=0, most=0, sees=True, fault=lambda _: None)
    state.steps = [step(" Yes", **{" Yes": 0.5, "yes": 0.1, " No": 0.2, "The": 0.1})]
    lock = threading.Lock()

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            with lock:
                state.bodies.append(body)
                number, state.flying = len(state.bodies), state.flying + 1
                state.most = max(state.most, state.flying)
            state.keys.add(self.headers["Authorization"])
            time.sleep(0.01)
            choice = {"message": {"content": "Yes."}, "logprobs": {"content": state.steps}}
            size = 20 + 64 * (state.sees and "image_url" in json.dumps(body))
            status = state.fault(number) or 200
            with lock:
                state.flying -= 1
            self.send_response(status)
            self.end_headers()
            self.wfile.write(json.dumps({"choices": [choice], "usage": {"prompt_tokens": size}}).encode())

        def log_message(self, *_):
            pass

    monkeypatch.setattr(http, "FIRST_WAIT_SECONDS", 0.01)
    monkeypatch.setenv("OPENAI_API_KEY", "secret-key")
    with running(ThreadingHTTPServer(("127.0.0.1", 0), Handler)) as port:
        state.url = f"http://127.0.0.1:{port}/v1"
        yield state


@pytest.fixture
def audit(mock, photos, study):
    def run(**options):
        privlabel.audit(
            photos,
            **({"study": study, "server": mock.url, "models": ["m"], "attributes": ["Gender", "Sports"]} | options),
        )
        return privlabel.export("votes", study=study)

    return run


def test_probabilities_bounded_requests_and_retries(mock, audit, study):
    mock.fault = lambda number: {5: 503, 9: 429}.get(number)
    votes = audit(attributes=None, limit=1, concurrency=3)
    assert votes["p_present"].tolist() == pytest.approx([0.75] * 67)
    assert 1 < mock.most <= 3
    assert [part["type"] for part in mock.bodies[-1]["messages"][0]["content"]] == ["image_url", "text"]
    assert mock.keys == {"Bearer secret-key"}
    assert "secret-key" not in privlabel.runs_list(study=study).to_csv()


def test_an_answer_behind_a_bracket_counts(mock, audit):
    mock.steps = [step(" [", **{" [": 0.5, " Present": 0.2}), step("Abs", Abs=0.8, Present=0.2)]
    assert audit(prompt="paper")["p_present"].tolist() == pytest.approx([0.3 / 0.7] * 6)


@pytest.mark.parametrize(
    ("fault", "message"),
    [("down", "HTTP 500"), ("stall", "stalls"), ("logprobs", "no log-probabilities"), ("key", "refused the key")],
)
@pytest.mark.slow
def test_a_fault_in_mid_run_keeps_finished_answers_and_stores_no_absent(
    mock, audit, study, monkeypatch, fault, message
):
    monkeypatch.setattr(server_module, "TIMEOUT_SECONDS", 0.5 if fault == "stall" else 60)
    good = mock.steps

    def after_one_image(number):
        if number > 4 and fault == "stall":
            time.sleep(1)
        if number == 4 and fault == "logprobs":
            mock.steps = []
        return {"down": 500, "key": 401}.get(fault) if number > 4 else None

    mock.fault = after_one_image
    with pytest.raises(PrivlabelError, match=message):
        audit()
    assert privlabel.export("votes", study=study)["answer"].tolist() == ["present"] * 2
    mock.fault, mock.steps = lambda _: None, good
    monkeypatch.setattr(server_module, "TIMEOUT_SECONDS", 60)
    assert len(audit()) == 6


def test_a_server_that_is_blind_or_down_is_refused_before_the_study_exists(mock, audit, study):
    mock.sees = False
    with pytest.raises(PrivlabelError, match="drops the image"):
        audit()
    with pytest.raises(PrivlabelError, match="cannot be reached"):
        audit(server=f"http://127.0.0.1:{free_port()}/v1")
    assert not study.exists()


def test_the_user_is_told_before_an_image_leaves_the_machine(mock, audit, monkeypatch, said):
    monkeypatch.setattr(server_module, "is_local", lambda _: False)
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    told = []
    mock.fault = lambda _: told.append("not this machine" in said.text)
    audit()
    assert told[0]


def with_one_tile(checkpoint, folder):
    """A server has no option for the resolution, and the default 17 tiles take over a minute."""
    shutil.copytree(checkpoint, folder, copy_function=os.symlink)
    file = folder / "preprocessor_config.json"
    settings = json.loads(file.read_text()) | {"do_image_splitting": False}
    file.unlink()
    file.write_text(json.dumps(settings))
    return folder


@pytest.mark.slow
def test_transformers_serve_with_real_weights(tmp_path, study, said):
    folder, port = str(with_one_tile(fetch_checkpoints([SMOLVLM])[SMOLVLM].folder, tmp_path / "smolvlm")), free_port()
    command = [
        Path(sys.executable).with_name("transformers"),
        "serve",
        folder,
        "--host",
        "127.0.0.1",
        "--port",
        str(port),
        "--dtype",
        "float32",
    ]
    with subprocess.Popen(command) as process:
        try:
            while True:
                assert process.poll() is None
                try:
                    httpx.get(f"http://127.0.0.1:{port}/health", trust_env=False)
                    break
                except httpx.TransportError:
                    time.sleep(1)
            options = {"server": f"http://127.0.0.1:{port}/v1", "models": [folder], "attributes": ["Hair Color"]}
            privlabel.audit(SAMPLE, study=study, limit=1, **options)
        finally:
            process.kill()
    assert "replies are sampled" in said.text
    [vote] = privlabel.export("replies", study=study).itertuples()
    assert (vote.image, vote.attribute) == ("astronaut.jpg", "a6_hair_color")
    words = {"present": ("yes", "present"), "absent": ("no", "absent")}[vote.answer]
    assert any(word in vote.reply.lower() for word in words)
