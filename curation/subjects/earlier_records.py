"""The private records as releases 1.0 and 2.0 wrote them, which went by names alone."""

import json
import secrets
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from typing import Any

from privlabel.core.images.dataset_folders import read_manifest
from privlabel.core.system.files import cache_folder
from privlabel.core.tables.read import read_table
from privlabel.core.tables.table import Expected
from privlabel.curation.subjects.layout import METADATA, subjects_in
from privlabel.curation.subjects.people import NAME, PHOTO, Person

FORMAT = 2


def upgraded(stored: dict[str, Any], folder: Path) -> dict[str, Any]:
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
    return {"format": FORMAT, "people": fields, "counts": counts, "builds": builds, "published": published}


def tables_in_the_cache() -> list[Path]:
    """Release 2.0 noted there each table from which somebody had withdrawn."""
    places: list[str] = []
    for note in (cache_folder() / "origins").glob("*"):
        with suppress(OSError, ValueError):
            places += json.loads(note.read_bytes())
    return list(map(Path, set(places)))


def _names(path: Path) -> list[dict[Any, str]]:
    has_rows = path.is_file() and len(path.read_bytes().splitlines()) > 1
    return read_table(path, Expected({"subject_id", "name"})).cells.to_dict("records") if has_rows else []
