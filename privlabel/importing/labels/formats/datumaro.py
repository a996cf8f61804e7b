"""Datumaro's JSON, which CVAT also exports."""

from typing import Any

from privlabel.importing.labels.candidate import Candidate
from privlabel.importing.labels.shapes import Corners, Drawing, enclosing, or_nowhere, rotated, sized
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
    # Its sizes begin with the height.
    sizes = {item["id"]: (item.get("image") or {}).get("size") or () for item in document["items"]}
    records = []
    for image, own in marks.items():
        names = [classes[int(mark["label_id"])] for mark in own]
        drawn = [(name, _box(mark)) for name, mark in zip(names, own, strict=True) if mark["type"] != "label"]
        records.append(Record(image, {question: names}, drawing=Drawing(drawn, *sizes[image][1::-1])))
    return source.statements(records, {question: classes})


@or_nowhere
def _box(mark: dict[str, Any]) -> Corners:
    box = sized(*mark["bbox"]) if "bbox" in mark else enclosing(mark["points"])
    return rotated(box, mark.get("attributes", {}).get("rotation"), oval=mark["type"] == "ellipse")
