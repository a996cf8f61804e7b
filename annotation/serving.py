"""`review serve`: running the study's own Label Studio, pulling its answers, and keeping its queue filled."""

import math
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from privlabel.annotation import stored_cases
from privlabel.annotation.cases import image_of
from privlabel.annotation.choosing_cases import cases_to_send
from privlabel.annotation.designs.rounds import ROUND_SIZE
from privlabel.annotation.designs.selection import SelectionOptions
from privlabel.annotation.holding import following_withholding, open_gate, show_study
from privlabel.annotation.label_studio.client import Client, Server, connect
from privlabel.annotation.label_studio.own_server import OwnServer, run_server, secrets_file
from privlabel.annotation.pulling import pull_projects
from privlabel.annotation.review_results import ReviewResults
from privlabel.annotation.reviewable import review_progress
from privlabel.annotation.sending import Delivery, push_to_server, refresh_projects
from privlabel.annotation.verdicts import judge_cases
from privlabel.core.commands import command
from privlabel.core.display import Displayed
from privlabel.core.errors import PrivlabelError
from privlabel.core.messages import log
from privlabel.core.system.files import PathLike
from privlabel.core.wording import command_line, count
from privlabel.study.catalog import load_catalog
from privlabel.study.database import Study, exclusively
from privlabel.study.gate import Audience
from privlabel.study.opening import open_study
from privlabel.study.stored_verdicts import Verdict
from privlabel.study.withheld import withheld_contents

_FEWEST_ROUNDS = 3
_RESERVE = 0.25
"""Of a round. With fewer tasks before them, an annotator could run out before the next pull."""


@dataclass(frozen=True)
class Serving(Displayed):
    url: str
    invite_link: str
    email: str
    secrets_file: Path
    """Holds the first account's password and token. Only its owner can read it."""
    destination: str
    """Where annotators answer, if a budget has filled the queue."""
    _own: OwnServer = field(repr=False)
    _study: PathLike

    def __str__(self) -> str:
        push = f"Next, in another terminal: {command_line('review push', self._study)}"
        return (
            f"Label Studio is at {self.url}\nInvite annotators with {self.invite_link}\n"
            f"Your account is {self.email}; its password is in {self.secrets_file}\n{self.destination or push}"
        )

    def wait(self) -> None:
        """Block until interrupted."""
        while True:
            self._own.require_alive()
            time.sleep(0.5)


@dataclass
class Refiller:
    budget: int
    destination: str = ""
    _ran_out_at: int | None = None
    """How many labels could be reviewed when a round last found no new case."""

    def refill(self, study: Study, client: Client) -> None:
        """A round leaves out what the last one did."""
        last, before = stored_cases.last_round(study) or {}, len(stored_cases.load_cases(study))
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
            total = len(stored_cases.load_cases(study))
            self._ran_out_at = reviewable if total == before else None
            log.info("Sent %s: %s of %s so far.", count(pushed.tasks, "task"), f"{total:,}", f"{self.budget:,}")

    def _may_find_more(self, study: Study) -> bool:
        return self._ran_out_at is None or self._ran_out_at != _reviewable(study)


@command("review serve")
@contextmanager
def review_serve(
    *,
    study: PathLike,
    port: int = 8080,
    public_url: str | None = None,
    email: str = "maintainer@example.org",
    snapshot_seconds: float = 60,
    budget: int | None = None,
) -> Iterator[Serving]:
    """Run Label Studio for this study until Ctrl-C, installing it on first use.

    In Python, it runs for the length of a `with` block.

    Args:
        port: The port on 127.0.0.1.
        public_url: (URL) The address of a TLS proxy or tunnel in front.
        email: (ADDRESS) The first account's login. No mail is sent.
        snapshot_seconds: How often to pull the answers, so that they are safe if someone deletes the project.
        budget: Send a round whenever an annotator is about to run out, until the study has N tasks in all.

    Examples:
        privlabel review serve --study my-study --public-url https://labels.example.org
    """
    if snapshot_seconds <= 0:
        raise PrivlabelError("The time between snapshots must be above zero.")
    if budget is not None and budget < 1:
        raise PrivlabelError("--budget is the number of tasks in all, and must be 1 or more.")
    refiller = Refiller(budget) if budget else None
    with show_study(study) as opened, run_server(opened.require_own(), port, public_url, email) as own:
        with connect(own.server) as client:
            invite = client.invite_link()
            refresh_projects(opened, client)
            pull_projects(opened, client, following_withholding)  # Images may have been withheld while it was down.
            if refiller:
                refiller.refill(opened, client)
        stop = threading.Event()
        arguments = study, own.server, snapshot_seconds, refiller, stop
        timer = threading.Thread(target=_keep_pulling, args=arguments, daemon=True)
        timer.start()
        try:
            destination = refiller.destination if refiller else ""
            yield Serving(own.server.public_url, invite, own.email, secrets_file(opened), destination, own, study)
        finally:
            log.info("Saving the answers, then stopping Label Studio.")
            stop.set()
            timer.join()


def _keep_pulling(
    study: PathLike, server: Server, seconds: float, refiller: Refiller | None, stop: threading.Event
) -> None:
    earlier: list[str] = []
    last = False
    while not last:
        last = stop.wait(seconds)
        try:
            with open_study(study) as opened, connect(server) as client:
                problems = pull_projects(opened, client, following_withholding).problems
                if refiller and not (last or stored_cases.is_closed(opened)):
                    refiller.refill(opened, client)
        except PrivlabelError as error:
            problems = [str(error)]
        for problem in problems:
            if problem not in earlier:
                log.warning("%s", problem)
        earlier = problems


def _reviewable(study: Study) -> int:
    with study.reading():
        return int(review_progress(ReviewResults(study)).covered.sum())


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
