"""Text files, in whichever encoding they were saved."""

import re
from pathlib import Path

import chardet

from privlabel.core.messages import log

# Left to choose among all code pages, a detector takes one accent in a short table for Cyrillic or Thai.
_ENCODINGS = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252")
_BLOCK = 1 << 20
FENCE = re.compile(r"^[ \t]*(?:`{3,}|~{3,}) ?\w*[ \t]*$", re.MULTILINE)
"""The lines around a block of Markdown, which come along when a table is copied from a chat or a manual."""


def encoding_of(path: Path, name: str) -> str:
    sample = _telling_blocks(path)
    encoding = chardet.detect(sample, max_bytes=len(sample) or 1, include_encodings=_ENCODINGS)["encoding"]
    if encoding is None:
        raise ValueError("it does not look like a table of text")
    if encoding == "Windows-1252" and not sample.isascii():
        log.warning("%s is not UTF-8, so it is read as Windows-1252. Check any accented names.", name)
    return encoding


def _telling_blocks(path: Path) -> bytes:
    """The start, the first block that is more than ASCII, and the first that is no UTF-8."""
    with path.open("rb") as stream:
        if b"\0" in (start := stream.read(_BLOCK)):  # Wide characters, among which a byte of a line's end is no end.
            return start
        blocks = [start := start + stream.readline()]
        kinds = {_kind_of(start)}
        while block := stream.read(_BLOCK) + stream.readline():
            if (kind := _kind_of(block)) not in kinds:
                blocks.append(block)
                kinds.add(kind)
    return b"".join(blocks)


def _kind_of(block: bytes) -> str:
    try:
        return "ASCII" if block.decode().isascii() else "UTF-8"
    except UnicodeError:
        return "other"


def read_text(path: Path) -> str:
    data = path.read_bytes()
    is_plain = data.isascii() and b"\0" not in data  # A dataset can have a small file for each image.
    return data.decode("ascii" if is_plain else encoding_of(path, str(path)))


def measure_lines(path: Path) -> tuple[int, int]:
    """Their number, and about the bytes of the longest. It does not decode, and so is quick enough for a refusal."""
    lines = longest = unbroken = 0
    with path.open("rb") as stream:
        while block := stream.read(_BLOCK):
            ends = block.count(b"\n") or block.count(b"\r")
            unbroken = 0 if ends else unbroken + len(block)
            lines, longest = lines + ends, max(longest, unbroken)
    return lines, longest
