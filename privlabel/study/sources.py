"""Imported labels, corrections and votes. Each import is kept whole, under its own keys."""

import hashlib
import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from privlabel.core.ratings.arrays import UNKNOWN, Annotations, Codes, Floats
from privlabel.core.taxonomy.one_class import ClassSets
from privlabel.study.annotations import save_annotations, save_class_sets, stored_class_sets
from privlabel.study.database import Study
from privlabel.study.stored_taxonomy import attribute_ids

SourceKind = Literal["labels", "corrections", "votes"]
REPEATED = -1
"""In `Cells.since`: a table of corrections has the value only because it was copied from the labels."""


@dataclass(frozen=True)
class Source:
    id: int
    kind: SourceKind
    name: str
    credit: str
    run: int | None
    keys: list[str]
    pictures: Mapping[str, int]
    """The picture of each key whose file has been renamed, removed or replaced since."""
    splits: Mapping[str, str]


@dataclass(frozen=True)
class Cells:
    """A source's values, in the order of the study's taxonomy."""

    keys: list[str]
    codes: Codes
    """(keys, attributes)."""
    p_present: Floats | None = None
    since: NDArray[np.int32] | None = None
    """(keys, attributes): the id of the source that first gave each value, or 0 for this one. The latest wins."""
    pictures: Mapping[str, int] = field(default_factory=dict)
    splits: Mapping[str, str] = field(default_factory=dict)
    annotations: Annotations | None = None
    class_sets: ClassSets = ()
    answers_since: NDArray[np.int32] | None = None
    """As `since`, for the lines of `annotations`."""

    @property
    def stated(self) -> Codes:
        """A copy of `codes`, without those that are only repeated."""
        return self.codes.copy() if self.since is None else np.where(self.since == REPEATED, UNKNOWN, self.codes)


def load_sources(study: Study) -> list[Source]:
    """The sources in force, oldest first."""
    rows = study.db.execute("SELECT id FROM sources WHERE NOT retired ORDER BY id").fetchall()
    return [load_source(study, source) for (source,) in rows]


def load_source(study: Study, source: int) -> Source:
    kind, name, credit, run = study.db.execute(
        "SELECT kind, name, credit, run FROM sources WHERE id = ?", (source,)
    ).fetchone()
    rows = study.db.execute(
        "SELECT key, picture, split FROM keys WHERE source = ? ORDER BY position", (source,)
    ).fetchall()
    keys = [key for key, _, _ in rows]
    pictures = {key: picture for key, picture, _ in rows if picture}
    splits = {key: split for key, _, split in rows if split}
    return Source(source, kind, name, credit, run, keys, pictures, splits)


def has_imports(study: Study) -> bool:
    return bool(study.db.execute("SELECT 1 FROM sources WHERE NOT retired").fetchone())


def source_paths(study: Study) -> set[str]:
    """Of every file that was imported, as it was given and in full."""
    return {path for row in study.db.execute("SELECT name, path FROM sources") for path in row if path}


def load_cells(study: Study, source: Source) -> Cells:
    shape = len(source.keys), len(attribute_ids(study))
    codes = np.full(shape, UNKNOWN, np.int8)
    p_present = np.full(shape, np.nan) if source.kind == "votes" else None
    since = np.full(shape, source.id, np.int32)
    for position, code_bytes, p_bytes, since_bytes in study.db.execute(
        """SELECT position, codes, p_present, since FROM source_columns JOIN attributes ON attributes.id = attribute
           WHERE source = ? AND position NOT NULL""",
        (source.id,),
    ):
        codes[:, position] = np.frombuffer(code_bytes, np.int8)
        if p_present is not None:
            p_present[:, position] = np.frombuffer(p_bytes, "<f8")
        if since_bytes:
            since[:, position] = np.frombuffer(since_bytes, "<i4")
    sets = stored_class_sets(study, source.id)
    return Cells(source.keys, codes, p_present, since, source.pictures, source.splits, class_sets=sets)


def add_source(
    study: Study, kind: SourceKind, name: str, cells: Cells, *, run: int | None, credit: str, digest: str
) -> int:
    source = study.db.execute(
        "INSERT INTO sources (kind, digest, run, name, credit) VALUES (?, ?, ?, ?, ?)",
        (kind, digest, run, name, credit),
    ).lastrowid
    assert source is not None
    study.db.executemany(
        "INSERT INTO keys VALUES (?, ?, ?, ?, ?, NULL)",
        ((source, row, key, cells.pictures.get(key), cells.splits.get(key)) for row, key in enumerate(cells.keys)),
    )
    since = None if cells.since is None else np.where(cells.since, cells.since, source).astype("<i4")
    study.db.executemany(
        "INSERT INTO source_columns (source, attribute, codes, p_present, since) VALUES (?, ?, ?, ?, ?)",
        (
            (source, *column, None if since is None else since[:, position].tobytes())
            for position, column in _columns(study, cells).items()
        ),
    )
    if cells.annotations:
        save_annotations(study, source, cells.annotations, cells.answers_since)
    save_class_sets(study, source, cells.class_sets)
    return source


def digest_of(study: Study, cells: Cells) -> str:
    digest = hashlib.sha256(json.dumps(cells.keys).encode())
    for attribute, code_bytes, p_bytes in _columns(study, cells).values():
        digest.update(b"%d:%b%b" % (attribute, code_bytes, p_bytes or b""))
    if lines := cells.annotations:
        digest.update(json.dumps([lines.names, lines.images.tolist(), lines.annotators.tolist()]).encode())
        digest.update(lines.codes[:, (lines.codes != UNKNOWN).any(axis=0)].tobytes())
    return digest.hexdigest()


def _columns(study: Study, cells: Cells) -> dict[int, tuple[int, bytes, bytes | None]]:
    """By position, each attribute that has a value: its id, its codes and its probabilities."""
    return {
        position: (
            attribute,
            cells.codes[:, position].tobytes(),
            None if cells.p_present is None else cells.p_present[:, position].astype("<f8").tobytes(),
        )
        for position, attribute in enumerate(attribute_ids(study))
        if (cells.codes[:, position] != UNKNOWN).any()
        or (cells.annotations and (cells.annotations.codes[:, position] != UNKNOWN).any())
    }


def retire_all(study: Study, kind: SourceKind) -> None:
    """Stop using every import of this kind so far, and for labels their splits. The values stay in the study."""
    study.db.execute("UPDATE sources SET retired = 1, class_sets = '[]' WHERE kind = ?", (kind,))
    if kind == "labels":
        study.db.execute("DELETE FROM split_members WHERE kind = 'official'")
