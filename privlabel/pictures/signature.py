"""All that an import keeps of a picture. It outlives the file, so that a new one can be compared with it."""

import math
import struct
import zlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from privlabel.pictures.file_bytes import NO_DIGEST
from privlabel.pictures.loader import decoding
from privlabel.pictures.sight import Sight

HEADER = struct.Struct("<IIHH16s16sB")
_PIXELS_PER_CELL, _FEWEST_CELLS, _MOST_CELLS = 8, 64 * 64, 256 * 192
"""In a cell of this size, another word changes the mean. Only over 3 megapixels do the cells grow."""
_CELLS_PER_COLOUR = 8
_OUTLINE = (32, 32)


@dataclass(frozen=True)
class Signature:
    size: tuple[int, int]
    """Upright."""
    grid: tuple[int, int]
    pixels: bytes
    """A digest of the first frame. NO_DIGEST where only a coarse sketch was kept."""
    later_frames: bytes
    """A digest of any further pages or frames, or NO_DIGEST."""
    packed_sketch: bytes
    orientation: int = 1
    """The EXIF rotation that made it upright."""

    @classmethod
    def of(cls, content: bytes) -> "Signature":
        return cls.with_views(content, ())[0]

    @classmethod
    def with_views(cls, content: bytes, sights: Sequence[Sight]) -> tuple["Signature", list[Any]]:
        with decoding(content, sights) as scales:
            decoded = scales.decoded(digests=True)
            sketch, views = decoded.resized(_grid(decoded.size)), scales.views(sights)
        signature = cls.from_sketch(decoded.size, sketch, decoded.pixels, decoded.later_frames)
        orientation = int(decoded.orientation) if decoded.orientation in range(1, 9) else 1
        return replace(signature, orientation=orientation), views

    @classmethod
    def from_sketch(
        cls, size: tuple[int, int], sketch: Image.Image, pixels: bytes = NO_DIGEST, later_frames: bytes = NO_DIGEST
    ) -> "Signature":
        light, *colours = sketch.convert("YCbCr").split()
        planes = [light, *(plane.resize(_colour_grid(sketch.size), Image.Resampling.BOX) for plane in colours)]
        values = np.concatenate([np.asarray(plane).ravel() for plane in planes])
        steps = np.diff(values, prepend=np.uint8(0))  # Neighbours are alike, so these pack well.
        return cls(size, sketch.size, pixels, later_frames, zlib.compress(steps.tobytes(), 1))

    @classmethod
    def from_bytes(cls, data: bytes) -> "Signature":
        width, height, columns, rows, pixels, later_frames, orientation = HEADER.unpack_from(data)
        return cls((width, height), (columns, rows), pixels, later_frames, data[HEADER.size :], orientation)

    def to_bytes(self) -> bytes:
        return (
            HEADER.pack(*self.size, *self.grid, self.pixels, self.later_frames, self.orientation) + self.packed_sketch
        )

    @property
    def shows_text(self) -> bool:
        """Whether a changed line would show in the sketch. One that format 2 has left can be too coarse."""
        return 2 * math.prod(self.grid) > math.prod(_grid(self.size))

    def sketch(self) -> Image.Image:
        values = np.frombuffer(zlib.decompress(self.packed_sketch), np.uint8).cumsum(dtype=np.uint8)
        light, colours = np.split(values, [math.prod(self.grid)])
        coarse = (Image.frombytes("L", _colour_grid(self.grid), half.tobytes()) for half in np.split(colours, 2))
        planes = [plane.resize(self.grid, Image.Resampling.BILINEAR) for plane in coarse]
        return Image.merge("YCbCr", [Image.frombytes("L", self.grid, light.tobytes()), *planes]).convert("RGB")

    def outline(self) -> NDArray[np.float32]:
        """The same few means at any size, to find the signatures that are worth comparing."""
        return np.asarray(self.sketch().convert("F").resize(_OUTLINE, Image.Resampling.BOX), np.float32).ravel()


def scaled_to(size: tuple[int, int], most_pixels: float) -> tuple[int, int]:
    """Of the same shape, and never larger."""
    scale = min(1, math.sqrt(most_pixels / math.prod(size)))
    width, height = (min(max(1, round(side * scale)), 0x7FFE) for side in size)  # The most that OpenCV warps.
    return width, height


def _grid(size: tuple[int, int]) -> tuple[int, int]:
    return scaled_to(size, min(max(math.prod(size) / _PIXELS_PER_CELL**2, _FEWEST_CELLS), _MOST_CELLS))


def _colour_grid(grid: tuple[int, int]) -> tuple[int, int]:
    return -(-grid[0] // _CELLS_PER_COLOUR), -(-grid[1] // _CELLS_PER_COLOUR)
