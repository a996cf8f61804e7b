"""What the rest of privlabel asks of a vision-language model, of an image encoder and of a detector."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from privlabel.core.errors import PrivlabelError
from privlabel.core.prompts.prompt import Choices, Sampling

BLOCKED = "the provider's filter blocked it"
NOT_FINITE = "the model computed NaN"


class NotFiniteError(PrivlabelError):
    """The model computed NaN on one input, and works on others. A caller notes that, and goes on."""


@dataclass(frozen=True)
class Probabilities:
    """The probability of each answer, summed over its spellings."""

    yes: float
    no: float
    obstacle: str | None = None
    """Why the model was not heard."""


@dataclass(frozen=True)
class Request:
    """One reply to sample. The seed alone decides what is drawn, whatever else is in the batch."""

    text: str
    seed: int
    system: str | None = None
    temperature: float | None = None
    """0 takes the likeliest token. For this and the next, None is the model's own, and one call's requests agree."""
    top_p: float | None = None
    top_k: int | None = None

    @property
    def sampling(self) -> Sampling:
        return Sampling(self.temperature, self.top_p, self.top_k)


class Reply(NamedTuple):
    text: str
    truncated: bool
    """Whether it ran into the limit on tokens."""
    blocked: bool = False
    """Whether the provider's content filter stopped it, or the request."""


class Prepared(NamedTuple):
    """An image with the input that one model has made of it."""

    image: Image.Image
    inputs: Any


Shown = Image.Image | Prepared


def picture_of(shown: Shown) -> Image.Image:
    return shown.image if isinstance(shown, Prepared) else shown


class Backend(Protocol):
    resolution: int
    """The size in pixels that the model sees. A loader need not decode more."""
    batch_size: int
    """How many images it would like at once."""

    def prepare(self, image: Image.Image, system: str | None) -> Shown:
        """What any thread can do ahead, for questions with this system prompt."""

    def score(
        self,
        images: Sequence[Shown | None],
        questions: Sequence[str],
        choices: Choices,
        system: str | None = None,
    ) -> list[list[Probabilities]]:
        """Every question about every image. A single None asks the questions as text alone."""

    def generate(self, image: Shown | None, requests: Sequence[Request], max_tokens: int) -> list[Reply]:
        """Can raise `NotFiniteError`."""


class Encoder(Protocol):
    def embed_images(self, images: Sequence[Image.Image | NDArray[np.uint8]]) -> NDArray[np.float32]:
        """(images, views, dims), at unit length. The first view is the whole picture, and any others are parts.

        An array is what its `Sight` has made of an image.
        An image on which it overflows is NaN throughout.
        """

    def embed_texts(self, texts: Sequence[str]) -> NDArray[np.float32]:
        """(texts, dims), at unit length. Only for an encoder with a text side."""


class Proposals(NamedTuple):
    """All the boxes that a detector has for one image. They are not finite where it overflows."""

    logits: NDArray[np.float64]
    """(boxes, phrases)."""
    boxes: NDArray[np.float64]
    """(boxes, 4), each as a `Box`."""


class Detector(Protocol):
    def prepare(self, image: Image.Image) -> Prepared:
        """What any thread can do ahead, for a look in full detail."""

    def propose(self, images: Sequence[Shown], phrases: Sequence[str], detail: float = 1) -> list[Proposals]:
        """`detail` is the share of its usual number of pixels that would do."""
