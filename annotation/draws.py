"""How a case was drawn, which choosing it, asking it and estimating from it all go by."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from enum import StrEnum

import numpy as np

from privlabel.core.boxes import Box
from privlabel.core.ratings.arrays import Codes, Floats


class DrawKind(StrEnum):
    """How a case was drawn."""

    RANKED = "ranked"
    RANDOM = "random"
    AGREEMENT = "agreement"
    SAMPLE = "sample"
    UNLABELLED = "unlabelled"
    SCREEN = "screen"
    CONTROL = "control"


class Standing(StrEnum):
    CURRENT = ""
    WITHHELD = "withheld"
    OUTDATED = "outdated"
    """Its picture is gone, or the taxonomy has left its attribute out."""


class LeftOut(StrEnum):
    """Why an image cannot be asked about."""

    NUDITY = "with known or likely nudity"
    EXCLUDED = "ruled out by --exclude"
    WITHHELD = "withheld"
    NO_FILE = "without a readable file"


@dataclass(frozen=True)
class Draw:
    image: int
    attribute: int
    kind: DrawKind
    chance: float
    stratum: str
    stratum_size: int
    band: int | None = None
    """Its position among the bands of scores, where the stratum is one."""
    left_out: str = ""
    """How many cells like it could not be drawn, and why."""


@dataclass(frozen=True)
class Frame:
    """The chance that a selection gave to each cell, drawn or not."""

    strata: Codes
    """(images, attributes): positions in `chances`."""
    chances: Sequence[float]
    """The first is 0, for the cells that it could not draw."""
    labels: Codes
    """(images, attributes): as they were imported then."""

    @property
    def chance(self) -> Floats:
        return np.array(self.chances)[self.strata]


@dataclass(frozen=True)
class Redaction:
    """As it stands when a sample of the covered photos is drawn."""

    attributes: Sequence[str]
    boxes: Mapping[int, Sequence[Box]]
    """By content, for each photo that a release would hold."""


@dataclass(frozen=True)
class ChosenCase:
    """A drawn cell, as it stands when it is asked."""

    draw: Draw
    label: int
    panel: int
    p_error: float
    rivals: Sequence[int] = ()
    """The classes that exclude this one, the likeliest first."""
    covers: Sequence[int] = ()
    """If the question is whether the image shows any of these attributes. The draw names the first."""
