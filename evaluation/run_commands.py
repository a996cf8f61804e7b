"""`runs`: listing, choosing and dropping runs, and parsing their replies again."""

import sys
from collections.abc import Sequence

import pandas as pd

from privlabel.core.arguments import as_list
from privlabel.core.commands import command
from privlabel.core.errors import PrivlabelError
from privlabel.core.messages import log
from privlabel.core.ratings.arrays import Run
from privlabel.core.ratings.run_settings import in_words, provenance_in_words
from privlabel.core.system.files import PathLike
from privlabel.core.tables.write import print_table
from privlabel.evaluation.probing.experiments import load_probe_runs
from privlabel.evaluation.probing.reply_counts import delete_probe_run, probe_run_names, probe_run_sizes
from privlabel.evaluation.raters.labelling import reparse
from privlabel.evaluation.summary import Summary, summarise
from privlabel.study.catalog import load_catalog
from privlabel.study.database import Study, labelling_lock
from privlabel.study.embeddings import embedded_contents
from privlabel.study.loading import size_of_votes
from privlabel.study.opening import use_study
from privlabel.study.runs import delete_runs, find_runs, load_runs, set_panel
from privlabel.study.stored_regions import searched_contents
from privlabel.study.votes import load_questions

_COLUMNS = ["run", "model", "in_panel", "images", "attributes", "votes", "none", "settings", "kind", "provenance"]


def _print_runs(table: pd.DataFrame) -> None:
    if not sys.stdout.isatty():
        print_table(table)
        return
    for run in table.itertuples():
        print(f"{'*' if run.in_panel else ' '} {run.run}  ({run.model})")
        if run.kind == "probing":
            print(f"    probing: {run.images} images, {run.attributes} types, {run.votes} replies")
        else:
            print(f"    {run.images} images, {run.attributes} attributes, {run.votes} votes, {run.none} NONE")
        print(f"    {run.settings}" + f"\n    made with: {run.provenance}" * bool(run.provenance))
    print("* is in the panel." if len(table) else "No runs yet. Add one with `privlabel label`.")


@command("runs list", show=_print_runs)
def runs_list(*, study: PathLike) -> pd.DataFrame:
    """List the runs, also those of probing, with their sizes and settings: a table on a terminal, CSV in a pipe.

    Examples:
        privlabel runs --study my-study
    """
    with use_study(study) as opened, opened.reading():
        return _run_sizes_table(opened)


@command("runs choose")
def runs_choose(runs: Sequence[str], *, study: PathLike) -> None:
    """Make exactly these runs the panel.

    Args:
        runs: (RUN ...) Names, as `privlabel runs` lists them.

    Examples:
        privlabel runs choose SmolVLM-500M-Instruct:paper --study my-study
    """
    with use_study(study) as opened:
        set_panel(opened, _named(opened, runs))


@command("runs drop")
def runs_drop(runs: Sequence[str], *, study: PathLike) -> None:
    """Delete runs and their votes, or probe runs and their replies, for good.

    Args:
        runs: (RUN ...) Names, as `privlabel runs` lists them.

    Examples:
        privlabel runs drop SmolVLM-500M-Instruct:paper --study my-study
    """
    with use_study(study) as opened, labelling_lock(study):
        probed = [name for name in probe_run_names(opened) if name in as_list(runs)]
        others = [name for name in as_list(runs) if name not in probed]
        dropped = _named(opened, others) if others or not probed else []
        with opened.writing():
            delete_runs(opened, dropped)
            for name in probed:
                delete_probe_run(opened, name)
    for name in probed:
        log.info("Dropped %s and its replies.", name)
    for run in dropped:
        log.info("Dropped %s%s.", run.name, ", which leaves the panel" if run.in_panel else "")


def _named(study: Study, runs: Sequence[str]) -> list[Run]:
    if not runs:
        raise PrivlabelError("Name at least one run. `privlabel runs` lists them.")
    return find_runs(study, runs)


def _run_sizes_table(study: Study) -> pd.DataFrame:
    catalog, runs = load_catalog(study), load_runs(study)
    rows = []
    for run in runs:
        if not run.votes:
            seen = embedded_contents(study, run) if run.is_encoder else searched_contents(study, run)
            images = sum(file.content in seen for file in catalog.files if file)
            sizes = images, len(load_questions(study, run)), 0, 0
        else:
            sizes = size_of_votes(study, catalog, run)
        made_with = provenance_in_words(run.provenance)
        rows.append((run.name, run.model, run.in_panel, *sizes, run.description, "labelling", made_with))
    probed = probe_run_sizes(study)
    for one in load_probe_runs(study):
        settings = in_words({**one.engine, "condition": one.condition.name, "dataset": one.experiment.dataset})
        made_with = provenance_in_words(one.provenance)
        rows.append((one.name, one.model, False, *probed.get(one.id, (0, 0, 0)), 0, settings, "probing", made_with))
    return pd.DataFrame(rows, columns=_COLUMNS)


@command("runs reparse")
def runs_reparse(run: str, *, study: PathLike, parser: str | None = None, device: str | None = None) -> Summary:
    """Read a run's stored replies again. No image is needed.

    Without a parser, this mends a run that privlabel 2.0 or earlier has read.

    Args:
        run: (RUN) A run with sampled replies.
        parser: (self|rules|ID) The parser: the same model, none (rules), or another model. This makes a new run,
            which takes the old one's place in the panel.

    Examples:
        privlabel runs reparse SmolVLM-256M-Instruct:sampled --parser rules --study my-study
    """
    with use_study(study) as opened, labelling_lock(study):
        reparse(opened, run, parser, device)
        return summarise(opened)
