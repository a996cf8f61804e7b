"""Before a publication: that nobody who has withdrawn goes back to the Hub, under any id."""

from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

from privlabel.core.errors import PrivlabelError
from privlabel.core.wording import some
from privlabel.curation.hub import Edition, Repository
from privlabel.curation.publications import published_subjects, withdrawn_people
from privlabel.curation.subjects.layout import subjects_in
from privlabel.curation.subjects.people import ID, PHOTO, Likeness, Person
from privlabel.curation.subjects.purging import needs_purge
from privlabel.curation.subjects.records import Records, changing_records, known_tables, private_folder
from privlabel.curation.subjects.roll import remove_command, require_allowed, unchecked_rows

_SOME_TABLE = Path("TABLE")


def _tables_of(folder: Path, subjects: Collection[str]) -> dict[Path, Records]:
    """Those that know any of these subjects, and first the one that built this very folder."""
    found = [(table, own) for table, own in known_tables(folder.parent).items() if own.people.keys() & subjects]
    return dict(sorted(found, key=lambda pair: folder.resolve() not in pair[1].datasets(pair[0])))


def note_in_tables(folder: Path, manifest: Mapping[str, Any]) -> None:
    """So that a removal knows of the publication also where the table is taken to another machine."""
    for table in _tables_of(folder, subjects_in(manifest["files"])):
        with changing_records(table) as records:
            records.save(table)


def require_none_withdrawn(folder: Path, manifest: Mapping[str, Any], edition: Edition | None = None) -> None:
    """By what this machine knows, and by the list in the repository's `edition`.

    That list holds opaque ids alone. Only private records can tell that a subject with another id is one of them.
    """
    subjects, listed = subjects_in(manifest["files"]), edition.withdrawn if edition else set()
    tables = _tables_of(folder, subjects | listed)
    withdrawn = withdrawn_people()
    for records in tables.values():
        for one in records.people.keys() & (listed | records.withdrawn):
            withdrawn.setdefault(one, records.people[one])
    homes = {one: table for table, records in reversed(tables.items()) for one in records.people.keys() & subjects}
    if one := min(subjects & {*withdrawn, *listed}, default=""):
        is_built_here = one in homes and folder.resolve() in tables[homes[one]].datasets(homes[one])
        fix = f"Run: {remove_command(homes[one], one)}" if is_built_here else "Delete this copy, and get a current one."
        raise PrivlabelError(f"{folder} holds {one}, who has withdrawn. {fix}")
    people = {one: tables[table].people[one] for one, table in homes.items()}
    for one, table in sorted(homes.items()):
        # Those of the same table were told apart when it was built.
        for other in sorted(withdrawn.keys() - tables[table].people.keys()):
            _require_other(people[one], withdrawn[other], table, is_listed=other in listed)
    # Whoever the repository holds now has passed already, and a build has compared its rows with those that it lists.
    newcomers = subjects - subjects_in(edition.files if edition else ())
    for one in sorted(newcomers):
        compared = {*manifest.get("withdrawn", ()), *(withdrawn if one in people else ())}
        if (unknown := sorted(listed - compared)) and (one not in people or not people[one].is_synthetic):
            place = private_folder(homes[one]) if one in homes else "beside the table"
            raise PrivlabelError(
                f"The repository lists {some(unknown, 3)} as withdrawn, and nothing here tells whether {folder} has "
                f"them under another id. Get the private folder of whoever removed them, put it in place ({place}), "
                f"and build again. If it is lost, check that no row is that person, and run: "
                f"{remove_command(homes.get(one, _SOME_TABLE), unknown[0])} --repository OWNER/NAME"
            )


def _require_other(person: Person, withdrawn: Person, table: Path, *, is_listed: bool) -> None:
    likeness = withdrawn.likeness_across_tables(person.marks)
    command = remove_command(table, person.id)
    if likeness == Likeness.UNCLEAR and PHOTO in withdrawn.shares(person.marks):
        raise PrivlabelError(
            f"{person.name!r} has had a photo of {withdrawn.id}, who has withdrawn from another table. If it is the "
            f"same person, run: {command}\nIf not, build with that table's private folder, which leaves the photo out."
        )
    if likeness == Likeness.SAME:
        raise PrivlabelError(f"{person.name!r} has withdrawn, as {withdrawn.id} of another table. Run: {command}")
    # An id may have been in the table before the question came up. That is too little where they withdrew from.
    if likeness == Likeness.UNCLEAR and (is_listed or not person.marks.get(ID)):
        first = f"copy the other table's private folder to {private_folder(table)}, " if is_listed else ""
        raise PrivlabelError(
            f"{person.name!r} has the name of {withdrawn.id}, who has withdrawn from another table. If it is the same "
            f"person, run: {command}\nIf not, {first}give the row an `id` of its own, and build again."
        )


def require_still_allowed(folder: Path, manifest: Mapping[str, Any]) -> None:
    """Since the build, the table may have come to say that someone in it no longer consents."""
    subjects = subjects_in(manifest["files"])
    for table, records in _tables_of(folder, subjects).items():
        for one in unchecked_rows(table, records) or ():
            if one.likeness == Likeness.SAME and one.person.id in subjects:
                require_allowed(one, table, records)


def require_purged(repository: Repository, edition: Edition) -> None:
    """A publication that succeeded would say that all is well with the repository."""
    recorded = published_subjects().get(repository.name, set())
    if left := needs_purge(repository, edition, edition.withdrawn | (recorded & withdrawn_people().keys()), recorded):
        raise PrivlabelError(
            f"The removal of {some(sorted(left), 3)} from {repository.name} has not finished. "
            f"First run: {remove_command(_SOME_TABLE, min(left))}"
        )
