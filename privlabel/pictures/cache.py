"""Landmarks and compared pairs by content, in the user's cache folder. It holds no pixels, and is safe to delete."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from typing import Any

from privlabel.core.messages import log
from privlabel.core.system.files import cache_folder

# A change to the landmarks or to the relations needs a new name.
_FILE = "pictures-3.sqlite"


class Cache:
    def __init__(self, db: sqlite3.Connection) -> None:
        self._db = db
        db.execute("PRAGMA journal_mode = WAL")
        db.execute("PRAGMA synchronous = NORMAL")
        db.execute("CREATE TABLE IF NOT EXISTS entries (key TEXT PRIMARY KEY, value NOT NULL)")

    def get(self, key: str) -> Any:
        row = self._db.execute("SELECT value FROM entries WHERE key = ?", (key,)).fetchone()
        return row and row[0]

    def put(self, key: str, value: bytes | str | int) -> None:
        with suppress(sqlite3.OperationalError):  # A full disk costs the next run time, and this one nothing.
            self._db.execute("INSERT OR REPLACE INTO entries VALUES (?, ?)", (key, value))


@contextmanager
def open_cache() -> Iterator[Cache]:
    try:
        cache_folder().mkdir(parents=True, exist_ok=True)
        (cache_folder() / _FILE).touch(mode=0o600)
        db = sqlite3.connect(cache_folder() / _FILE, isolation_level=None, timeout=60)
        cache = Cache(db)
    except (OSError, sqlite3.DatabaseError) as error:
        log.warning("Hashes are not cached: %s (%s). Delete it, or set PRIVLABEL_CACHE.", cache_folder() / _FILE, error)
        cache = Cache(db := sqlite3.connect(":memory:"))
    with closing(db):
        yield cache
