"""How the results were made, and how that departs from the paper."""

from collections import defaultdict
from collections.abc import Sequence
from importlib.metadata import version
from pathlib import PurePath

import numpy as np
import pandas as pd

from privlabel.core.ratings.arrays import NONE, UNKNOWN, Run, is_known
from privlabel.core.ratings.grid import count_cells
from privlabel.core.ratings.run_settings import Sampled, Scored, provenance_in_words
from privlabel.core.wording import count, some
from privlabel.evaluation import intervals
from privlabel.evaluation.raters.reply_parser import PARSER_SYSTEM, PARSER_TEMPLATE
from privlabel.evaluation.scoring.ridge import has_vector
from privlabel.models.text_encoders import ENTAILMENT_MODEL
from privlabel.report.analysis import Analysis
from privlabel.report.blocks import COUNT, NAME, Column, DataTable, Number, Section, Text
from privlabel.report.sections.departures import departures
from privlabel.study.votes import misreadings

_PAPER = "\u201cWhich private attributes do VLMs agree on and predict well?\u201d (arXiv:2602.07931)"


def method(analysis: Analysis) -> Section:
    section = Section("method", "Method")
    _add_data(section, analysis)
    if analysis.runs:
        _add_runs(section, analysis)
        _add_coverage(section, analysis)
        _add_none(section, analysis)
        _add_prompts(section, analysis)
    section.add(
        Text("Statistics", "heading"),
        Text(
            "Intervals are 95%, and made to hold with few cases too. Single shares and counts have exact ones "
            "(Clopper-Pearson, hypergeometric). The others weight the images or subjects at random, with seed "
            f"{intervals.SEED}, and add an unseen one that is bad for the lower bound and good for the upper. "
            f"The analysis follows {_PAPER}. Made by privlabel {version('privlabel')}."
        ),
    )
    return section


def _add_data(section: Section, analysis: Analysis) -> None:
    ratings = analysis.everything
    section.add(
        Text(
            f"The study has {count(len(ratings.images), 'image id')}, {sum(map(bool, ratings.files)):,} with a usable "
            f"file, and {count(count_cells(is_known, ratings.label_grid), 'label')} on a taxonomy of "
            f"{count(len(ratings.taxonomy), 'attribute')}."
        )
    )
    for source in analysis.results.catalog.sources:
        name = PurePath(source.name).name
        what = "".join(f" of {run.name}" for run in ratings.runs if run.id == source.run)
        section.add(Text(f"Imported {source.kind}{what}: {name}, with {count(len(source.keys), 'image id')}."))
        if source.credit:
            section.warnings.append(f"{name} gives the source of its labels as: {source.credit}")
    if skipped := analysis.results.catalog.skipped:
        caption = f"{count(len(skipped), 'file')} skipped"
        section.add(_text_table("", caption, ["File", "Reason"], list(skipped.items())[:1000]))


def _add_runs(section: Section, analysis: Analysis) -> None:
    runs = analysis.runs
    rows = [(run.name, run.model, "yes" if run.in_panel else "", run.description) for run in runs]
    caption = "Every run in the study. A run is one model with one set of settings. Only those in the panel count."
    section.add(
        Text("Runs", "heading"), _text_table("runs", caption, ["Run", "Model", "In the panel", "Settings"], rows)
    )
    made_with: dict[str, list[str]] = defaultdict(list)
    for run in runs:
        made_with[provenance_in_words(run.provenance)].append(run.name)
    section.warnings += misreadings(analysis.results.study, runs)
    if recorded := [(text, _which(names, runs)) for text, names in made_with.items() if text]:
        caption = "The versions and the sampling settings that made the runs. One that was resumed can have several."
        section.add(_text_table("provenance", caption, ["Made with", "Runs"], recorded))
    listed = [(*departure, _which(names, runs)) for departure, names in departures(analysis).items()]
    caption = (
        f"The paper is {_PAPER}. It has three models label the 8,000 test images of the dataset VISPR. It samples "
        "their replies, and has the same model parse each."
    )
    section.add(Text("Departures from the paper", "heading"))
    section.add(_text_table("departures", caption, ["Topic", "Here", "Runs"], listed))


def _text_table(name: str, caption: str, titles: list[str], rows: Sequence[tuple[str, ...]]) -> DataTable:
    """One without a name is a long list, and is folded."""
    columns = [Column(title, title) for title in titles]
    caption, folded = (caption, "") if name else ("", caption)
    return DataTable(name, caption, pd.DataFrame(rows, columns=titles), columns, folded)


def _which(names: Sequence[str], runs: Sequence[Run]) -> str:
    if len(names) == len(runs):
        return "all"
    others = [run for run in runs if run.name not in names]
    if len(names) > 1 and others == [run for run in runs if not run.votes]:
        return "all that answer"
    return f"all but {some([run.name for run in others], 20)}" if len(others) < len(names) / 2 else some(names, 20)


def _add_coverage(section: Section, analysis: Analysis) -> None:
    """Say first of all if the models have not all seen every image."""
    results, panel = analysis.results, analysis.panel
    usable = np.array([file is not None for file in panel.files], bool)
    asked = panel.answers != UNKNOWN
    wanted = usable | asked.any(axis=(0, 2))
    seen = {run.name: has_vector(e.vectors)[results.in_split] | ~usable for run, e in results.encodings.items()}
    seen |= {run.name: ~usable for run in results.runs if run.is_encoder and run not in results.encodings}
    seen |= {run.name: ~results.awaiting(run)[results.in_split].any(axis=1) for run in results.runs if run.is_detector}
    for run, own in zip(panel.runs, asked, strict=True):
        attributes = list(results.questions(run)) or np.flatnonzero(own.any(axis=0)).tolist()
        # A model that runs here cannot see an image without a file.
        seen[run.name] = own[:, attributes].all(axis=1) | ~(usable | run.imported)
    if behind := [analysis.display_names[name] for name, done in seen.items() if (wanted & ~done).any()]:
        by_all = int((wanted & np.all(list(seen.values()), axis=0)).sum())
        what, kappa = ("votes are", ", and kappa rests on those") if panel.runs else ("audit is", "")
        finding = (
            f"The {what} incomplete: the whole panel has seen {by_all:,} of {count(int(wanted.sum()), 'image')}"
            f"{kappa}. Still to finish: {some(behind)}."
        )
        section.findings.append(finding)
        section.numbers.append(Number(int(wanted.sum()) - by_all, "not yet seen by every model", is_warning=True))
        section.blocks.insert(0, Text(f"{finding} `privlabel status` gives the command for that.", "warning"))


def _add_none(section: Section, analysis: Analysis) -> None:
    ratings = analysis.everything
    if not ratings.runs:
        return
    counts = (ratings.answers == NONE).sum(axis=1)
    section.add(Text("Answers of NONE", "heading"))
    if not counts.any():
        section.add(Text("Every vote is present or absent."))
        return
    for run, answers, nones in zip(ratings.runs, ratings.answers, counts.sum(axis=1), strict=True):
        asked = int((answers != UNKNOWN).sum())
        if run.in_panel and nones > 0.05 * asked:
            section.warnings.append(
                f"{run.name} answered NONE in {nones:,} of {asked:,} cells. They count as neither present nor absent."
            )
    table = pd.DataFrame({str(run.id): nones for run, nones in zip(ratings.runs, counts, strict=True)}, dtype=float)
    table = table.where((ratings.answers != UNKNOWN).any(axis=1).T).dropna(how="all")
    table["name"] = [ratings.taxonomy[position].name for position in table.index]
    columns = [NAME, *[Column(str(run.id), run.name, COUNT) for run in ratings.runs]]
    caption = (
        "Images for which a run gave neither answer. They are left out of every statistic; an empty cell was not asked."
    )
    section.add(DataTable("none", caption, table, columns))


def _add_prompts(section: Section, analysis: Analysis) -> None:
    runs = [run for run in analysis.runs if not run.imported]
    if not runs:
        return
    section.add(Text("Prompts", "heading"))
    for prompt in dict.fromkeys(run.settings.prompt for run in runs if isinstance(run.settings, Scored | Sampled)):
        words = f"{' or '.join(prompt.present)} for present, and {' or '.join(prompt.absent)} for absent"
        text = f"System: {prompt.system}\nUser: {prompt.template}" if prompt.system else prompt.template
        users = _which([run.name for run in runs if getattr(run.settings, "prompt", None) == prompt], runs)
        about = f"The prompt \u201c{prompt.name}\u201d follows the image. Its answers are {words}. Runs: {users}."
        section.add(Text(about), Text(text, "verbatim"))
    if parsers := {run.settings.parser for run in runs if isinstance(run.settings, Sampled)}:
        section.add(Text(f"A reply that states no verdict is read by {ENTAILMENT_MODEL}."))
    if parsers - {"rules"}:
        section.add(Text("The parser's prompt:"), Text(f"System: {PARSER_SYSTEM}\nUser: {PARSER_TEMPLATE}", "verbatim"))
    askers: dict[tuple[int, str], list[str]] = defaultdict(list)
    for run in runs:
        for wording in analysis.results.questions(run).items():
            askers[wording].append(run.name)
    taxonomy = analysis.panel.taxonomy
    rows = [(taxonomy[position].name, text, _which(names, runs)) for (position, text), names in sorted(askers.items())]
    caption = "Every question as it was asked, and the captions and phrases that encoders and detectors were given"
    section.add(_text_table("", caption, ["Attribute", "Wording", "Runs"], rows))
