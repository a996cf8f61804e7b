"""Writing files so that a crash leaves the old file or the new one, never half of one."""

import errno
import os
import sys
import zlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import platformdirs

from privlabel.core.errors import PrivlabelError

PathLike = str | os.PathLike[str]
DISK_FULL = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


def cache_folder() -> Path:
    """For what can be made again: Label Studio's environment, and image hashes."""
    return Path(os.environ.get("PRIVLABEL_CACHE") or platformdirs.user_cache_dir("privlabel"))


def data_folder() -> Path:
    """For what cannot: the record of publications."""
    return Path(os.environ.get("PRIVLABEL_DATA") or platformdirs.user_data_dir("privlabel")).expanduser()


@contextmanager
def replacing(target: Path, *, private: bool = False) -> Iterator[Path]:
    """Yield an empty scratch file, which takes the target's place when the block succeeds.

    The file keeps the permissions of the one that it replaces. Only its owner can read a `private` one.
    """
    real = Path(os.path.realpath(target))
    try:
        real.parent.mkdir(parents=True, exist_ok=True)
        if real.exists() and not os.access(real, os.W_OK):
            raise PermissionError(errno.EACCES, "")
        scratch = scratch_beside(real)
        with claimed(scratch, scratch.touch):
            try:
                if private or real.is_file():
                    scratch.chmod(0o600 if private else real.stat().st_mode)
                os.truncate(scratch, 0)  # A killed process may have filled it.
                yield scratch
                scratch.replace(real)
            except BaseException:
                scratch.unlink(missing_ok=True)
                raise
    except OSError as error:
        raise cannot_write(target, error) from error


def make_private_folder(folder: Path) -> None:
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    except OSError as error:
        raise cannot_write(folder, error) from error
    close_to_others(folder)


def close_to_others(path: Path) -> None:
    """Keep what every user could open to its owner. Access for a group alone is somebody's choice, and stays."""
    with suppress(OSError):  # It is not there, not ours, or on a disk without permissions.
        if (mode := path.stat().st_mode) & 0o007:
            path.chmod(mode & 0o700)


def scratch_beside(target: Path) -> Path:
    """A fixed name, so that the next attempt takes over what a killed one left."""
    name = target.name if len(os.fsencode(target.name)) < 240 else f"{zlib.crc32(os.fsencode(target.name)):x}"
    return target.with_name(f".{name}.partial")  # A name can have 255 bytes.


def discard_scratch(target: Path) -> None:
    """Delete what a killed process has left of a file. One that is being written is waited for."""
    if (scratch := scratch_beside(target)).is_file():
        with claimed(scratch, scratch.touch):
            scratch.unlink()


@contextmanager
def claimed(scratch: Path, create: Callable[[], object]) -> Iterator[None]:
    """Wait until no other process is writing this scratch file or folder, and keep them out meanwhile."""
    if sys.platform == "win32":  # It has no such lock, and refuses to rename what another process has open.
        create()
        yield
        return
    import fcntl

    while True:
        create()
        with ExitStack() as held:
            try:
                descriptor = os.open(scratch, os.O_RDONLY)
                held.callback(os.close, descriptor)
                with suppress(OSError):  # Some network drives have no locks.
                    fcntl.flock(descriptor, fcntl.LOCK_EX)
                # The process that we waited for has renamed its scratch, and we need a new one.
                if not os.path.samestat(os.fstat(descriptor), scratch.stat()):
                    continue
            except FileNotFoundError:
                continue
            yield
            return


def cannot_write(target: Path, error: OSError) -> PrivlabelError:
    fix = (
        "Free some space, and repeat the command"
        if error.errno in DISK_FULL
        else "Choose a place that you can write to"
    )
    return PrivlabelError(f"Cannot write {target}: {os.strerror(error.errno) if error.errno else error}. {fix}.")


def relative_path(path: Path, start: Path) -> str:
    """To store beside the absolute path, for finding it again when both have moved together."""
    try:
        return Path(os.path.relpath(path, start.resolve())).as_posix()
    except ValueError:  # Another drive, on Windows.
        return str(path)


def found_again(path: str, relative: str, start: Path) -> list[Path]:
    """Where something that was stored with its `relative_path` is now: at its old place, its new one, or both."""
    return [place for place in dict.fromkeys([Path(path), (start / relative).resolve()]) if place.exists()]


def require_html(path: Path) -> None:
    if path.suffix.lower() not in (".html", ".htm"):
        raise PrivlabelError(f"This writes a web page. Give {path} the suffix .html.")


def write_bytes(target: Path, content: bytes, *, private: bool = False) -> None:
    with replacing(target, private=private) as scratch:
        scratch.write_bytes(content)


def write_text(target: Path, text: str, *, private: bool = False) -> None:
    write_bytes(target, text.encode(), private=private)
