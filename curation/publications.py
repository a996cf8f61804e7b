"""This user's record of what was published where, and of who has withdrawn."""

import json
import secrets
import sqlite3
from collections.abc import Collection, Iterable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path

import pandas as pd

from privlabel.core.errors import PrivlabelError
from privlabel.core.system.files import claimed, data_folder
from privlabel.curation.subjects.layout import subject_of
from privlabel.curation.subjects.people import Person

_SCHEMA = """
PRAGMA secure_delete = ON;
CREATE TABLE IF NOT EXISTS publications (
    id INTEGER PRIMARY KEY, repository TEXT COLLATE NOCASE, version TEXT, kind TEXT, state TEXT, folder TEXT,
    created TEXT DEFAULT (strftime('%Y-%m-%dT%H:%M:%SZ'))
);
CREATE TABLE IF NOT EXISTS files (
    publication INTEGER, file TEXT, subject TEXT, PRIMARY KEY (publication, file)
) WITHOUT ROWID;
CREATE TABLE IF NOT EXISTS withdrawn (subject TEXT, kind TEXT, mark TEXT, PRIMARY KEY (subject, kind, mark));
CREATE TABLE IF NOT EXISTS secret (id INTEGER PRIMARY KEY, key BLOB);
"""


class State(StrEnum):
    UNFINISHED = "unfinished"
    PUBLISHED = "published"
    PURGING = "purging"
    """The edition that a withdrawal makes, until the Hub has been read back."""
    PURGED = "purged"
    """Gone from the Hub with the rest of its history."""
    DELETED = "deleted"


_ON_THE_HUB = f"state NOT IN ('{State.PURGED}', '{State.DELETED}')"


@dataclass(frozen=True)
class Publication:
    repository: str
    version: str
    kind: str
    files: Collection[str]
    folder: Path | None = None


@contextmanager
def _record() -> Iterator[sqlite3.Connection]:
    """Open for one transaction."""
    path = data_folder() / "publications.sqlite"
    try:
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        path.touch(mode=0o600)
        with closing(sqlite3.connect(path, timeout=60)) as db, db:
            db.executescript(_SCHEMA)
            yield db
    except (OSError, sqlite3.Error) as error:
        raise PrivlabelError(
            f"Cannot use {path}, the record of publications: {error}. Restore it from a backup, or set PRIVLABEL_DATA "
            "to a folder that you can write to."
        ) from None


@contextmanager
def changing_repository(name: str) -> Iterator[None]:
    """One command at a time, or a publication could put back what a removal has just taken out."""
    lock = data_folder() / f"{name.casefold().replace('/', '--')}.lock"
    with _record():
        lock.touch()
    with claimed(lock, lock.touch):
        yield


def note_publication(publication: Publication, state: State) -> int:
    """Before anything is sent, so that what a killed command has left on the Hub is known too."""
    folder = publication.folder and str(publication.folder.resolve())
    key = publication.repository, publication.version
    with _record() as db:
        again = f"SELECT id FROM publications WHERE repository = ? AND version = ? AND {_ON_THE_HUB}"
        for (number,) in db.execute(again, key).fetchall():
            earlier = {file for (file,) in db.execute("SELECT file FROM files WHERE publication = ?", (number,))}
            if earlier == set(publication.files):
                if state == State.PURGING:
                    db.execute("UPDATE publications SET state = ? WHERE id = ?", (state, number))
                return int(number)
        (number,) = db.execute(
            "INSERT INTO publications (repository, version, kind, state, folder) VALUES (?, ?, ?, ?, ?) RETURNING id",
            (*key, publication.kind, state, folder),
        ).fetchone()
        db.executemany("INSERT INTO files VALUES (?, ?, ?)", [(number, f, subject_of(f)) for f in publication.files])
    return int(number)


def note_published(number: int) -> None:
    with _record() as db:
        db.execute("UPDATE publications SET state = ? WHERE id = ?", (State.PUBLISHED, number))


def note_gone(repository: str, state: State, *, but: int | None = None) -> None:
    """Nothing that was published there is left, except the edition `but`."""
    with _record() as db:
        query = f"UPDATE publications SET state = iif(id IS ?, ?, ?) WHERE repository = ? AND {_ON_THE_HUB}"
        db.execute(query, (but, State.PUBLISHED, state, repository))


def note_purged_elsewhere(repository: str, subjects: Collection[str]) -> None:
    """The Hub has nothing of them, so the editions that had them are gone."""
    query = f"""UPDATE publications SET state = ? WHERE repository = ? AND {_ON_THE_HUB}
                AND id IN (SELECT publication FROM files WHERE subject IN (SELECT value FROM json_each(?)))"""
    with _record() as db:
        db.execute(query, (State.PURGED, repository, json.dumps(list(subjects))))


def published_subjects() -> dict[str, set[str]]:
    """By repository, everyone of whom it may hold something, in any version."""
    query = f"""SELECT DISTINCT repository, subject FROM publications JOIN files ON publication = id
                WHERE subject NOT NULL AND {_ON_THE_HUB}"""
    found: dict[str, set[str]] = {}
    with _record() as db:
        for repository, subject in db.execute(query):
            found.setdefault(repository, set()).add(subject)
    return found


def purging_repositories() -> set[str]:
    with _record() as db:
        return {name for (name,) in db.execute("SELECT repository FROM publications WHERE state = ?", (State.PURGING,))}


def published_folders() -> set[Path]:
    """From which a dataset of subjects was published."""
    with _record() as db:
        rows = db.execute("SELECT folder FROM publications WHERE kind = 'subjects' AND folder NOT NULL")
        return {Path(folder) for (folder,) in rows}


def publications_table(repository: str | None, *, files: bool) -> pd.DataFrame:
    shown, grouped = (
        ("file, subject", "id, file")
        if files
        else ("kind, created, count(*) AS files, count(DISTINCT subject) AS subjects, folder", "id")
    )
    query = f"""SELECT repository, version, state, {shown} FROM publications JOIN files ON publication = id
                WHERE ?1 IS NULL OR repository = ?1 GROUP BY {grouped} ORDER BY {grouped}"""
    with _record() as db:
        return pd.read_sql(query, db, params=(repository,))


def note_withdrawn(people: Iterable[Person]) -> None:
    """The hashes that recognise them outlast the table and its private folder."""
    rows = [
        (one.id, kind, mark) for one in people for kind, marks in [("", [""]), *one.marks.items()] for mark in marks
    ]
    with _record() as db:
        db.executemany("INSERT OR IGNORE INTO withdrawn VALUES (?, ?, ?)", rows)


def withdrawn_people() -> dict[str, Person]:
    people: dict[str, Person] = {}
    with _record() as db:
        for subject, kind, mark in db.execute("SELECT * FROM withdrawn"):
            person = people.setdefault(subject, Person(subject, withdrawn=True))
            if kind:
                person.marks.setdefault(kind, []).append(mark)
    return people


def secret_key() -> bytes:
    with _record() as db:
        db.execute("INSERT OR IGNORE INTO secret VALUES (1, ?)", (secrets.token_bytes(32),))
        return bytes(db.execute("SELECT key FROM secret").fetchone()[0])
