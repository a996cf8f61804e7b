"""What an OpenAI-compatible server takes in a request, and the trials that find it out.

Every optional field is written in `Dialect.body`, and has a trial and a fallback here. The trials go by whether a
request is refused and not by the words, which differ on every server.
"""

from bisect import bisect_left
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from privlabel.core.errors import PrivlabelError

TRIAL_QUESTION = "Is this grey? Answer yes or no."
TRIAL_TOKENS = 16  # OpenAI's reasoning models refuse fewer.
LARGEST_SEED = 2**31 - 1
_MOST_LOGPROBS = 20
_CUTS = ("top_p", "top_k")
# Each server ignores or refuses the others' way to turn thinking off. Of each group, the first that it takes is sent.
_NO_THINKING: Sequence[Sequence[Mapping[str, Any]]] = (
    ({"chat_template_kwargs": {"enable_thinking": False}},),  # vLLM, SGLang, llama.cpp
    ({"reasoning_effort": "none"}, {"reasoning_effort": "minimal"}),  # OpenAI, Ollama
)


class RefusedError(PrivlabelError):
    """The server understood the request, and will not take it."""


@dataclass(frozen=True)
class Call:
    """What is wanted of a model, whatever its server takes."""

    text: str = TRIAL_QUESTION
    max_tokens: int = TRIAL_TOKENS
    picture: str | None = None
    system: str | None = None
    seed: int | None = None
    temperature: float | None = None
    top_p: float | None = None
    top_k: int | None = None
    scores: bool = False


@dataclass(frozen=True)
class Dialect:
    limit: str | None = "max_tokens"
    """Ollama knows no other name for it, and OpenAI's newer models refuse this one."""
    fewest_tokens: int = 1
    most_tokens: int | None = None
    no_thinking: Mapping[str, Any] = field(default_factory=dict)
    top_logprobs: int = _MOST_LOGPROBS
    """Alibaba's and some of Azure's models give 5 at most. 0 is none."""
    coldest: float | None = 0
    """What is sent for a temperature of 0. Some take only more, and OpenAI's reasoning models none."""
    seeds: bool = True
    """Gemini and Mistral refuse the field."""
    system_role: bool = True
    """Google refuses it for Gemma."""

    def body(self, call: Call) -> dict[str, Any]:
        system, text = call.system, call.text
        if system and not self.system_role:
            system, text = None, f"{system}\n\n{text}"
        parts = [{"type": "image_url", "image_url": {"url": call.picture}}, {"type": "text", "text": text}]
        messages = [{"role": "system", "content": system}, {"role": "user", "content": parts if call.picture else text}]
        body = {"messages": messages if system else messages[1:], **self.no_thinking}
        if self.limit:
            body[self.limit] = max(self.fewest_tokens, min(call.max_tokens, self.most_tokens or call.max_tokens))
        if call.scores and self.top_logprobs:
            body |= {"logprobs": True, "top_logprobs": self.top_logprobs}
        if (temperature := self.coldest if call.temperature == 0 else call.temperature) is not None:
            body["temperature"] = temperature
        body |= {name: value for name in _CUTS if (value := getattr(call, name)) is not None}
        if call.seed is not None and self.seeds and call.temperature != 0:
            body["seed"] = call.seed
        return body

    def losses(self) -> list[str]:
        """What the fallbacks change in the replies."""
        said = {
            "takes no seed, so another run will give other replies": not self.seeds,
            "takes no system message, so that opens the user's message": not self.system_role,
            "takes no temperature of 0, so it samples with its own": self.coldest is None,
            f"gives at most {self.most_tokens} tokens, so longer replies are cut there": self.most_tokens,
        }
        return [text for text, applies in said.items() if applies]


@dataclass(frozen=True)
class Trials:
    send: Callable[[Dialect, Call], Any]
    """Gives the server's reply, or raises `RefusedError`."""

    def for_text(self) -> tuple[Dialect, Any]:
        """What every request needs, and the reply to a bare question."""
        limits = ("max_tokens", "max_completion_tokens", None)
        dialect, reply = self._first((Dialect(limit) for limit in limits), Call())
        for ways in _NO_THINKING:
            candidates = [replace(dialect, no_thinking={**dialect.no_thinking, **way}) for way in ways]
            dialect = next((one for one in candidates if self.takes(one, Call())), dialect)
        if not self.takes(dialect, Call(max_tokens=1)):
            dialect = replace(dialect, fewest_tokens=TRIAL_TOKENS)
        return dialect, reply

    def for_scores(self, dialect: Dialect, picture: str | None) -> tuple[Dialect, Any]:
        """With the reply to such a question."""
        call = Call(picture=picture, temperature=0, scores=True)
        try:
            return dialect, self.send(dialect, call)
        except RefusedError:
            # Not a low temperature instead: some servers apply it to the probabilities.
            warm = replace(dialect, coldest=None)
        most = _largest(lambda top: self.takes(replace(warm, top_logprobs=top), call), 1, _MOST_LOGPROBS)
        return self._first((replace(one, top_logprobs=most) for one in (dialect, warm)), call)

    def for_replies(self, dialect: Dialect, call: Call) -> Dialect:
        """Once its fields are known, since a user sets some. They are added one by one, to see which is refused."""
        dialect = replace(dialect, coldest=0)
        if self.takes(dialect, call):
            return dialect
        so_far = Call(call.text, picture=call.picture)
        self.send(dialect, so_far)  # A fault of no field shows here.
        if call.seed is not None and not self.takes(dialect, replace(so_far, seed=call.seed)):
            dialect = replace(dialect, seeds=False)
        so_far = replace(so_far, seed=call.seed, system=call.system)
        if call.system and not self.takes(dialect, so_far):
            dialect = replace(dialect, system_role=False)
        so_far = replace(so_far, temperature=call.temperature)
        if call.temperature == 0:
            dialect, _ = self._first((replace(dialect, coldest=heat) for heat in (0, 0.01, None)), so_far)
        for name in ("temperature", *_CUTS):  # Another value would be another experiment.
            so_far = replace(so_far, **{name: (value := getattr(call, name))})
            if value is not None and not self.takes(dialect, so_far):
                raise PrivlabelError(
                    f"The server refuses a {name} of {value:g}. Give another in the prompt's or the conditions' file, "
                    "or none."
                )
        most = _largest(lambda n: self.takes(dialect, replace(call, max_tokens=n)), TRIAL_TOKENS, call.max_tokens)
        return replace(dialect, most_tokens=most if TRIAL_TOKENS <= most < call.max_tokens else None)

    def takes(self, dialect: Dialect, call: Call) -> bool:
        try:
            self.send(dialect, call)
        except RefusedError:
            return False
        return True

    def _first(self, dialects: Iterable[Dialect], call: Call) -> tuple[Dialect, Any]:
        refusals = []
        for dialect in dialects:
            try:
                return dialect, self.send(dialect, call)
            except RefusedError as error:
                refusals.append(error)
        raise refusals[-1]  # The last asked for the least, so its reason is the real one.


def _largest(is_taken: Callable[[int], bool], least: int, most: int) -> int:
    """By bisection, or 0 if even the least is refused."""
    if is_taken(most):
        return most
    if not is_taken(least):
        return 0
    return least + bisect_left(range(least + 1, most), True, key=lambda value: not is_taken(value))
