"""Giving the raters of a plan their runs, and setting them to work."""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import compress
from pathlib import Path

from privlabel.core.errors import PrivlabelError
from privlabel.core.ratings.arrays import Run
from privlabel.core.ratings.run_settings import Embedded, Sampled
from privlabel.evaluation.prompts import PROMPTS
from privlabel.evaluation.raters.calling import calling_rater
from privlabel.evaluation.raters.embedding import EmbeddingRater
from privlabel.evaluation.raters.named import named_rater
from privlabel.evaluation.raters.planning import BUILT_IN_PARSERS, Plan
from privlabel.evaluation.raters.protocol import Rater
from privlabel.evaluation.raters.runs import encoder_run, voting_run, with_parser
from privlabel.evaluation.raters.schedule import Schedule
from privlabel.evaluation.raters.voting import VotingRater, parse_replies
from privlabel.evaluation.scoring.captions import captions_of, texts_to_embed
from privlabel.models.choosing import ModelOptions, choose_text_model
from privlabel.study.attributes import load_taxonomy
from privlabel.study.catalog import load_catalog
from privlabel.study.database import Study
from privlabel.study.files import StoredFile, load_files
from privlabel.study.runs import find_runs, join_panel
from privlabel.study.splits import in_split
from privlabel.study.votes import forget_silence, load_questions, set_questions
from privlabel.study.withheld import withheld_contents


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
    schedule = Schedule(
        lambda: [file for file in load_files(study) if file.id in wanted and file.image],
        partial(withheld_contents, study),
        started + plan.budget,
    )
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
    raters += [named_rater(study, name, attributes) for name in plan.named]
    for voter in plan.voters:
        current = dict(enumerate(map(PROMPTS[voter.settings.prompt].wording, taxonomy)))
        wordings = {position: current[position] for position in attributes}
        run, questions = voting_run(study, voter.model.name, voter.settings, wordings, current)
        forget_silence(study, run)
        raters.append(VotingRater(study, run, voter.settings, voter.model, voter.parser, plan.cluster, questions))
    return raters


def reparse(study: Study, run: str, parser: str, device: str | None) -> None:
    """Parse a run's replies in another way, as a run that takes its place in the panel."""
    [origin] = find_runs(study, [run])
    if not isinstance(origin.settings, Sampled):
        raise PrivlabelError(f"{origin.name} has no replies to parse. Only --preset paper stores them.")
    parser = "self" if parser == origin.model else parser
    model = None
    if parser != "rules":
        engine = origin.settings.engine
        is_on_the_hub = not (Path(origin.model).is_absolute() or engine.server)
        itself = f"{origin.model}@{engine.revision}" if is_on_the_hub else origin.model
        as_before = ModelOptions(dtype=engine.dtype, quantize=engine.quantize, server=engine.server, device=device)
        model = choose_text_model(itself if parser == "self" else parser, as_before)
    settings = with_parser(origin.settings, parser, None if parser in BUILT_IN_PARSERS else model)
    with study.writing():
        wordings = load_questions(study, origin)
        target, _ = voting_run(study, origin.model, settings, wordings, wordings)
        join_panel(study, [target])
    parse_replies(study, target, model, settings.seed)
