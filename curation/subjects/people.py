"""Who is who: telling which row of a table is which person of an earlier build, or one who has withdrawn."""

import hashlib
import hmac
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from enum import Enum, auto
from itertools import count

NAME, ID, PHOTO, ORIGIN = "name", "id", "photo", "origin"
Marks = Mapping[str, Collection[str]]
"""By kind, what a person is known by: folded names, the table's `id`, and their photos' hashes and origins.

An origin is a path with its source, which stays when the photo is cropped or saved again.
"""
_WEIGHTS = {PHOTO: 8, ID: 4, NAME: 2, ORIGIN: 1}


class Likeness(Enum):
    SAME = auto()
    UNCLEAR = auto()
    OTHER = auto()


@dataclass
class Person:
    id: str
    """What the dataset calls them."""
    marks: dict[str, list[str]] = field(default_factory=dict)
    """All that they have ever had. Once they withdraw, only hashes are kept."""
    withdrawn: bool = False
    secret: str = ""
    """Keeps a photo that anyone can find from giving away its file's name in the dataset."""
    details: dict[str, str] = field(default_factory=dict)
    """Their row of names.csv, as of their last build. Before any, the name alone."""
    built: bool = False
    """Whether a dataset has had them, so that their id must never pass to another."""
    tier: str = ""
    basis: str = ""
    counted: str = ""
    """The day of the count that gave the tier."""

    @property
    def name(self) -> str:
        return self.details.get("name", self.id)

    def _as_kept(self, value: str) -> str:
        return hashlib.sha256(f"{self.id}/{value}".encode()).hexdigest() if self.withdrawn else value

    def shares(self, marks: Marks) -> set[str]:
        """The kinds in which they have one of these."""
        return {
            kind
            for kind, values in marks.items()
            if any(self._as_kept(one) in self.marks.get(kind, ()) for one in values)
        }

    def learn(self, marks: Marks) -> None:
        for kind, values in marks.items():
            if new := {self._as_kept(one) for one in values if one != self.id}:
                # An id that the table has changed may be somebody else's next.
                self.marks[kind] = sorted(new if kind == ID else {*new, *self.marks.get(kind, ())})

    def as_withdrawn(self) -> "Person":
        if self.withdrawn:
            return self
        nameless = Person(self.id, withdrawn=True)
        nameless.learn(self.marks)
        return nameless

    def likeness(self, marks: Marks) -> Likeness:
        """To a row of their own table. An `id` there is the maintainer's answer, but rows also get numbered anew."""
        shared, given, has_past = self.shares(marks), marks[ID], self.built or self.withdrawn
        told_apart = bool(given and self.marks.get(ID)) and ID not in shared
        if self.id in given or (PHOTO in shared and (NAME in shared or self.withdrawn or not told_apart)):
            return Likeness.SAME
        if ID in shared:
            is_row_number = shared == {ID} and all(one.isdecimal() for one in given)
            return Likeness.UNCLEAR if is_row_number and has_past else Likeness.SAME
        if NAME not in shared or told_apart:
            return Likeness.OTHER
        if ORIGIN in shared or not has_past or not (marks[PHOTO] or given):
            return Likeness.SAME
        return Likeness.OTHER if given else Likeness.UNCLEAR

    def likeness_across_tables(self, marks: Marks) -> Likeness:
        """To a person of another table, whose ids and paths may be the same by chance."""
        shared = self.shares(marks)
        if PHOTO in shared or {NAME, ID} <= shared:
            return Likeness.SAME
        return Likeness.UNCLEAR if NAME in shared else Likeness.OTHER


def identify(rows: Sequence[Marks], people: Collection[Person]) -> list[tuple[Likeness, Person | None]]:
    """For each row, who it is or may be. The likest pairs go first, and nobody is two rows."""
    holders = defaultdict(list)
    for person in people:
        for kind, values in [(ID, [person.id]), *person.marks.items()]:
            for value in values:
                holders[kind, value].append(person)
    withdrawn, pairs = [person for person in people if person.withdrawn], []
    for row, marks in enumerate(rows):
        near = [person for kind in (ID, NAME, PHOTO) for value in marks[kind] for person in holders[kind, value]]
        for person in {one.id: one for one in (*near, *withdrawn)}.values():
            if (likeness := person.likeness(marks)) != Likeness.OTHER:
                weight = sum(_WEIGHTS[kind] for kind in person.shares(marks))
                rank = likeness != Likeness.SAME, person.id not in marks[ID], -weight, not person.withdrawn
                pairs.append((rank, row, likeness, person))
    found: list[tuple[Likeness, Person | None]] = [(Likeness.OTHER, None)] * len(rows)
    taken = set()
    for _, row, likeness, person in sorted(pairs, key=lambda pair: pair[:2]):
        if found[row][1] is None and (person.withdrawn or person.id not in taken):
            found[row] = likeness, person
            taken.add(person.id)
    return found


def new_person(marks: Marks, key: bytes, taken: Collection[str]) -> Person:
    """The same row gives the same id under one key. Without the key, no id can be told from a name and a photo."""
    start = f"{min(marks[NAME])}/{min(marks[PHOTO], default='')}"
    secrets = (hmac.new(key, f"{start}/{attempt}".encode(), "sha256").hexdigest() for attempt in count())
    people = (Person(f"s{secret[:12]}", secret=secret[12:]) for secret in secrets)
    return next(person for person in people if person.id not in taken)
