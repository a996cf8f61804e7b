"""Writes the files that follow from the public functions. Run it as `python -m scripts.generate`."""

import ast
from collections import Counter
from pathlib import Path

from privlabel.cli.app import GROUPS, commands
from privlabel.cli.options import options_of

ROOT = Path(__file__).parent.parent
NOTICE = "Written by `python -m scripts.generate`, from the functions' signatures and docstrings."
INTRODUCTION = f"""<!-- {NOTICE} -->
# Commands

The [glossary](glossary.md) explains the words on this page, such as [study](glossary.md#study),
[panel](glossary.md#panel), [run](glossary.md#run), [vote](glossary.md#vote), [case](glossary.md#case) and
[verdict](glossary.md#verdict). `--help` prints the same text, with an example for each command.

Each command is also a function of the `privlabel` package, and each option is a keyword: `--max-tokens` is
`max_tokens=`, and `--no-images` is `images=False`. Where a keyword has another name, the tables say so. For `--dry-run`
of `audit` and `label`, call the function `estimate`. In Python you must always give `study`. Some keywords exist only
in Python, and `help(privlabel.audit)` lists those too."""
HEADER = "| Argument or option | Meaning |\n|---|---|"


def decorated():
    """The module and name of each function with `@command` or `@public`."""
    for folder in ("privlabel", "curation", "evaluation", "annotation"):
        for path in (ROOT / folder).rglob("*.py"):
            module = ".".join(path.relative_to(ROOT).with_suffix("").parts).removeprefix("privlabel.")
            for node in ast.parse(path.read_bytes()).body:
                first = next(iter(getattr(node, "decorator_list", ())), None)
                if first and ast.unparse(getattr(first, "func", first)) in ("command", "public"):
                    yield f"privlabel.{module}", node.name


def stub():
    lines = {f"from {module} import {name} as {name}\n" for module, name in decorated()}
    lines.add("from privlabel.core.errors import PrivlabelError as PrivlabelError\n")
    return f"# {NOTICE}\n" + "".join(sorted(lines)).replace("from privlabel.", "from .")


def spelling(option):
    value = option.metavar + "..." * (option.repeats and not option.flags)
    return " ".join(filter(None, [", ".join(option.flags), value]))


def row(option):
    notes = [option.help]
    if option.required and option.flags:
        notes.append("Required.")
    if option.envvar:
        notes.append(f"Default: `${option.envvar}`, else `{option.default}`.")
    elif option.default is True:
        notes.append("On by default.")
    elif option.default is not None and option.default is not False:
        notes.append(f"Default: `{option.default}`.")
    if option.flags and not option.flags[0].replace("-", "_").startswith(f"__{option.name}"):
        notes.append(f"In Python: `{option.name}`.")
    cells = [f"`{spelling(option)}`", " ".join(notes)]
    return "| " + " | ".join(cell.replace("|", r"\|") for cell in cells) + " |"


def section(function, shared):
    options = list(options_of(function))
    arguments = [one for one in options if not one.flags]
    usage = [spelling(one) if one.required else f"[{spelling(one)}]" for one in arguments]
    call = f"{function.name}({', '.join(one.name for one in arguments)})"
    parts = [f"`{' '.join(['privlabel', function.command, *usage])}`, or `{call}`. {function.summary}"]
    if own := [row(one) for one in options if row(one) not in shared]:
        parts.append("\n".join([HEADER, *own]))
    if flags := [f"`{one.flags[0]}`" for one in options if row(one) in shared]:
        parts.append(f"Shared options: {', '.join(flags)}.")
    return [f"{'###' if ' ' in function.command else '##'} {function.command}", *parts]


def shared_rows(functions):
    """For each flag that several commands have, its commonest meaning."""
    options = [option for function in functions for option in options_of(function) if option.flags]
    rows = {}
    for (flag, line), uses in Counter((option.flags[0], row(option)) for option in options).most_common():
        if uses > 1:
            rows.setdefault(flag, line)
    return [rows[flag] for flag in sorted(rows)]


def reference():
    functions = commands()
    shared = shared_rows(functions)
    parts = [INTRODUCTION, "## Shared options", "\n".join([HEADER, *shared])]
    for function in functions:
        group = function.command.rpartition(" ")[0]
        if group and f"## {group}" not in parts:
            parts += [f"## {group}", GROUPS[group][0]]
        parts += section(function, shared)
    return "\n\n".join(parts) + "\n"


# In this order: the reference goes by the stub.
FILES = {ROOT / "privlabel" / "__init__.pyi": stub, ROOT / "docs" / "commands.md": reference}

if __name__ == "__main__":
    for path, make in FILES.items():
        path.write_text(make(), encoding="utf-8", newline="\n")
