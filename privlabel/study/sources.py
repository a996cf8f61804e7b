"""Imported labels, corrections and votes. Each import is kept whole, under its own keys."""

import hashlib
import json
import zlib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from itertools import compress
from typing import Any, Literal

import numpy as np
from numpy.typing import DTypeLike, NDArray

from privlabel.core.ratings.arrays import UNKNOWN, UNSAID, Annotations, CodeGrid, Codes, Floats, Positions, is_known
from privlabel.core.ratings.grid import Grid, alike_in_all, combine, per_attribute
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
    codes: CodeGrid
    """(keys, attributes)."""
    p_present: Floats | None = None
    since: Grid[np.int32] | None = None
    """(keys, attributes): the id of the source that first gave each value, or 0 for this one. The latest wins."""
    pictures: Mapping[str, int] = field(default_factory=dict)
    splits: Mapping[str, str] = field(default_factory=dict)
    annotations: Annotations | None = None
    class_sets: ClassSets = ()
    answers_since: NDArray[np.int32] | None = None
    """As `since`, for the lines of `annotations`."""

    @property
    def stated(self) -> CodeGrid:
        """`codes`, without those that are only repeated."""
        if self.since is None or not (self.since.lines == REPEATED).any():
            return self.codes
        return combine(lambda codes, since: np.where(since == REPEATED, UNSAID, codes), self.codes, self.since)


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
    shape, stored_lines = (len(source.keys), len(attribute_ids(study))), _load_line_of(study, source.id)
    line_of = np.arange(shape[0]) if stored_lines is None else stored_lines
    by_attribute = shape[1], line_of.max(initial=-1) + 1
    code_lines, since_lines = np.full(by_attribute, UNSAID), None
    p_present = np.full(shape, np.nan) if source.kind == "votes" else None
    for position, code_bytes, p_bytes, since_bytes in study.db.execute(
        """SELECT position, codes, p_present, since FROM source_columns JOIN attributes ON attributes.id = attribute
           WHERE source = ? AND position NOT NULL""",
        (source.id,),
    ):
        code_lines[position] = _unpacked(code_bytes, np.int8, stored_lines)
        if p_present is not None:
            p_present[:, position] = np.frombuffer(p_bytes, "<f8")
        if since_bytes:
            since_lines = np.full(by_attribute, source.id, np.int32) if since_lines is None else since_lines
            since_lines[position] = _unpacked(since_bytes, "<i4", stored_lines)
    codes = Grid(code_lines.T.copy(), line_of)
    since = Grid.full(shape, np.int32(source.id)) if since_lines is None else Grid(since_lines.T.copy(), line_of)
    sets = stored_class_sets(study, source.id)
    return Cells(source.keys, codes, p_present, since, source.pictures, source.splits, class_sets=sets)


def codes_by_key(study: Study, source: int, stored: bytes) -> Codes:
    """(keys,), from one `codes` of `source_columns`."""
    codes = _unpacked(stored, np.int8, line_of := _load_line_of(study, source))
    return codes if line_of is None else codes[line_of]


def _load_line_of(study: Study, source: int) -> Positions | None:
    (stored,) = study.db.execute("SELECT line_of FROM sources WHERE id = ?", (source,)).fetchone()
    return None if stored is None else np.frombuffer(zlib.decompress(stored), "<i4").astype(np.intp)


def _unpacked(stored: bytes, kind: DTypeLike, line_of: Positions | None) -> NDArray[Any]:
    return np.frombuffer(stored if line_of is None else zlib.decompress(stored), kind)


def _packed(values: NDArray[Any], kind: DTypeLike) -> bytes:
    return zlib.compress(values.astype(kind).tobytes(), 1)


def add_source(
    study: Study, kind: SourceKind, name: str, cells: Cells, *, run: int | None, credit: str, digest: str
) -> int:
    line_of, examples = alike_in_all([grid.line_of for grid in (cells.codes, cells.since) if grid is not None])
    source = study.db.execute(
        "INSERT INTO sources (kind, digest, run, name, credit, line_of) VALUES (?, ?, ?, ?, ?, ?)",
        (kind, digest, run, name, credit, _packed(line_of, "<i4")),
    ).lastrowid
    assert source is not None
    study.db.executemany(
        "INSERT INTO keys VALUES (?, ?, ?, ?, ?, NULL)",
        ((source, row, key, cells.pictures.get(key), cells.splits.get(key)) for row, key in enumerate(cells.keys)),
    )
    for position, attribute, p_bytes in _columns(study, cells):
        since = None if cells.since is None else cells.since.at(examples, position)
        since_bytes = None if since is None else _packed(np.where(since, since, source), "<i4")
        study.db.execute(
            "INSERT INTO source_columns (source, attribute, codes, p_present, since) VALUES (?, ?, ?, ?, ?)",
            (source, attribute, _packed(cells.codes.at(examples, position), np.int8), p_bytes, since_bytes),
        )
    if cells.annotations:
        save_annotations(study, source, cells.annotations, cells.answers_since)
    save_class_sets(study, source, cells.class_sets)
    return source


def digest_of(study: Study, cells: Cells) -> str:
    digest = hashlib.sha256(json.dumps(cells.keys).encode())
    for position, attribute, p_bytes in _columns(study, cells):
        code_bytes = cells.codes.lines[:, position].copy()[cells.codes.line_of].tobytes()
        digest.update(b"%d:%b%b" % (attribute, code_bytes, p_bytes or b""))
    if lines := cells.annotations:
        digest.update(json.dumps([lines.names, lines.images.tolist(), lines.annotators.tolist()]).encode())
        digest.update(lines.codes[:, (lines.codes != UNKNOWN).any(axis=0)].tobytes())
    return digest.hexdigest()


def _columns(study: Study, cells: Cells) -> Iterator[tuple[int, int, bytes | None]]:
    """Each attribute that has a value: its position, its id and its probabilities."""
    used = per_attribute(is_known, cells.codes) > 0
    if cells.annotations:
        used |= is_known(cells.annotations.codes).any(axis=0)
    for position, attribute in compress(enumerate(attribute_ids(study)), used):
        p_bytes = None if cells.p_present is None else cells.p_present[:, position].astype("<f8").tobytes()
        yield position, attribute, p_bytes


def retire_all(study: Study, kind: SourceKind) -> None:
    """Stop using every import of this kind so far, and for labels their splits. The values stay in the study."""
    study.db.execute("UPDATE sources SET retired = 1, class_sets = '[]' WHERE kind = ?", (kind,))
    if kind == "labels":
        study.db.execute("DELETE FROM split_members WHERE kind = 'official'")
