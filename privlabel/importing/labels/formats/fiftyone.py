"""FiftyOne's `labels.json` for classes or detections, and the `samples.json` of its own format."""

from collections.abc import Mapping, Sequence
from typing import Any

from privlabel.core.images.folder_names import folder_split
from privlabel.importing.labels.candidate import Candidate
from privlabel.importing.labels.shapes import Corners, Drawing, enclosing, or_nowhere, sized
from privlabel.importing.labels.statements import OBJECTS, Record, Statements

NAME = "a FiftyOne export"
_LISTS = {"Classifications": "classifications", "Detections": "detections", "Polylines": "polylines"}


def read(source: Candidate) -> Statements | None:
    document = source.document
    if "classes" in document and isinstance(document.get("labels"), dict):
        return _from_labels(source, document["classes"] or [], document["labels"])
    samples = document.get("samples")
    if isinstance(samples, list) and any("filepath" in sample for sample in samples[:1]):
        return _from_samples(source, samples)
    return None


def _from_labels(source: Candidate, classes: Sequence[str], labels: Mapping[str, Any]) -> Statements:
    marks = {image: one if isinstance(one, list) else [one] for image, one in labels.items() if one is not None}
    has_boxes = any(isinstance(mark, dict) and "bounding_box" in mark for own in marks.values() for mark in own)
    question = OBJECTS if has_boxes else "label"

    def name(mark: Any) -> str:
        target: str = mark["label"] if isinstance(mark, dict) else mark
        return classes[int(target)] if classes and target.isdigit() else target

    def record(image: str) -> Record:
        if image not in marks:
            return Record(image, None)
        drawing = Drawing([(name(mark), _box(mark)) for mark in marks[image]], in_shares=True)
        return Record(image, {question: drawing.classes}, drawing=drawing if has_boxes else None)

    return source.statements(map(record, labels), {question: classes})


def _from_samples(source: Candidate, samples: Sequence[Mapping[str, Any]]) -> Statements:
    marks = [{field: found for field, value in one.items() if (found := _marks(value)) is not None} for one in samples]
    fields = list(dict.fromkeys(field for own in marks for field in own))
    # Only a model's labels have a confidence.
    by_people = [f for f in fields if all(mark.get("confidence") is None for own in marks for mark in own.get(f, ()))]
    chosen = source.setting.label_fields or (["ground_truth"] if "ground_truth" in fields else by_people)
    source.warn_of_skipped(fields, chosen)
    records = []
    for sample, own in zip(samples, marks, strict=True):
        answers: dict[str, list[str]] = {}
        drawn = []
        for field in (field for field in chosen if field in own):
            question = field if sample[field]["_cls"].startswith("Classification") else OBJECTS
            answers.setdefault(question, []).extend(mark["label"] for mark in own[field])
            drawn += [(mark["label"], _box(mark)) for mark in own[field] if question == OBJECTS]
        split = next(filter(None, map(folder_split, sample.get("tags", ()))), "")
        records.append(Record(sample["filepath"], answers or None, split=split, drawing=Drawing(drawn, in_shares=True)))
    return source.statements(records)


def _marks(value: Any) -> list[dict[str, Any]] | None:
    kind = value.get("_cls") if isinstance(value, dict) else None
    if kind == "Classification":
        return [value]
    return value[_LISTS[kind]] if kind in _LISTS else None


@or_nowhere
def _box(mark: Mapping[str, Any]) -> Corners:
    return sized(*mark["bounding_box"]) if "bounding_box" in mark else enclosing(mark["points"])
