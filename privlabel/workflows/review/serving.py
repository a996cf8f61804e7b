"""Running the study's own Label Studio."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

from privlabel.annotation.cases import ROLES
from privlabel.annotation.client import Server, connect
from privlabel.annotation.image_hosting import grant_folder
from privlabel.annotation.own_server import OwnServer, run_server, secrets_file, study_staging
from privlabel.annotation.projects import DeletedProjectError, find_project, hide_thumbnails
from privlabel.core.errors import PrivlabelError
from privlabel.core.files import PathLike
from privlabel.core.messages import log
from privlabel.core.study.database import open_study
from privlabel.workflows.review.pulling import pull_live


@dataclass(frozen=True)
class Serving:
    url: str
    invite_link: str
    email: str
    secrets_file: Path
    """Holds the first account's password and token. Only its owner can read it."""
    _own: OwnServer = field(repr=False)

    def __str__(self) -> str:
        return (
            f"Label Studio is at {self.url}\nInvite annotators with {self.invite_link}\n"
            f"Your account is {self.email}; its password is in {self.secrets_file}"
        )

    def wait(self) -> None:
        """Block until interrupted."""
        while True:
            self._own.require_alive()
            time.sleep(0.5)


@contextmanager
def review_serve(
    *,
    study: PathLike,
    port: int = 8080,
    public_url: str | None = None,
    email: str = "maintainer@example.org",
    snapshot_seconds: float = 300,
) -> Iterator[Serving]:
    """Run Label Studio on loopback for the length of a `with` block, installing it on first use.

    Any annotator can delete the project, so the answers are pulled on a timer and at the end.
    """
    if snapshot_seconds <= 0:
        raise PrivlabelError("The time between snapshots must be above zero.")
    with open_study(study) as opened, run_server(opened, port, public_url, email) as own:
        with connect(own.server) as client:
            invite = client.invite_link()
            for role in ROLES:  # The study may have moved since its tasks were pushed.
                with suppress(DeletedProjectError):
                    if project := find_project(opened, client, role):
                        grant_folder(client, project, study_staging(opened).folder)
                        hide_thumbnails(client, project)
        stop = threading.Event()
        timer = threading.Thread(target=_keep_pulling, args=(study, own.server, snapshot_seconds, stop), daemon=True)
        timer.start()
        try:
            yield Serving(own.server.public_url, invite, own.email, secrets_file(opened), own)
        finally:
            log.info("Saving the answers, then stopping Label Studio.")
            stop.set()
            timer.join()


def _keep_pulling(study: PathLike, server: Server, seconds: float, stop: threading.Event) -> None:
    earlier: list[str] = []
    last = False
    while not last:
        last = stop.wait(seconds)
        try:
            with open_study(study) as opened, connect(server) as client:
                problems = pull_live(opened, client, strict=False)
        except PrivlabelError as error:
            problems = [str(error)]
        for problem in problems:
            if problem not in earlier:
                log.warning("%s", problem)
        earlier = problems
