"""The output manifest of SageMaker Ground Truth, which Rekognition also uses."""

from collections.abc import Mapping
from typing import Any

from privlabel.importing.labels.candidate import Candidate
from privlabel.importing.labels.statements import OBJECTS, Record, Statements

NAME = "a SageMaker manifest"
SUFFIXES = (".manifest",)


def read(source: Candidate) -> Statements | None:
    if not source.has_fields("source-ref"):
        return None
    return source.statements(Record(item["source-ref"], _answers(item)) for item in source.objects)


def _answers(item: Mapping[str, Any]) -> dict[str, list[str]] | None:
    """Rekognition gives each label of an image as a job of its own, so the jobs' classes are one list."""
    answers: dict[str, list[str]] = {}
    for key, metadata in item.items():
        if not key.endswith("-metadata") or "failure-reason" in metadata:
            continue
        value = item.get(key.removesuffix("-metadata"))
        if "class-name" in metadata:
            answers.setdefault("label", []).append(metadata["class-name"])
        elif isinstance(value, list):
            answers.setdefault("label", []).extend(metadata["class-map"][number] for number in value)
        elif isinstance(value, dict):
            boxes = value["annotations"]
            answers.setdefault(OBJECTS, []).extend(metadata["class-map"][box["class_id"]] for box in boxes)
    return answers or None
