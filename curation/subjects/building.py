"""Writing an edition as a dataset in which nothing but the person tells the tiers apart."""

import hashlib
import re
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import pandas as pd

from privlabel.core.display import Displayed
from privlabel.core.errors import PrivlabelError
from privlabel.core.images.dataset_folders import FOLDER_ENTRIES, read_manifest, replacing_dataset
from privlabel.core.messages import log
from privlabel.core.system.files import relative_path
from privlabel.core.tables.write import write_table
from privlabel.core.taxonomy.pii_types import TIERS
from privlabel.core.wording import count, some
from privlabel.curation.cards import split_config, write_card, write_images
from privlabel.curation.publications import withdrawn_people
from privlabel.curation.subjects.anonymity import require_unnamed
from privlabel.curation.subjects.crop_sheets import clear_sheets, require_answers, write_sheet
from privlabel.curation.subjects.editions import Dropped, Member, changes_since
from privlabel.curation.subjects.framing import Framed, frame_photos
from privlabel.curation.subjects.layout import METADATA, SPLIT, notice, tier_sizes
from privlabel.curation.subjects.people import PHOTO
from privlabel.curation.subjects.records import DROPPED, NAMES, Build, Records, known_tables, private_folder
from privlabel.curation.subjects.roll import remove_command
from privlabel.curation.subjects.subject_table import KNOWN, SYNTHETIC
from privlabel.curation.subjects.tiers import Tiers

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
    sheet: Path | None = None
    """The local page with every crop. None after a removal."""

    def __str__(self) -> str:
        sizes = ", ".join(f"{number} {tier}" for tier, number in self.tiers.items())
        lines = [f"{self.folder}: {sizes}."] if self.folder else []
        for change, rows in self.changes.groupby("change", sort=False):
            lines.append(f"{str(change).capitalize()}: {some(sorted(rows['name']), _MOST_NAMED)}.")
        for reason, rows in self.dropped.groupby("reason", sort=False):
            what = [Path(row["image"]).name or row["subject"] for row in rows.to_dict("records")]
            lines.append(f"Dropped {some(what)}: {reason}.")
        if self.sheet:
            lines.append(f"Look through the crops before you publish: {self.sheet}")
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
            clear_sheets(table, [one])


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
    photos = frame_photos(members)
    require_answers(table, photos)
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
    _warn_of_gaps(members)
    sizes = _write_subjects(photos, folder, sorted(records.withdrawn), {**options, "rule": tiers.describe(ids)})
    places = {
        m.person.id: {"tier": m.tier, "basis": m.subject.basis, "counted": tiers.counted[m.person.id]} for m in members
    }
    written = Build(places, asdict(tiers.rule), relative_path(faces.resolve(), table.parent) if faces else None)
    records.builds[str(folder)] = records.builds.pop(str(folder)) | asdict(written)
    records.save(table)
    write_table(dropped_table([row for row in dropped if row[2] != "withdrawn"]), private_folder(table) / DROPPED)
    sheet = write_sheet(table, photos, options["size"])
    left = [person for person, change in changes if change == "left"]
    if published := [person for person in left if records.repositories_of(person)]:
        log.warning(
            "Earlier editions on the Hub still hold %s. To withdraw one from those too: %s",
            some([person.name for person in published]),
            remove_command(table, published[0].id),
        )
    listed = changes_table([(person.id, person.name, change) for person, change in changes])
    return Built(folder, sizes, dropped_table(dropped), private_folder(table) / NAMES, listed, sheet)


def _write_subjects(
    photos: Sequence[Framed], folder: Path, withdrawn: Sequence[str], options: Mapping[str, Any]
) -> dict[str, int]:
    size, files, rows = options["size"], {}, []
    is_large = len(photos) >= FOLDER_ENTRIES
    for photo in photos:
        member, person, subject = photo.member, photo.member.person, photo.member.subject
        # A name says what is in the file, so a new crop gets a new one.
        made_from = f"{person.secret}/{photo.picture.file.sha256}/{size}{photo.recipe}"
        mark = hashlib.sha256(made_from.encode()).hexdigest()[:8]
        name = f"{f'{mark[:2]}/' if is_large else ''}{person.id}-{mark}.jpg"
        files[f"{SPLIT}/{name}"] = photo.picture.file
        credit = subject.credit or (subject.source if subject.basis == SYNTHETIC else "")
        row = dict(zip(_COLUMNS, (name, person.id, member.tier, subject.basis, subject.licence, credit), strict=True))
        rows.append(row | (person.details if options["include_names"] else {}))
    by_file = {photo.picture.file: photo for photo in photos}
    with replacing_dataset(folder, {"kind": "subjects", "withdrawn": withdrawn}) as scratch:
        if failed := write_images(scratch, files, lambda file: by_file[file].jpeg(size)):
            raise PrivlabelError(f"{count(len(failed), 'image')} changed during the build. Build again.")
        write_table(pd.DataFrame(rows).fillna("").sort_values(["subject_id", "file_name"]), scratch / METADATA)
        header = {
            "license": "other",
            "viewer": False,  # The viewer would keep a copy of its own.
            "configs": split_config(scratch, [SPLIT], "{}/**"),
            "extra_gated_prompt": " ".join(TERMS),
        }
        tiers = tier_sizes((scratch / METADATA).read_bytes())
        sizes = {"subjects": sum(tiers.values()), "images": len(rows), "tiers": tiers}
        write_card(
            scratch, "subjects.md", header, **options, **sizes, terms=TERMS, notice=withdrawn and notice(withdrawn)
        )
        return tiers


def _warn_of_gaps(members: Sequence[Member]) -> None:
    if uncredited := [
        m.subject.name for m in members if re.search(r"\bby\b", m.subject.licence, re.I) and not m.subject.credit
    ]:
        log.warning(
            "The licence for %s asks for credit. Add it in a `credit` column, which is published.", some(uncredited, 3)
        )
    if empty := [tier for tier in TIERS if all(member.tier != tier for member in members)]:
        log.warning("No subject is in the tier %s.", some(empty))
