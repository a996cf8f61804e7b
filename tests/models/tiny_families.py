"""Today's families: the real transformers classes, small, with templates that behave as the real ones do."""

from functools import partial

import transformers

from scripts.benchmarks import random_models
from scripts.benchmarks.random_models import ANY_FORM, IDS, SMALL_TEXT, SMALL_VISION, TODAY, template, train_tokenizer
from tests import tiny_models

TEXT = SMALL_TEXT | IDS | {"head_dim": 16, "num_hidden_layers": 2}
VISION = SMALL_VISION | {"num_hidden_layers": 1, "num_attention_heads": 2, "initializer_range": 0.2}
EXPERTS = {"num_experts": 4, "num_experts_per_tok": 2, "moe_intermediate_size": 16}
LINEAR = {
    "layer_types": ["linear_attention", "full_attention"],
    **dict.fromkeys(("linear_key_head_dim", "linear_value_head_dim"), 8),
    **dict.fromkeys(("linear_num_key_heads", "linear_num_value_heads"), 2),
}
INDEXED = {"hc_lowrank": 8, "indexer_n_heads": 2, "indexer_head_dim": 16, "indexer_budget": 32}
THINKS_UNLESS_TOLD = "assistant\n<think>\n{% if enable_thinking is false %}{{ '\n</think>\n\n' }}{% endif %}"


def _qwen(model_type, text=(), vision=()):
    words = train_tokenizer(
        1000,
        ["<think>", "</think>"],
        image_token="<|image_pad|>",
        video_token="<|video_pad|>",
        vision_start_token="<|vision_start|>",
        vision_end_token="<|vision_end|>",
    )
    rope = {"rope_type": "default", "rope_theta": 100, "partial_rotary_factor": 1.0, "mrope_section": [4, 2, 2]}
    tower = SMALL_VISION | {"depth": 2, "num_heads": 2, "out_hidden_size": 32, "initializer_range": 0.2}
    config = transformers.AutoConfig.for_model(
        model_type,
        text_config=TEXT | {"rope_parameters": rope | {"mrope_interleaved": True}} | dict(text),
        vision_config=tower | {"num_position_embeddings": 16} | dict(vision),
        **{name: getattr(words, name) for name in ("image_token_id", "video_token_id", "vision_start_token_id")},
    )
    chat = template("<|vision_start|><|image_pad|><|vision_end|>", ANY_FORM, reply=THINKS_UNLESS_TOLD)
    images = transformers.Qwen2VLImageProcessor(patch_size=16, size={"shortest_edge": 64**2, "longest_edge": 4096**2})
    return config, transformers.Qwen3VLProcessor(images, words, transformers.Qwen3VLVideoProcessor(), chat)


def _internvl():
    words = train_tokenizer(
        1000,
        start_image_token="<img>",
        end_image_token="</img>",
        context_image_token="<IMG_CONTEXT>",
        video_token="<video>",
    )
    config = transformers.InternVLConfig(
        text_config=TEXT | {"model_type": "qwen3"},
        vision_config=VISION | {"image_size": 56},
        image_token_id=words.context_image_token_id,
        image_seq_length=4,
    )
    images = transformers.GotOcr2ImageProcessor(size={"height": 56, "width": 56})
    chat = template("<IMG_CONTEXT>{{ '\n' }}", ANY_FORM)
    return config, transformers.InternVLProcessor(images, words, transformers.InternVLVideoProcessor(), 4, chat)


def _mistral(text):
    words = train_tokenizer(1000, ["[IMG]", "[IMG_BREAK]", "[IMG_END]", "[/INST]"])
    config = transformers.Mistral3Config(
        text_config=TEXT | text,
        vision_config=VISION | {"model_type": "pixtral", "head_dim": 8, "patch_size": 14, "image_size": 1540},
        image_token_index=words.convert_tokens_to_ids("[IMG]"),
    )
    default_system = "{% if messages[0].role != 'system' %}The current date is " + TODAY + ".{% endif %}"
    chat = template("[IMG]", ANY_FORM, opening=default_system, reply="[/INST]")
    images = transformers.PixtralImageProcessor(size={"longest_edge": 1540}, patch_size=14)
    return config, transformers.PixtralProcessor(images, words, 14, 2, chat)


def _gemma4(model_type, prefix, text, vision):
    words = train_tokenizer(
        1000,
        ["<|channel>", "<channel|>"],
        **{"image_token": "<|image|>", "boi_token": "<|image>", "eoi_token": "<image|>"},
        **{"audio_token": "<|audio|>", "boa_token": "<|audio>", "eoa_token": "<audio|>"},
    )
    # A window shorter than the image, and than a question.
    layers = {"num_hidden_layers": 4, "layer_types": ["sliding_attention", "full_attention"] * 2, "sliding_window": 12}
    config = transformers.AutoConfig.for_model(
        model_type,
        text_config=TEXT | layers | {"global_head_dim": 32, "final_logit_softcapping": 3.0} | text,
        vision_config=vision | {"patch_size": 4, "pooling_kernel_size": 2},
        **{name: getattr(words, name) for name in ("image_token_id", "boi_token_id", "eoi_token_id")},
    )
    reply = "model\n{% if not enable_thinking %}<|channel>thought\n<channel|>{% endif %}"
    sounds, images, videos, processor = (
        getattr(transformers, prefix + part)
        for part in ("AudioFeatureExtractor", "ImageProcessor", "VideoProcessor", "Processor")
    )
    chat = template("{{ '\n\n<|image|>\n\n' }}", "{{ m.content | trim }}", reply=reply)
    return config, processor(sounds(), images(patch_size=4, pooling_kernel_size=2), words, videos(), chat)


# Queries are scaled from the sixteenth position on.
_SCALED = {
    "rope_type": "yarn",
    "factor": 16384.0,
    "rope_theta": 100,
    "llama_4_scaling_beta": 1.0,
    "original_max_position_embeddings": 16,
}
_SHARING = {"num_kv_shared_layers": 2, "hidden_size_per_layer_input": 8, "vocab_size_per_layer_input": 1024}
_TODAYS = {
    "qwen3": partial(_qwen, "qwen3_vl", vision={"deepstack_visual_indexes": [0, 1]}),
    "qwen3-moe": partial(_qwen, "qwen3_vl_moe", EXPERTS, {"deepstack_visual_indexes": [0, 1]}),
    "internvl": _internvl,
    "mistral": partial(_mistral, {"model_type": "mistral", "sliding_window": 24}),
    "ministral": partial(_mistral, {"model_type": "ministral3", "rope_parameters": _SCALED}),
    "gemma4": partial(_gemma4, "gemma4", "Gemma4", _SHARING, VISION | {"head_dim": 8, "num_key_value_heads": 2}),
    "gemma4-unified": partial(
        _gemma4,
        "gemma4_unified",
        "Gemma4Unified",
        {"use_bidirectional_attention": "vision", "attention_k_eq_v": True, "num_global_key_value_heads": 1},
        {"mm_embed_dim": 16, "output_proj_dims": 16},
    ),
    "qwen3.5": partial(_qwen, "qwen3_5", LINEAR),
    "qwen3.5-moe": partial(_qwen, "qwen3_5_moe", LINEAR | EXPERTS | {"shared_expert_intermediate_size": 16}),
    "qwen4": partial(_qwen, "qwen4", LINEAR | INDEXED),
}
REUSING = ["qwen3.5", "qwen3.5-moe", "qwen4", "llava"]
FAMILIES = [*random_models.FAMILIES, *_TODAYS, "llava"]


def build(family, device="cpu"):
    if family == "llava":
        model, processor = tiny_models.llava()
        return model.to(device), processor
    if family in _TODAYS:
        return random_models.with_random_weights(*_TODAYS[family](), device)
    return random_models.build(family, device=device)
