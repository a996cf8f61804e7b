"""The reusing path: encode each image once, then run its questions as a batch, each behind a copy of its cache.

The model makes its own masks and positions, so this needs no knowledge of its family.
"""

from collections.abc import Iterator, Sequence
from copy import deepcopy
from typing import Any

import numpy as np
import torch

from privlabel.models.chat import Chat
from privlabel.models.protocol import Request, Shown
from privlabel.models.sampling import Sampler
from privlabel.models.token_tree import Tokens, leaves

_CPU_TOKENS, _GPU_TOKENS = 4096, 32768
_FEWEST_TOKENS = 64


class _Batch:
    """Rows of tokens behind one image, or behind nothing."""

    def __init__(self, model: Any, image_cache: Any, rows: int) -> None:
        self._model, self._has_image = model, image_cache is not None
        self._cache = deepcopy(image_cache)  # Linear attention changes its state in place.
        self.length = 0
        if self._has_image:
            self.keep([0] * rows)

    def keep(self, rows: list[int]) -> None:
        self._cache.reorder_cache(torch.tensor(rows, device=self._model.device))

    def extend(self, tokens: Sequence[Sequence[int]], last: int) -> torch.Tensor:
        """(rows, last, vocabulary): the logits after each of the last tokens."""
        ids = torch.tensor(tokens, device=self._model.device)
        # Without an image, Qwen would shift the positions by the size of the last one that it saw.
        positions = self.length + torch.arange(ids.shape[1], device=ids.device).expand_as(ids)
        placed = {} if self._has_image else {"position_ids": positions}
        output = self._model(input_ids=ids, cache=self._cache, use_cache=True, logits_to_keep=last, **placed)
        self._cache, self.length = output.cache, self.length + ids.shape[1]
        logits: torch.Tensor = output.logits[:, -last:]
        return logits


class ReusingEngine:
    def __init__(self, model: Any, chat: Chat) -> None:
        self._model = model
        self._chat = chat
        self._tokens_at_once = _CPU_TOKENS if model.device.type == "cpu" else _GPU_TOKENS

    def shrink(self) -> bool:
        """Use less memory from now on, if that can be done."""
        self._tokens_at_once //= 2
        return self._tokens_at_once >= _FEWEST_TOKENS

    def next_logits(
        self,
        images: Sequence[Shown | None],
        questions: Sequence[str],
        stems: Sequence[Tokens],
        system: str | None = None,
    ) -> torch.Tensor:
        """(images, questions, stems, vocabulary): the logits once the reply has begun with each stem."""
        return torch.stack([self._next_logits(image, questions, stems, system) for image in images])

    def sample(self, image: Shown | None, requests: Sequence[Request], max_tokens: int) -> list[list[int]]:
        """With an image, all share one system prompt."""
        cache, opening = self._encode(image, requests[0].system)
        prompts = [self._chat.own_tokens(one.text, one.system, has_image=image is not None) for one in requests]
        sampler = Sampler(self._model.generation_config, requests[0].sampling)
        randoms = [np.random.default_rng(request.seed) for request in requests]
        replies: list[list[int]] = [[] for _ in requests]
        for active in self._groups(prompts, len(opening) + max_tokens):
            batch = _Batch(self._model, cache, len(active))
            # Padding would enter a recurrent state. So the shortest prompt starts, while the others are still read.
            tokens: Sequence[Sequence[int]] = [prompts[index][: len(prompts[active[0]])] for index in active]
            while active:
                for index, logits in zip(active, batch.extend(tokens, 1), strict=True):
                    if batch.length >= len(prompts[index]):
                        history = [*opening, *prompts[index], *replies[index]]
                        replies[index] += sampler.draw(logits, [history], [randoms[index]])
                going = [row for row, index in enumerate(active) if not sampler.ends(replies[index], max_tokens)]
                if 0 < len(going) < len(active):
                    batch.keep(going)
                active = [active[row] for row in going]
                tokens = [[[*prompts[index], *replies[index]][batch.length]] for index in active]
        return replies

    def _next_logits(
        self, image: Shown | None, questions: Sequence[str], stems: Sequence[Tokens], system: str | None
    ) -> torch.Tensor:
        cache, opening = self._encode(image, system)
        prompts = [self._chat.own_tokens(text, system, has_image=image is not None) for text in questions]
        rows = [prompt + stem for prompt in prompts for stem in leaves(stems)]
        wanted = {prompt + stem for prompt in prompts for stem in stems}
        after: dict[Tokens, torch.Tensor] = {}
        for group in self._groups(rows, len(opening)):
            longest = len(rows[group[-1]])
            first = max(1, len(rows[group[0]]) - max(map(len, stems)))
            # No token sees the padding that follows it.
            padded = [rows[index] + rows[index][-1:] * (longest - len(rows[index])) for index in group]
            logits = _Batch(self._model, cache, len(group)).extend(padded, longest - first + 1)
            for row, steps in zip(padded, logits, strict=True):
                after |= {row[:end]: step.clone() for end, step in enumerate(steps, first) if row[:end] in wanted}
        return torch.stack([torch.stack([after[prompt + stem] for stem in stems]) for prompt in prompts])

    def _encode(self, image: Shown | None, system: str | None) -> tuple[Any, list[int]]:
        """The cache of the prompt up to the end of the image, and its tokens."""
        if image is None:
            return None, []
        inputs = self._chat.prefix(image, system).to(self._model.device, self._model.dtype)
        cache = self._model(**inputs, use_cache=True, logits_to_keep=1).cache
        return cache, inputs["input_ids"][0].tolist()

    def _groups(self, rows: Sequence[Tokens], beside: int) -> Iterator[list[int]]:
        """The indices of rows to run together, the shortest first. Each row caches `beside` more tokens."""
        order = sorted(range(len(rows)), key=lambda index: len(rows[index]))
        size = max(1, self._tokens_at_once // (beside + len(rows[order[-1]])))
        return (order[start : start + size] for start in range(0, len(order), size))
