"""The suspects among many classes, from each image's candidates."""

import numpy as np
import pandas as pd

from privlabel.core.ratings.arrays import Mask, Ratings, positions_in
from privlabel.evaluation.scoring.many_classes import ClassScores, among_candidates
from privlabel.evaluation.suspects import named_suggestions, suspects_table


def class_suspects(ratings: Ratings, scores: ClassScores, chosen: Mask | slice = slice(None)) -> pd.DataFrame:
    """As `suspects_table`. `ratings` are of the `chosen` images of the scores."""
    candidates, ids = scores.candidates[chosen], ratings.taxonomy.ids
    few, none = among_candidates(ratings, candidates), np.broadcast_to(scores.none[chosen][:, None], candidates.shape)
    table = suspects_table(few, scores.score[chosen][:, :-1], scores.p_error[chosen][:, :-1], none)
    images = positions_in(ratings.images, table["image"].cat.categories.to_series())[table["image"].cat.codes]
    own = positions_in(few.taxonomy.ids, table["attribute"].cat.categories.to_series())[table["attribute"].cat.codes]
    # After the candidates comes none of these, and then no suggestion.
    suggestions = np.column_stack([candidates, np.broadcast_to([len(ids), -1], (len(candidates), 2))])
    suggested = suggestions[images, table["suggested"].cat.codes]
    return table.assign(
        attribute=pd.Categorical(ids).take(candidates[images, own]),
        suggested=named_suggestions(suggested, ids),
        paper_rule=np.int8(0),  # It is about labels of absent.
    )
