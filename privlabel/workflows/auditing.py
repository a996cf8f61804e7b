"""The main job: import, label, evaluate and report."""

import os
import time
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Literal, Unpack

import pandas as pd

from privlabel.core.commands import command
from privlabel.core.messages import log
from privlabel.core.ratings.arrays import Run
from privlabel.core.system.files import PathLike
from privlabel.core.tables.read import TableSource
from privlabel.evaluation.column_order import check_column_order
from privlabel.evaluation.raters.labelling import label_runs
from privlabel.evaluation.raters.planning import LabelOptions, planned_runs
from privlabel.importing.arrays import Data
from privlabel.importing.audit_input import read_audit_input
from privlabel.importing.context import ColumnRoles
from privlabel.importing.image_files import store_images
from privlabel.importing.storing import store_labels, store_votes, warn_of_unmatched_keys
from privlabel.results.screening import screened_attributes
from privlabel.results.summary import Summary
from privlabel.study.attributes import save_taxonomy
from privlabel.study.database import STUDY_IMAGES_FOLDER, Study, labelling_lock, study_exists
from privlabel.study.files import load_files
from privlabel.study.loading import load_ratings
from privlabel.study.opening import open_study
from privlabel.study.runs import set_panel
from privlabel.study.scope import note_asked
from privlabel.workflows.reporting import write_report


class AuditOptions(LabelOptions, total=False):
    """The options of `audit`. None means the default."""

    labels: TableSource | Data | Literal[False] | None
    """Human labels; by default those that come with the images."""
    columns: ColumnRoles | None
    minus_one: str | None


@command("audit", dry_run="estimate")
def audit(
    folder: PathLike | Data,
    *,
    study: PathLike,
    votes: TableSource | Data | None = None,
    **options: Unpack[AuditOptions],
) -> Summary:
    """Ask a panel of models about a folder of images, and write a report. Repeat it to resume.

    `folder` can also be a list of images or paths, a DataFrame or a `datasets.Dataset`, and `labels` and `votes` can
    then be arrays in that order. `labels=False` uses none. The report is `report.html` in the study. It is first
    written once the encoders have seen every image, and again after each block of votes.

    Args:
        folder: (FOLDER) The images, in subfolders too; or a release, also as hf://datasets/OWNER/NAME.
        votes: (Python only) Votes made elsewhere. They join the panel, and with `models=[]` they are all of it.

    Examples:
        privlabel audit photos --labels labels.csv --study my-study
    """
    if study_exists(study):
        with labelling_lock(study):
            pass  # Refuse a busy study now, before any model is downloaded.
    given = read_audit_input(folder, study, Path(study).expanduser() / STUDY_IMAGES_FOLDER, options, votes)
    split = options.get("split")
    with planned_runs(options) as plan, labelling_lock(study), open_study(study, create=True) as opened:
        started = time.monotonic()
        locations = set(store_images(opened, given.images, given.inspections))
        with opened.writing():
            save_taxonomy(opened, given.taxonomy)
            for file in given.labels:
                # The DataFrames that audits of one folder are given are editions of each other, as its file's would be.
                store_labels(opened, replace(file, path=file.path or given.images.root), resuming=True)
            source = votes if isinstance(votes, str | os.PathLike) else pd.DataFrame()
            imported = store_votes(opened, source, given.votes) if given.votes else []
        warn_of_unmatched_keys(opened)
        if imported:
            ratings = load_ratings(opened, imported)
            check_column_order(ratings, ratings.taxonomy.ids, may_refuse=False)
        files = [one for one in load_files(opened) if one.location in locations]

        def report_so_far() -> None:
            log.info("Wrote %s. The audit goes on.", write_report(study=study, split=split).report)

        def seat(study: Study, runs: Sequence[Run]) -> None:
            set_panel(study, [*runs, *imported])
            # What a screening was for goes on deciding what may be released.
            screened = [given.taxonomy.ids.index(one) for one in screened_attributes(study) & set(given.taxonomy.ids)]
            note_asked(study, runs, [*given.attributes, *screened], only=True)

        label_runs(opened, plan, files, given.attributes, seat, started=started, report=report_so_far)
    return write_report(study=study, split=split)
