"""What a study holds, and what to do next."""

from privlabel.core.system.files import PathLike
from privlabel.results.results import Results
from privlabel.results.status import Status, status_of
from privlabel.study.database import open_study
from privlabel.workflows.declaring.decorators import command


@command("status")
def status(*, study: PathLike) -> Status:
    """Say what a study holds, and what to do next.

    Examples:
        privlabel status --study my-study
    """
    with open_study(study) as opened, opened.reading():
        return status_of(Results(opened))
