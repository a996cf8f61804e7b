"""From a folder and an audit's options to what it is about. Nothing is stored, so a dry run shares this."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import compress
from pathlib import Path
from typing import Literal

from privlabel.core.dataset_folders import fetch_dataset, read_manifest
from privlabel.core.errors import PrivlabelError
from privlabel.core.files import PathLike
from privlabel.core.image_folders import ImageFolder, find_label_file, scan_folder
from privlabel.core.images import UnreadableImageError, read_bytes
from privlabel.core.label_files import LabelFile, read_labels
from privlabel.core.messages import log
from privlabel.core.ratings import Mask
from privlabel.core.study.attributes import attribute_ids
from privlabel.core.study.database import open_study, study_exists
from privlabel.core.study.files import Inspection, StoredFile
from privlabel.core.study.splits import choose_split, load_named_sets, masks_by_name
from privlabel.core.tables.read import TableSource
from privlabel.core.taxonomy import Taxonomy
from privlabel.core.taxonomy_files import vispr_taxonomy
from privlabel.workflows.image_input import inspect_images
from privlabel.workflows.importing import read_context


@dataclass(frozen=True)
class AuditInput:
    taxonomy: Taxonomy
    attributes: list[int]
    images: ImageFolder
    """The whole folder."""
    inspections: Iterator[Inspection]
    """Of the chosen images only."""
    labels: LabelFile | None


def read_audit_input(
    folder: PathLike,
    *,
    study: PathLike,
    labels: TableSource | Literal[False] | None,
    attributes: Sequence[str] | None,
    taxonomy: TableSource | None,
    limit: int | None,
    split: str | None,
) -> AuditInput:
    folder = fetch_dataset(folder)
    if taxonomy is None and read_manifest(folder).get("kind") == "release" and not _has_taxonomy(study):
        taxonomy = folder / "taxonomy.csv"
    context = read_context(study, taxonomy)
    chosen = context.taxonomy.select(attributes)
    images = scan_folder(folder)
    if labels is None:
        label_file = _labels_in(folder, context.taxonomy, images)
    else:
        label_file = None if labels is False else read_labels(labels, context.taxonomy, images.keys)
    if label_file:
        _require_distinct_paths(images, context.files)
    selected = images if split is None else _images_of_split(images, split, label_file, study)
    return AuditInput(context.taxonomy, chosen, images, inspect_images(selected, context.files, limit), label_file)


def _require_distinct_paths(images: ImageFolder, known: Sequence[StoredFile]) -> None:
    """Two folders' label files would use one key for two images."""
    paths = set(images.paths)
    for file in known:
        if file.root != images.root and file.found.path in paths and file.image and file.location.exists():
            with suppress(UnreadableImageError):
                if read_bytes(images.root / file.found.path)[1] != file.found.sha256:
                    raise PrivlabelError(
                        f"The study has another {file.found.path}, from {file.root}, so labels could not tell the two "
                        "apart. Use a new --study, or audit a folder that holds both, with their paths in the labels."
                    )


def _labels_in(folder: PathLike, taxonomy: Taxonomy, images: ImageFolder) -> LabelFile | None:
    if not (path := find_label_file(folder)):
        return None
    try:
        label_file = read_labels(path, taxonomy, images.keys)
    except PrivlabelError as error:
        if _is_about_other_attributes(path, taxonomy):
            log.warning("%s labels the built-in attributes, not yours, so the audit goes on without labels.", path)
            return None
        raise PrivlabelError(f"{error} To audit without this file, add --no-labels.") from None
    log.info("Using the labels in %s.", path)
    return label_file


def _is_about_other_attributes(path: Path, taxonomy: Taxonomy) -> bool:
    built_in = vispr_taxonomy()
    if any(built_in.find(name) is not None for name in taxonomy.ids):
        return False
    try:
        return bool(read_labels(path, built_in).keys)
    except PrivlabelError:
        return False


def _has_taxonomy(study: PathLike) -> bool:
    """An audit that was killed at once leaves a study without one."""
    if not study_exists(study):
        return False
    with open_study(study) as opened:
        return bool(attribute_ids(opened))


def _images_of_split(images: ImageFolder, split: str, label_file: LabelFile | None, study: PathLike) -> ImageFolder:
    """By the study's splits, else by those that the label file is about to bring."""
    members: dict[str, Mask] = {}
    if study_exists(study):
        with open_study(study) as opened:
            members = load_named_sets(opened, images.keys)
    members = members or masks_by_name(list(label_file.splits.items()) if label_file else [], images.keys)
    if not (paths := list(compress(images.paths, choose_split(members, split)))):
        raise PrivlabelError(f"No image of the split {split!r} is in {images.root}. Check the folder.")
    return ImageFolder(images.root, paths)
