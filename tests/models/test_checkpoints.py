"""The real Hub client, against a local stand-in that refuses as the Hub does."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

import privlabel
from privlabel import PrivlabelError
from privlabel.models.checkpoints import fetch_checkpoints
from privlabel.models.choosing import model_names
from privlabel.models.panels import DETECTOR, ENCODERS
from tests import tiny_models
from tests.helpers import cli


class RefusingHub(BaseHTTPRequestHandler):
    def do_HEAD(self):
        self.send_response(401)
        self.send_header("X-Error-Code", "GatedRepo" if "gemma" in self.path else "RepoNotFound")
        self.send_header("Content-Length", "0")
        self.end_headers()

    do_GET = do_HEAD

    def log_message(self, *_):
        pass


@pytest.fixture
def hub(tmp_path):
    with ThreadingHTTPServer(("127.0.0.1", 0), RefusingHub) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield (
            server,
            {
                "HF_ENDPOINT": f"http://127.0.0.1:{server.server_port}",
                "HF_HUB_CACHE": str(tmp_path / "cache"),
                "HF_TOKEN": "",
                "HF_HUB_DISABLE_IMPLICIT_TOKEN": "1",
            },
        )
        server.shutdown()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("model", "reachable", "message"),
    [
        ("google/gemma-3-4b-it", True, "is gated. Accept its licence"),
        ("HuggingFaceTB/SmolVLM-256-Instruct", True, "Did you mean 'HuggingFaceTB/SmolVLM-256M-Instruct'"),
        ("./no/such/folder", True, "There is no model"),
        ("HuggingFaceTB/SmolVLM-256M-Instruct", False, "cannot be reached"),
    ],
)
def test_every_model_is_checked_before_the_first_starts(hub, photos, study, tiny_model, model, reachable, message):
    server, env = hub
    if not reachable:
        server.shutdown()
        server.server_close()
    result = cli("audit", photos, "--study", study, "--model", tiny_model, "--model", model, env=env)
    assert result.returncode == 1
    [line] = result.stderr.splitlines()
    assert message in line
    assert not study.exists()


def test_a_text_model_can_parse_but_not_label(tmp_path):
    (tmp_path / "config.json").write_text(json.dumps({"model_type": "gpt2"}))
    (tmp_path / "model.safetensors").touch()
    assert fetch_checkpoints([], [str(tmp_path)])[str(tmp_path)].model_type == "gpt2"
    with pytest.raises(PrivlabelError, match="image-text"):
        fetch_checkpoints([str(tmp_path)])


def test_new_weights_in_a_folder_are_a_new_revision(tmp_path):
    revisions = []
    for seed in (0, 0, 1):
        folder = tiny_models.save(tiny_models.smolvlm(seed), tmp_path)
        revisions.append(fetch_checkpoints([folder])[folder].revision)
    assert revisions[0] == revisions[1] != revisions[2]


@pytest.mark.slow
def test_a_gated_dataset_says_how_to_get_access(hub, study):
    result = cli("probe", "run", "hf://datasets/lab/gemma-subjects", "--study", study, env=hub[1])
    [line] = result.stderr.splitlines()
    assert "lab/gemma-subjects is gated. Ask for access" in line
    assert not study.exists()


def test_an_empty_list_of_models_is_not_the_default_panel(photos, study, monkeypatch):
    def fetch_nothing(*names):
        assert not any(names)
        return {}

    monkeypatch.setattr("privlabel.models.choosing.fetch_checkpoints", fetch_nothing)
    assert privlabel.estimate(photos, study=study, models=[]).table.empty
    summary = privlabel.audit(photos, study=study, models=[])
    assert (summary.images, summary.panel) == (3, [])
    assert privlabel.label(study=study, models=()).panel == []
    with pytest.raises(PrivlabelError, match="list of models is empty"):
        privlabel.probe_run(photos, study=study, models=[])
    assert model_names({"models": [], "panel": "quick"}, encoders=True) == [*ENCODERS, DETECTOR]
