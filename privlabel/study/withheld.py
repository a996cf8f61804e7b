"""Pictures that are kept out of review, reports and releases, in whatever bytes they come."""

import json
from collections.abc import Callable, Collection, Iterable, Mapping

import numpy as np

from privlabel.core.ratings.arrays import Mask
from privlabel.study.catalog import Catalog
from privlabel.study.database import Study

_WITHHELD = "withheld JOIN contents ON picture = content WHERE NOT lifted"


def withheld_contents(study: Study) -> dict[int, str]:
    """Who withheld each image, by its content's id."""
    return dict(study.db.execute(f"SELECT id, flagged_by FROM {_WITHHELD}"))


def withheld_images(study: Study, catalog: Catalog) -> Mask:
    return np.isin(catalog.contents, list(withheld_contents(study)))


def withheld_originals(study: Study) -> dict[int, int]:
    """The picture of each content that was withheld for its own sake, and not as a copy."""
    return dict(study.db.execute(f"SELECT id, picture FROM {_WITHHELD} AND copy_of IS NULL"))


def note_flags(study: Study, flags: Iterable[tuple[int, str]]) -> None:
    """New flags only: each withholds its image, even one that the maintainer had let back in."""
    flags = list(flags)
    study.db.executemany(
        "DELETE FROM withheld WHERE copy_of = (SELECT picture FROM contents WHERE id = ?) AND lifted",
        [(content,) for content, _ in flags],
    )
    study.db.executemany(
        """INSERT INTO withheld SELECT picture, ?2, 0, NULL FROM contents WHERE id = ?1
           ON CONFLICT DO UPDATE SET flagged_by = iif(lifted, ?2, flagged_by), lifted = 0, copy_of = NULL""",
        flags,
    )


def set_withheld(study: Study, contents: Iterable[int], *, lifted: bool) -> None:
    """Whatever was withheld or let back in as a copy of these is decided afresh."""
    rows = [(content, lifted) for content in contents]
    with study.writing():
        study.db.executemany(
            "DELETE FROM withheld WHERE copy_of = (SELECT picture FROM contents WHERE id = ?) AND lifted != ?", rows
        )
        study.db.executemany(
            """INSERT INTO withheld SELECT picture, 'the maintainer', ?2, NULL FROM contents WHERE id = ?1
               ON CONFLICT DO UPDATE SET lifted = ?2, copy_of = iif(?2, copy_of, NULL)""",
            rows,
        )


def withhold_copies(study: Study, originals: Mapping[int, int]) -> None:
    """From each copy's content to the withheld picture. A copy that was let back in stays in."""
    study.db.executemany(
        """INSERT OR IGNORE INTO withheld SELECT picture, flagged_by, 0, content FROM contents, withheld
           WHERE id = ? AND content = ? AND NOT lifted""",
        originals.items(),
    )


def pass_on_withholding(study: Study, earlier: int, content: int) -> bool:
    """Returns whether there was any."""
    added = study.db.execute(
        """INSERT OR IGNORE INTO withheld SELECT (SELECT picture FROM contents WHERE id = ?), flagged_by, 0, copy_of
           FROM withheld WHERE content = (SELECT picture FROM contents WHERE id = ?) AND NOT lifted""",
        (content, earlier),
    )
    return bool(added.rowcount)


def let_back_in(study: Study) -> set[int]:
    """The contents, among which are their pictures."""
    rows = study.db.execute("SELECT id FROM withheld JOIN contents ON picture = content WHERE lifted")
    return {content for (content,) in rows}


def accept_findings(study: Study, findings: Mapping[int | None, Collection[str]]) -> None:
    """By picture, what had been found in it when it was let in."""
    rows = [(picture, json.dumps(sorted(found))) for picture, found in findings.items() if picture]
    study.db.executemany("INSERT OR REPLACE INTO accepted VALUES (?, ?)", rows)


def accepted_findings(study: Study) -> dict[int, set[str]]:
    """By picture. One that format 2 has let in has no entry."""
    return {picture: set(json.loads(text)) for picture, text in study.db.execute("SELECT * FROM accepted")}


def doubt_again(study: Study, picture: int) -> None:
    """If it was let in, that was before a screener saw something in it."""
    study.db.execute("DELETE FROM withheld WHERE content = ? AND lifted", (picture,))


def undoing(study: Study, pictures: Iterable[int | None]) -> Callable[[Study], None]:
    """A function that makes these pictures, and their copies, as withheld as they are now."""
    own = """FROM withheld
             WHERE content IN (SELECT value FROM json_each(?1)) OR copy_of IN (SELECT value FROM json_each(?1))"""
    listed = (json.dumps(list(pictures)),)
    rows = study.db.execute(f"SELECT * {own}", listed).fetchall()
    accepted = "FROM accepted WHERE picture IN (SELECT value FROM json_each(?))"
    findings = study.db.execute(f"SELECT * {accepted}", listed).fetchall()

    def undo(later: Study) -> None:
        with later.writing():
            later.db.execute(f"DELETE {own}", listed)
            later.db.executemany("INSERT OR REPLACE INTO withheld VALUES (?, ?, ?, ?)", rows)
            later.db.execute(f"DELETE {accepted}", listed)
            later.db.executemany("INSERT INTO accepted VALUES (?, ?)", findings)

    return undo
