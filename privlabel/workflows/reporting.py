"""Writing the report."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import compress
from pathlib import Path

from privlabel.core.errors import PrivlabelError, require_choice
from privlabel.core.messages import log
from privlabel.core.study.database import REPORT_FILE, open_study
from privlabel.core.study.outputs import note_output
from privlabel.core.study.withheld import withheld_hashes
from privlabel.core.system.files import PathLike, require_html, write_text
from privlabel.core.taxonomy.attributes import Taxonomy
from privlabel.core.taxonomy.files import is_about_privacy
from privlabel.core.wording import some
from privlabel.report.analysis import Analysis, Choices
from privlabel.report.page import build_sections, render_page, write_figures_and_tables
from privlabel.report.thumbnails import Photos, remove_photos
from privlabel.results.results import Results
from privlabel.results.sensitive import to_blur
from privlabel.workflows.declaring.decorators import command
from privlabel.workflows.summary import Summary, summary_of
from privlabel.workflows.withholding import enforce_withholding


@command("report")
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
    """Write the report: one HTML file that works offline.

    `pairs` is such as [("a4_gender", "a17_color")], and `elbow` such as 6 or {"human": 6}.

    Args:
        output: By default report.html in the study.
        images: Show photos. Without any, the page can be shared.
        blur: Blur nudity and identity documents.
        figures: (DIR) Also write figures as PDF and SVG, and tables as LaTeX.
        focus: (ID,ID) In place of the five attributes of highest kappa.
        pairs: (--pair ID,ID ...) Two attributes to compare, in place of the two faces.
        elbow: (N|SET=N ...) Override the elbow of every set of related attributes, or of one, such as human=6.

    Examples:
        privlabel report --study my-study --no-images --figures paper/figures
    """
    target = (Path(study, REPORT_FILE) if output is None else Path(output)).expanduser()
    require_html(target)
    with open_study(study) as opened:
        if output is None and not os.access(opened.folder, os.W_OK):
            raise PrivlabelError(f"The study in {opened.folder} is read-only. Give --output a file elsewhere.")
        if output is not None:
            note_output(opened, "report", target)
        withheld = enforce_withholding(opened)
        with opened.reading():
            results = Results(opened, split=split)
            taxonomy = results.taxonomy
            choices = Choices(
                None if focus is None else taxonomy.select(focus),
                [_pair(taxonomy, names) for names in pairs or ()],
                _elbows(taxonomy, elbow),
            )
            if unasked := [taxonomy[a].id for a in choices.focus or () if a not in results.ratings.asked]:
                log.warning("No model was asked about %s, so --focus has nothing to show there.", some(unasked))
            analysis = Analysis(opened.folder.resolve().name + (f", split {split}" if split else ""), results, choices)
            sections = build_sections(analysis)
            photos = Photos(withheld, _sensitive_hashes(results) if blur else ()) if images else None
            summary = summary_of(opened, results.catalog, results.ratings)
        page = render_page(
            f"{'Privacy' if is_about_privacy(taxonomy) else 'Label'} audit: {analysis.title}", sections, photos
        )
        write_text(target, page, private=images or output is None)
        if meanwhile := withheld_hashes(opened) - withheld:
            remove_photos(target, meanwhile)
    if figures is not None:
        write_figures_and_tables(sections, Path(figures).expanduser())
        log.info("Wrote the figures and tables to %s.", figures)
    findings = tuple(finding for section in sections for finding in section.findings)
    return replace(summary, findings=findings, report=target)


def _sensitive_hashes(results: Results) -> set[str]:
    """Of all images, since a suspect's neighbours can be in another split."""
    return {file.sha256 for file in compress(results.whole.files, to_blur(results)) if file}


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
