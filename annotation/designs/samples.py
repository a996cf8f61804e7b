"""Which of a review's verdicts may stand for other cases. `draws` is the table of that name.

Being drawn is random, but being settled is not: a ranked queue or a maintainer may have taken the clear cases, and
the hard ones end as unsure. So an unsettled case stays in its sample, with a verdict that could be either.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from privlabel.annotation.draws import Standing
from privlabel.core.ratings.arrays import Floats, Mask
from privlabel.evaluation.intervals import TAIL
from privlabel.study.stored_verdicts import SETTLED, Verdict

MAX_UNSETTLED = 0.2
"""With a larger share of the cases unsettled, the settled ones do not speak for them."""


@dataclass(frozen=True)
class Sample:
    cases: pd.DataFrame
    tail: float = TAIL


def is_settled(cases: pd.DataFrame) -> Mask:
    """A verdict lapses with the picture that it was about."""
    return (cases["verdict"].isin(SETTLED) & (cases["state"] != Standing.OUTDATED)).to_numpy()


def is_waiting(cases: pd.DataFrame) -> Mask:
    """Where an answer can still be expected."""
    return ((cases["verdict"] == Verdict.PENDING) & (cases["state"] == Standing.CURRENT)).to_numpy()


def choose_sample(draws: pd.DataFrame) -> Sample:
    """Of the samples for one question, the largest that is answered, else the largest. A tie goes to the latest.

    Pooling would count common cases twice. The one with the most verdicts would be the one that is most like a
    ranked queue.
    """
    samples = [cases for _, cases in draws.groupby("selection")]
    answered = [not is_waiting(cases).any() for cases in samples]
    chosen = max(range(len(samples)), key=lambda index: (answered[index], len(samples[index]), index))
    # Among many, one may be answered only because it happened to draw the clear cases. Bonferroni allows for that.
    passed_over = answered[:chosen].count(False) if answered[chosen] else 0
    return Sample(samples[chosen], TAIL / (1 + passed_over))


def supports_estimate(cases: pd.DataFrame, weights: Floats | None = None) -> bool:
    """Whether the settled cases give a single figure. Otherwise there are only bounds."""
    unsettled = np.average(~is_settled(cases), weights=weights)
    return not is_waiting(cases).any() and bool(round(unsettled, 9) <= MAX_UNSETTLED)


def unsettled_note(cases: pd.DataFrame, *, estimated: bool) -> str:
    """It also says what the cases could not be drawn from."""
    notes = []
    if (unsettled := int((~is_settled(cases)).sum())) == len(cases):
        notes.append("no verdict yet")
    elif unsettled:
        consequence = "which the bounds allow for" if estimated else "so only bounds"
        notes.append(f"{unsettled:,} of {len(cases):,} drawn but unsettled, {consequence}")
    if left_out := cases["left_out"].iloc[cases["selection"].argmax()]:
        notes.append(f"images left out: {left_out}")
    return "; ".join(notes)
