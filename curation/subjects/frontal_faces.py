"""Where the faces in a photo are, by the cascade that scikit-image carries.

On its own the cascade sees faces in most patterned clothes, and its boxes vary by a third. So each place that it
proposes is shown to it again, tilted, mirrored and at many sizes. A face passes in many of those views and a pattern
in few, and their mean is a steady box.
"""

import math
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

SEARCH_SIDE = 720
"""A photo whose shorter side has this many pixels shows all that can be found."""
_WINDOW, _VIEW = 24, 36
_SMALLEST_PIXELS, _SMALLEST_SHARE = 18, 1 / 30
_TILTS, _ZOOMS = (-14, 0, 14), 1.09 ** np.arange(-4, 5)
_WORTH_A_LOOK, _POSSIBLE, _SURE = 6, 36, 60
"""In windows that pass."""
_LARGE, _SKIN, _GREY = 0.15, 12, 6

Windows = NDArray[np.float64]
"""A row for each: its centre's x and y, and its side."""


@dataclass(frozen=True)
class Face:
    """A square from the forehead to the chin: its centre and side, in shares of the photo's shorter side."""

    x: float
    y: float
    side: float
    support: float
    """The windows that passed, weighted by how likely a face is there."""

    @property
    def is_sure(self) -> bool:
        return self.support >= _SURE


@cache
def cascade() -> Any:
    from skimage import data, feature

    return feature.Cascade(data.lbp_frontal_face_cascade_filename())


def find_faces(photo: Image.Image) -> list[Face]:
    """From left to right, with those that are only possible."""
    grey, unit = photo.convert("L"), min(photo.size)
    pixels, proposed, found = np.asarray(grey), _proposals(grey), []
    while len(proposed):
        distances = np.linalg.norm(proposed[:, None, :2] - proposed[:, :2], axis=-1)
        near = (distances < 0.3 * proposed[:, 2]) & (abs(np.log(proposed[:, None, 2] / proposed[:, 2])) < 0.4)
        densest = near[:, near.sum(axis=0).argmax()]
        passed, proposed = proposed[densest], proposed[~densest]
        for _ in range(2):  # The second look is better centred.
            if len(passed := _look_again(pixels, *passed.mean(axis=0))) < _WORTH_A_LOOK:
                break
        else:
            x, y, side = passed.mean(axis=0).tolist()
            if (support := len(passed) * _weight(photo, x, y, side)) >= _POSSIBLE:
                found.append(Face(round(x / unit, 4), round(y / unit, 4), round(side / unit, 4), support))
    faces: list[Face] = []
    for face in sorted(found, key=lambda face: -face.support):
        if all(math.hypot(face.x - one.x, face.y - one.y) > 0.55 * max(face.side, one.side) for one in faces):
            faces.append(face)
    return sorted(faces, key=lambda face: face.x)


def _weight(photo: Image.Image, x: float, y: float, side: float) -> float:
    """Large windows are few, so few pass by chance. Skin of any shade is more red than blue, if not all is grey."""

    def redness(box: tuple[float, float, float, float] | None) -> NDArray[np.float64]:
        colours = np.asarray(photo.crop(box).resize((16, 16), Image.Resampling.BOX).convert("YCbCr"), np.float64)
        return colours[..., 2] - colours[..., 1]

    middle = redness((x - side / 4, y - side / 4, x + side / 4, y + side / 4))
    is_cold = np.median(middle) < _SKIN and np.ptp(redness(None)) > _GREY
    return min(max(side / min(photo.size) / _LARGE, 1), 3) / (3 if is_cold else 1)


def _passing(pixels: NDArray[np.uint8], step: int = 1) -> NDArray[np.float64]:
    """The centres of the windows that pass, ungrouped. At its own size only, as the cascade scales coarsely."""
    found = cascade().detect_multi_scale(pixels, 2, step, (_WINDOW,) * 2, (_WINDOW + 1,) * 2, 0, 2)
    return np.array([(one["c"], one["r"]) for one in found], np.float64).reshape(-1, 2) + _WINDOW / 2


def _proposals(grey: Image.Image) -> Windows:
    side, rows = max(_SMALLEST_PIXELS, _SMALLEST_SHARE * min(grey.size)), []
    margin = _WINDOW // 4  # For a face at the edge.
    while side < 1.1 * min(grey.size):
        width, height = (round(length * _WINDOW / side) for length in grey.size)
        small = np.pad(np.asarray(grey.resize((width, height), Image.Resampling.BILINEAR)), margin, "edge")
        centres = _passing(small, 2 if min(width, height) > 4 * _WINDOW else 1) - margin
        rows += [(x * grey.width / width, y * grey.height / height, side) for x, y in centres]
        side *= 1.1
    return np.array(rows).reshape(-1, 3)


def _look_again(pixels: NDArray[np.uint8], x: float, y: float, side: float) -> Windows:
    offsets, middle = np.arange(round(3 * side)) - round(3 * side) // 2, 2 * _VIEW
    rows, columns = (round(y) + offsets).clip(0, len(pixels) - 1), (round(x) + offsets).clip(0, pixels.shape[1] - 1)
    around = Image.fromarray(pixels[np.ix_(rows, columns)]).resize((2 * middle,) * 2, Image.Resampling.BILINEAR)
    passed = []
    for tilt in _TILTS:
        tilted = around.rotate(tilt, Image.Resampling.BILINEAR)
        cos, sin = math.cos(math.radians(tilt)), math.sin(math.radians(tilt))
        for zoom in _ZOOMS:
            near, far = middle - _VIEW * zoom, middle + _VIEW * zoom
            view = np.asarray(tilted.resize((_VIEW, _VIEW), Image.Resampling.BILINEAR, (near, near, far, far)))
            for way in (1, -1):
                for u, v in (_passing(view[:, ::way]) - _VIEW / 2) * (way, 1) * side * zoom / _WINDOW:
                    passed.append((round(x) + cos * u - sin * v, round(y) + sin * u + cos * v, side * zoom))
    return np.array(passed).reshape(-1, 3)
