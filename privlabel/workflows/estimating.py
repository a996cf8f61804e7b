"""What a run would cost, before it starts."""

import tempfile
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Unpack

import pandas as pd
from PIL import Image

from privlabel.core.errors import PrivlabelError
from privlabel.core.images.loader import UnreadableImageError, load_image
from privlabel.core.ratings.arrays import ImageFile
from privlabel.core.ratings.run_settings import Embedded
from privlabel.core.study.database import open_study, study_exists
from privlabel.core.study.embeddings import embedded_contents
from privlabel.core.study.files import load_files
from privlabel.core.study.runs import runs_with
from privlabel.core.study.votes import asked_wordings
from privlabel.core.system.files import PathLike
from privlabel.core.taxonomy.attributes import Attribute
from privlabel.core.wording import count, duration
from privlabel.evaluation.prompts import PROMPTS
from privlabel.evaluation.raters.small_print import detail_of
from privlabel.evaluation.voters import make_voter
from privlabel.importing.arrays import Data
from privlabel.models.checkpoints import BYTES_PER_WEIGHT, download_bytes
from privlabel.models.choosing import LocalEncoder, Model, Weights, model_names
from privlabel.models.ocr import OCR, RESOLUTION, TextReader, ocr_engine
from privlabel.models.panels import ENCODERS
from privlabel.workflows.audit_input import AuditOptions, read_audit_input
from privlabel.workflows.declaring.decorators import public
from privlabel.workflows.display import Displayed
from privlabel.workflows.image_input import check_limit
from privlabel.workflows.importing import read_context
from privlabel.workflows.labelling import usable_files
from privlabel.workflows.run_settings import LabelOptions, VotingPlan, functions_of, plan_runs

# Python, torch and the activations, as measured beside the small panel's weights.
_OTHER_BYTES = 2e9
_ENCODER_TRIAL = 8
_Row = tuple[str, int, int, float, float | None, float | None]


@dataclass(frozen=True)
class Estimate(Displayed):
    table: pd.DataFrame
    """`model, questions, embeddings, download_gb, memory_gb, seconds`. A model that is not downloaded has no time."""

    def __str__(self) -> str:
        lines = []
        for model, questions, embeddings, download, memory, seconds in self.table.itertuples(index=False):
            work = count(embeddings, "image") if embeddings else count(questions, "question")
            parts = [f"{work} left", f"{download:.1f} GB to download"]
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


@public
def estimate(folder: PathLike | Data | None = None, *, study: PathLike, **options: Unpack[AuditOptions]) -> Estimate:
    """Estimate an `audit` or a `label`. It downloads no model, and stores nothing.

    The time is from a short trial in this process, so divide it by the number of any Ray workers.

    Args:
        folder: That of an `audit`. Without one, it estimates a `label`.
    """
    if functions_of(options):
        raise PrivlabelError("The time of a function cannot be estimated. Leave it out of `models`.")
    with tempfile.TemporaryDirectory() as scratch:
        if folder is None:
            check_limit(limit := options.get("limit"))
            asked = read_context(study, options.get("taxonomy")).taxonomy
            chosen = [asked[position] for position in asked.select(options.get("attributes"))]
            with open_study(study) as opened:
                files = [file.image for file in usable_files(opened, options.get("split"), limit) if file.image]
        else:
            given = read_audit_input(folder, study, Path(scratch), options)
            chosen = [given.taxonomy[position] for position in given.attributes]
            files = [
                ImageFile(given.images.root / one.path, one.sha256) for one in given.inspections if not one.problem
            ]
        return _estimate(files, chosen, study, options)


def _estimate(files: list[ImageFile], chosen: list[Attribute], study: PathLike, options: LabelOptions) -> Estimate:
    files = list({file.sha256: file for file in files}.values())
    rows: list[_Row] = []
    for name in model_names(options, encoders=True):
        if name == OCR:
            rows.append(_try_reading(files, chosen))
        elif size := 0 if options.get("server") else download_bytes(name):
            # Published weights nearly always take two bytes each.
            weights = size / 2 * BYTES_PER_WEIGHT.get(options.get("quantize") or options.get("dtype") or "", 2)
            work = (0, len(files)) if name in ENCODERS else (len(files) * len(chosen), 0)
            rows.append((name, *work, size / 1e9, (weights + _OTHER_BYTES) / 1e9, None))
        else:
            plan = plan_runs(options | {"models": [name], "panel": None})
            rows += [_try_encoder(encoder, study, files) for encoder in plan.encoders]
            rows += [_try_voter(voter, study, files, chosen) for voter in plan.voters]
    return Estimate(
        pd.DataFrame(rows, columns=["model", "questions", "embeddings", "download_gb", "memory_gb", "seconds"])
    )


def _memory(model: Model | LocalEncoder) -> float | None:
    if not isinstance(model, Weights):
        return None
    return (model.checkpoint.weight_bytes(model.dtype, model.quantize) + _OTHER_BYTES) / 1e9


def _trial_images(files: Sequence[ImageFile], resolution: int) -> dict[str, Image.Image]:
    try:
        return {file.sha256: load_image(file, resolution) for file in files}
    except UnreadableImageError as error:
        raise PrivlabelError(f"An image cannot be read: {error}. Import its folder again.") from None


def _try_voter(plan: VotingPlan, study: PathLike, files: Sequence[ImageFile], chosen: Sequence[Attribute]) -> _Row:
    model = plan.model
    left = dict.fromkeys(files, frozenset(map(PROMPTS[plan.settings.prompt].wording, chosen)))
    if study_exists(study):
        with open_study(study) as opened:
            for run in runs_with(opened, model.name, plan.settings):
                left = {f: rest for f in left if (rest := left[f] - asked_wordings(opened, run, f.sha256))}
    seconds = 0.0
    if left:
        with model.open() as backend:
            voter, questions = make_voter(backend, plan.settings), sorted(next(iter(left.values())))
            trial = _trial_images(list(left)[: max(2, backend.batch_size)], backend.resolution)
            voter(dict(list(trial.items())[:1]), questions[:1])  # The first use includes checks.
            started = time.perf_counter()
            voter(trial, questions)
            seconds = (time.perf_counter() - started) / len(trial) * len(left)
    return model.name, sum(map(len, left.values())), 0, 0, _memory(model), seconds


def _try_reading(files: Sequence[ImageFile], chosen: Sequence[Attribute]) -> _Row:
    """As if nothing had been read yet."""
    ocr_engine()
    reader, trial = TextReader(), _trial_images(files[:2], RESOLUTION // 2)
    started = time.perf_counter()
    for image in trial.values():
        reader.read(image)
    seconds = (time.perf_counter() - started) / max(1, len(trial)) * len(files)
    return OCR, len(files) * sum(detail_of(attribute) is not None for attribute in chosen), 0, 0, None, seconds


def _try_encoder(model: LocalEncoder, study: PathLike, files: Sequence[ImageFile]) -> _Row:
    if study_exists(study):
        with open_study(study) as opened:
            for run in runs_with(opened, model.name, Embedded(model.engine)):
                embedded = embedded_contents(opened, run)
                done = {file.found.sha256 for file in load_files(opened) if file.content in embedded}
                files = [file for file in files if file.sha256 not in done]
    seconds = 0.0
    if files:
        with model.open() as encoder:
            trial = list(_trial_images(files[:_ENCODER_TRIAL], model.resolution).values())
            encoder.embed_images(trial[:1])
            started = time.perf_counter()
            encoder.embed_images(trial)
            seconds = (time.perf_counter() - started) / len(trial) * len(files)
    return model.name, 0, len(files), 0, _memory(model), seconds
