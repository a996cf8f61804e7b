"""Counts of a study's changes, which triggers keep, and the count for which something was last worked out."""

from typing import Literal

from privlabel.study.database import Study

Changes = Literal["pictures", "evidence"]
"""Of the files and of what is withheld; or of those and all else that results rest on."""
_REPORT, COVERS = "report", "covers"


def revision(study: Study, changes: Changes) -> int:
    return stored_at(study, changes)


def stored_at(study: Study, name: str) -> int:
    row = study.db.execute("SELECT number FROM revisions WHERE name = ?", (name,)).fetchone()
    return -1 if row is None else int(row[0])


def note_stored(study: Study, name: str, at: int) -> None:
    study.db.execute("INSERT OR REPLACE INTO revisions VALUES (?, ?)", (name, at))


def note_covers_changed(study: Study) -> None:
    """They have a count of their own, so that no gate reads them again for every vote."""
    note_stored(study, COVERS, stored_at(study, COVERS) + 1)


def note_report(study: Study, at: int) -> None:
    note_stored(study, _REPORT, at)


def report_is_current(study: Study) -> bool:
    return stored_at(study, _REPORT) == revision(study, "evidence")
