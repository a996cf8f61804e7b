"""Pictures that are kept out of review, reports and releases, in whatever bytes they come."""

import json
from collections.abc import Collection, Iterable, Mapping

import numpy as np

from privlabel.core.ratings.arrays import Mask
from privlabel.study.catalog import Catalog
from privlabel.study.database import Study

_WITHHELD = "withheld JOIN contents ON picture = content WHERE NOT lifted"
_PICTURES = "SELECT picture FROM contents WHERE id IN (SELECT value FROM json_each(?1))"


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
    if not flags:
        return
    contents = [content for content, _ in flags]
    _overrule(study, contents)
    _forget_copies(study, contents, lifted=False)
    study.db.executemany(
        """INSERT INTO withheld SELECT picture, ?2, 0, NULL FROM contents WHERE id = ?1
           ON CONFLICT DO UPDATE SET flagged_by = iif(lifted, ?2, flagged_by), lifted = 0, copy_of = NULL""",
        flags,
    )


def set_withheld(study: Study, contents: Iterable[int], *, lifted: bool, action: int | None = None) -> None:
    """Whatever was withheld or let back in as a copy of these is decided afresh. An `action` can be undone."""
    contents = list(contents)
    rows = [(content, lifted) for content in contents]
    with study.writing():
        if action is None:
            _overrule(study, contents)
        else:
            _remember(study, contents, action, lifted=lifted)
        _forget_copies(study, contents, lifted=lifted)
        study.db.executemany(
            """INSERT INTO withheld SELECT picture, 'the maintainer', ?2, NULL FROM contents WHERE id = ?1
               ON CONFLICT DO UPDATE SET flagged_by = iif(lifted AND NOT ?2, excluded.flagged_by, flagged_by),
                                         lifted = ?2, copy_of = iif(?2, copy_of, NULL)""",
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
    """With the actions that led to it, so that undoing them frees both. Returns whether there was any."""
    new, old = (f"(SELECT picture FROM contents WHERE id = ?{number})" for number in (1, 2))
    added = study.db.execute(
        f"""INSERT OR IGNORE INTO withheld SELECT {new}, flagged_by, 0, copy_of
            FROM withheld WHERE content = {old} AND NOT lifted""",
        (content, earlier),
    ).rowcount
    if added:  # That the earlier picture was once let in says nothing for this one.
        study.db.execute(
            f"""INSERT OR IGNORE INTO withholdings
                SELECT action, {new}, is_named, iif(lifted, NULL, flagged_by), nullif(lifted, 1), copy_of, NULL,
                       is_overruled
                FROM withholdings WHERE picture = {old} ORDER BY rowid""",
            (content, earlier),
        )
    return bool(added)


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
    _overrule(study, [picture])
    study.db.execute("DELETE FROM withheld WHERE content = ? AND lifted", (picture,))


def undo_withholding(study: Study, action: int) -> int:
    """Returns how many of the action's pictures stay as they are, since they were decided again."""
    with study.writing():
        rows = study.db.execute(
            """SELECT rowid, picture, is_named, is_overruled, flagged_by, lifted, copy_of, findings FROM withholdings
               WHERE action = ? ORDER BY is_named DESC""",
            (action,),
        ).fetchall()
        restored, kept = set(), 0
        for row, picture, is_named, is_overruled, *before in rows:
            counts = not is_overruled and (is_named or before[2] in restored)
            if counts and not _hand_on(study, row, picture, before):
                _restore(study, picture, *before)
                restored.add(picture)
            else:
                kept += is_named
        study.db.execute("DELETE FROM withholdings WHERE action = ?", (action,))
        # A copy is withheld only while its original is. The next search finds any that another original holds.
        study.db.execute(
            """DELETE FROM withheld WHERE NOT lifted AND copy_of NOT NULL
               AND (content IN (SELECT value FROM json_each(?1)) OR copy_of IN (SELECT value FROM json_each(?1)))
               AND copy_of NOT IN (SELECT content FROM withheld WHERE NOT lifted AND copy_of IS NULL)""",
            (json.dumps(list(restored)),),
        )
    return kept


def _remember(study: Study, contents: list[int], action: int, *, lifted: bool) -> None:
    study.db.execute(
        f"""WITH named AS ({_PICTURES}),
                changed AS (SELECT picture FROM named
                            UNION SELECT content FROM withheld WHERE copy_of IN named AND lifted != ?3)
           INSERT INTO withholdings SELECT ?2, picture, picture IN named, flagged_by, lifted, copy_of, findings, 0
           FROM changed LEFT JOIN withheld ON content = picture LEFT JOIN accepted USING (picture)""",
        (json.dumps(contents), action, lifted),
    )


def _forget_copies(study: Study, contents: list[int], *, lifted: bool) -> None:
    """Those that were decided the other way."""
    query = f"DELETE FROM withheld WHERE copy_of IN ({_PICTURES}) AND lifted != ?2"
    study.db.execute(query, (json.dumps(contents), lifted))


def _overrule(study: Study, contents: list[int]) -> None:
    """No undoing of an earlier action may take back what an annotator or a command has now decided."""
    query = f"UPDATE withholdings SET is_overruled = 1 WHERE picture IN ({_PICTURES})"
    study.db.execute(query, (json.dumps(contents),))


def _hand_on(study: Study, row: int, picture: int, before: list[object]) -> bool:
    """To the next action on the picture, whose undoing then goes back that far. Returns whether there is one."""
    changed = study.db.execute(
        """UPDATE withholdings SET flagged_by = ?, lifted = ?, copy_of = ?, findings = ?
           WHERE rowid = (SELECT min(rowid) FROM withholdings WHERE picture = ? AND rowid > ?)""",
        (*before, picture, row),
    )
    return bool(changed.rowcount)


def _restore(
    study: Study, picture: int, flagged_by: str | None, lifted: int | None, copy_of: int | None, findings: str | None
) -> None:
    study.db.execute("DELETE FROM withheld WHERE content = ?", (picture,))
    study.db.execute("DELETE FROM accepted WHERE picture = ?", (picture,))
    if flagged_by is not None:
        study.db.execute("INSERT INTO withheld VALUES (?, ?, ?, ?)", (picture, flagged_by, lifted, copy_of))
    if findings is not None:
        study.db.execute("INSERT INTO accepted VALUES (?, ?)", (picture, findings))
