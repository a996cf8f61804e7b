"""The rater that reads. It keeps a vote and a box for each detail, and never the text."""

import json
from collections.abc import Sequence
from functools import partial

from PIL import Image

from privlabel.core.ratings.arrays import ABSENT, PRESENT
from privlabel.core.ratings.run_settings import Read
from privlabel.core.taxonomy.attributes import Attribute
from privlabel.evaluation.raters.named import Answer
from privlabel.evaluation.raters.small_print import Detail, detail_of, find_details
from privlabel.models import ocr
from privlabel.study.votes import Vote

TELLS = ", ".join(Detail)
RESOLUTION = ocr.RESOLUTION // 2


def settings() -> Read:
    return Read(ocr.ocr_engine(), turns=4)


def question(attribute: Attribute) -> str | None:
    detail = detail_of(attribute)
    return detail.value if detail else None


def load() -> Answer:
    return partial(_votes, ocr.TextReader())


def _votes(reader: ocr.TextReader, image: Image.Image, questions: Sequence[str]) -> list[Vote]:
    details = list(map(Detail, questions))
    lines = reader.read(image)
    found = find_details([line.text for line in lines], set(details))
    votes = []
    for detail in details:
        p_present, line = found[detail]
        box = json.dumps(lines[line].box) if line is not None and p_present > 0.5 else None
        votes.append(Vote(PRESENT if box else ABSENT, p_present, box=box))
    return votes
