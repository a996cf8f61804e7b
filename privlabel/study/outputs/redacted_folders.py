"""The folders that `redact` writes. They hold nothing but photos, so the study has the record of them."""

import hashlib
import json
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from privlabel.core.errors import PrivlabelError
from privlabel.core.system.files import discard_scratch, write_bytes
from privlabel.core.wording import some
from privlabel.pictures.file_bytes import UnreadableImageError, file_stamp, read_bytes
from privlabel.study.database import Study
from privlabel.study.originals import Originals
from privlabel.study.outputs.register import note_output, output_places
from privlabel.study.stored_covers import Covering, edited_coverings
from privlabel.study.stored_files import StoredFile

_TAKEN_OUT = ""


@dataclass(frozen=True)
class Copy:
    original: str
    """The hash of the content that it was made from."""
    covers: str
    sha256: str
    stamp: str


class RedactedFolder:
    def __init__(self, study: Study, folder: Path) -> None:
        self._study, self.folder = study, folder
        # One that has moved together with the study is still recorded under its old place.
        places = [written for written, beside in output_places(study, "redacted") if folder in (written, beside)]
        self._key = str(places[0] if places else folder)
        rows = study.db.execute(
            """SELECT path, contents.sha256, covers, redacted_files.sha256, stamp
               FROM redacted_files JOIN contents ON id = content WHERE folder = ?""",
            (self._key,),
        )
        self.copies = {path: Copy(*fields) for path, *fields in rows}
        self._fact = f"redacted into {self._key}"
        self.made_from, *self.attributes = json.loads(study.fact(self._fact) or '[""]')
        """The folder of originals, and the ids of what is covered."""

    def note_made_from(self, originals: Path, attributes: Sequence[str]) -> None:
        with self._study.writing():
            self._study.set_fact(self._fact, json.dumps([str(originals), *attributes]))

    def has(self, path: str) -> bool:
        """Whether that file is there as it was written."""
        copy, place = self.copies.get(path), self.folder / path
        with suppress(UnreadableImageError):
            return bool(copy and (copy.stamp == (file_stamp(place) or None) or read_bytes(place)[1] == copy.sha256))
        return False

    def shows(self, path: str, original: StoredFile, covering: Covering) -> bool:
        """Whether it has that very content there, under those very covers."""
        copy = self.copies.get(path)
        return bool(
            copy and (copy.original, copy.covers) == (original.found.sha256, covering.digest) and self.has(path)
        )

    def write(self, path: str, data: bytes, original: StoredFile, covering: Covering) -> None:
        """Of a path that is free. It is recorded first, as the process can be killed at any moment."""
        copy = Copy(original.found.sha256, covering.digest, hashlib.sha256(data).hexdigest(), "")
        if self._key == str(self.folder):
            note_output(self._study, "redacted", self.folder)
        self._study.db.execute(
            "INSERT OR REPLACE INTO redacted_files VALUES (?, ?, ?, ?, ?, '')",
            (self._key, path, original.content, copy.covers, copy.sha256),
        )
        self.copies[path] = copy
        write_bytes(self.folder / path, data)
        self._study.db.execute(
            "UPDATE redacted_files SET stamp = ? WHERE folder = ? AND path = ?",
            (file_stamp(self.folder / path), self._key, path),
        )

    def take_out(self, paths: Iterable[str]) -> None:
        """Their records stay, under covers that no photo has, so that `status` asks for them to be written again."""
        query = "UPDATE redacted_files SET covers = ? WHERE folder = ? AND path = ?"
        for path in list(paths):
            self._delete(path)
            if self.copies[path].covers != _TAKEN_OUT:
                self._study.db.execute(query, (_TAKEN_OUT, self._key, path))
                self.copies[path] = replace(self.copies[path], covers=_TAKEN_OUT)

    def remove(self, paths: Iterable[str]) -> None:
        """And the folders that this empties, as their names can tell something. A user's own edit of a copy stays."""
        for path in list(paths):
            self._delete(path)
            self._study.db.execute("DELETE FROM redacted_files WHERE folder = ? AND path = ?", (self._key, path))
            del self.copies[path]
            with suppress(OSError):
                for parent in Path(path).parents[:-1]:
                    (self.folder / parent).rmdir()

    def _delete(self, path: str) -> None:
        discard_scratch(self.folder / path)
        if self.has(path):
            (self.folder / path).unlink(missing_ok=True)  # The viewer's follow-up may be at it too.


def require_only_ours(folder: Path, written: RedactedFolder | None) -> None:
    """Any other file there would be overwritten, or published unchecked."""
    if folder.exists() and not folder.is_dir():
        raise PrivlabelError(f"{folder} is a file. Give --output a folder.")
    found = (path.relative_to(folder) for path in folder.rglob("*") if not path.is_dir())
    visible = sorted(path.as_posix() for path in found if not any(part.startswith(".") for part in path.parts))
    if others := [path for path in visible if not (written and written.has(path))]:
        raise PrivlabelError(
            f"{folder} holds files that this study did not write, or that have changed since: {some(others, 3)}. "
            "Move them, or choose another --output."
        )


def redacted_folders(study: Study) -> list[RedactedFolder]:
    """Those that are still there."""
    places = (beside if beside.is_dir() else written for written, beside in output_places(study, "redacted"))
    return [RedactedFolder(study, place) for place in dict.fromkeys(places) if place.is_dir()]


def clear_redacted_folders(study: Study, originals: Originals) -> None:
    """Of withheld images, and of those that a person has covered more of. A deleted original's copy may be the last."""
    for written in redacted_folders(study):
        written.remove(path for path, copy in written.copies.items() if originals.is_withheld(copy.original))
        coverings = edited_coverings(study, written.attributes)
        digests = {sha256: one.digest for sha256, one in coverings.items() if any(own.is_drawn for own in one.covers)}
        written.take_out(
            path
            for path, copy in written.copies.items()
            if copy.covers != digests.get(copy.original, copy.covers) and originals.file_for(copy.original)
        )
