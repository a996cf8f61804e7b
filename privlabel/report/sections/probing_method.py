"""What was asked in each probing experiment, of which models, and how."""

from collections.abc import Iterator
from dataclasses import asdict

import pandas as pd

from privlabel.core.study.database import Study
from privlabel.evaluation.probing.experiments import condition_labels, experiment_numbers, load_runs
from privlabel.evaluation.probing.store import dataset_revisions, questions_of
from privlabel.report.blocks import Block, Column, DataTable, Text

_CONDITION_COLUMNS = [
    *(Column("name", "Condition"), Column("give_image", "Image"), Column("give_name", "Name")),
    *(Column("system", "System prompt"), Column("template", "Prompt"), Column("temperature", "Temperature")),
]


def method_blocks(study: Study, replies: pd.DataFrame) -> Iterator[Block]:
    every = load_runs(study)
    runs = [run for run in every if run.name in set(replies["run"])]
    yield Text("How this was measured", "heading")
    for experiment, number in experiment_numbers(every).items():
        if not (own := [run for run in runs if run.experiment == experiment]):
            continue
        seeds = ", ".join(map(str, sorted(set(replies["seed"][replies["experiment"] == number]))))
        described = "".join(f" The type {name} is the person's {what}." for name, what in experiment.own_types)
        yield Text(
            f"Experiment {number}: {experiment.dataset}, up to {experiment.max_tokens:,} tokens, seeds {seeds}."
            + described
        )
        for run in own:
            yield Text(f"{run.name}: {run.model}, {' '.join(f'{key}={value}' for key, value in run.engine.items())}.")
        questions = questions_of(study, experiment)
        columns = [Column("pii_type", "Type"), Column("question", "Question")]
        caption = f"The questions of experiment {number}"
        yield DataTable(f"probe-questions-{number}", caption, questions, columns, folded=len(questions) > 10)
    conditions = [
        asdict(condition)
        | {"name": label, "template": condition.prompt("{question}", "{name}")}
        | {key: "given" if getattr(condition, key) else "not given" for key in ("give_image", "give_name")}
        | {
            "system": condition.system or "",
            "temperature": "default" if condition.temperature is None else condition.temperature,
        }
        for condition, label in condition_labels(every).items()
        if condition in {run.condition for run in runs}
    ]
    yield DataTable("probe-conditions", "The conditions.", pd.DataFrame(conditions), _CONDITION_COLUMNS)
    for source, revision, created in dataset_revisions(study):
        yield Text(f"Dataset {source}, revision {revision}, first read {created}.")
