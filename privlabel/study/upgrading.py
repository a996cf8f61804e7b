"""The part of an upgrade that SQL cannot do."""

import struct

from PIL import Image

from privlabel.core.messages import progress
from privlabel.core.system.parallel import WORKERS, map_ahead
from privlabel.pictures.files import UnreadableImageError, read_bytes
from privlabel.pictures.signature import Signature
from privlabel.study.database import UNSIGNED, Study
from privlabel.study.files import StoredFile, load_files, save_signature

_SIZE, _LIGHT, _COLOUR = struct.Struct("<II"), (64, 64), (8, 8)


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
