"""The `privlabel` command. It imports nothing heavy until a command runs."""

import errno
import gc
import io
import os
import signal
import sys
from typing import NoReturn

from privlabel.cli.app import make_app
from privlabel.core.errors import PrivlabelError
from privlabel.core.system.files import DISK_FULL

# As shells number them: 128 and the signal.
_INTERRUPTED, _PIPE_CLOSED, _TERMINATED = 130, 141, 143
_DISK_FAULTS = {
    **dict.fromkeys(DISK_FULL, "Free some space"),
    **dict.fromkeys((errno.EACCES, errno.EPERM, errno.EROFS), "Check its permissions"),
    **dict.fromkeys((errno.ENAMETOOLONG, errno.ENOTDIR, errno.ELOOP), "Check the path"),
}


def main() -> None:
    # Each is None if the shell has closed it.
    sys.stdin, sys.stdout = sys.stdin or io.TextIOWrapper(io.BytesIO()), sys.stdout or io.StringIO()
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # A name need not fit the terminal's encoding.
    # A batch system's stop then clears away unfinished files, as Ctrl-C does.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(_TERMINATED))
    gc.set_threshold(50_000)  # A large study is millions of objects, none of which is garbage.
    try:
        try:
            make_app(sys.argv[1:])(prog_name="privlabel")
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
