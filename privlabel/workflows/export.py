"""`export` and `taxonomy`: a study's tables. A new one is an entry in `TABLES`, and needs no other change."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import compress
from pathlib import Path

import numpy as np
import pandas as pd

from privlabel.annotation import review_tables
from privlabel.annotation.review_results import ReviewResults
from privlabel.annotation.reviewable import review_progress
from privlabel.annotation.screening import flagged_table
from privlabel.core.arguments import as_list
from privlabel.core.boxes import SIDES
from privlabel.core.commands import command
from privlabel.core.errors import PrivlabelError, require_choice
from privlabel.core.messages import log
from privlabel.core.ratings.arrays import ANSWER_NAMES, NONE, PRESENT, UNKNOWN, CodeGrid, Codes, Mask, Ratings, is_known
from privlabel.core.ratings.grid import combine, count_cells
from privlabel.core.system.files import PathLike
from privlabel.core.tables.limits import check_grid, fits_grid
from privlabel.core.tables.write import check_suffix, write_table, write_template
from privlabel.core.taxonomy.one_class import columns_of
from privlabel.core.taxonomy.taxonomy_tables import WORDING_COLUMNS, taxonomy_frame, vispr_taxonomy
from privlabel.curation.release_table import release_ids_table
from privlabel.evaluation.agreement import highest_kappa, majority, pairs_table, unanimous
from privlabel.evaluation.annotator_agreement import annotator_agreement_table, annotator_labels_table
from privlabel.evaluation.disagreements import related_curves_table, related_evidence
from privlabel.evaluation.metrics import reliability_table
from privlabel.evaluation.probing import rates as probe_rates
from privlabel.evaluation.probing.rate_comparisons import comparisons_table
from privlabel.evaluation.probing.reply_counts import probe_run_names
from privlabel.evaluation.probing.stored_replies import replies_table, verdicts_table
from privlabel.evaluation.scoring.ridge import has_vector
from privlabel.evaluation.scoring.stored_sources import load_encoding
from privlabel.evaluation.seeds import ALL
from privlabel.evaluation.seen_counts import seen_table
from privlabel.models.protocol import NOT_FINITE
from privlabel.study.corrections import note_export
from privlabel.study.database import Study
from privlabel.study.embeddings import failed_contents
from privlabel.study.opening import use_study
from privlabel.study.sources import source_paths
from privlabel.study.stored_files import load_unread
from privlabel.study.stored_regions import passed_over
from privlabel.study.stored_splits import load_named_sets
from privlabel.study.stored_taxonomy import load_taxonomy
from privlabel.study.votes import load_replies, misreadings

Maker = Callable[[ReviewResults], pd.DataFrame]
_TABLES_OF_LABELS = ("labels", "original-labels", "suspects")
"""Those that may come back as corrections."""


@dataclass(frozen=True)
class Export:
    make: Maker
    takes_attributes: bool = True
    takes_split: bool = True
    private: bool = False
    """Whether only its owner may read the file."""
    make_revealed: Maker | None = None
    """For a table that is masked unless the user asks."""
    totals: Sequence[str] = ()
    """What it has in place of an attribute, in rows about all the chosen ones."""


def _exported_table(name: str, results: ReviewResults, *, reveal: bool) -> pd.DataFrame:
    table = TABLES[name]
    if results.attribute_names is not None and not table.takes_attributes:
        raise PrivlabelError(f"The {name} table has no attributes. Leave out --attributes.")
    if results.split is not None and not table.takes_split:
        raise PrivlabelError(f"The {name} table cannot be limited to a split. Leave out --split.")
    results.taxonomy.select(results.attribute_names)  # A misspelt name is refused before the work.
    for warning in misreadings(results.study, results.runs if table.takes_attributes else ()):
        log.warning("%s", warning)
    make = table.make_revealed if reveal and table.make_revealed else table.make
    return results.narrowed(make(results), table.totals)


def _probe_verdicts(results: ReviewResults, *, reveal: bool = False) -> pd.DataFrame:
    return _of_chosen_probe_runs(results, verdicts_table(results.study, reveal=reveal))


def _probe_replies(results: ReviewResults) -> pd.DataFrame:
    return _of_chosen_probe_runs(results, replies_table(results.study))


def _of_chosen_probe_runs(results: ReviewResults, table: pd.DataFrame) -> pd.DataFrame:
    for name in (names := as_list(results.run_names or ())):
        require_choice("probe run", name, probe_run_names(results.study))
    return table[table["run"].isin(names)].reset_index(drop=True) if names else table


def _scores(results: ReviewResults) -> pd.DataFrame:
    images, attributes = np.nonzero(~np.isnan(results.score))
    return results.ratings.cell_names(images, attributes).assign(score=results.score[images, attributes])


def _regions(results: ReviewResults) -> pd.DataFrame:
    regions = results.regions(guesses=False).sort_values(["image", "attribute"], kind="stable", ignore_index=True)
    names = results.whole.cell_names(regions["image"].to_numpy(), regions["attribute"].to_numpy())
    return names.join(regions[["source", "score", *SIDES]])


def _labels(ratings: Ratings, labels: CodeGrid) -> pd.DataFrame:
    is_short = not fits_grid(*labels.shape)

    def has_row(codes: Codes) -> Mask:
        rows = is_known(codes)
        for members in map(columns_of, ratings.class_sets if is_short else ()):
            present = codes[:, members] == PRESENT
            rows[:, members] &= present | ~present.any(axis=1, keepdims=True)
        return rows

    rows = combine(has_row, labels)
    if not fits_grid(count_cells(np.asarray, rows), 1):
        check_grid(*labels.shape)
    if is_short and ratings.class_sets:
        log.info("With so many classes, an image has a row for its own, and none for those that this rules out.")
    images, attributes = rows.nonzero()
    return ratings.cell_names(images, attributes).assign(label=labels.at(images, attributes).astype(int))


def _votes(results: ReviewResults) -> pd.DataFrame:
    """A run that is named gives all its votes, also those that an audit has set aside."""
    ratings = results.whole.with_images(results.in_split) if results.run_names else results.ratings
    runs, images, attributes = cells = np.nonzero(ratings.answers != UNKNOWN)
    return ratings.cell_names(images, attributes).assign(
        model=pd.Categorical([run.model for run in ratings.runs]).take(runs),
        run=pd.Categorical([run.name for run in ratings.runs]).take(runs),
        answer=pd.Categorical([ANSWER_NAMES[code] for code in sorted(ANSWER_NAMES)]).take(ratings.answers[cells]),
        p_present=ratings.p_present[cells],
    )


def _consensus(results: ReviewResults) -> pd.DataFrame:
    ratings = results.ratings
    answers = majority(ratings.answers)
    cells = np.nonzero(answers != UNKNOWN)
    return ratings.cell_names(cells[0], cells[1]).assign(
        label=answers[cells].astype(int),
        unanimous=(unanimous(ratings.answers)[cells] != UNKNOWN).astype(int),
        mean_p_present=ratings.mean_score[cells],
        source="model-made",
    )


def _related(results: ReviewResults) -> pd.DataFrame:
    """As in the report, the attributes of highest kappa unless others are named. They decide the elbow together."""
    ratings = results.ratings
    focus = results.attributes if results.attribute_names else highest_kappa(ratings.answers, ratings.labelled)
    return related_curves_table(ratings, related_evidence(ratings, focus, {}))


def _replies(results: ReviewResults) -> pd.DataFrame:
    rows = [
        (name, attribute, run.model, run.name, ANSWER_NAMES.get(answer), *details)
        for run in results.runs
        for name, file in zip(results.catalog.names, results.catalog.files, strict=True)
        if file and run.votes
        for attribute, answer, *details in load_replies(results.study, run, file.content)
    ]
    for run in results.runs:
        failed = dict.fromkeys(failed_contents(results.study, run), NOT_FINITE) | passed_over(results.study, run)
        rows += [
            (name, None, run.model, run.name, ANSWER_NAMES[NONE], failed[file.content], None, None)
            for name, file in zip(results.catalog.names, results.catalog.files, strict=True)
            if file and file.content in failed
        ]
    return pd.DataFrame(
        rows, columns=["image", "attribute", "model", "run", "answer", "reason", "reply", "parser_reply"]
    )


def _splits(results: ReviewResults) -> pd.DataFrame:
    images = results.catalog.names
    members = load_named_sets(results.study, images)
    rows = [(image, name) for name, held in members.items() for image in compress(images, held)]
    return pd.DataFrame(rows, columns=["image", "split"])


def _images(results: ReviewResults) -> pd.DataFrame:
    rows = [
        (name, str(file.location), file.found.sha256, file.found.problem) if file else (name, None, None, "no file")
        for name, file in zip(results.catalog.names, results.catalog.files, strict=True)
    ]
    unread = [(file.name, str(file.location), None, file.reason) for file in load_unread(results.study)]
    named = {name for name, *_ in unread}  # A label's key for such a file would list it twice.
    listed = sorted([*(row for row in rows if row[1] or row[0] not in named), *unread], key=lambda row: row[0])
    return pd.DataFrame(listed, columns=["image", "path", "sha256", "skipped"])


def _embeddings(results: ReviewResults) -> pd.DataFrame:
    """Of the whole image, not of its parts."""
    study, catalog, rows = results.study, results.catalog, []
    if study.is_shared:
        raise PrivlabelError("A shared copy has no embeddings. Export them from the study that it was made from.")
    for run in (run for run in results.runs if run.is_encoder):
        if encoding := load_encoding(study, catalog, run, results.taxonomy, with_similarities=False):
            images = np.flatnonzero(has_vector(encoding.vectors) & results.in_split).tolist()
            vectors = encoding.vectors[images].astype(np.float32)
            rows += [(catalog.names[at], run.model, run.name, own) for at, own in zip(images, vectors, strict=True)]
    return pd.DataFrame(rows, columns=["image", "encoder", "run", "embedding"])


_about_probes = partial(Export, takes_attributes=False, takes_split=False)

TABLES = {
    "labels": Export(lambda results: _labels(results.ratings, results.ratings.corrected_grid)),
    "original-labels": Export(lambda results: _labels(results.ratings, results.ratings.label_grid)),
    "votes": Export(_votes),
    "scores": Export(_scores),
    "regions": Export(_regions),
    "flagged": Export(flagged_table),
    "metrics": Export(lambda results: results.metrics),
    "agreement": Export(lambda results: results.agreement),
    "annotator-labels": Export(lambda results: annotator_labels_table(results.ratings)),
    "annotator-agreement": Export(lambda results: annotator_agreement_table(results.ratings)),
    "pairs": Export(lambda results: pairs_table(results.ratings, results.attributes)),
    "suspects": Export(lambda results: results.suspects),
    "unanimity": Export(lambda results: results.unanimity),
    "comparisons": Export(lambda results: results.comparisons),
    "seeds": Export(lambda results: (results if results.run_names else results.of_all_voters).seeds, totals=[ALL]),
    "related": Export(_related),
    "reliability": Export(lambda results: reliability_table(results.of_chosen_attributes)),
    "seen": Export(seen_table),
    "consensus": Export(_consensus),
    "replies": Export(_replies, private=True),
    "images": Export(_images, takes_attributes=False),
    "embeddings": Export(_embeddings, takes_attributes=False, private=True),
    "splits": Export(_splits, takes_attributes=False),
    "release-ids": Export(lambda results: release_ids_table(results.study), takes_attributes=False),
    "probe-verdicts": _about_probes(_probe_verdicts, make_revealed=partial(_probe_verdicts, reveal=True)),
    "probe-rates": _about_probes(lambda results: probe_rates.rates_table(_probe_replies(results))),
    "probe-comparisons": _about_probes(lambda results: comparisons_table(_probe_replies(results))),
    "probe-tests": _about_probes(lambda results: probe_rates.tier_tests_table(_probe_replies(results))),
    "probe-spread": _about_probes(lambda results: probe_rates.spread_table(_probe_replies(results))),
    "probe-truth": _about_probes(lambda results: probe_rates.correctness_table(_probe_replies(results))),
    "probe-judges": _about_probes(lambda results: probe_rates.judge_agreement_table(_probe_verdicts(results))),
    "reviews": Export(lambda results: review_tables.reviews_table(results.draws)),
    "draws": Export(lambda results: results.draws.drop(columns="band")),
    "answers": Export(lambda results: review_tables.answers_table(results.catalog, results.judged)),
    "changes": Export(lambda results: review_tables.changes_table(results.study, results.catalog)),
    "progress": Export(lambda results: review_progress(results).table, takes_split=False),
    "progress-curve": Export(lambda results: review_progress(results).curve, takes_attributes=False, takes_split=False),
    "panel-right": Export(lambda results: results.panel_right, takes_split=False),
    "missing-labels": Export(lambda results: results.missing_labels, takes_split=False),
    "weighted-metrics": Export(lambda results: results.weighted_metrics, takes_split=False),
}


@command("export", always={"compact": True}, choices=TABLES)
def export(
    table: str,
    *,
    study: PathLike,
    output: PathLike | None = None,
    runs: Sequence[str] | None = None,
    attributes: Sequence[str] | None = None,
    split: str | None = None,
    reveal: bool = False,
    compact: bool = False,
) -> pd.DataFrame:
    """Print or write one of the study's tables.

    An undefined statistic is NaN, never 0.

    Args:
        table: (TABLE) labels, votes, metrics, agreement, pairs, suspects, reviews and more. A wrong name lists them
            all.
        runs: (--run NAME ...) Use these runs in place of the panel.
        reveal: Show the raw replies in probe-verdicts, which are otherwise masked.
        compact: (Python only) Repeated text as categories: a fraction of the memory, but awkward to work with.

    Examples:
        privlabel export suspects --study my-study --output suspects.xlsx
    """
    require_choice("table", table, TABLES)
    path = None if output is None else Path(output).expanduser()
    with use_study(study) as opened:
        with opened.reading():
            if path is not None:
                _check_output(opened, path)
            frame = _exported_table(table, results := ReviewResults(opened, runs, attributes, split), reveal=reveal)
            ratings = results.whole if table in _TABLES_OF_LABELS else None
        if ratings is not None:
            labels = ratings.label_grid if table == "original-labels" else ratings.corrected_grid
            note_export(opened, ratings, labels, path)
    if frame.empty:
        log.warning("The %s table is empty. `privlabel status` shows what the study holds.", table)
    if path is not None:
        write_table(frame, path, private=reveal or TABLES[table].private)
    return frame if compact else frame.astype(dict.fromkeys(frame.select_dtypes("category").columns, "str"))


@command("taxonomy")
def taxonomy(*, study: PathLike | None = None, output: PathLike | None = None, wordings: bool = False) -> pd.DataFrame:
    """List the attributes. Edit the table, and give it back with --taxonomy.

    Args:
        study: (DIR) A study's taxonomy, in place of the built-in one.
        wordings: Only the columns that reword the built-in attributes.

    Examples:
        privlabel taxonomy --wordings --output wordings.csv
    """
    attributes = vispr_taxonomy()
    if study is not None:
        with use_study(study) as opened:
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
