"""Where this user keeps the studies and tables that a dataset was made from, which itself holds only a token."""

import hashlib
import os
from pathlib import Path

from privlabel.core.errors import PrivlabelError
from privlabel.core.system.files import data_folder, make_private_folder, write_bytes


def note_place(token: str, place: Path) -> None:
    path = os.fsencode(place.resolve())
    if place.resolve() not in find_places(token):
        make_private_folder(data_folder())
        write_bytes(_folder(token) / hashlib.sha256(path).hexdigest(), path, private=True)


def find_places(token: str) -> list[Path]:
    """A copy of a study has its token, and either may be the one in which an image was withheld."""
    try:
        notes = [note for note in _folder(token).iterdir() if not note.name.startswith(".")]
        return sorted(Path(os.fsdecode(note.read_bytes())) for note in notes)
    except FileNotFoundError:
        return []
    except OSError as error:
        raise PrivlabelError(
            f"Cannot read {data_folder()}: {error.strerror}. Set PRIVLABEL_DATA to a folder that you can write to."
        ) from None


def _folder(token: str) -> Path:
    return data_folder() / "places" / hashlib.sha256(token.encode()).hexdigest()
