"""From a function's parameters to its command's arguments and options."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from typer import BadParameter

from privlabel.core.declarations import Declaration, Parameter


@dataclass(frozen=True)
class Option:
    name: str
    flags: list[str]
    """An argument has none."""
    help: str
    type: Any = bool
    metavar: str = ""
    default: object = False
    required: bool = False
    repeats: bool = False
    envvar: str | None = None
    convert: Callable[[Any], object] | None = None
    """From what was typed to what the function takes."""


STUDY = Option("study", ["--study"], "The study's folder.", Path, "DIR", "study", envvar="PRIVLABEL_STUDY")
_DRY_RUN = Option("dry_run", ["--dry-run"], "Estimate the questions, downloads, memory and time, and stop.")


def options_of(function: Declaration) -> Iterator[Option]:
    for parameter in function.parameters:
        if parameter.name == "study" and parameter.required:
            yield STUDY
        elif not parameter.text.startswith("(Python only)"):
            yield _option(parameter)
        if "Literal[False]" in parameter.types:
            yield Option(f"no_{parameter.name}", [f"--no-{parameter.name}"], f"Use no {parameter.name}.")
    if "dry_run" in function.settings:
        yield _DRY_RUN


def _option(parameter: Parameter) -> Option:
    brackets = re.match(r"\((.*?)\) ", parameter.text)
    words = brackets[1].split() if brackets else []
    text = parameter.text.removeprefix(brackets[0] if brackets else "")
    flags = [word for word in words if word.startswith("-")] or _usual_flags(parameter)
    kind, metavar = _TYPES.get(parameter.types[0], (str, "TEXT"))
    metavar = next((word for word in words if word not in (*flags, "...")), metavar)
    option = Option(parameter.name, flags, text, kind, metavar, parameter.default, parameter.required, "..." in words)
    if isinstance(parameter.default, tuple):
        option = replace(option, default=",".join(map(str, parameter.default)) or None)
    if option.repeats and flags:
        option = replace(option, help=f"{text} Repeat for more.")
    if convert := next((_CONVERTERS[one] for one in parameter.types if one in _CONVERTERS), None):
        option = replace(option, type=str, convert=convert)
    return option


def _usual_flags(parameter: Parameter) -> list[str]:
    name = parameter.name.replace("_", "-")
    if parameter.positional:
        return []
    if parameter.types[0] == "bool" and parameter.default is not False:
        return [f"--{name}/--no-{name}"]
    return ["--output", "-o"] if name == "output" else [f"--{name}"]


def _whole_numbers(text: str) -> list[int]:
    if not all(part.strip().isdecimal() and len(part) < 12 for part in text.split(",")):
        raise BadParameter("write it like 0,42,666.")
    return [int(part) for part in text.split(",")]


def _numbers(text: str) -> list[float]:
    try:
        return [float(part) for part in text.split(",")]
    except ValueError:
        raise BadParameter("write it like 5000,200.") from None


def _numbers_by_name(texts: list[str]) -> int | dict[str, int]:
    parts = [text.rpartition("=") for text in texts]
    if not all(number.isdecimal() and (name or len(parts) == 1) for name, _, number in parts):
        raise BadParameter("give one number, or a name and a number each time, such as human=6.")
    numbers = {name: int(number) for name, _, number in parts}
    return numbers.get("", numbers)


def _column_roles(texts: list[str]) -> dict[str, list[str]]:
    roles: dict[str, list[str]] = {}
    for text in texts:
        role, _, name = text.partition("=")
        if not name:
            raise BadParameter("write a role and a name, such as image=Scan.")
        roles.setdefault(role.strip().lower(), []).append(name.strip())
    return roles


# By the first member of a parameter's union. Any other is given the text as it was typed.
_TYPES: dict[str, tuple[type, str]] = {
    "bool": (bool, ""),
    "int": (int, "N"),
    "float": (float, "N"),
    "PathLike": (Path, "FILE"),
    "TableSource": (Path, "FILE"),
    "TaxonomySource": (Path, "FILE"),
}
_CONVERTERS: dict[str, Callable[[Any], object]] = {
    "Sequence[int]": _whole_numbers,
    "Sequence[float]": _numbers,
    "Mapping[str, int]": _numbers_by_name,
    "ColumnRoles": _column_roles,
}
