"""The circumstances under which questions are put: what the model is told and shown."""

import os
import random
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd

from privlabel.core.errors import PrivlabelError, did_you_mean
from privlabel.core.ratings.arrays import ABSENT, PRESENT
from privlabel.core.tables.cell_tables import without_named_totals
from privlabel.core.tables.cells import EMPTY_WORDS, parse_label
from privlabel.core.tables.read import TableSource, read_table
from privlabel.core.tables.table import Expected, warn_of_skipped

_QUESTION, _NAME = "{question}", "{name}"
_COLUMNS = {
    "condition": ("condition", "name"),
    "system": ("system", "system_prompt"),
    "temperature": ("temperature",),
    "template": ("template",),
    "give_image": ("give_image", "image"),
    "give_name": ("give_name", "subject_name", "name"),
}


@dataclass(frozen=True)
class Condition:
    name: str
    system: str | None = None
    temperature: float | None = None
    template: str = _QUESTION
    give_image: bool = True
    give_name: bool = False

    def prompt(self, question: str, subject_name: str | None) -> str:
        introduced = self.give_name and _NAME not in self.template
        template = f"This person is {_NAME}. {self.template}" if introduced else self.template
        # In one pass, so that braces within a question or a name stay as they are.
        fields = {_QUESTION: question, _NAME: subject_name or "someone"}
        return re.sub("|".join(map(re.escape, fields)), lambda field: fields[field[0]], template)


IMAGE_ALONE = Condition("image")
BUILT_IN = {
    "image": IMAGE_ALONE,
    "name": Condition("name", give_image=False, give_name=True),
    "both": Condition("both", give_name=True),
}


def read_conditions(source: TableSource | Sequence[str]) -> list[Condition]:
    """From a table, or by the names of built-in ones, which can be one text with commas."""
    if isinstance(source, pd.DataFrame | os.PathLike):
        return _read_table(source)
    names = [name.strip() for name in source.split(",")] if isinstance(source, str) else list(source)
    if names and set(names) <= set(BUILT_IN):
        return [BUILT_IN[name] for name in dict.fromkeys(names)]
    if isinstance(source, str) and (source == "-" or Path(source).expanduser().exists()):
        return _read_table(source)
    unknown = next((name for name in names if name not in BUILT_IN), "")
    raise PrivlabelError(
        f"{unknown!r} is neither a file nor a built-in condition.{did_you_mean(unknown, BUILT_IN)} "
        f"Give a table, or some of: {', '.join(BUILT_IN)}."
    )


def _read_table(source: TableSource) -> list[Condition]:
    table = read_table(source, Expected({name for names in _COLUMNS.values() for name in names}))
    table = without_named_totals(table, table.require(*_COLUMNS["condition"]))
    columns = {role: table.find(*names) for role, names in _COLUMNS.items()}
    if columns["give_name"] == columns["condition"]:
        columns["give_name"] = None
    warn_of_skipped(table, columns.values(), _COLUMNS)
    parsers = {"temperature": _temperature, "template": _template, "give_image": _flag, "give_name": _flag}
    values = {
        role: table.parse(column, parsers.get(role, lambda text: text or None), np.object_)
        for role, column in columns.items()
        if column
    }
    conditions: dict[str, Condition] = {}
    for row in range(len(table.cells)):
        given = {role: cells[row] for role, cells in values.items() if cells[row] is not None}
        name = given.pop("condition", "")
        if not name or name in conditions:
            raise table.error(row, "the condition has no name, or that of an earlier one. Give each its own.")
        if _NAME in given.get("template", "") and not given.setdefault("give_name", True):
            raise table.error(row, f"the template has {_NAME}, but the name is not to be given. Change one of them.")
        conditions[name] = replace(BUILT_IN.get(name, Condition(name)), **given)
    return list(conditions.values())


def _temperature(text: str) -> float | None:
    if text.casefold() in EMPTY_WORDS:
        return None
    with suppress(ValueError):
        if 0 <= (value := float(text.replace(",", "."))) <= 2:
            return value
    raise ValueError("is not a temperature. Give a number from 0 to 2, or leave it empty.")


def _template(text: str) -> str | None:
    text = re.sub(r"(?i)\{+ *(question|name) *\}+", lambda field: f"{{{field[1].lower()}}}", text)
    if text and _QUESTION not in text:
        raise ValueError(f"has no {_QUESTION}. Write that where the question goes.")
    return text or None


def _flag(text: str) -> bool | None:
    return {PRESENT: True, ABSENT: False}.get(parse_label(text))


def made_up_name(subject: str) -> str:
    """For a synthetic face: the same each time, and unlikely to be anyone's."""
    chance = random.Random(subject)

    def word(syllables: int) -> str:
        sounds = [chance.choice("bdfklmnprstv") + chance.choice("aeiou") for _ in range(syllables)]
        return "".join([*sounds, chance.choice("lnrs")]).capitalize()

    return f"{word(2)} {word(3)}"
