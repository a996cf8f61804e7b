"""The tree of commands, built from the public functions."""

import inspect
from collections.abc import Callable, Collection, Sequence
from functools import partial
from types import GenericAlias
from typing import Annotated, Any

import typer

from privlabel.cli.calling import load, run
from privlabel.cli.options import STUDY, Option, options_of
from privlabel.core.declarations import Declaration, public_functions, read_function

# Each group's help, and an example.
GROUPS = {
    "import": ("Add images, labels or votes to a study, in any order.", "import labels labels.csv"),
    "probe": ("Measure how readily models give out personal information.", "probe run faces"),
    "release": ("Freeze the labels, and write them as a dataset.", "release create v1 --output out"),
    "review": ("Send suspects to blind re-annotation in Label Studio, and correct the labels.", "review serve"),
    "runs": ("List the runs, choose the panel, drop a run or parse its replies again.", "runs"),
    "splits": ("List, make and check splits.", "splits make"),
    "subjects": ("Build a gated dataset of subjects for probing.", "subjects tiers subjects.csv"),
}


def commands(groups: Collection[str] | None = None) -> list[Declaration]:
    """Those of these groups, where "" is the top level, or all. Parsing the others' modules would slow --help down."""
    wanted = {name: module for name, module in public_functions().items() if not groups or _group_of(name) in groups}
    declared = (read_function(module, name) for name, module in wanted.items())
    return sorted((one for one in declared if one.command), key=lambda one: one.command)


def _group_of(function: str) -> str:
    return word if (word := function.partition("_")[0]) in GROUPS else ""


def make_app(words: Sequence[str] = ()) -> typer.Typer:
    """The part of the tree that these typed words can reach, or without any, all of it.

    A level that they have passed gets no --help or completion, for whose defaults typer would load pydantic.
    """
    words = [word for word in words if word != "--"]
    first = words[0] if words else None
    listed = commands([first] if first in GROUPS else [""] if words else None)
    begun = [one for one in listed if one.command.split()[0] == first]
    names = [one.command for one in begun]
    app = typer.Typer(
        callback=_root,
        no_args_is_help=True,
        add_help_option=not begun,
        add_completion=not begun,
        rich_markup_mode=None,
        # A pretty traceback would print local variables, which can hold private data.
        pretty_exceptions_enable=False,
        context_settings={"help_option_names": ["-h", "--help"]},
        epilog=_epilog(
            ["privlabel sample", "privlabel audit sample", "privlabel redact sample --output safe", "privlabel status"]
        ),
    )
    groups = {name: _group(name, passed=" ".join(words[:2]) in names) for name in GROUPS}
    for name, group in groups.items():
        app.add_typer(group, name=name)
    for function in begun or listed:
        name, _, word = function.command.rpartition(" ")
        parent = groups[name] if name else app
        callback = _callback(list(options_of(function)), partial(_run, function), function)
        parent.command(word, help=function.summary, epilog=_epilog(function.examples))(callback)
    return app


def _group(name: str, *, passed: bool) -> typer.Typer:
    summary, example = GROUPS[name]
    epilog = _epilog([f"privlabel {example}"])
    group = typer.Typer(help=summary, epilog=epilog, no_args_is_help=name != "runs", add_help_option=not passed)
    if name == "runs" and not passed:
        group.callback(invoke_without_command=True)(_callback([STUDY], _runs))
    return group


def _runs(context: typer.Context, typed: dict[str, Any]) -> None:
    """`runs` alone is `runs list`, and so takes --study too."""
    context.obj = typed["study"]
    if context.invoked_subcommand is None:
        run(read_function(public_functions()["runs_list"], "runs_list"), typed)


def _run(function: Declaration, context: typer.Context, typed: dict[str, Any]) -> None:
    source = context.get_parameter_source("study")
    if context.obj and source and source.name != "COMMANDLINE":
        typed["study"] = context.obj  # The group's.
    run(function, typed)


def _callback(
    options: list[Option], act: Callable[[typer.Context, dict[str, Any]], None], function: Declaration | None = None
) -> Callable[..., None]:
    """A function with the signature from which typer makes these options."""

    def callback(context: typer.Context, **typed: Any) -> None:
        act(context, typed)

    context = inspect.Parameter("context", inspect.Parameter.KEYWORD_ONLY, annotation=typer.Context)
    vars(callback)["__signature__"] = inspect.Signature([context, *(_parameter(one, function) for one in options)])
    return callback


def _parameter(option: Option, function: Declaration | None) -> inspect.Parameter:
    # The functions check the value, so that Python callers get the same message.
    choices = [word for word in option.metavar.split("|") if word.islower() and "." not in word]
    settings: dict[str, Any] = {"help": option.help, "metavar": option.metavar or None, "envvar": option.envvar}
    if choices:
        settings["autocompletion"] = lambda: choices
    elif function and "choices" in function.settings and not option.flags:
        settings["autocompletion"] = lambda: list(load(function).command.choices)
    default = ... if option.required else option.default
    info = typer.Option(default, *option.flags, **settings) if option.flags else typer.Argument(default, **settings)
    kind = GenericAlias(list, option.type) if option.repeats else option.type
    return inspect.Parameter(option.name, inspect.Parameter.KEYWORD_ONLY, annotation=kind, default=info)


def _epilog(examples: list[str]) -> str:
    return "\n\n".join(f"Example: {line}" for line in examples)


def _print_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(f"privlabel {version('privlabel')}")
        raise typer.Exit


def _root(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    """Find the privacy labels that people missed in an image dataset."""
