"""The work of `label`: giving the raters of a plan their runs, and setting them to work."""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from itertools import compress
from pathlib import Path

from privlabel.core.arguments import check_limit
from privlabel.core.errors import PrivlabelError
from privlabel.core.ratings.arrays import Run
from privlabel.core.ratings.run_settings import Detected, Embedded, Sampled
from privlabel.core.system.files import PathLike
from privlabel.evaluation.raters.detector_rater import DetectorRater
from privlabel.evaluation.raters.encoder_rater import EncoderRater
from privlabel.evaluation.raters.function_rater import function_rater
from privlabel.evaluation.raters.passes import Onlookers
from privlabel.evaluation.raters.planning import BUILT_IN_PARSERS, LabelOptions, Plan, planned_runs
from privlabel.evaluation.raters.rater import Rater
from privlabel.evaluation.raters.run_identity import run_name, voting_run, with_parser
from privlabel.evaluation.raters.schedule import Schedule
from privlabel.evaluation.raters.vlm_rater import VlmRater, parse_replies
from privlabel.evaluation.scoring.captions import captions_of, texts_to_embed
from privlabel.evaluation.scoring.phrases import cue_questions, detector_questions
from privlabel.importing.study_context import read_context
from privlabel.models.choosing import LocalEncoder, Model, ModelOptions, choose_text_model
from privlabel.models.residents import Residents
from privlabel.study.catalog import load_catalog
from privlabel.study.database import Study, labelling_lock
from privlabel.study.opening import use_study
from privlabel.study.runs import find_or_add_run, find_runs, join_panel
from privlabel.study.stored_files import StoredFile
from privlabel.study.stored_splits import in_split
from privlabel.study.stored_taxonomy import load_taxonomy, renew_captions, save_taxonomy
from privlabel.study.votes import (
    forget_readings,
    forget_silence,
    lacks_parser_replies,
    load_questions,
    may_be_misread,
    note_asked,
    question_id,
    set_questions,
    unparsed_contents,
)


def add_votes(study: PathLike, options: LabelOptions) -> None:
    check_limit(limit := options.get("limit"))
    with use_study(study) as opened, labelling_lock(study):
        opened.require_own()
        context = read_context(study, options.get("taxonomy"))
        chosen = context.taxonomy.to_ask(options.get("attributes"))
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

            def seat(runs: Sequence[Run]) -> None:
                join_panel(opened, runs)
                note_asked(opened, runs, chosen, only=False)

            deadline = time.monotonic() + plan.budget
            raters = seat_raters(opened, plan, files, chosen, seat)
            list(Schedule(opened, plan.residents, files, deadline).work(raters, in_blocks=len(plan.vlms) > 1))


def usable_files(study: Study, split: str | None, limit: int | None) -> list[StoredFile]:
    catalog = load_catalog(study)
    wanted = compress(catalog.files, in_split(study, split, catalog.names))
    return sorted((file for file in wanted if file and file.is_usable), key=lambda file: file.name)[:limit]


def seat_raters(
    study: Study,
    plan: Plan,
    files: Sequence[StoredFile],
    attributes: Sequence[int],
    seat: Callable[[Sequence[Run]], None],
) -> list[Rater]:
    """`seat` puts their runs in the panel before any work, so that a report can follow along."""
    functions = [function_rater(study, method, files, attributes) for method in plan.methods]  # This can call them.
    with study.writing():
        raters = [
            *_encoders(study, plan, attributes),
            *_detectors(study, plan, attributes),
            *functions,
            *_vlms(study, plan, attributes),
        ]
        first = {rater.run.model: rater.run for rater in reversed(raters)}  # Of a model's seeds.
        seat([rater.run for rater in raters if rater.run is first[rater.run.model]])
    return raters


def onlookers(study: Study, plan: Plan) -> Onlookers | None:
    """The encoders, if they can take an import's images. A cluster gets none before the gate has seen them all."""
    if plan.cluster or not plan.encoders or not plan.residents.fit_together(plan.encoders):
        return None
    return Onlookers([_encoder(study, plan, encoder, ()) for encoder in plan.encoders])


def _encoder(study: Study, plan: Plan, encoder: LocalEncoder, captions: Sequence[str]) -> EncoderRater:
    settings = Embedded(encoder.engine)
    run = find_or_add_run(study, encoder.name, settings, run_name(encoder.name, settings))
    return EncoderRater(study, run, encoder, plan.residents, plan.cluster, captions)


def _encoders(study: Study, plan: Plan, attributes: Sequence[int]) -> Iterator[Rater]:
    if plan.encoders:
        renew_captions(study)
    taxonomy = load_taxonomy(study)
    for encoder in plan.encoders:
        rater = _encoder(study, plan, encoder, texts_to_embed(taxonomy))
        set_questions(study, rater.run, {one: " | ".join(captions_of(taxonomy[one])) for one in attributes})
        yield rater


def _detectors(study: Study, plan: Plan, attributes: Sequence[int]) -> Iterator[Rater]:
    taxonomy = load_taxonomy(study)
    for detector in plan.detectors:
        settings = Detected(detector.engine)
        run = find_or_add_run(study, detector.name, settings, run_name(detector.name, settings))
        questions = set_questions(study, run, detector_questions(taxonomy, attributes))
        questions |= {question_id(study, text): text for text in cue_questions(taxonomy, attributes)}
        if questions:
            yield DetectorRater(study, run, detector, plan.residents, plan.cluster, questions)


def _vlms(study: Study, plan: Plan, attributes: Sequence[int]) -> Iterator[Rater]:
    taxonomy = load_taxonomy(study)
    for voter in plan.vlms:
        current = dict(enumerate(map(voter.settings.prompt.wording, taxonomy)))
        wordings = {position: current[position] for position in attributes}
        run, questions = voting_run(study, voter.model.name, voter.settings, wordings, current)
        forget_silence(study, run)
        if may_be_misread(study, run):
            forget_readings(study, run)
        yield VlmRater(study, run, voter.model, plan.residents, plan.cluster, voter.settings, voter.parser, questions)


def reparse(study: Study, run: str, parser: str | None, device: str | None) -> None:
    """Read a run's replies again. Another parser makes another run, which takes its place in the panel."""
    [origin] = find_runs(study, [run])
    if not isinstance(settings := origin.settings, Sampled):
        raise PrivlabelError(f"{origin.name} has no replies to parse. Only sampled runs store them.")
    target, model = origin, None
    if parser is not None:
        parser = "self" if parser == origin.model else parser
        model = None if parser == "rules" else _parser_model(origin, settings, parser, device)
        settings = with_parser(settings, parser, None if parser in BUILT_IN_PARSERS else model)
        with study.writing():
            wordings = load_questions(study, origin)
            target, _ = voting_run(study, origin.model, settings, wordings, wordings)
            join_panel(study, [target])
    # Replies that wait are the rest of a reading that was stopped, or those of a new run.
    if may_be_misread(study, target) or (target == origin and not unparsed_contents(study, target)):
        forget_readings(study, target)
    if not model and settings.parser != "rules" and lacks_parser_replies(study, target):
        pinned = settings.parser + f"@{settings.parser_revision}" * _is_on_the_hub(settings.parser, settings)
        model = _parser_model(origin, settings, "self" if settings.parser == "self" else pinned, device)
    with closing(Residents()) as residents:
        parse_replies(study, target, settings, model, residents)


def _is_on_the_hub(model: str, settings: Sampled) -> bool:
    return not (Path(model).is_absolute() or settings.engine.server)


def _parser_model(origin: Run, settings: Sampled, parser: str, device: str | None) -> Model:
    engine = settings.engine
    itself = origin.model + f"@{engine.revision}" * _is_on_the_hub(origin.model, settings)
    as_before = ModelOptions(dtype=engine.dtype, quantize=engine.quantize, server=engine.server, device=device)
    return choose_text_model(itself if parser == "self" else parser, as_before)
