"""Telling the entries of a form from marks on a copy. Both are ink that one of two aligned pictures lacks."""

import math
from collections.abc import Sequence
from enum import Enum, auto
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from privlabel.pictures.overlay import Area, Overlay, grown

_GROUND_WINDOW, _LINE_CELLS = 21, 9
# Levels are out of 255.
_SAME_GROUND, _HIGHLIGHTED_GROUND = 20, 40
_INK, _INK_ON_A_PHOTO, _COLOURED = 14, 36, 22
_STRAIGHT_PIXELS, _LINE_PIXELS = 27, 48
_LINE_HEIGHT, _WORD_GAP = 0.06, 0.012
"""Shares of the longer side."""


class Writing(Enum):
    NONE = auto()
    """What differs is a box, an arrow, a bar, a blur or a note of its own."""
    RUNS_ON = auto()
    """One has more, which may go on from a line that both have."""
    DIFFERS = auto()
    """Each has some that the other lacks."""


def compare_writing(overlay: Overlay) -> Writing:
    """For one with differences."""
    # The median is slow, and only the part with the differences needs it.
    left, top, width, height = cv2.boundingRect(grown(overlay.differences, _GROUND_WINDOW).astype(np.uint8))
    part, side = np.s_[top : top + height, left : left + width], max(overlay.overlap.shape)
    lights, differences = [light[part] for light in overlay.light], overlay.differences[part]
    grounds = [cv2.medianBlur(light.clip(0, 255).astype(np.uint8), _GROUND_WINDOW) for light in lights]
    signed = [light - ground for light, ground in zip(lights, grounds, strict=True)]
    inks, is_coloured = [np.abs(ink) for ink in signed], overlay.colour_gap(1.5)[part] > _COLOURED
    is_covered = cv2.absdiff(grounds[0], grounds[1]) > np.where(is_coloured, _HIGHLIGHTED_GROUND, _SAME_GROUND)
    uncovered = differences & ~grown(is_covered, 5)
    if overlay.of_sketch:
        return _in_a_sketch(inks, uncovered & ~grown(is_coloured, 8), differences) if overlay.is_paper else Writing.NONE

    least = _INK if overlay.is_paper else _INK_ON_A_PHOTO
    bare = [cv2.blur((ink < least / 2).astype(np.float32), (_GROUND_WINDOW,) * 2) for ink in inks]
    free = uncovered & (np.minimum(bare[0], bare[1]) > (0.25 if overlay.is_paper else 0.5)) & ~_smudged(signed)
    own = [differences & (ink > least) & (ink > 2.2 * other) for ink, other in (inks, inks[::-1])]
    line = max(_LINE_PIXELS, _LINE_HEIGHT * side)
    unmarked = differences & ~grown(_marks_in(own[0], line) | _marks_in(own[1], line), 3)
    free = _outside_patches(free & unmarked, unmarked, line)
    own = [one & free for one in own]
    fewer, more = sorted(int(one.sum()) for one in own)
    if fewer and np.ptp(np.log([np.quantile(ink[one], 0.9) for ink, one in zip(inks, own, strict=True)])) > math.log(2):
        fewer = 0  # What is left of text that was blurred, or the edge of a mark.
    if not overlay.is_paper:  # Texture can pass for a few strokes.
        return Writing.DIFFERS if (own[0] & grown(own[1], 10)).sum() > 12 and fewer > more / 5 else Writing.NONE
    if fewer > max(2, more / 40):
        return Writing.DIFFERS
    added = (own[0] | own[1]) & ~is_coloured
    shared = (np.minimum(inks[0], inks[1]) > least).astype(np.uint8)
    beside = cv2.dilate(shared, np.ones((3, 2 * round(_WORD_GAP * side) + 1), np.uint8)).astype(bool)
    is_speck = differences.sum() < _GROUND_WINDOW**2 and not is_coloured.any()
    return Writing.RUNS_ON if is_speck or (added & beside).sum() > 2 else Writing.NONE


def _in_a_sketch(inks: Sequence[NDArray[Any]], free: Area, differences: Area) -> Writing:
    """It shows no strokes, only cells with more ink and cells with less."""
    if 2 * free.sum() <= differences.sum():
        return Writing.NONE
    surplus = (inks[0] - inks[1])[free]
    fewer, more = sorted(float(side.clip(0).sum()) for side in (surplus, -surplus))
    is_in_lines = _shapes(free, 1)[1][1:].min(axis=1).max() <= _LINE_CELLS
    return Writing.DIFFERS if fewer > more / 8 and len(surplus) > 3 and is_in_lines else Writing.RUNS_ON


def _marks_in(ink: Area, line: float) -> Area:
    """Long straight strokes, and sparse shapes that are higher and wider than a line."""
    shapes, sizes, areas = _shapes(ink, 3)
    marks = ink & ((sizes.min(axis=1) > line) & (areas < 0.4 * sizes.prod(axis=1)))[shapes]
    for stroke in ((1, _STRAIGHT_PIXELS), (_STRAIGHT_PIXELS, 1)):
        marks |= cv2.morphologyEx(ink.astype(np.uint8), cv2.MORPH_OPEN, np.ones(stroke, np.uint8)).astype(bool)
    return np.asarray(marks)


def _outside_patches(free: Area, differences: Area, line: float) -> Area:
    """A large patch that is mostly covered or blurred leaves a few strokes free, which are no writing."""
    shapes, sizes, _ = _shapes(differences, 3)
    left, whole = (np.bincount(shapes[area], minlength=len(sizes)) for area in (free, differences))
    return np.asarray(free & ((left > whole / 2) | (sizes.min(axis=1) < line))[shapes])


def _shapes(area: Area, reach: int) -> tuple[NDArray[np.int32], NDArray[Any], NDArray[Any]]:
    """Each pixel's shape, and each shape's width and height, and its area. The first is the background."""
    _, shapes, boxes, _ = cv2.connectedComponentsWithStats(grown(area, reach).astype(np.uint8))
    return np.asarray(shapes, np.int32), boxes[:, 2:4], boxes[:, cv2.CC_STAT_AREA]


def _smudged(inks: Sequence[NDArray[Any]]) -> Area:
    """Where one has about as much ink as the other, without its strokes, as after blurring or pixelation."""
    amounts = [cv2.blur(np.abs(ink), (11, 11)) + 0.5 for ink in inks]
    strokes = [cv2.blur(np.abs(cv2.Laplacian(ink, -1)), (11, 11)) + 0.1 for ink in inks]
    crispness = np.abs(np.log(strokes[0] * amounts[1] / (strokes[1] * amounts[0])))
    has_both = (np.abs(np.log(amounts[0] / amounts[1])) < math.log(4)) & (np.minimum(amounts[0], amounts[1]) > 3)
    return grown((crispness > math.log(2)) & has_both, 5)
