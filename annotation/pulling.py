"""Bringing answers back, and closing a review."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from pathlib import Path

from privlabel.annotation import stored_cases
from privlabel.annotation.cases import Role
from privlabel.annotation.label_studio.answers import TaskState, read_export_file
from privlabel.annotation.label_studio.client import Client, connect
from privlabel.annotation.label_studio.own_server import find_server
from privlabel.annotation.label_studio.projects import find_project, withdraw_tasks
from privlabel.annotation.label_studio.snapshots import Snapshot, learn_emails, store_snapshot
from privlabel.annotation.verdicts import update_verdicts
from privlabel.core.errors import PrivlabelError
from privlabel.core.messages import log
from privlabel.core.system.files import PathLike
from privlabel.core.wording import count
from privlabel.study.database import Study, exclusively
from privlabel.study.originals import Originals
from privlabel.study.outputs.staged_images import barred_names, unstage

Following = Callable[[Study], AbstractContextManager[None]]
"""Goes around the storing of answers, since a flag in one withholds an image and its copies."""


@dataclass
class Pulled:
    projects: int = 0
    tasks: list[TaskState] = field(default_factory=list)
    """Those on the server that are not withdrawn."""
    problems: list[str] = field(default_factory=list)


def pull_answers(study: Study, source: PathLike | None, following: Following, accept_deletions: bool) -> Pulled:
    """From an export, or else from the server. Any problem is raised."""
    if not stored_cases.load_cases(study):
        raise PrivlabelError(
            "This study has pushed no case, so any answers are another study's. Check --study, or run "
            "`privlabel review push`."
        )
    if source is not None:
        snapshot = Snapshot(str(source), read_export_file(Path(source).expanduser()), live=False)
        pulled = Pulled(problems=_apply(study, snapshot, following, accept_deletions))
    else:
        with connect(server := find_server(study)) as client:
            pulled = pull_projects(study, client, following, accept_deletions)
        if not (pulled.projects or pulled.problems):
            raise PrivlabelError(
                f"This study has no project on {server.url}. Check the server, or use --from EXPORT.json."
            )
    if pulled.problems:
        raise PrivlabelError(" ".join(pulled.problems))
    return pulled


def pull_projects(study: Study, client: Client, following: Following, accept_deletions: bool = False) -> Pulled:
    """Each of the study's projects that is there. Problems are returned, not raised."""
    pulled = Pulled()
    with study.writing():
        learn_emails(study, client.emails())
    for role in Role:
        try:
            if (project := find_project(study, client, role)) is None:
                continue
            pulled.projects += 1
            with exclusively(study.folder, "pulling into", wait=True):  # Or a slow pull could undo a later one.
                snapshot = Snapshot(f"Project {project}", client.snapshot(project), live=True)
                pulled.problems += _apply(study, snapshot, following, accept_deletions)
                pulled.tasks += _withdraw_imageless(study, client, snapshot.tasks)
        except PrivlabelError as error:
            pulled.problems.append(str(error))
    return pulled


def close_review(study: Study, tasks: Sequence[TaskState]) -> None:
    """`tasks` are those that a last pull has found on the server."""
    stored_cases.set_closed(study, closed=True)
    removed = count(len(unstage(study, {case.staged_name for case in stored_cases.load_cases(study)})), "staged image")
    if tasks:
        with connect(find_server(study)) as client:
            _withdraw_imageless(study, client, tasks)
    log.info("Deleted %s. Copies that you hosted or imported elsewhere are yours to delete.", removed)


def _withdraw_imageless(study: Study, client: Client, tasks: Sequence[TaskState]) -> list[TaskState]:
    """Those of barred cases, and after closing of all that are not settled. Returns the tasks that stay."""
    cases, barred = stored_cases.load_cases(study), barred_names(study, Originals(study))
    gone = {case.task_key(role) for case in cases if case.staged_name in barred for role in Role}
    if stored_cases.is_closed(study):
        gone |= {case.task_key(role) for case in cases for role in Role if case.is_open(role) or case.decision}
    standing = [task for task in tasks if not task.withdrawn]
    withdraw_tasks(client, [task for task in standing if task.key in gone])
    return [task for task in standing if task.key not in gone]


def _apply(study: Study, snapshot: Snapshot, following: Following, accept_deletions: bool) -> list[str]:
    """Returns the problem, if deletions wait to be confirmed."""
    with following(study), study.writing():
        held = store_snapshot(study, snapshot, accept_deletions=accept_deletions)
        update_verdicts(study)
    problem = (
        f"{count(held, 'answer')} of earlier pulls were deleted in Label Studio. They still count, and new answers "
        "on other tasks were taken. If the deletion was meant, pull with --accept-deletions."
    )
    return [problem] if held else []
