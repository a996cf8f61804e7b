"""The packed path: encode the image once, then run all its questions behind it as trees of tokens.

A mask lets each token see the image and its own question, and its position continues from the image's
end, so the model computes what it would for each question alone.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from PIL import Image
from transformers import DynamicCache

from privlabel.models.chat import Chat
from privlabel.models.protocol import Request
from privlabel.models.sampling import Sampler
from privlabel.models.token_tree import Tokens, TokenTree, plant_trees

_CPU_TREE_SIZE = 320
_GPU_TREE_SIZE = 2048

Layers = list[tuple[torch.Tensor, torch.Tensor]]


@dataclass(frozen=True)
class _Prefix:
    """The tokens up to the end of the image, with their keys and values in each layer."""

    tokens: Tokens
    layers: Layers


class PackedEngine:
    def __init__(self, model: Any, chat: Chat) -> None:
        self._model = model
        self._decoder = model.get_decoder()
        self._head = model.get_output_embeddings()
        self._chat = chat
        self._sampler = Sampler(model.generation_config)
        self._tree_size = _CPU_TREE_SIZE if model.device.type == "cpu" else _GPU_TREE_SIZE

    def next_logits(self, image: Image.Image, questions: Sequence[str], stems: Sequence[Tokens]) -> torch.Tensor:
        """(questions, stems, vocabulary): the logits after each question, once the reply has begun with a stem."""
        prefix = self._encode(image, questions[0], None)
        sequences = [self._chat.after_image(question) + stem for question in questions for stem in stems]
        last_states: dict[Tokens, torch.Tensor] = {}
        for tree in plant_trees(sequences, self._tree_size):
            states, _ = self._run_tree(prefix, tree)
            last_states |= {sequence: states[node] for sequence, node in tree.ends.items()}
        logits: torch.Tensor = self._head(torch.stack([last_states[sequence] for sequence in sequences]))
        return logits.view(len(questions), len(stems), -1)

    def sample(self, image: Image.Image | None, requests: Sequence[Request], max_tokens: int) -> list[list[int]]:
        """Decode all replies together, one token of each per step. With an image, all share one system prompt."""
        if image is None:
            prefix = _Prefix((), [])
            prompts = [self._chat.tokens(request.text, request.system, False) for request in requests]
        else:
            prefix = self._encode(image, requests[0].text, requests[0].system)
            prompts = [self._chat.after_image(request.text, request.system) for request in requests]
        states, layers, visible = self._prefill(prefix, prompts)
        randoms = [np.random.default_rng(request.seed) for request in requests]
        replies: list[list[int]] = [[] for _ in requests]
        active = list(range(len(requests)))
        for step in range(max_tokens):
            for index, logits in zip(active, self._head(states), strict=True):
                so_far = [*prefix.tokens, *prompts[index], *replies[index]]
                replies[index].append(self._sampler.draw(logits, so_far, randoms[index]))
            going = [row for row, index in enumerate(active) if replies[index][-1] not in self._sampler.end_tokens]
            if not going or step + 1 == max_tokens:
                break
            if len(going) < len(active):
                active = [active[row] for row in going]
                layers, visible = _drop_unseen(layers, visible[going])
            visible = torch.cat([visible, torch.eye(len(active), dtype=torch.bool)], dim=1)
            positions = [len(prefix.tokens) + len(prompts[index]) + step for index in active]
            states, layers = self._run(layers, [replies[index][-1] for index in active], positions, visible)
        return replies

    def _encode(self, image: Image.Image, text: str, system: str | None) -> _Prefix:
        inputs = self._chat.inputs(image, text, system).to(self._model.device)
        tokens = inputs["input_ids"][:, : -len(self._chat.after_image(text, system))]
        cache = DynamicCache()
        pixels = {name: value for name, value in inputs.items() if name not in ("input_ids", "attention_mask")}
        self._model.base_model(input_ids=tokens, cache=cache, use_cache=True, **pixels)
        return _Prefix(tuple(tokens[0].tolist()), _layers(cache))

    def _prefill(self, prefix: _Prefix, prompts: list[Tokens]) -> tuple[torch.Tensor, Layers, torch.Tensor]:
        """Each prompt's last state, one cache for them all, and what of that cache each prompt sees."""
        trees = plant_trees(prompts, self._tree_size)
        start = len(prefix.tokens)
        parts = [prefix.layers] if start else []
        last_states, nodes = {}, {}
        for tree in trees:
            states, layers = self._run_tree(prefix, tree)
            parts.append([(k[:, :, len(prefix.tokens) :], v[:, :, len(prefix.tokens) :]) for k, v in layers])
            visibility = tree.visibility()
            for prompt, node in tree.ends.items():
                last_states[prompt] = states[node]
                nodes[prompt] = start + np.flatnonzero(visibility[node])
            start += len(tree.tokens)
        visible = torch.zeros(len(prompts), start, dtype=torch.bool)
        visible[:, : len(prefix.tokens)] = True
        for row, prompt in enumerate(prompts):
            visible[row, nodes[prompt]] = True
        joined = [
            (torch.cat([keys for keys, _ in layer], dim=2), torch.cat([values for _, values in layer], dim=2))
            for layer in zip(*parts, strict=True)
        ]
        return torch.stack([last_states[prompt] for prompt in prompts]), joined, visible

    def _run_tree(self, prefix: _Prefix, tree: TokenTree) -> tuple[torch.Tensor, Layers]:
        sees_image = torch.ones(len(tree.tokens), len(prefix.tokens), dtype=torch.bool)
        visible = torch.cat([sees_image, torch.from_numpy(tree.visibility())], dim=1)
        positions = [len(prefix.tokens) + depth for depth in tree.depths]
        return self._run(prefix.layers, tree.tokens, positions, visible)

    def _run(
        self, layers: Layers, tokens: list[int], positions: list[int], visible: torch.Tensor
    ) -> tuple[torch.Tensor, Layers]:
        """Run new tokens behind a cache, which is left as it was. `visible` is (new, cached + new)."""
        device, dtype = self._model.device, self._model.dtype
        cache = DynamicCache(layers)
        mask = torch.zeros(visible.shape, dtype=dtype).masked_fill_(~visible, torch.finfo(dtype).min)
        output = self._decoder(
            input_ids=torch.tensor([tokens], device=device),
            position_ids=torch.tensor([positions], device=device),
            attention_mask=mask[None, None].to(device),
            cache=cache,
            use_cache=True,
        )
        return output.last_hidden_state[0], _layers(cache)


def _layers(cache: DynamicCache) -> Layers:
    return [(keys, values) for keys, values, *_ in cache]


def _drop_unseen(layers: Layers, visible: torch.Tensor) -> tuple[Layers, torch.Tensor]:
    """Forget the tokens of finished replies, so that the last long ones decode quickly."""
    seen = visible.any(dim=0).nonzero()[:, 0]
    on_device = seen.to(layers[0][0].device)
    return [(k.index_select(2, on_device), v.index_select(2, on_device)) for k, v in layers], visible[:, seen]
