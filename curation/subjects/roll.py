"""The rows of a table as people: each one recognised or new, and allowed to take part."""

import shlex
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from privlabel.core.errors import PrivlabelError
from privlabel.core.wording import some
from privlabel.curation.publications import secret_key
from privlabel.curation.subjects.people import NAME, Likeness, Marks, Person, identify, new_person
from privlabel.curation.subjects.records import Records
from privlabel.curation.subjects.table import MayNotTakePartError, Row, Subject, check_row, read_rows
from privlabel.pictures.duplicates import content_hashes

_MOST_QUESTIONS = 20


@dataclass(frozen=True)
class Recognised:
    row: Row
    marks: Marks
    likeness: Likeness
    person: Person
    """Who the row is, or may be. For Likeness.OTHER it is a new person."""


@dataclass(frozen=True)
class Roll:
    subjects: dict[str, Subject]
    """By id, in the order of the rows."""
    withdrawn: list[str]
    """The names in the rows of those who have withdrawn."""


def remove_command(table: Path, subject: str) -> str:
    return shlex.join(["privlabel", "subjects", "remove", str(table), subject])


def recognise(rows: Sequence[Row], records: Records) -> list[Recognised]:
    hashes = content_hashes(path for row in rows for path in row.images)
    marks, key, taken = [row.marks(hashes) for row in rows], secret_key(), set(records.people)
    found = []
    for row, own, (likeness, known) in zip(rows, marks, identify(marks, records.people.values()), strict=True):
        person = known or new_person(own, key, taken)
        taken.add(person.id)
        found.append(Recognised(row, own, likeness, person))
    return found


def call_roll(table: Path, records: Records, faces: Path | None = None) -> Roll:
    """Brings the records' people up to date. Refuses the whole table if anyone is in doubt, or may not take part."""
    roll = Roll({}, [])
    found = recognise([*read_rows(table), *(read_rows(faces) if faces else ())], records)
    if questions := [f"{one.row.place}: {_question(one)}" for one in found if one.likeness == Likeness.UNCLEAR]:
        raise PrivlabelError("\n".join(questions[:_MOST_QUESTIONS]))
    for one in found:
        row, person = one.row, one.person
        if person.withdrawn:
            roll.withdrawn.append(row.name)
            continue
        try:
            subject = roll.subjects[person.id] = check_row(row)
        except MayNotTakePartError as error:
            raise PrivlabelError(f"{row.place}: {error} {_way_out(table, records, person)}") from None
        except ValueError as error:
            raise PrivlabelError(f"{row.place}: {error}") from None
        person.learn(one.marks)
        person.details = person.details or {"name": subject.name}
        records.people[person.id] = person
    return roll


def _question(one: Recognised) -> str:
    person, name = one.person, one.row.name
    what = "name" if NAME in person.shares(one.marks) else "`id`"
    who = "a subject who has withdrawn" if person.withdrawn else f"{person.name!r} of an earlier build"
    if_same = "delete the row" if person.withdrawn else f"put {person.id} in the row's `id` column"
    return (
        f"{name!r} has the {what} of {who}, but none of their photos. If it is the same person, {if_same}. "
        "If not, give the row an `id` that nobody has had."
    )


def _way_out(table: Path, records: Records, person: Person) -> str:
    if not person.built:
        return "Correct the row, or delete it."
    where = some(records.repositories_of(person)) or "a dataset that you have built"
    return f"They are in {where}. Unless the row is wrong, withdraw them: {remove_command(table, person.id)}"
