"""A dry run names the models that a run fetches only when it needs them, and fetches none."""

import pytest

import privlabel
from privlabel.evaluation.probing import person_names
from privlabel.evaluation.raters import costs
from privlabel.evaluation.raters.reply_meaning import PROSE_MODEL
from privlabel.models import ocr


@pytest.fixture(autouse=True)
def _text_models_are_absent(monkeypatch):
    monkeypatch.setattr(costs, "download_bytes", lambda name: 4e8 * (name in (PROSE_MODEL.name, person_names.MODEL)))
    monkeypatch.setattr(person_names, "naming_someone", None)


def test_written_replies_may_need_the_model_that_reads_prose(photos, study, tiny_model):
    options = {"study": study, "models": [tiny_model], "attributes": ["a4_gender"]}
    assert "0.4 GB" not in str(privlabel.estimate(photos, **options))
    assert "zeroshot-v2.0: 0.4 GB to download, if it is needed." in str(privlabel.estimate(photos, seed=1, **options))


@pytest.mark.parametrize(("attribute", "size"), [("a19_name_full", 0.4), ("a49_phone", 0)])
def test_ocr_needs_another_model_only_for_names(photos, study, monkeypatch, attribute, size):
    class Reader:
        def read(self, _):
            return [ocr.Line("Ada Lovelace", ocr.Box(0, 0, 1, 0.1))]

    monkeypatch.setattr(ocr, "TextReader", Reader)
    table = privlabel.estimate(photos, study=study, models=["ocr"], attributes=[attribute]).table
    assert table["download_gb"].sum() == size
