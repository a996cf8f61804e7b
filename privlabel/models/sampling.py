"""Drawing a reply's tokens from its own seed."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from transformers.generation import logits_process

from privlabel.core.errors import PrivlabelError


def require_finite(logits: torch.Tensor) -> None:
    if not torch.isfinite(logits.amax(dim=-1)).all():
        raise PrivlabelError(
            "The model computed NaN, so no answer is stored for this image. Run it with --dtype float32."
        )


class Sampler:
    """Samples as `generate(do_sample=True)` does with the model's own settings."""

    def __init__(self, config: Any) -> None:
        self._steps: list[Any] = []
        if config.repetition_penalty not in (None, 1):
            self._steps.append(logits_process.RepetitionPenaltyLogitsProcessor(config.repetition_penalty))
        if config.temperature not in (None, 0, 1):
            self._steps.append(logits_process.TemperatureLogitsWarper(float(config.temperature)))
        if top_k := 50 if config.top_k is None else config.top_k:  # 50 is the default of `generate`.
            self._steps.append(logits_process.TopKLogitsWarper(top_k))
        if config.top_p not in (None, 1):
            self._steps.append(logits_process.TopPLogitsWarper(config.top_p))
        ends = config.eos_token_id
        self.end_tokens = frozenset([] if ends is None else [ends] if isinstance(ends, int) else ends)

    def draw(self, logits: torch.Tensor, so_far: Sequence[int], random: np.random.Generator) -> int:
        """One token, from one row of logits."""
        scores = logits[None].float().cpu()
        require_finite(scores)
        history = torch.tensor([so_far])
        for step in self._steps:
            scores = step(history, scores)
        # One uniform number per token: a tiny change in the logits then almost never changes the draw.
        cumulative = scores[0].double().softmax(dim=0).cumsum(dim=0).numpy()
        return int(np.searchsorted(cumulative, random.random() * cumulative[-1], side="right"))
