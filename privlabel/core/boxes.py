"""Where something is in a picture."""

from enum import StrEnum
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]


class Box(NamedTuple):
    """As shares of the upright picture's width and height."""

    left: float
    top: float
    right: float
    bottom: float


SIDES = list(Box._fields)


class Origin(StrEnum):
    """Who says that a region is there. Tables call it the region's `source`."""

    DETECTOR = "detector"
    OCR = "ocr"
    ANNOTATION = "annotation"
    PREDICTION = "prediction"
    PERSON = "person"


def areas(boxes: Floats) -> Floats:
    """Of (..., 4)."""
    return np.asarray((boxes[..., 2] - boxes[..., 0]).clip(0) * (boxes[..., 3] - boxes[..., 1]).clip(0))


def shared_area(first: Floats, second: Floats) -> Floats:
    """Of (..., 4), twice, which are broadcast against each other."""
    width, height = (
        np.minimum(first[..., end], second[..., end]) - np.maximum(first[..., start], second[..., start])
        for start, end in ((0, 2), (1, 3))
    )
    return np.asarray(width.clip(0) * height.clip(0))


def overlap(first: Floats, second: Floats) -> Floats:
    """Intersection over union, of boxes as for `shared_area`."""
    shared = shared_area(first, second)
    return np.asarray(shared / (areas(first) + areas(second) - shared).clip(1e-12))
