"""The `privlabel` command. It imports nothing heavy until a command runs."""

import errno
import io
import os
import signal
import sys
from typing import Annotated, NoReturn

import typer

from privlabel.cli import curating, importing, labelling, options, probing, results, review, runs, subjects
from privlabel.core.errors import PrivlabelError
from privlabel.core.system.files import DISK_FULL

# As shells number them: 128 and the signal.
_INTERRUPTED, _PIPE_CLOSED, _TERMINATED = 130, 141, 143
_DISK_FAULTS = {
    **dict.fromkeys(DISK_FULL, "Free some space"),
    **dict.fromkeys((errno.EACCES, errno.EPERM, errno.EROFS), "Check its permissions"),
    **dict.fromkeys((errno.ENAMETOOLONG, errno.ENOTDIR, errno.ELOOP), "Check the path"),
}

app = typer.Typer(
    no_args_is_help=True,
    rich_markup_mode=None,
    # A pretty traceback would print local variables, which can hold private data.
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
    epilog=options.example("sample", "audit sample --study my-study", "status --study my-study"),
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
    # Each is None if the shell has closed it.
    sys.stdin, sys.stdout = sys.stdin or io.TextIOWrapper(io.BytesIO()), sys.stdout or io.StringIO()
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # A name need not fit the terminal's encoding.
    # A batch system's stop then clears away unfinished files, as Ctrl-C does.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(_TERMINATED))
    try:
        try:
            app(prog_name="privlabel")
        finally:
            sys.stdout.flush()  # Left to Python's exit, a failure here would end in a traceback.
    except PrivlabelError as error:
        _fail(str(error))
    except BrokenPipeError:
        _leave(_PIPE_CLOSED)
    except OSError as error:
        if error.errno not in _DISK_FAULTS:
            raise
        _fail(f"{error.strerror}: {error.filename or 'the output'}. {_DISK_FAULTS[error.errno]}, then try again.")
    except MemoryError:
        _fail("Memory ran out. Close other programs, or work on a part of the data. Finished work is kept.")
    except SystemExit as stop:
        if isinstance(stop.__context__, BrokenPipeError):  # typer would report it as a failure.
            _leave(_PIPE_CLOSED)
        if stop.code in (_INTERRUPTED, _TERMINATED):
            print("Stopped. Finished work is kept, and the same command resumes.", file=sys.stderr)
        raise


def _fail(message: str) -> NoReturn:
    print(f"Error: {message}", file=sys.stderr)
    _leave(1)


def _leave(code: int) -> NoReturn:
    """Drop any output that could not be written, so that Python does not try it again."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
    sys.exit(code)
