"""From a detector's many boxes to the few that are kept, with a closer look where that pays."""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from PIL import Image
from scipy.special import expit, logit

from privlabel.core.boxes import Box, areas, overlap, shared_area
from privlabel.core.ratings.arrays import Floats, Mask
from privlabel.evaluation.scoring.phrases import BEARERS, Bearer
from privlabel.models.protocol import Detector, Prepared, Proposals, picture_of

Thing = Sequence[str]
"""The phrases of which any will do."""
Finds = list[list[tuple[float, Box]]]
"""For each thing, its boxes with their scores, the best first."""

_WORTH_KEEPING, _MOST_BOXES = logit(0.03), 100
_SAME_OBJECT, _PART_OF_IT = 0.4, 0.85
_DETAIL = 0.25
"""Of a closer look, against the whole picture's: 384 pixels for OWL-ViT."""
_PIXELS_PER_LOOK, _MOST_LOOKS = 200_000, 12


class Effort(NamedTuple):
    """Which people and vehicles get a closer look. A window's side is a share of the picture's."""

    least_score: float
    fewest_pixels: int
    narrowest: float
    """In a crowd, one such window takes in several people."""
    widest: float
    """A wider one would enlarge too little."""
    fewest_looks: int


QUICK, THOROUGH = Effort(0.06, 32, 0, 0.35, 3), Effort(0.03, 0, 0.2, 0.5, _MOST_LOOKS)


def find_things(
    detector: Detector, shown: Sequence[Image.Image | Prepared], things: Sequence[Thing], effort: Effort = QUICK
) -> list[Finds | None]:
    """Every thing gets its likeliest box, however unlikely. None for an image on which the detector computes NaN."""
    wanted = dict.fromkeys(phrase for thing in things for phrase in thing)
    bearers = [bearer for bearer in BEARERS if wanted.keys() & bearer.parts]
    phrases = list(wanted | dict.fromkeys(phrase for bearer in bearers for phrase in bearer.phrases))
    column = {phrase: position for position, phrase in enumerate(phrases)}
    wholes, images = detector.propose(shown, phrases), list(map(picture_of, shown))
    looks = [
        (number, *look)
        for number, (image, whole) in enumerate(zip(images, wholes, strict=True))
        if _is_finite(whole)
        for look in _closer_looks(image, whole, bearers, column, effort)
    ]
    crops = [images[number].crop(window) for number, _, window in looks]
    for (number, bearer, window), part in zip(looks, detector.propose(crops, phrases, _DETAIL), strict=True):
        if _is_finite(part):
            is_sought = np.isin(phrases, bearer.parts)
            wholes[number] = _joined(wholes[number], part, np.divide(window, images[number].size * 2), is_sought)
    return [
        [_best_boxes(own, [column[phrase] for phrase in thing]) for thing in things] if _is_finite(own) else None
        for own in wholes
    ]


def _closer_looks(
    image: Image.Image, whole: Proposals, bearers: Sequence[Bearer], column: Mapping[str, int], effort: Effort
) -> list[tuple[Bearer, tuple[int, int, int, int]]]:
    """Squares of pixels around the surest of the people and vehicles that are too small to show a face or a plate."""
    looks: list[tuple[Bearer, Floats]] = []
    whole_side = math.sqrt(math.prod(image.size))
    found = [(*one, bearer) for bearer in bearers for one in _best_boxes(whole, [column[p] for p in bearer.phrases])]
    for score, box, bearer in sorted(found, key=lambda one: -one[0]):
        left, top, right, bottom = np.multiply(box, image.size * 2)
        bottom = top + bearer.upper_share * (bottom - top)
        side = 1.3 * max(right - left, bottom - top)
        if score < effort.least_score or not effort.fewest_pixels <= side <= effort.widest * whole_side:
            continue
        part, side = np.array([left, top, right, bottom]), min(max(side, effort.narrowest * whole_side, 1), *image.size)
        if not any(other is bearer and shared_area(part, own) > _PART_OF_IT * areas(part) for other, own in looks):
            corner = ((part[:2] + part[2:] - side) / 2).clip(0, np.subtract(image.size, side))
            looks.append((bearer, np.tile(corner.round(), 2) + np.array([0, 0, 1, 1]) * int(side)))
    most = min(max(math.prod(image.size) // _PIXELS_PER_LOOK, effort.fewest_looks), _MOST_LOOKS)
    return [(bearer, tuple(window.astype(int).tolist())) for bearer, window in looks[:most]]


def _joined(whole: Proposals, part: Proposals, window: Floats, is_sought: Mask) -> Proposals:
    """A closer look counts only for what it was taken for. Anything else would have had more chances to seem there."""
    boxes = np.tile(window[:2], 2) + part.boxes * np.tile(window[2:] - window[:2], 2)
    logits = np.where(is_sought, part.logits, np.finfo(np.float32).min)
    return Proposals(np.vstack([whole.logits, logits]), np.vstack([whole.boxes, boxes]))


def _is_finite(proposals: Proposals) -> bool:
    return bool(np.isfinite(proposals.logits).all() and np.isfinite(proposals.boxes).all())


def _best_boxes(proposals: Proposals, columns: Sequence[int]) -> list[tuple[float, Box]]:
    """One for each object that any of these phrases fits."""
    logits, boxes = proposals.logits[:, columns].max(axis=1), proposals.boxes
    best = logits.argmax()
    waiting = np.flatnonzero(logits >= min(_WORTH_KEEPING, logits[best]))
    waiting, kept = waiting[np.argsort(-logits[waiting], kind="stable")], list[tuple[float, Box]]()
    while waiting.size and len(kept) < _MOST_BOXES:
        first, others = waiting[0], waiting[1:]
        kept.append((float(expit(logits[first])), Box(*boxes[first].round(4).tolist())))
        is_part = shared_area(boxes[first], boxes[others]) > _PART_OF_IT * areas(boxes[others])
        waiting = others[(overlap(boxes[first], boxes[others]) < _SAME_OBJECT) & ~is_part]
        waiting = waiting[logits[waiting] >= _WORTH_KEEPING]
    return kept
