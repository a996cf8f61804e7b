"""Comparing pictures by a sketch, which outlives the file that it was made from."""

import struct
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import product

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray
from PIL import Image

from privlabel.pictures.loader import decode_with_size

_LIGHT_CELLS, _COLOUR_CELLS, _OUTLINE_CELLS = 64, 8, 16
_DECODED_PIXELS = 512
_SIZE = struct.Struct("<II")
# In a small image JPEG's noise does not average out, so it gets fewer cells, and _NOISE / side more tolerance.
_PIXELS_PER_CELL, _FEWEST_CELLS, _NOISE = 8, 8, 300
# In levels out of 255. Resampling shifts edges a little, so a resized picture may differ more where there is contrast.
_TOLERANCE, _COLOUR_TOLERANCE = 4, 6
_PER_CONTRAST, _PER_CONTRAST_IF_RESIZED = 0.03, 0.1
_SPANS = ((0, 1), (0.03, 0.97), (0.06, 0.94), (0.1, 0.9), (0.08, 1), (0, 0.92))
"""What a crop may have left of a side."""
SAME_OUTLINE, EDITED_OUTLINE = 0.99, 0.95
"""The least correlation of the outlines of a resized copy, and of a cropped or grey one."""
_NEAR_OUTLINE = 0.7

Plane = NDArray[np.float32]


@dataclass(frozen=True)
class Likeness:
    """Four kilobytes: the upright size, a grid of brightness and two coarser ones of colour."""

    data: bytes

    @classmethod
    def of(cls, content: bytes) -> "Likeness":
        image, stored_size = decode_with_size(content, _DECODED_PIXELS)
        size = sorted(stored_size, reverse=image.width > image.height)
        small = image.resize((_LIGHT_CELLS,) * 2, Image.Resampling.BILINEAR)
        light, *colours = small.convert("YCbCr").split()
        planes = [light, *(plane.reduce(_LIGHT_CELLS // _COLOUR_CELLS) for plane in colours)]
        return cls(_SIZE.pack(*size) + b"".join(plane.tobytes() for plane in planes))

    @property
    def size(self) -> tuple[int, int]:
        return _SIZE.unpack_from(self.data)

    def matches(self, other: "Likeness") -> bool:
        """Whether they show the same picture, which saving again, resizing and turning keep.

        A crop, a black bar or a new colour can change what its labels should be, and so make another.
        """
        side = min(*self.size, *other.size)
        mine, theirs = (one._planes(side // _PIXELS_PER_CELL) for one in (self, other))
        tolerances = np.add([_TOLERANCE, _COLOUR_TOLERANCE, _COLOUR_TOLERANCE], _NOISE / side)
        agree = partial(_agree, per_contrast=_PER_CONTRAST if self.size == other.size else _PER_CONTRAST_IF_RESIZED)
        views = zip(*map(_turns, theirs), strict=True)
        return any(_same_pattern(mine[0], view[0]) and all(map(agree, mine, view, tolerances)) for view in views)

    def outline(self, rows: tuple[float, float] = (0, 1), columns: tuple[float, float] = (0, 1)) -> Plane:
        """A part in grey, coarse, flat and scaled so that a dot product is a correlation. Zeros if it is blank."""
        light = Image.frombytes("L", (_LIGHT_CELLS,) * 2, self.data[_SIZE.size :])
        left, top, right, bottom = np.multiply([columns[0], rows[0], columns[1], rows[1]], _LIGHT_CELLS).tolist()
        small = light.resize((_OUTLINE_CELLS,) * 2, Image.Resampling.BOX, (left, top, right, bottom))
        values = np.asarray(small, np.float32).ravel()
        spread = float(values.std())
        return np.asarray((values - values.mean()) / (spread * _OUTLINE_CELLS) if spread >= 1 else 0 * values)

    def _planes(self, most_cells: int) -> list[Plane]:
        values = np.frombuffer(self.data, np.uint8, offset=_SIZE.size).astype(np.float32)
        light, colours = np.split(values, [_LIGHT_CELLS**2])
        planes = [light.reshape(_LIGHT_CELLS, -1), *colours.reshape(2, _COLOUR_CELLS, -1)]
        return [_coarsened(plane, most_cells) for plane in planes]


def outlines(sketches: Sequence[Likeness]) -> Plane:
    """(sketches, cells)."""
    return np.array([sketch.outline() for sketch in sketches], np.float32).reshape(-1, _OUTLINE_CELLS**2)


def find_edited(originals: Sequence[Likeness], others: Sequence[Likeness]) -> dict[int, int]:
    """For each of the others that seems an original resized, turned, recoloured or lightly cropped, which original.

    It errs toward a match, as filled-in copies of one form have one outline.
    """
    found: dict[int, int] = {}
    whole = outlines(others)
    for number, original in enumerate(originals):
        parts = [original.outline(*spans).reshape(_OUTLINE_CELLS, -1) for spans in product(_SPANS, repeat=2)]
        views = np.array([view.ravel() for part in parts for view in _turns(part)])
        fits = (whole @ views.T).max(axis=1, initial=0)
        # The original can be the cropped one, which is worth trying only on those that come near.
        for other in np.flatnonzero((fits > _NEAR_OUTLINE) & (fits < EDITED_OUTLINE)).tolist():
            theirs = np.array([others[other].outline(*spans) for spans in product(_SPANS, repeat=2)])
            fits[other] = (theirs @ views[:8].T).max()
        found = dict.fromkeys(np.flatnonzero(fits >= EDITED_OUTLINE).tolist(), number) | found
    return found


def _turns(plane: Plane) -> Iterator[Plane]:
    return (np.rot90(side, turns) for side in (plane, plane.T) for turns in range(4))


def _coarsened(plane: Plane, most_cells: int) -> Plane:
    while len(plane) > max(most_cells, _FEWEST_CELLS):
        plane = plane.reshape(len(plane) // 2, 2, -1, 2).mean(axis=(1, 3))
    return plane


def _same_pattern(first: Plane, second: Plane) -> bool:
    """Two dark or pale pictures can be within the tolerance everywhere, and still have nothing in common."""
    return bool((first - second).std() <= first.std() / 2 + 0.5)


def _agree(first: Plane, second: Plane, tolerance: float, per_contrast: float) -> bool:
    contrast = np.ptp(sliding_window_view(np.pad(first, 1, "edge"), (3, 3)), axis=(2, 3))
    return bool((np.abs(first - second) <= tolerance + per_contrast * contrast).all())
