"""Pointing at a place in a picture: an outline around it, and its enlargement."""

from collections.abc import Sequence
from typing import NamedTuple

from PIL import Image, ImageDraw, ImageOps

from privlabel.core.boxes import Box
from privlabel.pictures.covering import painted

FOUND_COLOUR, OWN_COLOUR = (255, 176, 0), (60, 180, 255)
_BACKGROUND = (58, 61, 68)
_MARGIN, _LEAST_VIEW = 0.2, 48
"""An enlargement adds this share of the box's shorter side all round, and shows at least so many of the pixels."""
_MOST_LOADED, _LEAST_DRAWN = 4000, 1024
_STRIP = 0.4
"""Of the picture's longer side."""


class Outline(NamedTuple):
    box: Box
    is_own: bool = False
    is_filled: bool = False
    """Painted over as a redaction would do it, in place of a line."""


def pixels_to_load(boxes: Sequence[Box], side: float) -> int:
    """How large the picture must be for sharp enlargements of this size."""
    least = min(max(box.right - box.left, box.bottom - box.top, 1e-6) for box in boxes)
    return round(min(side / least, _MOST_LOADED))


def outlined(image: Image.Image, outlines: Sequence[Outline], side: int) -> Image.Image:
    """At this size, even if the picture is smaller, so that the lines are thin. They stay clear of their boxes."""
    image = _fitted(image, (side, side))
    draw, line = ImageDraw.Draw(image), max(3, round(side / 200))
    painted(image, [one.box for one in outlines if one.is_filled])
    for box, is_own, _ in (one for one in outlines if not one.is_filled):
        # The dark edge sets the line off from any colour.
        for colour, edge in (((0, 0, 0), 1), (OWN_COLOUR if is_own else FOUND_COLOUR, 0)):
            left, top, right, bottom = _in_pixels(box, image, line + line // 2 + 1 + edge)
            draw.rectangle((left, top, right - 1, bottom - 1), outline=colour, width=line + 2 * edge)
    return image


def enlarged(image: Image.Image, box: Box, size: tuple[int, int]) -> Image.Image:
    """The box and its surroundings, fitted into this size. Nothing is drawn on it, so it shows what a line covers."""
    left, top, right, bottom = _in_pixels(box, image)
    shorter = min(right - left, bottom - top)
    margin = round(max(_MARGIN * shorter, (_LEAST_VIEW - shorter) / 2))
    return _fitted(image.crop(_in_pixels(box, image, margin)), size)


def with_enlargement(image: Image.Image, box: Box, most: int) -> Image.Image:
    """The outlined picture, at most so large, with the enlargement below it, or beside it where it is not wide."""
    side = min(most, max(_LEAST_DRAWN, *image.size))
    photo, strip, gap = outlined(image, [Outline(box)], side), round(_STRIP * side), side // 100
    is_wide = photo.width > 1.2 * photo.height
    corner, room = ((0, photo.height), (side, strip)) if is_wide else ((photo.width, 0), (strip, photo.height))
    sheet = Image.new("RGB", (corner[0] + room[0], corner[1] + room[1]), _BACKGROUND)
    part = enlarged(image, box, (room[0] - 2 * gap, room[1] - 2 * gap))
    part = ImageOps.expand(part, gap // 3, FOUND_COLOUR)
    sheet.paste(photo)
    sheet.paste(part, (corner[0] + (room[0] - part.width) // 2, corner[1] + (room[1] - part.height) // 2))
    return sheet


def pixels_for_both(box: Box, most: int) -> int:
    """To load for `with_enlargement`."""
    return max(most, pixels_to_load([box], _STRIP * most))


def _fitted(image: Image.Image, size: tuple[int, int]) -> Image.Image:
    scale = min(size[0] / image.width, size[1] / image.height)
    width, height = (max(1, round(side * scale)) for side in image.size)
    return image.resize((width, height), Image.Resampling.LANCZOS, reducing_gap=3)


def _in_pixels(box: Box, image: Image.Image, margin: int = 0) -> tuple[int, int, int, int]:
    """Within the picture, and never empty."""

    def span(start: float, end: float, length: int) -> tuple[int, int]:
        first = min(max(0, round(start * length) - margin), length - 1)
        return first, min(max(first + 1, round(end * length) + margin), length)

    (left, right), (top, bottom) = span(box.left, box.right, image.width), span(box.top, box.bottom, image.height)
    return left, top, right, bottom
