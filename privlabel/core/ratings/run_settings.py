"""The kinds of run, each with all that can change its results. Their JSON is a run's identity in a study."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, fields
from typing import Any, Literal

from privlabel.core.prompts.prompt import Prompt, Sampling
from privlabel.core.prompts.prompt_files import PROMPTS, fields_of, prompt_from

Provenance = Mapping[str, str | float]
"""What made some results, beside the settings: the versions of libraries, and the sampling settings in effect."""


@dataclass(frozen=True)
class Engine:
    """What runs a model, and how."""

    backend: str
    """Such as 'transformers' or 'server'."""
    resolution: int
    revision: str | None = None
    dtype: str | None = None
    quantize: str | None = None
    server: str | None = None
    logprobs: bool | None = None
    sampling: str | None = None
    """'own' on a server that is sent no temperature. Else where the model's own settings give way: 'not greedy', 'one
    turn' if they would let a reply run past it, or 'unmasked' for an encoder that would hide patches."""


@dataclass(frozen=True)
class Imported:
    """Votes that were made elsewhere."""

    name: str


@dataclass(frozen=True)
class Called:
    """A Python function that gives probabilities."""

    name: str


@dataclass(frozen=True)
class Scored:
    """Answers read from the probabilities of the next tokens."""

    engine: Engine
    prompt: Prompt
    calibrate: bool


@dataclass(frozen=True)
class Sampled:
    """Replies that are sampled, and then parsed."""

    engine: Engine
    prompt: Prompt
    seed: int
    parser: str
    """'self', 'rules' or another model."""
    parser_revision: str | None = None
    calibrate: Literal[False] | None = None
    """False where this stands in for scoring, on a server that gives no probabilities."""

    @property
    def sampling(self) -> Sampling:
        return self.prompt.sampling or Sampling()


@dataclass(frozen=True)
class Embedded:
    """An image encoder, which gives scores and no answers."""

    engine: Engine


@dataclass(frozen=True)
class Detected:
    """An open-vocabulary detector, which gives regions and no answers."""

    engine: Engine


@dataclass(frozen=True)
class Read:
    """Text that OCR has read, searched for details."""

    engine: Engine
    turns: int | None = None
    """In how many quarter turns text is read. A run without it has missed what was upside down or turned left."""
    boxes: str | None = None
    """A run without it has kept only each detail's surest line, which is too little to cover them."""


Voting = Scored | Sampled
RunSettings = Imported | Called | Voting | Embedded | Detected | Read
_METHODS: dict[str, type[Voting | Embedded | Detected | Read]] = {
    "scored": Scored,
    "sampled": Sampled,
    "embedded": Embedded,
    "detected": Detected,
    "read": Read,
}


def to_fields(settings: RunSettings | Engine) -> dict[str, Any]:
    """Flat, and without what is not set."""
    values = asdict(settings)
    if isinstance(settings, Imported | Called):
        values["backend"] = "imported" if isinstance(settings, Imported) else "function"
    elif not isinstance(settings, Engine):
        values |= values.pop("engine")
        values["method"] = next(name for name, kind in _METHODS.items() if isinstance(settings, kind))
    if isinstance(settings, Scored | Sampled):
        values["prompt"] = settings.prompt.name
        if settings.prompt not in PROMPTS.values():
            values["own_prompt"] = fields_of(settings.prompt)
    return {name: value for name, value in sorted(values.items()) if value is not None}


def in_words(values: Mapping[str, Any]) -> str:
    """Such as 'dtype=float32 seed=0'."""
    return " ".join(f"{name}={value}" for name, value in values.items() if name != "own_prompt")


def provenance_in_words(provenance: Sequence[Provenance]) -> str:
    return "; ".join(in_words(one) or "not recorded" for one in provenance)


def from_fields(stored: Mapping[str, Any]) -> RunSettings:
    if stored["backend"] == "imported":
        return Imported(stored["name"])
    if stored["backend"] == "function":
        return Called(stored["name"])
    values = dict(stored)
    engine = Engine(**{field.name: values.pop(field.name) for field in fields(Engine) if field.name in values})
    if "prompt" in values:
        own = values.pop("own_prompt", None)
        values["prompt"] = prompt_from(values["prompt"], own) if own else PROMPTS[values["prompt"]]
    return _METHODS[values.pop("method")](engine, **values)
