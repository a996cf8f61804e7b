"""Steering a model onto a GPU's fast kernels, and off a faulty one. None of it changes what the model computes."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import torch
from torch import nn
from transformers import AttentionInterface, AttentionMaskInterface
from transformers.integrations.sdpa_attention import sdpa_attention_forward
from transformers.masking_utils import sdpa_mask

_ALIGNMENT = 64
_ONE_KEY_HEAD = "sdpa_with_one_key_head"
_WINDOWS = "flash_over_windows"
"""With this first word in the name, Qwen hands over all its windows at once."""


def use_gpu_kernels(model: Any) -> None:
    for module in model.modules():
        align_mlp(module)
        fuse_norm(module)
    text, vision = model.config.get_text_config(), getattr(model.config, "vision_config", None)
    if getattr(text, "num_key_value_heads", None) == 1 and text._attn_implementation == "sdpa":
        AttentionInterface.register(_ONE_KEY_HEAD, _attend_with_one_key_head)
        AttentionMaskInterface.register(_ONE_KEY_HEAD, sdpa_mask)
        text._attn_implementation = _ONE_KEY_HEAD
    has_flash = model.dtype != torch.float32 and torch.cuda.get_device_capability(model.device) >= (8, 0)
    if vision and model.config.model_type == "qwen2_5_vl" and has_flash:
        AttentionInterface.register(_WINDOWS, _attend_in_windows)
        vision._attn_implementation = _WINDOWS


@contextmanager
def cudnn_attention(*, is_wanted: bool) -> Iterator[None]:
    """It is the quickest, but takes a tenth of a second to plan for each new shape, as every token of a reply is."""
    before = torch.backends.cuda.cudnn_sdp_enabled()
    torch.backends.cuda.enable_cudnn_sdp(is_wanted)
    try:
        yield
    finally:
        torch.backends.cuda.enable_cudnn_sdp(before)


@torch.no_grad()
def align_mlp(module: nn.Module) -> None:
    """Widen a gated one with zeros. Qwen2.5-VL's 3,420 is no multiple of 8, which takes four times as long."""
    layers: list[Any] = [getattr(module, f"{name}_proj", None) for name in ("gate", "up", "down")]
    down = layers[-1]
    if any(type(layer) is not nn.Linear for layer in layers) or not down.in_features % 8:
        return
    more = -down.in_features % _ALIGNMENT
    for layer in layers:
        layer.weight.data = nn.functional.pad(layer.weight, (0, more) if layer is down else (0, 0, 0, more))
        layer.out_features, layer.in_features = layer.weight.shape
        if layer is not down and layer.bias is not None:
            layer.bias.data = nn.functional.pad(layer.bias, (0, more))


@torch.no_grad()
def fuse_norm(module: Any) -> None:
    """One kernel in place of eight. Families differ in what they add to the weights, so a trial finds that out."""
    weight, epsilon = getattr(module, "weight", None), getattr(module, "variance_epsilon", getattr(module, "eps", None))
    if not type(module).__name__.endswith("RMSNorm") or weight is None or weight.ndim != 1 or not epsilon:
        return
    trial = torch.linspace(-1, 2, 2 * len(weight), device=weight.device).view(1, -1, 2).mT.to(weight.dtype)
    expected, precision = module(trial), 4 * torch.finfo(weight.dtype).eps
    for scale in (weight, weight + 1):
        fused = partial(nn.functional.rms_norm, normalized_shape=weight.shape, weight=scale, eps=epsilon)
        if expected.dtype == trial.dtype and torch.allclose(fused(trial), expected, precision, precision):
            module.forward = fused
            return


def _attend_in_windows(
    _: Any, *tensors: torch.Tensor, cu_seq_lens_q: torch.Tensor, max_length_q: int, **__: Any
) -> tuple[torch.Tensor, None]:
    """transformers would make a call for each window: 2,000 for one photo."""
    from torch.nn.attention.varlen import varlen_attn

    query, key, value = (one[0].transpose(0, 1) for one in tensors)
    starts, longest = cu_seq_lens_q.int(), int(max_length_q)
    attended: Any = varlen_attn(query, key, value, starts, starts, longest, longest)
    return attended, None


def _attend_with_one_key_head(
    module: Any, query: torch.Tensor, key: torch.Tensor, value: torch.Tensor, attention_mask: Any, **options: Any
) -> tuple[torch.Tensor, None]:
    """transformers repeats a single head as a view. torch's kernel then misreads the mask of every 64th length."""
    if attention_mask is None or query.shape[2] == 1:
        return sdpa_attention_forward(module, query, key, value, attention_mask, **options)
    key, value = (one.repeat_interleave(query.shape[1] // one.shape[1], dim=1).contiguous() for one in (key, value))
    attended = nn.functional.scaled_dot_product_attention(
        query, key, value, attention_mask, scale=options.get("scaling")
    )
    return attended.transpose(1, 2).contiguous(), None
