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
    is_synthetic: bool = False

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

    def has_all(self, photos: Collection[str]) -> bool:
        return bool(photos) and all(self.shares({PHOTO: [photo]}) for photo in photos)

    def likeness(self, marks: Marks) -> Likeness:
        """To a row of their own table. Two kinds of mark settle it. With one, the row's `id` is the answer."""
        shared, given = self.shares(marks), marks[ID]
        words = {word for name in self.marks.get(NAME, ()) for word in name.split("_")}
        is_named_alike = NAME in shared or not words.isdisjoint(min(marks[NAME]).split("_"))
        if self.id in given or {ID, PHOTO} <= shared or {NAME, ORIGIN} <= shared:
            return Likeness.SAME
        if is_named_alike and shared & {ID, PHOTO}:
            return Likeness.SAME
        if not shared - {ORIGIN}:
            return Likeness.OTHER
        if not (self.built or self.withdrawn):  # Nothing depends on it yet.
            return Likeness.SAME if NAME in shared and not (given and self.marks.get(ID)) else Likeness.OTHER
        if ID in shared:  # Rows get numbered anew, and ids given out again.
            return Likeness.SAME if self.withdrawn and not min(given).isdecimal() else Likeness.UNCLEAR
        if self.has_all(marks[PHOTO]) and (self.withdrawn or not (given and self.marks.get(ID))):
            return Likeness.SAME
        return Likeness.OTHER if given else Likeness.UNCLEAR if marks[PHOTO] else Likeness.SAME

    def likeness_across_tables(self, marks: Marks) -> Likeness:
        """To a person who was never compared with them, and whose id and paths may be the same by chance."""
        shared = self.shares(marks)
        if (NAME in shared and shared & {ID, PHOTO}) or self.has_all(marks.get(PHOTO, ())):
            return Likeness.SAME
        return Likeness.UNCLEAR if shared & {NAME, PHOTO} else Likeness.OTHER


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
