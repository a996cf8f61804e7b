"""What stays private, in a folder beside the table: who is who, their counts and tiers, and where they have gone."""

import json
import os
import secrets
from collections.abc import Collection, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import asdict, dataclass, field
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any

import pandas as pd

from privlabel.core.errors import PrivlabelError
from privlabel.core.images.dataset_folders import read_manifest
from privlabel.core.messages import log
from privlabel.core.system.files import cache_folder, cannot_write, claimed, write_text
from privlabel.core.system.places import find_places, note_place
from privlabel.core.tables.read import read_table
from privlabel.core.tables.table import Expected, fold
from privlabel.core.tables.write import write_table
from privlabel.curation.publications import note_withdrawn, published_subjects
from privlabel.curation.subjects.layout import METADATA, subjects_in
from privlabel.curation.subjects.people import NAME, PHOTO, Person

NAMES, DROPPED, _RECORDS = "names.csv", "dropped.csv", "records.json"
SHARED_BY = "the same picture is listed for "
"""The one reason in DROPPED that names other people."""
_TABLES = "tables of subjects"
"""The token under which their places are noted."""
_FORMAT = 2


def private_folder(table: Path) -> Path:
    return table.with_name(f"{table.stem}.private")


@dataclass(frozen=True)
class Build:
    """An edition as it was written."""

    members: dict[str, dict[str, str]]
    """By id: their `tier`, their `basis`, and the day on which they were `counted` if that gave the tier."""
    rule: dict[str, Any] | None = None
    """The one that made the tiers, and places those who join."""
    faces: str | None = None
    """The table of synthetic faces, as a path from the table's folder."""


@dataclass
class Records:
    people: dict[str, Person] = field(default_factory=dict)
    """By id: everyone who has been in the table."""
    counts: list[dict[str, Any]] = field(default_factory=list)
    """The latest for each source and query, with its date and the folded name that it was asked for."""
    builds: dict[str, dict[str, Any]] = field(default_factory=dict)
    """By output folder, the latest last: its path `from_table`, and once it is written the fields of a Build."""
    asked: list[str] = field(default_factory=list)
    """The questions that the maintainer has been stopped with, so that going on is their answer."""
    published: dict[str, list[str]] = field(default_factory=dict)
    """By repository, who has gone there. This much of the record of publications travels with the table."""

    @property
    def withdrawn(self) -> set[str]:
        return {person.id for person in self.people.values() if person.withdrawn}

    def last_build(self, folder: Path | None = None) -> Build | None:
        """Into this folder, or else the latest of all, less those who have withdrawn."""
        written = {output: build for output, build in self.builds.items() if "members" in build}
        if not written:
            return None
        build, withdrawn = written.get(str(folder)) or next(reversed(written.values())), self.withdrawn
        members = {one: place for one, place in build["members"].items() if one not in withdrawn}
        return Build(members, build.get("rule"), build.get("faces"))

    def is_new_question(self, key: str) -> bool:
        if is_new := key not in self.asked:
            self.asked.append(key)
        return is_new

    def repositories_of(self, person: Person) -> list[str]:
        return [name for name, subjects in self.published.items() if person.id in subjects]

    def datasets(self, table: Path) -> list[Path]:
        """Where each build was written, and where it is if it has moved or was copied with the table."""
        places = [
            (Path(output), (table.parent / build["from_table"]).resolve()) for output, build in self.builds.items()
        ]
        return list(dict.fromkeys(chain.from_iterable(places)))

    def withdraw(self, person: Person, table: Path, wanted: Collection[str] = ()) -> None:
        """Forget all but the hashes that recognise them. Counts for the `wanted` queries are a namesake's too."""

        def is_theirs(name: str) -> bool:
            return bool(person.shares({NAME: [fold(name)]}))

        # A count of release 1.0 does not say whom it is for, and its query need not hold their name.
        self.counts = [
            entry
            for entry in self.counts
            if entry["query"] in wanted or ("subject" in entry and not is_theirs(entry["subject"]))
        ]
        if (path := private_folder(table) / DROPPED).exists():
            dropped = pd.read_csv(path, dtype=str, keep_default_na=False)
            sharers = dropped["reason"].map(lambda reason: reason.partition(SHARED_BY)[2])
            theirs = [any(map(is_theirs, names.split("; "))) for names in dropped["subject"] + "; " + sharers]
            write_text(path, dropped[~pd.Series(theirs, dtype=bool)].to_csv(index=False, lineterminator="\n"))
        self.people[person.id] = person.as_withdrawn()

    def follow_publications(self) -> None:
        for name, subjects in published_subjects().items():
            if ours := subjects & self.people.keys():
                self.published[name] = sorted({*ours, *self.published.get(name, ())})

    def save(self, table: Path) -> None:
        folder = private_folder(table)
        note_place(_TABLES, table)
        note_withdrawn(self.people[one] for one in self.withdrawn)
        write_text(folder / _RECORDS, json.dumps({"format": _FORMAT, **asdict(self)}, indent=1, ensure_ascii=False))
        if self.builds:
            # Those who have left stay for as long as an edition with them is in use.
            members = [build.get("members", ()) for build in self.builds.values()]
            named = set().union(*members, *self.published.values()) & self.people.keys() - self.withdrawn
            rows = [{"subject_id": one, **self.people[one].details} for one in sorted(named)]
            write_table(pd.DataFrame(rows, columns=None if rows else ["subject_id", "name"]).fillna(""), folder / NAMES)


@contextmanager
def changing_records(table: Path) -> Iterator[Records]:
    """The records, for one process at a time: saving an older state could undo a withdrawal."""
    folder = private_folder(table)
    if not table.is_file() and not folder.is_dir():
        raise PrivlabelError(f"There is no file {table}. The records are kept beside the table, so name its file.")
    with ExitStack() as held:
        try:
            held.enter_context(claimed(folder, partial(folder.mkdir, mode=0o700, exist_ok=True)))
        except OSError as error:
            raise cannot_write(folder, error) from error
        try:
            yield load_records(table)
        finally:
            with suppress(OSError):
                folder.rmdir()  # Only if nothing was saved.


def load_records(table: Path) -> Records:
    path = private_folder(table) / _RECORDS
    if not path.exists():
        return Records()
    try:
        stored = _upgraded(json.loads(path.read_text(encoding="utf-8")), path.parent)
        if stored.pop("format") > _FORMAT:
            raise PrivlabelError(f"A later privlabel has written {path}. Upgrade privlabel.")
        records = Records({one: Person(**own) for one, own in stored.pop("people").items()}, **stored)
    except (OSError, ValueError, TypeError, KeyError):
        raise PrivlabelError(f"Cannot read {path}, which lists who has withdrawn. Restore it from a backup.") from None
    records.follow_publications()
    return records


def known_tables(near: Path | None = None) -> dict[Path, Records]:
    """Each table that was used on this machine and still has its records, and those in the folder `near`."""
    beside = [path for path in near.resolve().glob("*.*") if private_folder(path).is_dir()] if near else []
    # By their records, under the name of a file that is still there if there is one.
    tables = {
        private_folder(table): table
        for table in sorted([*beside, *_tables_in_the_cache(), *find_places(_TABLES)], key=Path.is_file)
    }
    known = {}
    for table in (table for folder, table in tables.items() if os.access(folder / _RECORDS, os.R_OK)):
        try:
            known[table] = load_records(table)
        except PrivlabelError as error:  # It may have nothing to do with the command at hand.
            log.warning("%s", error)
    return known


def _upgraded(stored: dict[str, Any], folder: Path) -> dict[str, Any]:
    if "format" in stored:
        return stored
    people = {one: Person(one, secret=secrets.token_hex()) for one in (*stored["ids"].values(), *stored["withdrawn"])}
    for person in people.values():
        person.withdrawn, person.built = person.id in stored["withdrawn"], person.id in stored["images"]
        person.learn({PHOTO: stored["images"].get(person.id, ())})
    for key, one in stored["ids"].items():
        if key.startswith("#"):  # Hashed as it is now.
            people[one].marks.setdefault(NAME, []).append(key[1:])
        else:
            people[one].learn({NAME: [key]})
            people[one].details = {} if people[one].withdrawn else {"name": key.replace("_", " ")}
    active = {one: person for one, person in people.items() if not person.withdrawn}
    for row in _names(folder / "names.csv"):
        if (one := row.pop("subject_id")) in active:
            active[one].details = row
    builds = {}
    published: dict[str, list[str]] = {}
    for output, options in stored["builds"].items():
        members = {}
        for dataset in {Path(output), (folder.parent / options["from_table"]).resolve()}:
            rows = (dataset / METADATA).read_bytes().splitlines() if (dataset / METADATA).is_file() else []
            for row in (row for row in map(json.loads, rows) if row["subject_id"] in active):
                members[row["subject_id"]] = {"tier": row["tier"], "basis": row["basis"], "counted": ""}
            # Each copy that was published has its own list, which does not say who went there.
            for listed in dataset.parent.glob(".*.published"):
                copy = listed.with_name(listed.name[1:].removesuffix(".published"))
                if copy == dataset or subjects_in(read_manifest(copy).get("files", ())) & people.keys():
                    published |= {name: [] for name in listed.read_text(encoding="utf-8").split()}
        builds[output] = {"from_table": options["from_table"], "members": members}
    counts = list({(entry["source"], entry["query"]): entry for entry in stored["counts"]}.values())
    fields = {one: asdict(person) for one, person in people.items()}
    return {"format": _FORMAT, "people": fields, "counts": counts, "builds": builds, "published": published}


def _tables_in_the_cache() -> list[Path]:
    """Release 2.0 noted there each table from which somebody had withdrawn."""
    places: list[str] = []
    for note in (cache_folder() / "origins").glob("*"):
        with suppress(OSError, ValueError):
            places += json.loads(note.read_bytes())
    return list(map(Path, set(places)))


def _names(path: Path) -> list[dict[Any, str]]:
    has_rows = path.is_file() and len(path.read_bytes().splitlines()) > 1
    return read_table(path, Expected({"subject_id", "name"})).cells.to_dict("records") if has_rows else []
