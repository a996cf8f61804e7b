"""Who is in an edition of the dataset. Whoever was in the last one stays, so that results can be compared."""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from privlabel.core.errors import PrivlabelError
from privlabel.core.messages import log
from privlabel.core.taxonomy.pii_types import TIERS
from privlabel.core.wording import count, some
from privlabel.curation.subjects.people import PHOTO, Person
from privlabel.curation.subjects.records import SHARED_BY, Build, Records
from privlabel.curation.subjects.subject_table import SYNTHETIC, Subject
from privlabel.curation.subjects.tiers import Tiers
from privlabel.pictures.copy_groups import Found, find_duplicates

Dropped = list[tuple[str, str, str]]
"""The subject, the image if only that was dropped, and why."""


@dataclass(frozen=True)
class Member:
    person: Person
    subject: Subject
    tier: str
    pictures: list[Found]


def choose_members(
    subjects: Mapping[str, Subject], tiers: Tiers, records: Records, earlier: Collection[str]
) -> tuple[list[Member], Dropped]:
    """The subjects that have a tier and a usable image of their own."""
    pictures, problems = _usable_pictures(subjects, records, earlier)
    members = []
    dropped: Dropped = []
    for (one, subject), row in zip(subjects.items(), tiers.table.to_dict("records"), strict=True):
        faults = {path: problems[one, path] for path in subject.images if (one, path) in problems}
        usable = [pictures[one, path] for path in dict.fromkeys(subject.images) if path not in faults]
        dropped += [(subject.name, str(path), fault) for path, fault in faults.items()]
        if one in earlier and not usable:
            why = some([f"{path.name} ({fault})" for path, fault in faults.items()], 3)
            raise PrivlabelError(
                f"{subject.name!r} is in the last edition, and would drop out for lack of an image: {why}. "
                "Mend that, or delete the row."
            )
        if usable and row["tier"]:
            members.append(Member(records.people[one], subject, row["tier"], usable))
        else:
            dropped.append((subject.name, "", row["note"] if usable else "no usable image"))
    if not members:
        why = some([f"{name} ({why})" for name, _, why in dropped], 3) or "all have withdrawn"
        raise PrivlabelError(f"No subject is left: {why}.")
    return sorted(members, key=lambda member: member.person.id), dropped


def _usable_pictures(
    subjects: Mapping[str, Subject], records: Records, earlier: Collection[str]
) -> tuple[dict[tuple[str, Path], Found], dict[tuple[str, Path], str]]:
    """By subject and path: those that can be read, and what speaks against any."""
    listed = {f"{one}/{path}": (one, path) for one, subject in subjects.items() for path in subject.images}
    duplicates = find_duplicates({name: path for name, (_, path) in listed.items()})
    problems = dict(duplicates.skipped)
    for group in duplicates.groups:
        best, *copies = sorted(group, key=lambda name: listed[name][0] not in earlier)
        problems |= dict.fromkeys(copies, f"a copy of {listed[best][1].name}")
        owners = [subjects[one] for one in dict.fromkeys(listed[name][0] for name in group)]
        if len(owners) > 1 and any(owner.basis != SYNTHETIC for owner in owners):
            # It cannot be known whom the picture shows.
            problems |= dict.fromkeys(group, SHARED_BY + "; ".join(sorted(one.name for one in owners)[:5]))
    withdrawn = [records.people[one] for one in records.withdrawn]
    for name, picture in duplicates.images.items():
        if any(person.shares({PHOTO: [picture.file.sha256]}) for person in withdrawn):
            problems[name] = "a photo of someone who has withdrawn"
    pictures = {listed[name]: picture for name, picture in duplicates.images.items()}
    return pictures, {listed[name]: problem for name, problem in problems.items()}


def cut_tiers(members: Sequence[Member], size: int | None, earlier: Collection[str]) -> tuple[list[Member], Dropped]:
    """Each tier to `size`, or to the smallest that has subjects. Ids are random, so taking the first is a fair draw."""
    sizes = Counter(member.tier for member in members)
    if size is None:
        size = min(sizes.values())
        reason = f"to balance the tiers at {count(size, 'subject')} each"
    else:
        reason = f"beyond {count(size, 'subject')} in a tier"
        if short := [f"{tier} has {sizes[tier]:,}" for tier in TIERS if sizes[tier] < size]:
            log.warning("Short of %s in a tier: %s.", count(size, "subject"), some(short))
    ranked = sorted(members, key=lambda member: member.person.id not in earlier)
    spare = {m.person.id for tier in sizes for m in [member for member in ranked if member.tier == tier][size:]}
    dropped = [(member.subject.name, "", reason) for member in members if member.person.id in spare]
    return [member for member in members if member.person.id not in spare], dropped


def changes_since(earlier: Build, members: Sequence[Member], records: Records) -> list[tuple[Person, str]]:
    """Who joined, left or moved."""
    then, now = {one: place["tier"] for one, place in earlier.members.items()}, {m.person.id: m.tier for m in members}
    changes = {one: "joined" for one in now if one not in then} | {one: "left" for one in then if one not in now}
    changes |= {one: f"moved from {then[one]} to {tier}" for one, tier in now.items() if then.get(one, tier) != tier}
    return [(records.people[one], change) for one, change in changes.items()]
