"""`review push`, `pull`, `status`, `decide` and `close`."""

from pathlib import Path
from typing import Unpack

from privlabel.annotation import stored_cases
from privlabel.annotation.cases import Case, Role
from privlabel.annotation.choosing_cases import cases_to_send
from privlabel.annotation.decisions import describe_decisions, read_decisions
from privlabel.annotation.designs.selection import SelectionOptions
from privlabel.annotation.holding import enforce_holds, following_withholding, open_gate
from privlabel.annotation.label_studio import task_files
from privlabel.annotation.label_studio.client import connect
from privlabel.annotation.label_studio.own_server import find_server
from privlabel.annotation.label_studio.projects import match_queues
from privlabel.annotation.pulling import close_review, pull_answers, pull_projects
from privlabel.annotation.review_status import ReviewStatus, review_status_of
from privlabel.annotation.sending import Delivery, Pushed, assign_adjudicator, push_to_file, push_to_server
from privlabel.annotation.verdicts import update_verdicts
from privlabel.core.commands import command
from privlabel.core.errors import PrivlabelError
from privlabel.core.messages import log
from privlabel.core.system.files import PathLike
from privlabel.core.system.http import check_address
from privlabel.core.tables.read import TableSource
from privlabel.study.catalog import load_catalog
from privlabel.study.database import Study, exclusively
from privlabel.study.gate import Audience, Gate
from privlabel.study.opening import open_study, use_study
from privlabel.study.stored_taxonomy import load_taxonomy


@command("review push")
def review_push(
    *,
    study: PathLike,
    output: PathLike | None = None,
    annotators: int | None = None,
    adjudicate: str | int | None = None,
    image_base_url: str | None = None,
    embed_images: bool = False,
    again: bool = False,
    include_nudity: bool = False,
    **options: Unpack[SelectionOptions],
) -> Pushed:
    """Send the next round of cases to annotators. It is safe to repeat: no task is sent twice.

    Args:
        output: (TASKS.json) Write the tasks to files, in place of sending them to a server.
        annotators: (1|2) People per case: 2 by default, or 1 for a maintainer alone.
        adjudicate: (ACCOUNT) Send the conflicts to a third person's email or user number.
        image_base_url: (URL) Where you host the annotators' copies of the images.
        embed_images: Put small copies of the images in the tasks.
        again: Send the open cases anew, after a project or file was lost.
        include_nudity: Also show nudity under questions about other attributes.

    Examples:
        privlabel review push --study my-study --budget 200
    """
    chooses = not (adjudicate or again)
    if not chooses and any(value is not None for value in options.values()):
        raise PrivlabelError("--adjudicate and --again choose no new cases. Leave out the options that select them.")
    if output is not None and Path(output).suffix.lower() != ".json":
        raise PrivlabelError(f"Label Studio imports tasks as JSON. Give {output} the suffix .json.")
    base_url = check_address(image_base_url, "--image-base-url") if image_base_url else None
    role = Role.ADJUDICATION if adjudicate else Role.REVIEW
    delivery = Delivery(role, annotators, base_url, embed_images, again, include_nudity)

    def prepare(opened: Study) -> tuple[Gate, list[Case]]:
        gate = open_gate(opened, Audience.ANNOTATOR)
        if adjudicate:
            assign_adjudicator(opened, str(adjudicate), live=output is None)
        return gate, cases_to_send(opened, gate, delivery, options if chooses else None)

    with open_study(study) as opened, exclusively(study, "pushing cases from"), following_withholding(opened):
        enforce_holds(opened)
        if output is not None:
            task_files.check_target(opened, path := Path(output).expanduser().resolve())
            gate, cases = prepare(opened)
            return push_to_file(opened, gate, path, delivery, cases)
        with connect(find_server(opened)) as client:
            pull_projects(opened, client, following_withholding)  # So that nothing settled is asked again.
            gate, cases = prepare(opened)
            return push_to_server(opened, gate, client, delivery, cases)


@command("review pull")
def review_pull(*, study: PathLike, source: PathLike | None = None, accept_deletions: bool = False) -> ReviewStatus:
    """Fetch the answers, and correct the labels on which annotators agree.

    Args:
        source: (--from EXPORT.json) Label Studio's JSON export, in place of a server.

    Examples:
        privlabel review pull --study my-study --from export.json
    """
    with use_study(study) as opened:
        pull_answers(opened, source, following_withholding, accept_deletions)
        return review_status_of(opened)


@command("review status")
def review_status(*, study: PathLike) -> ReviewStatus:
    """Show the errors found and left, and whether to go on, as of the last pull. It needs no server.

    Examples:
        privlabel review status --study my-study
    """
    with use_study(study) as opened:
        return review_status_of(opened)


@command("review decide")
def review_decide(decisions: TableSource, *, study: PathLike) -> ReviewStatus:
    """Import decisions that were reached in discussion. They outrank answers.

    Args:
        decisions: Columns: image, attribute, decision, and optionally by and reason. A decision is present, absent,
            pending or, for a class, 'none of these'. The reason 'clear' removes an earlier reason.

    Examples:
        privlabel review decide decisions.csv --study my-study
    """
    with use_study(study) as opened:
        decided, reasons = read_decisions(
            decisions, load_taxonomy(opened), load_catalog(opened), stored_cases.load_cases(opened)
        )
        with following_withholding(opened), opened.writing():
            for decision in decided:
                stored_cases.save_decision(opened, *decision)
            for case, reason in reasons:
                stored_cases.save_reason(opened, case, reason)
            update_verdicts(opened)
        log.info("Recorded %s.", describe_decisions(decided, reasons))
        if decided:
            _follow_decisions(opened)
        return review_status_of(opened)


def _follow_decisions(study: Study) -> None:
    """A decision needs no server, so one that is down is no error."""
    if stored_cases.has_projects(study):
        try:
            with connect(find_server(study)) as client, exclusively(study.folder, "pulling into", wait=True):
                match_queues(study, client)
        except PrivlabelError:
            log.info("Label Studio was not reached. The decided cases leave its queue at the next pull.")
    elif task_files.keys_by_file(study):
        log.info("Tasks that you imported from a file stay in that server's queue. Their answers change no decision.")


@command("review close")
def review_close(
    *, study: PathLike, source: PathLike | None = None, pull: bool = True, accept_deletions: bool = False
) -> ReviewStatus:
    """Pull a last time, withdraw the open tasks, and delete the annotators' images. A later push reopens the review.

    Args:
        source: (--from EXPORT.json) As for `review pull`.
        pull: Pull first, which needs the server or --from.

    Examples:
        privlabel review close --study my-study
    """
    with use_study(study) as opened:
        tasks = []
        if pull and (source is not None or stored_cases.has_projects(opened)):
            try:
                tasks = pull_answers(opened, source, following_withholding, accept_deletions).tasks
            except PrivlabelError as error:
                raise PrivlabelError(f"{error} To close without a last pull, add --no-pull.") from None
        close_review(opened, tasks)
        return review_status_of(opened)
