"""The labels as they stood at the latest exports, which tell what was changed in a table that comes back."""

import hashlib
import json
import sqlite3
import zlib
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from privlabel.core.ratings.arrays import UNKNOWN, Codes, Ratings
from privlabel.study.attributes import load_taxonomy
from privlabel.study.database import Study

KEPT_EXPORTS = 30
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
            (path is None, KEPT_EXPORTS),
        )


def load_exports(study: Study) -> Iterator[Exported]:
    """Oldest first."""
    ids = pd.Index(load_taxonomy(study).ids)
    for path, names, stored in study.db.execute("SELECT path, names, codes FROM exports ORDER BY id").fetchall():
        keys, attributes = json.loads(zlib.decompress(names))
        # A last column takes the attributes that are gone.
        codes = np.full((len(keys), len(ids) + 1), UNKNOWN, np.int8)
        then = np.frombuffer(zlib.decompress(stored), np.int8)
        codes[:, ids.get_indexer(attributes)] = then.reshape(len(keys), len(attributes))
        yield Exported(keys, codes[:, :-1], Path(path) if path else None)
