"""The rater that reads. It keeps a vote and the boxes for each detail, and never the text."""

from collections.abc import Sequence

import numpy as np
from PIL import Image

from privlabel.core.boxes import Box, Floats, areas, shared_area
from privlabel.core.ratings.arrays import ABSENT, PRESENT
from privlabel.core.ratings.run_settings import Read
from privlabel.core.taxonomy.attributes import Attribute, Taxonomy
from privlabel.evaluation.raters.function_rater import Method, VoteFunction
from privlabel.evaluation.raters.small_print import NOTHING, Detail, detail_of, find_details
from privlabel.models import ocr
from privlabel.study.votes import Vote

_IN_BLOCKS = {Detail.ADDRESS, Detail.PART_OF_ADDRESS}
_WORD_GAP, _LINE_GAP, _LINES_AROUND = 1.5, 1.0, 2
"""The first two are in heights of the line."""


def ocr_method() -> Method:
    settings = Read(ocr.ocr_engine(), turns=4, boxes="every line")
    return Method("ocr", settings, _question, _load, ocr.RESOLUTION // 2, 1, "on cpu", tells=", ".join(Detail))


def _question(attribute: Attribute) -> str | None:
    detail = detail_of(attribute)
    return detail.value if detail else None


def _load(_: Taxonomy) -> VoteFunction:
    reader = ocr.TextReader()
    return lambda images, questions: [_votes(reader, image, questions) for image in images]


def _votes(reader: ocr.TextReader, image: Image.Image, questions: Sequence[str]) -> list[Vote]:
    details = list(map(Detail, questions))
    found = locate_details(reader.read(image), image.size, set(details))
    votes = []
    for detail in details:
        p_present = max((score for score, _ in found[detail]), default=NOTHING)
        votes.append(Vote(PRESENT if p_present > 0.5 else ABSENT, p_present, regions=found[detail]))
    return votes


def locate_details(
    lines: Sequence[ocr.Line], size: tuple[int, int], wanted: set[Detail]
) -> dict[Detail, list[tuple[float, Box]]]:
    """The surest first. A box has the whole row, as a number can be read in pieces, and an address's its block."""
    boxes = np.array([line.box for line in lines]).reshape(-1, 4) * (size * 2)
    located: dict[Detail, list[tuple[float, Box]]] = {}
    for detail, found in find_details([line.text for line in lines], wanted).items():
        located[detail] = []
        for line in sorted(found, key=lambda line: -found[line]):
            box = (with_neighbours(boxes, line, is_block=detail in _IN_BLOCKS) / (size * 2)).round(4)
            # The parts of a large photo overlap, so a line can be read twice.
            if not any(shared_area(box, np.array(other)) > 0.9 * areas(box) for _, other in located[detail]):
                located[detail].append((found[line], Box(*box.tolist())))
    return located


def with_neighbours(boxes: Floats, line: int, *, is_block: bool) -> Floats:
    """In pixels. Text can run either way, and a neighbour's letters are of about the same size."""
    sides = boxes[:, 2:] - boxes[:, :2]
    across = int(sides[line].argmin())
    height, own = sides[line, across], boxes[line]
    alike = boxes[sides[:, across] < 2.5 * height]
    for _ in range(_LINES_AROUND):
        reach = np.full(2, _WORD_GAP * height)
        reach[across] = _LINE_GAP * height if is_block else -0.35 * height
        near = np.vstack([own, alike[shared_area(own + np.r_[-reach, reach], alike) > 0]])
        own = np.r_[near[:, :2].min(axis=0), near[:, 2:].max(axis=0)]
    return np.asarray(own)
