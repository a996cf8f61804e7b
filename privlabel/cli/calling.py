"""Calling a command's function, and showing what it returns."""

import signal
from contextlib import AbstractContextManager, suppress
from importlib import import_module
from pathlib import Path
from typing import Any

from typer import BadParameter

import privlabel
from privlabel.cli.options import options_of
from privlabel.core.declarations import Declaration


def load(declared: Declaration) -> Any:
    return getattr(import_module(declared.module), declared.name)


def run(declared: Declaration, typed: dict[str, Any]) -> None:
    arguments = _arguments(declared, typed)
    function = load(declared)
    command = function.command
    if command.dry_run and arguments.pop("dry_run"):
        function = getattr(privlabel, command.dry_run)
    result = function(**arguments, **command.always)
    if command.show:
        command.show(result)
    elif isinstance(result, AbstractContextManager) and not isinstance(result, Path):  # It is one until Python 3.13.
        _serve(result)
    elif hasattr(result, "to_csv"):
        from privlabel.core.tables.write import print_table

        if "output" not in arguments:
            print_table(result)
    elif result is not None:
        print(result)


def _arguments(declared: Declaration, typed: dict[str, Any]) -> dict[str, Any]:
    """What was not given is left to the function's defaults."""
    arguments = {name: value for name, value in typed.items() if value is not None}
    for option in options_of(declared):
        if option.convert and option.name in arguments:
            try:
                arguments[option.name] = option.convert(arguments[option.name])
            except BadParameter as error:
                raise BadParameter(error.message, param_hint=option.flags[0]) from None
    for name in [one.name for one in declared.parameters if "Literal[False]" in one.types]:
        if arguments.pop(f"no_{name}"):
            if name in arguments:
                raise BadParameter(f"give it or --{name}, not both.", param_hint=f"--no-{name}")
            arguments[name] = False
    return arguments


def _serve(server: AbstractContextManager[Any]) -> None:
    """Until Ctrl-C or SIGTERM, which are the normal end of a server."""
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with server as serving, suppress(KeyboardInterrupt):
        print(serving, flush=True)
        serving.wait()
