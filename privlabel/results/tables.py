"""The tables that `export` gives, by name."""

from collections.abc import Callable
from itertools import compress

import numpy as np
import pandas as pd

from privlabel.annotation import tables as review_tables
from privlabel.core.arguments import as_list
from privlabel.core.errors import require_choice
from privlabel.core.ratings.arrays import ANSWER_NAMES, UNKNOWN, Codes, Ratings
from privlabel.core.study.splits import load_named_sets
from privlabel.core.study.votes import load_replies
from privlabel.curation.releases import release_ids_table
from privlabel.evaluation.agreement import majority, pairs_table, unanimous
from privlabel.evaluation.annotators import annotator_agreement_table, annotator_labels_table
from privlabel.evaluation.probing import rates as probe_rates
from privlabel.evaluation.probing.comparing import comparisons_table
from privlabel.evaluation.probing.runs import probe_run_names
from privlabel.evaluation.probing.store import replies_table, verdicts_table
from privlabel.results.results import Results
from privlabel.results.reviewing import review_progress
from privlabel.results.screening import flagged_table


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


TABLES: dict[str, Callable[[Results], pd.DataFrame]] = {
    "labels": lambda results: _labels(results.ratings, results.ratings.corrected),
    "original-labels": lambda results: _labels(results.ratings, results.ratings.labels),
    "votes": _votes,
    "scores": _scores,
    "flagged": flagged_table,
    "metrics": lambda results: results.metrics,
    "agreement": lambda results: results.agreement,
    "annotator-labels": lambda results: annotator_labels_table(results.ratings),
    "annotator-agreement": lambda results: annotator_agreement_table(results.ratings),
    "pairs": lambda results: pairs_table(results.ratings, results.attributes),
    "suspects": lambda results: results.suspects,
    "unanimity": lambda results: results.unanimity,
    "comparisons": lambda results: results.comparisons,
    "consensus": _consensus,
    "replies": _replies,
    "images": _images,
    "splits": _splits,
    "release-ids": lambda results: release_ids_table(results.study),
    "probe-verdicts": probe_verdicts,
    "probe-rates": lambda results: probe_rates.rates_table(probe_replies(results)),
    "probe-comparisons": lambda results: comparisons_table(probe_replies(results)),
    "probe-tests": lambda results: probe_rates.tier_tests_table(probe_replies(results)),
    "probe-spread": lambda results: probe_rates.spread_table(probe_replies(results)),
    "probe-truth": lambda results: probe_rates.correctness_table(probe_replies(results)),
    "probe-judges": lambda results: probe_rates.judge_agreement_table(probe_verdicts(results)),
    "reviews": lambda results: review_tables.reviews_table(results.draws),
    "draws": lambda results: results.draws,
    "answers": lambda results: review_tables.answers_table(results.catalog, results.judged),
    "changes": lambda results: review_tables.changes_table(results.study, results.catalog),
    "progress": lambda results: review_progress(results).table,
    "panel-right": lambda results: results.panel_right,
    "missing-labels": lambda results: results.missing_labels,
    "weighted-metrics": lambda results: results.weighted_metrics,
}
