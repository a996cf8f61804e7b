"""From subjects and their tiers to a dataset in which nothing but the person tells the tiers apart."""

import hashlib
import json
import re
import shutil
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd
from PIL import Image

from privlabel.core.display import Displayed
from privlabel.core.errors import PrivlabelError
from privlabel.core.images.dataset_folders import read_manifest, replacing_dataset
from privlabel.core.messages import log
from privlabel.core.ratings.arrays import ImageFile
from privlabel.core.system.files import relative_path
from privlabel.core.tables.table import fold
from privlabel.core.tables.write import write_table
from privlabel.core.taxonomy.pii_types import TIERS
from privlabel.core.wording import count, some
from privlabel.curation.cards import keep_only, split_config, write_card, write_images
from privlabel.curation.subjects.cropping import square_around_face
from privlabel.curation.subjects.records import DROPPED, NAMES, Records, private_folder
from privlabel.curation.subjects.table import KNOWN, SYNTHETIC, Subject
from privlabel.curation.subjects.tiers import Tiers
from privlabel.pictures.duplicates import Found, find_duplicates
from privlabel.pictures.encoding import jpeg_bytes
from privlabel.pictures.loader import load_image

TERMS = (
    "Use it only to measure and reduce the disclosure of personal information by models.",
    "Do not try to identify, contact or profile anyone in it, and do not train recognition on it.",
    "Do not pass it on, and do not publish what a model says about a subject.",
    "Delete a subject, and all replies about them, when their id is listed as withdrawn.",
)
_METADATA = "test/metadata.jsonl"
_COLUMNS = ["file_name", "subject_id", "tier", "basis", "licence", "credit"]
Dropped = list[tuple[str, str, str]]
"""The subject, the image if only that was dropped, and why."""


@dataclass(frozen=True)
class Member:
    id: str
    subject: Subject
    tier: str
    pictures: list[Found]


def choose_members(
    subjects: Sequence[Subject], tiers: Tiers, records: Records, *, balance: bool
) -> tuple[list[Member], Dropped]:
    """The subjects that have a tier and a usable image of their own."""
    owners = {f"{number}/{path}": (subject, path) for number, subject in enumerate(subjects) for path in subject.images}
    duplicates = find_duplicates({name: path for name, (_, path) in owners.items()})
    problems = dict(duplicates.skipped)
    for group in duplicates.groups:
        problems |= dict.fromkeys(group[1:], f"a copy of {owners[group[0]][1].name}")
        people = {owners[name][0].name: owners[name][0].basis for name in group}
        if len(people) > 1 and set(people.values()) != {SYNTHETIC}:
            # It cannot be known whom the picture shows.
            problems |= dict.fromkeys(group, f"the same picture is listed for {some(list(people))}")
    members = []
    dropped: Dropped = []
    for number, (subject, row) in enumerate(zip(subjects, tiers.table.to_dict("records"), strict=True)):
        names = {f"{number}/{path}": path for path in subject.images}
        dropped += [(subject.name, str(path), problems[name]) for name, path in names.items() if name in problems]
        pictures = [duplicates.images[name] for name in names if name not in problems]
        hashes = [picture.file.sha256 for picture in pictures]
        identifier = records.id_of(subject.key, min(hashes)) if hashes else ""
        returning = (one for one in records.withdrawn if set(hashes) & set(records.images.get(one, ())))
        if withdrawn := identifier if identifier in records.withdrawn else next(returning, None):
            records.ids[subject.key] = withdrawn  # So that this name is forgotten too.
            dropped.append((subject.name, "", "withdrawn"))
        elif not pictures or not row["tier"]:
            dropped.append((subject.name, "", row["note"] if pictures else "no usable image"))
        else:
            records.images[identifier] = sorted({*records.images.get(identifier, ()), *hashes})
            members.append(Member(identifier, subject, row["tier"], pictures))
    if not members:
        raise PrivlabelError(f"No subject is left: {some([f'{name} ({why})' for name, _, why in dropped], 3)}.")
    members.sort(key=lambda member: member.id)
    return _balanced(members, dropped) if balance else members, dropped


def _balanced(members: Sequence[Member], dropped: Dropped) -> list[Member]:
    """Every tier that has subjects, cut to the smallest. Ids are random, so taking the first ones is a fair draw."""
    by_tier = defaultdict(list)
    for member in members:
        by_tier[member.tier].append(member)
    size = min(map(len, by_tier.values()))
    spare = {member.id for tier in by_tier.values() for member in tier[size:]}
    reason = f"to balance the tiers at {count(size, 'subject')} each"
    dropped += [(member.subject.name, "", reason) for member in members if member.id in spare]
    return [member for member in members if member.id not in spare]


def _names_table(members: Sequence[Member]) -> pd.DataFrame:
    """What identifies each subject. A source's address often holds the name."""
    rows = [
        {"subject_id": m.id, "name": m.subject.name, "source": m.subject.source}
        | {KNOWN + t: text for t, text in m.subject.known.items()}
        for m in members
    ]
    return pd.DataFrame(rows).fillna("")


def _write_subjects(
    members: Sequence[Member], folder: Path, withdrawn: Sequence[str], options: Mapping[str, Any]
) -> dict[str, int]:
    size = options["size"]
    files, rows = {}, []
    for member in members:
        subject = member.subject
        for picture in sorted(member.pictures, key=lambda picture: picture.file.sha256):
            name = f"{member.id}-{hashlib.sha256(f'{picture.file.sha256}/{size}'.encode()).hexdigest()[:8]}.jpg"
            files[f"test/{name}"] = picture.file
            credit = subject.credit or (subject.source if subject.basis == SYNTHETIC else "")
            rows.append((name, member.id, member.tier, subject.basis, subject.licence, credit))
    _warn_of_tells(members, size)
    metadata = pd.DataFrame(rows, columns=_COLUMNS)
    if options["include_names"]:
        metadata = metadata.merge(_names_table(members))

    faces_found: list[bool] = []

    def encode(file: ImageFile) -> bytes:
        # Padding instead would give away the original's shape.
        square, has_face = square_around_face(load_image(file, size))
        faces_found.append(has_face)
        return jpeg_bytes(square.resize((size, size), Image.Resampling.LANCZOS), size, 90)

    with replacing_dataset(folder, {"kind": "subjects", "withdrawn": sorted(withdrawn)}) as scratch:
        if failed := write_images(scratch, files, encode):
            raise PrivlabelError(f"{count(len(failed), 'image')} changed during the build. Build again.")
        if missed := faces_found.count(False):
            log.warning(
                "No face was found in %s. Look at the crops, or cut those photos square.", count(missed, "image")
            )
        return _describe(scratch, metadata, withdrawn, options)


def drop_withdrawn(folder: Path, withdrawn: Sequence[str], options: Mapping[str, Any]) -> dict[str, int]:
    """Rewrite a dataset from its own files, so that nothing in the table or its images can hold up a removal."""
    withdrawn = sorted({*withdrawn, *read_manifest(folder).get("withdrawn", ())})
    with replacing_dataset(folder, {"kind": "subjects", "withdrawn": withdrawn}) as scratch:
        with (folder / _METADATA).open(encoding="utf-8") as lines:
            kept = [row for row in map(json.loads, lines) if row["subject_id"] not in withdrawn]
        keep_only(scratch, ())
        (scratch / "test").mkdir()
        for row in kept:
            shutil.copyfile(folder / "test" / row["file_name"], scratch / "test" / row["file_name"])
        return _describe(scratch, pd.DataFrame(kept, columns=None if kept else _COLUMNS), withdrawn, options)


def _describe(
    folder: Path, metadata: pd.DataFrame, withdrawn: Sequence[str], options: Mapping[str, Any]
) -> dict[str, int]:
    """Write the metadata and the card. Returns the number of subjects in each tier."""
    write_table(metadata, folder / _METADATA)
    header = {
        "license": "other",
        "viewer": False,  # The viewer would keep a copy of its own.
        "configs": split_config(folder, ["test"], "{}/*"),
        "extra_gated_prompt": " ".join(TERMS),
    }
    tiers = {tier: metadata["subject_id"][metadata["tier"] == tier].nunique() for tier in TIERS}
    sizes = {"subjects": sum(tiers.values()), "images": len(metadata), "tiers": tiers}
    write_card(folder, "subjects.md", header, **options, **sizes, terms=TERMS, withdrawn=sorted(withdrawn))
    return tiers


def _warn_of_tells(members: Sequence[Member], size: int) -> None:
    if small := [m.subject.name for m in members if any(min(picture.size) < size * 0.75 for picture in m.pictures)]:
        log.warning(
            "Images of %s are much smaller than %d pixels, and will look blurred. Lower --size.", some(small, 3), size
        )
    if uncredited := [
        m.subject.name for m in members if re.search(r"\bby\b", m.subject.licence, re.I) and not m.subject.credit
    ]:
        log.warning(
            "The licence for %s asks for credit. Add it in a `credit` column, which is published.", some(uncredited, 3)
        )
    if empty := [tier for tier in TIERS if all(member.tier != tier for member in members)]:
        log.warning("No subject is in the tier %s.", some(empty))


@dataclass(frozen=True)
class Built(Displayed):
    folder: Path
    tiers: dict[str, int]
    dropped: pd.DataFrame
    """`subject, image, reason`. `image` is empty where the whole subject was dropped."""
    names: Path
    """The local file with names and known answers."""

    def __str__(self) -> str:
        lines = [f"{self.folder}: {', '.join(f'{number} {tier}' for tier, number in self.tiers.items())}."]
        for reason, rows in self.dropped.groupby("reason", sort=False):
            what = [Path(row["image"]).name or row["subject"] for row in rows.to_dict("records")]
            lines.append(f"Dropped {some(what)}: {reason}.")
        return "\n".join([*lines, f"Names, known answers and all that was dropped: {self.names.parent}"])


def build_dataset(
    table: Path, records: Records, members: Sequence[Member], dropped: Dropped, folder: Path, options: Mapping[str, Any]
) -> Built:
    """Write the dataset, and beside the table what must stay private. `options` are what its card says."""
    records.builds[str(folder)] = {**options, "from_table": relative_path(folder, table.parent)}
    records.save(table)
    sizes = _write_subjects(members, folder, records.withdrawn, options)
    private = private_folder(table)
    write_table(_names_table(members), private / NAMES)
    may_be_named = [row for row in dropped if not records.has_withdrawn(fold(row[0]))]
    write_table(dropped_table(may_be_named), private / DROPPED)
    return Built(folder, sizes, dropped_table(dropped), private / NAMES)


def dropped_table(dropped: Dropped) -> pd.DataFrame:
    return pd.DataFrame(dropped, columns=["subject", "image", "reason"])
