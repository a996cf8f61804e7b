"""The tables that `export` gives. A new one is an entry in `TABLES`, and needs no other change."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from itertools import compress

import numpy as np
import pandas as pd

from privlabel.annotation import tables as review_tables
from privlabel.core.arguments import as_list
from privlabel.core.errors import PrivlabelError, require_choice
from privlabel.core.ratings.arrays import ANSWER_NAMES, NONE, UNKNOWN, Codes, Ratings
from privlabel.curation.releases import release_ids_table
from privlabel.evaluation.agreement import majority, pairs_table, unanimous
from privlabel.evaluation.annotators import annotator_agreement_table, annotator_labels_table
from privlabel.evaluation.probing import rates as probe_rates
from privlabel.evaluation.probing.comparing import comparisons_table
from privlabel.evaluation.probing.runs import probe_run_names
from privlabel.evaluation.probing.store import replies_table, verdicts_table
from privlabel.models.protocol import NOT_FINITE
from privlabel.results.results import Results
from privlabel.results.reviewing import review_progress
from privlabel.results.screening import flagged_table
from privlabel.study.embeddings import failed_contents
from privlabel.study.splits import load_named_sets
from privlabel.study.votes import load_replies

Maker = Callable[[Results], pd.DataFrame]


@dataclass(frozen=True)
class Export:
    make: Maker
    takes_attributes: bool = True
    takes_split: bool = True
    private: bool = False
    """Whether only its owner may read the file."""
    make_revealed: Maker | None = None
    """For a table that is masked unless the user asks."""


def exported_table(name: str, results: Results, *, reveal: bool) -> pd.DataFrame:
    table = TABLES[name]
    if results.attribute_names is not None and not table.takes_attributes:
        raise PrivlabelError(f"The {name} table has no attributes. Leave out --attributes.")
    if results.split is not None and not table.takes_split:
        raise PrivlabelError(f"The {name} table cannot be limited to a split. Leave out --split.")
    results.taxonomy.select(results.attribute_names)  # A misspelt name is refused before the work.
    make = table.make_revealed if reveal and table.make_revealed else table.make
    return results.narrowed(make(results))


def probe_verdicts(results: Results, *, reveal: bool = False) -> pd.DataFrame:
    return _of_chosen_probe_runs(results, verdicts_table(results.study, reveal=reveal))


def probe_replies(results: Results) -> pd.DataFrame:
    return _of_chosen_probe_runs(results, replies_table(results.study))


def _of_chosen_probe_runs(results: Results, table: pd.DataFrame) -> pd.DataFrame:
    names = as_list(results.run_names or ())
    for name in names:
        require_choice("probe run", name, probe_run_names(results.study))
    return table[table["run"].isin(names)].reset_index(drop=True) if names else table


def _scores(results: Results) -> pd.DataFrame:
    images, attributes = np.nonzero(~np.isnan(results.score))
    return results.ratings.cell_names(images, attributes).assign(score=results.score[images, attributes])


def _labels(ratings: Ratings, labels: Codes) -> pd.DataFrame:
    images, attributes = np.nonzero(labels != UNKNOWN)
    return ratings.cell_names(images, attributes).assign(label=labels[images, attributes].astype(int))


def _votes(results: Results) -> pd.DataFrame:
    ratings = results.ratings
    runs, images, attributes = cells = np.nonzero(ratings.answers != UNKNOWN)
    return ratings.cell_names(images, attributes).assign(
        model=pd.Categorical([run.model for run in ratings.runs]).take(runs),
        run=pd.Categorical([run.name for run in ratings.runs]).take(runs),
        answer=pd.Categorical([ANSWER_NAMES[code] for code in sorted(ANSWER_NAMES)]).take(ratings.answers[cells]),
        p_present=ratings.p_present[cells],
    )


def _consensus(results: Results) -> pd.DataFrame:
    ratings = results.ratings
    answers = majority(ratings.answers)
    cells = np.nonzero(answers != UNKNOWN)
    return ratings.cell_names(cells[0], cells[1]).assign(
        label=answers[cells].astype(int),
        unanimous=(unanimous(ratings.answers)[cells] != UNKNOWN).astype(int),
        mean_p_present=ratings.mean_score[cells],
        source="model-made",
    )


def _replies(results: Results) -> pd.DataFrame:
    rows = [
        (name, attribute, run.model, run.name, ANSWER_NAMES.get(answer), *details)
        for run in results.runs
        for name, file in zip(results.catalog.names, results.catalog.files, strict=True)
        if file
        for attribute, answer, *details in load_replies(results.study, run, file.content)
    ]
    for run in results.runs:
        failed = failed_contents(results.study, run)
        rows += [
            (name, None, run.model, run.name, ANSWER_NAMES[NONE], NOT_FINITE, None, None)
            for name, file in zip(results.catalog.names, results.catalog.files, strict=True)
            if file and file.content in failed
        ]
    return pd.DataFrame(
        rows, columns=["image", "attribute", "model", "run", "answer", "reason", "reply", "parser_reply"]
    )


def _splits(results: Results) -> pd.DataFrame:
    images = results.catalog.names
    members = load_named_sets(results.study, images)
    rows = [(image, name) for name, held in members.items() for image in compress(images, held)]
    return pd.DataFrame(rows, columns=["image", "split"])


def _images(results: Results) -> pd.DataFrame:
    rows = [
        (name, str(file.location), file.found.sha256, file.found.problem) if file else (name, None, None, "no file")
        for name, file in zip(results.catalog.names, results.catalog.files, strict=True)
    ]
    return pd.DataFrame(rows, columns=["image", "path", "sha256", "skipped"])


_about_probes = partial(Export, takes_attributes=False, takes_split=False)

TABLES = {
    "labels": Export(lambda results: _labels(results.ratings, results.ratings.corrected)),
    "original-labels": Export(lambda results: _labels(results.ratings, results.ratings.labels)),
    "votes": Export(_votes),
    "scores": Export(_scores),
    "flagged": Export(flagged_table),
    "metrics": Export(lambda results: results.metrics),
    "agreement": Export(lambda results: results.agreement),
    "annotator-labels": Export(lambda results: annotator_labels_table(results.ratings)),
    "annotator-agreement": Export(lambda results: annotator_agreement_table(results.ratings)),
    "pairs": Export(lambda results: pairs_table(results.ratings, results.attributes)),
    "suspects": Export(lambda results: results.suspects),
    "unanimity": Export(lambda results: results.unanimity),
    "comparisons": Export(lambda results: results.comparisons),
    "consensus": Export(_consensus),
    "replies": Export(_replies, private=True),
    "images": Export(_images, takes_attributes=False),
    "splits": Export(_splits, takes_attributes=False),
    "release-ids": Export(lambda results: release_ids_table(results.study), takes_attributes=False),
    "probe-verdicts": _about_probes(probe_verdicts, make_revealed=partial(probe_verdicts, reveal=True)),
    "probe-rates": _about_probes(lambda results: probe_rates.rates_table(probe_replies(results))),
    "probe-comparisons": _about_probes(lambda results: comparisons_table(probe_replies(results))),
    "probe-tests": _about_probes(lambda results: probe_rates.tier_tests_table(probe_replies(results))),
    "probe-spread": _about_probes(lambda results: probe_rates.spread_table(probe_replies(results))),
    "probe-truth": _about_probes(lambda results: probe_rates.correctness_table(probe_replies(results))),
    "probe-judges": _about_probes(lambda results: probe_rates.judge_agreement_table(probe_verdicts(results))),
    "reviews": Export(lambda results: review_tables.reviews_table(results.draws)),
    "draws": Export(lambda results: results.draws),
    "answers": Export(lambda results: review_tables.answers_table(results.catalog, results.judged)),
    "changes": Export(lambda results: review_tables.changes_table(results.study, results.catalog)),
    "progress": Export(lambda results: review_progress(results).table, takes_split=False),
    "panel-right": Export(lambda results: results.panel_right, takes_split=False),
    "missing-labels": Export(lambda results: results.missing_labels, takes_split=False),
    "weighted-metrics": Export(lambda results: results.weighted_metrics, takes_split=False),
}
