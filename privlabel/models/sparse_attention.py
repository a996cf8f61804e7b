"""Attention that skips what a tree's mask hides. A token sees the image and its own question: a tenth of the keys."""

from typing import Any

import torch
from transformers import AttentionInterface, AttentionMaskInterface
from transformers.integrations.sdpa_attention import sdpa_attention_forward
from transformers.masking_utils import sdpa_mask

_NAME = "sdpa_in_blocks"
_BLOCK = 64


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
    if not hasattr(attention_mask, "blocks"):
        return sdpa_attention_forward(module, query, key, value, attention_mask, **options)
    parts = [
        torch.nn.functional.scaled_dot_product_attention(
            query[:, :, rows],
            key.index_select(2, keys),
            value.index_select(2, keys),
            mask,
            scale=options.get("scaling"),
            enable_gqa=True,
        ).transpose(1, 2)
        for rows, keys, mask in attention_mask.blocks
    ]
    return torch.cat(parts, dim=1), None


def attend_in_blocks(decoder: Any) -> None:
    """With any mask but a marked one, the decoder works as before."""
    AttentionInterface.register(_NAME, _attend)
    AttentionMaskInterface.register(_NAME, sdpa_mask)
    if decoder.config._attn_implementation == "sdpa":
        decoder.config._attn_implementation = _NAME
