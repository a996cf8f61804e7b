"""The error for a user's mistakes, and helpers that word it."""

import difflib
from collections.abc import Collection, Iterable


class PrivlabelError(Exception):
    """A problem that the user can fix. The message names the cause and the fix."""


def did_you_mean(word: str, choices: Iterable[str]) -> str:
    """Return " Did you mean 'x'?" for the closest choice, or nothing if none is close."""
    by_folded = {choice.casefold(): choice for choice in choices if choice}
    folded = word.casefold()[:200]
    close = difflib.get_close_matches(folded, by_folded, n=1, cutoff=0.7)
    close = close or [choice for choice in by_folded if len(folded) > 2 and folded in choice]
    return f" Did you mean {by_folded[close[0]]!r}?" if close else ""


def require_choice(what: str, value: str, choices: Collection[str]) -> None:
    """Refuse a value that is not among the choices."""
    if not isinstance(value, str) or value not in choices:
        raise PrivlabelError(
            f"Unknown {what} {value!r}.{did_you_mean(str(value), choices)} Choose from: {', '.join(choices)}."
        )


def first_line(error: BaseException) -> str:
    """The gist of a library's exception, to quote in our own message."""
    lines = str(error).strip().splitlines()
    return lines[0][:300] if lines else type(error).__name__
