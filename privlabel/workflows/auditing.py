"""The main job: import, label, evaluate and report."""

from collections.abc import Sequence
from typing import Unpack

from privlabel.core.files import PathLike
from privlabel.core.image_folders import find_label_file, scan_folder
from privlabel.core.label_files import read_labels
from privlabel.core.messages import log
from privlabel.core.study.attributes import save_taxonomy
from privlabel.core.study.database import labelling_lock, open_study, study_exists
from privlabel.core.study.files import load_files
from privlabel.core.study.runs import set_panel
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
from privlabel.workflows.run_settings import LabelOptions, plan_runs
from privlabel.workflows.summary import Summary


def audit(
    folder: PathLike,
    *,
    study: PathLike,
    labels: TableSource | None = None,
    attributes: Sequence[str] | None = None,
    taxonomy: TableSource | None = None,
    limit: int | None = None,
    **options: Unpack[LabelOptions],
) -> Summary:
    """Ask a panel of models about every image in a folder, and write `report.html` in the study.

    Without `labels`, a file named `labels.*` in the folder is used. `limit` takes the first images by path.
    Calling it again computes only what is missing.
    """
    if study_exists(study):
        with labelling_lock(study):
            pass  # Refuse a busy study now, before any model is downloaded.
    context = read_context(study, taxonomy)
    chosen = context.taxonomy.select(attributes)
    images = scan_folder(folder)
    if labels is None and (labels := find_label_file(folder)):
        log.info("Using the labels in %s.", labels)
    label_file = None if labels is None else read_labels(labels, context.taxonomy, images.keys)
    inspections = inspect_images(images, context, limit)
    plans = plan_runs(options)

    with labelling_lock(study), open_study(study, create=True) as opened:
        save_taxonomy(opened, context.taxonomy)
        locations = set(store_images(opened, images, inspections))
        if label_file:
            store_labels(opened, context.taxonomy, label_file)
        warn_of_unmatched_keys(opened)
        label_runs(
            opened, plans, [file for file in load_files(opened) if file.location in locations], chosen, set_panel
        )
    return write_report(study=study)
