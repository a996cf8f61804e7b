"""What the user docs show, and so what programs can rely on. Running this module records it, for a release."""

import dataclasses
import inspect
import json
import re
import shlex
import tempfile
import typing
from pathlib import Path

import pandas as pd
import typer

import privlabel
from privlabel.cli.app import make_app
from privlabel.workflows.export import TABLES
from tests.docs.examples import PAGES, steps

RECORD = Path(__file__).with_name("interface.json")
_TREE = typer.main.get_command(make_app())
_LISTINGS = ("taxonomy", "runs_list", "splits_list", "splits_check", "release_list")


def commands(command=None, name="privlabel"):
    command = command or _TREE
    yield name, command
    for word, inner in getattr(command, "commands", {}).items():
        yield from commands(inner, f"{name} {word}")


def _options(command):
    arguments = [one for one in command.params if one.param_type_name == "argument"]
    flags = [flag for one in command.params if one not in arguments for flag in (*one.opts, *one.secondary_opts)]
    required = [one.opts[0] if one not in arguments else "an argument" for one in command.params if one.required]
    return [f"requires {', '.join(required) or 'nothing'}", *flags]


def _parameters(function):
    parameters = inspect.signature(function).parameters.values()
    required = [one.name for one in parameters if one.default is one.empty and one.kind != one.VAR_KEYWORD]
    promised = [f"requires {', '.join(required) or 'nothing'}"]
    for position, one in enumerate(parameters):
        if one.kind == one.VAR_KEYWORD:
            promised += [f"{name}=None" for name in typing.get_args(one.annotation)[0].__annotations__]
        elif one.default is not one.empty:
            promised.append(f"{one.name}={one.default!r}")
        if one.kind == one.POSITIONAL_OR_KEYWORD:
            promised.append(f"{one.name} at {position}")
    result = function.__annotations__["return"]
    for kind in filter(dataclasses.is_dataclass, (result, *typing.get_args(result))):
        promised += [f".{field.name}" for field in dataclasses.fields(kind) if not field.name.startswith("_")]
    return promised


def current():
    interface = {name: _options(command) for name, command in commands()}
    interface |= {f"{name}()": _parameters(getattr(privlabel, name)) for name in privlabel.__all__ if name.islower()}
    with tempfile.TemporaryDirectory() as scratch:
        study, sample = Path(scratch, "study"), privlabel.write_sample(Path(scratch, "sample"))
        privlabel.import_labels(sample / "labels.csv", study=study)
        frames = {f"export {name}": privlabel.export(name, study=study) for name in TABLES}
        frames |= {name: getattr(privlabel, name)(study=study) for name in _LISTINGS}
        frames |= {
            "dedup": privlabel.dedup(sample),
            "subjects_tiers": privlabel.subjects_tiers(sample / "subjects.csv"),
            "probe_questions": privlabel.probe_questions(),
            "probe_judge": privlabel.probe_judge(pd.DataFrame({"id": [1], "response": ""})),
        }
    return interface | {f"columns of {name}": list(frame.columns) for name, frame in frames.items()}


def _word_of(item):
    """'output' for '--output', 'output=None', 'output at 1' and '.output'."""
    return re.match(r"[-.]*([\w-]+)", item)[1].replace("-", "_")


def _names(text, word):
    return bool(re.search(rf"(?<![a-z0-9]){re.escape(word).replace('_', '[ _-]')}(?![a-z0-9])", text))


def _owner_word(owner):
    return re.sub(r"[ -]", "_", re.sub(r"^(columns of |privlabel )?(export (?=.))?|\(\)$", "", owner))


def shown(interface, pages):
    """The part of an interface that these pages name as code, and their examples."""
    texts = [page.read_text(encoding="utf-8") for page in pages if page.name != "architecture.md"]
    code = "\n".join(part for text in texts for part in re.findall(r"```.*?```|`[^`]+`", text, re.S))
    lines = [re.sub("^scripts/", "", text) for page in pages for kind, text, _ in steps(page) if kind == "sh"]
    return {
        owner: [item for item in items if " " in item or _names(code, re.sub("_(low|high)$", "", _word_of(item)))]
        for owner, items in interface.items()
        if _names(code, _owner_word(owner))
    } | {"examples": sorted({line for line in lines if line.startswith("privlabel ")})}


def parses(line):
    """Whether the command, its options and their types exist. Nothing runs."""
    command, words = _TREE, shlex.split(line)[1:]
    while words and words[0] in getattr(command, "commands", {}):
        command = command.commands[words.pop(0)]
    try:
        return not command.make_context("privlabel", words).args
    except Exception:
        return False


def _kept(item, now):
    """To require less breaks nothing."""
    if not item.startswith("requires "):
        return item in now
    allowed = {"nothing", *item.removeprefix("requires ").split(", ")}
    return any(set(one.removeprefix("requires ").split(", ")) <= allowed for one in now if one.startswith("requires "))


def broken(promised, now, changelog):
    """What was promised and is gone, unless one entry of the changelog names it and gives an upgrade step."""
    entries = [entry for entry in re.split(r"^(?:- |#)", changelog, flags=re.M) if "Upgrade:" in entry]
    breaks = [" ".join(re.findall(r"`[^`]+`", entry)) for entry in entries]

    def recorded(owner, item):
        word = _owner_word(owner) if owner not in now or item.startswith("requires ") else _word_of(item)
        return any(_names(entry, _owner_word(owner)) and _names(entry, word) for entry in breaks)

    gone = [(owner, item) for owner, items in promised.items() for item in items if not _kept(item, now.get(owner, ()))]
    lost = [(owner, item) for owner, item in gone if owner != "examples" and not recorded(owner, item)]
    excused = [(owner, item) for owner, item in gone if owner.startswith("privlabel") and recorded(owner, item)]
    for line in promised["examples"]:
        uses_a_break = any(line.startswith(owner) and (item in line or "requires " in item) for owner, item in excused)
        lost += [] if uses_a_break or parses(line) else [("examples", line)]
    return lost


def save(record):
    RECORD.write_text("{\n" + ",\n".join(f"{json.dumps(k)}: {json.dumps(record[k])}" for k in sorted(record)) + "\n}\n")


if __name__ == "__main__":
    save(shown(current(), PAGES))
