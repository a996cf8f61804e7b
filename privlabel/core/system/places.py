"""Where this user keeps the studies and tables that a dataset was made from, which itself holds only a token."""

import hashlib
import os
from pathlib import Path

from privlabel.core.system.files import data_folder, make_private_folder, write_bytes


def note_place(token: str, place: Path) -> None:
    path = os.fsencode(place.resolve())
    if not (note := _folder(token) / hashlib.sha256(path).hexdigest()).is_file():
        make_private_folder(data_folder())
        write_bytes(note, path, private=True)


def find_places(token: str) -> list[Path]:
    """A copy of a study has its token, and either may be the one in which an image was withheld."""
    return sorted(Path(os.fsdecode(note.read_bytes())) for note in _folder(token).glob("[!.]*"))


def _folder(token: str) -> Path:
    return data_folder() / "places" / hashlib.sha256(token.encode()).hexdigest()
