"""Keeping the annotators' queue filled with rounds, up to a budget."""

import math
from dataclasses import dataclass

from privlabel.annotation import store
from privlabel.annotation.cases import image_of
from privlabel.annotation.client import Client
from privlabel.annotation.holding import open_gate
from privlabel.annotation.sending import Delivery, push_to_server
from privlabel.annotation.verdicts import judge_cases
from privlabel.core.messages import log
from privlabel.core.ratings.reviews import Verdict
from privlabel.core.wording import count
from privlabel.evaluation.designs.choosing import SelectionOptions
from privlabel.evaluation.designs.rounds import ROUND_SIZE
from privlabel.results.choosing_cases import cases_to_send
from privlabel.results.results import Results
from privlabel.results.reviewing import review_progress
from privlabel.study.catalog import load_catalog
from privlabel.study.database import Study, exclusively
from privlabel.study.gate import Audience
from privlabel.study.withheld import withheld_contents

_FEWEST_ROUNDS = 3
_RESERVE = 0.25
"""Of a round. With fewer tasks before them, an annotator could run out before the next pull."""


@dataclass
class Refiller:
    budget: int
    destination: str = ""
    _ran_out_at: int | None = None
    """How many labels could be reviewed when a round last found no new case."""

    def refill(self, study: Study, client: Client) -> None:
        """A round leaves out what the last one did."""
        last, before = store.last_round(study) or {}, len(store.load_cases(study))
        size = last.get("budget") or min(ROUND_SIZE, math.ceil(self.budget / _FEWEST_ROUNDS))
        is_due = before < self.budget and _shortest_queue(study) <= _RESERVE * size and self._may_find_more(study)
        # The first call also sends what a stopped server left unsent.
        if not is_due and self.destination:
            return
        options = SelectionOptions(budget=size, attributes=last.get("attributes")) if is_due else None
        delivery = Delivery(include_nudity=last.get("include_nudity", False))
        reviewable = _reviewable(study) if is_due else None
        with exclusively(study.folder, "pushing cases from"):
            gate = open_gate(study, Audience.ANNOTATOR)
            cases = cases_to_send(study, gate, delivery, options, taken=max(0, before + size - self.budget))
            pushed = push_to_server(study, gate, client, delivery, cases)
        self.destination = pushed.destination or "No case is open."
        if is_due:
            total = len(store.load_cases(study))
            self._ran_out_at = reviewable if total == before else None
            log.info("Sent %s: %s of %s so far.", count(pushed.tasks, "task"), f"{total:,}", f"{self.budget:,}")

    def _may_find_more(self, study: Study) -> bool:
        return self._ran_out_at is None or self._ran_out_at != _reviewable(study)


def _reviewable(study: Study) -> int:
    with study.reading():
        return int(review_progress(Results(study)).covered.sum())


def _shortest_queue(study: Study) -> int:
    """The open cases that the quickest annotator has yet to answer."""
    judged, catalog, withheld = judge_cases(study), load_catalog(study), withheld_contents(study)
    waiting = [
        item
        for item in judged
        if item.verdict == Verdict.PENDING
        and item.case.picture not in withheld
        and image_of(item.case, catalog) is not None
    ]
    people = {person for item in judged for person in item.answers}
    return min((sum(person not in item.answers for item in waiting) for person in people), default=len(waiting))
