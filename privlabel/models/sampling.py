"""Drawing a reply's tokens from its own seed."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from transformers import AutoConfig, GenerationConfig
from transformers.generation import logits_process

from privlabel.core.prompts.prompt import Sampling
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


def own_settings(checkpoint: Checkpoint) -> Any:
    with loading(checkpoint):
        if (checkpoint.folder / "generation_config.json").is_file():
            return GenerationConfig.from_pretrained(checkpoint.folder)
        return GenerationConfig.from_model_config(AutoConfig.from_pretrained(checkpoint.folder))


def departures(checkpoint: Checkpoint, processor: Any) -> str | None:
    """How its replies differ from those of its own settings. A run records that."""
    config = own_settings(checkpoint)
    overruns = end_of_turn(processor) not in {None, *end_tokens(config)}
    return ", ".join(["not greedy"] * is_greedy(config) + ["one turn"] * overruns) or None


def in_effect(config: Any, asked: Sampling) -> dict[str, float]:
    """What was asked for, else the model's own setting, else the default of `generate`.

    Greedy settings of the model's give way, or several seeds would count one reply several times.
    """
    used = {"temperature": 1.0, "top_p": 1.0, "top_k": 50}
    for source in (asked,) if is_greedy(config) else (config, asked):
        used |= {name: value for name in used if (value := getattr(source, name)) is not None}
    penalty = {"repetition_penalty": config.repetition_penalty or 1.0}
    return ({"temperature": 0} if used["temperature"] == 0 else used) | penalty


class Sampler:
    """Samples as `generate(do_sample=True)` does, with the settings `in_effect`."""

    def __init__(self, config: Any, asked: Sampling) -> None:
        used = in_effect(config, asked)
        self._steps: list[Any] = []
        self._looks_back = used["repetition_penalty"] != 1
        if self._looks_back:
            self._steps.append(logits_process.RepetitionPenaltyLogitsProcessor(used["repetition_penalty"]))
        self._greedy = used["temperature"] == 0
        if used["temperature"] not in (0, 1):
            self._steps.append(logits_process.TemperatureLogitsWarper(float(used["temperature"])))
        if top_k := used.get("top_k"):
            self._steps.append(logits_process.TopKLogitsWarper(int(top_k)))
        if used.get("top_p", 1) != 1:
            self._steps.append(logits_process.TopPLogitsWarper(used["top_p"]))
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
