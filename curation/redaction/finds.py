"""From what the models have found in a photo to what is painted over."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from privlabel.core.boxes import SIDES, Box, Floats, Origin, areas, shared_area
from privlabel.core.ratings.arrays import Positions
from privlabel.core.taxonomy.attributes import DOCUMENTS, FACES, PLATES, SIGNATURE
from privlabel.evaluation.results import SEEN, WORTH_SHOWING, Results
from privlabel.study.stored_covers import Cover, Covering

_FACE_MARGIN, _MARGIN, _TEXT_MARGINS = 0.2, 0.15, (0.25, 1.0)
"""Shares of the shorter side. Those of text are across it and along it, where a character may have been overlooked."""
_PLATE_SLACK = 0.01
"""Of the picture's shorter side. A box is off by some pixels however small the plate, and one character tells much."""
_LEAST_MARGIN = 2
"""In pixels."""
_LARGEST_DOCUMENT = 0.2
"""Of the picture's area. Above that, the photo is of the document."""
_PLAIN, _LEAST_WHEN_PLAIN = 0.012, 0.3
"""A share of the picture's area, and a score."""
_WITHIN = 0.999
_FAINTEST = 0.02
"""Below this score a region adds nothing to a photo's doubt."""


class Find(NamedTuple):
    attribute: str
    source: Origin
    score: float
    """That it is right. The user's own boxes have 1."""
    box: Box

    @property
    def is_covered(self) -> bool:
        """A needless cover costs little, except a document's, which is large and fits any sheet of paper."""
        if self.source != Origin.DETECTOR:
            return self.source == Origin.OCR or self.score >= WORTH_SHOWING
        if self.attribute == SIGNATURE:
            return False  # The default detector does no better than chance on them.
        least = _LEAST_WHEN_PLAIN if self.is_plain else WORTH_SHOWING
        return self.score >= (SEEN if self.attribute in DOCUMENTS else least)

    @property
    def is_plain(self) -> bool:
        """A face or a plate so large that the detector would be sure of it."""
        return self.attribute in (*FACES, *PLATES) and bool(areas(np.array(self.box)) > _PLAIN)

    @property
    def locates(self) -> bool:
        """Whether nothing of the thing is left once it is covered."""
        if self.attribute in DOCUMENTS:  # OCR has a card's number, and not the card.
            is_whole = self.source != Origin.OCR and areas(np.array(self.box)) <= _LARGEST_DOCUMENT
            return self.is_covered and bool(is_whole)
        return self.is_covered


def stored_finds(results: Results, ids: Sequence[str], images: Positions | None = None) -> dict[int, list[Find]]:
    """By content: of the whole panel, and the user's imported boxes. The gate adds those that a person has drawn."""
    regions, names = results.regions(images), np.array(results.taxonomy.ids)
    regions = regions.assign(content=results.catalog.contents[regions["image"]], name=names[regions["attribute"]])
    regions = regions[regions["name"].isin(ids) & (regions["source"] != Origin.PERSON)].fillna({"score": 1})
    finds: dict[int, set[Find]] = {}
    rows = regions[regions["score"] >= _FAINTEST][["content", "name", "source", "score", *SIDES]]
    for content, name, source, score, *box in rows.itertuples(index=False):
        finds.setdefault(content, set()).add(Find(name, Origin(source), round(score, 4), Box(*box)))
    return {content: sorted(own) for content, own in finds.items()}


def covering_of(finds: Sequence[Find], size: tuple[int, int], basis: str) -> Covering:
    located = sorted({find.attribute for find in finds if find.locates})
    # A box of middling score may be wrong, and one that is just too faint may be a miss.
    doubts = {
        find.box: min(find.score, 1 - find.score)
        for find in finds
        if find.attribute in (*FACES, *PLATES) or find.is_covered
    }
    return Covering(covers_of(finds, size), tuple(located), 1 - float(np.prod(1 - np.array([*doubts.values()]))), basis)


def covers_of(finds: Sequence[Find], size: tuple[int, int]) -> tuple[Cover, ...]:
    """One that lies within another is part of it, so that a person who removes a cover sees it go."""
    grown = [(_with_margin(find, size), find.attribute) for find in finds if find.is_covered]
    merged: dict[Box, dict[str, None]] = {}
    for box, attribute in sorted(grown, key=lambda one: -float(areas(one[0]))):
        outer = next((other for other in merged if shared_area(box, np.array(other)) >= _WITHIN * areas(box)), None)
        merged.setdefault(outer or Box(*box.tolist()), {})[attribute] = None
    return tuple(Cover(box, tuple(attributes)) for box, attributes in merged.items())


def _with_margin(find: Find, size: tuple[int, int]) -> Floats:
    box = np.multiply(find.box, size * 2)
    sides = box[2:] - box[:2]
    if find.source == Origin.OCR:
        margins = sides.min() * np.array(_TEXT_MARGINS if sides[0] < sides[1] else _TEXT_MARGINS[::-1])
    else:
        margins = np.full(2, sides.min() * (_FACE_MARGIN if find.attribute in FACES else _MARGIN))
        margins += _PLATE_SLACK * min(size) * (find.attribute in PLATES)
    margins = margins.clip(_LEAST_MARGIN)
    return np.asarray(((box + np.r_[-margins, margins]) / (size * 2)).clip(0, 1).round(5))
