"""`report`, whose two steps are also an audit's last: scoring a study, and writing its page."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from privlabel.annotation.holding import take_back_copies
from privlabel.annotation.page_gate import clear_by_scores, open_page_gate
from privlabel.annotation.review_results import ReviewResults
from privlabel.core.commands import command
from privlabel.core.errors import PrivlabelError
from privlabel.core.messages import log
from privlabel.core.plots import inches
from privlabel.core.system.files import PathLike, require_html, write_text
from privlabel.core.taxonomy.taxonomy_tables import is_about_privacy
from privlabel.core.wording import command_line
from privlabel.evaluation.summary import Summary, summary_of
from privlabel.report.analysis import NO_OPTIONS, Analysis, ReportOptions, read_choices
from privlabel.report.overview import FIND_PHOTOS, overview_of
from privlabel.report.page import Commands, build_sections, photos_in, render_page, write_figures_and_tables
from privlabel.report.thumbnails import StudyPhotos
from privlabel.study.database import REPORT_FILE, Study
from privlabel.study.held_copies import withhold_new_copies
from privlabel.study.opening import clear_outputs, open_or_copy
from privlabel.study.outputs.register import note_output
from privlabel.study.revisions import note_report, revision


@command("report")
def write_report(
    *,
    study: PathLike,
    output: PathLike | None = None,
    split: str | None = None,
    images: bool = True,
    blur: bool = True,
    figures: PathLike | None = None,
    figure_width: str | float | None = None,
    runs: Sequence[str] | None = None,
    focus: Sequence[str] | None = None,
    pairs: Sequence[Sequence[str]] | None = None,
    elbow: int | Mapping[str, int] | None = None,
) -> Summary:
    """Write the report: one HTML file that works offline.

    `pairs` is such as [("a4_gender", "a17_color")], and `elbow` such as 6 or {"human": 6}.

    Args:
        output: By default report.html in the study.
        images: Show photos. A page without them still names the images.
        blur: Blur nudity and identity documents.
        figures: (DIR) Also write figures as PDF and SVG, tables as LaTeX, and the numbers of both as CSV.
        figure_width: (WIDTH) The width of those figures, such as 3.3in, 8.5cm or 240pt. A bare number is inches.
        runs: (--run NAME ...) Compare these runs in the tables and figures, in place of the panel.
        focus: (ID,ID) The attributes to look at in detail; by default the five on which the models agree most.
        pairs: (--pair ID,ID ...) Two attributes to compare; by default the complete and the partial face.
        elbow: (N|SET=N ...) How many related labels imply a missed one, for all sets of related attributes or for
            one, such as human=6. By default it is read from the data.

    Examples:
        privlabel report --study my-study --no-images --figures paper/figures
    """
    if figure_width is not None and figures is None:
        raise PrivlabelError("--figure-width is for the files of --figures. Add that, with a folder.")
    width = None if figure_width is None else inches(figure_width)
    target = None if output is None else Path(output).expanduser()
    if target:
        require_html(target)
    with open_or_copy(study) as opened:
        if not (target or os.access(opened.folder, os.W_OK)):
            raise PrivlabelError(f"The study in {opened.folder} is read-only. Give --output a file elsewhere.")
        with opened.reading():
            choices = read_choices(ReviewResults(opened, split=split), focus, pairs, elbow, runs)
        return report_on(score_study(opened, split), choices, target, figures, width, images=images, blur=blur)


def score_study(study: Study, split: str | None) -> ReviewResults:
    """Of the files as they are now. This is the fit, which can take minutes."""
    take_back_copies(study)  # The reports follow once the scores are there.
    with study.reading():
        return ReviewResults(study, split=split).scored()


def report_on(
    results: ReviewResults,
    choices: ReportOptions = NO_OPTIONS,
    output: Path | None = None,
    figures: PathLike | None = None,
    figure_width: float | None = None,
    *,
    images: bool = True,
    blur: bool = True,
) -> Summary:
    study, split = results.study, results.split
    target, images = output or study.folder / REPORT_FILE, images and not study.is_shared
    if output:
        note_output(study, "report", output)
    if images:
        withhold_new_copies(study)  # So that the page does not name them.
    title = study.folder.resolve().name + (f", split {split}" if split else "")
    with study.reading():
        results, at = results.current(), revision(study, "evidence")
        analysis = Analysis(title, results, choices)
        sections, overview = build_sections(analysis, images=images), overview_of(analysis)
        text = analysis.text_in(photos_in(sections)) if images else {}
        summary = summary_of(study, results.catalog, results.ratings)
    whole = ReviewResults(study) if split else results
    has_photos = images and any(results.catalog.files)
    photos = StudyPhotos(*open_page_gate(whole, photos_in(sections), blur=blur), text) if has_photos else None
    # With --no-images a page is for passing on, so it does not say where the study lies.
    place = Path.resolve if images else lambda path: Path(path.resolve().name)
    commands = Commands(place(study.folder), split, output and place(output), images)
    kind = "Privacy" if is_about_privacy(results.taxonomy) else "Label"
    page = render_page(f"{kind} audit: {title}", sections, photos, commands, overview, blur=blur)
    if overview.missing:
        log.warning("%s `%s`", overview.missing, command_line(FIND_PHOTOS, study.folder))
    write_text(target, page, private=images or not output)
    if target.resolve() == (study.folder / REPORT_FILE).resolve():
        note_report(study, at)
    if not study.read_only:
        clear_outputs(study)  # Of what was withheld meanwhile.
        clear_by_scores(whole, [target.resolve()] if at == revision(study, "evidence") else [])
    if figures is not None:
        write_figures_and_tables(sections, Path(figures).expanduser(), figure_width)
        log.info("Wrote the figures and tables to %s.", figures)
    findings = tuple(finding for section in sections for finding in section.findings)
    return replace(summary, findings=findings, report=target)
