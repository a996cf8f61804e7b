"""Prodigy's `db-out`: choices, boxes, or one label to accept or reject."""

from collections.abc import Mapping
from typing import Any

from privlabel.importing.labels.candidate import Candidate
from privlabel.importing.labels.shapes import Corners, Drawing, enclosing, or_nowhere, sized
from privlabel.importing.labels.statements import OBJECTS, Record, Statements

NAME = "a Prodigy export"
_ANSWERS = {"accept": "yes", "reject": "no"}


def read(source: Candidate) -> Statements | None:
    tasks = source.objects
    if not (
        source.has_fields("image", "answer") and all(task.get("answer") in (*_ANSWERS, "ignore") for task in tasks)
    ):
        return None
    options = [name for task in tasks for name in _options(task).values()]
    records = (
        Record(
            _image(task),
            answers := _answers(task),
            task.get("_annotator_id") or task.get("_session_id") or "",
            drawing=_drawing(task) if OBJECTS in (answers or ()) else None,
        )
        for task in tasks
    )
    return source.statements(records, {"choice": options} if options else None)


def _image(task: Mapping[str, Any]) -> str:
    """`image` can be the picture itself."""
    named = task.get("path") or task.get("meta", {}).get("file")
    return str(named or (task["text"] if task["image"].startswith("data:") else task["image"]))


def _options(task: Mapping[str, Any]) -> dict[str, str]:
    """An id is the class, unless it is only a number."""
    return {
        one["id"]: one.get("text", one["id"]) if one["id"].lstrip("-").isdigit() else one["id"]
        for one in task.get("options", ())
    }


def _answers(task: Mapping[str, Any]) -> dict[str, list[str]] | None:
    if "label" in task and not {"accept", "spans"} & task.keys():
        return {task["label"]: [_ANSWERS[task["answer"]]]} if task["answer"] in _ANSWERS else None
    if task["answer"] != "accept":
        return None
    if "accept" in task or "options" in task:
        return {"choice": [_options(task).get(one, one) for one in task.get("accept", ())]}
    return {OBJECTS: [span["label"] for span in task.get("spans", ())]}


def _drawing(task: Mapping[str, Any]) -> Drawing:
    return Drawing(
        [(span["label"], _box(span)) for span in task.get("spans", ())], task.get("width"), task.get("height")
    )


@or_nowhere
def _box(span: Mapping[str, Any]) -> Corners:
    return enclosing(span["points"]) if "points" in span else sized(span["x"], span["y"], span["width"], span["height"])
