"""Label Studio's own environment. It pins versions of libraries that privlabel needs newer."""

import os
import subprocess
import sys
from pathlib import Path

import filelock

from privlabel.core.errors import PrivlabelError
from privlabel.core.messages import log
from privlabel.core.system.files import cache_folder

VERSION = "1.23.2"


def label_studio_python() -> Path:
    """The interpreter of an environment with Label Studio, which is installed on first use."""
    cache = cache_folder()
    folder = cache / f"label-studio-{VERSION}"
    python = folder / ("Scripts/python.exe" if sys.platform == "win32" else "bin/python")
    finished = folder / "installed"
    try:
        cache.mkdir(parents=True, exist_ok=True)
        with filelock.FileLock(cache / "installing.lock"):
            if not (finished.exists() and python.exists()):
                log.info("Installing Label Studio %s in %s: 1 GB and a few minutes, once.", VERSION, folder)
                _run(sys.executable, "-m", "venv", "--clear", folder)
                _run(python, "-m", "pip", "install", "--quiet", f"label-studio=={VERSION}")
                finished.touch()
    except OSError as error:
        raise PrivlabelError(
            f"Cannot install in {cache}: {error.strerror}. Set PRIVLABEL_CACHE to another folder."
        ) from error
    return python


def _run(*command: str | Path) -> None:
    # With our PYTHONPATH, pip would take our packages for the new environment's.
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    result = subprocess.run(command, capture_output=True, text=True, env=environment)
    if result.returncode:
        reason = " ".join((result.stderr or result.stdout).strip().splitlines()[-2:])
        raise PrivlabelError(f"Installing Label Studio failed: {reason} It needs a network and 1 GB of disk.")
