"""The main job: import, label, evaluate and report."""

import time
from collections.abc import Sequence
from dataclasses import replace
from typing import Literal, Unpack

from privlabel.core.files import PathLike
from privlabel.core.messages import log
from privlabel.core.study.attributes import save_taxonomy
from privlabel.core.study.database import labelling_lock, open_study, study_exists
from privlabel.core.study.files import load_files
from privlabel.core.study.runs import set_panel
from privlabel.core.tables.read import TableSource
from privlabel.workflows.audit_input import read_audit_input
from privlabel.workflows.image_input import store_images
from privlabel.workflows.importing import store_labels, warn_of_unmatched_keys
from privlabel.workflows.labelling import label_runs
from privlabel.workflows.reporting import write_report
from privlabel.workflows.run_settings import LabelOptions, planned_runs
from privlabel.workflows.summary import Summary


def audit(
    folder: PathLike,
    *,
    study: PathLike,
    labels: TableSource | Literal[False] | None = None,
    attributes: Sequence[str] | None = None,
    taxonomy: TableSource | None = None,
    limit: int | None = None,
    split: str | None = None,
    **options: Unpack[LabelOptions],
) -> Summary:
    """Ask a panel of models about every image in a folder, and write `report.html` in the study.

    `folder` can be a release, also as `hf://datasets/OWNER/NAME`.
    Without `labels`, a file named `labels.*` in the folder is used; False uses none.
    The report is first written once the encoders have seen every image, and again after each block of votes.
    `limit` takes the first images by path. Calling it again computes only what is missing.
    """
    if study_exists(study):
        with labelling_lock(study):
            pass  # Refuse a busy study now, before any model is downloaded.
    given = read_audit_input(
        folder, study=study, labels=labels, attributes=attributes, taxonomy=taxonomy, limit=limit, split=split
    )
    with planned_runs(options) as plan, labelling_lock(study), open_study(study, create=True) as opened:
        started = time.monotonic()
        save_taxonomy(opened, given.taxonomy)
        locations = set(store_images(opened, given.images, given.inspections))
        if given.labels:
            # The DataFrames that audits of one folder are given are editions of each other, as its file's would be.
            store_labels(opened, replace(given.labels, path=given.labels.path or given.images.root), resuming=True)
        warn_of_unmatched_keys(opened)
        files = [one for one in load_files(opened) if one.location in locations]

        def report_so_far() -> None:
            log.info("Wrote %s. The audit goes on.", write_report(study=study, split=split).report)

        label_runs(opened, plan, files, given.attributes, set_panel, started=started, report=report_so_far)
    return write_report(study=study, split=split)
