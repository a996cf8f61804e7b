"""Suspects from labels and the predictions that someone already has, with no study."""

from collections.abc import Sequence
from typing import Any

import pandas as pd

from privlabel.core.commands import public
from privlabel.core.ratings.arrays import Ratings
from privlabel.core.taxonomy.one_class import NONE_OF_THESE
from privlabel.evaluation.column_order import check_column_order
from privlabel.evaluation.scoring.cell_scores import score_cells
from privlabel.evaluation.suspects import suspects_table
from privlabel.importing.array_tables import Data, is_array
from privlabel.importing.predictions import read_predictions


@public
def find_label_errors(labels: Data, probabilities: Data, *, classes: Sequence[Any] | None = None) -> pd.DataFrame:
    """Rank labels by how likely they are to be wrong, given a model's out-of-sample probabilities.

    Returns `image, attribute, label, suggested, p_error, likely_error`, likeliest error first. `image` is the row's
    position where arrays are given. With one class per image there is one row per image, and no `attribute`.

    Args:
        labels: A class, a list of classes or a row of 0 and 1 for each image; or a table that names its images.
        probabilities: A row for each image, with a column for each class; or a table that names its images.
        classes: The names of an array's columns; by default the labels' own values in sorted order.
    """
    ratings, names = read_predictions(labels, probabilities, classes)
    check_column_order(ratings, list(map(repr, names)), may_refuse=True)
    cell_scores = score_cells(ratings)
    suspects = suspects_table(ratings, cell_scores.score, cell_scores.p_error, cell_scores.none_by_attribute)
    return _in_the_callers_terms(suspects, ratings, names, by_position=is_array(labels) and is_array(probabilities))


def _in_the_callers_terms(
    suspects: pd.DataFrame, ratings: Ratings, classes: Sequence[Any], *, by_position: bool
) -> pd.DataFrame:
    names = dict(zip(ratings.taxonomy.ids, classes, strict=True)) | {NONE_OF_THESE: NONE_OF_THESE}
    attribute = suspects["attribute"].astype("str").map(names)
    frame = pd.DataFrame({"image": suspects["image"].astype("str").astype(int if by_position else "str")})
    has_one_class = [len(members) for members in ratings.class_sets] == [len(classes)]
    if has_one_class and suspects["label"].all():
        frame = frame.assign(label=attribute, suggested=suspects["suggested"].astype("str").map(names))
    else:
        frame = frame.assign(attribute=attribute, label=suspects["label"], suggested=1 - suspects["label"])
    return frame.assign(p_error=suspects["p_error"], likely_error=suspects["p_error"] > 0.5)
