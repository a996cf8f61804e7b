"""Tables of labels, in any of their shapes."""

import re
from dataclasses import replace

import numpy as np
import pandas as pd

from privlabel.core.errors import PrivlabelError
from privlabel.core.messages import log
from privlabel.core.ratings.arrays import ABSENT, PRESENT, UNKNOWN, Mask, Positions
from privlabel.core.tables.cell_tables import check_split_name, first_of_each_cell, read_keys
from privlabel.core.tables.table import Table, fold, is_row_counter
from privlabel.core.taxonomy.one_class import FEW_WITH_TWO_CLASSES
from privlabel.core.wording import count, quoted, some
from privlabel.importing.labels.box_columns import box_titles, size_titles, table_boxes
from privlabel.importing.labels.candidate import Setting
from privlabel.importing.labels.columns import Columns, Roles, with_named_partition
from privlabel.importing.labels.image_column import (
    find_image_column,
    image_key,
    in_their_splits,
    named_columns,
    without_totals,
)
from privlabel.importing.labels.statements import (
    NOT_LABELLED,
    UNANSWERED,
    AnswerForm,
    NotLabelsError,
    Question,
    Statements,
    cells_question,
    choice_question,
    is_none_of_these,
    none_words,
    number_people,
)
from privlabel.importing.labels.values import is_label, label_matrix, listed_classes


def table_statements(table: Table, setting: Setting) -> Statements:
    key = find_image_column(table, setting)
    table, skipped = without_totals(table, key, setting)
    columns = Columns(table := with_named_partition(table, key), key, setting)
    roles = columns.roles()
    _warn_of_skipped(columns, roles)
    unlabelled = table.cells.index[columns.unlabelled_rows(roles)]
    if roles.split:
        table = in_their_splits(table, key, roles.split, setting)
    if roles.by_annotator:
        skipped[NOT_LABELLED] = list(table.cells[key][(table.cells[roles.by_annotator] == "").all(axis="columns")])
        table, roles = _row_per_annotator(table, roles)
    keys, row_keys = read_keys(table, key, image_key)
    annotators, row_annotators = _annotators(table, roles.annotator)
    boxes = None
    if roles.attribute and roles.value:
        question = _long(table, roles.attribute, roles.value, row_keys, setting)
        if box_titles(table):
            marks = zip(question.chosen.tolist(), question.values.tolist(), strict=True)
            boxes = table_boxes(table, [[question.classes[at]] * (value == PRESENT) for at, value in marks], "")
    elif roles.wide:
        titles = [re.sub(r"^\(unnamed (\d+)\)$", r"column \1", title) for title in roles.wide]
        question = cells_question("", titles, values := label_matrix(table, roles.wide, setting))
        if len(titles) == 1 and len(box_titles(table)) > 1:
            boxes = table_boxes(table, [titles * (value == PRESENT) for value in values[:, 0].tolist()], "")
    else:
        units = row_keys if row_annotators is None else row_keys * len(annotators) + row_annotators
        question, boxes = _choices(table, roles, units, setting)
        if boxes is not None and roles.choice == ["Finding Label"]:  # ChestX-ray14 has boxes for only some findings.
            question = replace(question, answered=question.answered[:0])
    credits = table.cells[roles.credit].unique() if roles.credit else []
    return Statements(
        table.name,
        keys,
        row_keys,
        table.cells.index.to_numpy(),
        [_without_absences(question, table.cells.index.isin(unlabelled))],
        annotators,
        row_annotators,
        splits=_splits(table, roles.split, keys, row_keys) if roles.split else {},
        credit=some([text[:200] for text in credits if text], 3),
        is_long=bool(roles.attribute),
        is_table=True,
        skipped_rows=skipped,
    ).with_boxes(boxes)


def _without_absences(question: Question, unlabelled: Mask) -> Question:
    """The zeros of a row that nobody has labelled say nothing, unless it has a class after all."""
    if not unlabelled.any():
        return question
    is_kept = ~unlabelled | np.isin(np.arange(len(unlabelled)), question.rows[question.values == PRESENT])
    entries, answered = is_kept[question.rows], question.answered[is_kept[question.answered]]
    rows, chosen, values = question.rows[entries], question.chosen[entries], question.values[entries]
    return replace(question, rows=rows, chosen=chosen, values=values, answered=answered)


def _warn_of_skipped(columns: Columns, roles: Roles) -> None:
    table, taxonomy = columns.table, columns.setting.taxonomy
    of_boxes = [*titles, *size_titles(table)] if len(roles.wide) < 2 and (titles := box_titles(table)) else []
    skipped = [
        one
        for one in table.columns
        if one not in {columns.key, *roles.used, *of_boxes} and not is_row_counter(table, one)
    ]
    if roles.wide and not columns.setting.is_open:
        for column in list(filter(columns.holds_labels, skipped)):
            log.warning(
                "%s: skipped the column %r, which is not an attribute.%s", table.name, column, taxonomy.hint(column)
            )
            skipped.remove(column)
    if skipped and not (columns.setting.corrects and {"p_error", "why"} <= set(skipped)):  # As `suspects` has.
        log.warning(
            "%s: skipped the %s %s. To read labels from one, add --column label=NAME.",
            table.name,
            "columns" if skipped[1:] else "column",
            some(list(map(repr, skipped)), 12),
        )


def _row_per_annotator(table: Table, roles: Roles) -> tuple[Table, Roles]:
    kept = [column for column in table.columns if column not in roles.by_annotator]
    cells = table.cells.astype("str").melt(kept, roles.by_annotator, "(annotator)", "(label)", ignore_index=False)
    cells = cells[cells["(label)"] != ""]
    roles = replace(roles, by_annotator=[], annotator="(annotator)")
    if all(is_label(text) and not text.isdigit() for text in cells["(label)"].unique()):
        return replace(table, cells=cells.rename(columns={"(label)": "label"})), replace(roles, wide=["label"])
    return replace(table, cells=cells), replace(roles, choice=["(label)"])


def _annotators(table: Table, column: str | None) -> tuple[list[str], Positions | None]:
    if column is None:
        return [], None
    codes, names = number_people(table.cells[column])
    return names, codes if any(names) else None


def _long(table: Table, attribute: str, value: str, row_keys: Positions, setting: Setting) -> Question:
    chosen, classes = pd.factorize(table.cells[attribute])
    if "" in classes:
        raise table.error(int(np.argmax(chosen == classes.get_loc(""))), f"{attribute!r} is empty. Name the attribute.")
    texts = table.cells[value]
    named = _classes_in_place_of_labels(texts, setting) if setting.corrects else []
    instead = np.flatnonzero(texts.isin(named))
    if named:
        table = replace(table, cells=table.cells.assign(**{value: texts.astype("str").mask(texts.isin(named), "1")}))
    values, names = label_matrix(table, [value], setting)[:, 0], list(classes)
    none_rows: dict[int, str] = {}
    for name in named:
        rows = instead[texts.iloc[instead] == name]
        if is_none_of_these(name, setting.taxonomy):
            none_rows |= {row: names[chosen[row]] for row in rows.tolist()}
            values[rows] = UNKNOWN
        else:
            # An export has a row for that class too, which still says that it is absent.
            spellings = [
                at for at, own in enumerate(names) if setting.taxonomy.find(own) == setting.taxonomy.find(name)
            ]
            values[np.isin(chosen, spellings) & np.isin(row_keys, row_keys[rows]) & (values == ABSENT)] = UNKNOWN
            chosen[rows] = len(names)
            names.append(name)
    return Question("", "cells", names, np.arange(len(values)), chosen, values, np.empty(0, np.intp), False, none_rows)


def _classes_in_place_of_labels(texts: "pd.Series[str]", setting: Setting) -> list[str]:
    """A correction may name the right class in the row of the wrong one, as `suggested` does among the suspects."""
    taxonomy, are_all_classes = setting.taxonomy, fold(str(texts.name)) == "suggested"
    candidates = (text for text in texts.unique() if text and (are_all_classes or not is_label(text)))
    return [text for text in candidates if is_none_of_these(text, taxonomy) or taxonomy.find(text) is not None]


def _choices(table: Table, roles: Roles, units: Positions, setting: Setting) -> tuple[Question, pd.DataFrame | None]:
    """With any boxes. `units` is (rows,), and equal for the rows of one image and one annotator."""
    column, taxonomy = roles.choice[0], setting.taxonomy
    told_several = bool(named_columns(table, setting, "labels"))
    is_plural = told_several or bool(re.search(r"(label|tag|attribute|id|classe|categorie|finding)s$", fold(column)))
    several = is_plural and not named_columns(table, setting, "label")
    declared = table.classes.get(column, [])
    codes, answers = _answers(table, roles, setting, False if declared else several or None)
    is_list = several or any(len(answer) != 1 for answer in answers if answer is not None)
    kind: AnswerForm = "list" if is_list else "class"
    if roles.has_boxes or told_several or (not several and _has_row_per_label(table, column, units, codes, answers)):
        kind = "boxes"

    boxes = table_boxes(table, [answers[code] or () for code in codes.tolist()], column)

    nothing = none_words({name for answer in answers for name in answer or ()}, taxonomy)
    blank = np.isin(codes, [code for code, answer in enumerate(answers) if answer is None])
    is_empty = np.isin(codes, [code for code, answer in enumerate(answers) if not any(answer or ())])
    # A file that has its own way to say "nothing here" means something else by an empty cell.
    has_own_way = any(answer is not None and set(answer) <= nothing for answer in answers)
    are_lists = any(text[:1] == "[" for text in table.cells[column].unique())
    unknown = blank if kind == "class" or declared or has_own_way or are_lists else blank & (table.cells[column] != "")
    if not setting.corrects and (roles.split or declared):  # A test split's labels are often held back.
        splits = table.cells[roles.split].to_numpy() if roles.split else np.zeros(len(codes))
        unknown = unknown | pd.Series(is_empty).groupby(splits).transform("all").to_numpy()
    elif setting.is_found and blank.all():  # As a competition's test.csv, which is there to be filled in.
        raise NotLabelsError(f"{table.name} has no labels: every cell is empty. For no class, write none.")
    if absent := int((blank & ~unknown).sum()):
        log.warning("%s: read %s without a label as all absent.", table.name, count(absent, "row"))
    codes = np.where(unknown, UNANSWERED, codes)
    named = [set(answer or ()) for answer in answers]
    if clashes := [code for code, own in enumerate(named) if own & nothing and own - nothing]:
        rows = table.cells.index[np.isin(codes, clashes)].astype("str").tolist()
        log.warning("%s: ignored %s beside other labels, in row %s.", table.name, some(sorted(nothing)), some(rows))
    return choice_question(column, kind, codes, [answer or () for answer in answers], taxonomy, declared), boxes


def _answers(
    table: Table, roles: Roles, setting: Setting, several: bool | None
) -> tuple[Positions, list[list[str] | None]]:
    """Each row's position among the distinct answers, and those."""
    if len(columns := roles.choice) > 1:
        codes, rows = pd.factorize(pd.MultiIndex.from_frame(table.cells[columns].astype("str")))
        return codes, [[name for name in row if name] or None for row in rows]
    codes, texts = pd.factorize(table.cells[columns[0]])
    try:
        return codes, listed_classes(list(texts), setting.taxonomy, several=several, of_boxes=roles.has_boxes)
    except ValueError:
        table.parse(columns[0], lambda text: bool(listed_classes([text], setting.taxonomy, several=several)), np.bool_)
        raise


def _has_row_per_label(
    table: Table, column: str, units: Positions, codes: Positions, answers: list[list[str] | None]
) -> bool:
    if any(len(answer or ()) > 1 for answer in answers):
        return False
    rows = pd.Series(codes).groupby(units).agg(["size", "nunique"])
    with_several = int((rows["nunique"] > 1).sum())
    if with_several and rows["size"].min() > 1 and (rows["size"] > rows["nunique"]).mean() > 1 / 3:
        raise PrivlabelError(
            f"{table.name} has several rows for each image, which could be its objects or the answers of several "
            f"people. Add --column labels={quoted(column)} for the first, or --column annotator=NAME for the second."
        )
    if is_listed := with_several > max(1, FEW_WITH_TWO_CLASSES * len(rows)):
        log.info("%s: an image has all the classes that its rows name.", table.name)
    return is_listed


def _splits(table: Table, column: str, keys: list[str], row_keys: Positions) -> dict[str, str]:
    names = table.parse(
        column, lambda text: "" if fold(text) in ("", "unassigned") else check_split_name(text), np.object_
    )
    rows = np.flatnonzero(names != "")

    def describe(entry: int) -> str:
        return f"the split of {keys[row_keys[rows[entry]]]!r}"

    kept = first_of_each_cell(table, rows, row_keys[rows].astype(np.int64), [names[rows]], describe)
    return {keys[row_keys[row]]: str(names[row]) for row in rows[kept]}
