"""The rater that reads. It keeps a vote and a box for each detail, and never the text."""

from collections.abc import Sequence

from PIL import Image

from privlabel.core.ratings.arrays import ABSENT, PRESENT
from privlabel.core.ratings.run_settings import Read
from privlabel.core.taxonomy.attributes import Attribute, Taxonomy
from privlabel.evaluation.raters.function_rater import Method, VoteFunction
from privlabel.evaluation.raters.small_print import Detail, detail_of, find_details
from privlabel.models import ocr
from privlabel.study.votes import Vote


def ocr_method() -> Method:
    """Raises if OCR is not installed."""
    settings = Read(ocr.ocr_engine(), turns=4)
    return Method("ocr", settings, _question, _load, ocr.RESOLUTION // 2, 1, "on cpu", tells=", ".join(Detail))


def _question(attribute: Attribute) -> str | None:
    detail = detail_of(attribute)
    return detail.value if detail else None


def _load(_: Taxonomy) -> VoteFunction:
    reader = ocr.TextReader()
    return lambda images, questions: [_votes(reader, image, questions) for image in images]


def _votes(reader: ocr.TextReader, image: Image.Image, questions: Sequence[str]) -> list[Vote]:
    details = list(map(Detail, questions))
    lines = reader.read(image)
    found = find_details([line.text for line in lines], set(details))
    votes = []
    for detail in details:
        p_present, line = found[detail]
        box = lines[line].box if line is not None and p_present > 0.5 else None
        votes.append(Vote(PRESENT if box else ABSENT, p_present, box=box))
    return votes
