"""Cutting a photo to a square that keeps the face."""

from functools import cache
from typing import Any

import numpy as np
from PIL import Image, ImageFilter

_SEARCH_SIDE, _SMALLEST_FACE = 480, 24
_FACE_FROM_TOP = 0.4


def square_around_face(image: Image.Image) -> tuple[Image.Image, bool]:
    """The largest square, and whether a face placed it. If none is found, the picture's detail does."""
    side, wide = min(image.size), image.width > image.height
    slack = max(image.size) - side
    if slack <= 0.02 * side:
        start, found = slack / 2, True
    else:
        scale = min(1.0, _SEARCH_SIDE / side)
        grey = image.convert("L").resize((round(image.width * scale), round(image.height * scale)))
        face = _largest_face(grey)
        found = face is not None
        if face is None:
            start = _where_detail_is(grey) / scale
        else:
            start = face[0] / scale - side / 2 if wide else face[1] / scale - side * _FACE_FROM_TOP
    edge = round(min(max(start, 0), slack))
    return image.crop((edge, 0, edge + side, side) if wide else (0, edge, side, edge + side)), found


@cache
def _detector() -> Any:
    from skimage import data, feature

    return feature.Cascade(data.lbp_frontal_face_cascade_filename())


def _largest_face(grey: Image.Image) -> tuple[float, float] | None:
    """Its centre. A lenient search also sees faces in patterned clothes, so of its finds the highest is taken."""
    largest = (min(grey.size),) * 2
    for overlaps, rank in ((12, lambda face: -face["width"]), (4, lambda face: face["r"])):
        faces = _detector().detect_multi_scale(
            np.asarray(grey), 1.15, 1, (_SMALLEST_FACE,) * 2, largest, min_neighbor_number=overlaps
        )
        if faces:
            face = min(faces, key=rank)
            return face["c"] + face["width"] / 2, face["r"] + face["height"] / 2
    return None


def _where_detail_is(grey: Image.Image) -> int:
    """Where the square starts: around the middle of a wide picture's edges, and above the top of a tall one's."""
    edges = np.asarray(grey.filter(ImageFilter.FIND_EDGES), np.float64)[1:-1, 1:-1] ** 2
    along = edges.sum(axis=0 if grey.width > grey.height else 1).cumsum()
    share, lead = (0.5, 0.5) if grey.width > grey.height else (0.02, 0.15)
    return int(np.searchsorted(along, share * along[-1]) - lead * min(grey.size))
