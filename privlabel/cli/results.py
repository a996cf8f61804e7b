"""The commands that read a study."""

import signal
from contextlib import suppress
from pathlib import Path
from typing import Annotated

import typer

import privlabel
from privlabel.cli import options
from privlabel.cli.printing import print_table

app = typer.Typer()


@app.command(epilog=options.example("report --study my-study --no-images --figures paper/figures"))
def report(
    study: options.Study = options.DEFAULT_STUDY,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", metavar="FILE", help="By default report.html in the study.")
    ] = None,
    split: options.Split = None,
    no_images: Annotated[bool, typer.Option("--no-images", help="Leave out every photo, for sharing.")] = False,
    no_blur: Annotated[bool, typer.Option("--no-blur", help="Show nudity and identity documents clearly.")] = False,
    figures: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Also write figures as PDF and SVG, and tables as LaTeX.")
    ] = None,
    focus: Annotated[
        str | None, typer.Option(metavar="ID,ID", help="In place of the five attributes of highest kappa.")
    ] = None,
    pair: Annotated[
        list[str] | None, typer.Option(metavar="ID,ID", help="Two attributes to compare. Repeat for more.")
    ] = None,
    elbow: Annotated[
        list[str] | None, typer.Option(metavar="N|SET=N", help="Override the elbow, such as human=6.")
    ] = None,
) -> None:
    """Write the report: one HTML file that works offline."""
    print(
        privlabel.write_report(
            study=study,
            output=output,
            split=split,
            images=not no_images,
            blur=not no_blur,
            figures=figures,
            focus=focus,
            pairs=pair,
            elbow=_elbows(elbow or []),
        )
    )


@app.command(epilog=options.example("browse --study my-study"))
def browse(
    study: options.Study = options.DEFAULT_STUDY,
    port: Annotated[int, typer.Option(metavar="N", help="On 127.0.0.1; a free one by default.")] = 0,
) -> None:
    """Look through the images in a browser, until Ctrl-C: filter, search, correct and withhold."""
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with privlabel.browse(study=study, port=port) as browsing, suppress(KeyboardInterrupt):
        print(browsing, flush=True)
        browsing.wait()


def _elbows(texts: list[str]) -> int | dict[str, int]:
    parts = [text.rpartition("=") for text in texts]
    if not all(number.isdecimal() and (name or len(parts) == 1) for name, _, number in parts):
        raise typer.BadParameter("give one number, or SET=N for each set, such as human=6.", param_hint="--elbow")
    elbows = {name: int(number) for name, _, number in parts}
    return elbows.get("", elbows)


def _table_names() -> list[str]:
    from privlabel.results.tables import TABLES

    return list(TABLES)


@app.command(epilog=options.example("export suspects --study my-study --output suspects.xlsx"))
def export(
    table: Annotated[
        str,
        typer.Argument(
            metavar="TABLE",
            help="labels, votes, metrics, agreement, pairs, suspects, reviews and more. A wrong name lists them all.",
            autocompletion=_table_names,
        ),
    ],
    study: options.Study = options.DEFAULT_STUDY,
    output: options.TableOutput = None,
    run: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="In place of the panel. Repeat for more.")
    ] = None,
    attributes: options.Attributes = None,
    split: options.Split = None,
    reveal: Annotated[bool, typer.Option("--reveal", help="Show the raw replies in probe-verdicts.")] = False,
) -> None:
    """Print or write one of the study's tables."""
    from privlabel.workflows.exporting import compact_table

    frame = compact_table(
        table, study=study, output=output, runs=run, attributes=attributes, split=split, reveal=reveal
    )
    if output is None:
        print_table(frame)


@app.command(epilog=options.example("status --study my-study"))
def status(study: options.Study = options.DEFAULT_STUDY) -> None:
    """Say what a study holds, and what to do next."""
    print(privlabel.status(study=study))


@app.command(epilog=options.example("taxonomy --wordings --output wordings.csv"))
def taxonomy(
    output: options.TableOutput = None,
    wordings: Annotated[
        bool, typer.Option("--wordings", help="Only the columns that reword the built-in attributes.")
    ] = False,
    study: Annotated[
        Path | None, typer.Option(metavar="DIR", help="A study's taxonomy, in place of the built-in one.")
    ] = None,
) -> None:
    """List the attributes. Edit the table, and give it back with --taxonomy."""
    frame = privlabel.taxonomy(study=study, output=output, wordings=wordings)
    if output is None:
        print_table(frame)
