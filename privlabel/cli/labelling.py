"""The commands that run models."""

from pathlib import Path
from typing import Annotated

import typer

import privlabel
from privlabel.cli import options

app = typer.Typer()


@app.command(epilog=options.example("audit photos --labels labels.csv --study my-study"))
def audit(
    folder: Annotated[
        Path, typer.Argument(metavar="FOLDER", help="The images, in subfolders too; or hf://datasets/OWNER/NAME.")
    ],
    study: options.Study = options.DEFAULT_STUDY,
    labels: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Human labels; by default labels.* in the folder.")
    ] = None,
    attributes: options.Attributes = None,
    taxonomy: options.Taxonomy = None,
    limit: options.Limit = None,
    split: options.Split = None,
    panel: options.Panel = None,
    models: options.Models = None,
    device: options.Device = None,
    dtype: options.Dtype = None,
    prompt: options.Prompt = None,
    resolution: options.Resolution = None,
    calibrate: options.Calibrate = False,
    preset: options.Preset = None,
    parser: options.Parser = None,
    seed: options.Seed = None,
) -> None:
    """Ask a panel of models about a folder of images, and write a report. Repeat it to resume."""
    # Each option is the function's argument of the same name.
    print(privlabel.audit(**locals()))


@app.command(epilog=options.example("label --study my-study --prompt paper"))
def label(
    study: options.Study = options.DEFAULT_STUDY,
    attributes: options.Attributes = None,
    taxonomy: options.Taxonomy = None,
    limit: options.Limit = None,
    split: options.Split = None,
    panel: options.Panel = None,
    models: options.Models = None,
    device: options.Device = None,
    dtype: options.Dtype = None,
    prompt: options.Prompt = None,
    resolution: options.Resolution = None,
    calibrate: options.Calibrate = False,
    preset: options.Preset = None,
    parser: options.Parser = None,
    seed: options.Seed = None,
) -> None:
    """Ask models about a study's images. Only missing votes are computed."""
    print(privlabel.label(**locals()))
