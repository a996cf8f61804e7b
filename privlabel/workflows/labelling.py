"""Asking models about a study's images."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager
from itertools import compress
from pathlib import Path
from typing import TYPE_CHECKING, Any, Unpack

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
from privlabel.evaluation.labelling import files_left, label_files, parse_replies
from privlabel.evaluation.prompts import PROMPTS
from privlabel.evaluation.voters import ReplyParser, SamplingVoter, ScoringVoter, Voter
from privlabel.models.checkpoints import Checkpoint, fetch_checkpoints
from privlabel.models.protocol import Backend
from privlabel.workflows.importing import check_limit, read_context
from privlabel.workflows.run_settings import (
    BUILT_IN_PARSERS,
    LabelOptions,
    PlannedRun,
    parser_settings,
    plan_runs,
    run_name,
    without_parser,
)
from privlabel.workflows.summary import Summary, summarise

if TYPE_CHECKING:
    import torch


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
        catalog = load_catalog(opened)
        wanted = compress(catalog.files, in_split(opened, split, catalog.names))
        files = sorted((file for file in wanted if file and file.image), key=lambda file: file.name)[:limit]
        if not files:
            raise PrivlabelError(f"{study} has no images to label. Add them with `privlabel import images FOLDER`.")
        if not any(file.location.exists() for file in files):
            raise PrivlabelError(
                f"The images are no longer in {files[0].root}. Re-point the study with `privlabel import images "
                "FOLDER`."
            )
        plans = plan_runs(options)
        save_taxonomy(opened, context.taxonomy)
        label_runs(opened, plans, files, chosen, join_panel)
        return summarise(opened)


def reparse(run: str, *, study: PathLike, parser: str, device: str | None = None) -> Summary:
    """Parse a sampled run's stored replies with 'rules', 'self' or another model. No image is needed.

    The result is a new run, which takes the model's place in the panel.
    """
    with open_study(study) as opened, labelling_lock(study):
        [origin] = find_runs(opened, [run])
        if origin.settings.get("method") != "sampled":
            raise PrivlabelError(f"{origin.name} has no replies to parse. Only --preset paper stores them.")
        parser = "self" if parser == origin.model else parser
        checkpoint = None
        if parser != "rules":
            name = _pinned(origin) if parser == "self" else parser
            checkpoint = fetch_checkpoints([], [name])[name]
        other_model = None if parser in BUILT_IN_PARSERS else checkpoint
        settings = without_parser(origin.settings) | parser_settings(parser, other_model)
        with opened.writing():
            target = _run_for(opened, origin.model, settings)
            set_questions(opened, target, load_questions(opened, origin))
            join_panel(opened, [target])
        _finish_parsing(opened, target, checkpoint, device or "auto")
        return summarise(opened)


def label_runs(
    study: Study,
    plans: Sequence[PlannedRun],
    files: Sequence[StoredFile],
    attributes: Sequence[int],
    seat: Callable[[Study, Sequence[Run]], None],
) -> None:
    """Label with one model at a time. `seat` puts the runs in the panel first, so a report can follow along."""
    with study.writing():
        runs = [_run_for(study, plan.checkpoint.model, plan.settings) for plan in plans]
        seat(study, runs)
    taxonomy = load_taxonomy(study)
    wanted = {file.id for file in files}
    for plan, run in zip(plans, runs, strict=True):
        prompt = PROMPTS[run.settings["prompt"]]
        questions = set_questions(study, run, {position: prompt.wording(taxonomy[position]) for position in attributes})
        # Read again, to leave out any file that the previous model found unreadable.
        usable = [file for file in load_files(study) if file.id in wanted and file.image]
        if left := files_left(study, run, usable, questions):
            log.info(
                "%s: %d of %d images to label, on %s in %s.",
                run.name,
                len(left),
                len(usable),
                plan.device,
                run.settings["dtype"],
            )
            with _open(plan.checkpoint, plan.device, run.settings) as backend:
                label_files(study, run, left, questions, _voter(backend, run.settings), backend.resolution)
        else:
            log.info("%s: nothing left to label.", run.name)
        if run.settings["method"] == "sampled":
            parser = None if run.settings["parser"] == "rules" else plan.parser or plan.checkpoint
            _finish_parsing(study, run, parser, str(plan.device))


def _run_for(study: Study, model: str, settings: Mapping[str, Any]) -> Run:
    """The run with these settings. It takes over the replies of runs that differ only in the parser."""
    existing = runs_with(study, model, settings)
    run = existing[0] if existing else add_run(study, model, settings, run_name(model, settings))
    for other in load_runs(study):
        if other.id != run.id and other.model == model and without_parser(other.settings) == without_parser(settings):
            copy_replies(study, other, run)
    return run


def _voter(backend: Backend, settings: Mapping[str, Any]) -> Voter:
    if settings["method"] == "scored":
        return ScoringVoter(backend, PROMPTS[settings["prompt"]].choices, settings["calibrate"])
    seed = settings["seed"]
    at_hand = {"self": ReplyParser(backend, seed), "rules": ReplyParser(None, seed)}
    return SamplingVoter(backend, seed, at_hand.get(settings["parser"]))


def _finish_parsing(study: Study, run: Run, parser: Checkpoint | None, device: str) -> None:
    if parser is None:
        parse_replies(study, run, ReplyParser(None, run.settings["seed"]))
    elif unparsed_contents(study, run):
        from privlabel.models.hardware import choose_device

        with _open(parser, choose_device(device), run.settings) as backend:
            parse_replies(study, run, ReplyParser(backend, run.settings["seed"]))


def _pinned(run: Run) -> str:
    return run.model if Path(run.model).is_absolute() else f"{run.model}@{run.settings['revision']}"


def _open(
    checkpoint: Checkpoint, device: "torch.device", settings: Mapping[str, Any]
) -> AbstractContextManager[Backend]:
    from privlabel.models.in_process import open_backend

    return open_backend(checkpoint, device, settings["dtype"], settings["resolution"])
