"""The pixels that a model is shown of an image."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

# Processors refuse slivers and specks, or give them no token at all.
_SHORTEST_SIDE, _MOST_OBLONG = 64, 32
_LONGEST_SIDE = 8192


@dataclass(frozen=True)
class View:
    resolution: int
    """What a run records: the side of the largest square picture that the model sees in full detail."""
    longest_side: int = _LONGEST_SIDE
    """To shrink an image to, unless the processor does."""
    square: bool = False
    options: Mapping[str, Any] = field(default_factory=dict)
    """For the processor."""

    def of(self, image: Image.Image) -> Image.Image:
        return resized(image, (self.resolution,) * 2) if self.square else fitted(image, self.longest_side)


def fitted(image: Image.Image, longest_side: int = _LONGEST_SIDE) -> Image.Image:
    """In a shape that every processor takes. A speck is enlarged, and a sliver is widened."""
    scale = min(longest_side / max(image.size), max(1, _SHORTEST_SIDE / min(image.size)))
    least = max(_SHORTEST_SIDE, round(scale * max(image.size) / _MOST_OBLONG))
    return resized(image, (max(least, round(scale * image.width)), max(least, round(scale * image.height))))


def shrunk_to_square(side: int, image: Image.Image) -> NDArray[np.uint8] | Image.Image:
    """A smaller one stays as it is. The filter matters only for enlarging, so all encoders can share this."""
    if min(image.size) < side:
        return image
    return np.asarray(resized(image, (side, side), Image.Resampling.BILINEAR))


def trial_picture() -> Image.Image:
    """To tell a model's fault from an image's. It is not flat, since a flat picture can itself give NaN."""
    slope, bowl = Image.linear_gradient("L"), Image.radial_gradient("L")
    return Image.merge("RGB", (slope, slope.rotate(90), bowl)).point(lambda value: 64 + value // 2)


def resized(image: Image.Image, size: tuple[int, int], resample: int = Image.Resampling.LANCZOS) -> Image.Image:
    # Without the gap, the filter for a side of millions of pixels takes gigabytes.
    return image.resize(size, resample, reducing_gap=32)


def side_kept(processor: Any, side: int) -> int:
    """What the processor leaves of a square picture with this side, going by the pixels that it hands on."""
    try:
        options = getattr(processor, "images_kwargs", None) or {}
        images = processor.image_processor
        pixels = images([Image.new("RGB", (side, side))], **{**options, "return_tensors": "pt"})["pixel_values"]
        return math.isqrt(pixels.numel() // (3 * getattr(images, "temporal_patch_size", 1)))
    except (TypeError, ValueError, LookupError, AttributeError):  # A few work only together with their tokenizer.
        return side
