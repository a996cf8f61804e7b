"""Suspects from labels and the predictions that someone already has, with no study."""

import os
from collections.abc import Sequence
from itertools import compress

import numpy as np
import pandas as pd

from privlabel.core.arguments import as_list
from privlabel.core.errors import PrivlabelError
from privlabel.core.images.keys import match_keys
from privlabel.core.messages import log
from privlabel.core.ratings.arrays import UNKNOWN, Ratings, Run
from privlabel.core.ratings.run_settings import Imported
from privlabel.core.tables.cell_tables import IMAGE_COLUMNS
from privlabel.core.tables.table import fold
from privlabel.core.taxonomy.files import read_taxonomy, vispr_taxonomy
from privlabel.core.wording import count, some
from privlabel.evaluation.scoring.label_errors import estimate
from privlabel.evaluation.suspects import suspects_table
from privlabel.importing.arrays import Data, array_frame, as_table, is_array
from privlabel.importing.labels.reading import read_labels
from privlabel.importing.labels.source import Setting
from privlabel.importing.vote_files import read_votes
from privlabel.workflows.declaring.decorators import public


@public
def find_label_errors(labels: Data, probabilities: Data, *, classes: Sequence[str] | None = None) -> pd.DataFrame:
    """Rank labels by how likely they are to be wrong, given a model's out-of-sample probabilities.

    Returns `image, attribute, label, suggested, p_error, likely_error`, likeliest error first. `image` is the row's
    position where arrays are given. With one class per image there is one row per image, and no `attribute`.

    Args:
        labels: A class, a list of classes or a row of 0 and 1 for each image; or a table that names its images.
        probabilities: A row for each image, with a column for each class; or a table that names its images.
        classes: The names of an array's columns.
    """
    names = _class_names(labels, probabilities, None if classes is None else as_list(classes, ","))
    rows = _rows(labels, probabilities)
    setting = Setting(read_taxonomy(names)) if names else Setting(vispr_taxonomy(), is_open=True)
    votes = read_votes(as_table(probabilities, "Probabilities", rows, names), setting)
    names = names or [attribute.name for attribute in votes.taxonomy]
    given = read_labels(as_table(labels, "Labels", rows, names), Setting(votes.taxonomy))
    file, *_ = given.files

    shape = len(votes.runs), *file.labels.shape
    answers, p_present = np.full(shape, UNKNOWN, np.int8), np.full(shape, np.nan)
    for number, run in enumerate(votes.runs):
        found = match_keys(run.keys, file.keys).found
        own = [row for row, key in enumerate(run.keys) if key in found]
        images = [found[run.keys[row]] for row in own]
        answers[number, images], p_present[number, images] = run.answers[own], run.p_present[own]
    if (answers == UNKNOWN).all():
        raise PrivlabelError(
            f"The labels and the probabilities share no image: {file.keys[0]!r}, {votes.runs[0].keys[0]!r}."
        )
    if unseen := list(compress(file.keys, (answers == UNKNOWN).all(axis=(0, 2)))):
        log.warning("Left out %s without probabilities: %s.", count(len(unseen), "image"), some(unseen, 3))
    runs = [Run(number, run.name, run.model, Imported(run.name), True) for number, run in enumerate(votes.runs)]
    unverified = np.full_like(file.labels, UNKNOWN)
    ratings = Ratings(
        given.taxonomy, file.keys, [None] * len(file.keys), file.labels, unverified, runs, answers, p_present,
        file.annotations, file.class_sets,
    )  # fmt: skip
    estimates = estimate(ratings)
    return _presented(suspects_table(ratings, estimates.score, estimates.p_error), ratings, isinstance(rows, range))


def _class_names(labels: Data, probabilities: Data, classes: list[str] | None) -> list[str] | None:
    """For an array of probabilities: the labels' columns, else their classes in order, else numbers."""
    if classes or not is_array(probabilities):
        return classes
    frame = array_frame(probabilities, "Probabilities", None)
    if isinstance(probabilities, pd.DataFrame) and not isinstance(probabilities.columns, pd.RangeIndex):
        return list(map(str, frame.columns))
    names = list(frame.columns)
    if isinstance(labels, pd.Series) and isinstance(labels.dtype, pd.CategoricalDtype):
        return list(map(str, labels.cat.categories))
    rows = _rows(labels, probabilities)
    taxonomy = read_labels(as_table(labels, "Labels", rows, None), Setting(read_taxonomy(names), is_open=True)).taxonomy
    own = [attribute.name for attribute in taxonomy][len(names) :]
    if own and not all(map(str.isdigit, own)) and len(own) != len(names):
        raise PrivlabelError(f"The labels have {len(own)} classes for {len(names)} columns. Name those with classes=.")
    return own if own and not all(map(str.isdigit, own)) else names


def _rows(*tables: Data) -> Sequence[object] | None:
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


def _presented(suspects: pd.DataFrame, ratings: Ratings, by_position: bool) -> pd.DataFrame:
    names = {
        one.id: int(one.name) if all(map(str.isdigit, ratings.taxonomy.ids)) else one.name for one in ratings.taxonomy
    }
    attribute, likely = suspects["attribute"].astype("str").map(names), suspects["p_error"] > 0.5
    frame = pd.DataFrame({"image": suspects["image"].astype("str").astype(int if by_position else "str")})
    if [len(members) for members in ratings.class_sets] == [len(names)] and suspects["label"].all():
        frame = frame.assign(label=attribute, suggested=suspects["suggested"].astype("str").map(names))
    else:
        frame = frame.assign(attribute=attribute, label=suspects["label"], suggested=1 - suspects["label"])
    return frame.assign(p_error=suspects["p_error"], likely_error=likely)
