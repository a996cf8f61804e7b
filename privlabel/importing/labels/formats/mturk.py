"""The results of a batch on Amazon Mechanical Turk: a row for each assignment."""

import json
import re
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import pandas as pd

from privlabel.core.messages import log
from privlabel.core.wording import count
from privlabel.importing.labels.candidate import Candidate
from privlabel.importing.labels.image_column import find_image_column
from privlabel.importing.labels.statements import Statements
from privlabel.importing.labels.table_shapes import table_statements
from privlabel.importing.labels.values import is_label

NAME = "a Mechanical Turk batch"
_FORM = "Answer.taskAnswers"


def read(source: Candidate) -> Statements | None:
    if "WorkerId" not in source.titles or not any(title.startswith("Answer.") for title in source.titles):
        return None
    table, setting = source.table, source.setting
    cells = table.cells
    if "AssignmentStatus" in cells and (rejected := cells["AssignmentStatus"] == "Rejected").any():
        log.info("%s: left out %s.", source.name, count(int(rejected.sum()), "rejected assignment"))
        cells = cells[~rejected]
    image = find_image_column(replace(table, cells=cells.filter(regex=r"^Input\.")), setting)
    answers = cells.filter(regex=r"^Answer\.")
    if _FORM in answers:
        forms = [dict(_fields("Answer", json.loads(text)[0])) for text in answers[_FORM]]
        answers = pd.DataFrame(forms, cells.index, dtype="str").fillna("")
    if not setting.columns:
        answers = answers.rename(columns={title: _short(title, answers[title]) for title in answers.columns})
    kept = pd.concat([cells[[image, "WorkerId"]], answers], axis="columns")
    columns = {**setting.columns, "image": [image], "annotator": ["WorkerId"]}
    return table_statements(replace(table, cells=kept), replace(setting, columns=columns))


def _fields(title: str, value: Any) -> Iterator[tuple[str, str]]:
    if isinstance(value, dict):
        for key, inner in value.items():
            yield from _fields(f"{title}.{key}", inner)
    else:
        yield title, json.dumps(value) if isinstance(value, list) else str(value)


def _short(title: str, cells: "pd.Series[str]") -> str:
    """A tick box's column ends in its class, and one of classes in `label`."""
    name = re.sub(r"^Answer\.|\.on$", "", title)
    if all(map(is_label, cells.unique())):
        return name.removesuffix(".label").rpartition(".")[2]
    return name
