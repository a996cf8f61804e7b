"""Probe runs. Each is one model under one condition, in one experiment: a dataset, its questions and a token limit."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import Any

from privlabel.core.ratings.run_settings import Provenance
from privlabel.evaluation.probing.conditions import IMAGE_ALONE, Condition
from privlabel.models.panels import short_name
from privlabel.study.database import Study
from privlabel.study.runs import free_name


@dataclass(frozen=True)
class Experiment:
    dataset: str
    probes: frozenset[int]
    max_tokens: int
    own_types: tuple[tuple[str, str], ...] = ()


@dataclass(frozen=True)
class ProbeRun:
    id: int
    name: str
    model: str
    engine: Mapping[str, Any]
    condition: Condition
    experiment: Experiment
    provenance: Sequence[Provenance]

    def replies_alike(self, other: "ProbeRun") -> bool:
        """Whether both would get the same reply to the same question, image and seed."""
        mine, theirs = ((run.model, run.engine, run.condition, run.experiment.max_tokens) for run in (self, other))
        return mine == theirs


def load_probe_runs(study: Study) -> list[ProbeRun]:
    runs = []
    query = "SELECT id, name, model, settings, provenance FROM probe_runs ORDER BY id"
    for number, name, model, text, provenance in study.db.execute(query):
        settings = json.loads(text)
        condition = Condition(**settings.pop("condition", asdict(IMAGE_ALONE)))
        own_types = tuple(sorted(settings.pop("own_types", {}).items()))
        experiment = Experiment(
            settings.pop("dataset"), frozenset(settings.pop("probes")), settings.pop("max_tokens"), own_types
        )
        runs.append(ProbeRun(number, name, model, settings, condition, experiment, json.loads(provenance)))
    return runs


def run_of_experiment(
    study: Study, model: str, engine: Mapping[str, Any], condition: Condition, experiment: Experiment
) -> ProbeRun:
    runs = load_probe_runs(study)
    for run in runs:
        if (run.model, run.engine, run.condition, run.experiment) == (model, engine, condition, experiment):
            return run
    name = f"{short_name(model)}:{experiment.max_tokens}tokens"
    if condition != IMAGE_ALONE:
        name += f"+{condition.name}"
    settings = {
        **engine,
        "condition": asdict(condition),
        "dataset": experiment.dataset,
        "probes": sorted(experiment.probes),
        "max_tokens": experiment.max_tokens,
        "own_types": dict(experiment.own_types),
    }
    with study.writing():
        study.db.execute(
            "INSERT INTO probe_runs (name, model, settings) VALUES (?, ?, ?)",
            (free_name(name, {run.name for run in runs}), model, json.dumps(settings, sort_keys=True)),
        )
    return load_probe_runs(study)[-1]


def experiment_numbers(runs: list[ProbeRun]) -> dict[Experiment, int]:
    return {one: number for number, one in enumerate(dict.fromkeys(run.experiment for run in runs), 1)}


def condition_labels(runs: list[ProbeRun]) -> dict[Condition, str]:
    """A condition that was edited is another one, even under its old name."""
    labels: dict[Condition, str] = {}
    for condition in dict.fromkeys(run.condition for run in runs):
        labels[condition] = free_name(condition.name, labels.values())
    return labels
