"""Datumaro's JSON, which CVAT also exports."""

from privlabel.importing.labels.candidate import Candidate
from privlabel.importing.labels.statements import OBJECTS, Record, Statements

NAME = "Datumaro"


def read(source: Candidate) -> Statements | None:
    document = source.document
    if "items" not in document or not isinstance(document.get("categories"), dict):
        return None
    classes = [label["name"] for label in document["categories"]["label"]["labels"]]
    marks = {
        item["id"]: [mark for mark in item.get("annotations", ()) if mark.get("label_id") is not None]
        for item in document["items"]
    }
    question = "label" if all(mark["type"] == "label" for own in marks.values() for mark in own) else OBJECTS
    records = (
        Record(image, {question: [classes[int(mark["label_id"])] for mark in own]}) for image, own in marks.items()
    )
    return source.statements(records, {question: classes})
