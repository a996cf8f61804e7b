"""Integer products, lanes, and the choice of a number format."""

import numpy as np
import pytest
import torch
from torch import nn

from privlabel import PrivlabelError
from privlabel.core.prompts.prompt_files import PROMPTS
from privlabel.models import cpu_attention
from privlabel.models.choosing import choose_models
from privlabel.models.cores import in_lanes
from privlabel.models.hardware import formats_of
from privlabel.models.in_process import TransformersBackend
from privlabel.models.int8 import use_int8
from privlabel.models.number_formats import Formats, common_formats
from privlabel.pictures.loader import decode
from scripts.benchmarks.random_models import QUESTIONS
from tests.helpers import SAMPLE, SMOLVLM
from tests.models.test_families import IMAGES, backends, logs
from tests.models.tiny_families import build

needs_int8 = pytest.mark.skipif(not formats_of(torch.device("cpu")).int8, reason="It needs an x86 CPU.")


@pytest.fixture
def two_threads():
    before = torch.get_num_threads()
    torch.set_num_threads(2)
    yield
    torch.set_num_threads(before)


@needs_int8
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_a_huge_channel_and_a_huge_token_cost_the_others_no_precision(dtype):
    torch.manual_seed(0)
    layers = nn.ModuleList([nn.Linear(64, 48), nn.Linear(64, 32, bias=False)]).requires_grad_(False)
    model = nn.ModuleDict({"decoder": nn.ModuleDict({"layers": layers})}).to(dtype)
    usual, new = torch.randn(2, 1, 200, 64)
    for values in (usual, new):
        values[..., 3] = 500 + 20 * values[..., 3]
        values[:, 0] *= 1000
    for layer in layers:
        layer.weight[:, 3] /= 100
    usual, new = usual.to(dtype), new.to(dtype)
    exact = [layer(new).float()[0, 1:] for layer in layers]
    use_int8(model, lambda: [layer(usual) for layer in layers])
    for layer, wanted in zip(layers, exact, strict=True):
        assert 0.003 < (layer(new)[0, 1:] - wanted).std() / wanted.std(dim=0).mean() < 0.03


@needs_int8
@pytest.mark.slow
@pytest.mark.parametrize("family", ["qwen", "llama", "gemma", "llava"])
def test_other_families_run_in_int8(family):
    fast, _ = backends(build(family, "cpu"))
    exact = logs(fast, QUESTIONS[:4])
    fast.use_int8()
    assert 0 < np.abs(logs(fast, QUESTIONS[:4]) - exact).mean() < 0.3 * exact.std()


@needs_int8
@pytest.mark.slow
def test_real_weights_in_int8_see_who_is_there():
    images = [decode((SAMPLE / name).read_bytes(), 512).reduced(512) for name in ("officer.jpg", "coffee.jpg")]
    questions = [f"Is there a {what} in this image? Answer yes or no." for what in ("person", "cup")]
    with choose_models({"models": [SMOLVLM], "dtype": "int8"}).seeing[0].open() as backend:
        scores = backend.score(images, questions, PROMPTS["question"].choices)
    officer, coffee = np.log([[score.yes / score.no for score in image] for image in scores])
    assert officer[0] - coffee[0] > 1 < coffee[1] - officer[1]


@pytest.mark.parametrize(("key_heads", "is_masked"), [(6, False), (2, True), (1, True)])
def test_attention_by_products_is_torchs_attention(key_heads, is_masked, monkeypatch):
    monkeypatch.setattr(torch.cpu, "_is_amx_tile_supported", lambda: False)
    monkeypatch.setattr(cpu_attention, "_MOST_SCORES", 4000)
    torch.manual_seed(0)
    query, (key, value) = torch.randn(2, 6, 150, 16), torch.randn(2, 2, key_heads, 170, 16)
    visible, mask = torch.rand(150, 170) < 0.3, None
    if is_masked:
        mask = torch.zeros(2, 1, 150, 170).masked_fill(~visible | (torch.rand(2, 1, 1, 170) < 0.2), -torch.inf)
    wanted = nn.functional.scaled_dot_product_attention(query, key, value, mask, scale=0.3, enable_gqa=True)
    if is_masked:
        cpu_attention.mark_blocks(mask := mask.bfloat16(), visible)
    halves = (one.bfloat16() for one in (query, key, value))
    attended, _ = cpu_attention._attend(None, *halves, mask, scaling=0.3, is_causal=False)
    torch.testing.assert_close(attended.float().transpose(1, 2), wanted, atol=0.05, rtol=0)


def test_lanes_divide_the_threads_and_give_them_back(two_threads):
    shares = in_lanes(lambda share: (list(share), torch.get_num_threads()), range(5), 2)
    assert shares == [([0, 1, 2], 1), ([3, 4], 1)]
    assert in_lanes(lambda _: torch.get_num_threads(), [0], 2) == [2]


@pytest.mark.slow
def test_images_side_by_side_score_as_they_do_alone(two_threads):
    backend = TransformersBackend(*build("qwen", "cpu"), 512)
    assert backend.batch_size == 2
    alone = [logs(backend, QUESTIONS[:3], [image])[0] for image in IMAGES]
    np.testing.assert_allclose(logs(backend, QUESTIONS[:3]), alone, atol=1e-4)


@pytest.mark.parametrize(
    ("devices", "asked", "scoring", "dtype"),
    [
        ([Formats(False, int8=True)], None, True, "int8"),
        ([Formats(True, int8=True)], None, False, "bfloat16"),
        ([Formats(True, int8=True)], "float32", True, "float32"),
        ([Formats(True, int8=True)], None, True, "bfloat16"),
        ([Formats(True), Formats(True)], None, True, "bfloat16"),
        ([Formats(True), Formats(False)], None, True, "float32"),
    ],
)
def test_the_dtype_suits_every_worker(tiny_model, devices, asked, scoring, dtype):
    chosen = choose_models({"models": [tiny_model], "dtype": asked}, scoring=scoring, workers=common_formats(devices))
    assert chosen.seeing[0].engine.dtype == dtype


def test_int8_is_refused_where_it_cannot_run():
    with pytest.raises(PrivlabelError, match="x86"):
        Formats(True).choose("int8")
