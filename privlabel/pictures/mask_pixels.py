"""Masks of objects and classes, as PNG files whose pixels are numbers."""

import io

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from privlabel.pictures.loader import open_in_full, upright

Numbers = NDArray[np.int64]
"""(height, width). A colour is one number, with red as its lowest byte, as in COCO's panoptic masks."""
_BYTES = np.array([0, 8, 16])


class MaskFile:
    def __init__(self, data: bytes) -> None:
        with open_in_full(data) as opened:
            self._is_coloured, self._is_deep = len(opened.getbands()) > 1, opened.mode.startswith("I")
            self._palette = opened.getpalette() if opened.mode == "P" else None
            pixels = np.asarray(opened.convert("RGB") if self._is_coloured else opened).astype(np.int64)
        self.numbers: Numbers = (pixels << _BYTES).sum(axis=2) if self._is_coloured else pixels

    def redrawn(self, numbers: Numbers, turn: int, size: tuple[int, int] | None) -> bytes:
        """With these numbers, turned by EXIF's number and resized. It keeps its palette, and loses its metadata."""
        pixels = numbers[..., None] >> _BYTES if self._is_coloured else numbers
        image = Image.fromarray(pixels.astype(np.uint16 if self._is_deep else np.uint8))
        if self._palette:
            image.putpalette(self._palette)
        _fitted(image, turn, size).save(buffer := io.BytesIO(), "PNG", compress_level=3)
        return buffer.getvalue()


def turned_pixels(pixels: NDArray[np.uint8], turn: int, size: tuple[int, int]) -> NDArray[np.uint8]:
    return np.asarray(_fitted(Image.fromarray(pixels), turn, size))


def _fitted(image: Image.Image, turn: int, size: tuple[int, int] | None) -> Image.Image:
    image = upright(image, turn)
    return image.resize(size or image.size, Image.Resampling.NEAREST)
