"""What the rest of privlabel asks of a vision-language model."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

from PIL import Image


@dataclass(frozen=True)
class Choices:
    """The words that answer a closed question. A back end tries their usual spellings."""

    yes: tuple[str, ...]
    no: tuple[str, ...]
    bracketed: bool = False
    """Whether the prompt invites an answer in square brackets."""


@dataclass(frozen=True)
class Score:
    """The probability of each answer, summed over its spellings."""

    yes: float
    no: float


@dataclass(frozen=True)
class Request:
    """One reply to sample. The seed alone decides what is drawn, whatever else is in the batch."""

    text: str
    seed: int
    system: str | None = None


class Backend(Protocol):
    resolution: int
    """The size in pixels that the model sees. A loader need not decode more."""

    def score(self, image: Image.Image, questions: Sequence[str], choices: Choices) -> list[Score]: ...

    def generate(self, image: Image.Image | None, requests: Sequence[Request], max_tokens: int) -> list[str]: ...
