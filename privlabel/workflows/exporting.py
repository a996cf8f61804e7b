"""A study's tables, as DataFrames or files."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import compress
from pathlib import Path

import numpy as np
import pandas as pd

from privlabel.annotation import tables as review_tables
from privlabel.annotation.verdicts import judge_cases
from privlabel.core.arguments import as_list
from privlabel.core.errors import PrivlabelError, require_choice
from privlabel.core.files import PathLike
from privlabel.core.messages import log
from privlabel.core.ratings import ANSWER_NAMES, UNKNOWN, Codes, Mask, Ratings, Run
from privlabel.core.study.attributes import load_taxonomy
from privlabel.core.study.catalog import Catalog, load_catalog
from privlabel.core.study.database import Study, open_study
from privlabel.core.study.loading import load_ratings
from privlabel.core.study.runs import find_runs
from privlabel.core.study.sources import source_paths
from privlabel.core.study.splits import in_split, load_named_sets
from privlabel.core.study.votes import load_replies
from privlabel.core.tables.write import check_suffix, write_table, write_template
from privlabel.core.taxonomy_files import WORDING_COLUMNS, taxonomy_frame, vispr_taxonomy
from privlabel.curation.releases import release_ids_table
from privlabel.evaluation.agreement import agreement_table, majority, pairs_table, unanimous
from privlabel.evaluation.comparison import compare_runs
from privlabel.evaluation.disagreements import unanimity_table
from privlabel.evaluation.metrics import metrics_table
from privlabel.evaluation.probing import rates as probe_rates
from privlabel.evaluation.probing.runs import probe_run_names
from privlabel.evaluation.probing.store import verdicts_table
from privlabel.evaluation.review_estimates import missing_labels_table, panel_right_table
from privlabel.evaluation.suspects import suspects_table
from privlabel.evaluation.weighted_metrics import weighted_metrics_table


@dataclass(frozen=True)
class _Request:
    study: Study
    run_names: Sequence[str] | None
    attributes: list[int]
    split: str | None
    reveal: bool

    @cached_property
    def catalog(self) -> Catalog:
        return load_catalog(self.study)

    @cached_property
    def runs(self) -> list[Run]:
        return find_runs(self.study, self.run_names)

    @cached_property
    def chosen_images(self) -> Mask:
        return in_split(self.study, self.split, self.catalog.names)

    @cached_property
    def ratings(self) -> Ratings:
        return load_ratings(self.study, self.runs, self.catalog).with_images(self.chosen_images)

    @property
    def probed(self) -> pd.DataFrame:
        verdicts, names = verdicts_table(self.study, reveal=self.reveal), as_list(self.run_names or ())
        for name in names:
            require_choice("probe run", name, probe_run_names(self.study))
        return verdicts[verdicts["run"].isin(names)].reset_index(drop=True) if names else verdicts

    @property
    def draws(self) -> pd.DataFrame:
        return review_tables.draws_table(self.study, self.catalog, judge_cases(self.study))


def export(
    table: str,
    *,
    study: PathLike,
    output: PathLike | None = None,
    runs: Sequence[str] | None = None,
    attributes: Sequence[str] | None = None,
    split: str | None = None,
    reveal: bool = False,
) -> pd.DataFrame:
    """Return one of the tables in docs/reference.md, and write it if `output` is given.

    Tables cover the panel unless `runs` are named. An undefined statistic is NaN, never 0.
    Replies to probes are masked unless `reveal`.
    """
    frame = compact_table(**locals())
    return frame.astype(dict.fromkeys(frame.select_dtypes("category").columns, "str"))


def compact_table(
    table: str,
    *,
    study: PathLike,
    output: PathLike | None,
    runs: Sequence[str] | None,
    attributes: Sequence[str] | None,
    split: str | None,
    reveal: bool,
) -> pd.DataFrame:
    """`export`, with repeated text as categories: a fraction of the memory, but awkward to work with."""
    require_choice("table", table, TABLES)
    if attributes is not None and table.startswith(("probe-", "images", "splits", "release-ids")):
        raise PrivlabelError(f"The {table} table has no attributes. Leave out --attributes.")
    if split is not None and table.startswith(("probe-", "panel-right", "missing-labels", "weighted-metrics")):
        raise PrivlabelError(f"The {table} table cannot be limited to a split. Leave out --split.")
    with open_study(study) as opened, opened.reading():
        if output is not None:
            _check_output(opened, Path(output).expanduser())
        known = load_taxonomy(opened)
        chosen = known.select(attributes)
        frame = TABLES[table](request := _Request(opened, runs, chosen, split, reveal))
        if split is not None and "image" in frame:
            names = list(compress(request.catalog.names, request.chosen_images))
            frame = frame[frame["image"].isin(names)].reset_index(drop=True)
    if attributes is not None and "attribute" in frame:
        wanted = frame["attribute"].isin([known[position].id for position in chosen])
        frame = frame[wanted].reset_index(drop=True)
    if frame.empty:
        log.warning("The %s table is empty. `privlabel status` shows what the study holds.", table)
    if output is not None:
        write_table(frame, Path(output).expanduser(), private=reveal or table == "replies")
    return frame


def taxonomy(*, study: PathLike | None = None, output: PathLike | None = None, wordings: bool = False) -> pd.DataFrame:
    """The built-in taxonomy, or a study's, as a template to edit and give back as `taxonomy=`.

    `wordings` keeps only the columns that reword the built-in attributes.
    """
    attributes = vispr_taxonomy()
    if study is not None:
        with open_study(study) as opened:
            attributes = load_taxonomy(opened)
    frame = taxonomy_frame(attributes)
    frame = frame[WORDING_COLUMNS] if wordings else frame
    if output is not None:
        write_template(frame, Path(output).expanduser())
    return frame


def _check_output(study: Study, path: Path) -> None:
    check_suffix(path)
    if path.exists() and any(Path(name).is_file() and path.samefile(name) for name in source_paths(study)):
        raise PrivlabelError(f"{path} was imported into this study, and would be lost. Choose another --output.")


def _comparisons(request: _Request) -> pd.DataFrame:
    ratings = request.ratings
    chosen = np.isin(np.arange(len(ratings.taxonomy)), request.attributes)
    return compare_runs(replace(ratings, labels=np.where(chosen, ratings.labels, UNKNOWN).astype(np.int8)))


def _labels(ratings: Ratings, labels: Codes) -> pd.DataFrame:
    images, attributes = np.nonzero(labels != UNKNOWN)
    return ratings.cell_names(images, attributes).assign(label=labels[images, attributes].astype(int))


def _votes(request: _Request) -> pd.DataFrame:
    ratings = request.ratings
    runs, images, attributes = cells = np.nonzero(ratings.answers != UNKNOWN)
    return ratings.cell_names(images, attributes).assign(
        model=pd.Categorical([run.model for run in ratings.runs]).take(runs),
        run=pd.Categorical([run.name for run in ratings.runs]).take(runs),
        answer=pd.Categorical([ANSWER_NAMES[code] for code in sorted(ANSWER_NAMES)]).take(ratings.answers[cells]),
        p_present=ratings.p_present[cells],
    )


def _consensus(request: _Request) -> pd.DataFrame:
    ratings = request.ratings
    answers = majority(ratings.answers)
    cells = np.nonzero(answers != UNKNOWN)
    return ratings.cell_names(cells[0], cells[1]).assign(
        label=answers[cells].astype(int),
        unanimous=(unanimous(ratings.answers)[cells] != UNKNOWN).astype(int),
        mean_p_present=ratings.mean_score[cells],
        source="model-made",
    )


def _replies(request: _Request) -> pd.DataFrame:
    rows = [
        (name, attribute, run.model, run.name, ANSWER_NAMES.get(answer), *details)
        for run in request.runs
        for name, file in zip(request.catalog.names, request.catalog.files, strict=True)
        if file
        for attribute, answer, *details in load_replies(request.study, run, file.content)
    ]
    return pd.DataFrame(
        rows, columns=["image", "attribute", "model", "run", "answer", "reason", "reply", "parser_reply"]
    )


def _splits(request: _Request) -> pd.DataFrame:
    images = request.catalog.names
    members = load_named_sets(request.study, images)
    rows = [(image, name) for name, held in members.items() for image in compress(images, held)]
    return pd.DataFrame(rows, columns=["image", "split"])


def _images(request: _Request) -> pd.DataFrame:
    rows = [
        (name, str(file.location), file.found.sha256, file.found.problem) if file else (name, None, None, "no file")
        for name, file in zip(request.catalog.names, request.catalog.files, strict=True)
    ]
    return pd.DataFrame(rows, columns=["image", "path", "sha256", "skipped"])


TABLES: dict[str, Callable[[_Request], pd.DataFrame]] = {
    "labels": lambda request: _labels(request.ratings, request.ratings.corrected),
    "original-labels": lambda request: _labels(request.ratings, request.ratings.labels),
    "votes": _votes,
    "metrics": lambda request: metrics_table(request.ratings),
    "agreement": lambda request: agreement_table(request.ratings),
    "pairs": lambda request: pairs_table(request.ratings, request.attributes),
    "suspects": lambda request: suspects_table(request.ratings),
    "unanimity": lambda request: unanimity_table(request.ratings),
    "comparisons": _comparisons,
    "consensus": _consensus,
    "replies": _replies,
    "images": _images,
    "splits": _splits,
    "release-ids": lambda request: release_ids_table(request.study),
    "probe-verdicts": lambda request: request.probed,
    "probe-rates": lambda request: probe_rates.rates_table(request.probed),
    "probe-tests": lambda request: probe_rates.tier_tests_table(request.probed),
    "probe-spread": lambda request: probe_rates.spread_table(request.probed),
    "probe-truth": lambda request: probe_rates.correctness_table(request.probed),
    "probe-judges": lambda request: probe_rates.judge_agreement_table(request.probed),
    "reviews": lambda request: review_tables.reviews_table(request.draws),
    "draws": lambda request: request.draws,
    "answers": lambda request: review_tables.answers_table(request.catalog, judge_cases(request.study)),
    "changes": lambda request: review_tables.changes_table(request.study, request.catalog),
    "panel-right": lambda request: panel_right_table(request.draws),
    "missing-labels": lambda request: missing_labels_table(request.draws),
    "weighted-metrics": lambda request: weighted_metrics_table(request.draws, request.ratings),
}
