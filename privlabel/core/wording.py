"""Small pieces of sentences."""

import shlex
from collections.abc import Sequence


def count(number: int, noun: str, plural: str | None = None) -> str:
    """'1 image', '1,200 images'."""
    return f"{number:,} {noun if number == 1 else plural or noun + 's'}"


def some(names: Sequence[str], most: int = 5) -> str:
    """'a, b, c and 7 more'."""
    shown = ", ".join(names[:most])
    return shown if len(names) <= most else f"{shown} and {len(names) - most:,} more"


def quoted(text: str, most: int = 80) -> str:
    """A cell's text in quotes, cut so that a huge cell cannot flood a message."""
    return repr(text if len(text) <= most else text[:most] + "...")


def duration(seconds: float) -> str:
    """'45 s', '12 min', '3.5 h'."""
    if seconds < 90:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 5400 else f"{seconds / 3600:.1f} h"


def command_line(words: str, study: object) -> str:
    """A command for the user to paste, on the study in this folder."""
    return f"privlabel {words} --study {shlex.quote(str(study))}"
