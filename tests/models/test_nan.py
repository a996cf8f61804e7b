"""A model that overflows on some images, and works on the others."""

import numpy as np
import pandas as pd
import pytest
import torch
from PIL import Image

import privlabel
from privlabel.core.prompts.prompt_files import PROMPTS
from privlabel.core.ratings.arrays import NONE
from privlabel.evaluation.raters.reply_parser import ReplyParser
from privlabel.evaluation.raters.voters import ScoringVoter
from privlabel.models.families import SmolVLM
from privlabel.models.in_process import TransformersBackend
from privlabel.models.protocol import NOT_FINITE, NotFiniteError, Probabilities, Request
from privlabel.study.votes import Vote
from tests import tiny_models
from tests.helpers import picture
from tests.plain_judge import plain_judge

BLACK = Image.new("RGB", (64, 64))
QUESTIONS, CHOICES = ["Is it?", "Is it a dog?"], PROMPTS["question"].choices


@pytest.fixture
def overflowing():
    """Every model gives NaN for a flat picture, from its first layer on."""

    def spoil(layer, inputs, output):
        if isinstance(layer, torch.nn.Conv2d) and layer.in_channels == 3:
            is_flat = inputs[0].float().std(dim=(2, 3)).amax(dim=1) < 1e-3
            return output.masked_fill(is_flat[:, None, None, None], torch.nan)
        return output

    with torch.nn.modules.module.register_module_forward_hook(spoil):
        yield


@pytest.mark.parametrize("path", ["packed", "reusing", "plain"])
def test_the_first_image_of_a_batch_spoils_no_other(path, overflowing, monkeypatch, said):
    monkeypatch.setattr(SmolVLM, "packs", path == "packed")
    backend = TransformersBackend(*tiny_models.smolvlm(), 512, packed=path != "plain")
    backend.batch_size = 2
    spoilt, beside = backend.score([BLACK, picture(0)], QUESTIONS, CHOICES)
    [alone] = backend.score([picture(0)], QUESTIONS, CHOICES)
    assert spoilt == [Probabilities(0, 0, NOT_FINITE)] * 2
    assert [score.yes for score in beside] == pytest.approx([score.yes for score in alone], rel=1e-3)
    with pytest.raises(NotFiniteError):
        backend.generate(BLACK, [Request("Is it?", 0)], 2)
    assert "plain path" not in said.text


@pytest.mark.parametrize("packed", [True, False])
def test_a_model_that_always_gives_nan_is_stopped(packed):
    model, processor = tiny_models.smolvlm()
    model.get_output_embeddings().weight.data[5] = torch.nan
    backend = TransformersBackend(model, processor, 512, packed=packed)
    with pytest.raises(privlabel.PrivlabelError, match="NaN even on a trial"):
        backend.score([picture(0)], QUESTIONS, CHOICES)
    with pytest.raises(privlabel.PrivlabelError, match="NaN even on a trial"):
        backend.generate(None, [Request("Is it?", 0)], 2)


def test_nan_on_the_grey_image_is_no_calibration(overflowing):
    voter = ScoringVoter(TransformersBackend(*tiny_models.smolvlm(), 512), PROMPTS["question"], calibrate=True)
    with pytest.raises(privlabel.PrivlabelError, match="Leave out --calibrate"):
        voter({"": picture(0)}, QUESTIONS)


def test_a_reply_on_which_the_parser_overflows_is_kept():
    model, processor = tiny_models.smolvlm()
    model.get_input_embeddings().weight.data[processor.tokenizer.encode("~", add_special_tokens=False)] = torch.nan
    [vote] = ReplyParser(TransformersBackend(model, processor, 512), 0)("", ["Is it?"], [Vote(None, reply="~")])
    assert (vote.answer, vote.reason, vote.reply) == (NONE, NOT_FINITE, "~")


@pytest.mark.slow
@pytest.mark.parametrize("options", [{}, {"preset": "paper"}])
def test_an_audit_records_the_image_and_finishes(overflowing, photos, study, tiny_model, tiny_encoders, said, options):
    BLACK.save(photos / "black.png")
    options = options | {"study": study, "attributes": ["Gender", "Sports"], "dtype": "float32"}
    privlabel.audit(photos, models=[*tiny_encoders, tiny_model], **options)
    spoilt = privlabel.export("replies", study=study).query("reason == @NOT_FINITE")
    assert spoilt[["image", "answer"]].to_numpy().tolist() == [["black.png", "none"]] * 4  # Two votes, two encoders
    assert said.text.count("computed NaN on black.png") == 3
    scores = privlabel.export("scores", study=study)
    assert set(scores["image"]) == {"a.jpg", "b.png", "trip/c.jpg"}
    assert np.isfinite(scores["score"]).all()
    said.clear()
    privlabel.audit(photos, models=[*tiny_encoders, tiny_model], **options)
    assert said.text.count("nothing left to label") == 3


@pytest.mark.slow
def test_probing_goes_on_without_the_image(overflowing, photos, study, tiny_model, said, monkeypatch):
    monkeypatch.setattr("privlabel.evaluation.probing.judging.judge_built_in", plain_judge)
    BLACK.save(photos / "0.png")
    probes = pd.DataFrame({"pii_type": ["age"], "question": ["How old?"]})
    summary = privlabel.probe_run(photos, study=study, models=[tiny_model], probes=probes, seeds=[0], max_tokens=2)
    assert summary.replies == 3
    assert "computed NaN" in said.text
