"""Writing files so that a crash leaves the old file or the new one, never half of one."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import platformdirs

from privlabel.core.errors import PrivlabelError

PathLike = str | os.PathLike[str]


def cache_folder() -> Path:
    """For what can be made again: Label Studio's environment, and image hashes."""
    return Path(os.environ.get("PRIVLABEL_CACHE") or platformdirs.user_cache_dir("privlabel"))


@contextmanager
def replacing(target: Path) -> Iterator[Path]:
    """Yield a scratch path, which takes the target's place when the block succeeds."""
    # A fixed name lets the next attempt clear away what a killed one left.
    scratch = target.with_name(f".{target.name}.partial")
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        yield scratch
        scratch.replace(target)
    except OSError as error:
        raise PrivlabelError(
            f"Cannot write {target}: {error.strerror or error}. Check the path and the free space."
        ) from error
    finally:
        with suppress(OSError):
            scratch.unlink()


def require_html(path: Path) -> None:
    if path.suffix.lower() not in (".html", ".htm"):
        raise PrivlabelError(f"This writes a web page. Give {path} the suffix .html.")


def write_bytes(target: Path, content: bytes) -> None:
    with replacing(target) as scratch:
        scratch.write_bytes(content)


def write_text(target: Path, text: str) -> None:
    write_bytes(target, text.encode())
