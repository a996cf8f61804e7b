"""An image's perceptual hashes. pHash survives re-encoding and resizing; the other edits get hashes of their own."""

from dataclasses import dataclass

import imagehash
import numpy as np
from numpy.typing import NDArray
from PIL import Image

from privlabel.pictures.loader import decode_with_size

Box = tuple[float, float, float, float]
"""Left, top, right and bottom, as fractions of the image."""

WHOLE: Box = (0, 0, 1, 1)
TURNS = (None, *Image.Transpose)
CROPS: tuple[Box, ...] = (
    WHOLE,
    *((margin, margin, 1 - margin, 1 - margin) for margin in (0.03, 0.06, 0.10)),
    *((0.07, 0, 1, 1), (0, 0.07, 1, 1), (0, 0, 0.93, 1), (0, 0, 1, 0.93)),
    *((0.07, 0.07, 1, 1), (0, 0.07, 0.93, 1), (0.07, 0, 1, 0.93), (0, 0, 0.93, 0.93)),
)
_HASHED_PIXELS = 96
_BORDER_TOLERANCE = 12
_MIN_CONTRAST = 8
_GREY_TOLERANCE = 6


@dataclass(frozen=True)
class Fingerprint:
    size: tuple[int, int]
    has_colour: bool
    burnt_percent: int
    frames: list[Box]
    """The whole image and, if it has a border, what is inside that. Empty for a blank image."""
    turned: list[list[int]]
    """For each frame, the hash under each of TURNS."""
    cropped: list[list[int]]
    """For each frame, the hash of each of CROPS."""
    fine: int
    """A 256-bit hash, to order the candidates when many look alike."""

    @property
    def picture_pixels(self) -> float:
        left, top, right, bottom = self.frames[-1] if self.frames else WHOLE
        return self.size[0] * self.size[1] * (right - left) * (bottom - top)


def within(outer: Box, inner: Box) -> Box:
    left, top, right, bottom = outer
    width, height = right - left, bottom - top
    return left + inner[0] * width, top + inner[1] * height, left + inner[2] * width, top + inner[3] * height


def in_pixels(box: Box, image: Image.Image) -> Box:
    return within((0, 0, *image.size), box)


def turned(image: Image.Image, turn: Image.Transpose | None) -> Image.Image:
    return image if turn is None else image.transpose(turn)


def fingerprint(data: bytes) -> Fingerprint:
    image, size = decode_with_size(data, at_least=256)
    grey = image.convert("L")
    samples = np.asarray(image.resize((32, 32), Image.Resampling.BOX), np.int16)
    pixels = np.asarray(grey, np.int16)
    frames = list(dict.fromkeys([WHOLE, _inside_border(pixels)])) if np.ptp(pixels) >= _MIN_CONTRAST else []
    smalls = [grey.resize((_HASHED_PIXELS,) * 2, Image.Resampling.LANCZOS, in_pixels(frame, grey)) for frame in frames]
    return Fingerprint(
        size=size,
        has_colour=bool(np.ptp(np.asarray(image.reduce(2)), axis=2).max() > _GREY_TOLERANCE),
        burnt_percent=int(100 * (samples >= 250).mean()),
        frames=frames,
        turned=[[_phash(turned(small, turn)) for turn in TURNS] for small in smalls],
        cropped=[
            [_phash(small.resize((32, 32), Image.Resampling.LANCZOS, in_pixels(crop, small))) for crop in CROPS]
            for small in smalls
        ],
        fine=_phash(grey, 16),
    )


def _phash(image: Image.Image, side: int = 8) -> int:
    return int.from_bytes(np.packbits(imagehash.phash(image, side).hash).tobytes())


def _inside_border(pixels: NDArray[np.int16]) -> Box:
    """Without the rows and columns of one flat colour, where they stand on opposite sides."""
    height, width = pixels.shape
    # JPEG rings near an edge, so a few stray pixels do not end a border.
    stray = np.abs(pixels - pixels[0, 0]) > _BORDER_TOLERANCE
    spans = []
    for shares in (stray.mean(axis=0), stray.mean(axis=1)):
        busy = np.flatnonzero(shares > 0.1)
        framed = len(busy) and busy[0] > 1 and busy[-1] < len(shares) - 2 and busy[-1] - busy[0] > len(shares) / 3
        spans.append((int(busy[0]), int(busy[-1]) + 1) if framed else (0, len(shares)))
    (left, right), (top, bottom) = spans
    return left / width, top / height, right / width, bottom / height
