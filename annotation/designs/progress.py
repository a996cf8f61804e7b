"""How far a review has come: the errors found, those left, and what the next round would find."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.special import expit, logit, softmax, xlog1py, xlogy

from privlabel.annotation.designs.pool import Pool
from privlabel.annotation.designs.rounds import Coverage, bounds_on_errors, coverage_of, plan_round
from privlabel.core.ratings.arrays import Codes, Floats, Mask, is_decided
from privlabel.study.stored_verdicts import SETTLED, Verdict

_SHIFT_SPREAD, _LOG_SLOPE_SPREAD = 0.5, 0.25
_USUAL_UNSEEN_SHARE, _LOG_UNSEEN_SPREAD = 0.05, 1.5
"""The errors that the models cannot see, for each one that they expect."""
_STEPS = np.linspace(-3.5, 3.5, 31)
_GRID = np.stack(np.meshgrid(_STEPS, _STEPS[::2], _STEPS[::3]), axis=-1).reshape(-1, 3)
"""The shift, the slope and the unseen share, in their priors' standard deviations."""
ALL = "all"
FURTHER_CASES = 100
_PROJECTED_ROUNDS = 3


def recalibrated(p_error: Floats, doubt: Floats, wrong: Mask, expected_rate: float) -> Floats:
    """`p_error`, corrected by how often the reviewed labels, of this `doubt`, were `wrong`.

    The log-odds get a shift and a slope, and every label a floor for errors that no model sees. The three take their
    posterior means. `expected_rate` is the mean doubt of all labels.
    """

    def corrected(log_odds: Floats, parameters: Floats) -> Floats:
        shift, slope, unseen = parameters.T[..., None]
        floor = np.minimum(expected_rate * _USUAL_UNSEEN_SHARE * np.exp(_LOG_UNSEEN_SPREAD * unseen), 0.5)
        line = _SHIFT_SPREAD * shift + np.exp(_LOG_SLOPE_SPREAD * slope) * log_odds
        return np.asarray(floor + (1 - floor) * expit(line))

    levels, level_of = np.unique(np.round(_log_odds(doubt) * 4) / 4, return_inverse=True)
    errors, others = (np.bincount(level_of[part], minlength=len(levels)) for part in (wrong, ~wrong))
    expected = corrected(levels, _GRID).clip(1e-9, 1 - 1e-3)
    log_posterior = (xlogy(errors, expected) + xlog1py(others, -expected)).sum(axis=1) - (_GRID**2).sum(axis=1) / 2
    return corrected(_log_odds(p_error), softmax(log_posterior) @ _GRID)


def _log_odds(probability: Floats) -> Floats:
    return np.asarray(logit(probability.clip(1e-9, 1 - 1e-9)))


@dataclass(frozen=True)
class Progress:
    """A tie between annotators counts as an error: the label is missing, and one of their answers is wrong."""

    pool: Pool
    covered: Mask
    """The labels that a round can ask. The figures are about these, and about the ties."""
    round_size: int
    random_share: float
    closed: bool = False

    @cached_property
    def table(self) -> pd.DataFrame:
        """`export progress`."""
        ids = self.pool.ratings.taxonomy.ids
        shown = np.flatnonzero((self.covered | self._ties).any(axis=0) | (self._reviewed_by_attribute > 0)).tolist()
        rows = [(ALL, *self._row(slice(None))), *((ids[a], *self._row(slice(a, a + 1))) for a in shown)]
        columns = ["attribute", "reviewed", "found", "left", "left_low", "left_high", "next_yield"]
        outside = (self.pool.is_label & ~self.covered).sum(axis=0)
        table = pd.DataFrame(rows, columns=columns).assign(left_out=[outside.sum(), *outside[shown]])
        return table if shown else table.head(0)

    @property
    def next_tasks(self) -> int:
        return round(float(self._next_round.sum()))

    @property
    def labels(self) -> int:
        return int(self.covered.sum()) + self.ties

    @property
    def ties(self) -> int:
        return int(self._ties.sum())

    @property
    def open_ties(self) -> int:
        return int(self._open_ties.sum())

    @property
    def corrected(self) -> int:
        """The covered labels that a review or an imported correction has changed, and the ties that are settled."""
        return int((self.covered & self._wrong).sum()) + self.ties - self.open_ties

    @property
    def edits(self) -> int:
        return int((self.covered & self.pool.edited).sum())

    @property
    def decided(self) -> int:
        """The reviewed cases that a decision has settled, and not blind answers."""
        return int((self._reviewed["settled_by"] == "decision").sum())

    @property
    def outside(self) -> int:
        """The labels that are not covered."""
        return int((self.pool.is_label & ~self.covered).sum())

    @property
    def random_cases(self) -> int:
        return int((self.covered & self._coverage.drawn & self._settled).sum())

    @property
    def unsettled(self) -> int:
        """Labels that were asked and answered, to no effect."""
        answered = self.pool.draws[self.pool.draws["verdict"].isin([Verdict.CONFLICT, Verdict.UNSURE])]
        return int((self.covered & self.pool.labels_of(answered) & ~self._settled).sum())

    @property
    def undrawable(self) -> int:
        """Labels that have had no chance in any finished round, and so are not bounded."""
        return int((self.covered & ~self._settled & ~self._asked & (self._coverage.chance == 0)).sum())

    @property
    def is_measured(self) -> bool:
        """Whether the errors left rest on more than the models' word."""
        return bool(self.random_cases) or not (self.covered & ~self._settled & (self._coverage.chance < 1)).any()

    @cached_property
    def bound_after_further_cases(self) -> int:
        """The upper bound, if a hundred more random cases had no error."""
        further = plan_round(self.pool, FURTHER_CASES, random_share=1).frame.chance
        return self._bounds(slice(None), 1 - (1 - self._coverage.chance) * (1 - further))[1]

    @cached_property
    def history(self) -> pd.DataFrame:
        """`tasks` answered and errors `found`, from nothing and then after each push."""
        totals, found = [(0, 0)], self._found
        for selection in sorted(self._reviewed["selection"].unique()):
            cases = self._reviewed[self._reviewed["selection"] <= selection]
            totals.append((len(cases), int((found & self.pool.labels_of(cases)).sum())))
        return pd.DataFrame(totals, columns=["tasks", "found"])

    @cached_property
    def projection(self) -> pd.DataFrame:
        """The same, as expected of the next rounds. Refitting tends to do a little better."""
        tasks, found = self.history.iloc[-1]
        totals = [(tasks, found)]
        for rounds in range(1, _PROJECTED_ROUNDS + 1):
            expected = plan_round(self.pool, rounds * self.round_size, self.random_share).expected_tasks
            totals.append((tasks + expected.sum(), found + (expected * self._risk).sum()))
        return pd.DataFrame(totals, columns=["tasks", "found"])

    @property
    def curve(self) -> pd.DataFrame:
        """`export progress-curve`."""
        parts = self.history.assign(kind="found"), self.projection.iloc[1:].assign(kind="expected")
        return pd.concat(parts, ignore_index=True)

    def _row(self, columns: slice) -> tuple[int, int, float, float, float, float]:
        reviewed, found = int(self._reviewed_by_attribute[columns].sum()), int(self._found[:, columns].sum())
        tasks, risk = self._next_round[:, columns], self._risk[:, columns]
        next_yield = (tasks * risk).sum() / tasks.sum() if tasks.any() else np.nan
        if not self.covered[:, columns].any():
            return reviewed, found, np.nan, np.nan, np.nan, next_yield
        low, high = self._bounds(columns, self._coverage.chance)
        left = np.clip(risk[self.covered[:, columns] | self._ties[:, columns]].sum(), low, high)
        return reviewed, found, round(float(left), 1), low, high, next_yield

    def _bounds(self, columns: slice, chance: Floats) -> tuple[int, int]:
        def own(values: NDArray[Any]) -> NDArray[Any]:
            return values[:, columns][self.covered[:, columns]]

        marks = self._coverage.drawn, self._asked | self.pool.edited, self._settled, self._wrong, self._confirmed
        low, high = bounds_on_errors(own(chance), *map(own, marks))
        # An import or an edit may have mended the very errors that the random cases stand for.
        changed = own(self._coverage.relabelled) | own(self.pool.edited & ~self._settled)
        ties = int(self._open_ties[:, columns].sum())
        return max(0, low - int(changed.sum())) + ties, high + ties

    @cached_property
    def _ties(self) -> Mask:
        """Also those that no round can ask, since it takes no sample to count them."""
        return np.asarray(self.pool.ties & ~self.pool.withheld[:, None])

    @cached_property
    def _open_ties(self) -> Mask:
        return np.asarray(self._ties & self.pool.open_ties)

    @cached_property
    def _confirmed(self) -> Mask:
        draws = self.pool.draws
        return ~self.pool.labels_of(draws[(draws["settled_by"] == "annotators") & (draws["answers"] == 1)])

    @cached_property
    def _coverage(self) -> Coverage:
        return coverage_of(self.pool, closed=self.closed)

    @cached_property
    def _next_round(self) -> Floats:
        return np.asfortranarray(plan_round(self.pool, self.round_size, self.random_share).expected_tasks)

    @cached_property
    def _risk(self) -> Floats:
        """That each label is an error which nobody has found."""
        cell_scores = self.pool.cell_scores
        scored = self.pool.is_label & ~np.isnan(cell_scores.p_error)
        risk = self._open_ties.astype(np.float64)
        if scored.any():
            # A label that was imported again after its verdict is no longer the one that was found wrong.
            as_drawn = self._wrong == (self.pool.verdicts != self.pool.ratings.labels)
            reviewed, unsettled = scored & self._asked & self._settled & as_drawn, scored & ~self._settled
            evidence = cell_scores.doubt[reviewed], self._wrong[reviewed], float(cell_scores.doubt[scored].mean())
            risk[unsettled] = recalibrated(
                np.where(self.pool.edited, cell_scores.doubt, cell_scores.p_error)[unsettled], *evidence
            )
        return np.asfortranarray(risk)  # The table goes by attribute.

    @cached_property
    def _asked(self) -> Mask:
        return self.pool.labels_of(self.pool.draws)

    @cached_property
    def _settled(self) -> Mask:
        return is_decided(self._settled_as)

    @cached_property
    def _settled_as(self) -> Codes:
        """A case is settled by its verdict alone, and an edit settles nothing."""
        return np.where(self._asked | self.pool.edited, self.pool.verdicts, self.pool.ratings.verified)

    @cached_property
    def _wrong(self) -> Mask:
        """Also by the label at the time of the draw: a later import may have taken over the review's corrections."""
        pool, draws = self.pool, self.pool.draws
        overturned = draws[
            draws["verdict"].isin(SETTLED) & draws["label"].notna() & (draws["verdict"] != draws["label"])
        ]
        changed = self._settled & (self._settled_as != pool.ratings.labels)
        return np.asarray(pool.is_label & (changed | pool.labels_of(overturned)))

    @cached_property
    def _reviewed(self) -> pd.DataFrame:
        cases = self.pool.draws.drop_duplicates("case_id")
        return cases[cases["verdict"] != Verdict.PENDING]

    @cached_property
    def _reviewed_by_attribute(self) -> NDArray[np.intp]:
        return np.bincount(self.pool.label_columns(self._reviewed), minlength=self.covered.shape[1])

    @cached_property
    def _found(self) -> Mask:
        return np.asarray((self._wrong | (self._ties & ~self._open_ties)) & self.pool.labels_of(self._reviewed))
