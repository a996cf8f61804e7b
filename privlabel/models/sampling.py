"""Drawing a reply's tokens from its own seed."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from transformers import AutoConfig, GenerationConfig
from transformers.generation import logits_process

from privlabel.models.checkpoints import Checkpoint
from privlabel.models.hardware import loading
from privlabel.models.protocol import NotFiniteError
from privlabel.models.templates import end_of_turn


def is_finite(logits: torch.Tensor) -> torch.Tensor:
    """For each distribution. A token that is ruled out has minus infinity, which is no fault."""
    return logits.amax(dim=-1).isfinite()


def is_greedy(config: Any) -> bool:
    """Whether a model's own settings leave a seed next to nothing to decide, as Qwen2.5-VL's do."""
    return config.top_k == 1 or any(value is not None and value <= 0.1 for value in (config.temperature, config.top_p))


def end_tokens(config: Any) -> frozenset[int]:
    ends = config.eos_token_id
    return frozenset([] if ends is None else [ends] if isinstance(ends, int) else ends)


def add_end_tokens(config: Any, processor: Any) -> None:
    """Some models name only the end of a text, as Qwen 3.5's small ones do, and would go on with the user's turn."""
    more = {end_of_turn(processor), getattr(processor, "tokenizer", processor).eos_token_id}
    config.eos_token_id = sorted(end_tokens(config) | {token for token in more if token is not None}) or None


def departures(checkpoint: Checkpoint, processor: Any) -> str | None:
    """How its replies differ from those of its own settings. A run records that."""
    with loading(checkpoint):
        if (checkpoint.folder / "generation_config.json").is_file():
            config = GenerationConfig.from_pretrained(checkpoint.folder)
        else:
            config = GenerationConfig.from_model_config(AutoConfig.from_pretrained(checkpoint.folder))
    overruns = end_of_turn(processor) not in {None, *end_tokens(config)}
    return ", ".join(["not greedy"] * is_greedy(config) + ["one turn"] * overruns) or None


class Sampler:
    """Samples as `generate(do_sample=True)` does with the model's own settings, but for a given temperature.

    Greedy settings give way to the defaults of `generate`, or several seeds would count one reply several times.
    """

    def __init__(self, config: Any, temperature: float | None = None) -> None:
        self._steps: list[Any] = []
        self._looks_back = config.repetition_penalty not in (None, 1)
        if self._looks_back:
            self._steps.append(logits_process.RepetitionPenaltyLogitsProcessor(config.repetition_penalty))
        self._greedy = temperature == 0
        own_heat, top_k, top_p = (None,) * 3 if is_greedy(config) else (config.temperature, config.top_k, config.top_p)
        if (heat := temperature or own_heat) not in (None, 1):
            self._steps.append(logits_process.TemperatureLogitsWarper(float(heat)))
        if top_k != 0:
            self._steps.append(logits_process.TopKLogitsWarper(top_k or 50))  # The default of `generate`.
        if top_p not in (None, 1):
            self._steps.append(logits_process.TopPLogitsWarper(top_p))
        self._end_tokens = end_tokens(config)

    def ends(self, reply: Sequence[int], max_tokens: int) -> bool:
        return len(reply) >= max_tokens or not self._end_tokens.isdisjoint(reply[-1:])

    def draw(
        self, logits: torch.Tensor, histories: Sequence[Sequence[int]], randoms: Sequence[np.random.Generator]
    ) -> list[int]:
        """One token for each row of logits."""
        scores = logits.float()
        if not is_finite(scores).all():
            raise NotFiniteError("The model computed NaN. Run it with --dtype float32.")
        if self._looks_back:
            # Padding a history with its own first token penalises nothing more.
            longest = max(map(len, histories))
            histories = [[*history, *[history[0]] * (longest - len(history))] for history in histories]
        so_far = torch.tensor(histories if self._looks_back else [[]], device=scores.device)
        for step in self._steps:
            scores = step(so_far, scores)
        if self._greedy:
            return list(scores.argmax(dim=1).tolist())
        # One uniform number per token: a tiny change in the logits then almost never changes the draw.
        cumulative = scores.softmax(dim=1).cumsum(dim=1)
        uniform = torch.tensor([[0.999999 * random.random()] for random in randoms], device=scores.device)
        tokens: list[int] = torch.searchsorted(cumulative, uniform * cumulative[:, -1:], right=True)[:, 0].tolist()
        return tokens
