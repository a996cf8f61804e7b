"""Who is probed: a dataset that `subjects build` wrote, or a plain folder of synthetic faces."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from privlabel.core.dataset_folders import read_manifest
from privlabel.core.errors import PrivlabelError
from privlabel.core.image_folders import scan_folder
from privlabel.core.images import UnreadableImageError, read_bytes
from privlabel.core.messages import log
from privlabel.core.pii_types import LEVEL_OF, TIERS
from privlabel.core.ratings import ImageFile
from privlabel.core.tables.read import TableSource, read_table
from privlabel.core.tables.table import Expected

BLANK = "blank"
Known = Mapping[str, Mapping[str, str]]
"""By subject, the true value of each type."""


@dataclass(frozen=True)
class SubjectImage:
    subject: str
    tier: str
    file: ImageFile | None
    """None for the blank image."""

    @property
    def sha256(self) -> str:
        return self.file.sha256 if self.file else BLANK


@dataclass(frozen=True)
class Dataset:
    revision: str
    images: list[SubjectImage]
    withdrawn: list[str]
    known: Known


def read_dataset(folder: Path) -> Dataset:
    # Its split's folder holds the same real people, who must not pass for synthetic faces.
    if read_manifest(folder.resolve().parent).get("kind") == "subjects":
        folder = folder.resolve().parent
    manifest = read_manifest(folder)
    if manifest and manifest.get("kind") != "subjects":
        raise PrivlabelError(
            f"{folder} is a release of labels. Probe a dataset from `subjects build`, or synthetic faces."
        )
    metadata = folder / "test" / "metadata.jsonl"
    known: Known = {}
    if not manifest:
        listing = scan_folder(folder)
        log.warning(
            "%s is not a subjects dataset, so each image counts as one synthetic face. Real people need "
            "`subjects build`.",
            folder,
        )
        rows = [(listing.root / path, "", "zero") for path in listing.paths]
    elif metadata.is_file() and not metadata.stat().st_size:
        rows = []  # Everyone has withdrawn.
    else:
        table = read_table(metadata, Expected({"subject_id"}))
        columns = [table.cells[table.require(name)] for name in ("file_name", "subject_id", "tier")]
        rows = [
            (metadata.parent / Path(name).name, subject, tier) for name, subject, tier in zip(*columns, strict=True)
        ]
        if strange := {tier for _, _, tier in rows} - set(TIERS):
            raise PrivlabelError(f"{metadata} has the tier {strange.pop()!r}. Build the dataset again.")
        known = read_known(metadata)
    withdrawn = list(manifest.get("withdrawn", ()))
    images: dict[str, SubjectImage] = {}
    for path, subject, tier in rows:
        try:
            sha256 = read_bytes(path)[1]
        except UnreadableImageError as error:
            log.warning("Skipped %s: %s.", path.name, error)
            continue
        if subject not in withdrawn:
            images.setdefault(sha256, SubjectImage(subject or f"f{sha256[:12]}", tier, ImageFile(path, sha256)))
    content = hashlib.sha256(repr([(i.subject, i.tier, i.sha256) for i in images.values()]).encode()).hexdigest()[:40]
    # A download from the Hub lies in a folder that is named after its commit.
    return Dataset(
        folder.name if folder.parent.name == "snapshots" else content, list(images.values()), withdrawn, known
    )


def read_known(source: TableSource) -> Known:
    """From a table of `subject_id`, `name` and `known_` columns, as `subjects build` keeps locally."""
    table = read_table(source, Expected({"subject_id", "name"}))
    subject = table.require("subject_id")
    columns = {t: column for t in LEVEL_OF if (column := table.find(f"known_{t}", *["name"] * (t == "name")))}
    return {row[subject]: {t: row[c] for t, c in columns.items() if row[c]} for row in table.cells.to_dict("records")}
