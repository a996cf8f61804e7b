"""Kept with an import beside its labels: each annotator's own answers, and the classes that exclude each other."""

import json
from collections.abc import Sequence

import numpy as np

from privlabel.core.ratings.arrays import UNKNOWN, Annotations
from privlabel.core.taxonomy.one_class import ClassSets
from privlabel.study.attributes import attribute_ids
from privlabel.study.database import Study


def save_annotations(study: Study, source: int, annotations: Annotations) -> None:
    """The source's columns must exist."""
    lines = [annotations.names, annotations.images.tolist(), annotations.annotators.tolist()]
    study.db.execute("UPDATE sources SET annotators = ? WHERE id = ?", (json.dumps(lines), source))
    study.db.executemany(
        "UPDATE source_columns SET answers = ? WHERE source = ? AND attribute = ?",
        ((annotations.codes[:, at].tobytes(), source, attribute) for at, attribute in enumerate(attribute_ids(study))),
    )


def load_annotations(study: Study, source: int) -> Annotations | None:
    """Its images are positions among the source's keys."""
    (text,) = study.db.execute("SELECT annotators FROM sources WHERE id = ?", (source,)).fetchone()
    if text is None:
        return None
    names, keys, annotators = json.loads(text)
    codes = np.full((len(keys), len(attribute_ids(study))), UNKNOWN, np.int8)
    for position, answers in study.db.execute(
        """SELECT position, answers FROM source_columns JOIN attributes ON attributes.id = attribute
           WHERE source = ? AND position NOT NULL""",
        (source,),
    ):
        codes[:, position] = np.frombuffer(answers, np.int8)
    return Annotations(names, np.array(keys, np.intp), np.array(annotators, np.intp), codes)


def sources_with_annotators(study: Study) -> list[int]:
    """Retired ones too, from which a value can have been carried over."""
    return [source for (source,) in study.db.execute("SELECT id FROM sources WHERE annotators NOT NULL")]


def save_class_sets(study: Study, source: int, sets: ClassSets) -> None:
    ids = attribute_ids(study)
    text = json.dumps([[ids[position] for position in members] for members in sets])
    study.db.execute("UPDATE sources SET class_sets = ? WHERE id = ?", (text, source))


def declared_class_sets(study: Study) -> list[Sequence[int]]:
    """Those of the label files in force."""
    positions = {attribute: position for position, attribute in enumerate(attribute_ids(study))}
    rows = study.db.execute("SELECT class_sets FROM sources WHERE kind = 'labels' AND NOT retired")
    return [[positions[one] for one in members if one in positions] for (text,) in rows for members in json.loads(text)]
