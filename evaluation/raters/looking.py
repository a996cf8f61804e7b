"""From a detector's many boxes to the few that are kept, with a closer look where that pays."""

from collections.abc import Sequence

import numpy as np
from PIL import Image
from scipy.special import expit, logit

from privlabel.core.boxes import Box, areas, overlap, shared_area
from privlabel.core.ratings.arrays import Floats
from privlabel.models.protocol import Detector, Proposals

Thing = Sequence[str]
"""The phrases of which any will do."""
Finds = list[list[tuple[float, Box]]]
"""For each thing, its boxes with their scores, the best first."""

_WORTH_KEEPING, _MOST_BOXES = logit(0.03), 100
_SAME_OBJECT, _PART_OF_IT = 0.4, 0.85


def find_things(detector: Detector, images: Sequence[Image.Image], things: Sequence[Thing]) -> list[Finds | None]:
    """Every thing gets its likeliest box, however unlikely. None for an image on which the detector computes NaN."""
    phrases = list(dict.fromkeys(phrase for thing in things for phrase in thing))
    position = {phrase: column for column, phrase in enumerate(phrases)}
    columns = [[position[phrase] for phrase in thing] for thing in things]
    return [
        [_best_boxes(own.logits[:, thing].max(axis=1), own.boxes) for thing in columns] if _is_finite(own) else None
        for own in detector.propose(images, phrases)
    ]


def _is_finite(proposals: Proposals) -> bool:
    return bool(np.isfinite(proposals.logits).all() and np.isfinite(proposals.boxes).all())


def _best_boxes(logits: Floats, boxes: Floats) -> list[tuple[float, Box]]:
    """One for each object."""
    best = logits.argmax()
    waiting = np.flatnonzero(logits >= min(_WORTH_KEEPING, logits[best]))
    waiting, kept = waiting[np.argsort(-logits[waiting], kind="stable")], []
    while waiting.size and len(kept) < _MOST_BOXES:
        first, others = waiting[0], waiting[1:]
        kept.append((float(expit(logits[first])), Box(*boxes[first].round(4).tolist())))
        is_part = shared_area(boxes[first], boxes[others]) > _PART_OF_IT * areas(boxes[others])
        waiting = others[(overlap(boxes[first], boxes[others]) < _SAME_OBJECT) & ~is_part]
        waiting = waiting[logits[waiting] >= _WORTH_KEEPING]
    return kept
