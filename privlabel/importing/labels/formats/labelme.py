"""LabelMe: a JSON file of shapes and flags for each image."""

from dataclasses import replace

from privlabel.importing.labels.candidate import Candidate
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
        answers = {OBJECTS: [shape["label"] for shape in file.document["shapes"]]}
        answers |= {flag: [str(is_set)] for flag, is_set in (file.document.get("flags") or {}).items()}
        records.append(Record(source.image_of(file.path) or file.document["imagePath"], answers))
    return source.statements(records[::-1])
