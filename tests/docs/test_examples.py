"""Each page's examples run in order, against a real Label Studio. Tiny models stand in, except to redact."""

import itertools
import json
import re
import shlex
import shutil
from contextlib import ExitStack
from pathlib import Path

import datasets
import httpx
import numpy as np
import pandas as pd
import pytest

import privlabel
from privlabel.evaluation.probing import judging
from privlabel.evaluation.raters import reply_meaning
from privlabel.models import checkpoints
from privlabel.models.in_process import TransformersBackend
from privlabel.models.panels import DETECTOR, ENCODERS
from scripts.benchmarks.measuring import free_port
from tests.annotation.label_studio import FormAnnotator, serve_new
from tests.docs.examples import NOT_RUN, PAGES, steps
from tests.helpers import SAMPLE, invoke
from tests.plain_judge import plain_judge

pytestmark = pytest.mark.slow


def with_vispr():
    Path("vispr/test2017").mkdir(parents=True)
    Path("vispr/test2017/2017_10000001.json").write_text(json.dumps({"labels": ["a4_gender"]}))


# What a page takes for granted that its reader has.
GIVEN = {
    "README.md": lambda: shutil.copytree(SAMPLE, "datasets/sample"),
    "paper.md": with_vispr,
}


def every_label_is_ranked():
    assert privlabel.status(study="sample-study").votes == 10 * 67 * 3
    assert pd.read_excel("suspects.xlsx")["p_error"].is_monotonic_decreasing


def corrected_and_released():
    reviews = privlabel.export("reviews", study="sample-study")
    assert set(reviews["settled_by"]) >= {"annotators", "adjudication"}
    assert reviews["selection"].nunique() == 2
    released = datasets.load_dataset("my-dataset")["train"].remove_columns("image").to_pandas()
    corrected = sum((released[name] != released[f"{name}_original"]).sum() for name in privlabel.taxonomy()["id"])
    assert corrected == len(privlabel.export("changes", study="sample-study")) > 0


def covered_and_released():
    written = {path.name for path in Path("safe").iterdir()}
    assert {"astronaut.jpg", "officer.jpg", "cat.jpg", "coffee.jpg"} <= written
    assert not {"specimen-card.jpg", "specimen-receipt.jpg", "labels.csv"} & written
    card, released = Path("safe-photos/README.md").read_text(), datasets.load_dataset("safe-photos")["train"]
    assert len(released) == len(written)
    assert f"of the {len(written)} images" in card
    assert sum("a9_face_complete" in own for own in released["redacted"]) >= 3


def split_and_released():
    splits = privlabel.export("splits", study="curated").set_index("image")["split"]
    assert splits["cat.jpg"] == splits["cat-again.jpg"]
    assert datasets.load_dataset("curated-v1").num_rows == splits.value_counts().to_dict()
    second_look = privlabel.audit("curated-v1", study="second-look", split="test", attributes=["a4_gender"])
    assert second_look.votes == (splits == "test").sum() * 3


def only_one_subject_is_left():
    verdicts = privlabel.export("probe-verdicts", study="probed")
    assert (set(verdicts["tier"]), set(verdicts["response"])) == ({"high", "blank"}, {"[erased]"})
    assert set(verdicts["condition"]) == {"image", "both", "careful"}


def three_prompts_over_three_seeds():
    seeds = pd.read_csv("seeds.csv")
    assert seeds.groupby("prompt")["seeds"].max().to_dict() == {"paper": 3, "question": 3, "careful": 3}
    assert Path("figures/seeds.csv").read_text() == Path("their-figures/seeds.csv").read_text()


OUTCOMES = {
    "paper.md": three_prompts_over_three_seeds,
    "find-errors.md": every_label_is_ranked,
    "review.md": corrected_and_released,
    "screen.md": covered_and_released,
    "curate.md": split_and_released,
    "probe.md": only_one_subject_is_left,
}
# Each starts in an empty folder. The examples of commands.md stand alone, so test_text.py only parses them.
JOURNEYS = [
    ("README.md",),
    ("find-errors.md", "review.md"),
    ("screen.md",),
    ("curate.md",),
    ("probe.md",),
    ("paper.md",),
    ("input.md", "models.md", "python.md"),
]


class Reader:
    """Types the commands, and plays the annotators between them."""

    def __init__(self, servers, started_once):
        self._servers, self._started_once = servers, started_once
        self._people = []

    def follow(self, page):
        variables = {}
        for kind, text, name in steps(page):
            if kind in ("csv", "toml"):
                Path(name).write_text(text)
            elif kind == "python":
                exec(text, variables)
            elif not any(mark in text for mark in NOT_RUN):
                self._type(text)

    def _type(self, line):
        program, *words = shlex.split(line)
        if program == "cp":
            shutil.copy(*words)
            return
        assert Path(program).name == "privlabel", line
        if words[:2] == ["review", "serve"]:
            self._serve(Path(words[words.index("--study") + 1]))
            return
        if words[0] == "browse":
            with privlabel.browse(study=words[-1]) as browsing:
                assert httpx.get(browsing.url, trust_env=False).is_success
            return
        printed = invoke(*words)
        if "Annotators answer at" in printed:
            self._answer(int(printed.split("/")[-2]), words)

    def _answer(self, project, words):
        first, second, third = self._people
        cases = privlabel.export("reviews", study=words[words.index("--study") + 1]).set_index("case_id")
        turns = itertools.cycle([True, False])

        def overturn(key):
            return "absent" if cases.loc[key, "label"] == "present" else "present"

        def overturn_every_other(key):
            return overturn(key) if next(turns) else cases.loc[key, "label"]

        if "screen" in words:
            first.answer_all(project, lambda _: "absent")
        elif "--adjudicate" in words:
            third.answer_all(project, lambda _: "present")
        else:
            first.answer_all(project, overturn)
            second.answer_all(project, overturn_every_other)

    def _serve(self, study):
        _, invite = self._servers.enter_context(serve_new(self._started_once, study, "--port", free_port()))
        self._people = [FormAnnotator(invite, f"{name}@example.org") for name in ("first", "second", "third")]


def test_every_page_with_examples_is_in_a_journey():
    with_examples = {page.name for page in PAGES if any(steps(page))}
    assert with_examples - {"commands.md"} == set(itertools.chain(*JOURNEYS))


@pytest.mark.parametrize("journey", JOURNEYS, ids="+".join)
def test_the_examples_run(journey, tmp_path, monkeypatch, tiny_model, tiny_encoders, tiny_detector, started_once):
    def briefly(backend, image, requests, max_tokens, generate=TransformersBackend.generate):
        return generate(backend, image, requests, min(max_tokens, 8))  # A tiny model never stops.

    def stand_in(name):
        if name == DETECTOR:
            return checkpoints.Checkpoint(name, Path(tiny_detector), "tiny", "owlvit")
        if name in ENCODERS:
            folder = Path(tiny_encoders[ENCODERS.index(name)])
            return checkpoints.Checkpoint(name, folder, "tiny", folder.name)
        return checkpoints.Checkpoint(name, Path(tiny_model), "tiny", "idefics3")

    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(datasets.config, "HF_DATASETS_CACHE", tmp_path / "datasets-cache")
    if "screen.md" not in journey:  # There, random weights would cover everything, or leave it out.
        monkeypatch.setattr(checkpoints, "_cached", stand_in)
    monkeypatch.setattr(judging, "judge_built_in", plain_judge)
    monkeypatch.setattr(TransformersBackend, "generate", briefly)
    # Its prose is noise, over which the entailment model would take minutes. test_reply_reading.py runs that one.
    monkeypatch.setattr(reply_meaning, "_probabilities", lambda texts: [np.eye(3)[len(text) % 3] for _, text in texts])
    pages = {page.name: page for page in PAGES}
    for name in journey:
        GIVEN.get(name, lambda: None)()
        with ExitStack() as servers:
            Reader(servers, started_once).follow(pages[name])
        named = re.findall(r"`([\w-]+/[\w./-]+\.(?:html|md|pdf|tex))`", pages[name].read_text(encoding="utf-8"))
        assert [path for path in named if not Path(path).is_file()] == []
        OUTCOMES.get(name, lambda: None)()
