"""Arguments that Python callers give in more than one form."""

from collections.abc import Iterable
from numbers import Integral
from types import UnionType

from privlabel.core.errors import PrivlabelError


def require_type(given: object, kind: type | UnionType, rule: str) -> None:
    """`rule` says what is wanted, such as 'A limit is a whole number'."""
    if not isinstance(given, kind):
        raise PrivlabelError(f"{rule}, not {'None' if given is None else f'of the type {type(given).__name__}'}.")


def as_list(given: str | Iterable[object], separator: str | None = None) -> list[str]:
    """Several texts, from a list or from one text, which Python would otherwise take letter by letter."""
    require_type(given, Iterable, "Names are given as a list or as text")
    if not isinstance(given, str):
        return list(map(str, given))
    return [part.strip() for part in given.split(separator)] if separator else [given]


def check_limit(limit: int | None) -> None:
    require_type(limit, Integral | None, "A limit is a whole number")
    if limit is not None and limit < 1:
        raise PrivlabelError(f"A limit of {limit} leaves no image. Give 1 or more.")
