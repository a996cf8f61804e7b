"""Labels and a model's probabilities as ratings, with no study."""

import os
from collections.abc import Sequence
from itertools import compress
from typing import Any

import numpy as np
import pandas as pd

from privlabel.core.arguments import as_list
from privlabel.core.errors import PrivlabelError
from privlabel.core.images.keys import match_keys
from privlabel.core.messages import log
from privlabel.core.ratings.arrays import ABSENT, NONE, PRESENT, UNKNOWN, UNSAID, Ratings, Run
from privlabel.core.ratings.grid import Grid
from privlabel.core.ratings.run_settings import Imported
from privlabel.core.tables.cell_tables import IMAGE_COLUMNS, read_keys
from privlabel.core.tables.limits import check_grid
from privlabel.core.tables.read import read_table
from privlabel.core.tables.table import fold
from privlabel.core.taxonomy.taxonomy_tables import read_taxonomy, vispr_taxonomy
from privlabel.core.wording import count, some
from privlabel.importing.array_classes import by_column_numbers, read_given_labels, stand_ins
from privlabel.importing.array_tables import Data, array_frame, as_table, is_array, plain_rows
from privlabel.importing.labels.candidate import Setting
from privlabel.importing.labels.image_column import image_key
from privlabel.importing.storing import matched_rows
from privlabel.importing.vote_files import ImportedRun, Votes, read_votes


def read_predictions(labels: Data, probabilities: Data, classes: Sequence[Any] | None) -> tuple[Ratings, list[Any]]:
    """With what the caller calls each attribute."""
    if getattr(probabilities, "ndim", 0) == 2 and not isinstance(probabilities, np.ndarray | pd.DataFrame):
        probabilities = np.array(plain_rows(probabilities))  # A tensor becomes Python's numbers only once.
    texts = [] if classes is None else as_list(classes, ",")
    given = texts if classes is None or isinstance(classes, str) else plain_rows(classes)
    if numbered := by_column_numbers(labels, probabilities, given):
        labels, probabilities, names = numbered
        return _read_tables(labels, probabilities, stand_ins(len(names))), names
    ratings = _read_tables(labels, probabilities, texts)
    is_numbered = all(map(str.isdigit, ratings.taxonomy.ids))
    return ratings, [int(one.name) if is_numbered else one.name for one in ratings.taxonomy]


def _read_tables(labels: Data, probabilities: Data, names: list[str]) -> Ratings:
    rows = _row_names(labels, probabilities)
    if not names and is_array(probabilities):
        names = _column_names(labels, probabilities, rows)
    setting = Setting(read_taxonomy(names)) if names else Setting(vispr_taxonomy(), is_open=True)
    table = as_table(probabilities, "Probabilities", rows, names or None)
    votes = _plain_votes(table, setting) or read_votes(table, setting)
    names = names or [attribute.name for attribute in votes.taxonomy]
    given = read_given_labels(labels, rows, names, Setting(votes.taxonomy))
    file = given.files[0]

    check_grid(*file.labels.shape)
    shape = len(votes.runs), *file.labels.shape
    answers, p_present = np.full(shape, UNKNOWN, np.int8), np.full(shape, np.nan)
    for number, run in enumerate(votes.runs):
        own, images = matched_rows(run.keys, match_keys(run.keys, file.keys).found)
        answers[number, images], p_present[number, images] = run.answers[own], run.p_present[own]
    unseen = list(compress(file.keys, (answers == UNKNOWN).all(axis=(0, 2))))
    if len(unseen) == len(file.keys):
        raise PrivlabelError(
            f"The labels and the probabilities share no image: {file.keys[0]!r}, {votes.runs[0].keys[0]!r}."
        )
    if unseen:
        log.warning("Left out %s without probabilities: %s.", count(len(unseen), "image"), some(unseen, 3))
    runs = [Run(number, run.name, run.model, Imported(run.name), True) for number, run in enumerate(votes.runs)]
    unverified = Grid.full(file.labels.shape, UNSAID)
    return Ratings(
        given.taxonomy, file.keys, [None] * len(file.keys), file.labels, unverified, runs, answers, p_present,
        file.annotations, file.class_sets,
    )  # fmt: skip


def _plain_votes(table: Any, setting: Setting) -> Votes | None:
    """Of a frame that has only each image's name, and a probability or NaN for each class in its order.

    The reader of tables would turn millions of numbers into text and back. It gets any other, and names its faults.
    """
    if not isinstance(table, pd.DataFrame) or setting.is_open:
        return None
    frame = table.set_index("image") if "image" in table else table
    is_numeric = all(isinstance(kind, np.dtype) and kind.kind in "fiu" for kind in frame.dtypes)
    if not is_numeric or is_array(frame) or list(frame.columns) != [one.name for one in setting.taxonomy]:
        return None
    check_grid(*frame.shape)
    keys, _ = read_keys(read_table(frame.index.to_frame(False, "image"), setting.expected), "image", image_key)
    p_present = frame.to_numpy(np.float64)
    if len(keys) != len(frame) or (p_present < 0).any() or (p_present > 1).any():
        return None
    answers = np.where(p_present > 0.5, np.int8(PRESENT), np.int8(ABSENT))
    answers[np.isnan(p_present)] = NONE
    return Votes(setting.taxonomy, [ImportedRun("model", "model", keys, answers, p_present)])


def _column_names(labels: Data, probabilities: Data, rows: Sequence[object] | None) -> list[str]:
    """For an array of probabilities: its own, else the labels' columns or their classes in order, else numbers."""
    names = list(map(str, array_frame(probabilities, "Probabilities", None).columns))
    if isinstance(probabilities, pd.DataFrame) and not isinstance(probabilities.columns, pd.RangeIndex):
        return names
    numbered = Setting(read_taxonomy(names), is_open=True)
    taxonomy = read_given_labels(labels, rows, None, numbered).taxonomy
    added = [attribute.name for attribute in taxonomy][len(names) :]
    if all(map(str.isdigit, added)):
        return names
    if len(added) != len(names):
        raise PrivlabelError(
            f"The labels have {len(added)} classes for {len(names)} columns. Name those with classes=."
        )
    return added


def _row_names(*tables: Data) -> Sequence[object] | None:
    """What names the rows of an array: the other table's index, else their positions."""
    if not any(map(is_array, tables)):
        return None
    for table in tables:
        if isinstance(table, pd.DataFrame | pd.Series) and not is_array(table):
            titles = [title for title in getattr(table, "columns", ()) if fold(str(title)) in IMAGE_COLUMNS]
            return list(table[titles[0]] if titles else table.index)
        if isinstance(table, str | os.PathLike):
            raise PrivlabelError("An array cannot be matched to a file's rows. Give a DataFrame indexed by image.")
    return range(len(array_frame(next(filter(is_array, tables)), "The arrays", None)))
