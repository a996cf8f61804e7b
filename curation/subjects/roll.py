"""The rows of a table as people: each one recognised or new, and allowed to take part."""

import shlex
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from privlabel.core.errors import PrivlabelError
from privlabel.core.messages import held_messages
from privlabel.core.wording import some
from privlabel.curation.publications import secret_key
from privlabel.curation.subjects.people import ID, NAME, PHOTO, Likeness, Marks, Person, identify, new_person
from privlabel.curation.subjects.records import Records
from privlabel.curation.subjects.subject_table import MayNotTakePartError, Row, Subject, check_row, read_rows
from privlabel.pictures.copy_groups import content_hashes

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


def unchecked_rows(table: Path, records: Records) -> list[Recognised] | None:
    """For when nothing that is wrong with the table may stand in the way. None if it cannot be read at all."""
    with suppress(PrivlabelError), held_messages():
        return recognise(read_rows(table, checked=False), records)
    return None


def call_roll(table: Path, records: Records, faces: Path | None = None, *, saving: bool = False) -> Roll:
    """Brings the records' people up to date. Refuses the whole table if anyone is in doubt, or may not take part."""
    roll = Roll({}, [])
    found = recognise([*read_rows(table), *(read_rows(faces) if faces else ())], records)
    if questions := _questions(found, records):
        if saving:
            records.save(table)
        raise PrivlabelError("\n".join(questions[:_MOST_QUESTIONS]))
    for one in found:
        person = one.person
        if person.withdrawn:
            roll.withdrawn.append(one.row.name)
            continue
        roll.subjects[person.id] = require_allowed(one, table, records)
        # A photo is theirs once a build has used it. Until then it may be one that two rows list.
        person.learn({**one.marks, PHOTO: ()})
        person.details = person.details or {"name": one.row.name}
        records.people[person.id] = person
    return roll


def require_allowed(one: Recognised, table: Path, records: Records) -> Subject:
    try:
        return check_row(one.row)
    except MayNotTakePartError as error:
        where = some(records.repositories_of(one.person)) or "a dataset that you have built"
        way_out = (
            f"Correct the row if it is wrong or incomplete. If they may no longer be in {where}, withdraw them: "
            f"{remove_command(table, one.person.id)}"
            if one.person.built
            else "Correct the row, or delete it."
        )
        raise PrivlabelError(f"{one.row.place}: {error} {way_out}") from None
    except ValueError as error:
        raise PrivlabelError(f"{one.row.place}: {error}") from None


def _questions(found: Sequence[Recognised], records: Records) -> list[str]:
    questions = []
    known = [one for one in found if one.likeness == Likeness.SAME and one.marks[ID]]
    has_new_ids = any(ID not in one.person.shares(one.marks) and one.person.id not in one.marks[ID] for one in known)
    withdrawn = [records.people[one] for one in records.withdrawn - {one.person.id for one in known}]
    for one in found:
        place, name, person = one.row.place, one.row.name, one.person
        if one.likeness == Likeness.UNCLEAR:
            records.is_new_question(person.id)
            shared = person.shares(one.marks)
            what = "a photo" if PHOTO in shared else "the name" if NAME in shared else "the `id`"
            who = "a subject who has withdrawn" if person.withdrawn else f"{person.name!r} of an earlier build"
            if_same = "delete the row" if person.withdrawn else f"put {person.id} in the row's `id` column"
            questions.append(
                f"{place}: {name!r} has {what} of {who}, and nothing else of theirs. If it is the same person, "
                f"{if_same}. If not, give the row an `id` that nobody has had."
            )
        # An id that came with everybody else's answers no question.
        elif has_new_ids and one.likeness == Likeness.OTHER:
            namesakes = [other for other in withdrawn if NAME in other.shares(one.marks)]
            if [other for other in namesakes if records.is_new_question(other.id)]:
                questions.append(
                    f"{place}: {name!r} has the name of a subject who has withdrawn. If it is the same person, delete "
                    "the row. If not, repeat the command."
                )
    return questions
