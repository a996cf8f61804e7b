"""Where a JPEG file has its pixels. Some end oddly: without their closing marker, or with a camera's own data."""

import re
from collections.abc import Iterator

JPEG_START = b"\xff\xd8\xff"
_SCAN, _END = 0xDA, b"\xff\xd9"
_BETWEEN_SCANS = (0xC4, 0xDB, 0xDD)
_METADATA = {*range(0xE0, 0xF0), 0xFE} - {0xEE}  # Adobe's segment says how to read the colours.
_MARKER = re.compile(rb"\xff[^\x00\xff\xd0-\xd7]")
_FILLER_BYTES = 4096


def coded_pixels(data: bytes) -> bytes:
    """The file without its metadata."""
    return b"".join(data[start:end] for kind, start, end in _segments(data) if kind not in _METADATA)


def with_two_endings(data: bytes) -> tuple[bytes, bytes]:
    """The file up to the end of its pixels, continued in two different ways.

    A decoder makes up whatever is missing. If both give the same picture, nothing was.
    """
    pixels = data[: max((end for _, _, end in _segments(data)), default=len(data))].removesuffix(b"\xff")
    return pixels + b"\x55" * _FILLER_BYTES + _END, pixels + b"\xc3" * _FILLER_BYTES + _END


def _segments(data: bytes) -> Iterator[tuple[int, int, int]]:
    """Each one's kind, start and end, up to the last of the pixels."""
    scans, in_several_scans = 0, False
    marker = _MARKER.search(data, 2)
    while marker and not (scans and not (in_several_scans and marker[0][1] in (_SCAN, *_BETWEEN_SCANS))):
        kind, start, body = marker[0][1], marker.start(), marker.end()
        scans += kind == _SCAN
        # A progressive file, or one with a scan for each colour.
        in_several_scans |= kind == 0xC2 or (kind == _SCAN and data[body + 2 : body + 3] == b"\x01")
        marker = _MARKER.search(data, body + int.from_bytes(data[body : body + 2]))
        yield kind, start, marker.start() if marker else len(data)
