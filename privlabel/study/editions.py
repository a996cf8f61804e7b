"""Storing an import: as a new table, as a new edition of an earlier one, or not at all.

An edition replaces the old one, and says something new only where it differs. Its other values keep their rank among
later imports, and its other rows keep the picture that they were about.
"""

import json
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from privlabel.core.images.keys import match_keys
from privlabel.core.ratings.arrays import UNKNOWN, Mask, Positions
from privlabel.core.system.files import found_again, relative_path
from privlabel.study.annotations import save_class_sets
from privlabel.study.database import Study
from privlabel.study.files import load_files
from privlabel.study.licences import save_licences
from privlabel.study.sources import Cells, Kind, add_source, digest_of, load_cells, load_source
from privlabel.study.splits import remove_official, save_splits


@dataclass(frozen=True)
class Import:
    kind: Kind
    name: str
    path: Path | None
    """Absolute; None for a table that has no place."""
    cells: Cells
    long_rows: Mask | None = None
    """(keys, attributes): for a table with a row per cell, which cells have one."""
    credit: str = ""
    run: int | None = None
    licences: Mapping[str, str] = field(default_factory=dict)
    """By key."""


@dataclass(frozen=True)
class _Earlier:
    id: int
    kind: Kind
    digest: str
    retired: bool
    same_place: bool
    has_place: bool


def store_import(study: Study, new: Import, *, resuming: bool = False) -> bool:
    """Returns whether it replaced an earlier edition, be it the same.

    Importing an unchanged table states all of it again, unless this is only an audit `resuming`.
    """
    with study.writing():
        digest, earlier = digest_of(study, new.cells), _earlier(study, new, resuming)
        here = [one for one in earlier if one.same_place]
        alike = [one for one in earlier if one.kind == new.kind]
        candidates = here[:1] or [one for one in alike if not one.retired]
        if resuming and (known := next((one for one in candidates if one.digest == digest), None)):
            _set_place(study, known.id, new.path)
            save_class_sets(study, known.id, new.cells.class_sets)
            save_licences(study, known.id, new.cells.keys, new.licences)
            if not known.retired:
                _renew_splits(study, known.id, new.cells)
            return False

        if new.kind == "corrections":
            _take_back_as_labels(study, digest, here, earlier)
        repeated = [one for one in alike if one.digest == digest and (one.same_place or not one.has_place)]
        study.db.executemany("DELETE FROM sources WHERE id = ?", [(one.id,) for one in repeated])
        editions = {}
        for one in here:
            if one.kind == new.kind and one not in repeated and (resuming or not one.retired):
                old = load_cells(study, load_source(study, one.id))
                if _keeps_most_rows(old, new, rows := _rows_in(study, old, new.cells)):
                    editions[one.id] = old, rows
                    if one.retired:  # All before it were replaced in their turn.
                        break
        cells, splits = new.cells, dict(new.cells.splits)
        if editions:
            old, rows = next(iter(editions.values()))
            remove_official(study, {key: name for key, name in old.splits.items() if key not in splits})
            if not any(one.same_place and not one.retired for one in repeated):
                cells = _carried_over(old, cells, rows)
                splits = {key: name for key, name in splits.items() if old.splits.get(key) != name}
        study.db.executemany("UPDATE sources SET retired = 1 WHERE id = ?", [(source,) for source in editions])
        _set_place(
            study, source := add_source(study, new.kind, new.name, cells, run=new.run, credit=new.credit), new.path
        )
        save_licences(study, source, cells.keys, new.licences)
        save_splits(study, "official", splits)
    return bool(editions) or any(one.same_place for one in repeated)


def _earlier(study: Study, new: Import, resuming: bool) -> list[_Earlier]:
    """The imports of the same run, or of labels and corrections, newest first."""
    abandoned = {
        path for (path,) in study.db.execute("SELECT path FROM folders WHERE id NOT IN (SELECT folder FROM files)")
    }

    def same_place(name: str, path: str | None, from_study: str) -> bool:
        if new.path is None or path == "":
            return False
        if path is None:  # Format 1 kept only the name, as it was typed.
            return name == new.name or new.path in (Path(name).resolve(), (study.folder.parent / name).resolve())
        places = found_again(path, from_study, study.folder)
        # An audit's label file moves with its folder of images.
        left_behind = not places or str(Path(path).parent) in abandoned
        moved = resuming and left_behind and Path(path).name == new.path.name
        return Path(path) == new.path or new.path in places or moved

    rows = study.db.execute(
        "SELECT id, kind, digest, retired, name, path, from_study FROM sources WHERE run IS ? ORDER BY id DESC",
        (new.run,),
    )
    return [
        _Earlier(source, kind, digest, bool(retired), same_place(name, path, from_study), bool(path))
        for source, kind, digest, retired, name, path, from_study in rows.fetchall()
    ]


def _take_back_as_labels(study: Study, digest: str, here: list[_Earlier], earlier: list[_Earlier]) -> None:
    """Corrections that were first imported as plain labels stop standing in for the originals."""
    versions = [one for one in here if one.kind == "labels"]
    if not versions or versions[0].retired or versions[0].digest != digest:
        return
    mistaken, *editions = versions
    if editions or any(one.kind == "labels" and not one.retired and one != mistaken for one in earlier):
        study.db.execute("DELETE FROM sources WHERE id = ?", (mistaken.id,))
        study.db.executemany("UPDATE sources SET retired = 0 WHERE id = ?", [(one.id,) for one in editions[:1]])


def retire_other_models(study: Study, path: Path, models: Collection[str]) -> None:
    """For a new edition of a vote file, from which all rows of a model may have been deleted."""
    study.db.execute(
        """UPDATE sources SET retired = 1 WHERE path = ? AND run IN
           (SELECT id FROM runs WHERE model NOT IN (SELECT value FROM json_each(?)))""",
        (str(path), json.dumps(list(models))),
    )


def _set_place(study: Study, source: int, path: Path | None) -> None:
    if path is not None:
        study.db.execute(
            "UPDATE sources SET path = ?1, from_study = ?2 WHERE id = ?3 AND path IS NOT ?1",
            (str(path), relative_path(path, study.folder), source),
        )


def _renew_splits(study: Study, source: int, new: Cells) -> None:
    """For an edition in which nothing but the splits has changed."""
    old = load_source(study, source).splits
    if old != new.splits:
        remove_official(study, {key: name for key, name in old.items() if key not in new.splits})
        save_splits(study, "official", {key: name for key, name in new.splits.items() if old.get(key) != name})
        study.db.executemany(
            "UPDATE keys SET split = ? WHERE source = ? AND position = ?",
            [(new.splits.get(key), source, row) for row, key in enumerate(new.keys)],
        )


def _rows_in(study: Study, old: Cells, new: Cells) -> tuple[Positions, Positions]:
    """The rows of the images that both have, in the old table and in the new."""
    found = match_keys(new.keys, old.keys, range(len(old.keys))).found
    if old.pictures:  # A key may have been renamed together with its file.
        files, taken = load_files(study), set(found.values())
        free = {old.pictures[key]: row for row, key in enumerate(old.keys) if key in old.pictures and row not in taken}
        unmatched = [key for key in new.keys if key not in found]
        for key, file in match_keys(unmatched, [one.name for one in files]).found.items():
            if (picture := files[file].picture) in free:
                found[key] = free.pop(picture)
    rows = [row for row, key in enumerate(new.keys) if key in found]
    return np.array([found[new.keys[row]] for row in rows], np.intp), np.array(rows, np.intp)


def _keeps_most_rows(old: Cells, new: Import, rows: tuple[Positions, Positions]) -> bool:
    """Otherwise the path was only used again, for the next batch."""
    before, after = rows
    had = old.codes != UNKNOWN
    if new.long_rows is not None and had.any():
        return bool(2 * (had[before] & new.long_rows[after]).sum() > had.sum())
    return 2 * len(set(before.tolist())) > len(old.keys)


def _carried_over(old: Cells, new: Cells, rows: tuple[Positions, Positions]) -> Cells:
    assert old.since is not None
    before, after = rows
    unchanged = old.codes[before] == new.codes[after]
    since = np.zeros(new.codes.shape, np.int32)
    since[after] = np.where(unchanged, old.since[before], 0)
    # A column that was added or deleted says nothing of whether someone has looked at a new picture.
    in_both = (old.codes != UNKNOWN).any(axis=0) & (new.codes != UNKNOWN).any(axis=0)
    untouched = unchanged[:, in_both].all(axis=1)
    pictures = {
        new.keys[new_row]: old.pictures[old.keys[old_row]]
        for old_row, new_row in zip(before[untouched].tolist(), after[untouched].tolist(), strict=True)
        if old.keys[old_row] in old.pictures
    }
    return replace(new, since=since, pictures=pictures)
