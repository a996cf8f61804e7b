"""Vertex AI's JSON Lines. Its CSV is a table without a header."""

from collections.abc import Mapping
from typing import Any

from privlabel.core.images.folder_names import folder_split
from privlabel.importing.labels.candidate import Candidate
from privlabel.importing.labels.shapes import Drawing, enclosing
from privlabel.importing.labels.statements import OBJECTS, Record, Statements

NAME = "a Vertex AI export"
_QUESTIONS = {
    "classificationAnnotation": "label",
    "classificationAnnotations": "label",
    "boundingBoxAnnotations": OBJECTS,
}


def read(source: Candidate) -> Statements | None:
    return source.statements(map(_record, source.objects)) if source.has_fields("imageGcsUri") else None


def _record(item: Mapping[str, Any]) -> Record:
    answers = {
        question: [mark["displayName"] for mark in (item[key] if isinstance(item[key], list) else [item[key]])]
        for key, question in _QUESTIONS.items()
        if key in item
    }
    use = item.get("dataItemResourceLabels", {}).get("aiplatform.googleapis.com/ml_use", "")
    # Its export leaves out a side that is 0.
    marks = [
        (box["displayName"], enclosing(box.get(side, 0) for side in ("xMin", "yMin", "xMax", "yMax")))
        for box in item.get("boundingBoxAnnotations", ())
    ]
    drawing = Drawing(marks, in_shares=True)
    return Record(item["imageGcsUri"], answers or None, split=folder_split(use) or "", drawing=drawing)
