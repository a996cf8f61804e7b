"""Statistics that can be undefined, and the notes that say why."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from privlabel.core.ratings.arrays import Floats


def ratio(numerator: Any, denominator: Any) -> Floats:
    """Division in which an undefined result is NaN, never 0 or infinity."""
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.where(denominator != 0, np.true_divide(numerator, denominator), np.nan)


def first_reasons(reasons: Mapping[str, Any]) -> list[str]:
    """For each row, the first reason whose mask is true there, or ''."""
    return list(map(str, np.select(list(reasons.values()), list(reasons), "")))
