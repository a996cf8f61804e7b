"""Open Images' tables of image-level labels or of boxes. A class without a row was not looked for."""

from dataclasses import replace

from privlabel.core.messages import log
from privlabel.core.wording import count
from privlabel.importing.labels.box_columns import box_titles
from privlabel.importing.labels.candidate import Candidate
from privlabel.importing.labels.statements import Statements
from privlabel.importing.labels.table_shapes import table_statements

NAME = "Open Images"


def read(source: Candidate) -> Statements | None:
    if not {"ImageID", "LabelName", "Confidence"} <= set(source.titles):
        return None
    cells, setting = source.table.cells, source.setting
    if "Source" in cells and (by_machine := cells["Source"] == "machine").any() and not by_machine.all():
        log.warning("%s: skipped %s that a machine made.", source.name, count(int(by_machine.sum()), "label"))
        cells = cells[~by_machine]
    # Its tables cover millions of images, of which people download a few.
    if (known := cells["ImageID"].astype("str").str.casefold().isin(setting.by_stem)).any() and not known.all():
        log.info("%s: left out %s about other images.", source.name, count(int((~known).sum()), "row"))
        cells = cells[known]
    columns = {"image": ["ImageID"], "attribute": ["LabelName"], "label": ["Confidence"]}
    table = replace(source.table, cells=cells[["ImageID", "LabelName", "Confidence", *box_titles(source.table)]])
    statements = table_statements(table, replace(setting, columns=columns))
    questions = [replace(question, declared=True) for question in statements.questions]
    # Its boxes are for the pixels as they are stored, and it lists rotations apart.
    boxes = None if statements.boxes is None else statements.boxes.assign(as_stored=True)
    return replace(statements, questions=questions, boxes=boxes)
