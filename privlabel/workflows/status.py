"""What a study holds, and what to do next."""

from privlabel.annotation.holding import open_gate, show_study
from privlabel.core.commands import command
from privlabel.core.system.files import PathLike
from privlabel.results.results import Results
from privlabel.results.status import Status, status_of
from privlabel.study.gate import Audience
from privlabel.study.holds import Hold, load_holds
from privlabel.study.outputs.written_releases import holds_of, written_releases


@command("status")
def status(*, study: PathLike) -> Status:
    """Say what a study holds, and what to do next.

    Examples:
        privlabel status --study my-study
    """
    with show_study(study) as opened:
        if written_releases(opened):
            holds = holds_of(open_gate(opened, Audience.RELEASE))
        else:
            holds = {Hold.WITHHELD: load_holds(opened, Hold.WITHHELD)}
        with opened.reading():
            return status_of(Results(opened), holds)
