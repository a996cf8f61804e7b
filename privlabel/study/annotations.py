"""Kept with an import beside its labels: each annotator's own answers, and the classes that exclude each other."""

import json

import numpy as np
from numpy.typing import NDArray

from privlabel.core.ratings.arrays import UNKNOWN, Annotations
from privlabel.core.taxonomy.one_class import ClassSets
from privlabel.study.database import Study
from privlabel.study.stored_taxonomy import attribute_ids


def save_annotations(study: Study, source: int, annotations: Annotations, since: NDArray[np.int32] | None) -> None:
    """The source's columns must exist. `since` is as in `Cells`, for the annotators' lines."""
    lines = [annotations.names, annotations.images.tolist(), annotations.annotators.tolist()]
    study.db.execute("UPDATE sources SET annotators = ? WHERE id = ?", (json.dumps(lines), source))
    since = None if since is None else np.where(since, since, source).astype("<i4")
    study.db.executemany(
        "UPDATE source_columns SET answers = ?, answers_since = ? WHERE source = ? AND attribute = ?",
        (
            (annotations.codes[:, at].tobytes(), None if since is None else since[:, at].tobytes(), source, attribute)
            for at, attribute in enumerate(attribute_ids(study))
        ),
    )


def load_annotations(study: Study, source: int) -> tuple[Annotations, NDArray[np.int32]] | None:
    """Its images are positions among the source's keys. With the id of the edition that first gave each answer."""
    (text,) = study.db.execute("SELECT annotators FROM sources WHERE id = ?", (source,)).fetchone()
    if text is None:
        return None
    names, keys, annotators = json.loads(text)
    codes = np.full((len(keys), len(attribute_ids(study))), UNKNOWN, np.int8)
    since = np.full(codes.shape, source, np.int32)
    for position, answers, since_bytes in study.db.execute(
        """SELECT position, answers, answers_since FROM source_columns JOIN attributes ON attributes.id = attribute
           WHERE source = ? AND position NOT NULL""",
        (source,),
    ):
        codes[:, position] = np.frombuffer(answers, np.int8)
        if since_bytes:
            since[:, position] = np.frombuffer(since_bytes, "<i4")
    return Annotations(names, np.array(keys, np.intp), np.array(annotators, np.intp), codes), since


def sources_with_annotators(study: Study) -> list[int]:
    """Retired ones too, from which a value can have been carried over."""
    return [source for (source,) in study.db.execute("SELECT id FROM sources WHERE annotators NOT NULL")]


def save_class_sets(study: Study, source: int, sets: ClassSets) -> None:
    ids = attribute_ids(study)
    text = json.dumps([[ids[position] for position in members] for members in sets])
    study.db.execute("UPDATE sources SET class_sets = ? WHERE id = ?", (text, source))


def stored_class_sets(study: Study, source: int) -> list[list[int]]:
    positions = {attribute: position for position, attribute in enumerate(attribute_ids(study))}
    (text,) = study.db.execute("SELECT class_sets FROM sources WHERE id = ?", (source,)).fetchone()
    return [[positions[one] for one in members if one in positions] for members in json.loads(text)]
