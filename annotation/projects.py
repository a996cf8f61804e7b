"""The study's projects on a server: one for review, and one for adjudication."""

import secrets
from collections.abc import Collection

from privlabel.annotation.cases import Role
from privlabel.annotation.client import Client
from privlabel.annotation.exports import TaskState
from privlabel.annotation.tasks import LABEL_CONFIG, NOTICE
from privlabel.core.errors import PrivlabelError
from privlabel.core.study.database import Study

# Anyone can answer in the adjudication project. That must not take a task away from the adjudicator.
_OPEN_TO_ALL = 100


class DeletedProjectError(PrivlabelError):
    pass


def has_projects(study: Study) -> bool:
    return bool(study.db.execute("SELECT 1 FROM projects").fetchone())


def find_project(study: Study, client: Client, role: Role) -> int | None:
    """The project's id; None if this server never had one."""
    identity = client.server.name, role
    row = study.db.execute("SELECT marker, project FROM projects WHERE server = ? AND role = ?", identity).fetchone()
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
    identity = client.server.name, role
    try:
        project = find_project(study, client, role)
    except DeletedProjectError:
        if not again:
            raise
        project = None
    overlap = annotators if role == "review" else _OPEN_TO_ALL
    if project is None:
        marker = f"privlabel-{secrets.token_hex(6)}"
        study.db.execute("INSERT OR REPLACE INTO projects VALUES (?, ?, ?, NULL)", (*identity, marker))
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
    study.db.execute("UPDATE projects SET project = ? WHERE server = ? AND role = ?", (project, *identity))
    hide_thumbnails(client, project)
    if client.sdk.projects.get(project).maximum_annotations != overlap:
        client.sdk.projects.update(project, maximum_annotations=overlap)
        if client.sdk.projects.get(project).maximum_annotations != overlap:
            raise PrivlabelError(
                f"The server will not give each task to {overlap} people. Set that in the project's settings."
            )
    return int(project)


def hide_thumbnails(client: Client, project: int) -> None:
    """Give our labeling config to a project whose table of tasks would show every photo, with no notice before it."""
    columns = client.get(f"/api/dm/columns/?project={project}").raise_for_status().json()["columns"]
    if any(column["type"] == "Image" for column in columns):
        client.sdk.projects.update(project, label_config=LABEL_CONFIG)


def delete_tasks(client: Client, tasks: Collection[TaskState]) -> None:
    from label_studio_sdk.core.api_error import ApiError

    for task in tasks:
        try:
            client.sdk.tasks.delete(task.place.rpartition("/")[2])
        except ApiError as error:
            if error.status_code != 404:  # Anyone can have deleted it since the snapshot.
                raise


def delete_doubled_tasks(client: Client, project: int, keys: Collection[str | None]) -> None:
    """The server finishes the import of a push that was killed, perhaps after the next push has looked."""
    seen: set[str] = set()
    spare = []
    for task in sorted(client.snapshot(project), key=lambda task: not task.answers):
        if task.key in seen and task.key in keys and not task.answers:
            spare.append(task)
        seen.add(task.key)
    delete_tasks(client, spare)


def stream_address(client: Client, project: int) -> str:
    """The label stream, which shows one blind task at a time."""
    return f"{client.server.public_url}/projects/{project}/data?labeling=1"
