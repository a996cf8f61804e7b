"""In how many images each attribute is: by privlabel's score, and apart from that by the models' own answers."""

import numpy as np
import pandas as pd

from privlabel.core.ratings.arrays import ABSENT, PRESENT, is_decided
from privlabel.evaluation.agreement import answered_by_all, majority, unanimous
from privlabel.evaluation.metrics import ranking_qualities
from privlabel.evaluation.ratios import first_reasons, ratio
from privlabel.evaluation.results import SEEN, Results

OWN_LABELS = "your labels"


def seen_table(results: Results) -> pd.DataFrame:
    """Indexed by position in the taxonomy. One with a note has no labels to check its scores by."""
    ratings, score = results.ratings, results.observed_score
    scored, seen = ~np.isnan(score), (score > SEEN).sum(axis=0)
    positives = ((ratings.corrected == PRESENT) & scored).sum(axis=0)
    negatives = ((ratings.corrected == ABSENT) & scored).sum(axis=0)
    reasons = {
        "no labels": positives + negatives == 0,
        "no label of present": positives == 0,
        "no label of absent": negatives == 0,
    }
    # Whoever edits a label has seen its score, which that label would then flatter.
    labelled = is_decided(ratings.corrected) & scored & ~results.edited[results.in_split]
    roc_auc, average_precision = ranking_qualities(ratings.corrected, score, labelled)
    complete = answered_by_all(ratings.answers)
    answers = {
        "answered": complete,
        "all_say_present": unanimous(ratings.answers) == PRESENT,
        "most_say_present": complete & (majority(ratings.answers) == PRESENT),
    }
    table = pd.DataFrame(
        {
            "attribute": ratings.taxonomy.ids,
            "scored": scored.sum(axis=0),
            "seen_by_score": seen,
            "share": ratio(seen, scored.sum(axis=0)),
            "positives": positives,
            "roc_auc": roc_auc,
            "average_precision": average_precision,
            **{
                name: np.where(ratings.answered.any(axis=0), cells.sum(axis=0), np.nan)
                for name, cells in answers.items()
            },
            "note": first_reasons(reasons),
            "calibrated_on": np.where(positives * negatives > 0, OWN_LABELS, results.bases),
        }
    ).astype(dict.fromkeys(answers, "Int64"))
    return table[table["scored"] > 0].sort_values("seen_by_score", ascending=False, kind="stable")
