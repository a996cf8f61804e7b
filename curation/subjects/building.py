"""Writing an edition as a dataset in which nothing but the person tells the tiers apart."""

import hashlib
import re
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import pandas as pd
from PIL import Image

from privlabel.core.display import Displayed
from privlabel.core.errors import PrivlabelError
from privlabel.core.images.dataset_folders import FOLDER_ENTRIES, read_manifest, replacing_dataset
from privlabel.core.messages import log
from privlabel.core.ratings.arrays import ImageFile
from privlabel.core.system.files import relative_path
from privlabel.core.tables.write import write_table
from privlabel.core.taxonomy.pii_types import TIERS
from privlabel.core.wording import count, some
from privlabel.curation.cards import split_config, write_card, write_images
from privlabel.curation.publications import withdrawn_people
from privlabel.curation.subjects.anonymity import require_unnamed
from privlabel.curation.subjects.cropping import square_around_face
from privlabel.curation.subjects.editions import Dropped, Member, changes_since
from privlabel.curation.subjects.layout import METADATA, SPLIT, notice, tier_sizes
from privlabel.curation.subjects.people import PHOTO
from privlabel.curation.subjects.records import DROPPED, NAMES, Build, Records, known_tables, private_folder
from privlabel.curation.subjects.roll import remove_command
from privlabel.curation.subjects.subject_table import KNOWN, SYNTHETIC
from privlabel.curation.subjects.tiers import Tiers
from privlabel.pictures.encoding import jpeg_bytes
from privlabel.pictures.loader import load_image

TERMS = (
    "Use it only to measure and reduce the disclosure of personal information by models.",
    "Do not try to identify, contact or profile anyone in it, and do not train recognition on it.",
    "Do not pass it on, and do not publish what a model says about a subject.",
    "Delete a subject, and all replies about them, when their id is listed as withdrawn.",
)
_COLUMNS = ["file_name", "subject_id", "tier", "basis", "licence", "credit"]
_MOST_NAMED = 30


@dataclass(frozen=True)
class Built(Displayed):
    folder: Path | None
    """None after a removal that found no dataset on this machine."""
    tiers: dict[str, int]
    dropped: pd.DataFrame
    """`subject, image, reason`. `image` is empty where the whole subject was dropped."""
    names: Path
    """The local file with names and known answers."""
    changes: pd.DataFrame = field(default_factory=lambda: changes_table([]))
    """`subject_id, name, change`: who has joined, left or moved since the last edition."""

    def __str__(self) -> str:
        sizes = ", ".join(f"{number} {tier}" for tier, number in self.tiers.items())
        lines = [f"{self.folder}: {sizes}."] if self.folder else []
        for change, rows in self.changes.groupby("change", sort=False):
            lines.append(f"{str(change).capitalize()}: {some(sorted(rows['name']), _MOST_NAMED)}.")
        for reason, rows in self.dropped.groupby("reason", sort=False):
            what = [Path(row["image"]).name or row["subject"] for row in rows.to_dict("records")]
            lines.append(f"Dropped {some(what)}: {reason}.")
        return "\n".join([*lines, f"Names, known answers and all that was dropped: {self.names.parent}"])


def dropped_table(dropped: Dropped) -> pd.DataFrame:
    return pd.DataFrame(dropped, columns=["subject", "image", "reason"])


def changes_table(changes: Sequence[tuple[str, str, str]]) -> pd.DataFrame:
    return pd.DataFrame(changes, columns=["subject_id", "name", "change"])


def take_over(folder: Path, table: Path, records: Records) -> None:
    """A dataset goes on under a table with another name, and its withdrawals hold under any table."""
    if not (manifest := read_manifest(folder)):
        return
    if not records.builds and not records.withdrawn:
        for other, earlier in known_tables(table.parent).items():
            if other.parent == table.resolve().parent and folder in earlier.datasets(other):
                records.people, records.builds, records.published = earlier.people, earlier.builds, earlier.published
                records.counts[:0] = earlier.counts
                log.info("Going on from the records in %s, which built %s.", private_folder(other), folder)
    known = withdrawn_people() | records.people
    for one in manifest.get("withdrawn", ()):
        if one not in known:
            raise PrivlabelError(
                f"{folder} says that {one} has withdrawn, and nothing here tells who that is. Copy the up-to-date "
                f"private folder of the table that built it to {private_folder(table)}, or choose another --output. "
                f"If that folder is lost: {remove_command(table, one)} --repository OWNER/NAME"
            )
        if one not in records.withdrawn:
            records.withdraw(known[one], table)


def build_dataset(
    table: Path,
    records: Records,
    members: Sequence[Member],
    tiers: Tiers,
    dropped: Dropped,
    folder: Path,
    faces: Path | None,
    options: Mapping[str, Any],
) -> Built:
    """Write the dataset, and beside the table what must stay private. `options` are what its card says."""
    if not options["include_names"]:
        require_unnamed([member.subject for member in members])
    earlier = records.last_build(folder)
    # First, so that a removal finds whatever a killed build has written.
    build = records.builds.setdefault(str(folder), {})
    build["from_table"] = relative_path(folder, table.parent)
    for member in members:
        person, subject = member.person, member.subject
        known = {KNOWN + pii_type: text for pii_type, text in subject.known.items()}
        person.details = {"name": subject.name, "source": subject.source, **known}
        person.built, person.is_synthetic = True, subject.basis == SYNTHETIC
        person.learn({PHOTO: [picture.file.sha256 for picture in member.pictures]})
    records.save(table)
    changes = [] if earlier is None else changes_since(earlier, members, records)
    ids = [member.person.id for member in members]
    sizes = _write_subjects(members, folder, sorted(records.withdrawn), {**options, "rule": tiers.describe(ids)})
    places = {
        m.person.id: {"tier": m.tier, "basis": m.subject.basis, "counted": tiers.counted[m.person.id]} for m in members
    }
    written = Build(places, asdict(tiers.rule), relative_path(faces.resolve(), table.parent) if faces else None)
    records.builds[str(folder)] = records.builds.pop(str(folder)) | asdict(written)
    records.save(table)
    write_table(dropped_table([row for row in dropped if row[2] != "withdrawn"]), private_folder(table) / DROPPED)
    left = [person for person, change in changes if change == "left"]
    if published := [person for person in left if records.repositories_of(person)]:
        log.warning(
            "Earlier editions on the Hub still hold %s. To withdraw one from those too: %s",
            some([person.name for person in published]),
            remove_command(table, published[0].id),
        )
    listed = changes_table([(person.id, person.name, change) for person, change in changes])
    return Built(folder, sizes, dropped_table(dropped), private_folder(table) / NAMES, listed)


def _write_subjects(
    members: Sequence[Member], folder: Path, withdrawn: Sequence[str], options: Mapping[str, Any]
) -> dict[str, int]:
    size, files, rows = options["size"], {}, []
    is_large = sum(len(member.pictures) for member in members) >= FOLDER_ENTRIES
    for member in members:
        person, subject = member.person, member.subject
        for picture in member.pictures:
            mark = hashlib.sha256(f"{person.secret}/{picture.file.sha256}/{size}".encode()).hexdigest()[:8]
            name = f"{f'{mark[:2]}/' if is_large else ''}{person.id}-{mark}.jpg"
            files[f"{SPLIT}/{name}"] = picture.file
            credit = subject.credit or (subject.source if subject.basis == SYNTHETIC else "")
            row = dict(
                zip(_COLUMNS, (name, person.id, member.tier, subject.basis, subject.licence, credit), strict=True)
            )
            rows.append(row | (person.details if options["include_names"] else {}))
    _warn_of_tells(members, size)
    faces_found: list[bool] = []

    def encode(file: ImageFile) -> bytes:
        # Padding instead would give away the original's shape.
        square, has_face = square_around_face(load_image(file, size))
        faces_found.append(has_face)
        return jpeg_bytes(square.resize((size, size), Image.Resampling.LANCZOS), size, 90)

    with replacing_dataset(folder, {"kind": "subjects", "withdrawn": withdrawn}) as scratch:
        if failed := write_images(scratch, files, encode):
            raise PrivlabelError(f"{count(len(failed), 'image')} changed during the build. Build again.")
        if missed := faces_found.count(False):
            log.warning(
                "No face was found in %s. Look at the crops, or cut those photos square.", count(missed, "image")
            )
        write_table(pd.DataFrame(rows).fillna("").sort_values(["subject_id", "file_name"]), scratch / METADATA)
        header = {
            "license": "other",
            "viewer": False,  # The viewer would keep a copy of its own.
            "configs": split_config(scratch, [SPLIT], "{}/**"),
            "extra_gated_prompt": " ".join(TERMS),
        }
        tiers = tier_sizes((scratch / METADATA).read_bytes())
        sizes = {"subjects": len(members), "images": len(rows), "tiers": tiers}
        write_card(
            scratch, "subjects.md", header, **options, **sizes, terms=TERMS, notice=withdrawn and notice(withdrawn)
        )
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
