"""LabelMe: a JSON file of shapes and flags for each image."""

import math
from dataclasses import replace
from typing import Any

from privlabel.importing.labels.candidate import Candidate
from privlabel.importing.labels.shapes import Corners, Drawing, enclosing, number, or_nowhere, sized
from privlabel.importing.labels.statements import OBJECTS, Record, Statements

NAME = "LabelMe"


def read(source: Candidate) -> Statements | None:
    files = [source] if source.format == "json" else []
    files += [
        replace(source, name=str(path), path=path) for path in source.with_suffix(".json") if source.image_of(path)
    ]
    if not files or not {"shapes", "imagePath"} <= files[0].document.keys():
        return None
    records = []
    while files:  # Each holds its whole image, and is let go once it is read.
        file = files.pop()
        marks = [(shape["label"], _box(shape)) for shape in file.document["shapes"]]
        drawing = Drawing(marks, file.document.get("imageWidth"), file.document.get("imageHeight"))
        answers = {OBJECTS: drawing.classes}
        answers |= {flag: [str(is_set)] for flag, is_set in (file.document.get("flags") or {}).items()}
        records.append(Record(source.image_of(file.path) or file.document["imagePath"], answers, drawing=drawing))
    return source.statements(records[::-1])


@or_nowhere
def _box(shape: dict[str, Any]) -> Corners:
    if shape.get("shape_type") != "circle":
        return enclosing(shape["points"])
    centre, rim = (list(map(number, point)) for point in shape["points"])
    return sized(*centre, *[2 * math.dist(centre, rim)] * 2, centred=True)
