"""Where a study's reports and releases were written, so that a withheld image can be followed there."""

from pathlib import Path
from typing import Literal

from privlabel.core.system.files import found_again, relative_path
from privlabel.study.database import Study

Kind = Literal["report", "release"]


def note_output(study: Study, kind: Kind, path: Path) -> None:
    path = path.resolve()
    if not study.read_only and path not in find_outputs(study, kind):
        study.db.execute(
            "INSERT OR REPLACE INTO outputs VALUES (?, ?, ?)", (kind, str(path), relative_path(path, study.folder))
        )


def find_outputs(study: Study, kind: Kind) -> list[Path]:
    rows = study.db.execute("SELECT path, from_study FROM outputs WHERE kind = ? ORDER BY path", (kind,)).fetchall()
    return list(dict.fromkeys(place for path, relative in rows for place in found_again(path, relative, study.folder)))
