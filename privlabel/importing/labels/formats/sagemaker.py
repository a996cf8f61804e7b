"""The output manifest of SageMaker Ground Truth, which Rekognition also uses."""

from collections.abc import Mapping
from typing import Any

from privlabel.importing.labels.candidate import Candidate
from privlabel.importing.labels.shapes import Drawing, sized
from privlabel.importing.labels.statements import OBJECTS, Record, Statements

NAME = "a SageMaker manifest"
SUFFIXES = (".manifest",)


def read(source: Candidate) -> Statements | None:
    if not source.has_fields("source-ref"):
        return None
    return source.statements(map(_record, source.objects))


def _record(item: Mapping[str, Any]) -> Record:
    """Rekognition gives each label of an image as a job of its own, so the jobs' classes are one list."""
    answers: dict[str, list[str]] = {}
    marks = []
    size: dict[str, str] = {}
    for key, metadata in item.items():
        if not key.endswith("-metadata") or "failure-reason" in metadata:
            continue
        value = item.get(key.removesuffix("-metadata"))
        if "class-name" in metadata:
            answers.setdefault("label", []).append(metadata["class-name"])
        elif isinstance(value, list):
            answers.setdefault("label", []).extend(metadata["class-map"][number] for number in value)
        elif isinstance(value, dict):
            for box in value["annotations"]:
                corners = sized(*map(box.get, ("left", "top", "width", "height")))
                marks.append((metadata["class-map"][box["class_id"]], corners))
            answers[OBJECTS], size = [name for name, _ in marks], (value.get("image_size") or [size])[0]
    return Record(item["source-ref"], answers or None, drawing=Drawing(marks, size.get("width"), size.get("height")))
