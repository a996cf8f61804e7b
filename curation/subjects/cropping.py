"""Cutting a photo to a square in which the face has one size and one place."""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw, ImageFilter

from privlabel.curation.subjects.frontal_faces import Face, cascade

FRAME, FACE_FROM_TOP = 1.55, 0.53
"""The crop's side in faces, and where the face's centre is. A synthetic portrait has no more to show."""
_RIM, _FADE, _RIM_BLUR = 0.05, 0.08, 0.035
_SEARCH_SIDE, _SMALLEST_FACE = 480, 24

Box = tuple[float, float, float]
"""A square's left, top and side, in shares of the photo's shorter side."""


def crop(photo: Image.Image, face: Face | None, others: Sequence[Face], size: int) -> Image.Image:
    """Around `face`, or else the largest square. The `others` are blurred."""
    unit = min(photo.size)
    if face:
        box = _frame(face)
        square = _filled_out(photo, box, size)
    else:
        left, top = _largest_square(photo, others)
        box = left / unit, top / unit, 1
        square = photo.crop((left, top, left + unit, top + unit)).resize((size, size), Image.Resampling.LANCZOS)
    steps = (np.arange(size, dtype=np.float32) + 0.5) / size

    def oval(around: Face, width: float, height: float) -> NDArray[np.float64]:
        """1 within these radii, and fading beyond them."""
        x, y = box[0] + steps * box[2] - around.x, box[1] + steps[:, None] * box[2] - around.y
        return np.asarray(np.clip((1.15 - np.hypot(x / width, y / height) / around.side) / 0.15, 0, 1))

    for other in others:
        if not face or is_in_crop(other, face):
            mask = oval(other, 0.6, 0.7) * (1 - oval(face, 0.36, 0.5) if face else 1)
            square = _blur(square, other.side / box[2] / 4, mask)
    if not face:
        return square
    # Every crop gets the same soft rim, so that one which had to be filled in looks like the rest.
    sharp = []
    for start, length in ((box[1], photo.height / unit), (box[0], photo.width / unit)):
        along = start + steps * box[2]
        from_edge = np.minimum(
            np.minimum(steps, 1 - steps) - _RIM, np.minimum(along, length - along) / box[2] + _FADE / 2
        )
        sharp.append(np.clip(from_edge / _FADE, 0, 1))
    return _blur(square, _RIM_BLUR, 1 - np.outer(*sharp))


def is_in_crop(other: Face, face: Face) -> bool:
    left, top, side = _frame(face)
    return max(abs(other.x - left - side / 2), abs(other.y - top - side / 2)) < (side + other.side) / 2


def numbered(photo: Image.Image, faces: Sequence[Face]) -> Image.Image:
    marked, unit, letter = photo.copy(), min(photo.size), max(12, max(photo.size) // 20)
    draw = ImageDraw.Draw(marked)
    for number, face in enumerate(faces, 1):
        x, y, half = face.x * unit, face.y * unit, face.side * unit / 2
        draw.rectangle((x - half, y - half, x + half, y + half), outline="yellow", width=letter // 10)
        below = x, min(y + half, photo.height - 1.2 * letter)
        draw.text(below, str(number), "yellow", anchor="ma", font_size=letter, stroke_width=2, stroke_fill="black")
    return marked


def _frame(face: Face) -> Box:
    side = FRAME * face.side
    return face.x - side / 2, face.y - side * FACE_FROM_TOP, side


def _filled_out(photo: Image.Image, box: Box, size: int) -> Image.Image:
    """Beyond the photo its edge goes on. A bar would stand out, and a mirror image would repeat faces."""
    left, top, side = (length * min(photo.size) for length in box)
    x, y, reach = math.floor(left), math.floor(top), math.ceil(side) + 1
    within = photo.crop((max(x, 0), max(y, 0), min(x + reach, photo.width), min(y + reach, photo.height)))
    rows, columns = ((max(-at, 0), max(at + reach - end, 0)) for at, end in ((y, photo.height), (x, photo.width)))
    filled = Image.fromarray(np.pad(np.asarray(within), (rows, columns, (0, 0)), "edge"))
    return filled.resize((size, size), Image.Resampling.LANCZOS, (left - x, top - y, left - x + side, top - y + side))


def _blur(square: Image.Image, radius: float, mask: NDArray[np.float64]) -> Image.Image:
    blurred = square.filter(ImageFilter.GaussianBlur(radius * square.width))
    return Image.composite(blurred, square, Image.fromarray((255 * mask).round().astype(np.uint8)))


def _largest_square(photo: Image.Image, others: Sequence[Face]) -> tuple[int, int]:
    """Its corner. It keeps away from the `others`. Without any, what is most like a face places it, or else detail."""
    side, wide = min(photo.size), photo.width > photo.height
    slack = max(photo.size) - side
    if slack <= 0.02 * side:
        start = slack / 2
    elif others:
        places = np.array([face.x if wide else face.y for face in others]) * side
        start = min((slack / 2, 0, slack), key=lambda at: int(((at < places) & (places < at + side)).sum()))
    else:
        scale = min(1.0, _SEARCH_SIDE / side)
        grey = photo.convert("L").resize((round(photo.width * scale), round(photo.height * scale)))
        if (face := _largest_face(grey)) is None:
            start = _where_detail_is(grey) / scale
        else:
            start = face[0] / scale - side / 2 if wide else face[1] / scale - side * 0.4
    edge = round(min(max(start, 0), slack))
    return (edge, 0) if wide else (0, edge)


def _largest_face(grey: Image.Image) -> tuple[float, float] | None:
    """Its centre. A lenient search also sees faces in patterned clothes, so of its finds the highest is taken."""
    largest = (min(grey.size),) * 2
    for overlaps, rank in ((12, lambda face: -face["width"]), (4, lambda face: face["r"])):
        faces = cascade().detect_multi_scale(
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
