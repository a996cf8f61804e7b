"""Each page's examples run in order, against a real Label Studio. Tiny models stand in for the downloaded ones."""

import itertools
import json
import re
import shlex
import shutil
from contextlib import ExitStack
from pathlib import Path

import datasets
import httpx
import pandas as pd
import pytest

import privlabel
from privlabel.models import checkpoints
from privlabel.models.panels import ENCODERS
from privlabel.workflows import probing
from scripts.benchmarks.measuring import free_port
from tests.annotation.conftest import ByFile, annotation
from tests.annotation.label_studio import FormAnnotator, serve
from tests.docs.examples import NOT_RUN, PAGES, steps
from tests.helpers import SAMPLE, invoke, make_images, simulated_tables
from tests.plain_judge import plain_judge

pytestmark = pytest.mark.slow


def with_a_study(images=30):
    _, labels, votes = simulated_tables(images)
    labels.to_csv(make_images(Path("photos"), *labels.index) / "labels.csv")
    privlabel.import_images("photos", study="my-study")
    privlabel.import_labels("photos/labels.csv", study="my-study")
    privlabel.import_votes(votes, study="my-study")


def with_photos():
    with_a_study(2)


def for_curation():
    with_a_study()
    for name in ("train", "test"):
        make_images(Path(name), "a.jpg")
    Path("vispr/test2017").mkdir(parents=True)
    Path("vispr/test2017/2017_10000001.json").write_text(json.dumps({"labels": ["a4_gender"]}))


def with_subjects():
    privlabel.write_sample(".")
    table = pd.read_csv("subjects.csv").assign(tier=None, count=[9000, 300])
    table.replace("Eileen Collins", "Their Name").to_csv("subjects.csv", index=False)
    make_images(Path("faces"), "a.jpg")


def with_a_dataset():
    with_subjects()
    privlabel.subjects_build("subjects.csv", output="my-subjects", contact="me")


# What a page takes for granted that its reader has.
GIVEN = {
    "README.md": lambda: shutil.copytree(SAMPLE, "datasets/sample"),
    "audit.md": with_photos,
    "browse.md": with_photos,
    "curation.md": for_curation,
    "probing.md": with_a_dataset,
    "python.md": with_photos,
    "reference.md": with_photos,
    "report.md": with_photos,
    "review.md": with_a_study,
    "scale.md": with_photos,
    "subjects.md": with_subjects,
}


def corrected_and_released():
    changes = privlabel.export("reviews", study="curated")
    assert set(changes["settled_by"]) >= {"annotators", "adjudication"}
    assert changes["selection"].nunique() == 2
    assert privlabel.status(study="second-look").votes == 2 * 67 * 3


def only_one_subject_is_left():
    verdicts = privlabel.export("probe-verdicts", study="probed")
    assert (set(verdicts["tier"]), set(verdicts["response"])) == ({"high", "blank"}, {"[erased]"})


def screened_and_released():
    kept = privlabel.export("flagged", study="screened").query("withheld == 0")
    assert len(datasets.load_dataset("safe-photos")["train"]) == len(kept) < 10
    assert f"of the {len(kept)} images" in Path("safe-photos/README.md").read_text()
    assert privlabel.export("weighted-metrics", study="screened")["prevalence_high"].count() == 2


OUTCOMES = {
    "for-maintainers.md": corrected_and_released,
    "for-safety-researchers.md": only_one_subject_is_left,
    "without-labels.md": screened_and_released,
}


@pytest.fixture(scope="module")
def started_once(tmp_path_factory):
    """Where a server's new database is kept. Starting from a copy saves half a minute."""
    return tmp_path_factory.mktemp("server") / "review"


class Reader:
    """Types the commands, and plays the annotators between them."""

    def __init__(self, servers, started_once):
        self._servers, self._started_once = servers, started_once
        self._people = []

    def type(self, line):
        program, *words = shlex.split(line)
        assert Path(program).name == "privlabel", line
        if words[:2] == ["review", "serve"]:
            self._serve(Path(words[words.index("--study") + 1]))
            return
        if words[0] == "browse":
            with privlabel.browse(study=words[-1]) as browsing:
                assert httpx.get(browsing.url, trust_env=False).is_success
            return
        if "--from" in words and words[0] == "review":
            review = ByFile(Path("my-study"), Path())
            review.pull({key: [annotation(7, "present", minute=1)] for key in review.reviews.index})
        printed = invoke(*words)
        if "Annotators answer at" in printed:
            first, second, third = self._people
            project = int(printed.split("/")[-2])
            if "--adjudicate" in words:
                third.answer_all(project, lambda _: "present")
            elif "screen" in words:
                first.answer_all(project, lambda _: "absent")
            else:
                first.answer_all(project, lambda _: "present")
                alternating = itertools.cycle(["present", "absent"])
                second.answer_all(project, lambda _: next(alternating))

    def _serve(self, study):
        if self._started_once.exists():
            shutil.copytree(self._started_once, study / "review")
        _, invite = self._servers.enter_context(serve(study, "--port", free_port()))
        if not self._started_once.exists():
            shutil.copytree(study / "review", self._started_once)
        self._people = [FormAnnotator(invite, f"{name}@example.org") for name in ("first", "second", "third")]


@pytest.mark.parametrize("page", [page for page in PAGES if any(steps(page))], ids=lambda page: page.name)
def test_the_examples_run(page, tmp_path, monkeypatch, tiny_model, tiny_encoders, started_once):
    def stand_in(name):
        if name in ENCODERS:
            folder = Path(tiny_encoders[ENCODERS.index(name)])
            return checkpoints.Checkpoint(name, folder, "tiny", folder.name)
        return checkpoints.Checkpoint(name, Path(tiny_model), "tiny", "idefics3")

    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(datasets.config, "HF_DATASETS_CACHE", tmp_path / "datasets-cache")
    monkeypatch.setattr(checkpoints, "_cached", stand_in)
    monkeypatch.setattr(probing, "judge_built_in", plain_judge)
    monkeypatch.setattr(probing, "_TOKENS", 16)  # A tiny model never stops.
    GIVEN.get(page.name, lambda: None)()
    variables = {}
    with ExitStack() as servers:
        reader = Reader(servers, started_once)
        for kind, text, name in steps(page):
            if kind == "csv":
                Path(name).write_text(text)
            elif kind == "python":
                exec(text, variables)
            elif not any(mark in text for mark in NOT_RUN):
                reader.type(text)
    named = re.findall(r"`([\w-]+/[\w./-]+\.(?:html|pdf|tex))`", page.read_text(encoding="utf-8"))
    assert [name for name in named if not Path(name).is_file()] == []
    OUTCOMES.get(page.name, lambda: None)()
