"""Attention on a CPU: skipping what a mask hides, and using the bfloat16 units that torch's own kernel leaves idle."""

from itertools import product
from typing import Any

import torch
from torch.nn.functional import linear, scaled_dot_product_attention
from transformers import AttentionInterface, AttentionMaskInterface
from transformers.integrations.sdpa_attention import sdpa_attention_forward
from transformers.masking_utils import sdpa_mask

_NAME = "sdpa_on_a_cpu"
_BLOCK = 64
_FEWEST_ROWS, _MOST_SCORES = 32, 1 << 20
"""Fewer are not worth a call for each head, and more would not stay in the cache."""


def use_cpu_attention(model: Any) -> None:
    """With any mask but a marked one, the model computes what it did before."""
    AttentionInterface.register(_NAME, _attend)
    AttentionMaskInterface.register(_NAME, sdpa_mask)
    for config in (model.get_decoder().config, getattr(model.config, "vision_config", None)):
        if config is not None and config._attn_implementation == "sdpa":
            config._attn_implementation = _NAME


def mark_blocks(mask: torch.Tensor, visible: torch.Tensor) -> None:
    """Note on the mask, which the model hands on to each layer, the keys that each block of tokens sees."""
    blocks = []
    for start in range(0, len(visible), _BLOCK):
        rows = slice(start, start + _BLOCK)
        keys = visible[rows].any(dim=0).nonzero()[:, 0]
        blocks.append((rows, keys, mask[:, :, rows].index_select(3, keys)))
    vars(mask)["blocks"] = blocks


def _attend(
    module: Any, query: torch.Tensor, key: torch.Tensor, value: torch.Tensor, attention_mask: Any, **options: Any
) -> tuple[torch.Tensor, None]:
    scale = options.get("scaling") or query.shape[-1] ** -0.5
    if hasattr(attention_mask, "blocks"):
        parts = [
            _attend_to(query[:, :, rows], key.index_select(2, keys), value.index_select(2, keys), mask, scale)
            for rows, keys, mask in attention_mask.blocks
        ]
        return torch.cat(parts, dim=1), None
    is_causal = getattr(module, "is_causal", True) if options.get("is_causal") is None else options["is_causal"]
    if attention_mask is None and not is_causal and _gains_by_products(query):
        return _attend_to(query, key, value, None, scale).contiguous(), None
    return sdpa_attention_forward(module, query, key, value, attention_mask, **options)


def _gains_by_products(query: torch.Tensor) -> bool:
    """With AVX-512 they are 2.6 times as fast as the kernel. Intel's matrix unit it does use."""
    return query.dtype == torch.bfloat16 and query.shape[2] >= _FEWEST_ROWS and not torch.cpu._is_amx_tile_supported()


def _attend_to(
    query: torch.Tensor, key: torch.Tensor, value: torch.Tensor, mask: torch.Tensor | None, scale: float
) -> torch.Tensor:
    """(images, tokens, heads, size), from (images, heads, tokens, size) and an additive mask."""
    if not _gains_by_products(query):
        return scaled_dot_product_attention(query, key, value, mask, scale=scale, enable_gqa=True).transpose(1, 2)
    queries = (query * scale).unflatten(1, (key.shape[1], -1))  # Heads that share their keys go together.
    attended: torch.Tensor = queries.new_empty(*queries.shape[:-1], value.shape[-1])
    size = max(_FEWEST_ROWS, _MOST_SCORES // (queries.shape[2] * key.shape[2]))
    for image, head in product(range(len(key)), range(key.shape[1])):
        keys, values = key[image, head].contiguous(), value[image, head].T.contiguous()
        for rows in (slice(start, start + size) for start in range(0, query.shape[2], size)):
            scores = linear(queries[image, head, :, rows].contiguous(), keys)
            if mask is not None:
                scores += mask[image, :, rows]
            attended[image, head, :, rows] = linear(scores.softmax(dim=-1), values)
    return attended.flatten(1, 2).transpose(1, 2)
