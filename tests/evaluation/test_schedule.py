"""An audit that is stopped, on a clock that the models advance."""

from types import SimpleNamespace

import pandas as pd
import pytest

import privlabel
from privlabel.evaluation.raters import schedule, vlm_rater
from privlabel.evaluation.raters.planning import budget_seconds
from privlabel.workflows import audit as auditing
from tests.helpers import make_images

NAMES = [f"{n:02}.png" for n in range(40)]


@pytest.fixture
def audit(tmp_path, study, tiny_model, other_model, tiny_encoders, monkeypatch):
    """Each image takes a model a minute. `audit.reports` has the images that kappa rests on at each report."""
    folder, state = make_images(tmp_path / "photos", *NAMES), SimpleNamespace(now=0, stop_at=None)

    def save_slowly(*arguments, save=vlm_rater.save_votes):
        if state.now == state.stop_at:
            raise KeyboardInterrupt
        save(*arguments)
        state.now += 60

    def note_report(_):
        ranked = privlabel.export("suspects", study=study)["image"].nunique()
        run.reports.append((ranked, privlabel.export("agreement", study=study)["n"].sum()))
        return SimpleNamespace(report="the report")

    def run(stop_at=None, **options):
        state.stop_at, started = stop_at, state.now
        labels = pd.DataFrame({"image": NAMES, "a4_gender": [0, 1] * 20})
        models = [tiny_model, other_model, tiny_encoders[0]]
        privlabel.audit(folder, study=study, labels=labels, models=models, attributes=["a4_gender"], **options)
        return state.now - started

    run.reports = []
    monkeypatch.setattr(vlm_rater, "save_votes", save_slowly)
    monkeypatch.setattr(auditing, "report_on", note_report)
    for module in (schedule, auditing):
        monkeypatch.setattr(module, "time", SimpleNamespace(monotonic=lambda: state.now))
    return run


def voted(study):
    return [set(rows["image"]) for _, rows in privlabel.export("votes", study=study).groupby("run")]


@pytest.mark.slow
def test_every_image_is_ranked_first_and_ctrl_c_leaves_a_random_sample(audit, study, said):
    with pytest.raises(KeyboardInterrupt):
        audit(stop_at=60 * (16 + 32 + 3))
    assert audit.reports == [(40, 0), (40, 8), (40, 24)]
    assert "has seen 25 of 40 images. The rest would take about 29 min." in said.text
    fewer, more = sorted(voted(study), key=len)
    assert fewer < more
    assert 8 <= len(fewer & set(NAMES[:20])) <= 16
    findings = " ".join(privlabel.write_report(study=study).findings)
    assert "incomplete: the whole panel has seen 25 of 40 images" in findings
    assert audit() == 60 * 29
    assert "incomplete" not in " ".join(privlabel.write_report(study=study).findings)


@pytest.mark.slow
def test_a_budget_is_spent_on_images_that_the_whole_panel_sees(audit, study, said):
    assert audit(budget="31m") == 30 * 60
    first, second = voted(study)
    assert (len(first), first == second) == (15, True)
    assert "The rest would take about 50 min" in said.text


@pytest.mark.parametrize(
    ("text", "seconds"), [("90s", 90), ("30m", 1800), ("1h30m", 5400), ("1.5 hours", 5400), (45, 45)]
)
def test_a_budget_is_read(text, seconds):
    assert budget_seconds(text) == seconds


@pytest.mark.parametrize("text", ["30", "0m", "-5m", "soon", "5 months", -1])
def test_a_budget_without_a_clear_length_is_refused(text):
    with pytest.raises(privlabel.PrivlabelError, match="such as 90s"):
        budget_seconds(text)
