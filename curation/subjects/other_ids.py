"""Under which other ids a person who withdraws is, or may be, in some dataset."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from privlabel.core.wording import count, some
from privlabel.curation.hub import Edition
from privlabel.curation.publications import published_subjects
from privlabel.curation.subjects.layout import subjects_in
from privlabel.curation.subjects.people import ID, PHOTO, Likeness, Person
from privlabel.curation.subjects.records import Records, known_tables, private_folder
from privlabel.curation.subjects.roll import Recognised, remove_command


@dataclass
class Elsewhere:
    twins: list[Person] = field(default_factory=list)
    """In the same table, as release 2.0 gave a corrected spelling a second id."""
    same: list[tuple[Path, str]] = field(default_factory=list)
    """Other tables, with their id in each."""
    questions: list[str] = field(default_factory=list)
    """These hold up the removal until an `id` or another removal answers them."""
    doubts: dict[str, str] = field(default_factory=dict)
    """By a key that names nobody: what only the maintainer can check."""


def find_elsewhere(person: Person, table: Path, records: Records, rows: Sequence[Recognised]) -> Elsewhere:
    """In this table, in those beside it, and in any that has published them. `records` learn of those repositories."""
    found, here, last = Elsewhere(), table.resolve(), records.last_build()
    present = {one.person.id for one in rows} or set(last.members if last else ())
    for one in records.people.values():
        if one.id != person.id and not one.withdrawn and person.shares({PHOTO: one.marks.get(PHOTO, ())}):
            if one.id not in present and person.has_all(one.marks[PHOTO]):
                found.twins.append(one)
            elif records.repositories_of(one):
                found.doubts[f"{person.id} {one.id}"] = _doubt(one, table, records, "one of their photos")
    for other, theirs in known_tables(here.parent).items():
        for one in theirs.people.values() if private_folder(other) != private_folder(here) else ():
            likeness = Likeness.SAME if one.id == person.id else person.likeness_across_tables(one.marks)
            is_told_apart = one.id != person.id and one.id in records.people
            if one.withdrawn or likeness == Likeness.OTHER or is_told_apart:
                continue
            if not (repositories := theirs.repositories_of(one)) and other.parent != here.parent:
                continue
            if likeness == Likeness.SAME:
                found.same.append((other, one.id))
                # So that this command, repeated after a failure, still goes there.
                records.published |= {name: [*records.published.get(name, ()), one.id] for name in repositories}
            elif PHOTO in person.shares(one.marks):
                found.doubts[f"{person.id} {one.id}"] = _doubt(one, other, theirs, "one of their photos")
            elif one.built and one.marks.get(ID):
                found.doubts[f"{person.id} {one.id}"] = _doubt(one, other, theirs, "other photos")
            elif one.built:
                doubt = _doubt(one, other, theirs, "other photos")
                found.questions.append(f"{doubt}\nIf not, give that row an `id`, and build it again.")
    return found


def _doubt(person: Person, table: Path, records: Records, photos: str) -> str:
    return (
        f"{some(records.repositories_of(person)) or 'A dataset'} has {person.name!r} from {table}, with {photos}. "
        f"If that shows the same person, run: {remove_command(table, person.id)}"
    )


def unknown_to_the_records(
    person: Person, table: Path, records: Records, editions: Mapping[str, Edition], *, has_others: bool
) -> dict[str, str]:
    """Ids that were made on another machine, or whose records are lost, cannot be told from this person's."""
    known = set(records.people).union(*(theirs.people for theirs in known_tables(table.parent).values()))
    held = {name: subjects_in(edition.files) for name, edition in editions.items()}
    # Where they were found beside others of this table, the edition has their one id.
    unsure = {
        name: ids - known
        for name, ids in held.items()
        if not (person.id in editions[name].withdrawn and (ids & known or not person.marks))
    }
    if not records.builds:
        unsure = {name: ids - known for name, ids in published_subjects().items() if name not in held} | unsure
    fix = f"Run this with the records that built it, or find their id there: {remove_command(table, 'ID')} --repository"
    doubts = {
        f"{person.id} {name}": f"{name} has {count(len(ids), 'subject')} whom no records here know. {fix} {name}"
        for name, ids in unsure.items()
        if ids
    }
    if records.withdrawn == records.people.keys() and not (records.builds or editions or doubts or has_others):
        doubts[f"{person.id} unbuilt"] = (
            f"{private_folder(table)} records no build. If the table was built on another machine or under another "
            "name, run this there too."
        )
    return doubts
