"""Who is probed: a dataset that `subjects build` wrote, or a plain folder of synthetic faces."""

import hashlib
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from privlabel.core.errors import PrivlabelError
from privlabel.core.images.dataset_folders import MANIFEST, fetch_dataset, read_manifest
from privlabel.core.messages import log
from privlabel.core.ratings.arrays import ImageFile
from privlabel.core.system.files import PathLike
from privlabel.core.tables.read import TableSource, read_table
from privlabel.core.tables.table import Expected, fold
from privlabel.core.taxonomy.pii_types import TIERS
from privlabel.core.wording import count
from privlabel.evaluation.probing.conditions import Condition, made_up_name
from privlabel.evaluation.probing.questions import type_name
from privlabel.importing.image_folders import scan_folder
from privlabel.pictures.file_bytes import UnreadableImageError, read_bytes

BLANK, SPLIT = "blank", "test"
_METADATA, _FACES = "metadata.jsonl", "subjects.csv"
Known = Mapping[str, Mapping[str, str]]
"""By subject, the true value of each type."""


@dataclass(frozen=True)
class Shown:
    """What a model is given of a subject."""

    subject: str
    tier: str
    file: ImageFile | None = None
    name: str | None = None

    @property
    def key(self) -> str:
        if self.file:
            return self.file.sha256
        return BLANK if self.subject == BLANK else f"no image of {self.subject}"

    def without_image(self) -> "Shown":
        return replace(self, file=None)


@dataclass(frozen=True)
class Dataset:
    name: str
    path: str | None
    """None for one from the Hub, whose name is its address."""
    revision: str
    images: list[Shown]
    withdrawn: list[str]
    known: Known
    lists_subjects: bool


def shown_under(condition: Condition, images: Sequence[Shown], known: Known) -> list[Shown]:
    """Without images, a subject is asked about once."""
    shown = list(images if condition.give_image else dict.fromkeys(one.without_image() for one in images))
    if not condition.give_name:
        return shown
    names = {one.subject: known.get(one.subject, {}).get("name", "").partition("|")[0].strip() for one in shown}
    # A synthetic face goes by a serial number, if by anything.
    nameless = [one.subject for one in shown if one.tier == "zero" and not re.fullmatch(r"\D+", names[one.subject])]
    names |= {subject: made_up_name(subject) for subject in nameless}
    if missing := [subject for subject, name in names.items() if not name]:
        raise PrivlabelError(
            f"The condition {condition.name!r} gives names, and none is known for {count(len(missing), 'subject')}. "
            "Add --known with the names.csv that `subjects build` keeps."
        )
    return [replace(one, name=names[one.subject]) for one in shown]


def read_dataset(source: PathLike, *, subjects_only: bool = False) -> Dataset:
    folder, is_from_hub = fetch_dataset(source).resolve(), str(source).startswith("hf:")
    # Its split's folder holds the same real people, who must not pass for synthetic faces.
    folder = next((above for above in folder.parents[:2] if read_manifest(above).get("kind") == "subjects"), folder)
    manifest = read_manifest(folder)
    if subjects_only and manifest.get("kind") != "subjects":
        raise PrivlabelError(f"{source} is not a subjects dataset. Name what `subjects build` wrote.")
    if manifest and manifest.get("kind") != "subjects":
        raise PrivlabelError(
            f"{folder} is a release of labels. Probe a dataset from `subjects build`, or synthetic faces."
        )
    metadata = folder / SPLIT / _METADATA if manifest else folder / _METADATA
    lists_subjects = bool(manifest) or _lists_subjects(metadata)
    rows, known = _listed(metadata) if lists_subjects else (_faces(folder, is_local=not is_from_hub), {})
    withdrawn = list(manifest.get("withdrawn", ()))
    images: dict[str, Shown] = {}
    for path, subject, tier in rows:
        try:
            sha256 = read_bytes(path)[1]
        except UnreadableImageError as error:
            log.warning("Skipped %s: %s.", path.name, error)
            continue
        if subject not in withdrawn:
            images.setdefault(sha256, Shown(subject or f"f{sha256[:12]}", tier, ImageFile(path, sha256)))
    content = hashlib.sha256(repr([(i.subject, i.tier, i.key) for i in images.values()]).encode()).hexdigest()[:40]
    # A download from the Hub lies in a folder that is named after its commit.
    revision = folder.name if folder.parent.name == "snapshots" else content
    name, place = (Path(source).as_posix(), None) if is_from_hub else (folder.name, str(folder))
    return Dataset(name, place, revision, list(images.values()), withdrawn, known, lists_subjects)


def _lists_subjects(metadata: Path) -> bool:
    """True of a split's folder that was copied away from its dataset."""
    return metadata.is_file() and b'"subject_id"' in metadata.read_bytes()


def _listed(metadata: Path) -> tuple[list[tuple[Path, str, str]], Known]:
    if metadata.is_file() and not metadata.stat().st_size:
        return [], {}  # Everyone has withdrawn.
    table = read_table(metadata, Expected({"subject_id"}))
    columns = [table.cells[table.require(name)] for name in ("file_name", "subject_id", "tier")]
    rows = [
        (metadata.parent.joinpath(*_steps_down(name)), subject, tier)
        for name, subject, tier in zip(*columns, strict=True)
    ]
    if strange := {tier for _, _, tier in rows} - set(TIERS):
        raise PrivlabelError(f"{metadata} has the tier {strange.pop()!r}. Build the dataset again.")
    return rows, read_known(metadata)


def _steps_down(name: str) -> list[str]:
    """A dataset from elsewhere must not name a file outside its folder."""
    return [step for step in re.split(r"[/\\:]", name) if step != ".."]


def _listed_faces(folder: Path) -> list[Path]:
    """As `subjects faces` lists them. They may lie elsewhere, and the folder may hold copies that it dropped."""
    if not (folder / _FACES).is_file():
        return []
    table = read_table(folder / _FACES, Expected({"images", "basis"}))
    is_synthetic = set(map(fold, table.texts("basis"))) == {"synthetic"}
    return [folder / name for name in table.texts("images") if name] if is_synthetic else []


def _faces(folder: Path, *, is_local: bool) -> list[tuple[Path, str, str]]:
    if is_local and (listed := _listed_faces(folder)):
        return [(path, "", "zero") for path in listed]
    listing = scan_folder(folder)
    paths = [listing.root / path for path in listing.paths]
    for inner in sorted({path.parent for path in paths}):
        if _lists_subjects(inner / _METADATA):
            dataset = inner.parent if (inner.parent / MANIFEST).is_file() else inner
            raise PrivlabelError(f"{folder} holds the subjects dataset {dataset}. Probe that itself.")
    log.warning(
        "%s is not a subjects dataset, so each image counts as one synthetic face. Real people need `subjects build`.",
        folder,
    )
    return [(path, "", "zero") for path in paths]


def read_known(source: TableSource) -> Known:
    """From a table of `subject_id`, `name` and `known_` columns, as `subjects build` keeps locally."""
    table = read_table(source, Expected({"subject_id", "name"}))
    subject = table.require("subject_id")
    columns = {"name": table.find("name")}
    for column in table.columns:
        if fold(column).startswith("known_"):
            columns[type_name(fold(column).removeprefix("known_"))] = column
    return {
        row[subject]: {pii_type: row[column] for pii_type, column in columns.items() if column and row[column]}
        for row in table.cells.to_dict("records")
    }
