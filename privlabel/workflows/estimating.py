"""What a run would cost, before it starts."""

import time
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, Unpack

import pandas as pd

from privlabel.core.errors import PrivlabelError, require_keywords
from privlabel.core.files import PathLike
from privlabel.core.images import UnreadableImageError, load_image
from privlabel.core.ratings import ImageFile
from privlabel.core.study.database import open_study, study_exists
from privlabel.core.study.runs import runs_with
from privlabel.core.study.votes import asked_wordings
from privlabel.core.tables.read import TableSource
from privlabel.core.taxonomy import Attribute
from privlabel.core.wording import count, duration
from privlabel.evaluation.prompts import PROMPTS
from privlabel.evaluation.voters import make_voter
from privlabel.models.checkpoints import BYTES_PER_WEIGHT, download_bytes
from privlabel.models.choosing import LocalModel, model_names
from privlabel.workflows.audit_input import read_audit_input
from privlabel.workflows.image_input import check_limit
from privlabel.workflows.importing import read_context
from privlabel.workflows.labelling import usable_files
from privlabel.workflows.run_settings import LabelOptions, PlannedRun, plan_runs

# Python, torch and the activations, as measured beside the small panel's weights.
_OTHER_BYTES = 2e9


@dataclass(frozen=True)
class Estimate:
    table: pd.DataFrame
    """`model, questions, download_gb, memory_gb, seconds`. A model that is not downloaded has no time."""

    def __str__(self) -> str:
        lines = []
        for model, questions, download, memory, seconds in self.table.itertuples(index=False):
            parts = [f"{count(questions, 'question')} left", f"{download:.1f} GB to download"]
            parts += [] if pd.isna(memory) else [f"about {memory:.1f} GB of memory"]
            parts.append("no trial until it is downloaded" if pd.isna(seconds) else f"about {duration(seconds)}")
            lines.append(f"{model}: {', '.join(parts)}.")
        total = self.table["seconds"].sum(skipna=False)
        return "\n".join(
            [
                *lines,
                "Nothing was stored." if pd.isna(total) else f"About {duration(total)} in all. Nothing was stored.",
            ]
        )


def estimate(
    folder: PathLike | None = None,
    *,
    study: PathLike,
    labels: TableSource | Literal[False] | None = None,
    attributes: Sequence[str] | None = None,
    taxonomy: TableSource | None = None,
    limit: int | None = None,
    split: str | None = None,
    **options: Unpack[LabelOptions],
) -> Estimate:
    """Estimate an `audit` of `folder`, or without one a `label`. It downloads no model, and stores nothing.

    The time is from a short trial in this process, so divide it by the number of any Ray workers.
    """
    require_keywords(options, LabelOptions.__annotations__)
    if folder is None:
        check_limit(limit)
        asked = read_context(study, taxonomy).taxonomy
        chosen = [asked[position] for position in asked.select(attributes)]
        with open_study(study) as opened:
            files = [file.image for file in usable_files(opened, split, limit) if file.image]
    else:
        given = read_audit_input(
            folder, study=study, labels=labels, attributes=attributes, taxonomy=taxonomy, limit=limit, split=split
        )
        chosen = [given.taxonomy[position] for position in given.attributes]
        files = [ImageFile(given.images.root / one.path, one.sha256) for one in given.inspections if not one.problem]
    files = list({file.sha256: file for file in files}.values())
    rows: list[tuple[str, int, float, float | None, float | None]] = []
    for name in model_names(options):
        if size := 0 if options.get("server") else download_bytes(name):
            # Published weights nearly always take two bytes each.
            weights = size / 2 * BYTES_PER_WEIGHT.get(options.get("quantize") or options.get("dtype") or "", 2)
            rows.append((name, len(files) * len(chosen), size / 1e9, (weights + _OTHER_BYTES) / 1e9, None))
        else:
            [plan] = plan_runs(options | {"models": [name]})
            rows.append(_tried(plan, study, files, chosen))
    return Estimate(pd.DataFrame(rows, columns=["model", "questions", "download_gb", "memory_gb", "seconds"]))


def _tried(
    plan: PlannedRun, study: PathLike, files: Sequence[ImageFile], chosen: Sequence[Attribute]
) -> tuple[str, int, float, float | None, float]:
    model = plan.model
    wordings = {PROMPTS[plan.settings["prompt"]].wording(attribute) for attribute in chosen}
    left = dict.fromkeys(files, wordings)
    if study_exists(study):
        with open_study(study) as opened:
            for run in runs_with(opened, model.name, plan.settings):
                left = {f: lacking for f in files if (lacking := wordings - asked_wordings(opened, run, f.sha256))}
    memory = None
    if isinstance(model, LocalModel):
        memory = (model.checkpoint.weight_bytes(model.dtype, model.quantize) + _OTHER_BYTES) / 1e9
    seconds = 0.0
    if left:
        with model.open() as backend:
            voter, questions = make_voter(backend, plan.settings), sorted(next(iter(left.values())))
            try:
                trial = {
                    file.sha256: load_image(file, backend.resolution)
                    for file in list(left)[: max(2, backend.batch_size)]
                }
            except UnreadableImageError as error:
                raise PrivlabelError(f"An image cannot be read: {error}. Import its folder again.") from None
            voter(dict(list(trial.items())[:1]), questions[:1])  # The first use includes checks.
            started = time.perf_counter()
            voter(trial, questions)
            seconds = (time.perf_counter() - started) / len(trial) * len(left)
    return model.name, sum(map(len, left.values())), 0, memory, seconds
