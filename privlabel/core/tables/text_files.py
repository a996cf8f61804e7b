"""Text files, in whichever encoding they were saved."""

from pathlib import Path

import chardet

from privlabel.core.messages import log

# Left to choose among all code pages, a detector takes one accent in a short table for Cyrillic or Thai.
_ENCODINGS = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252")
_BLOCK = 1 << 20


def read_encoded(path: Path, name: str) -> tuple[bytes, str]:
    """A file's content, and its encoding."""
    content = path.read_bytes()
    encoding = chardet.detect(content, max_bytes=len(content) or 1, include_encodings=_ENCODINGS)["encoding"]
    if encoding is None:
        raise ValueError("it does not look like a table of text")
    if encoding == "Windows-1252" and not content.isascii():
        log.warning("%s is not UTF-8, so it is read as Windows-1252. Check any accented names.", name)
    return content, encoding


def read_text(path: Path) -> str:
    content, encoding = read_encoded(path, str(path))
    return content.decode(encoding)


def measure_lines(path: Path) -> tuple[int, int]:
    """Their number, and about the bytes of the longest. It does not decode, and so is quick enough for a refusal."""
    lines = longest = unbroken = 0
    with path.open("rb") as stream:
        while block := stream.read(_BLOCK):
            ends = block.count(b"\n") or block.count(b"\r")
            unbroken = 0 if ends else unbroken + len(block)
            lines, longest = lines + ends, max(longest, unbroken)
    return lines, longest
