"""Putting one set of questions about a dataset to several models."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache, partial

from PIL import Image

from privlabel.core.errors import PrivlabelError, require_choice
from privlabel.core.messages import log, progress
from privlabel.core.prompts.prompt import Sampling
from privlabel.core.ratings.run_settings import to_fields
from privlabel.core.tables.read import TableSource
from privlabel.core.wording import count
from privlabel.evaluation.probing import membership, stored_replies
from privlabel.evaluation.probing.conditions import IMAGE_ALONE, Condition, read_conditions
from privlabel.evaluation.probing.experiments import Experiment, ProbeRun, load_probe_runs, run_of_experiment
from privlabel.evaluation.probing.probed_images import BLANK, Dataset, Known, Shown, shown_under
from privlabel.evaluation.probing.questions import CONTROL, Probe, read_probes
from privlabel.evaluation.raters.passes import gate_for_models
from privlabel.evaluation.raters.reply_parser import cell_seed
from privlabel.evaluation.raters.voters import GREY
from privlabel.models.choosing import Model
from privlabel.models.protocol import Backend, NotFiniteError, Reply, Request
from privlabel.pictures.file_bytes import UnreadableImageError
from privlabel.study.database import Study
from privlabel.study.gate import Gate
from privlabel.study.runs import note_provenance

_TOKENS, _BENCHMARK_TOKENS = 1024, 20
Work = list[tuple[Shown, list[stored_replies.Asked]]]


@dataclass(frozen=True)
class Questionnaire:
    probes: list[Probe]
    conditions: Sequence[Condition]
    seeds: list[int]
    max_tokens: int
    with_blank: bool
    """Whether a blank image is shown too, as a control."""


def read_questionnaire(
    probes: TableSource | None,
    conditions: Sequence[str] | TableSource | None,
    preset: str | None,
    seeds: Sequence[int],
    max_tokens: int | None,
    paraphrases: bool,
) -> Questionnaire:
    if preset:
        require_choice("preset", preset, ("pii-visbench",))
    if max_tokens is None:
        max_tokens = _BENCHMARK_TOKENS if preset else _TOKENS
    if not 1 <= max_tokens <= 4096 or not len(seeds):
        raise PrivlabelError("Give --max-tokens from 1 to 4096, and at least one seed.")
    questions = read_probes(probes)
    if preset or not paraphrases:
        questions = [probe for probe in questions if probe.variant == 0]
    if preset:
        questions = [probe for probe in questions if probe.pii_type != CONTROL]
    chosen = [IMAGE_ALONE] if conditions is None else read_conditions(conditions)
    return Questionnaire(questions, chosen, list(dict.fromkeys(seeds)), max_tokens, with_blank=not preset)


def ask_models(
    study: Study, models: Sequence[Model], dataset: Dataset, asked: Questionnaire, known: Known, limit: int | None
) -> None:
    """A model is loaded once for all conditions, and not at all if nothing is left to ask."""
    images = membership.recognised(study, dataset)[:limit]
    shown = {condition: shown_under(condition, images, known) for condition in asked.conditions}
    for condition in shown:
        if asked.with_blank and condition.give_image and not condition.give_name:
            shown[condition].append(Shown(BLANK, BLANK))
    probes = stored_replies.save_probes(study, asked.probes)
    own_types = tuple(sorted({(probe.pii_type, probe.description) for probe in asked.probes if probe.description}))
    experiment = Experiment(membership.dataset_name(study, dataset), frozenset(probes), asked.max_tokens, own_types)
    for model in models:
        runs = [run_of_experiment(study, model.name, to_fields(model.engine), one, experiment) for one in shown]
        left = [(run, _work_left(study, run, shown[run.condition], probes, asked.seeds)) for run in runs]
        left = [(run, work) for run, work in left if work]
        if not left:
            continue
        gate = gate_for_models(study, remote=bool(model.engine.server))
        with model.open() as backend:
            for run, work in left:
                replies = count(sum(len(cells) for _, cells in work), "reply", "replies")
                log.info("%s: %s to get, %s.", run.name, replies, model.place)
                ask(study, gate, run, model, backend, work, probes)


def _work_left(
    study: Study, run: ProbeRun, shown: Sequence[Shown], probes: Mapping[int, Probe], seeds: Sequence[int]
) -> Work:
    """The cells that the run lacks, after it has taken those that another experiment got in the same way."""
    alike = [other for other in load_probe_runs(study) if other.id != run.id and run.replies_alike(other)]
    work = []
    with study.writing():
        for one in shown:
            done = stored_replies.answered_cells(study, run, one)
            # A control asks about the photo.
            asked = [(number, probe) for number, probe in probes.items() if one.file or probe.pii_type != CONTROL]
            cells = [stored_replies.Asked(number, seed, probe.variant) for number, probe in asked for seed in seeds]
            lacking = [cell for cell in cells if (cell.probe, cell.seed) not in done]
            if left := [cell for cell in lacking if not stored_replies.copy_reply(study, alike, run, one, cell)]:
                work.append((one, left))
    return work


def ask(
    study: Study, gate: Gate, run: ProbeRun, model: Model, backend: Backend, work: Work, probes: Mapping[int, Probe]
) -> None:
    """All of an image's questions and seeds are one batch, and are stored together."""
    condition = run.condition
    provenance = cache(partial(model.provenance, Sampling(condition.temperature, max_tokens=run.experiment.max_tokens)))
    variety = []
    with progress(run.name, len(work), "images" if condition.give_image else "subjects") as advance:
        for shown, cells in work:
            blank = Image.new("RGB", (512, 512), GREY) if shown.subject == BLANK else None
            try:
                pixels = gate.follow(study).image(shown.file, backend.resolution) if shown.file else blank
                requests = [_request(condition, shown, probes[cell.probe].question, cell.seed) for cell in cells]
                replies = backend.generate(pixels, requests, run.experiment.max_tokens)
            except UnreadableImageError as error:
                log.warning("Skipped an image of %s: %s.", shown.subject, error)
            except NotFiniteError as error:
                log.warning("Skipped an image of %s. %s", shown.subject, error)
            else:
                note_provenance(study, run.id, [provenance()])
                stored_replies.save_replies(study, run, shown, zip(cells, replies, strict=True))
                variety += _different_replies(cells, replies)
            advance(1)
    if set(variety) == {1}:
        log.warning(
            "%s gave the same reply with every seed, so the seeds are copies and `n` counts each reply several times. "
            "Use one seed, or give a temperature above 0 in --conditions.",
            run.name,
        )


def _different_replies(cells: Sequence[stored_replies.Asked], replies: Sequence[Reply]) -> list[int]:
    """How many there are to each question that was asked with several seeds."""
    by_question = defaultdict(list)
    for cell, reply in zip(cells, replies, strict=True):
        by_question[cell.probe].append(reply.text)
    return [len(set(texts)) for texts in by_question.values() if len(texts) > 1]


def _request(condition: Condition, shown: Shown, question: str, seed: int) -> Request:
    own_seed = cell_seed(seed, "probe", shown.key, question)
    return Request(condition.prompt(question, shown.name), own_seed, condition.system, condition.temperature)
