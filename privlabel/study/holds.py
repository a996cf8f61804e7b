"""Why an image may not go out. Features store their holds here, with the state of the study that they are for."""

from collections.abc import Mapping
from enum import StrEnum

from privlabel.study.database import Study
from privlabel.study.revisions import note_stored, revision, stored_at


class Hold(StrEnum):
    WITHHELD = "withheld"
    """By a person, or as a copy of such an image. `withheld.py` keeps these, and who it was."""
    SENSITIVE = "sensitive"
    NUDITY = "nudity"
    UNCLEARED = "not cleared"
    """By the study's screening."""
    UNCOVERED = "not covered"
    """By the study's latest redaction. For a covered photo this takes the place of the last."""


def save_holds(study: Study, hold: Hold, reasons: Mapping[int, str], at: int, *, lasting: bool) -> None:
    """All of one kind, by content, as worked out from the revision `at`. Unless `lasting`, they serve one command."""
    with study.writing():
        if at > stored_at(study, hold):  # Otherwise another process has been quicker, with newer ones.
            study.db.execute("DELETE FROM holds WHERE kind = ?", (hold,))
            study.db.executemany("INSERT INTO holds VALUES (?, ?, ?)", [(hold, *row) for row in reasons.items()])
            note_stored(study, hold, at)
        if not lasting:
            note_stored(study, "evidence", revision(study, "evidence") + 1)


def load_holds(study: Study, hold: Hold) -> dict[str, str]:
    """The reasons, by content hash. A hold is on the picture, in whatever bytes it comes."""
    if hold == Hold.WITHHELD:
        query = "SELECT sha256, ? FROM withheld JOIN contents ON picture = content WHERE NOT lifted"
    else:
        query = """SELECT own.sha256, reason FROM holds JOIN contents AS held ON held.id = content
                   JOIN contents AS own ON own.picture = held.picture WHERE kind = ?"""
    return dict(study.db.execute(query, (hold,)))
