"""What annotators' dissent and reviewers' verdicts make of the doubt that the models cast on a label."""

import numpy as np

from privlabel.core.ratings.arrays import PRESENT, Floats, Mask, Ratings, is_decided
from privlabel.core.taxonomy.one_class import ClassSets
from privlabel.evaluation.dissent import weigh_dissent
from privlabel.evaluation.scoring.exclusive_classes import among_remaining_classes


def settle_doubt(
    ratings: Ratings, by_models: Floats, none: Floats, classes: ClassSets, seen: Mask
) -> tuple[Floats, Floats, Floats]:
    """The `doubt`, `p_error` and `none` of `CellScores`. It may write to the arrays. A model has `seen` those cells."""
    doubt = weigh_dissent(ratings.as_imported(), by_models)
    for number, members in enumerate(classes if ratings.annotations else ()):
        marked = ratings.labels[:, members] == PRESENT
        doubt[:, members], none[:, number] = _with_none(
            marked, by_models[:, members], doubt[:, members], none[:, number]
        )
    # A label that two people have settled is not in doubt.
    p_error = np.where(is_decided(ratings.verified), 0, doubt)
    for number, members in enumerate(classes):
        p_error[:, members], none[:, number] = among_remaining_classes(ratings, p_error, none[:, number], members)
    p_error[~(is_decided(ratings.corrected) & seen)] = np.nan
    doubt[~(is_decided(ratings.labels) & seen)] = np.nan
    return doubt, p_error, none


def _with_none(marked: Mask, before: Floats, after: Floats, none: Floats) -> tuple[Floats, Floats]:
    """Dissent shares all doubt about an image's class out among the others. None of them keeps its share of it."""
    is_single = marked.sum(axis=1) == 1
    wrong_before, wrong = (np.nan_to_num(doubt).sum(axis=1, where=marked) for doubt in (before, after))
    share = np.where(is_single, none / wrong_before.clip(1e-12), 0).clip(max=1)
    rivals = np.nan_to_num(after).sum(axis=1, where=~marked).clip(1e-12)
    scale = np.where(is_single, wrong * (1 - share) / rivals, 1)
    return np.where(marked, after, after * scale[:, None]), np.where(is_single, wrong * share, none)
