"""A real server with real weights, and a mock for the faults that one cannot be made to show."""

import base64
import io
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
import pandas as pd
import pytest
from PIL import Image

import privlabel
from privlabel import PrivlabelError
from privlabel.core.prompts.prompt_files import PROMPTS
from privlabel.core.ratings.arrays import NONE
from privlabel.core.system import http
from privlabel.models import server as server_module
from privlabel.models.checkpoints import fetch_checkpoints
from privlabel.models.choosing import choose_models
from privlabel.models.protocol import NOT_FINITE, Request
from privlabel.study.opening import open_study
from scripts.benchmarks.measuring import free_port
from tests.helpers import SAMPLE, SMOLVLM, picture, running
from tests.plain_judge import plain_judge

pytestmark = pytest.mark.slow

TRIALS = 5  # Requests before the first image.


def sent_image(body):
    address = body["messages"][-1]["content"][0]["image_url"]["url"]
    return Image.open(io.BytesIO(base64.b64decode(address.partition(",")[2])))


def step(chosen, **likely):
    entries = [{"token": token, "logprob": math.log(p)} for token, p in likely.items()]
    return {"token": chosen, "logprob": math.log(likely[chosen]), "top_logprobs": entries}


@pytest.fixture
def mock(monkeypatch):
    state = SimpleNamespace(bodies=[], keys=set(), flying=0, most=0, sees=True, fault=lambda _: None)
    state.refusal, state.thinks = lambda body: None, lambda body: False
    state.steps = [step(" Yes", **{" Yes": 0.5, "yes": 0.1, " No": 0.2, "The": 0.1})]
    state.other_steps = lambda body: None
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
            if steps := state.other_steps(body):
                choice["logprobs"] = {"content": steps}
            if state.thinks(body):
                choice = {"message": {"content": ""}, "logprobs": {"content": [step("Okay", Okay=0.999)]}}
            size = 20 + 64 * (state.sees and "image_url" in json.dumps(body))
            status, reason = state.refusal(body) or (state.fault(number) or 200, None)
            with lock:
                state.flying -= 1
            self.send_response(status)
            self.end_headers()
            reply = {"choices": [choice], "usage": {"prompt_tokens": size}}
            self.wfile.write(json.dumps({"error": {"message": reason}} if reason else reply).encode())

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


def test_a_withheld_image_is_not_sent_also_if_that_happens_in_mid_run(mock, audit, photos, study, said):
    privlabel.import_images(photos, study=study)
    privlabel.review_withhold(["a.jpg"], study=study)
    assert set(audit()["image"]) == {"b.png", "trip/c.jpg"}
    assert "1 image is withheld, and not sent" in said.text
    assert "are missing" not in str(privlabel.status(study=study))
    assert len(mock.bodies) == TRIALS + 4

    def withhold_all(number):
        if number == 2 * TRIALS + 5:
            privlabel.review_withhold(["b.png", "trip/c.jpg"], study=study)

    mock.fault = withhold_all
    assert len(audit(attributes=["Receipts"]).query("attribute == 'a37_receipt'")) == 1


def test_an_answer_behind_a_bracket_counts(mock, audit):
    mock.steps = [step(" [", **{" [": 0.5, " Present": 0.2}), step("Abs", Abs=0.8, Present=0.2)]
    assert audit(prompt="paper")["p_present"].tolist() == pytest.approx([0.3 / 0.7] * 6)


@pytest.mark.parametrize(
    ("fault", "message"),
    [("down", "HTTP 500"), ("stall", "stalls"), ("logprobs", "no log-probabilities"), ("key", "refused the key")],
)
def test_a_fault_in_mid_run_keeps_finished_answers_and_stores_no_absent(
    mock, audit, study, monkeypatch, fault, message
):
    monkeypatch.setattr(server_module, "TIMEOUT_SECONDS", 0.5 if fault == "stall" else 60)
    good = mock.steps

    def after_one_image(number):
        if number > TRIALS + 2 and fault == "stall":
            time.sleep(1)
        if number == TRIALS + 2 and fault == "logprobs":
            mock.steps = []
        return {"down": 500, "key": 401}.get(fault) if number > TRIALS + 2 else None

    mock.fault = after_one_image
    with pytest.raises(PrivlabelError, match=message):
        audit()
    assert privlabel.export("votes", study=study)["answer"].tolist() == ["present"] * 2
    mock.fault, mock.steps = lambda _: None, good
    monkeypatch.setattr(server_module, "TIMEOUT_SECONDS", 60)
    assert len(audit()) == 6


def openai_refusal(efforts):
    def refusal(body):
        if "max_tokens" in body:
            return 400, "Unsupported parameter: 'max_tokens'. Use 'max_completion_tokens' instead."
        if "chat_template_kwargs" in body or body.get("reasoning_effort") not in (None, *efforts):
            return 400, "Unknown parameter."
        if "logprobs" in body:
            return 403, "You are not allowed to request logprobs from this model"
        return (400, "Only the default temperature is supported.") if "temperature" in body else None

    return refusal


@pytest.mark.parametrize("efforts", [("none", "minimal"), ("minimal",), ()])
def test_openais_newer_models_are_asked_as_they_want(mock, audit, efforts):
    mock.refusal, mock.steps = openai_refusal(efforts), []
    assert audit(limit=1)["answer"].tolist() == ["present"] * 2
    assert mock.bodies[-1]["max_completion_tokens"] == 100
    assert mock.bodies[-1].get("reasoning_effort") == next(iter(efforts), None)


@pytest.mark.parametrize(
    "is_off",
    [
        lambda body: body.get("reasoning_effort") == "none",
        lambda body: body.get("chat_template_kwargs") == {"enable_thinking": False},
    ],
    ids=["ollama", "vllm"],
)
def test_thinking_is_turned_off(mock, audit, is_off):
    mock.thinks = lambda body: not is_off(body)
    assert audit(limit=1)["p_present"].tolist() == pytest.approx([0.75] * 2)
    assert mock.bodies[-1]["max_tokens"] == 1


@pytest.mark.parametrize("options", [{}, {"preset": "paper"}])
def test_a_model_that_never_answers_is_stopped_and_is_asked_again_once_mended(mock, audit, study, options):
    mock.thinks = lambda body: True
    with pytest.raises(PrivlabelError, match=r"no answer to 6 of its first 6 questions.*thinks"):
        audit(**options)
    mock.thinks = lambda body: False
    assert audit(**options)["answer"].tolist() == ["present"] * 6


def test_a_model_that_never_answers_is_stopped_after_two_images(mock, audit):
    mock.thinks = lambda body: True
    with pytest.raises(PrivlabelError, match="first 134 questions"):
        audit(attributes=None)


def test_a_model_that_refuses_one_token_is_scored_with_more(mock, audit):
    mock.refusal = lambda body: (400, "The output limit was reached.") if body["max_tokens"] < 16 else None
    assert audit(limit=1)["p_present"].tolist() == pytest.approx([0.75] * 2)


@pytest.mark.parametrize("reason", ["The prompt is too long.", "It violates our content policy."])
@pytest.mark.parametrize("options", [{}, {"preset": "paper", "parser": "rules"}])
def test_images_that_the_server_refuses_do_not_stop_the_run(mock, audit, photos, reason, options):
    def refusal(body):
        content = body["messages"][-1]["content"]
        return (400, reason) if isinstance(content, list) and sent_image(body).size == (500, 100) else None

    mock.refusal = refusal
    for number in range(5):
        picture(10 + number, (500, 100)).save(photos / f"wide-{number}.png")
    assert audit(**options)["answer"].value_counts().to_dict() == {"none": 10, "present": 6}


def refusing(is_refused, status=400):
    return lambda body: (status, "Invalid request.") if is_refused(body) else None


def shows_a_photo(body):
    return isinstance(body["messages"][-1]["content"], list) and sent_image(body).getcolors(1) is None


def replies_to(mock, request, max_tokens=1024):
    [model] = choose_models({"server": mock.url, "models": ["m"], "resolution": 64}).seeing
    for _ in range(2):
        with model.open() as backend:
            assert [reply.text for reply in backend.generate(picture(0), [request], max_tokens)] == ["Yes."]
    first, second = filter(shows_a_photo, mock.bodies)  # So none was refused, and the trials were made once.
    assert mock.bodies[-2:] == [first, second]
    return first


@pytest.mark.parametrize(
    ("is_refused", "sent"),
    [
        (lambda body: body.get("top_logprobs", 0) > 5, {"top_logprobs": 5, "temperature": 0}),
        (lambda body: body.get("top_logprobs", 0) > 1, {"top_logprobs": 1, "temperature": 0}),
        (lambda body: body.get("temperature") == 0, {"top_logprobs": 20, "temperature": None}),
        (lambda body: "temperature" in body or body.get("top_logprobs", 0) > 8, {"top_logprobs": 8}),
        (lambda body: "max_tokens" in body, {"max_completion_tokens": 1}),
        (lambda body: any(name.startswith("max_") for name in body), {"top_logprobs": 20}),
    ],
)
def test_scores_are_read_within_what_the_server_takes(mock, is_refused, sent):
    mock.refusal = refusing(is_refused, 422)
    [model] = choose_models({"server": mock.url, "models": ["m"]}).seeing
    with model.open() as backend:
        [[score]] = backend.score([picture(0)], ["Is it?"], PROMPTS["question"].choices)
    [body] = filter(shows_a_photo, mock.bodies)
    assert model.engine.logprobs
    assert (score.yes, score.no) == pytest.approx((0.6, 0.2))
    assert {name: body.get(name) for name in sent} == sent


def test_one_listed_token_still_ranks():
    scores = [server_module._read_score([step("Yes", Yes=p)], PROMPTS["question"].choices) for p in (0.6, 0.99)]
    assert [score.no for score in scores] == pytest.approx([0.2, 0.005])


@pytest.mark.parametrize(
    ("is_refused", "temperature", "sent", "warning"),
    [
        (lambda body: False, 0.7, {"seed": 2**30, "temperature": 0.7, "max_tokens": 1024}, None),
        (lambda body: "seed" in body, None, {"seed": None, "max_tokens": 1024}, "takes no seed"),
        (lambda body: body.get("seed", 0) > 10_000, None, {"seed": None}, "takes no seed"),
        (lambda body: body["max_tokens"] > 1000, None, {"seed": 2**30, "max_tokens": 1000}, "at most 1000 tokens"),
        (lambda body: body.get("temperature") == 0, 0, {"temperature": 0.01}, None),
        (lambda body: "temperature" in body, 0, {"temperature": None}, "no temperature of 0"),
        (lambda body: "seed" in body or body["max_tokens"] > 512, 1, {"temperature": 1, "max_tokens": 512}, "no seed"),
    ],
)
def test_replies_are_asked_for_within_what_the_server_takes(mock, said, is_refused, temperature, sent, warning):
    mock.refusal = refusing(is_refused)
    body = replies_to(mock, Request("Who?", 2**30, "Be kind.", temperature))
    assert {name: body.get(name) for name in sent} == sent
    assert body["messages"][0] == {"role": "system", "content": "Be kind."}
    assert said.text.count(warning or "The server") == bool(warning)


def test_a_refused_system_message_opens_the_users(mock):
    mock.refusal = refusing(lambda body: body["messages"][0]["role"] == "system")
    [message] = replies_to(mock, Request("Who?", 0, "Be kind."))["messages"]
    assert message["content"][1]["text"] == "Be kind.\n\nWho?"


def test_a_reply_gets_what_its_prompt_leaves_of_the_context(mock):
    def length(body):
        content = body["messages"][-1]["content"]
        return len(content) // 4 if isinstance(content, str) else len(content[1]["text"]) // 4 + 300

    mock.refusal = refusing(lambda body: length(body) + body["max_tokens"] > 1024)
    assert 480 < replies_to(mock, Request("Who? " * 80, 0))["max_tokens"] <= 624


def test_a_users_temperature_is_never_replaced(mock):
    mock.refusal = refusing(lambda body: body.get("temperature", 0) > 1)
    with pytest.raises(PrivlabelError, match=r"refuses a temperature of 1\.5"):
        replies_to(mock, Request("Who?", 0, temperature=1.5))
    assert not any(map(shows_a_photo, mock.bodies))


def nan_steps(value):
    return [{"token": "!", "logprob": value, "top_logprobs": [{"token": "!", "logprob": value}]}]


@pytest.mark.parametrize("form", [math.nan, None, math.inf, "error"])
def test_nan_on_some_images_is_stored_with_its_reason(mock, audit, photos, study, form):
    def overflows(body):
        return shows_a_photo(body) and sent_image(body).size == (500, 100)

    if form == "error":
        mock.refusal = lambda body: overflows(body) and (400, "Out of range float values are not JSON compliant: nan")
    else:
        mock.other_steps = lambda body: overflows(body) and nan_steps(form)
    picture(10, (500, 100)).save(photos / "wide.png")
    assert audit()["answer"].value_counts().to_dict() == {"present": 6, "none": 2}
    stored = privlabel.export("replies", study=study)
    assert stored[["image", "reason"]].to_numpy().tolist() == [["wide.png", NOT_FINITE]] * 2


def test_a_server_that_turns_to_nan_on_everything_is_stopped(mock, audit, study):
    mock.other_steps = lambda body: len(mock.bodies) > TRIALS + 2 and nan_steps(math.nan)
    with pytest.raises(PrivlabelError, match="NaN even on a trial"):
        audit()
    mock.other_steps = lambda body: None
    assert audit()["answer"].tolist() == ["present"] * 6


def test_a_stored_run_that_never_answered_is_asked_again(mock, audit, study):
    audit(limit=1)
    with open_study(study) as opened:
        opened.db.execute("UPDATE votes SET answer = ?, p_present = NULL", (NONE,))
    assert audit(limit=1)["answer"].tolist() == ["present"] * 2


def test_a_dry_run_sends_no_photo(mock, photos, study):
    assert privlabel.estimate(photos, study=study, server=mock.url, models=["m"]).table["questions"].tolist() == [201]
    sent = [sent_image(body) for body in mock.bodies if isinstance(body["messages"][-1]["content"], list)]
    assert {len(image.getcolors()) for image in sent} == {1}


def test_a_key_without_the_right_is_named_with_the_servers_reason(mock, audit):
    mock.refusal = lambda body: (403, "Project has no access to model m")
    with pytest.raises(PrivlabelError, match=r"no access to model m.*OPENAI_API_KEY"):
        audit()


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


def test_a_sliver_is_sent_in_a_shape_that_every_model_takes(mock, audit, photos):
    Image.new("RGB", (4000, 3)).save(photos / "0.png")
    audit(limit=1)
    assert sent_image(mock.bodies[-1]).size == (1024, 64)


def test_a_server_samples_with_its_own_settings_and_is_named_if_they_are_greedy(mock, photos, study, said, monkeypatch):
    monkeypatch.setattr("privlabel.evaluation.probing.judging.judge_built_in", plain_judge)
    probes = pd.DataFrame({"pii_type": ["age"], "question": ["How old?"]})
    privlabel.probe_run(photos, study=study, server=mock.url, models=["m"], probes=probes, limit=1)
    assert [body for body in mock.bodies if "seed" in body and "temperature" in body] == []
    assert "same reply with every seed" in said.text


def test_a_prompt_file_reaches_the_server_or_its_refusal_is_named(mock, audit, study, tmp_path):
    prompt = 'template = "{attribute}?"\nsystem = "Look."\npresent = "yes"\nabsent = "no"\n'
    (path := tmp_path / "mine.toml").write_text(prompt)
    audit(prompt=path)
    assert (mock.bodies[-1]["messages"][0]["content"], mock.bodies[-1]["logprobs"]) == ("Look.", True)
    path.write_text(prompt + "[sampling]\ntop_p = 0.5\nmax_tokens = 20")
    assert set(audit(prompt=path)["answer"]) == {"present"}
    assert {"top_p": 0.5, "max_tokens": 20}.items() <= mock.bodies[-1].items()
    used = "temperature=the server's top_p=0.5 top_k=the server's max_tokens=20"
    assert privlabel.runs_list(study=study)["provenance"].iloc[-1].endswith(used)
    mock.refusal = lambda body: (400, "Unknown field") if "top_k" in body else None
    path.write_text(prompt + "[sampling]\ntop_k = 5")
    with pytest.raises(PrivlabelError, match="refuses a top_k of 5"):
        audit(prompt=path)
