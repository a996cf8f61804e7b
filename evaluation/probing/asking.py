"""Putting one set of questions about a dataset to several models."""

from collections.abc import Sequence
from dataclasses import dataclass

from privlabel.core.errors import PrivlabelError, require_choice
from privlabel.core.messages import log
from privlabel.core.ratings.run_settings import to_fields
from privlabel.core.tables.read import TableSource
from privlabel.core.wording import count
from privlabel.evaluation.probing import membership, running, store
from privlabel.evaluation.probing.conditions import IMAGE_ALONE, Condition, read_conditions
from privlabel.evaluation.probing.experiments import Experiment, find_or_add_run
from privlabel.evaluation.probing.probes import CONTROL, Probe, read_probes
from privlabel.evaluation.probing.subjects import BLANK, Dataset, Known, Shown, shown_under
from privlabel.evaluation.raters.protocol import gate_for_models
from privlabel.models.choosing import Model
from privlabel.study.database import Study

_TOKENS, _BENCHMARK_TOKENS = 1024, 20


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
    probes = store.save_probes(study, asked.probes)
    own_types = tuple(sorted({(probe.pii_type, probe.description) for probe in asked.probes if probe.description}))
    experiment = Experiment(membership.dataset_name(study, dataset), frozenset(probes), asked.max_tokens, own_types)
    for model in models:
        runs = [find_or_add_run(study, model.name, to_fields(model.engine), one, experiment) for one in shown]
        left = [(run, running.work_left(study, run, shown[run.condition], probes, asked.seeds)) for run in runs]
        left = [(run, work) for run, work in left if work]
        if not left:
            continue
        gate = gate_for_models(study, remote=bool(model.engine.server))
        with model.open() as backend:
            for run, work in left:
                replies = count(sum(len(cells) for _, cells in work), "reply", "replies")
                log.info("%s: %s to get, %s.", run.name, replies, model.place)
                running.ask(study, gate, run, backend, work, probes)
