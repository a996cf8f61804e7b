"""Asking models about a study's images."""

from collections.abc import Callable, Mapping, Sequence
from itertools import compress
from pathlib import Path
from typing import Any, Unpack

from privlabel.core.errors import PrivlabelError
from privlabel.core.files import PathLike
from privlabel.core.messages import log
from privlabel.core.ratings import Run
from privlabel.core.study.attributes import load_taxonomy, save_taxonomy
from privlabel.core.study.catalog import load_catalog
from privlabel.core.study.database import Study, labelling_lock, open_study
from privlabel.core.study.files import StoredFile, load_files
from privlabel.core.study.runs import add_run, find_runs, join_panel, load_runs, runs_with
from privlabel.core.study.splits import in_split
from privlabel.core.study.votes import copy_replies, load_questions, set_questions, unparsed_contents
from privlabel.core.tables.read import TableSource
from privlabel.evaluation.labelling import jobs_left, parse_replies, store_results, vote_here, vote_on_cluster
from privlabel.evaluation.prompts import PROMPTS
from privlabel.evaluation.voters import ReplyParser
from privlabel.models.choosing import LocalModel, Model, choose_text_model
from privlabel.workflows.image_input import check_limit
from privlabel.workflows.importing import read_context
from privlabel.workflows.run_settings import (
    BUILT_IN_PARSERS,
    LabelOptions,
    PlannedRun,
    parser_settings,
    planned_runs,
    run_name,
    without_parser,
)
from privlabel.workflows.summary import Summary, summarise


def label(
    *,
    study: PathLike,
    attributes: Sequence[str] | None = None,
    taxonomy: TableSource | None = None,
    limit: int | None = None,
    split: str | None = None,
    **options: Unpack[LabelOptions],
) -> Summary:
    """Ask models about the study's images, computing only the missing votes. Their runs join the panel."""
    check_limit(limit)
    with open_study(study) as opened, labelling_lock(study):
        context = read_context(study, taxonomy)
        chosen = context.taxonomy.select(attributes)
        files = usable_files(opened, split, limit)
        if not files:
            raise PrivlabelError(f"{study} has no images to label. Add them with `privlabel import images FOLDER`.")
        if not any(file.location.exists() for file in files):
            raise PrivlabelError(
                f"The images are no longer in {files[0].root}. Re-point the study with `privlabel import images "
                "FOLDER`."
            )
        with planned_runs(options) as plans:
            save_taxonomy(opened, context.taxonomy)
            label_runs(opened, plans, files, chosen, join_panel)
        return summarise(opened)


def runs_reparse(run: str, *, study: PathLike, parser: str, device: str | None = None) -> Summary:
    """Parse a sampled run's stored replies with 'rules', 'self' or another model. No image is needed.

    The result is a new run, which takes the model's place in the panel.
    """
    with open_study(study) as opened, labelling_lock(study):
        [origin] = find_runs(opened, [run])
        if origin.settings.get("method") != "sampled":
            raise PrivlabelError(f"{origin.name} has no replies to parse. Only --preset paper stores them.")
        parser = "self" if parser == origin.model else parser
        model = None
        if parser != "rules":
            as_before: Any = {name: origin.settings.get(name) for name in ("dtype", "quantize", "server")}
            model = choose_text_model(_pinned(origin) if parser == "self" else parser, as_before | {"device": device})
        other_model = None if parser in BUILT_IN_PARSERS else model
        settings = without_parser(origin.settings) | parser_settings(parser, other_model)
        with opened.writing():
            target = _run_for(opened, origin.model, settings)
            set_questions(opened, target, load_questions(opened, origin))
            join_panel(opened, [target])
        _finish_parsing(opened, target, model)
        return summarise(opened)


def usable_files(study: Study, split: str | None, limit: int | None) -> list[StoredFile]:
    catalog = load_catalog(study)
    wanted = compress(catalog.files, in_split(study, split, catalog.names))
    return sorted((file for file in wanted if file and file.image), key=lambda file: file.name)[:limit]


def label_runs(
    study: Study,
    plans: Sequence[PlannedRun],
    files: Sequence[StoredFile],
    attributes: Sequence[int],
    seat: Callable[[Study, Sequence[Run]], None],
) -> None:
    """Label with one model at a time. `seat` puts the runs in the panel first, so a report can follow along."""
    with study.writing():
        runs = [_run_for(study, plan.model.name, plan.settings) for plan in plans]
        seat(study, runs)
    taxonomy = load_taxonomy(study)
    wanted = {file.id for file in files}
    for plan, run in zip(plans, runs, strict=True):
        prompt = PROMPTS[run.settings["prompt"]]
        questions = set_questions(study, run, {position: prompt.wording(taxonomy[position]) for position in attributes})
        # Read again, to leave out any file that the previous model found unreadable.
        usable = [file for file in load_files(study) if file.id in wanted and file.image]
        if not (jobs := jobs_left(study, run, usable, questions)):
            log.info("%s: nothing left to label.", run.name)
        elif plan.cluster and isinstance(plan.model, LocalModel):
            log.info(
                "%s: %d of %d images to label, on %d Ray workers.",
                run.name,
                len(jobs),
                len(usable),
                plan.cluster.workers,
            )
            store_results(study, run, vote_on_cluster(plan.cluster, plan.model, run.settings, jobs), len(jobs))
        else:
            log.info("%s: %d of %d images to label, %s.", run.name, len(jobs), len(usable), plan.model.place)
            with plan.model.open() as backend:
                store_results(study, run, vote_here(backend, run.settings, jobs), len(jobs))
        if run.settings["method"] == "sampled":
            parser = None if run.settings["parser"] == "rules" else plan.parser or plan.model
            _finish_parsing(study, run, parser)


def _run_for(study: Study, model: str, settings: Mapping[str, Any]) -> Run:
    """The run with these settings. It takes over the replies of runs that differ only in the parser."""
    existing = runs_with(study, model, settings)
    run = existing[0] if existing else add_run(study, model, settings, run_name(model, settings))
    for other in load_runs(study):
        if other.id != run.id and other.model == model and without_parser(other.settings) == without_parser(settings):
            copy_replies(study, other, run)
    return run


def _finish_parsing(study: Study, run: Run, parser: Model | None) -> None:
    if parser is None:
        parse_replies(study, run, ReplyParser(None, run.settings["seed"]))
    elif unparsed_contents(study, run):
        with parser.open() as backend:
            parse_replies(study, run, ReplyParser(backend, run.settings["seed"]))


def _pinned(run: Run) -> str:
    return (
        run.model
        if Path(run.model).is_absolute() or "server" in run.settings
        else f"{run.model}@{run.settings['revision']}"
    )
