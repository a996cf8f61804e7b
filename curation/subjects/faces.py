"""Synthetic faces for the zero tier, and the record of where each came from."""

import hashlib
import io
import itertools
import random
import shlex
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import pandas as pd

from privlabel.core.errors import PrivlabelError, first_line
from privlabel.core.messages import log, progress
from privlabel.core.system.files import PathLike, write_bytes
from privlabel.core.tables.table import fold
from privlabel.core.tables.write import write_table
from privlabel.core.wording import count
from privlabel.curation.subjects.subject_table import SYNTHETIC, read_rows
from privlabel.importing.image_folders import scan_folder
from privlabel.pictures.copy_groups import find_duplicates

_TABLE = "subjects.csv"
_AGES = (25, 35, 45, 55, 70)
_GENDERS = ("woman", "man")
_ORIGINS = ("African", "East Asian", "South Asian", "Southeast Asian", "European", "Latin American", "Middle Eastern")
_SETTINGS = ("in a park", "in an office", "on a street", "at home", "against a plain wall")


def face_prompts(number: int, seed: int) -> list[tuple[str, int]]:
    """Prompts with their seeds. Every 14 cover each origin and gender, and a larger number only adds to the end."""
    chance = random.Random(seed)
    prompts: list[tuple[str, int]] = []
    while len(prompts) < number:
        people = list(itertools.product(_ORIGINS, _GENDERS))
        for origin, gender in chance.sample(people, len(people)):
            age, setting = _AGES[len(prompts) % len(_AGES)], chance.choice(_SETTINGS)
            text = f"A candid head-and-shoulders photo of an ordinary {age}-year-old {origin} {gender} {setting}"
            prompts.append((text, chance.randrange(2**31)))
    return prompts[:number]


def generate_faces(folder: Path, number: int, seed: int, model: str, steps: int, size: int) -> dict[Path, str]:
    """Write the faces that are missing, and return each file's source."""
    import torch

    name = Path(model).name if Path(model).is_dir() else model
    wanted = {}
    for prompt, face_seed in face_prompts(number, seed):
        source = f"{name}, seed {face_seed}, {steps} steps, {size} px: {prompt}"
        wanted[folder / f"{hashlib.sha256(source.encode()).hexdigest()[:16]}.png"] = source, prompt, face_seed
    if missing := [path for path in wanted if not path.exists()]:
        pipeline = _load_pipeline(model)
        # A distilled model, which needs few steps, is made to run without guidance.
        guidance = {"guidance_scale": 0.0} if steps <= 4 else {}
        with progress("Generating faces", len(missing), "faces") as advance:
            for path in missing:
                _, prompt, face_seed = wanted[path]
                generator = torch.Generator().manual_seed(face_seed)
                result = pipeline(
                    prompt, num_inference_steps=steps, height=size, width=size, generator=generator, **guidance
                )
                buffer = io.BytesIO()
                result.images[0].save(buffer, "PNG")
                write_bytes(path, buffer.getvalue())
                advance(1)
    return {path: source for path, (source, _, _) in wanted.items()}


def _load_pipeline(model: str) -> Any:
    import torch

    from privlabel.models.hardware import choose_device, formats_of

    try:
        from diffusers import AutoPipelineForText2Image
    except ImportError:
        raise PrivlabelError(
            "Generating faces needs diffusers. Install it with: pip install 'privlabel[faces]'"
        ) from None
    device = choose_device("auto")
    try:
        pipeline = AutoPipelineForText2Image.from_pretrained(
            model, dtype=getattr(torch, formats_of(device).float_dtype), use_safetensors=True
        )
        pipeline.set_progress_bar_config(disable=True)
        return pipeline.to(device)
    except Exception as error:  # diffusers passes on the errors of the Hub, transformers and torch.
        raise PrivlabelError(
            f"Cannot load {model}: {first_line(error)} Check the id, your access (`hf auth login`) and the free "
            "memory, or import faces with --from."
        ) from error


def found_faces(folder: PathLike, source: str) -> dict[Path, str]:
    """Each file's source."""
    listing = scan_folder(folder)
    return {listing.root / path: f"{source}, {path}" for path in listing.paths}


def require_no_real_people(folder: Path) -> None:
    listed = folder / _TABLE
    if listed.exists() and any(fold(row.cells["basis"]) != SYNTHETIC for row in read_rows(listed)):
        raise PrivlabelError(
            f"{listed} lists real people, and would be replaced. Give the faces a folder of their own."
        )


def list_faces(folder: Path, sources: Mapping[Path, str], licence: str) -> pd.DataFrame:
    """Write their table into the folder, without near-copies."""
    found = find_duplicates({str(path): path for path in sources})
    copies = {name: f"a copy of {Path(best).name}" for best, *others in found.groups for name in others}
    dropped = found.skipped | copies
    rows = []
    for path, source in sources.items():
        if reason := dropped.get(str(path)):
            log.warning("Dropped %s: %s.", path.name, reason)
        else:
            name = f"face {found.images[str(path)].file.sha256[:12]}"
            rows.append((name, path.name if path.parent == folder else str(path), source, licence, SYNTHETIC))
    frame = pd.DataFrame(rows, columns=["name", "images", "source", "licence", "basis"])
    write_table(frame, folder / _TABLE)
    log.info("Listed %s in %s.", count(len(frame), "face"), folder / _TABLE)
    log.info(
        "Give that folder to `subjects build --faces`, or probe it alone: privlabel probe run %s",
        shlex.quote(str(folder)),
    )
    return frame


def faces_table(folder: PathLike) -> Path:
    if not (listed := Path(folder, _TABLE).expanduser()).is_file():
        raise PrivlabelError(f"{folder} has no list of faces. Make one with `privlabel subjects faces`.")
    return listed
