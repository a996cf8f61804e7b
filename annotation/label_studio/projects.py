"""The study's projects on a server: one for review, and one for adjudication."""

import base64
import gzip
import secrets
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from typing import Any

from privlabel.annotation import stored_cases
from privlabel.annotation.cases import Role
from privlabel.annotation.label_studio.answers import TaskState
from privlabel.annotation.label_studio.client import Client
from privlabel.annotation.label_studio.tasks import LABEL_CONFIG, NOTICE, withdrawn_data
from privlabel.core.errors import PrivlabelError
from privlabel.core.messages import progress
from privlabel.study.database import Study

# Anyone can answer in the adjudication project. That must not take a task away from the adjudicator.
_OPEN_TO_ALL = 100
# A tab that exists only in the address. The saved ones are shared, and anyone's filter there would empty the queue.
_OWN_TAB = base64.urlsafe_b64encode(gzip.compress(b'{"title":"All"}', mtime=0)).decode().rstrip("=")


class DeletedProjectError(PrivlabelError):
    pass


def find_project(study: Study, client: Client, role: Role) -> int | None:
    """The project's id; None if this server never had one."""
    row = stored_cases.load_project(study, client.server.name, role)
    if row is None:
        return None
    marker, project = row
    if project is None:  # A push stopped between asking for the project and hearing back.
        return next((p.id for p in client.sdk.projects.list() if marker in (p.description or "")), None)
    response = client.get(f"/api/projects/{project}/")
    # A server with a new database gives the old number to another project.
    if response.status_code == 404 or marker not in (response.raise_for_status().json()["description"] or ""):
        raise DeletedProjectError(
            f"Project {project} was deleted from {client.server.public_url}, or the mark {marker} was removed from its "
            "description. The answers pulled so far are safe. `privlabel review push --again` makes a new project "
            "with the open cases."
        )
    return int(project)


def ensure_project(study: Study, client: Client, role: Role, annotators: int, *, again: bool) -> int:
    try:
        project = find_project(study, client, role)
    except DeletedProjectError:
        if not again:
            raise
        project = None
    overlap = annotators if role == Role.REVIEW else _OPEN_TO_ALL
    if project is None:
        marker = f"privlabel-{secrets.token_hex(6)}"
        stored_cases.announce_project(study, client.server.name, role, marker)
        project = client.sdk.projects.create(
            title=f"{role.capitalize()}: {study.folder.resolve().name}"[:50],
            description=f"May show nudity and identity documents. Press Label All Tasks. Keep this mark: {marker}",
            label_config=LABEL_CONFIG,
            expert_instruction=NOTICE,
            show_instruction=True,
            maximum_annotations=overlap,
            show_skip_button=False,  # A skip strands a task between two annotators.
            show_collab_predictions=False,
            enable_empty_annotation=False,
        ).id
    stored_cases.confirm_project(study, client.server.name, role, project)
    refresh_page(client, project)
    if client.sdk.projects.get(project).maximum_annotations != overlap:
        client.sdk.projects.update(project, maximum_annotations=overlap)
        if client.sdk.projects.get(project).maximum_annotations != overlap:
            raise PrivlabelError(
                f"The server will not give each task to {overlap} people. Set that in the project's settings."
            )
    return int(project)


def refresh_page(client: Client, project: int) -> None:
    """Give a project this version's task page and notice."""
    current = client.sdk.projects.get(project)
    if current.label_config.split() != LABEL_CONFIG.split():
        client.sdk.projects.update(project, label_config=LABEL_CONFIG, expert_instruction=NOTICE)


def withdraw_tasks(client: Client, tasks: Collection[TaskState]) -> None:
    """Empty these tasks, and take them out of the queue. Deleting one would strand whoever has it open."""
    rewrite_tasks(
        client, "Withdrawing tasks", tasks, lambda key: {"data": withdrawn_data(key), "overlap": 0, "is_labeled": True}
    )


def rewrite_tasks(
    client: Client, title: str, tasks: Collection[TaskState], fields: Callable[[str], dict[str, Any]]
) -> None:
    """Give each the `fields` for its key. Its answers stay."""
    with progress(title, len(tasks), "tasks") as advance:
        for task in tasks:
            with _unless_deleted():
                client.sdk.tasks.update(_id_of(task), **fields(task.key))
            advance(1)


def _id_of(task: TaskState) -> str:
    return task.place.rpartition("/")[2]


@contextmanager
def _unless_deleted() -> Iterator[None]:
    """Anyone can have deleted a task since the snapshot."""
    from label_studio_sdk.core.api_error import ApiError

    try:
        yield
    except ApiError as error:
        if error.status_code != 404:
            raise


def delete_doubled_tasks(client: Client, project: int, keys: Collection[str | None]) -> None:
    """The server finishes the import of a push that was killed, perhaps after the next push has looked."""
    seen: set[str] = set()
    for task in sorted(client.snapshot(project), key=lambda task: not task.answers):
        if task.withdrawn:
            continue
        if task.key in seen and task.key in keys and not task.answers:
            with _unless_deleted():
                client.sdk.tasks.delete(_id_of(task))
        seen.add(task.key)


def stream_address(client: Client, project: int) -> str:
    """The label stream, which shows one blind task at a time."""
    return f"{client.server.public_url}/projects/{project}/data?tab={_OWN_TAB}&labeling=1"
