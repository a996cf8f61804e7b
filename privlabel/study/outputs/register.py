"""Where a study's reports, tasks and releases are written, so that a held image can be followed there."""

from contextlib import suppress
from pathlib import Path
from typing import Literal

from privlabel.core.errors import PrivlabelError
from privlabel.core.system.files import relative_path
from privlabel.core.system.places import note_place
from privlabel.study.database import Study

OutputKind = Literal["report", "tasks", "release", "redacted"]


def note_output(study: Study, kind: OutputKind, path: Path) -> None:
    """Before its first image is written, as the process can be killed at any moment."""
    path = path.resolve()
    if not study.read_only and path not in find_outputs(study, kind):
        study.db.execute(
            "INSERT OR REPLACE INTO outputs VALUES (?, ?, ?)", (kind, str(path), relative_path(path, study.folder))
        )


def find_outputs(study: Study, kind: OutputKind) -> list[Path]:
    """Each where it was written, and where it would be if it has moved with the study. It need not exist."""
    pairs = output_places(study, kind)
    return list(dict.fromkeys(place for pair in pairs for place in pair))


def output_places(study: Study, kind: OutputKind) -> list[tuple[Path, Path]]:
    rows = study.db.execute("SELECT path, from_study FROM outputs WHERE kind = ? ORDER BY path", (kind,))
    return [(Path(path), (study.folder / relative).resolve()) for path, relative in rows]


def note_study(study: Study) -> None:
    """So that `publish` can check a release against it."""
    with suppress(PrivlabelError):  # Without the note, it asks.
        note_place(study.token, study.folder)
