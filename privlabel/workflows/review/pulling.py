"""Bringing answers and decisions back, and closing a review."""

from pathlib import Path

from privlabel.annotation import store
from privlabel.annotation.cases import Role
from privlabel.annotation.client import Client, connect
from privlabel.annotation.decisions import read_decisions
from privlabel.annotation.exports import read_export_file
from privlabel.annotation.own_server import find_server
from privlabel.annotation.projects import find_project, withdraw_tasks
from privlabel.annotation.snapshots import Snapshot, learn_emails, store_snapshot
from privlabel.annotation.verdicts import update_verdicts
from privlabel.core.errors import PrivlabelError
from privlabel.core.messages import log
from privlabel.core.study.attributes import load_taxonomy
from privlabel.core.study.catalog import load_catalog
from privlabel.core.study.database import Study, exclusively, open_study
from privlabel.core.study.withheld import withheld_contents
from privlabel.core.system.files import PathLike
from privlabel.core.tables.read import TableSource
from privlabel.core.wording import count
from privlabel.workflows.declaring.decorators import command
from privlabel.workflows.review.status import ReviewStatus, status_of
from privlabel.workflows.review.withhold import name_outdated_releases
from privlabel.workflows.withholding import enforce_withholding, unstage, withheld_cases


@command("review pull")
def review_pull(*, study: PathLike, source: PathLike | None = None, accept_deletions: bool = False) -> ReviewStatus:
    """Fetch the answers, and correct the labels on which annotators agree.

    Args:
        source: (--from EXPORT.json) Label Studio's JSON export, in place of a server.

    Examples:
        privlabel review pull --study my-study --from export.json
    """
    with open_study(study) as opened:
        _pull(opened, source, accept_deletions)
        return status_of(opened)


@command("review close")
def review_close(
    *, study: PathLike, source: PathLike | None = None, pull: bool = True, accept_deletions: bool = False
) -> ReviewStatus:
    """Pull a last time, withdraw the open tasks, and delete the staged images. A later push opens the review again.

    Args:
        source: (--from EXPORT.json) As for `review pull`.
        pull: Pull first, which needs the server or --from.

    Examples:
        privlabel review close --study my-study
    """
    with open_study(study) as opened:
        if pull and (source is not None or store.has_projects(opened)):
            try:
                _pull(opened, source, accept_deletions)
            except PrivlabelError as error:
                raise PrivlabelError(f"{error} To close without a last pull, add --no-pull.") from None
        store.set_closed(opened, closed=True)
        removed = unstage(opened, store.load_cases(opened))
        if pull and source is None and store.has_projects(opened):
            _pull(opened, None, accept_deletions)  # Now that it is closed, this withdraws the open tasks.
        log.info(
            "Deleted %s. Copies that you hosted or imported elsewhere are yours to delete.",
            count(removed, "staged image"),
        )
        return status_of(opened)


@command("review decide")
def review_decide(decisions: TableSource, *, study: PathLike) -> ReviewStatus:
    """Import decisions that were reached in discussion. They outrank answers.

    Args:
        decisions: Columns: image, attribute, decision, and optionally by.

    Examples:
        privlabel review decide decisions.csv --study my-study
    """
    with open_study(study) as opened:
        decided = read_decisions(decisions, load_taxonomy(opened), load_catalog(opened), store.load_cases(opened))
        with opened.writing():
            for decision in decided:
                store.save_decision(opened, *decision)
            update_verdicts(opened)
        enforce_withholding(opened)
        log.info("Recorded %s.", count(len(decided), "decision"))
        return status_of(opened)


def _pull(study: Study, source: PathLike | None, accept_deletions: bool) -> None:
    if not store.load_cases(study):
        raise PrivlabelError(
            "This study has pushed no case, so any answers are another study's. Check --study, or run "
            "`privlabel review push`."
        )
    if source is not None:
        snapshot = Snapshot(str(source), read_export_file(Path(source).expanduser()), live=False)
        _require_confirmed(_apply(study, snapshot, accept_deletions))
        return
    with connect(find_server(study)) as client:
        pull_live(study, client, strict=True, accept_deletions=accept_deletions)


def pull_live(study: Study, client: Client, *, strict: bool, accept_deletions: bool = False) -> list[str]:
    """Pull each of the study's projects that is there. Unless `strict`, problems are returned, not raised."""
    problems = []
    pulled = False
    with study.writing():
        learn_emails(study, client.emails())
    for role in Role:
        try:
            if (project := find_project(study, client, role)) is None:
                continue
            pulled = True
            with exclusively(study.folder, "pulling into", wait=True):  # Or a slow pull could undo a later one.
                snapshot = Snapshot(f"Project {project}", client.snapshot(project), live=True)
                held = _apply(study, snapshot, accept_deletions)
                gone = _keys_without_image(study, role)
                withdraw_tasks(client, [task for task in snapshot.tasks if task.key in gone and not task.withdrawn])
            _require_confirmed(held)
        except PrivlabelError as error:
            problems.append(str(error))
    if strict and (problems or not pulled):
        elsewhere = f"This study has no project on {client.server.url}. Check the server, or use --from EXPORT.json."
        raise PrivlabelError(" ".join(problems) or elsewhere)
    return problems


def _keys_without_image(study: Study, role: Role) -> set[str | None]:
    """Of the withheld cases, and after closing of all that are not settled."""
    unsettled = [case for case in store.load_cases(study) if case.is_open(role) or case.decision]
    return {case.task_key(role) for case in [*withheld_cases(study), *(unsettled if store.is_closed(study) else ())]}


def _apply(study: Study, snapshot: Snapshot, accept_deletions: bool) -> int:
    with study.writing():
        before = withheld_contents(study)
        held = store_snapshot(study, snapshot, accept_deletions=accept_deletions)
        update_verdicts(study)
    enforce_withholding(study)
    if withheld_contents(study) != before:
        name_outdated_releases(study)
    return held


def _require_confirmed(held: int) -> None:
    if held:
        raise PrivlabelError(
            f"{count(held, 'answer')} of earlier pulls were deleted in Label Studio. They still count, and new answers "
            "on other tasks were taken. If the deletion was meant, pull with --accept-deletions."
        )
