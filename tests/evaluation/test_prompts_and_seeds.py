"""Own prompts, seeds and provenance, from the options to the tables."""

import html
import shutil
import sqlite3
from contextlib import closing
from importlib.metadata import version

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import f1_score

import privlabel
from privlabel import PrivlabelError
from privlabel.models.in_process import TransformersBackend
from privlabel.models.protocol import Reply
from tests.helpers import ROOT, make_images

TWO = ["a4_gender", "a59_sports"]
OWN = 'template = "{attribute}?"\nsystem = "Be brief."\npresent = "yes"\nabsent = "no"\n'


@pytest.fixture
def label(study, tmp_path, tiny_model):
    names = [f"{n}.png" for n in range(12)]
    privlabel.import_images(make_images(tmp_path / "many", *names), study=study)
    privlabel.import_labels(pd.DataFrame({"image": names, TWO[0]: [0, 1] * 6, TWO[1]: [0, 0, 1] * 4}), study=study)

    def run(prompt=None, **options):
        if prompt:
            (tmp_path / "mine.toml").write_text(prompt)
            options["prompt"] = tmp_path / "mine.toml"
        return privlabel.label(study=study, models=[tiny_model], attributes=TWO, dtype="float32", **options)

    return run


@pytest.fixture
def requests(monkeypatch):
    """The model says what its seed decides, and rambles as a parser."""
    sent = []

    def generate(_, image, asked, max_tokens):
        sent.extend((one, max_tokens) for one in asked if image)
        words = ["Present.", "[Absent]", "Absent", "Present", ""]
        return [Reply(words[one.seed % 5] if image else "In the present tense.", False) for one in asked]

    monkeypatch.setattr(TransformersBackend, "generate", generate)
    return sent


def page(study, **options):
    return html.unescape(privlabel.write_report(study=study, **options).report.read_text())


@pytest.mark.slow
def test_seeds_are_runs_with_a_mean_and_a_spread(label, study, requests):
    assert label(seeds=[3, 1, 2]).panel == ["tiny:question+sampled+rules+seed3"]
    runs = privlabel.runs_list(study=study)["run"].tolist()
    votes = privlabel.export("votes", study=study, runs=runs).merge(privlabel.export("labels", study=study))
    by_cell = votes[votes["answer"] != "none"].groupby(["run", "attribute"])[["label", "answer"]]
    f1 = by_cell.apply(lambda own: f1_score(own["label"], own["answer"] == "present", average="macro")).unstack()
    table = privlabel.export("seeds", study=study).query("metric == 'f1_macro'").set_index("attribute")
    for attribute, values in {"all": f1.mean(axis=1), **f1}.items():
        expected = [3, values.mean(), values.std(), values.min(), values.max()]
        assert table.loc[attribute, ["seeds", "mean", "sd", "lowest", "highest"]].tolist() == pytest.approx(expected)
    assert table["sd"].min() > 0
    narrowed = privlabel.export("seeds", study=study, attributes=TWO[:1]).query("metric == 'f1_macro'")
    assert narrowed["mean"].tolist() == pytest.approx([f1[TWO[0]].mean()] * 2)
    requests.clear()
    label(seeds=[1, 2, 3, 4])
    assert len(requests) == 24


@pytest.mark.slow
def test_seeds_are_compared_on_the_images_that_all_have_seen(label, study, requests):
    label(seed=0)
    label(seed=1, limit=5)
    label(seed=2, limit=1)
    label(OWN, seed=3)
    table = privlabel.export("seeds", study=study)
    assert table[["seeds", "images"]].drop_duplicates().to_numpy().tolist() == [[2, 5]]


@pytest.mark.slow
def test_a_prompts_settings_are_sent_recorded_and_reported(label, study, requests):
    label(OWN + "[sampling]\ntemperature = 0.7\ntop_k = 5\nmax_tokens = 9\n", seeds=[0, 1])
    assert {(one.text, one.system, one.temperature, one.top_k, most) for one, most in requests} == {
        (text, "Be brief.", 0.7, 5, 9) for text in ("Gender?", "Sports?")
    }
    libraries = " ".join(f"{name}={version(name)}" for name in ("privlabel", "torch", "transformers"))
    used = f"{libraries} temperature=0.7 top_p=1.0 top_k=5 repetition_penalty=1.0 max_tokens=9"
    assert privlabel.runs_list(study=study)["provenance"].tolist() == [used] * 2
    report = page(study)
    for part in (used, "System: Be brief.\nUser: {attribute}?", "temperature=0.7 top_k=5, in place of", "Across seeds"):
        assert part in report


@pytest.mark.slow
def test_a_changed_file_is_another_run_and_its_system_prompt_reaches_the_scores(label, study):
    first, second = label(OWN, limit=2).panel, label(OWN.replace("Be brief.", "Look closely."), limit=2).panel
    assert (first, second, label(OWN, limit=2).panel) == (["tiny:mine"], ["tiny:mine@2"], ["tiny:mine"])
    votes = privlabel.export("votes", study=study, runs=first + second)
    assert votes["p_present"].nunique() == len(votes) == 8


def test_only_work_that_was_done_leaves_a_version(label, study, monkeypatch):
    label(limit=1)
    monkeypatch.setattr("privlabel.models.choosing.model_versions", lambda: {"torch": "99"})
    label(limit=1)
    assert "99" not in privlabel.runs_list(study=study)["provenance"].item().split("=")
    label(limit=2)
    assert privlabel.runs_list(study=study)["provenance"].item().endswith(f"{version('transformers')}; torch=99")


@pytest.mark.slow
def test_a_parser_that_rambles_changes_no_verdict_and_is_counted(label, study, requests):
    label(preset="paper")
    replies = privlabel.export("replies", study=study).query("reply != ''")
    assert (replies["answer"] == replies["reply"].str.strip("[].").str.lower()).all()
    assert f"In {len(replies)} of 24 replies, the parser's reply lacked the form" in page(study)


@pytest.mark.slow
def test_a_run_of_an_earlier_release_is_mended_in_place(tmp_path, said):
    study = shutil.copytree(ROOT / "tests/promises/study-2", tmp_path / "copy") / "study"
    with closing(sqlite3.connect(study / "study.sqlite")) as db, db:
        db.execute("UPDATE votes SET reply = '[Absent].', answer = 1 WHERE reply NOT NULL")
    run = "SmolVLM-256M-Instruct:sampled+rules"
    assert f"privlabel runs reparse {run}" in page(study)
    assert any(f"runs reparse {run}" in step for step in privlabel.status(study=study).next_steps)
    privlabel.export("metrics", study=study, runs=[run])
    assert "some as their opposite" in said.text
    with pytest.raises(PrivlabelError, match="runs reparse"):
        privlabel.share(study=study, output=tmp_path / "shared")
    before = privlabel.runs_list(study=study)[["run", "in_panel", "votes"]]
    privlabel.runs_reparse(run, study=study)
    assert set(privlabel.export("votes", study=study, runs=[run])["answer"]) == {"absent"}
    assert privlabel.runs_list(study=study)[before.columns].equals(before)
    assert "runs reparse" not in page(study)
    with closing(sqlite3.connect(study / "study.sqlite")) as db, db:
        db.execute("UPDATE votes SET answer = 1 WHERE reply NOT NULL")
    privlabel.runs_reparse(run, study=study)
    assert set(privlabel.export("votes", study=study, runs=[run])["answer"]) == {"absent"}


@pytest.mark.parametrize(
    ("prompt", "options", "message"),
    [
        (OWN.replace('"no"', '"yesterday"'), {}, "begin alike"),
        (OWN + "[sampling]\ntemperature = 0", {"seeds": [0, 1]}, "the same replies"),
        (OWN + "[sampling]", {"calibrate": True}, "Leave out --calibrate"),
        (None, {"seed": 1, "seeds": [2]}, "not both"),
        (None, {"seeds": np.array([0.5])}, "whole number"),
    ],
)
def test_options_that_cannot_work_are_refused(label, study, prompt, options, message):
    with pytest.raises(PrivlabelError, match=message):
        label(prompt, **options)
    assert privlabel.runs_list(study=study).empty
