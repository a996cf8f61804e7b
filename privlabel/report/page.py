"""The sections as one offline HTML page, or as figures and LaTeX tables to publish."""

import re
import shlex
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path

import jinja2

from privlabel.core.display import data_address
from privlabel.core.plots import render
from privlabel.core.system.files import write_bytes, write_text
from privlabel.core.tables.write import write_table
from privlabel.core.wording import command_line, count, some
from privlabel.report.analysis import Analysis
from privlabel.report.blocks import Block, Chart, DataTable, Section, Text
from privlabel.report.overview import FIND_PHOTOS, NO_OVERVIEW, Overview
from privlabel.report.sections import (
    accuracy,
    covered,
    disclosure,
    likely_errors,
    method,
    rater_agreement,
    repeated_runs,
    review,
    seen,
)
from privlabel.report.thumbnails import StudyPhotos, Thumbnails, shown

_LONGEST_FLOAT = 35
_PHONE_INCHES = 3.4
_COMMAND = re.compile(r"`privlabel (\w[^`]*)`")
_ESCAPES = {character: f"\\{character}" for character in "&%$#_{}"} | {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "\u00b1": r"$\pm$",
    # After \\ or a rule, a bare [ or * would be read as an option.
    "[": "{[}",
    "*": "{*}",
}


def build_sections(analysis: Analysis, *, images: bool) -> list[Section]:
    probed = [] if analysis.probe_verdicts.empty else [disclosure.probing(analysis)]
    if probed and not analysis.panel.images:
        return probed
    repeated = repeated_runs.seeds(analysis), repeated_runs.runs_side_by_side(analysis)
    sections = [*_audit(analysis, images=images), *probed, *repeated]
    filled = [section for section in sections if not section.is_empty]
    if lacks := _lacks([section for section in sections if section.is_empty]):
        filled.append(Section("lacking", "Not in this report", lacks))
    return [*filled, method.method(analysis)]


def _audit(analysis: Analysis, *, images: bool) -> list[Section]:
    """It opens with the likely errors, and with what was found where there are none to show."""
    errors, sees = likely_errors.likely_errors(analysis), seen.what_is_seen(analysis)
    errors.opens, sees.opens = True, not errors.cards
    reviewed = review.review(analysis)
    sections = [
        errors,
        sees,
        *([covered.preview(analysis)] if images else []),
        seen.screening(analysis),
        likely_errors.unanimous_disagreements(analysis),
        seen.counts(analysis),
        _of_compared(accuracy.accuracy, analysis),
        rater_agreement.annotators(analysis),
        _of_compared(rater_agreement.kappa, analysis),
        _of_compared(rater_agreement.panel_against_people, analysis),
        _of_compared(rater_agreement.pairs, analysis),
    ]
    sections.insert(1 + sees.opens if reviewed.findings else len(sections), reviewed)
    return sections


def _of_compared(build: Callable[[Analysis], Section], analysis: Analysis) -> Section:
    section = build(analysis.compared)
    if analysis.choices.runs and not section.is_empty:
        section.blocks.insert(0, Text(f"Here these runs stand in for the panel: {some(analysis.choices.runs, 20)}."))
    return section


def _lacks(empty: Sequence[Section]) -> list[Block]:
    """One short list in place of the sections that have nothing to show."""
    titles: dict[str, list[str]] = defaultdict(list)
    for section in empty:
        if section.needs:
            titles[section.needs[0]].append(section.title)
    return [Text(f"{'; '.join(names)}. {need}", "missing") for need, names in titles.items()]


def photos_in(sections: Sequence[Section]) -> set[str]:
    """Their content hashes."""
    cards = [card for section in sections for card in section.cards]
    files = [card.file for card in cards] + [one.file for card in cards for one in card.neighbours]
    return {file.sha256 for file in files if file}


@dataclass(frozen=True)
class Commands:
    """What the page's commands need, so that they work as they stand."""

    study: Path
    split: str | None = None
    output: Path | None = None
    images: bool = True

    def complete(self, words: str) -> str:
        name = words.split()[0]
        if self.split and name in ("report", "export"):
            words += f" --split {shlex.quote(self.split)}"
        if not self.images and name == "report":  # Or a page that is being passed on would get photos.
            words += " --no-images"
        if self.output and name == "report":
            words += f" --output {shlex.quote(str(self.output))}"
        return command_line(words, self.study)


def _svg(chart: Chart, width: float | None) -> str:
    return data_address("image/svg+xml", render(chart.draw, "svg", live_text=True, width=width))


_TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader("privlabel.report"),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)


def render_page(
    title: str,
    sections: Sequence[Section],
    thumbnails: Thumbnails | None,
    commands: Commands | None = None,
    overview: Overview = NO_OVERVIEW,
    *,
    blur: bool = True,
) -> str:
    return _TEMPLATES.get_template("report.html").render(
        overview=overview,
        commands=commands,
        blur=blur,
        split_at_commands=_COMMAND.split if commands else lambda text: [text],
        blurred=len(thumbnails.blurred_for) if isinstance(thumbnails, StudyPhotos) else 0,
        count=count,
        find_photos=FIND_PHOTOS,
        title=title,
        sections=sections,
        findings=[(section.id, finding) for section in sections for finding in section.findings],
        warnings=[warning for section in sections for warning in section.warnings],
        images=thumbnails is not None,
        names_images=any(section.id != "probing" for section in sections),
        thumbnail=cache(partial(shown, thumbnails)),
        chart=partial(_svg, width=None),
        phone_chart=partial(_svg, width=_PHONE_INCHES),
        kind=lambda block: type(block).__name__,
    )


def write_figures_and_tables(sections: Sequence[Section], folder: Path, width: float | None) -> None:
    named = [block for one in sections for block in one.blocks if isinstance(block, DataTable | Chart) and block.name]
    for block in named:
        if isinstance(block, DataTable):
            write_text(folder / f"{block.name}.tex", _latex_table(block))
        else:
            for suffix in ("pdf", "svg"):
                write_bytes(folder / f"{block.name}.{suffix}", render(block.draw, suffix, width=width))
    # A table that follows a figure of its name has that figure's rows, and more.
    for name, numbers in {block.name: block.numbers for block in named}.items():
        write_table(numbers, folder / f"{name}.csv")


def escape(text: str) -> str:
    return "".join(_ESCAPES.get(character, character) for character in re.sub(r"[\s\x00-\x1f]+", " ", text))


def _latex_table(table: DataTable) -> str:
    columns = table.shown_columns
    alignment = "".join("l" if column.pattern is None else "r" for column in columns)
    header = [r"\toprule", " & ".join(escape(column.title) for column in columns) + r" \\", r"\midrule"]
    rows = [
        " & ".join(escape(column.show(row)) for column in columns) + r" \\" for row in table.frame.to_dict("records")
    ]
    caption = rf"\caption{{{escape(table.caption)}}}\label{{tab:{table.name}}}"
    if len(rows) > _LONGEST_FLOAT:
        lines = [
            r"% Needs \usepackage{booktabs,longtable}",
            rf"{{\scriptsize\begin{{longtable}}{{{alignment}}}",
            caption + r" \\",
            *[*header, r"\endfirsthead", *header, r"\endhead", *rows, r"\bottomrule"],
            r"\end{longtable}}",
        ]
    else:
        lines = [
            r"% Needs \usepackage{booktabs,graphicx}",
            r"\begin{table}\centering",
            caption,
            rf"\resizebox{{\ifdim\width>\linewidth\linewidth\else\width\fi}}{{!}}{{\begin{{tabular}}{{{alignment}}}",
            *[*header, *rows, r"\bottomrule"],
            r"\end{tabular}}",
            r"\end{table}",
        ]
    if any(ord(character) > 0x17F and not "\u2010" <= character <= "\u2026" for character in "".join(lines)):
        lines[0] += ", and XeLaTeX or LuaLaTeX with a font for every character below"
    return "\n".join(lines) + "\n"
