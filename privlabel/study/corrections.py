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
from pathlib import Path

import numpy as np
import pandas as pd

from privlabel.core.images.keys import match_keys
from privlabel.core.ratings.arrays import ABSENT, PRESENT, UNKNOWN, Codes, Mask, Ratings
from privlabel.core.taxonomy.one_class import ClassSets, with_several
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
    codes: Codes
    """(keys, attributes), under the taxonomy as it is now."""
    path: Path | None


def note_export(study: Study, ratings: Ratings, labels: Codes, path: Path | None) -> None:
    """An export must work on a study that is read-only, full or busy, so there it goes unrecorded."""
    names, codes = json.dumps([ratings.images, ratings.taxonomy.ids]).encode(), labels.tobytes()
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
        keys, attributes = json.loads(zlib.decompress(names))
        # A last column takes the attributes that are gone.
        codes = np.full((len(keys), len(ids) + 1), UNKNOWN, np.int8)
        then = np.frombuffer(zlib.decompress(stored), np.int8)
        codes[:, ids.get_indexer(attributes)] = then.reshape(len(keys), len(attributes))
        yield Exported(keys, codes[:, :-1], Path(path) if path else None)


@dataclass(frozen=True)
class _Original:
    codes: Codes
    """In the shape of the table."""
    changes: int
    is_in_place: bool = False
    """Whether it lay where the table lies."""


def repeated_cells(study: Study, new: Import, now: Ratings, own_rows: Mask | None, *, was_labels: bool) -> Mask:
    """(keys, attributes), as is `own_rows`: the cells that have their value from a row of their own.

    `was_labels` says that the table stood in for the labels until a moment ago.
    """
    table, sets = new.cells.codes, now.class_sets
    given = table != UNKNOWN
    current = _in_rows_of(new, now.find(new.cells.keys), now.corrected)
    answers, changes = _count_answers(given, sets), _count_answers(given & (table != current), sets)

    def original(keys: Sequence[str], codes: Codes, is_in_place: bool = False) -> _Original:
        then = _in_rows_of(new, match_keys(new.cells.keys, keys, range(len(keys))).found, codes)
        then = np.where(then == UNKNOWN, current, then)
        return _Original(then, _count_answers(given & (table != then), sets), is_in_place)

    covers_most = 2 * (given & (current != UNKNOWN)).sum() > (now.corrected != UNKNOWN).sum()
    is_like_now = 2 * changes <= answers or (covers_most and changes < answers)
    exports = [
        original(one.keys, one.codes, one.path is not None and one.path == new.path)
        for one in (_load_exports(study) if is_like_now or new.long_rows is not None else ())
    ]
    # Most rows of an export may have been fixed since, as the first suspects are.
    if not is_like_now and not any(one.is_in_place or 0 < 2 * one.changes < answers for one in exports):
        return np.zeros(table.shape, bool)
    exports = [one for one in exports if one.changes or not was_labels]
    # Exports have a row per cell, so a table of another shape has more likely come from the user's own files.
    files = [] if exports and new.long_rows is not None else [original(*one) for one in _label_files(study)]
    editions = [original(old.keys, old.codes, True)] if (old := last_edition(study, new)) else []
    source = _nearest(files, _Original(current, changes), exports, editions).codes
    return np.asarray(given & ~_stated(table, source, current, sets, own_rows))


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


def _stated(table: Codes, source: Codes, current: Codes, sets: ClassSets, own_rows: Mask | None) -> Mask:
    """An image's classes are one answer, so a change to one of them states the others too."""
    changed: Mask = (table != UNKNOWN) & (table != source)
    stated = changed.copy()
    for members in sets:
        own = changed[:, members]
        stated[:, members] = own.any(axis=1, keepdims=True)
        # Not the old class beside a new one, nor an untouched row against a class that the image has got since.
        rivalled = np.isin(np.arange(len(table)), with_several(table, members))[:, None]
        by_row = False if own_rows is None else own_rows[:, members]
        overtaken = by_row & (table[:, members] == ABSENT) & (current[:, members] == PRESENT)
        stated[:, members] &= own | ~(rivalled | overtaken)
    return stated


def _count_answers(cells: Mask, sets: ClassSets) -> int:
    in_sets = [cells[:, members] for members in sets]
    return int(cells.sum() - sum(own.sum() - own.any(axis=1).sum() for own in in_sets))


def _in_rows_of(new: Import, found: dict[str, int], codes: Codes) -> Codes:
    padded = np.vstack([codes, np.full((1, codes.shape[1]), UNKNOWN, np.int8)])
    return padded[[found.get(key, -1) for key in new.cells.keys]]


def _label_files(study: Study) -> Iterator[tuple[list[str], Codes]]:
    """Oldest first, with their earlier editions."""
    query = "SELECT id FROM sources WHERE kind = 'labels' ORDER BY id DESC LIMIT ?"
    for (source,) in reversed(study.db.execute(query, (_KEPT_EXPORTS,)).fetchall()):
        cells = load_cells(study, load_source(study, source))
        yield cells.keys, cells.codes
