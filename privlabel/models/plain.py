"""The plain path: one pass through `generate` per question. Any image-text model supports it."""

from collections.abc import Callable, Sequence
from itertools import product
from typing import Any

import numpy as np
import torch

from privlabel.models.chat import Chat
from privlabel.models.protocol import Request, Shown
from privlabel.models.sampling import Sampler
from privlabel.models.token_tree import Tokens, leaves


class PlainEngine:
    def __init__(self, model: Any, chat: Chat) -> None:
        self._model = model
        self._chat = chat

    def shrink(self) -> bool:
        return False

    def next_logits(
        self,
        images: Sequence[Shown | None],
        questions: Sequence[str],
        stems: Sequence[Tokens],
        system: str | None = None,
    ) -> torch.Tensor:
        """(images, questions, stems, vocabulary): the logits once the reply has begun with each stem."""
        rows = []
        for image, question in product(images, questions):
            inputs = self._chat.inputs(image, question, system)
            logits: dict[Tokens, torch.Tensor] = {}
            for stem in leaves(stems):
                steps = self._forced(inputs, stem)
                logits |= {stem[:length]: step for length, step in enumerate(steps)}
            rows.append(torch.stack([logits[stem] for stem in stems]))
        return torch.stack(rows).view(len(images), len(questions), len(stems), -1)

    def sample(self, image: Shown | None, requests: Sequence[Request], max_tokens: int) -> list[list[int]]:
        return [self._sample_one(image, request, max_tokens) for request in requests]

    def _sample_one(self, image: Shown | None, request: Request, max_tokens: int) -> list[int]:
        random = np.random.default_rng(request.seed)
        sampler = Sampler(self._model.generation_config, request.sampling)
        reply: list[int] = []

        def choose(so_far: list[int], logits: torch.Tensor) -> int:
            reply.extend(sampler.draw(logits[None], [so_far], [random]))
            return reply[-1]

        self._generate(self._chat.inputs(image, request.text, request.system), choose, max_tokens)
        return reply

    def _forced(self, inputs: Any, stem: Tokens) -> list[torch.Tensor]:
        steps: list[torch.Tensor] = []

        def choose(_: list[int], logits: torch.Tensor) -> int:
            steps.append(logits.clone())
            return (*stem, 0)[len(steps) - 1]

        self._generate(inputs, choose, len(stem) + 1)
        return steps

    def _generate(self, inputs: Any, choose: Callable[[list[int], torch.Tensor], int], max_tokens: int) -> None:
        def leave_one(so_far: torch.Tensor, scores: torch.Tensor) -> torch.Tensor:
            only = torch.full_like(scores, -torch.inf)
            only[0, choose(so_far[0].tolist(), scores[0])] = 0
            return only

        self._model.generate(
            **inputs.to(self._model.device, self._model.dtype),
            max_new_tokens=max_tokens,
            do_sample=False,
            num_beams=1,
            repetition_penalty=1.0,  # The sampler applies it; scoring wants the raw logits.
            logits_processor=[leave_one],
        )
