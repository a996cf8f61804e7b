"""The `privlabel` command. It imports nothing heavy until a command runs."""

import io
import sys
from typing import Annotated

import typer

from privlabel.cli import curating, importing, labelling, options, probing, results, review, runs, subjects
from privlabel.core.errors import PrivlabelError

app = typer.Typer(
    no_args_is_help=True,
    rich_markup_mode=None,
    # A pretty traceback would print local variables, which can hold private data.
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
    epilog=options.example("audit photos --study my-study"),
)
app.add_typer(labelling.app)
app.add_typer(results.app)
app.add_typer(curating.app)
app.add_typer(subjects.app, name="subjects")
app.add_typer(probing.app, name="probe")
app.add_typer(importing.app, name="import")
app.add_typer(review.app, name="review")
app.add_typer(runs.app, name="runs")


def _print_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(f"privlabel {version('privlabel')}")
        raise typer.Exit


@app.callback()
def _root(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    """Find the privacy labels that people missed in an image dataset."""


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # A name need not fit the terminal's encoding.
    try:
        app(prog_name="privlabel")
    except PrivlabelError as error:
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(1)
    except SystemExit as stop:
        if stop.code == 130:  # How typer reports Ctrl-C.
            print("Stopped. Finished work is kept, and the same command resumes.", file=sys.stderr)
        raise
