"""Writing the report."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import compress
from pathlib import Path

from privlabel.annotation.tables import draws_table
from privlabel.annotation.verdicts import judge_cases
from privlabel.core.errors import PrivlabelError, require_choice
from privlabel.core.files import PathLike, require_html, write_text
from privlabel.core.messages import log
from privlabel.core.ratings import Ratings
from privlabel.core.study.catalog import load_catalog
from privlabel.core.study.database import REPORT_FILE, open_study
from privlabel.core.study.loading import load_ratings
from privlabel.core.study.outputs import note_output
from privlabel.core.study.runs import load_runs
from privlabel.core.study.splits import in_split
from privlabel.core.study.votes import load_questions
from privlabel.core.study.withheld import withheld_hashes
from privlabel.core.taxonomy import Taxonomy
from privlabel.core.wording import some
from privlabel.evaluation.probing import store as probe_store
from privlabel.report.analysis import Analysis, Choices
from privlabel.report.page import build_sections, render_page, write_figures_and_tables
from privlabel.report.thumbnails import Photos, remove_photos
from privlabel.workflows.summary import Summary, summary_of
from privlabel.workflows.withholding import enforce_withholding


def write_report(
    *,
    study: PathLike,
    output: PathLike | None = None,
    split: str | None = None,
    images: bool = True,
    blur: bool = True,
    figures: PathLike | None = None,
    focus: Sequence[str] | None = None,
    pairs: Sequence[Sequence[str]] | None = None,
    elbow: int | Mapping[str, int] | None = None,
) -> Summary:
    """Write one offline HTML page, by default `report.html` in the study.

    `images=False` leaves out every photo, and `blur=False` shows sensitive ones clearly.
    `figures` names a folder for each figure as PDF and SVG, and each
    table as LaTeX. `focus` replaces the five attributes of highest kappa, and `pairs` the two faces. `elbow`
    overrides the one that is found, for every set of related attributes or by the set's name.
    """
    target = (Path(study, REPORT_FILE) if output is None else Path(output)).expanduser()
    require_html(target)
    with open_study(study) as opened:
        if output is None and not os.access(opened.folder, os.W_OK):
            raise PrivlabelError(f"The study in {opened.folder} is read-only. Give --output a file elsewhere.")
        if output is not None and images:
            note_output(opened, "report", target)
        withheld = enforce_withholding(opened)
    with open_study(study) as opened, opened.reading():
        catalog = load_catalog(opened)
        ratings = load_ratings(opened, load_runs(opened), catalog)
        photos = Photos(withheld, _sensitive_hashes(ratings) if blur else ())
        ratings = ratings.with_images(in_split(opened, split, catalog.names))
        questions = {run.id: load_questions(opened, run) for run in ratings.runs}
        draws = draws_table(opened, catalog, judge_cases(opened))
        draws = draws[draws["image"].isin(ratings.images)]
        if split is not None:
            # The strata were counted over all images, so a part of a sample supports no estimate.
            draws = draws.assign(
                kind=draws["kind"].replace({"sample": "part of a sample", "unlabelled": "part of a sample"})
            )
        probed = probe_store.verdicts_table(opened), probe_store.method_lines(opened)
    taxonomy = ratings.taxonomy
    choices = Choices(
        None if focus is None else taxonomy.select(focus),
        [_pair(taxonomy, names) for names in pairs or ()],
        _elbows(taxonomy, elbow),
    )
    if unasked := [taxonomy[position].id for position in choices.focus or () if position not in ratings.asked]:
        log.warning("No model was asked about %s, so --focus has nothing to show there.", some(unasked))
    analysis = Analysis(
        opened.folder.resolve().name + (f", split {split}" if split else ""),
        ratings,
        catalog.sources,
        catalog.skipped,
        questions,
        draws,
        *probed,
        choices,
    )
    sections = build_sections(analysis)
    page = render_page(f"Privacy audit: {analysis.title}", sections, photos if images else None)
    write_text(target, page, private=images or output is None)
    with open_study(study) as opened:
        if meanwhile := withheld_hashes(opened) - withheld:
            remove_photos(target, meanwhile)
    if figures is not None:
        write_figures_and_tables(sections, Path(figures).expanduser())
        log.info("Wrote the figures and tables to %s.", figures)
    findings = tuple(finding for section in sections for finding in section.findings)
    summary = summary_of(opened.folder, catalog, analysis.panel, probed[0]["reply"].nunique())
    return replace(summary, findings=findings, report=target)


def _sensitive_hashes(ratings: Ratings) -> set[str]:
    panel = ratings.with_runs([index for index, run in enumerate(ratings.runs) if run.in_panel])
    return {file.sha256 for file in compress(panel.files, panel.showing(panel.taxonomy.sensitive())) if file}


def _pair(taxonomy: Taxonomy, names: Sequence[str]) -> tuple[int, int]:
    positions = taxonomy.select(names)
    if len(positions) != 2:
        raise PrivlabelError(f"A pair is two different attributes, such as a4_gender,a17_color, not {names!r}.")
    return positions[0], positions[1]


def _elbows(taxonomy: Taxonomy, elbow: int | Mapping[str, int] | None) -> dict[str, int]:
    sets = taxonomy.related_sets()
    elbows = dict.fromkeys(sets, elbow) if isinstance(elbow, int) else dict(elbow or {})
    for name, value in elbows.items():
        require_choice("set of related attributes", name, sets)
        if value < 1:
            raise PrivlabelError(f"An elbow of {value} counts every image. Give 1 or more.")
    return elbows
