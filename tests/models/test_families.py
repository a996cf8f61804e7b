"""Each family on its fast path, against the plain path."""

import bitsandbytes
import numpy as np
import pytest
import torch
import transformers
from PIL import Image

import privlabel
from privlabel.core.prompts.prompt_files import PROMPTS
from privlabel.evaluation.raters.reply_parser import PARSER_SYSTEM
from privlabel.models import families, gpu_kernels, hardware
from privlabel.models.chat import Chat
from privlabel.models.checkpoints import fetch_checkpoints
from privlabel.models.choosing import choose_models, choose_text_model
from privlabel.models.in_process import TransformersBackend, load_model
from privlabel.models.protocol import Request
from scripts.benchmarks.random_models import QUESTIONS
from tests import tiny_models
from tests.helpers import picture
from tests.models.tiny_families import FAMILIES, REUSING, build

pytestmark = pytest.mark.slow

# One, two and four tiles for Llama; three numbers of tokens for most others.
IMAGES = [picture(0, (70, 70)), picture(1, (140, 70)), picture(2, (170, 280))]
CHOICES = PROMPTS["paper"].choices
DEVICES = ["cpu", *[pytest.param("cuda", marks=pytest.mark.gpu)] * torch.cuda.is_available()]
QUICK = ["qwen", "llama", "llava"]
EACH_FAMILY = [pytest.param(family, marks=[pytest.mark.slow] * (family not in QUICK)) for family in FAMILIES]


def backends(built):
    """On the fast path and on the plain one. At this resolution Gemma 4's tiny patches make the fewest tokens."""
    resolution = 64 if built[0].config.model_type.startswith("gemma4") else 512
    return [TransformersBackend(*built, resolution, packed=packed) for packed in (True, False)]


def logs(backend, questions, images=IMAGES):
    return np.log([[(score.yes, score.no) for score in image] for image in backend.score(images, questions, CHOICES)])


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("family", EACH_FAMILY)
def test_a_batch_of_different_shapes_scores_as_the_plain_path(family, device, said):
    fast, plain = backends(build(family, device))
    fast.batch_size = 3
    scores = logs(fast, QUESTIONS[:24])[:, ::23]
    np.testing.assert_allclose(scores, logs(plain, QUESTIONS[:24:23]), atol=1e-3, rtol=0)
    assert np.ptp(scores, axis=0).max() > 0.02
    assert fast.is_packed == (family not in REUSING)
    assert said.text.count("cannot pack") == (family in REUSING)
    assert "plain path" not in said.text


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("family", EACH_FAMILY)
def test_replies_equal_the_plain_paths(family, device, said):
    built = build(family, device)
    built[0].generation_config.update(repetition_penalty=1.3, eos_token_id=list(range(2, 1024, 9)))
    fast, plain = backends(built)
    for image, system in ((IMAGES[1], "Be brief."), (None, PARSER_SYSTEM)):
        requests = [Request(text, seed, system) for seed, text in enumerate(QUESTIONS[:24])]
        replies = fast.generate(image, requests, 8)
        assert replies[::7] == plain.generate(image, requests[::7], 8)
        assert {reply.truncated for reply in replies} == {True, False}
    assert "plain path" not in said.text


@pytest.mark.parametrize("family", ["qwen", "gemma", "llama"])
def test_aligning_and_fusing_change_no_score(family):
    model, processor = build(family)
    for module in model.modules():
        if type(module).__name__.endswith("RMSNorm"):
            module.weight.data.uniform_(0.5, 1.5)
        elif hasattr(module, "gate_proj"):  # Of a width that is no multiple of 8.
            width = module.gate_proj.in_features
            module.gate_proj, module.up_proj, module.down_proj = (
                torch.nn.Linear(*sides) for sides in ((width, 20), (width, 20), (20, width))
            )
    before = logs(TransformersBackend(model, processor, 512), QUESTIONS[:3])
    for module in model.modules():
        gpu_kernels.align_mlp(module)
        gpu_kernels.fuse_norm(module)
    assert {one.down_proj.in_features for one in model.modules() if hasattr(one, "gate_proj")} == {64}
    assert all("forward" in vars(one) for one in model.modules() if type(one).__name__.endswith("RMSNorm"))
    np.testing.assert_allclose(logs(TransformersBackend(model, processor, 512), QUESTIONS[:3]), before, atol=1e-3)


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("family", ["qwen", "gemma", "llama", "internvl"])
def test_images_of_one_shape_are_encoded_together_and_score_as_alone(family, device):
    model, processor = build(family, device)
    fast, images = backends((model, processor))[0], [IMAGES[1], IMAGES[0], picture(7, IMAGES[1].size), IMAGES[2]]
    fast.batch_size, fast._lanes = 1, 1
    alone, passes = logs(fast, QUESTIONS[:3], images), []
    model.base_model.register_forward_hook(lambda *_: passes.append(1))
    fast.batch_size = 4
    together = logs(fast, QUESTIONS[:3], [fast.prepare(image, None) for image in images])
    np.testing.assert_allclose(together, alone, atol=1e-3)
    assert np.abs(alone[0] - alone[2]).max() > 2e-3
    assert 0 < len(passes) < len(images)


if torch.cuda.is_available():

    @pytest.mark.gpu
    def test_qwens_windows_are_attended_as_transformers_does():
        model, processor = build("qwen", "cuda")
        inputs = processor.image_processor([picture(0, (500, 300)), IMAGES[2]], return_tensors="pt").to("cuda")
        model.half()
        for block in model.model.visual.blocks:
            block.attn.qkv.weight.data.normal_(0, 0.4)
            block.attn.proj.weight.data.normal_(0, 0.4)

        def seen():
            return model.model.visual(inputs["pixel_values"].half(), inputs["image_grid_thw"]).last_hidden_state

        with torch.no_grad():
            before = seen()
            gpu_kernels.use_gpu_kernels(model)
            assert model.config.vision_config._attn_implementation != "sdpa"
            torch.testing.assert_close(seen(), before, atol=0.05, rtol=0.02)

    @pytest.mark.gpu
    @pytest.mark.parametrize("family", ["mistral", "llama", "gemma4"])
    def test_prompts_of_every_length_score_on_a_gpu_as_on_a_cpu(family):
        model, processor = build(family)
        questions = ["Is it" + "?" * (length % 2) + " a" * length for length in range(1, 70)]
        on_cpu = logs(backends((model, processor))[0], questions, IMAGES[2:])
        for backend in backends((build(family)[0].cuda(), processor)):
            np.testing.assert_allclose(logs(backend, questions, IMAGES[2:]), on_cpu, atol=0.02)


@pytest.mark.parametrize(
    ("family", "hook", "naive"),
    [
        ("gemma", "masks", lambda _, mask, *__: {"attention_mask": mask}),
        ("mistral", "masks", lambda _, mask, *__: {"attention_mask": mask}),
        ("llama", "masks", families.Family().masks),
        ("qwen3", "place_prefix", families.Family().place_prefix),
        ("gemma4", "masks", lambda _, mask, *__: {"attention_mask": mask}),
        ("ministral", "place_prefix", lambda *_: 0),
        ("gemma4", "logits", families.Family().logits),
        ("qwen3.5", "packs", True),
        ("llama", "packs", False),
    ],
)
def test_the_first_use_catches_a_family_handled_wrongly(family, hook, naive, monkeypatch, said):
    built = build(family)
    handling = type(families.family_of(built[0].config.model_type))
    monkeypatch.setattr(handling, hook, staticmethod(naive) if callable(naive) else naive)
    fast, plain = backends(built)
    for image in IMAGES[:2]:
        np.testing.assert_allclose(logs(fast, QUESTIONS[:2], [image]), logs(plain, QUESTIONS[:2], [image]))
    assert said.text.count("the plain path runs") == said.text.count("up to 2 times the work") == 1


@pytest.mark.parametrize("family", ["qwen3.5", "llava"])
def test_a_model_that_cannot_pack_encodes_each_image_once(family):
    model, processor = build(family)
    backend = TransformersBackend(model, processor, 512)
    logs(backend, QUESTIONS[:1], IMAGES[:1])
    passes = []
    model.get_encoder("image").register_forward_hook(lambda *_: passes.append(1))
    logs(backend, QUESTIONS[:5])
    assert len(passes) == len(IMAGES)


@pytest.mark.parametrize("family", [*FAMILIES, "smolvlm"])
def test_no_shape_of_image_stops_a_model(family):
    built = tiny_models.smolvlm() if family == "smolvlm" else build(family)
    images = [Image.new("RGB", size, "red") for size in [(1, 1), (3, 3), (4000, 3), (3, 4000), (1, 70), (10**6, 1)]]
    for resolution in {"smolvlm": [512, 1024], "gemma4": [64], "gemma4-unified": [64]}.get(family, [64, 1024]):
        assert np.isfinite(logs(TransformersBackend(*built, resolution), QUESTIONS[:1], images)).all()


@pytest.mark.parametrize(
    ("family", "asked", "seen"),
    [
        (512, None, 512),
        (512, 1536, 1536),
        (364, None, 364),
        (364, 728, 728),
        (364, 1024, 1092),
        (384, 2048, 1536),
        ("gemma", None, 64),
        ("llama", None, 140),
        ("llava", 2048, 32),
        ("internvl", 100, 112),
        ("gemma4", 120, 128),
        ("qwen3", None, 1024),
        ("mistral", 2048, 1540),
    ],
)
def test_a_run_records_the_resolution_that_the_model_sees(family, asked, seen, tmp_path):
    model, processor = build(family) if isinstance(family, str) else tiny_models.smolvlm(tile=family)
    [chosen] = choose_models({"models": [tiny_models.save((model, processor), tmp_path)], "resolution": asked}).seeing
    assert chosen.engine.resolution == seen
    chat = Chat(processor, families.family_of(model.config.model_type), seen)
    pixels = chat.inputs(picture(0, (1600, 1600)), "Is it?")["pixel_values"].numel() / 3
    # Tiles come with a thumbnail of the whole, and Qwen takes two frames.
    tile = {"internvl": 56, "qwen3": 1024}.get(family, family if isinstance(family, int) and family < seen else 0)
    assert pixels == pytest.approx(seen**2 + tile**2, rel=0.1)


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize(("family", "quantize"), [("llama", "8bit"), ("gemma4", "8bit"), ("qwen3.5", "4bit")])
def test_quantising_leaves_all_but_the_decoder_alone(family, quantize, device, tmp_path, said):
    folder = tiny_models.save(build(family), tmp_path)
    model, processor = load_model(fetch_checkpoints([folder])[folder], torch.device(device), "float32", quantize)
    kinds = bitsandbytes.nn.Linear8bitLt, bitsandbytes.nn.Linear4bit
    quantised = {part for part in model.modules() if isinstance(part, kinds)}
    linear = {name: part for name, part in model.get_decoder().named_modules() if isinstance(part, torch.nn.Linear)}
    # Of this small model's layers, no other has the 64 inputs that 4 bits need.
    assert quantised == {part for name, part in linear.items() if quantize == "8bit" or name.endswith("down_proj")}
    assert np.isfinite(logs(backends((model, processor))[0], QUESTIONS[:2], IMAGES[:1])).all()
    assert "plain path" not in said.text


@pytest.mark.parametrize(
    ("model_type", "inner", "expected"),
    [
        ("llama", 80, {"q_proj", "k_proj", "v_proj", "o_proj"}),
        ("llama", 96, {"q_proj", "k_proj", "v_proj", "o_proj", "gate_proj", "up_proj"}),
        ("gpt2", 96, {"c_attn", "c_proj", "c_fc"}),
    ],
)
def test_4_bits_go_only_to_layers_that_every_cpu_can_run(model_type, inner, expected, tmp_path):
    sizes = {"hidden_size": 64, "intermediate_size": inner, "n_inner": inner, "vocab_size": 448}
    config = transformers.AutoConfig.for_model(model_type, num_hidden_layers=1, num_attention_heads=2, **sizes)
    words = tiny_models.tokenizer()
    words.chat_template = tiny_models.TEMPLATE
    folder = tiny_models.save((transformers.AutoModelForCausalLM.from_config(config), words), tmp_path)
    model, _ = load_model(fetch_checkpoints([], [folder])[folder], torch.device("cpu"), "float32", "4bit")
    layers = {name: part for name, part in model.named_modules() if isinstance(part, bitsandbytes.nn.Linear4bit)}
    assert sorted(name.rpartition(".")[2] for name in layers) == sorted(expected)
    for layer in layers.values():  # The first step on a CPU with AVX-512 bfloat16.
        bitsandbytes.functional._convert_weight_packed_for_cpu(layer.weight.data, layer.weight.quant_state)


@pytest.mark.parametrize(
    ("family", "error"),
    [
        ("qwen", torch.OutOfMemoryError()),
        ("llava", RuntimeError("MPS backend out of memory (MPS allocated: 8.9 GB)")),
    ],
)
def test_running_out_of_memory_halves_the_batch_and_loses_nothing(family, error, said):
    model, processor = build(family)
    expected = logs(TransformersBackend(model, processor, 512), QUESTIONS[:20])

    def cramped(_, arguments):
        if arguments[0].numel() > 200:
            raise error

    model.get_input_embeddings().register_forward_pre_hook(cramped)
    backend = TransformersBackend(model, processor, 512)
    backend.batch_size = 3
    np.testing.assert_allclose(logs(backend, QUESTIONS[:20]), expected, atol=1e-3)
    assert backend.batch_size == 1
    assert "plain path" not in said.text


def test_only_a_lack_of_memory_is_named_as_one(tiny_model):
    checkpoint = fetch_checkpoints([tiny_model])[tiny_model]
    with (
        pytest.raises(privlabel.PrivlabelError, match="does not fit"),
        hardware.naming_lack_of_memory(checkpoint, "cpu"),
        hardware.loading(checkpoint),
    ):
        torch.empty(2**60, dtype=torch.uint8)
    with pytest.raises(RuntimeError, match="must match"), hardware.naming_lack_of_memory(checkpoint, "cpu"):
        torch.ones(2) + torch.ones(3)


def test_a_folder_without_its_processor_is_refused(tmp_path):
    model, processor = build("llava")
    with pytest.raises(privlabel.PrivlabelError, match="processor"):
        choose_models({"models": [tiny_models.save((model, processor.tokenizer), tmp_path)]})


def test_a_text_model_replies_without_a_word_on_paths(tmp_path, said):
    words = tiny_models.tokenizer()
    words.chat_template = "{{ messages[0].content + '<think>' }}"
    config = transformers.Qwen3Config(**tiny_models.TEXT, num_key_value_heads=2, vocab_size=len(words))
    folder = tiny_models.save((transformers.Qwen3ForCausalLM(config), words), tmp_path)
    with choose_text_model(folder, {"dtype": "float32"}).open() as backend:
        assert len(set(backend.generate(None, [Request("Is it?", seed, "Be brief.") for seed in range(2)], 4))) == 2
    assert "path" not in said.text


def test_float16_gemma_and_a_model_too_large_are_refused(tmp_path, photos, study, monkeypatch):
    gemma = tiny_models.save(build("gemma"), tmp_path / "gemma")
    with pytest.raises(privlabel.PrivlabelError, match="--dtype bfloat16"):
        privlabel.audit(photos, study=study, models=[gemma], dtype="float16")
    monkeypatch.setattr(hardware.Checkpoint, "weight_bytes", lambda *_: 10**15)
    with pytest.raises(privlabel.PrivlabelError, match="--quantize 4bit"):
        privlabel.audit(photos, study=study, models=[gemma])
    assert not study.exists()


@pytest.mark.parametrize("family", EACH_FAMILY)
def test_a_system_prompt_scores_as_on_the_plain_path(family):
    fast, plain = backends(build(family, "cpu"))
    with_it, on_plain, without = (
        np.log([(score.yes, score.no) for score in backend.score(IMAGES[:1], QUESTIONS[:2], CHOICES, system)[0]])
        for backend, system in ((fast, "Be brief."), (plain, "Be brief."), (fast, None))
    )
    np.testing.assert_allclose(with_it, on_plain, atol=1e-3, rtol=0)
    assert np.abs(with_it - without).max() > 2e-3
