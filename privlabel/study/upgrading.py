"""Bringing a study's format up to date."""

import struct
from contextlib import suppress
from pathlib import Path
from zipfile import BadZipFile, ZipFile

from PIL import Image

from privlabel.core.errors import PrivlabelError
from privlabel.core.messages import progress
from privlabel.core.system.parallel import WORKERS, map_ahead
from privlabel.pictures.file_bytes import UnreadableImageError, read_bytes
from privlabel.pictures.signature import Signature
from privlabel.study.database import STUDY_FILE, Study, exclusively
from privlabel.study.schema import MIGRATIONS
from privlabel.study.stored_files import StoredFile, load_files, save_signature

UNSIGNED = "images to sign"
_APPLICATION_ID = 0x50524C42  # "PRLB"
_SIZE, _LIGHT, _COLOUR = struct.Struct("<II"), (64, 64), (8, 8)


def format_version(study: Study) -> int:
    with study.reading():
        (version,) = study.db.execute("PRAGMA user_version").fetchone()
        (application,) = study.db.execute("PRAGMA application_id").fetchone()
        has_tables = study.db.execute("SELECT 1 FROM sqlite_master").fetchone()
    if has_tables and application != _APPLICATION_ID:
        raise PrivlabelError(f"{study.folder / STUDY_FILE} is not a privlabel study. Choose another --study.")
    if version > len(MIGRATIONS):
        raise PrivlabelError(
            f"The study in {study.folder} has format {version}, and this privlabel reads up to "
            f"{len(MIGRATIONS)}. Upgrade privlabel."
        )
    return int(version)


def migrate(study: Study) -> None:
    if format_version(study) == len(MIGRATIONS):
        return
    with exclusively(study.folder, "creating", wait=True):  # SQLite does not wait its turn for this one step.
        study.db.execute("PRAGMA journal_mode = WAL")  # Readers then never wait for a writer.
    apply_migrations(study)


def apply_migrations(study: Study) -> None:
    with study.writing():
        # Read again under the write lock: another process may just have done it.
        for script in MIGRATIONS[format_version(study) :]:
            # executescript would commit, and so let a crash leave half a migration.
            for statement in script.split(";\n"):
                study.db.execute(statement)
        study.db.execute(f"PRAGMA application_id = {_APPLICATION_ID}")
        study.db.execute(f"PRAGMA user_version = {len(MIGRATIONS)}")


def discard_former_scores(folder: Path) -> None:
    """Release 2.0 kept them in a file that nothing reads now. A user's own file of that name stays."""
    with suppress(OSError, BadZipFile):
        with ZipFile(path := folder / "scores.npz") as arrays:
            is_ours = {"key.npy", "classes.npy", "p_error.npy"} <= set(arrays.namelist())
        if is_ours:
            path.unlink()


def sign_known_images(study: Study) -> None:
    """Without its signature, a file that is saved again could not be told from another picture."""
    files = [file for file in load_files(study) if file.image and not file.is_signed]
    with progress("Upgrading the study", len(files), "images") as advance:
        for file, signature in zip(files, map_ahead(_signature, files, WORKERS), strict=True):
            if signature:
                save_signature(study, file.content, signature)
            advance(1)
    with study.writing():
        query = (
            "SELECT id, likeness FROM contents WHERE likeness NOT NULL AND id NOT IN (SELECT content FROM signatures)"
        )
        for content, likeness in study.db.execute(query).fetchall():
            save_signature(study, content, _from_format_2(likeness))
        study.db.execute("UPDATE contents SET likeness = NULL")
        study.db.execute("DELETE FROM facts WHERE name = ?", (UNSIGNED,))


def _signature(file: StoredFile) -> Signature | None:
    try:
        data, sha256 = read_bytes(file.location)
        return Signature.of(data) if sha256 == file.found.sha256 else None
    except UnreadableImageError:
        return None


def _from_format_2(likeness: bytes) -> Signature:
    """All that is left of a file which is gone: its size, and coarse planes of brightness, Cb and Cr."""
    light, blue, red = likeness[_SIZE.size : -128], likeness[-128:-64], likeness[-64:]
    colours = [Image.frombytes("L", _COLOUR, plane).resize(_LIGHT, Image.Resampling.NEAREST) for plane in (blue, red)]
    sketch = Image.merge("YCbCr", [Image.frombytes("L", _LIGHT, light), *colours])
    return Signature.from_sketch(_SIZE.unpack_from(likeness), sketch)
