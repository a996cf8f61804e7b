"""How long a model takes, from its configuration and one matrix product. A trial of a large one takes minutes."""

import re
import time
from collections.abc import Sequence
from functools import cache
from typing import Any

import torch

# The share of its matrix throughput that a device reaches. That of a GPU is an H100's with Qwen2.5-VL 7B.
_CPU_SHARE, _GPU_SHARE = 0.85, 0.4
_INT8_SPEEDUP = 1.6
_TEMPLATE_TOKENS = 5
_CAPTION_TOKENS = 64
_USUAL_PATCH, _USUAL_MERGE, _WINDOW_PATCHES = 14, 2, 1024


def image_operations(config: Any, resolution: int) -> float:
    """Of the part that sees."""
    vision = getattr(config, "vision_config", config)
    patches = _patches(vision, resolution)
    return patches * _per_token(vision, matrices=2, context=min(patches, _WINDOW_PATCHES))


def answer_operations(config: Any, resolution: int, questions: Sequence[str]) -> float:
    """Of a VLM's decoder, for one image and these questions."""
    vision = getattr(config, "vision_config", config)
    merge = getattr(config, "scale_factor", None) or getattr(vision, "spatial_merge_size", None) or _USUAL_MERGE
    image_tokens = getattr(config, "mm_tokens_per_image", None) or _patches(vision, resolution) / merge**2
    # Most words are one token, and an opening that questions share is read once.
    words = [tuple(re.findall(r"\w+|\S", question)) for question in questions]
    openings = {question[:length] for question in words for length in range(1, len(question) + 1)}
    tokens = image_tokens + len(openings) + _TEMPLATE_TOKENS * len(questions)
    return float(tokens * _per_token(config.get_text_config(), matrices=3, context=image_tokens))


def caption_operations(config: Any) -> float:
    """Of an encoder's text side, if it has one."""
    return _CAPTION_TOKENS * _per_token(config.text_config, 2, _CAPTION_TOKENS) if hasattr(config, "text_config") else 0


@cache
def operations_per_second(device: str, dtype: str) -> float:
    from privlabel.models.hardware import formats_of

    if dtype == "int8":
        return _INT8_SPEEDUP * operations_per_second(device, formats_of(torch.device(device)).float_dtype)
    side, share = (1024, _CPU_SHARE) if device == "cpu" else (8192, _GPU_SHARE)
    matrix = torch.ones(side, side, device=device, dtype=getattr(torch, dtype))
    (matrix @ matrix)[0, 0].item()  # The first product starts the library.
    started, products = time.perf_counter(), 0
    while (seconds := time.perf_counter() - started) < 0.3:
        (matrix @ matrix)[0, 0].item()
        products += 1
    return share * products * 2 * side**3 / seconds


def _patches(vision: Any, resolution: int) -> float:
    patch = getattr(vision, "patch_size", _USUAL_PATCH)
    return float(resolution / (patch[0] if isinstance(patch, Sequence) else patch)) ** 2


def _per_token(config: Any, matrices: int, context: float) -> float:
    """Of a transformer whose feed-forward parts have that many matrices. Anything else counts as a ViT-Base."""
    width = getattr(config, "hidden_size", 768)
    layers = getattr(config, "num_hidden_layers", None) or getattr(config, "depth", 12)
    inner = getattr(config, "intermediate_size", 4 * width)
    if experts := getattr(config, "num_experts_per_tok", None):
        inner = experts * getattr(config, "moe_intermediate_size", inner)
    inner = max(inner) if isinstance(inner, Sequence) else inner
    return float(2 * layers * width * (4 * width + matrices * inner + 2 * context))
