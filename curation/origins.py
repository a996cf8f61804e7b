"""Where the records behind a written dataset are on this machine, wherever the dataset has been moved or copied to.

The dataset itself holds only opaque tokens, since a path can name a person.
"""

import hashlib
from contextlib import suppress
from pathlib import Path

from privlabel.core.errors import PrivlabelError
from privlabel.core.files import cache_folder, write_text
from privlabel.core.study.database import Study


def note_origin(token: str, place: Path) -> None:
    if find_origin(token) != place.resolve():
        with suppress(PrivlabelError):  # Without the note, `publish` asks.
            write_text(_note(token), str(place.resolve()), private=True)


def note_study(study: Study) -> None:
    note_origin(study.token, study.folder)


def find_origin(token: str) -> Path | None:
    try:
        return Path(_note(token).read_text(encoding="utf-8"))
    except OSError:
        return None


def _note(token: str) -> Path:
    return cache_folder() / "origins" / hashlib.sha256(token.encode()).hexdigest()[:32]
