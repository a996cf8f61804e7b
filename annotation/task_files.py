"""Tasks as files, for a server that privlabel cannot reach."""

import json
from collections import defaultdict
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Any

from privlabel.annotation import store
from privlabel.annotation.cases import Case, Role
from privlabel.annotation.tasks import KEY_FIELD, LABEL_CONFIG, NOTICE
from privlabel.core.errors import PrivlabelError
from privlabel.core.messages import log
from privlabel.core.system.files import discard_scratch, relative_path, write_text
from privlabel.study.database import Study
from privlabel.study.outputs import output_places


def images_beside(path: Path) -> Path:
    return path.with_name(f"{path.stem}-images")


def known_files(study: Study) -> list[Path]:
    """Also one that a killed push has not finished."""
    return list(dict.fromkeys(_place(*places) for places in output_places(study, "tasks")))


def keys_by_file(study: Study) -> dict[Path, set[str]]:
    keys: dict[tuple[str, str], set[str]] = defaultdict(set)
    for key, path, from_study in store.load_task_files(study):
        keys[path, from_study].add(key)
    by_file: dict[Path, set[str]] = defaultdict(set)
    for (path, from_study), held in keys.items():
        by_file[_place(Path(path), (study.folder / from_study).resolve())] |= held
    return by_file


def _place(written: Path, beside_the_study: Path) -> Path:
    """A file that has moved or been copied together with the study counts at its new place."""
    return beside_the_study if beside_the_study.exists() or images_beside(beside_the_study).exists() else written


def check_target(study: Study, path: Path) -> None:
    """Only this study's own tasks may be replaced. An export that was saved under their name holds answers."""
    if not path.is_file() or not path.stat().st_size:
        return
    keys = {case.task_key(role) for case in store.load_cases(study) for role in Role}
    tasks = _read_tasks(path)
    if tasks is None or not all(str(task["data"][KEY_FIELD]) in keys for task in tasks):
        raise PrivlabelError(f"{path} exists, and this study did not write it. Choose another --output.")


def remove_embedded(study: Study, keys: Collection[str | None]) -> None:
    """Take these tasks out of the files in which they hold their image."""
    for path in known_files(study):
        discard_scratch(path)
        if tasks := _read_tasks(path):
            kept = [t for t in tasks if not (t["data"][KEY_FIELD] in keys and t["data"]["image"].startswith("data:"))]
            if len(kept) < len(tasks):
                _write_tasks(path, kept)


def _read_tasks(path: Path) -> list[dict[str, Any]] | None:
    """None unless the file holds tasks as we write them."""
    try:
        tasks = json.loads(path.read_bytes())
        ours = isinstance(tasks, list) and all(
            t.keys() == {"data"} and {KEY_FIELD, "image"} <= t["data"].keys() for t in tasks
        )
    except (OSError, ValueError, AttributeError, RecursionError):
        return None
    return tasks if ours else None


def _write_tasks(path: Path, tasks: Sequence[dict[str, Any]]) -> None:
    write_text(path, json.dumps(tasks, indent=1, ensure_ascii=False) + "\n", private=True)


def not_yet_handed_over(study: Study, cases: Sequence[Case], role: Role, path: Path) -> list[Case]:
    """Label Studio doubles a task that is imported twice, so leave out those in another file or seen on a server."""
    elsewhere = {key for file, keys in keys_by_file(study).items() if file != path for key in keys}
    elsewhere |= {task.key for task in store.load_tasks(study)}
    return [case for case in cases if case.task_key(role) not in elsewhere]


def write_task_file(study: Study, path: Path, keys: Sequence[str | None], tasks: Sequence[dict[str, Any]]) -> None:
    if repeated := len(keys_by_file(study)[path].intersection(keys)):
        log.warning(
            "%s had %d of these tasks before. If you imported it then, do not import them again.", path.name, repeated
        )
    write_text(path.with_suffix(".config.xml"), LABEL_CONFIG)
    write_text(path.with_suffix(".instructions.html"), NOTICE)
    _write_tasks(path, tasks)
    store.save_task_file(study, keys, str(path), relative_path(path, study.folder))
