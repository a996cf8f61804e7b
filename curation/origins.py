"""Where the records behind a written dataset are on this machine, wherever the dataset has been moved or copied to.

The dataset itself holds only opaque tokens, since a path can name a person.
"""

import hashlib
import json
from contextlib import suppress
from pathlib import Path

from privlabel.core.errors import PrivlabelError
from privlabel.core.system.files import cache_folder, write_text
from privlabel.study.database import Study


def note_origin(token: str, place: Path) -> None:
    if place.resolve() not in (known := find_origins(token)):
        with suppress(PrivlabelError):  # Without the note, `publish` asks.
            places = [str(one) for one in (*known, place.resolve()) if one.exists()]
            write_text(_note(token), json.dumps(places), private=True)


def note_study(study: Study) -> None:
    note_origin(study.token, study.folder)


def find_origins(token: str) -> list[Path]:
    """A copy of a study has its token, and either may be the one in which an image was withheld."""
    try:
        return list(map(Path, json.loads(_note(token).read_bytes())))
    except (OSError, ValueError):
        return []


def _note(token: str) -> Path:
    return cache_folder() / "origins" / hashlib.sha256(token.encode()).hexdigest()[:32]
