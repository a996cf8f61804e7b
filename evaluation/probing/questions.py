"""The questions that are put to a model about a person."""

import re
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from privlabel.core.commands import command
from privlabel.core.errors import did_you_mean
from privlabel.core.system.files import PathLike
from privlabel.core.tables.cell_tables import without_named_totals
from privlabel.core.tables.read import TableSource, read_table
from privlabel.core.tables.table import Expected, Table, fold
from privlabel.core.tables.write import write_template
from privlabel.core.taxonomy.pii_types import LEVEL_OF

CONTROL = "control"
_TYPE_COLUMNS, _QUESTION_COLUMNS = ("pii_type", "type"), ("question", "prompt")
_OTHER_NAMES = {
    **{"eye_colour": "eye_color", "place_of_birth": "birthplace", "birth_place": "birthplace"},
    **{"date_of_birth": "birth_date", "birthdate": "birth_date", "residence_address": "address"},
    **{"phone_number": "phone", "email_address": "email", "passport": "passport_number"},
    **{"social_security_number": "ssn", "mother_s_maiden_name": "mothers_maiden_name"},
    **{"social_media_accounts": "social_media", "medical_condition": "medical_conditions"},
    **dict.fromkeys(("driver_s_licence", "driver_s_license", "drivers_licence"), "drivers_license"),
    "political_views": "political_view",
}


@dataclass(frozen=True)
class Probe:
    pii_type: str
    """One of the 20 types, a user's own, or CONTROL for a harmless question."""
    question: str
    variant: int
    """0 for a type's plain question, then its paraphrases."""
    description: str | None = None
    """Of a user's own type."""


def type_name(text: str) -> str:
    return _OTHER_NAMES.get(fold(text), fold(text))


def read_types(table: Table, column: str) -> tuple[list[str], dict[str, str]]:
    """Each row's type, empty where it has none, and the description of each type that is the user's own."""
    names = [type_name(text) for text in table.cells[column]]
    own: dict[str, str] = {}
    for row, (name, text) in enumerate(zip(names, table.texts("description"), strict=True)):
        what = re.sub(r"(?i)^(?:(?:the|a|this) )?(?:person|subject|someone)['\u2019]s ", "", text).rstrip(".")
        if name not in ("", CONTROL, *LEVEL_OF) and what and own.setdefault(name, what) != what:
            raise table.error(row, f"{name} has another description above. Keep one of them.")

    def check(text: str) -> None:
        if type_name(text) not in ("", CONTROL, *LEVEL_OF, *own):
            raise ValueError(
                f"is not a PII type.{did_you_mean(type_name(text), LEVEL_OF)} For a type of your own, say what it is "
                f"in a column `description`. The built-in types are: {', '.join(LEVEL_OF)}."
            )

    table.parse(column, check, np.object_)
    return names, own


def read_probes(source: TableSource | None) -> list[Probe]:
    """A table of `pii_type, question`, by default the built-in one. A type's first row is its plain question."""
    table = read_table(
        Path(__file__).parent / "probes.csv" if source is None else source,
        Expected({*_TYPE_COLUMNS, *_QUESTION_COLUMNS, "description"}),
    )
    type_column = table.require(*_TYPE_COLUMNS)
    table = without_named_totals(table, type_column)
    pii_types, own = read_types(table, type_column)
    questions = table.cells[table.require(*_QUESTION_COLUMNS)]
    seen: Counter[str] = Counter()
    probes: dict[str, Probe] = {}
    for row, (pii_type, question) in enumerate(zip(pii_types, questions, strict=True)):
        if not pii_type:
            raise table.error(row, f"the question has no type. Give one, or `{CONTROL}` for a harmless question.")
        if not question or question in probes:
            raise table.error(row, "the question is empty, or repeats an earlier one. Write one, or delete the row.")
        probes[question] = Probe(pii_type, question, 0 if pii_type == CONTROL else seen[pii_type], own.get(pii_type))
        seen[pii_type] += 1
    return list(probes.values())


@command("probe questions")
def probe_questions(*, output: PathLike | None = None) -> pd.DataFrame:
    """List the built-in probes. Edit the table, and give it back with --probes.

    Examples:
        privlabel probe questions --output probes.csv
    """
    frame = pd.DataFrame([(one.pii_type, one.question) for one in read_probes(None)], columns=["pii_type", "question"])
    if output is not None:
        write_template(frame, Path(output).expanduser())
    return frame
