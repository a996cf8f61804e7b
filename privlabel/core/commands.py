"""The decorators that make a function public.

Its signature and docstring are all that is declared. The docstring has these parts:

    The command's help.

    More, for Python callers.

    Args:
        size: The help of --size, unless `SHARED_OPTIONS` has it. The type says how its text is read.
        models: (--model ID ...) Brackets give another flag, a name for the value, and dots if it can be repeated.
        panel: (quick|small) Words in lower case are offered by the shell's completion.
        raters: (Python only) This is no option of the command.

    Examples:
        privlabel review push --size 200

What can be given by position is an argument of the command, and the rest are options. The fields of a TypedDict in
`**options` count too, and their help is their own docstring. A function is named after its words, so that of
`review push` begins with `review_`. After a change, run `python -m scripts.generate`.
"""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from functools import wraps
from typing import Any, ParamSpec, TypeVar

from privlabel.core.declarations import read_function
from privlabel.core.errors import PrivlabelError, did_you_mean

_P = ParamSpec("_P")
_R = TypeVar("_R")


class UnknownKeywordError(PrivlabelError, TypeError):
    """Also what Python itself would raise."""


def public(function: Callable[_P, _R]) -> Callable[_P, _R]:
    """Make it a function of the package, whose `help` explains every parameter, shared ones too."""
    declared = read_function(function.__module__, function.__name__)
    known = [parameter.name for parameter in declared.parameters]

    @wraps(function)
    def checked(*arguments: _P.args, **keywords: _P.kwargs) -> _R:
        for name in keywords:
            if name not in known:
                raise UnknownKeywordError(f"{declared.name} has no argument {name!r}.{did_you_mean(name, known)}")
        return function(*arguments, **keywords)

    checked.__doc__ = declared.docstring
    return checked


@dataclass(frozen=True)
class command:
    """Make it public, and the command of these words, such as 'review push'."""

    words: str
    show: Callable[[Any], None] | None = None
    """Prints the result, where the usual way does not do."""
    dry_run: str | None = None
    """The public function that a --dry-run calls instead, with the same arguments."""
    always: Mapping[str, object] = field(default_factory=dict)
    """Arguments that the command passes by itself."""
    choices: Collection[str] = ()
    """What the shell's completion offers for the argument."""

    def __call__(self, function: Callable[_P, _R]) -> Callable[_P, _R]:
        checked = public(function)
        vars(checked)["command"] = self
        return checked
