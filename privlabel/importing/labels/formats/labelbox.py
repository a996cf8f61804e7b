"""Labelbox's export of a project, as JSON Lines, and its older one with a `Label` in each row."""

from collections.abc import Iterator, Mapping
from typing import Any

from privlabel.importing.labels.candidate import Candidate
from privlabel.importing.labels.statements import OBJECTS, Record, Statements

NAME = "a Labelbox export"


def read(source: Candidate) -> Statements | None:
    if source.has_fields("data_row", "projects"):
        return source.statements(record for row in source.objects for record in _from_data_row(row))
    if source.has_fields("External ID", "Label"):
        return source.statements(
            Record(row["External ID"], _answers(row["Label"]) if _is_done(row) else None, row.get("Created By", ""))
            for row in source.objects
        )
    return None


def _is_done(row: Mapping[str, Any]) -> bool:
    return isinstance(row["Label"], dict) and bool(row["Label"]) and not row.get("Skipped")


def _from_data_row(row: Mapping[str, Any]) -> Iterator[Record]:
    data = row["data_row"]
    image = data.get("external_id") or data.get("global_key") or data["row_data"]
    yield Record(image, None)
    for label in (label for project in row["projects"].values() for label in project["labels"]):
        if not label.get("performance_details", {}).get("skipped"):
            yield Record(image, _answers(label["annotations"]), label.get("label_details", {}).get("created_by", ""))


def _answers(annotations: Mapping[str, Any]) -> dict[str, list[str]]:
    answers = {OBJECTS: [_name(mark) for mark in annotations.get("objects", ())]}
    for question in annotations.get("classifications", ()):
        for key in ("radio_answer", "checklist_answers", "answer", "answers"):
            if isinstance(chosen := question.get(key), dict | list):
                answers[_name(question)] = list(map(_name, chosen if isinstance(chosen, list) else [chosen]))
    return answers


def _name(feature: Mapping[str, Any]) -> str:
    return str(feature.get("name") or feature.get("title") or feature["value"])
