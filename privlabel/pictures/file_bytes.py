"""An image's file, short of its pixels."""

import hashlib
from pathlib import Path

from privlabel.core.errors import first_line

MAX_IMAGE_BYTES = 1 << 30
NO_DIGEST = bytes(16)
"""In place of a digest of pixels."""


class UnreadableImageError(Exception):
    """A file that cannot be used as an image. The message is the reason."""


def read_bytes(path: Path) -> tuple[bytes, str]:
    """A file's content and its SHA-256."""
    try:
        if path.stat().st_size > MAX_IMAGE_BYTES:
            raise UnreadableImageError("the file is over 1 GiB")
        data = path.read_bytes()
    except OSError as error:
        raise UnreadableImageError((error.strerror or first_line(error)).lower()) from error
    return data, hashlib.sha256(data).hexdigest()


def file_stamp(path: Path) -> str:
    """Changes whenever the content does, and is much quicker to get. Empty for a file that is not there."""
    try:
        stat = path.stat()
    except OSError:
        return ""
    return f"{stat.st_size}/{stat.st_mtime_ns}/{stat.st_ctime_ns}"
