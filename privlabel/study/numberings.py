"""The numbers by which a label file knows its classes and its images. A detector's results have only those."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from privlabel.study.database import Study


@dataclass(frozen=True)
class Numbering:
    classes: Mapping[str, str] = field(default_factory=dict)
    """Each number's name."""
    images: Mapping[str, Sequence[str]] = field(default_factory=dict)
    """By key: COCO's id, width and height."""


def save_numbering(study: Study, source: int, numbering: Numbering) -> None:
    if numbering.classes:
        query = "UPDATE sources SET numbering = ?1 WHERE id = ?2 AND numbering IS NOT ?1"
        study.db.execute(query, (json.dumps(vars(numbering)), source))


def load_numbering(study: Study, source: int) -> Numbering:
    (text,) = study.db.execute("SELECT numbering FROM sources WHERE id = ?", (source,)).fetchone()
    return Numbering(**json.loads(text or "{}"))
