"""Checkpoints that are published in few bits, and those that cannot be loaded."""

import json

import pytest
import torch
from safetensors.torch import load_file, save_file

from privlabel import PrivlabelError
from privlabel.models.checkpoints import fetch_checkpoints
from privlabel.models.choosing import choose_models
from privlabel.models.in_process import load_model
from tests import tiny_models
from tests.models.tiny_families import build

# As transformers' conversion of Ministral 3 writes it.
FP8 = {
    "quant_method": "fp8",
    "activation_scheme": "static",
    "weight_block_size": None,
    "modules_to_not_convert": ["model.vision_tower", "model.multi_modal_projector", "lm_head"],
}


def mark(folder, quantization):
    file = folder / "config.json"
    file.write_text(json.dumps(json.loads(file.read_text()) | {"quantization_config": quantization}))


def loaded(folder, quantize=None):
    return load_model(fetch_checkpoints([str(folder)])[str(folder)], torch.device("cpu"), "float32", quantize)[0]


@pytest.fixture(scope="module")
def ministral(tmp_path_factory):
    """A folder in FP8, and the model from which it was rounded."""
    folder, (model, processor) = tmp_path_factory.mktemp("fp8"), build("ministral")
    tiny_models.save((model, processor), folder)
    weights = load_file(folder / "model.safetensors")
    for name in [name for name in weights if "language_model" in name and name.endswith("_proj.weight")]:
        scale = weights[name].abs().max() / 448
        weights[name] = (weights[name] / scale).to(torch.float8_e4m3fn)
        weights |= {f"{name}_scale_inv": scale, name.replace(".weight", ".activation_scale"): torch.tensor(1.0)}
    save_file(weights, folder / "rounded")
    (folder / "rounded").replace(folder / "model.safetensors")
    mark(folder, FP8)
    return folder, model


@pytest.mark.parametrize("has_recent_gpu", [False, True])
def test_fp8_is_loaded_as_floats_on_any_machine(ministral, has_recent_gpu, monkeypatch):
    folder, original = ministral
    if has_recent_gpu:
        monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
        monkeypatch.setattr(torch.cuda, "get_device_capability", lambda: (9, 0))
    found, expected = loaded(folder).state_dict(), original.state_dict()
    torch.testing.assert_close(found, expected, rtol=1 / 16, atol=1e-4)  # FP8 has three bits of precision.
    assert any((found[name] != expected[name]).any() for name in found)


def test_a_missing_package_is_named_and_the_files_are_not_blamed(ministral, monkeypatch):
    monkeypatch.setattr("transformers.quantizers.quantizer_finegrained_fp8.is_accelerate_available", lambda: False)
    with pytest.raises(PrivlabelError, match=r"pip install accelerate.*files are sound"):
        loaded(ministral[0])


def test_fp8_is_not_quantised_again(ministral):
    with pytest.raises(PrivlabelError, match="already quantised, with fp8"):
        choose_models({"models": [str(ministral[0])], "quantize": "4bit"})


def test_an_unknown_quantisation_is_not_taken_for_floats(tmp_path):
    tiny_models.save(tiny_models.llava(), tmp_path)
    mark(tmp_path, {"quant_method": "exl9"})
    with pytest.raises(PrivlabelError, match="quantised with exl9"):
        choose_models({"models": [str(tmp_path)]})


def test_nobody_is_told_to_delete_their_own_model(tmp_path):
    tiny_models.save(tiny_models.llava(), tmp_path)
    file = tmp_path / "model.safetensors"
    file.write_bytes(file.read_bytes()[:-100])
    with pytest.raises(PrivlabelError, match="Save or copy the model there again"):
        loaded(tmp_path)


@pytest.mark.slow
def test_a_checkpoint_of_bitsandbytes_needs_no_option(tmp_path):
    model, processor = build("llama")
    rounded = loaded(tiny_models.save((model, processor), tmp_path / "floats"), "8bit")
    assert loaded(tiny_models.save((rounded, processor), tmp_path / "8bit")).is_quantized
