"""What stays on the maintainer's machine, in a folder beside the table: ids, counts, names and withdrawals."""

import csv
import hashlib
import io
import json
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import asdict, dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd

from privlabel.core.errors import PrivlabelError
from privlabel.core.system.files import cannot_write, claimed, write_text
from privlabel.core.tables.table import fold

NAMES, DROPPED = "names.csv", "dropped.csv"
_HASHED = "#"


def private_folder(table: Path) -> Path:
    return table.with_name(f"{table.stem}.private")


@dataclass
class Records:
    ids: dict[str, str] = field(default_factory=dict)
    """By subject key, or by a hash of it once they withdraw. An id outlives changes to the subject's images."""
    counts: list[dict[str, Any]] = field(default_factory=list)
    """Each with its subject's key, source, query, date and count."""
    withdrawn: list[str] = field(default_factory=list)
    images: dict[str, list[str]] = field(default_factory=dict)
    """Each id's content hashes, so that a withdrawn person does not return under another name."""
    builds: dict[str, dict[str, Any]] = field(default_factory=dict)
    """By output folder, its path from the table and what its card says, for rewriting it."""

    def find(self, key: str) -> str | None:
        forgotten = (one for one in self.withdrawn if _nameless(key, one) in self.ids)
        return self.ids.get(key) or next(forgotten, None)

    def has_withdrawn(self, key: str) -> bool:
        return self.find(key) in self.withdrawn

    def id_of(self, key: str, first_image_sha256: str) -> str:
        """The same for the same input, and not to be guessed from a name without the original file."""
        new = "s" + hashlib.sha256(f"{key}/{first_image_sha256}".encode()).hexdigest()[:12]
        return self.find(key) or self.ids.setdefault(key, new)

    def forget(self, key: str, table: Path) -> None:
        """Take a name out of the counts and the list of what was dropped."""
        self.counts = [
            entry for entry in self.counts if entry.get("subject") != key and not _mentions(entry["query"], key)
        ]
        if (dropped := private_folder(table) / DROPPED).exists():
            header, *rows = csv.reader(io.StringIO(dropped.read_text(encoding="utf-8")))
            kept = [row for row in rows if not _mentions(" ".join(row), key)]
            write_text(dropped, pd.DataFrame(kept, columns=header).to_csv(index=False, lineterminator="\n"))

    def save(self, table: Path) -> None:
        for key, identifier in list(self.ids.items()):
            if identifier in self.withdrawn and not key.startswith(_HASHED):
                self.forget(key, table)
                self.ids[_nameless(key, identifier)] = self.ids.pop(key)
        write_text(private_folder(table) / "records.json", json.dumps(asdict(self), indent=1, ensure_ascii=False))


def _nameless(key: str, identifier: str) -> str:
    """Recognises the name when it comes up again, and does not give it away."""
    return _HASHED + hashlib.sha256(f"{identifier}/{key}".encode()).hexdigest()


def _mentions(text: str, key: str) -> bool:
    return f"_{key}_" in f"_{fold(text)}_"


@contextmanager
def changing_records(table: Path) -> Iterator[Records]:
    """The records, for one process at a time: saving an older state could undo a withdrawal."""
    if not table.is_file():
        raise PrivlabelError(f"There is no file {table}. The records are kept beside the table, so name its file.")
    folder = private_folder(table)
    with ExitStack() as held:
        try:
            held.enter_context(claimed(folder, partial(folder.mkdir, mode=0o700, exist_ok=True)))
        except OSError as error:
            raise cannot_write(folder, error) from error
        try:
            yield load_records(table)
        finally:
            with suppress(OSError):
                folder.rmdir()  # Only if nothing was saved.


def load_records(table: Path) -> Records:
    path = private_folder(table) / "records.json"
    try:
        return Records(**json.loads(path.read_text(encoding="utf-8"))) if path.exists() else Records()
    except (OSError, ValueError, TypeError):
        raise PrivlabelError(f"Cannot read {path}, which lists who has withdrawn. Restore it from a backup.") from None
