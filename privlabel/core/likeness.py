"""Whether two files show the same picture, judged from a sketch that outlives the first file.

Saving again, resizing, turning and stripping metadata keep the picture. A crop, a black bar or a new colour can change
what its labels should be, and so make another.
"""

import struct
from dataclasses import dataclass
from functools import partial

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray
from PIL import Image

from privlabel.core.images import decode_with_size

_LIGHT_CELLS, _COLOUR_CELLS = 32, 8
_DECODED_PIXELS = 256
_SIZE = struct.Struct("<II")
# In a tiny image JPEG's noise does not average out, so it gets fewer cells, and _NOISE / side more tolerance.
_PIXELS_PER_CELL, _FEWEST_CELLS, _NOISE = 8, 8, 300
# In levels out of 255. Resampling shifts edges a little, so the tolerance grows with the contrast around a cell.
_TOLERANCE, _TOLERANCE_PER_CONTRAST = 5, 0.06
_SHAPE_TOLERANCE = 0.02

Plane = NDArray[np.float32]


@dataclass(frozen=True)
class Likeness:
    """About a kilobyte: the upright size, a grid of brightness and two coarser ones of colour."""

    data: bytes

    @classmethod
    def of(cls, content: bytes) -> "Likeness":
        image, stored_size = decode_with_size(content, _DECODED_PIXELS)
        size = sorted(stored_size, reverse=image.width > image.height)
        small = image.resize((_LIGHT_CELLS,) * 2, Image.Resampling.BILINEAR, reducing_gap=8)
        light, *colours = small.convert("YCbCr").split()
        planes = [light, *(plane.reduce(_LIGHT_CELLS // _COLOUR_CELLS) for plane in colours)]
        return cls(_SIZE.pack(*size) + b"".join(plane.tobytes() for plane in planes))

    @property
    def size(self) -> tuple[int, int]:
        return _SIZE.unpack_from(self.data)

    def matches(self, other: "Likeness") -> bool:
        (short, long), (other_short, other_long) = sorted(self.size), sorted(other.size)
        side = min(short, other_short)
        if abs(np.log(short / long * other_long / other_short)) > _SHAPE_TOLERANCE + 1 / side:
            return False
        mine, theirs = (one._planes(side // _PIXELS_PER_CELL) for one in (self, other))
        views = (
            [np.rot90(plane.T if mirrored else plane, turns) for plane in theirs]
            for mirrored in (False, True)
            for turns in range(4)
        )
        agree = partial(_agree, noise=_NOISE / side)
        return any(_same_pattern(mine[0], view[0]) and all(map(agree, mine, view)) for view in views)

    def _planes(self, most_cells: int) -> list[Plane]:
        values = np.frombuffer(self.data, np.uint8, offset=_SIZE.size).astype(np.float32)
        light, colours = np.split(values, [_LIGHT_CELLS**2])
        planes = [light.reshape(_LIGHT_CELLS, -1), *colours.reshape(2, _COLOUR_CELLS, -1)]
        return [_coarsened(plane, most_cells) for plane in planes]


def _coarsened(plane: Plane, most_cells: int) -> Plane:
    while len(plane) > max(most_cells, _FEWEST_CELLS):
        plane = plane.reshape(len(plane) // 2, 2, -1, 2).mean(axis=(1, 3))
    return plane


def _same_pattern(first: Plane, second: Plane) -> bool:
    """Two dark or pale pictures can be within the tolerance everywhere, and still have nothing in common."""
    return bool((first - second).std() <= first.std() / 2 + 0.5)


def _agree(first: Plane, second: Plane, noise: float) -> bool:
    contrast = np.ptp(sliding_window_view(np.pad(first, 1, "edge"), (3, 3)), axis=(2, 3))
    return bool((np.abs(first - second) <= _TOLERANCE + noise + _TOLERANCE_PER_CONTRAST * contrast).all())
