"""The main job: import, label, evaluate and report."""

from collections.abc import Sequence
from itertools import compress
from typing import Unpack

from privlabel.core.dataset_folders import fetch_dataset, read_manifest
from privlabel.core.errors import PrivlabelError
from privlabel.core.files import PathLike
from privlabel.core.image_folders import ImageFolder, find_label_file, scan_folder
from privlabel.core.label_files import LabelFile, read_labels
from privlabel.core.messages import log
from privlabel.core.ratings import Mask
from privlabel.core.study.attributes import save_taxonomy
from privlabel.core.study.database import labelling_lock, open_study, study_exists
from privlabel.core.study.files import load_files
from privlabel.core.study.runs import set_panel
from privlabel.core.study.splits import choose_split, load_members, load_partition, masks_by_name
from privlabel.core.tables.read import TableSource
from privlabel.workflows.importing import (
    inspect_images,
    read_context,
    store_images,
    store_labels,
    warn_of_unmatched_keys,
)
from privlabel.workflows.labelling import label_runs
from privlabel.workflows.reporting import write_report
from privlabel.workflows.run_settings import LabelOptions, planned_runs
from privlabel.workflows.summary import Summary


def audit(
    folder: PathLike,
    *,
    study: PathLike,
    labels: TableSource | None = None,
    attributes: Sequence[str] | None = None,
    taxonomy: TableSource | None = None,
    limit: int | None = None,
    split: str | None = None,
    **options: Unpack[LabelOptions],
) -> Summary:
    """Ask a panel of models about every image in a folder, and write `report.html` in the study.

    `folder` can be a release, also as `hf://datasets/OWNER/NAME`.
    Without `labels`, a file named `labels.*` in the folder is used. `limit` takes the first images by path.
    Calling it again computes only what is missing.
    """
    if study_exists(study):
        with labelling_lock(study):
            pass  # Refuse a busy study now, before any model is downloaded.
    folder = fetch_dataset(folder)
    if taxonomy is None and not study_exists(study) and read_manifest(folder).get("kind") == "release":
        taxonomy = folder / "taxonomy.csv"
    context = read_context(study, taxonomy)
    chosen = context.taxonomy.select(attributes)
    images = scan_folder(folder)
    if labels is None and (labels := find_label_file(folder)):
        log.info("Using the labels in %s.", labels)
    label_file = None if labels is None else read_labels(labels, context.taxonomy, images.keys)
    selected = images if split is None else images_of_split(images, split, label_file, study)
    inspections = inspect_images(selected, context, limit)

    with planned_runs(options) as plans, labelling_lock(study), open_study(study, create=True) as opened:
        save_taxonomy(opened, context.taxonomy)
        locations = set(store_images(opened, images, inspections))
        if label_file:
            store_labels(opened, context.taxonomy, label_file)
        warn_of_unmatched_keys(opened)
        label_runs(
            opened, plans, [file for file in load_files(opened) if file.location in locations], chosen, set_panel
        )
    return write_report(study=study, split=split)


def images_of_split(images: ImageFolder, split: str, label_file: LabelFile | None, study: PathLike) -> ImageFolder:
    """By the study's splits, else by those that the label file is about to bring."""
    members: dict[str, Mask] = {}
    if study_exists(study):
        with open_study(study) as opened:
            members = load_partition(opened, images.keys) | load_members(opened, "subset", images.keys)
    members = members or masks_by_name(list(label_file.splits.items()) if label_file else [], images.keys)
    if not (paths := list(compress(images.paths, choose_split(members, split)))):
        raise PrivlabelError(f"No image of the split {split!r} is in {images.root}. Check the folder.")
    return ImageFolder(images.root, paths)
