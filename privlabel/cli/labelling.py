"""The commands that run models, and the sample to run them on."""

from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

import typer

import privlabel
from privlabel.cli import options

app = typer.Typer()


@app.command(epilog=options.example("sample", "audit sample --study my-study"))
def sample(folder: Annotated[Path, typer.Argument(metavar="FOLDER")] = Path("sample")) -> None:
    """Copy ten free images and their labels into a folder, to try things on."""
    print(privlabel.write_sample(folder))


@app.command(epilog=options.example("audit photos --labels labels.csv --study my-study"))
def audit(
    folder: Annotated[
        Path, typer.Argument(metavar="FOLDER", help="The images, in subfolders too; or hf://datasets/OWNER/NAME.")
    ],
    study: options.Study = options.DEFAULT_STUDY,
    labels: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Human labels; by default those found in the folder.")
    ] = None,
    no_labels: Annotated[bool, typer.Option("--no-labels", help="Ignore any labels in the folder.")] = False,
    columns: options.Columns = None,
    minus_one: options.MinusOne = None,
    attributes: options.Attributes = None,
    taxonomy: options.Taxonomy = None,
    limit: options.Limit = None,
    split: options.Split = None,
    panel: options.Panel = None,
    models: options.Models = None,
    device: options.Device = None,
    dtype: options.Dtype = None,
    quantize: options.Quantize = None,
    server: options.Server = None,
    concurrency: options.Concurrency = None,
    ray: options.Ray = None,
    workers: options.Workers = None,
    prompt: options.Prompt = None,
    resolution: options.Resolution = None,
    calibrate: options.Calibrate = False,
    preset: options.Preset = None,
    parser: options.Parser = None,
    seed: options.Seed = None,
    budget: options.Budget = None,
    dry_run: options.DryRun = False,
) -> None:
    """Ask a panel of models about a folder of images, and write a report. Repeat it to resume."""
    arguments: dict[str, Any] = dict(locals())
    arguments["columns"] = options.column_roles(columns)
    if arguments.pop("no_labels"):
        if labels:
            raise typer.BadParameter("give it or --labels, not both.", param_hint="--no-labels")
        arguments["labels"] = False
    _run(privlabel.audit, arguments)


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
    quantize: options.Quantize = None,
    server: options.Server = None,
    concurrency: options.Concurrency = None,
    ray: options.Ray = None,
    workers: options.Workers = None,
    prompt: options.Prompt = None,
    resolution: options.Resolution = None,
    calibrate: options.Calibrate = False,
    preset: options.Preset = None,
    parser: options.Parser = None,
    seed: options.Seed = None,
    budget: options.Budget = None,
    dry_run: options.DryRun = False,
) -> None:
    """Ask models about a study's images. Only missing votes are computed."""
    _run(privlabel.label, dict(locals()))


def _run(function: Callable[..., object], arguments: dict[str, Any]) -> None:
    """Each option is the function's argument of the same name."""
    print((privlabel.estimate if arguments.pop("dry_run") else function)(**arguments))
