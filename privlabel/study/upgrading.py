"""The part of an upgrade that SQL cannot do."""

from privlabel.core.messages import progress
from privlabel.core.system.parallel import WORKERS, map_ahead
from privlabel.pictures.likeness import Likeness
from privlabel.pictures.loader import UnreadableImageError, read_bytes
from privlabel.study.database import UNSKETCHED, Study
from privlabel.study.files import StoredFile, load_files


def sketch_known_images(study: Study) -> None:
    """Without its sketch, a file that is saved again could not be told from another picture."""
    files = [file for file in load_files(study) if file.image and not file.has_likeness]
    with progress("Upgrading the study", len(files), "images") as advance:
        for file, likeness in zip(files, map_ahead(_sketch, files, WORKERS), strict=True):
            if likeness:
                study.db.execute("UPDATE contents SET likeness = ? WHERE id = ?", (likeness.data, file.content))
            advance(1)
    study.db.execute("DELETE FROM facts WHERE name = ?", (UNSKETCHED,))


def _sketch(file: StoredFile) -> Likeness | None:
    try:
        data, sha256 = read_bytes(file.location)
        return Likeness.of(data) if sha256 == file.found.sha256 else None
    except UnreadableImageError:
        return None
