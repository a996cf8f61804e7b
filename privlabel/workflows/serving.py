"""Running the study's own Label Studio."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from privlabel.annotation import store
from privlabel.annotation.client import Server, connect
from privlabel.annotation.holding import following_withholding, show_study
from privlabel.annotation.own_server import OwnServer, run_server, secrets_file
from privlabel.annotation.pulling import pull_projects
from privlabel.annotation.sending import refresh_projects
from privlabel.core.commands import command
from privlabel.core.display import Displayed
from privlabel.core.errors import PrivlabelError
from privlabel.core.messages import log
from privlabel.core.system.files import PathLike
from privlabel.core.wording import command_line
from privlabel.results.refilling import Refiller
from privlabel.study.opening import open_study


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
        port: On 127.0.0.1.
        public_url: (URL) The address of a TLS proxy or tunnel in front.
        email: (ADDRESS) The first account's login. No mail is sent.
        snapshot_seconds: How often the answers are pulled, as any annotator can delete the project.
        budget: Send a round whenever an annotator is about to run out, until the study has N tasks in all.

    Examples:
        privlabel review serve --study my-study --public-url https://labels.example.org
    """
    if snapshot_seconds <= 0:
        raise PrivlabelError("The time between snapshots must be above zero.")
    if budget is not None and budget < 1:
        raise PrivlabelError("--budget is the number of tasks in all, and must be 1 or more.")
    refiller = Refiller(budget) if budget else None
    with show_study(study) as opened, run_server(opened, port, public_url, email) as own:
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
                if refiller and not (last or store.is_closed(opened)):
                    refiller.refill(opened, client)
        except PrivlabelError as error:
            problems = [str(error)]
        for problem in problems:
            if problem not in earlier:
                log.warning("%s", problem)
        earlier = problems
