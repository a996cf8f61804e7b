"""Asking models about a study's images."""

import time
from collections.abc import Callable, Sequence
from itertools import compress
from pathlib import Path
from typing import Unpack

from privlabel.core.errors import PrivlabelError
from privlabel.core.ratings.arrays import Run
from privlabel.core.ratings.run_settings import Embedded, Sampled
from privlabel.core.study.attributes import load_taxonomy, save_taxonomy
from privlabel.core.study.catalog import load_catalog
from privlabel.core.study.database import Study, labelling_lock, open_study
from privlabel.core.study.files import StoredFile, load_files
from privlabel.core.study.runs import find_runs, join_panel
from privlabel.core.study.splits import in_split
from privlabel.core.study.votes import load_questions, set_questions
from privlabel.core.system.files import PathLike
from privlabel.evaluation.prompts import PROMPTS
from privlabel.evaluation.raters.calling import calling_rater
from privlabel.evaluation.raters.embedding import EmbeddingRater
from privlabel.evaluation.raters.protocol import Rater
from privlabel.evaluation.raters.reading import reading_rater
from privlabel.evaluation.raters.schedule import Schedule
from privlabel.evaluation.raters.voting import VotingRater, parse_replies
from privlabel.evaluation.scoring.captions import captions_of, texts_to_embed
from privlabel.models.choosing import ModelOptions, choose_text_model
from privlabel.workflows.declaring.decorators import command
from privlabel.workflows.image_input import check_limit
from privlabel.workflows.importing import read_context
from privlabel.workflows.run_finding import encoder_run, voting_run
from privlabel.workflows.run_settings import BUILT_IN_PARSERS, LabelOptions, Plan, planned_runs, with_parser
from privlabel.workflows.summary import Summary, summarise


@command("label", dry_run="estimate")
def label(*, study: PathLike, **options: Unpack[LabelOptions]) -> Summary:
    """Ask models about a study's images. Only missing votes are computed, and the runs join the panel.

    Examples:
        privlabel label --study my-study --prompt paper
    """
    check_limit(limit := options.get("limit"))
    with open_study(study) as opened, labelling_lock(study):
        context = read_context(study, options.get("taxonomy"))
        chosen = context.taxonomy.select(options.get("attributes"))
        files = usable_files(opened, options.get("split"), limit)
        if not files:
            raise PrivlabelError(f"{study} has no images to label. Add them with `privlabel import images FOLDER`.")
        if not any(file.location.exists() for file in files):
            raise PrivlabelError(
                f"The images are no longer in {files[0].root}. Re-point the study with `privlabel import images "
                "FOLDER`."
            )
        with planned_runs(options) as plan:
            save_taxonomy(opened, context.taxonomy)
            label_runs(opened, plan, files, chosen, join_panel, started=time.monotonic())
        return summarise(opened)


@command("runs reparse")
def runs_reparse(run: str, *, study: PathLike, parser: str, device: str | None = None) -> Summary:
    """Parse a run's stored replies again, as a new run that takes its place in the panel. No image is needed.

    Args:
        run: (RUN) A run of --preset paper.
        parser: (self|rules|ID) What parses the replies: the same model, rules, or another model.

    Examples:
        privlabel runs reparse SmolVLM-256M-Instruct:sampled --parser rules --study my-study
    """
    with open_study(study) as opened, labelling_lock(study):
        [origin] = find_runs(opened, [run])
        if not isinstance(origin.settings, Sampled):
            raise PrivlabelError(f"{origin.name} has no replies to parse. Only --preset paper stores them.")
        parser, engine = "self" if parser == origin.model else parser, origin.settings.engine
        model = None
        if parser != "rules":
            as_before = ModelOptions(dtype=engine.dtype, quantize=engine.quantize, server=engine.server, device=device)
            pinned = (
                origin.model
                if Path(origin.model).is_absolute() or engine.server
                else f"{origin.model}@{engine.revision}"
            )
            model = choose_text_model(pinned if parser == "self" else parser, as_before)
        settings = with_parser(origin.settings, parser, None if parser in BUILT_IN_PARSERS else model)
        with opened.writing():
            wordings = load_questions(opened, origin)
            target, _ = voting_run(opened, origin.model, settings, wordings, wordings)
            join_panel(opened, [target])
        parse_replies(opened, target, model, settings.seed)
        return summarise(opened)


def usable_files(study: Study, split: str | None, limit: int | None) -> list[StoredFile]:
    catalog = load_catalog(study)
    wanted = compress(catalog.files, in_split(study, split, catalog.names))
    return sorted((file for file in wanted if file and file.image), key=lambda file: file.name)[:limit]


def label_runs(
    study: Study,
    plan: Plan,
    files: Sequence[StoredFile],
    attributes: Sequence[int],
    seat: Callable[[Study, Sequence[Run]], None],
    *,
    started: float,
    report: Callable[[], None] | None = None,
) -> None:
    """With one model in memory at a time. `seat` puts the runs in the panel first, so a report can follow along."""
    called = [calling_rater(study, name, function, files, attributes) for name, function in plan.functions.items()]
    with study.writing():
        raters = [*_raters(study, plan, attributes), *called]
        seat(study, [rater.run for rater in raters])
    wanted = {file.id for file in files}
    schedule = Schedule(lambda: [f for f in load_files(study) if f.id in wanted and f.image], started + plan.budget)
    for _ in schedule.work(raters, in_blocks=len(plan.voters) > (0 if report else 1)):
        if report:
            report()


def _raters(study: Study, plan: Plan, attributes: Sequence[int]) -> list[Rater]:
    taxonomy = load_taxonomy(study)
    raters: list[Rater] = []
    for encoder in plan.encoders:
        run = encoder_run(study, encoder.name, Embedded(encoder.engine))
        set_questions(study, run, {position: " | ".join(captions_of(taxonomy[position])) for position in attributes})
        raters.append(EmbeddingRater(study, run, encoder, plan.cluster, texts_to_embed(taxonomy)))
    if plan.reading:
        raters.append(reading_rater(study, plan.reading, attributes))
    for voter in plan.voters:
        current = dict(enumerate(map(PROMPTS[voter.settings.prompt].wording, taxonomy)))
        wordings = {position: current[position] for position in attributes}
        run, questions = voting_run(study, voter.model.name, voter.settings, wordings, current)
        raters.append(VotingRater(study, run, voter.settings, voter.model, voter.parser, plan.cluster, questions))
    return raters
