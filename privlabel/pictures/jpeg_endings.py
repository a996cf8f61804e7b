"""JPEG files that end oddly: without their closing marker, or with a camera's own data in its place."""

import re

_SCAN, _END = 0xDA, b"\xff\xd9"
_BETWEEN_SCANS = (0xC4, 0xDB, 0xDD)
_MARKER = re.compile(rb"\xff[^\x00\xff\xd0-\xd7]")
_FILLER_BYTES = 4096


def with_two_endings(data: bytes) -> tuple[bytes, bytes]:
    """The file up to the end of its pixels, continued in two different ways.

    A decoder makes up whatever is missing. If both give the same picture, nothing was.
    """
    position, end = 2, len(data)
    scans, is_progressive = 0, False
    while marker := _MARKER.search(data, position):
        kind = marker[0][1]
        if scans and not (is_progressive and kind in (_SCAN, *_BETWEEN_SCANS)):
            end = marker.start()
            break
        is_progressive |= kind == 0xC2
        scans += kind == _SCAN
        position = marker.end() + int.from_bytes(data[marker.end() : marker.end() + 2])
    pixels = data[:end].removesuffix(b"\xff")
    return pixels + b"\x55" * _FILLER_BYTES + _END, pixels + b"\xc3" * _FILLER_BYTES + _END
