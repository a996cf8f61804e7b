"""Writing the report."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from privlabel.annotation.holding import open_gate, show_study
from privlabel.core.commands import command
from privlabel.core.errors import PrivlabelError
from privlabel.core.messages import log
from privlabel.core.system.files import PathLike, require_html, write_text
from privlabel.core.taxonomy.files import is_about_privacy
from privlabel.report.analysis import Analysis, read_choices
from privlabel.report.page import build_sections, render_page, write_figures_and_tables
from privlabel.report.thumbnails import through
from privlabel.results.results import Results
from privlabel.results.summary import Summary, summary_of
from privlabel.study.database import REPORT_FILE
from privlabel.study.gate import Audience
from privlabel.study.holds import Hold
from privlabel.study.opening import clear_outputs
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
    with show_study(study) as opened:
        if output is not None:
            note_output(opened, "report", target)
        elif not os.access(opened.folder, os.W_OK):
            raise PrivlabelError(f"The study in {opened.folder} is read-only. Give --output a file elsewhere.")
        gate = open_gate(opened, Audience.REPORT, waived=() if blur else [Hold.SENSITIVE]) if images else None
        title = opened.folder.resolve().name + (f", split {split}" if split else "")
        with opened.reading():
            results, at = Results(opened, split=split), revision(opened, "evidence")
            sections = build_sections(Analysis(title, results, read_choices(results, focus, pairs, elbow)))
            summary = summary_of(opened, results.catalog, results.ratings)
        kind = "Privacy" if is_about_privacy(results.taxonomy) else "Label"
        page = render_page(f"{kind} audit: {title}", sections, through(gate) if gate else None)
        write_text(target, page, private=images or output is None)
        if target.resolve() == (opened.folder / REPORT_FILE).resolve():
            note_report(opened, at)
        if not opened.read_only:
            clear_outputs(opened)  # Of what was withheld meanwhile.
    if figures is not None:
        write_figures_and_tables(sections, Path(figures).expanduser())
        log.info("Wrote the figures and tables to %s.", figures)
    findings = tuple(finding for section in sections for finding in section.findings)
    return replace(summary, findings=findings, report=target)
