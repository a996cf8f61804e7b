"""Which cells of a table of corrections someone has changed, and which it only repeats.

A short list states each of its rows. A table that is mostly the study's labels is a copy, and states only where it
differs from what it was copied from: an export, a label file, or its own last edition. So the study keeps the
labels as they stood at the latest exports.
"""

import hashlib
import json
import sqlite3
import zlib
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from privlabel.core.images.keys import match_keys
from privlabel.core.ratings.arrays import (
    ABSENT,
    PRESENT,
    UNKNOWN,
    UNSAID,
    CodeGrid,
    Codes,
    Mask,
    MaskGrid,
    Positions,
    Ratings,
    best_of,
    is_known,
)
from privlabel.core.ratings.grid import Grid, combine, count_cells, per_row
from privlabel.core.taxonomy.one_class import ClassSets, columns_of, has_several
from privlabel.study.database import Study
from privlabel.study.import_editions import Import, last_edition
from privlabel.study.sources import load_cells, load_source
from privlabel.study.stored_taxonomy import load_taxonomy

_KEPT_EXPORTS = 30
"""Of those to a file, and as many of the others."""
_PATIENCE_SECONDS = 2


@dataclass(frozen=True)
class Exported:
    keys: list[str]
    codes: CodeGrid
    """(keys, attributes), under the taxonomy as it is now."""
    path: Path | None


def note_export(study: Study, ratings: Ratings, labels: CodeGrid, path: Path | None) -> None:
    """An export must work on a study that is read-only, full or busy, so there it goes unrecorded."""
    labels = combine(lambda codes: codes, labels)  # Equal labels then have equal lines.
    names = json.dumps([ratings.images, ratings.taxonomy.ids, labels.line_of.tolist()]).encode()
    codes = labels.lines.tobytes()
    identity = hashlib.sha256(names + codes).hexdigest(), str(path.resolve()) if path else ""
    if study.db.execute("SELECT digest, path FROM exports ORDER BY id DESC").fetchone() == identity:
        return
    row = *identity, zlib.compress(names, 1), zlib.compress(codes, 1)
    with suppress(sqlite3.OperationalError), study.waiting_at_most(_PATIENCE_SECONDS), study.writing():
        study.db.execute("INSERT OR REPLACE INTO exports (digest, path, names, codes) VALUES (?, ?, ?, ?)", row)
        study.db.execute(
            """DELETE FROM exports WHERE id IN
               (SELECT id FROM exports WHERE (path = '') = ? ORDER BY id DESC LIMIT -1 OFFSET ?)""",
            (path is None, _KEPT_EXPORTS),
        )


def _load_exports(study: Study) -> Iterator[Exported]:
    """Oldest first."""
    ids = pd.Index(load_taxonomy(study).ids)
    for path, names, stored in study.db.execute("SELECT path, names, codes FROM exports ORDER BY id").fetchall():
        keys, attributes, line_of = json.loads(zlib.decompress(names))
        then = np.frombuffer(zlib.decompress(stored), np.int8).reshape(-1, len(attributes))
        # A last column takes the attributes that are gone.
        lines = np.full((len(then), len(ids) + 1), UNKNOWN, np.int8)
        lines[:, ids.get_indexer(attributes)] = then
        yield Exported(keys, Grid(lines[:, :-1], np.array(line_of, np.intp)), Path(path) if path else None)


@dataclass(frozen=True)
class _Original:
    codes: CodeGrid
    """In the shape of the table."""
    changes: int
    is_in_place: bool = False
    """Whether it lay where the table lies."""


def repeated_cells(study: Study, new: Import, now: Ratings, own_rows: MaskGrid | None, *, was_labels: bool) -> MaskGrid:
    """(keys, attributes), as is `own_rows`: the cells that have their value from a row of their own.

    `was_labels` says that the table stood in for the labels until a moment ago.
    """
    table, sets = new.cells.codes, now.class_sets
    current = _in_rows_of(new, now.find(new.cells.keys), now.corrected_grid)

    def changes_from(codes: CodeGrid) -> int:
        return int(per_row(lambda own, then: _answers(is_known(own) & (own != then), sets), table, codes).sum())

    def original(keys: Sequence[str], codes: CodeGrid, is_in_place: bool = False) -> _Original:
        then = _in_rows_of(new, match_keys(new.cells.keys, keys, range(len(keys))).found, codes)
        then = combine(best_of, current, then)
        return _Original(then, changes_from(then), is_in_place)

    answers, changes = changes_from(Grid.full(table.shape, UNSAID)), changes_from(current)
    covered = count_cells(lambda own, current: is_known(own) & is_known(current), table, current)
    covers_most = 2 * covered > count_cells(is_known, now.corrected_grid)
    is_like_now = 2 * changes <= answers or (covers_most and changes < answers)
    exports = [
        original(one.keys, one.codes, one.path is not None and one.path == new.path)
        for one in (_load_exports(study) if is_like_now or new.long_rows is not None else ())
    ]
    # Most rows of an export may have been fixed since, as the first suspects are.
    if not is_like_now and not any(one.is_in_place or 0 < 2 * one.changes < answers for one in exports):
        return Grid.full(table.shape, np.False_)
    exports = [one for one in exports if one.changes or not was_labels]
    # Exports have a row per cell, so a table of another shape has more likely come from the user's own files.
    files = [] if exports and new.long_rows is not None else [original(*one) for one in _label_files(study)]
    editions = [original(old.keys, old.codes, True)] if (old := last_edition(study, new)) else []
    source = _nearest(files, _Original(current, changes), exports, editions).codes
    own_rows = Grid.full(table.shape, np.False_) if own_rows is None else own_rows
    return combine(partial(_repeated, sets), table, source, current, own_rows)


def _nearest(
    files: list[_Original], current: _Original, exports: list[_Original], edition: list[_Original]
) -> _Original:
    """The one from which the table needs the fewest changes. Of equals, the latest export."""
    if places := [at for at, one in enumerate(exports) if one.is_in_place]:
        # The file was written by that export, so it holds nothing older. A later one may have been saved over it.
        return min([*edition, *exports[places[-1] :]], key=lambda one: one.changes)
    ordered = [*files, current, *exports, *edition]
    best = min(reversed(ordered), key=lambda one: one.changes)
    if best.changes or best.is_in_place or not current.changes:
        return best
    # A table is imported to change something. One that takes the only change back equals the labels from before it.
    later = ordered[max(at for at, one in enumerate(ordered) if one is best) + 1 :]
    return next((one for one in reversed(later) if one.changes == 1), best)


def _repeated(sets: ClassSets, table: Codes, source: Codes, current: Codes, own_rows: Mask) -> Mask:
    """An image's classes are one answer, so a change to one of them states the others too."""
    changed: Mask = is_known(table) & (table != source)
    stated = changed.copy()
    for members in sets:
        columns = columns_of(members)
        own = changed[:, columns]
        # Not the old class beside a new one, nor an untouched row against a class that the image has got since.
        rivalled = has_several(table, members)[:, None]
        overtaken = own_rows[:, columns] & (table[:, columns] == ABSENT) & (current[:, columns] == PRESENT)
        stated[:, columns] = own.any(axis=1, keepdims=True) & (own | ~(rivalled | overtaken))
    return np.asarray(is_known(table) & ~stated)


def _answers(cells: Mask, sets: ClassSets) -> Positions:
    """(rows,): how many of these cells each has. Those of a set are one."""
    in_sets = [np.count_nonzero(cells[:, columns_of(members)], axis=1) for members in sets]
    return np.asarray(np.count_nonzero(cells, axis=1) - sum((own - 1).clip(0) for own in in_sets))


def _in_rows_of(new: Import, found: dict[str, int], codes: CodeGrid) -> CodeGrid:
    return codes.with_rows_or(np.array([found.get(key, -1) for key in new.cells.keys], np.intp), UNSAID)


def _label_files(study: Study) -> Iterator[tuple[list[str], CodeGrid]]:
    """Oldest first, with their earlier editions."""
    query = "SELECT id FROM sources WHERE kind = 'labels' ORDER BY id DESC LIMIT ?"
    for (source,) in reversed(study.db.execute(query, (_KEPT_EXPORTS,)).fetchall()):
        cells = load_cells(study, load_source(study, source))
        yield cells.keys, cells.codes
