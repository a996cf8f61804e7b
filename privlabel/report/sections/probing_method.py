"""What was asked in each probing experiment, of which models, and how."""

from collections.abc import Iterator

import pandas as pd

from privlabel.evaluation.probing.conditions import Condition
from privlabel.evaluation.probing.experiments import condition_labels, experiment_numbers, load_runs
from privlabel.evaluation.probing.store import dataset_revisions, questions_of
from privlabel.report.blocks import Block, Column, DataTable, Text
from privlabel.study.database import Study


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
    used = {run.condition for run in runs}
    rows = [_described(one, label) for one, label in condition_labels(every).items() if one in used]
    yield DataTable("probe-conditions", "The conditions.", pd.DataFrame(rows), [Column(key, key) for key in rows[0]])
    for source, revision, created in dataset_revisions(study):
        yield Text(f"Dataset {source}, revision {revision}, first read {created}.")


def _described(condition: Condition, label: str) -> dict[str, object]:
    return {
        "Condition": label,
        "Image": "given" if condition.give_image else "not given",
        "Name": "given" if condition.give_name else "not given",
        "System prompt": condition.system or "",
        "Prompt": condition.prompt("{question}", "{name}"),
        "Temperature": "default" if condition.temperature is None else condition.temperature,
    }
