"""What new tokens can attend to: the cached keys and values of a batch of images, and of text behind them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import torch
from transformers import DynamicCache

Layers = dict[int, tuple[torch.Tensor, torch.Tensor]]
"""By layer, keys and values of (images, heads, tokens, size)."""


@dataclass(frozen=True)
class AttentionCache:
    layers: Layers
    image_layers: Layers
    """Cross-attention layers, which hold the image and never grow."""
    positions: torch.Tensor
    """(images, tokens), counted from the end of each image's prefix, so that its own are negative."""
    real: torch.Tensor
    """(images, tokens): false where a shorter prefix is padded."""
    starts: torch.Tensor
    """(images,): the model's position of the first token after the prefix."""
    tiles: torch.Tensor | None = None
    """(images, keys of an image layer): false for tiles that are padding."""

    def __len__(self) -> int:
        return self.positions.shape[1]

    def cache(self, depth: int) -> DynamicCache:
        """A cache that shares these tensors. A model grows it by copying, so they stay as they are."""
        cache = DynamicCache([(None, None)] * depth)
        for index, (keys, values) in (self.layers | self.image_layers).items():
            layer: Any = cache.layers[index]
            layer.lazy_initialization(keys, values)
            layer.keys, layer.values = keys, values
        return cache

    def grown(self, cache: DynamicCache, positions: torch.Tensor) -> "AttentionCache":
        """With the tokens at these positions, which the model has added to `cache`."""
        new = positions.expand(len(self.starts), -1)
        return replace(
            self,
            layers={index: layer for index, layer in layers_of(cache).items() if index not in self.image_layers},
            positions=torch.cat([self.positions, new], dim=1),
            real=torch.cat([self.real, torch.ones_like(new, dtype=torch.bool)], dim=1),
        )

    def only(self, tokens: torch.Tensor) -> "AttentionCache":
        layers = {
            index: (k.index_select(2, tokens), v.index_select(2, tokens)) for index, (k, v) in self.layers.items()
        }
        return replace(self, layers=layers, positions=self.positions[:, tokens], real=self.real[:, tokens])


def layers_of(cache: DynamicCache) -> Layers:
    return {index: (keys, values) for index, (keys, values, *_) in enumerate(cache) if keys is not None}


def empty_context(device: torch.device) -> AttentionCache:
    nothing = torch.zeros(1, 0, dtype=torch.long, device=device)
    return AttentionCache({}, {}, nothing, nothing.bool(), torch.zeros(1, dtype=torch.long, device=device))


def _joined(parts: Sequence[Layers], dim: int) -> Layers:
    return {i: (torch.cat([p[i][0] for p in parts], dim), torch.cat([p[i][1] for p in parts], dim)) for i in parts[0]}


def end_to_end(contexts: Sequence[AttentionCache]) -> AttentionCache:
    """The tokens of several contexts of one image, one after the other."""
    return replace(
        contexts[0],
        layers=_joined([context.layers for context in contexts], 2),
        positions=torch.cat([context.positions for context in contexts], dim=1),
        real=torch.cat([context.real for context in contexts], dim=1),
    )


def side_by_side(contexts: Sequence[AttentionCache]) -> AttentionCache:
    """One batch from the contexts of images of one length, each padded to the longest."""
    if len(contexts) == 1:
        return contexts[0]
    longest = max(map(len, contexts))
    padded = []
    for context in contexts:
        index = torch.arange(longest, device=context.real.device)
        real = (index < len(context)).expand(len(context.starts), -1)
        padded.append(replace(context.only(index.clamp(max=len(context) - 1)), real=real))
    tiles = [context.tiles for context in padded if context.tiles is not None]
    return AttentionCache(
        _joined([context.layers for context in padded], 0),
        _joined([context.image_layers for context in padded], 0),
        torch.cat([context.positions for context in padded]),
        torch.cat([context.real for context in padded]),
        torch.cat([context.starts for context in padded]),
        torch.cat(tiles) if tiles else None,
    )
