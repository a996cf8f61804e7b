"""A study's results, with what its review adds to them."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from privlabel.annotation.cases import image_of
from privlabel.annotation.designs.missing_labels import missing_labels_table
from privlabel.annotation.designs.queues import panel_right_table
from privlabel.annotation.designs.unlabelled import weighted_metrics_table
from privlabel.annotation.draws import DrawKind
from privlabel.annotation.label_studio.answers import AnswerState
from privlabel.annotation.review_tables import draws_table
from privlabel.annotation.stored_cases import selection_options
from privlabel.annotation.verdicts import Judged, judge_cases
from privlabel.core.ratings.arrays import PRESENT, Floats, Mask, is_decided
from privlabel.core.tables.limits import check_grid
from privlabel.evaluation.results import Results
from privlabel.evaluation.scoring.evidence import confident_votes

_PART_OF_A_SAMPLE = "part of a sample"


@dataclass(frozen=True)
class ReviewResults(Results):
    @cached_property
    def judged(self) -> list[Judged]:
        return judge_cases(self.study)

    @cached_property
    def all_draws(self) -> pd.DataFrame:
        return draws_table(self.study, self.catalog, self.judged)

    @cached_property
    def draws(self) -> pd.DataFrame:
        return self.narrowed(self.all_draws)

    @cached_property
    def panel_right(self) -> pd.DataFrame:
        return self._with_undrawn(panel_right_table(self._draws_to_estimate_from), kind="sample", cases=0)

    @cached_property
    def missing_labels(self) -> pd.DataFrame:
        return self._with_undrawn(missing_labels_table(self._draws_to_estimate_from), stratum_size=0, found=0)

    @cached_property
    def weighted_metrics(self) -> pd.DataFrame:
        return weighted_metrics_table(self._draws_to_estimate_from, self.ratings)

    def _with_undrawn(self, table: pd.DataFrame, **values: object) -> pd.DataFrame:
        """With a row for each attribute whose disputes were all left out of the paper's sample."""
        undrawn: dict[str, str] = {}
        for options in selection_options(self.study, DrawKind.SAMPLE) if self.split is None else ():
            undrawn = (options.get("undrawn") or {}) | undrawn
        sampled = set(self.all_draws["attribute"][self.all_draws["kind"] == DrawKind.SAMPLE])
        rows = [
            {"attribute": name, "n": 0, "note": f"nothing could be drawn; images left out: {text}", **values}
            for name, text in undrawn.items()
            if name not in sampled and name in self.taxonomy.ids
        ]
        return pd.concat([table, self.narrowed(pd.DataFrame(rows))], ignore_index=True) if rows else table

    @property
    def _draws_to_estimate_from(self) -> pd.DataFrame:
        if self.split is None:
            return self.draws
        # The strata were counted over all images, so a part of a sample supports no total.
        return self.draws.replace({"kind": dict.fromkeys((DrawKind.SAMPLE, DrawKind.UNLABELLED), _PART_OF_A_SAMPLE)})

    @cached_property
    def findings(self) -> Floats:
        """(images, attributes): the strongest sign of presence. No label, and no other model, takes from it."""
        unaided = np.where(np.isnan(self.observed_score), np.nan, self.cell_scores.unaided[self.in_split])
        by_models = np.fmax(np.fmax(self.observed_score, unaided), confident_votes(self.ratings))
        return np.where(self.marked[self.in_split], 1, by_models)

    @cached_property
    def marked(self) -> Mask:
        """(the catalog's images, attributes): present by the label, or by any one person while nothing is settled."""
        check_grid(*self.whole.label_grid.shape)
        return self.marked_in(list(range(len(self.taxonomy))))

    def marked_in(self, attributes: list[int]) -> Mask:
        """These columns of `marked`."""
        ratings = self.whole
        best, verified = (
            grid.with_columns(attributes).dense() for grid in (ratings.corrected_grid, ratings.verified_grid)
        )
        marks = np.zeros(best.shape, bool)
        if ratings.annotations:
            marks |= ratings.annotations.tally(len(marks))[0][:, attributes] > 0
        columns: dict[int | None, int] = {attribute: column for column, attribute in enumerate(attributes)}
        for item in (item for item in self.judged if item.case.attribute in columns):
            is_seen = any(answer.state == AnswerState.PRESENT for answer in item.answers.values())
            if is_seen and not item.case.covers and (image := image_of(item.case, self.catalog)) is not None:
                marks[image, columns[item.case.attribute]] = True
        return np.asarray((best == PRESENT) | (marks & ~is_decided(verified)))

    @cached_property
    def sensitive(self) -> dict[str | None, Mask]:
        """What `sensitive.reported` has found so far."""
        return {}
