"""Tasks as files, for a server that privlabel cannot reach."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from privlabel.annotation import stored_cases
from privlabel.annotation.cases import Case, Role
from privlabel.annotation.label_studio.tasks import LABEL_CONFIG, NOTICE
from privlabel.core.errors import PrivlabelError
from privlabel.core.messages import log
from privlabel.core.system.files import relative_path, write_text
from privlabel.study.database import Study
from privlabel.study.outputs.staged_images import KEY_FIELD, current_place, read_tasks, write_tasks


def keys_by_file(study: Study) -> dict[Path, set[str]]:
    keys: dict[tuple[str, str], set[str]] = defaultdict(set)
    for key, path, from_study in stored_cases.load_task_files(study):
        keys[path, from_study].add(key)
    by_file: dict[Path, set[str]] = defaultdict(set)
    for (path, from_study), held in keys.items():
        by_file[current_place(Path(path), (study.folder / from_study).resolve())] |= held
    return by_file


def check_target(study: Study, path: Path) -> None:
    """Only this study's own tasks may be replaced. An export that was saved under their name holds answers."""
    if not path.is_file() or not path.stat().st_size:
        return
    keys = {case.task_key(role) for case in stored_cases.load_cases(study) for role in Role}
    tasks = read_tasks(path)
    if tasks is None or not all(str(task["data"][KEY_FIELD]) in keys for task in tasks):
        raise PrivlabelError(f"{path} exists, and this study did not write it. Choose another --output.")


def not_yet_handed_over(study: Study, cases: Sequence[Case], role: Role, path: Path) -> list[Case]:
    """Label Studio doubles a task that is imported twice, so leave out those in another file or seen on a server."""
    elsewhere = {key for file, keys in keys_by_file(study).items() if file != path for key in keys}
    elsewhere |= {task.key for task in stored_cases.load_tasks(study)}
    return [case for case in cases if case.task_key(role) not in elsewhere]


def write_task_file(study: Study, path: Path, keys: Sequence[str | None], tasks: Sequence[dict[str, Any]]) -> None:
    if repeated := len(keys_by_file(study)[path].intersection(keys)):
        log.warning(
            "%s had %d of these tasks before. If you imported it then, do not import them again.", path.name, repeated
        )
    write_text(path.with_suffix(".config.xml"), LABEL_CONFIG)
    write_text(path.with_suffix(".instructions.html"), NOTICE)
    write_tasks(path, tasks)
    stored_cases.save_task_file(study, keys, str(path), relative_path(path, study.folder))
