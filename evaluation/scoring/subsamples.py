"""Which images and cases a fit sees, where there are more than it needs. Each then stands for several.

The chances follow from the labels that the fit may see, and the draws from the images' names.
"""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from privlabel.core.blockwise import in_blocks
from privlabel.core.ratings.arrays import Floats, Mask, Positions

_CASES_OF_A_RARE_LABEL = 200
_ALL_CASES_UP_TO, _CASES_OF_A_LABEL = 5000, 4000


def draws_of(images: Sequence[str]) -> Floats:
    """(2, images): uniform from 0 to 1. One is for `image_chances`, and one for `case_chances`."""
    hashes = pd.util.hash_array(np.array(images, object), categorize=False)
    return np.array([hashes >> np.uint64(32), hashes & np.uint64(2**32 - 1)]) / 2**32


def image_chances(present: Mask, absent: Mask, kinds: Positions, size: int) -> Floats:
    """(images,), from the labels, (images, attributes). It takes `size` images of each kind, and more of rare labels.

    Images without a label get no chance.
    """
    labelled = np.asarray((present | absent).any(axis=1))
    chances = labelled * size / np.bincount(kinds, labelled).clip(1)[kinds]
    wanted = min(_CASES_OF_A_RARE_LABEL, 2 * size / present.shape[1])
    for marks in (present, absent):
        chances = np.maximum(chances, _highest_of(marks, wanted / marks.sum(axis=0).clip(1)))
    return np.asarray(chances.clip(max=1))


def _highest_of(marks: Mask, values: Floats) -> Floats:
    return in_blocks(len(marks), lambda rows: (marks[rows] * values).max(axis=1))


def case_chances(marked: Mask, probabilities: Floats) -> Floats:
    """(cases,), from their labels and what is believed so far. The labels that are as expected teach little.

    See Fithian and Hastie, "Local case-control sampling", 2014.
    """
    if len(marked) <= _ALL_CASES_UP_TO:
        return np.ones(len(marked))
    chances, surprises = np.empty(len(marked)), np.abs(marked - probabilities) + 1e-6
    for cases in (marked, ~marked):
        own = surprises[cases]
        chances[cases] = _CASES_OF_A_LABEL * (1 / max(1, len(own)) + own / own.sum()) / 2
        chances[cases] = 1 if len(own) <= _CASES_OF_A_LABEL else chances[cases]
    return chances.clip(max=1)
