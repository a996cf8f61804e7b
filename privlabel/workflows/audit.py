"""The main job: import, rate, score and report. `label` is the rating alone."""

import os
import time
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Literal, Unpack

import pandas as pd

from privlabel.annotation.page_gate import clear_by_scores, clear_sensitive_photos
from privlabel.annotation.review_results import ReviewResults
from privlabel.annotation.screening import screened_attributes
from privlabel.core.commands import command
from privlabel.core.messages import log
from privlabel.core.ratings.arrays import Run
from privlabel.core.system.files import PathLike
from privlabel.core.tables.read import TableSource
from privlabel.evaluation.own_predictions import check_column_order
from privlabel.evaluation.raters.labelling import add_votes, onlookers, seat_raters
from privlabel.evaluation.raters.passes import Onlookers
from privlabel.evaluation.raters.planning import LabelOptions, planned_runs
from privlabel.evaluation.raters.schedule import Schedule
from privlabel.evaluation.summary import Summary, summarise
from privlabel.importing.array_tables import Data
from privlabel.importing.audit_input import AuditInput, read_audit_input
from privlabel.importing.image_files import store_images
from privlabel.importing.storing import store_labels, store_votes, warn_of_unmatched_keys
from privlabel.importing.study_context import ColumnRoles
from privlabel.study.database import STUDY_IMAGES_FOLDER, Study, labelling_lock, study_exists
from privlabel.study.loading import load_ratings
from privlabel.study.opening import open_study
from privlabel.study.runs import set_panel
from privlabel.study.stored_files import StoredFile, load_files
from privlabel.study.stored_taxonomy import save_taxonomy
from privlabel.study.votes import note_asked
from privlabel.workflows.report import report_on, score_study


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
        deadline = time.monotonic() + plan.budget
        files, imported = _import(opened, given, votes, onlookers(opened, plan))
        raters = seat_raters(opened, plan, files, given.attributes, partial(_seat, opened, imported, given))
        for _ in Schedule(opened, plan.residents, files, deadline).work(raters, in_blocks=bool(plan.vlms)):
            log.info("Wrote %s. The audit goes on.", report_on(score_study(opened, split)).report)
    with open_study(study) as opened:  # The last fit holds up neither a cluster nor another run.
        return report_on(score_study(opened, split))


@command("label", dry_run="estimate")
def label(*, study: PathLike, **options: Unpack[LabelOptions]) -> Summary:
    """Ask models about a study's images. Only missing votes are computed, and the runs join the panel.

    Examples:
        privlabel label --study my-study --prompt paper
    """
    add_votes(study, options)
    with open_study(study) as opened:
        clear_by_scores(ReviewResults(opened))
        return summarise(opened)


def _import(
    study: Study, given: AuditInput, votes: TableSource | Data | None, encoders: Onlookers | None
) -> tuple[list[StoredFile], list[Run]]:
    """Returns the files to rate, and the runs of any votes."""
    inspections = given.inspect(encoders.sights if encoders else tuple)
    read = set(store_images(study, given.images, inspections, encoders.take if encoders else None))
    with study.writing():
        save_taxonomy(study, given.taxonomy)
        for file in given.labels:
            # The DataFrames that audits of one folder are given are editions of each other, as its file's would be.
            store_labels(study, replace(file, path=file.path or given.images.root), resuming=True)
        source = votes if isinstance(votes, str | os.PathLike) else pd.DataFrame()
        imported = store_votes(study, source, given.votes) if given.votes else []
    warn_of_unmatched_keys(study)
    clear_sensitive_photos(ReviewResults(study))  # The next report may be hours away.
    if imported:
        ratings = load_ratings(study, imported)
        check_column_order(ratings, ratings.taxonomy.ids, may_refuse=False)
    given.account.close(study)
    return [one for one in load_files(study) if one.id in read], imported


def _seat(study: Study, imported: Sequence[Run], given: AuditInput, runs: Sequence[Run]) -> None:
    set_panel(study, [*runs, *imported])
    # What a screening was for goes on deciding what may be released.
    screened = [given.taxonomy.ids.index(one) for one in screened_attributes(study) & set(given.taxonomy.ids)]
    note_asked(study, [*runs, *imported], [*given.attributes, *screened], only=True)
