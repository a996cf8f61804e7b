"""The packed path: encode each image once, then run all its questions behind it as trees of tokens.

A mask lets each token see the image and its own question, and its position continues from the image's
end, so the model computes what it would for each question alone.
"""

from collections import defaultdict
from collections.abc import Sequence
from contextlib import nullcontext
from typing import Any

import numpy as np
import torch
from transformers import DynamicCache

from privlabel.models.attention_cache import (
    AttentionCache,
    empty_context,
    end_to_end,
    layers_of,
    side_by_side,
)
from privlabel.models.chat import Chat
from privlabel.models.cpu_attention import mark_blocks, use_cpu_attention
from privlabel.models.families import Family
from privlabel.models.gpu_kernels import cudnn_attention
from privlabel.models.protocol import Request, Shown
from privlabel.models.sampling import Sampler
from privlabel.models.token_tree import Tokens, TokenTree, plant_trees

_CPU_TREE_SIZE, _GPU_TREE_SIZE, _SMALLEST_TREE = 2048, 1024, 64


class PackedEngine:
    def __init__(self, model: Any, chat: Chat, family: Family) -> None:
        self._model = model
        self._config = model.config.get_text_config()
        self._decoder = model.get_decoder()
        self._chat = chat
        self._family = family
        self.tree_size = _GPU_TREE_SIZE
        if model.device.type == "cpu":  # On a GPU, many small calls would cost more than they save.
            use_cpu_attention(model)
            self.tree_size = _CPU_TREE_SIZE

    def shrink(self) -> bool:
        """Use less memory from now on, if that can be done."""
        self.tree_size //= 2
        return self.tree_size >= _SMALLEST_TREE

    def next_logits(
        self,
        images: Sequence[Shown | None],
        questions: Sequence[str],
        stems: Sequence[Tokens],
        system: str | None = None,
    ) -> torch.Tensor:
        """(images, questions, stems, vocabulary): the logits once the reply has begun with each stem."""
        prefixes = [None if image is None else self._chat.prefix(image, system) for image in images]
        groups = self._alike(prefixes)
        context = side_by_side([self._encode([prefixes[one] for one in group]) for group in groups])
        prompts = [self._chat.own_tokens(text, system, has_image=images[0] is not None) for text in questions]
        sequences = [prompt + stem for prompt in prompts for stem in stems]
        last_states: dict[Tokens, torch.Tensor] = {}
        for tree in plant_trees(sequences, self.tree_size):
            states = self._run_tree(context, tree)[0][:, list(tree.ends.values())]
            last_states |= zip(tree.ends, states.unbind(dim=1), strict=True)
        rows = np.argsort(np.concatenate(groups)).tolist()
        logits = self._head(torch.stack([last_states[sequence] for sequence in sequences], dim=1)[rows])
        return logits.view(len(images), len(questions), len(stems), -1)

    def sample(self, image: Shown | None, requests: Sequence[Request], max_tokens: int) -> list[list[int]]:
        """Decode all replies together, a token of each per step. With an image, all share one system prompt."""
        prefix = None if image is None else self._chat.prefix(image, requests[0].system)
        context, opening = self._encode([prefix]), prefix["input_ids"][0].tolist() if prefix else []
        prompts = [self._chat.own_tokens(one.text, one.system, has_image=image is not None) for one in requests]
        states, context, visible = self._prefill(context, prompts)
        sampler = Sampler(self._model.generation_config, requests[0].sampling)
        randoms = [np.random.default_rng(request.seed) for request in requests]
        replies: list[list[int]] = [[] for _ in requests]
        active = list(range(len(requests)))
        for step in range(max_tokens):
            histories = [[*opening, *prompts[index], *replies[index]] for index in active]
            tokens = sampler.draw(self._head(states), histories, [randoms[index] for index in active])
            for index, token in zip(active, tokens, strict=True):
                replies[index].append(token)
            going = [row for row, index in enumerate(active) if not sampler.ends(replies[index], max_tokens)]
            if not going:
                break
            active, visible = [active[row] for row in going], visible[going]
            # Forget finished replies once they are a fair part of the cache, so that the last ones decode quickly.
            if len(seen := visible.any(dim=0).nonzero()[:, 0]) < 0.8 * len(context):
                context, visible = context.only(seen.to(self._model.device)), visible[:, seen]
            visible = torch.cat([visible, torch.eye(len(active), dtype=torch.bool)], dim=1)
            positions = [len(prompts[index]) + step for index in active]
            states, context = self._run(context, [tokens[row] for row in going], positions, visible)
            states = states[0]
        return replies

    def _head(self, states: torch.Tensor) -> torch.Tensor:
        return self._family.logits(self._config, self._model.get_output_embeddings()(states))

    def _alike(self, prefixes: Sequence[Any]) -> list[list[int]]:
        """The positions of those that differ only in their pixels, and so can be encoded together."""
        groups: defaultdict[object, list[int]] = defaultdict(list)
        for position, prefix in enumerate(prefixes):
            if prefix is None or not self._family.encodes_together:
                groups[position].append(position)
                continue
            layout = [one.shape if name.startswith("pixel") else one.numpy().tobytes() for name, one in prefix.items()]
            groups[tuple(layout)].append(position)
        return list(groups.values())

    def _encode(self, prefixes: Sequence[Any]) -> AttentionCache:
        """The prompts up to the end of their images."""
        device = self._model.device
        if prefixes[0] is None:
            return empty_context(device)
        inputs = {name: torch.cat([one[name].to(device) for one in prefixes]) for name in prefixes[0]}
        inputs = {name: one.to(self._model.dtype) if one.is_floating_point() else one for name, one in inputs.items()}
        start = self._family.place_prefix(self._model, inputs)
        # Without a config this cache keeps every token, also in layers with a sliding window.
        cache = DynamicCache([(None, None)] * self._config.num_hidden_layers)
        with cudnn_attention(is_wanted=True) if self._family.has_one_shape and device.type == "cuda" else nullcontext():
            self._model.base_model(**inputs, cache=cache, use_cache=True)
        layers = layers_of(cache)
        image_layers = {index: layers.pop(index) for index in self._family.image_layers(self._config)}
        tiles = None
        if image_layers:
            used = inputs["cross_attention_mask"][:, -1].flatten(1).bool()
            tiles = used.repeat_interleave(next(iter(image_layers.values()))[0].shape[2] // used.shape[1], dim=1)
        positions = torch.arange(-inputs["input_ids"].shape[1], 0, device=device).expand(len(prefixes), -1)
        starts = torch.full((len(prefixes),), start, device=device)
        return AttentionCache(layers, image_layers, positions, positions < 0, starts, tiles)

    def _prefill(
        self, prefix: AttentionCache, prompts: list[Tokens]
    ) -> tuple[torch.Tensor, AttentionCache, torch.Tensor]:
        """Each prompt's last state, one context for them all, and what of it each prompt sees."""
        parts: list[AttentionCache] = []
        last_states, nodes = {}, {}
        start = len(prefix)
        for tree in plant_trees(prompts, self.tree_size):
            states, grown = self._run_tree(prefix, tree)
            parts.append(grown.only(torch.arange(len(prefix), len(grown), device=states.device)) if parts else grown)
            visibility = tree.visibility()
            for prompt, node in tree.ends.items():
                last_states[prompt] = states[0, node]
                nodes[prompt] = start + np.flatnonzero(visibility[node])
            start += len(tree.tokens)
        visible = torch.zeros(len(prompts), start, dtype=torch.bool)
        visible[:, : len(prefix)] = True
        for row, prompt in enumerate(prompts):
            visible[row, nodes[prompt]] = True
        return torch.stack([last_states[prompt] for prompt in prompts]), end_to_end(parts), visible

    def _run_tree(self, prefix: AttentionCache, tree: TokenTree) -> tuple[torch.Tensor, AttentionCache]:
        sees_image = torch.ones(len(tree.tokens), len(prefix), dtype=torch.bool)
        return self._run(
            prefix, tree.tokens, tree.depths, torch.cat([sees_image, torch.from_numpy(tree.visibility())], dim=1)
        )

    def _run(
        self, context: AttentionCache, tokens: list[int], depths: list[int], visible: torch.Tensor
    ) -> tuple[torch.Tensor, AttentionCache]:
        """Run the same new tokens behind each image. `visible` is (new, cached + new)."""
        device, images = self._model.device, len(context.starts)
        positions = torch.tensor([depths], device=device)
        cache = context.cache(self._config.num_hidden_layers)
        keys = context.grown(cache, positions)
        distance = positions[:, None, :, None] - keys.positions[:, None, None]
        mask = self._additive(visible.to(device) & keys.real[:, None, None])
        tiles = (
            None
            if context.tiles is None
            else self._additive(context.tiles[:, None, None]).expand(-1, -1, len(tokens), -1)
        )
        masks = self._family.masks(self._config, mask, distance, tiles)
        if device.type == "cpu":
            given = masks["attention_mask"]
            for one in given.values() if isinstance(given, dict) else [given]:
                mark_blocks(one, visible)
        output = self._decoder(
            input_ids=torch.tensor([tokens], device=device).expand(images, -1),
            position_ids=context.starts[:, None] + positions,
            cache=cache,
            use_cache=True,
            **masks,
        )
        return output.last_hidden_state, context.grown(cache, positions)

    def _additive(self, visible: torch.Tensor) -> torch.Tensor:
        return torch.zeros_like(visible, dtype=self._model.dtype).masked_fill_(
            ~visible, torch.finfo(self._model.dtype).min
        )
