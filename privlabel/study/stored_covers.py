"""What a redaction paints over. `curation/redaction` finds it, people correct it, and the gate applies it."""

import hashlib
import json
import secrets
from collections.abc import Collection, Iterable, Sequence
from dataclasses import astuple, dataclass, replace
from typing import NamedTuple

from privlabel.core.boxes import Box
from privlabel.study.database import Study
from privlabel.study.drawn_boxes import BoxEdit, load_box_edits
from privlabel.study.revisions import note_covers_changed, note_stored, stored_at

_REDACTED_FOR = "redacted for"
_EDITION = "found coverings"
"""Drawn anew at each change. A count could come twice, after a rollback or in a copy of the study."""
_FOUND = """SELECT content, sha256, covers, located, doubt, basis FROM coverings JOIN contents ON id = content
            WHERE attributes = ?"""
_last_read: dict[tuple[str, int, str], dict[str, "Covering"]] = {}


class Cover(NamedTuple):
    box: Box
    """With its margin."""
    attributes: tuple[str, ...]
    """The ids of what it may hide."""
    is_drawn: bool = False


@dataclass(frozen=True)
class Covering:
    """Of one content, for one set of attributes."""

    covers: tuple[Cover, ...]
    located: tuple[str, ...]
    """The ids of the attributes whose place is known. Any other that is seen keeps the photo out."""
    doubt: float
    """From 0 to 1: how much it needs a person's look."""
    basis: str
    """A digest of the regions and the models from which it was made."""

    @property
    def boxes(self) -> list[Box]:
        return [cover.box for cover in self.covers]

    @property
    def digest(self) -> str:
        """Equal where the same pixels are painted."""
        return _digest(sorted(self.boxes))


def redacted_for(study: Study) -> list[str]:
    """The ids of the attributes of the latest redaction; none if there was none."""
    return list(json.loads(study.fact(_REDACTED_FOR) or "[]"))


def set_redacted_for(study: Study, attributes: Sequence[str]) -> None:
    with study.writing():
        if list(attributes) != redacted_for(study):
            study.set_fact(_REDACTED_FOR, json.dumps(attributes))
            note_covers_changed(study)


def save_covering(study: Study, attributes: Collection[str], content: int, covering: Covering) -> None:
    with study.writing():
        covers, located, doubt, basis = astuple(covering)
        study.db.execute(
            "INSERT OR REPLACE INTO coverings VALUES (?, ?, ?, ?, ?, ?)",
            (_digest(sorted(attributes)), content, json.dumps(covers), json.dumps(located), doubt, basis),
        )
        note_stored(study, _EDITION, secrets.randbits(62))
        note_covers_changed(study)


def load_coverings(study: Study, attributes: Collection[str]) -> dict[str, Covering]:
    """By content hash, with people's edits. A content that has not been checked for these attributes has none."""
    with study.reading():
        return _as_found(study, _digest(sorted(attributes))) | edited_coverings(study, attributes)


def edited_coverings(study: Study, attributes: Collection[str]) -> dict[str, Covering]:
    """Those of `load_coverings` that a person has changed, without reading the others."""
    with study.reading():
        edits = load_box_edits(study)
        query = f"{_FOUND} AND content IN (SELECT value FROM json_each(?))"
        rows = study.db.execute(query, (_digest(sorted(attributes)), json.dumps(list(edits))))
        return {sha256: _edited(_covering(*fields), edits[content]) for content, sha256, *fields in rows}


def _as_found(study: Study, attributes: str) -> dict[str, Covering]:
    """The last that were read stay at hand, as each edit in the viewer asks for all of them and changes none."""
    state = study.token, stored_at(study, _EDITION), attributes
    if (coverings := _last_read.get(state)) is None:
        coverings = {sha256: _covering(*fields) for _, sha256, *fields in study.db.execute(_FOUND, (attributes,))}
        _last_read.clear()
        _last_read[state] = coverings
    return coverings


def _covering(listed: str, located: str, doubt: float, basis: str) -> Covering:
    covers = tuple(Cover(Box(*box), tuple(ids)) for box, ids, _ in json.loads(listed))
    return Covering(covers, tuple(json.loads(located)), doubt, basis)


def _edited(found: Covering, edits: Sequence[BoxEdit]) -> Covering:
    """A person has looked at it, which ends the doubt."""
    kept = [cover for cover in found.covers if not any(edit.removes(cover.box) for edit in edits)]
    drawn = [Cover(edit.box, (edit.attribute,), is_drawn=True) for edit in edits if edit.attribute]
    located = dict.fromkeys([*found.located, *(cover.attributes[0] for cover in drawn)])
    return replace(found, covers=(*kept, *drawn), located=tuple(located), doubt=0)


def _digest(values: Iterable[object]) -> str:
    return hashlib.sha256(json.dumps(list(values)).encode()).hexdigest()[:16]
