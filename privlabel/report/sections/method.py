"""How the results were made, and how that departs from the paper."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from importlib.metadata import version
from pathlib import PurePath

import numpy as np
import pandas as pd

from privlabel.core.ratings.arrays import NONE, UNKNOWN, Run
from privlabel.core.ratings.run_settings import Called, Embedded, Imported, Read, Sampled, Scored
from privlabel.core.wording import count, some
from privlabel.evaluation import intervals
from privlabel.evaluation.raters.prompts import PARSER_SYSTEM, PARSER_TEMPLATE, PROMPTS
from privlabel.evaluation.raters.voters import PARSER_TOKENS, REPLY_TOKENS
from privlabel.evaluation.scoring.ridge import has_vector
from privlabel.models.panels import PANELS, short_name
from privlabel.report.analysis import Analysis
from privlabel.report.blocks import COUNT, NAME, Column, DataTable, Section, Text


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
            "The analysis follows \u201cWhich private attributes do VLMs agree on and predict well?\u201d "
            f"(arXiv:2602.07931). Made by privlabel {version('privlabel')}."
        ),
    )
    return section


def _add_data(section: Section, analysis: Analysis) -> None:
    ratings = analysis.everything
    section.add(
        Text(
            f"The study has {count(len(ratings.images), 'image id')}, {sum(map(bool, ratings.files)):,} with a usable "
            f"file, and {count(int((ratings.labels != UNKNOWN).sum()), 'label')} on a taxonomy of "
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
    caption = "Every run in the study. Only the panel's count as raters."
    section.add(
        Text("Runs", "heading"), _text_table("runs", caption, ["Run", "Model", "In the panel", "Settings"], rows)
    )
    departing: dict[tuple[str, str], list[str]] = defaultdict(list)
    for run in runs:
        for departure in _departures(run):
            departing[departure].append(run.name)
    departures = [(*departure, _which(names, runs)) for departure, names in departing.items()]
    caption = (
        "The paper labels VISPR's 8,000 test images with its three models, sampled replies and the same model as "
        "parser."
    )
    section.add(Text("Departures from the paper", "heading"))
    section.add(_text_table("departures", caption, ["Topic", "Here", "Runs"], departures))


def _text_table(name: str, caption: str, titles: list[str], rows: Sequence[tuple[str, ...]]) -> DataTable:
    """One without a name is a long list, and is folded."""
    columns = [Column(title, title) for title in titles]
    return DataTable(name, caption, pd.DataFrame(rows, columns=titles), columns, folded=not name)


def _which(names: Sequence[str], runs: Sequence[Run]) -> str:
    return "all" if len(names) == len(runs) else some(names, 20)


def _departures(run: Run) -> Iterator[tuple[str, str]]:
    settings = run.settings
    if isinstance(settings, Embedded):
        yield "Encoders", "The paper has none. They rank the labels, and take no part in its tables and figures."
        return
    if run.model not in PANELS["paper"]:
        yield "Models", f"Not one of the paper's: {some([short_name(model) for model in PANELS['paper']])}."
    if isinstance(settings, Imported):
        yield (
            "Protocol",
            "The votes were imported, so their prompt, definitions, resolution, quantisation and parser are unknown.",
        )
        return
    if isinstance(settings, Called):
        yield "Protocol", "The votes are the probabilities of a Python function."
        return
    if isinstance(settings, Read):
        yield "Protocol", "OCR reads the text, and the votes say whether it has the form of each detail."
        return
    if settings.prompt == "paper":
        yield (
            "Definitions",
            "The taxonomy's, listed below, in place of those given to VISPR's annotators. Of the built-in "
            "ones, only the two for faces are theirs.",
        )
    else:
        yield (
            "Prompt",
            "A short question of the taxonomy's, in place of the paper's prompt with the annotators' definitions.",
        )
    if isinstance(settings, Scored):
        yield ("Answer", "Read from the probabilities of the next tokens. No reply is sampled, and there is no parser.")
    else:
        yield (
            "Length",
            f"Replies end after {REPLY_TOKENS} tokens and the parser's after {PARSER_TOKENS}. The paper states "
            "no limit.",
        )
        if settings.parser == "rules":
            yield "Parser", "Substring rules alone, without the paper's second prompt."
        elif settings.parser != "self":
            yield "Parser", f"{settings.parser}, in place of the model itself."
        yield "Rules", "privlabel's substring rules. The paper does not print its own."
    if settings.calibrate:
        yield "Calibration", "The log-odds on a grey image are subtracted."
    engine = settings.engine
    yield (
        "Resolution",
        f"Up to {engine.resolution} pixels a side. The paper states none; a processor's default is often higher.",
    )
    if engine.server:
        yield "Back end", "A server, whose revision, preprocessing and quantisation are unknown here."
    else:
        weights = engine.quantize or engine.dtype
        yield "Quantisation", f"The weights are in {weights}. The paper states none, on a card of 24 GB."


def _add_coverage(section: Section, analysis: Analysis) -> None:
    """Say first of all if the models have not all seen every image."""
    results, panel = analysis.results, analysis.panel
    usable = np.array([file is not None for file in panel.files], bool)
    asked = panel.answers != UNKNOWN
    wanted = usable | asked.any(axis=(0, 2))
    seen = {run.name: has_vector(e.vectors)[results.in_split] | ~usable for run, e in results.encodings.items()}
    seen |= {run.name: ~usable for run in results.runs if run.is_encoder and run not in results.encodings}
    for run, own in zip(panel.runs, asked, strict=True):
        attributes = list(results.questions(run)) or np.flatnonzero(own.any(axis=0)).tolist()
        # A model that runs here cannot see an image without a file.
        seen[run.name] = own[:, attributes].all(axis=1) | ~(usable | run.imported)
    if behind := [analysis.display_names[name] for name, done in seen.items() if (wanted & ~done).any()]:
        by_all = int((wanted & np.all(list(seen.values()), axis=0)).sum())
        section.findings.append(
            f"The votes are incomplete: the whole panel has seen {by_all:,} of {count(int(wanted.sum()), 'image')}, "
            f"and kappa rests on those. Still to finish: {some(behind)}."
        )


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
        section.add(
            Text(f"The prompt \u201c{prompt}\u201d follows the image:"), Text(PROMPTS[prompt].template, "verbatim")
        )
    if any(isinstance(run.settings, Sampled) and run.settings.parser != "rules" for run in runs):
        section.add(Text("The parser's prompt:"), Text(f"System: {PARSER_SYSTEM}\nUser: {PARSER_TEMPLATE}", "verbatim"))
    askers: dict[tuple[int, str], list[str]] = defaultdict(list)
    for run in runs:
        for wording in analysis.results.questions(run).items():
            askers[wording].append(run.name)
    taxonomy = analysis.panel.taxonomy
    rows = [(taxonomy[position].name, text, _which(names, runs)) for (position, text), names in sorted(askers.items())]
    caption = "Every question as it was asked, and the captions that encoders were given"
    section.add(_text_table("", caption, ["Attribute", "Wording", "Runs"], rows))
