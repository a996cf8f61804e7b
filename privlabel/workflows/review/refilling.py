"""Keeping the annotators' queue filled with rounds, up to a budget."""

import math

from privlabel.annotation import store
from privlabel.annotation.cases import image_of
from privlabel.annotation.client import Client
from privlabel.annotation.verdicts import judge_cases
from privlabel.core.messages import log
from privlabel.core.ratings.reviews import Verdict
from privlabel.core.study.catalog import load_catalog
from privlabel.core.study.database import Study
from privlabel.core.study.withheld import withheld_contents
from privlabel.core.wording import count
from privlabel.evaluation.designs.rounds import ROUND_SIZE
from privlabel.workflows.review.pushing import push_further_round

_FEWEST_ROUNDS = 3
_RESERVE = 0.25
"""Of a round. With fewer tasks before them, an annotator could run out before the next pull."""


class Refiller:
    def __init__(self, budget: int) -> None:
        self.budget = budget
        self.destination = ""
        self._exhausted = False

    def refill(self, study: Study, client: Client) -> None:
        cases = len(store.load_cases(study))
        size = (store.last_round(study) or {}).get("budget") or min(ROUND_SIZE, math.ceil(self.budget / _FEWEST_ROUNDS))
        is_due = not self._exhausted and cases < self.budget and _shortest_queue(study) <= _RESERVE * size
        # The first call also sends what a stopped server left unsent.
        if not is_due and self.destination:
            return
        pushed = push_further_round(study, client, size, min(size, self.budget - cases) if is_due else 0)
        self.destination = pushed.destination or "No case is open."
        if is_due:
            total = len(store.load_cases(study))
            self._exhausted = total == cases
            log.info("Sent %s: %s of %s so far.", count(pushed.tasks, "task"), f"{total:,}", f"{self.budget:,}")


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
