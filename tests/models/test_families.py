"""The paper's three families: the real transformers classes, small and with random weights."""

import numpy as np
import pytest
import torch

import privlabel
from privlabel.evaluation.prompts import PARSER_SYSTEM, PROMPTS
from privlabel.models import families, hardware
from privlabel.models.in_process import TransformersBackend
from privlabel.models.packed import PackedEngine
from privlabel.models.protocol import Request
from scripts.benchmarks.random_models import FAMILIES, QUESTIONS, build
from tests import tiny_models
from tests.helpers import picture

# One, two and four tiles for Llama; three numbers of tokens for Qwen.
IMAGES = [picture(0, (56, 56)), picture(1, (112, 56)), picture(2, (170, 280))]
CHOICES = PROMPTS["paper"].choices
DEVICES = ["cpu", *[pytest.param("cuda", marks=pytest.mark.gpu)] * torch.cuda.is_available()]


def logs(backend, questions):
    return np.log([[(score.yes, score.no) for score in image] for image in backend.score(IMAGES, questions, CHOICES)])


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("family", FAMILIES)
def test_a_batch_of_different_shapes_scores_as_the_plain_path(family, device):
    built = build(family, device=device)
    backend = TransformersBackend(*built, 1024)
    backend.batch_size = 3
    packed = logs(backend, QUESTIONS)[:, ::22]
    assert backend.is_packed
    np.testing.assert_allclose(
        packed, logs(TransformersBackend(*built, 1024, packed=False), QUESTIONS[::22]), atol=1e-3, rtol=0
    )
    assert np.ptp(packed, axis=0).max() > 0.02


@pytest.mark.parametrize("family", FAMILIES)
def test_replies_equal_the_plain_paths(family):
    built = build(family)
    built[0].generation_config.repetition_penalty = 1.3
    packed, plain = (TransformersBackend(*built, 1024, packed=flag) for flag in (True, False))
    for image, system in ((IMAGES[1], None), (None, PARSER_SYSTEM)):
        requests = [Request(text, seed, system) for seed, text in enumerate(QUESTIONS[:40])]
        assert packed.generate(image, requests, 16)[::13] == plain.generate(image, requests[::13], 16)
    assert packed.is_packed


@pytest.mark.parametrize(
    ("family", "owner", "hook"),
    [
        ("gemma", families.Gemma3, "masks"),
        ("qwen", families.Qwen25VL, "place_prefix"),
        ("llama", families.LlamaVision, "masks"),
    ],
)
def test_the_first_use_catches_a_family_handled_wrongly(family, owner, hook, monkeypatch, said):
    monkeypatch.delattr(owner, hook)
    built = build(family)
    backend = TransformersBackend(*built, 1024)
    np.testing.assert_allclose(
        logs(backend, QUESTIONS[:2]), logs(TransformersBackend(*built, 1024, packed=False), QUESTIONS[:2])
    )
    assert "the plain path runs" in said.text


def test_running_out_of_memory_halves_the_batch_and_loses_nothing(monkeypatch):
    built = build("qwen")
    expected = logs(TransformersBackend(*built, 1024), QUESTIONS)
    run = PackedEngine._run

    def cramped(self, context, tokens, *rest):
        if len(context.starts) * len(tokens) > 200:
            raise torch.OutOfMemoryError
        return run(self, context, tokens, *rest)

    monkeypatch.setattr(PackedEngine, "_run", cramped)
    backend = TransformersBackend(*built, 1024)
    backend.batch_size = 3
    np.testing.assert_allclose(logs(backend, QUESTIONS), expected, atol=1e-3)
    assert (backend.batch_size, backend.is_packed) == (1, True)


def test_float16_gemma_and_a_model_too_large_are_refused(tmp_path, photos, study, monkeypatch):
    gemma = tiny_models.save(build("gemma"), tmp_path / "gemma")
    with pytest.raises(privlabel.PrivlabelError, match="--dtype bfloat16"):
        privlabel.audit(photos, study=study, models=[gemma], dtype="float16")
    monkeypatch.setattr(hardware.Checkpoint, "weight_bytes", lambda *_: 10**15)
    with pytest.raises(privlabel.PrivlabelError, match="--quantize 4bit"):
        privlabel.audit(photos, study=study, models=[gemma])
    assert not study.exists()
