"""The photos on a page, and taking one out of a written page."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from privlabel.core.display import data_address
from privlabel.core.ratings.arrays import ImageFile
from privlabel.core.system.files import discard_scratch, write_bytes
from privlabel.pictures.files import UnreadableImageError
from privlabel.study.database import REPORT_FILE, Study
from privlabel.study.gate import Gate
from privlabel.study.originals import MARK, Originals
from privlabel.study.outputs import find_outputs

PIXELS, QUALITY = 260, 70
_SMALL_PIXELS = 110
_PHOTO = re.compile(rb'<img class="(?:photo|neighbour)"(?: data-mark="(\w+)")? src="data:[^>]*>')
_TAKEN_OUT = b'<p class="missing">The image is withheld, or its file has changed.</p>'


@dataclass(frozen=True)
class Thumbnail:
    jpeg: bytes
    mark: str = ""
    blurred: bool = False

    @property
    def address(self) -> str:
        return data_address("image/jpeg", self.jpeg)


Thumbnails = Callable[[ImageFile, bool], Thumbnail]
"""Of a file, and small or not. Raises UnreadableImageError for one that cannot be shown."""


def through(gate: Gate) -> Thumbnails:
    def thumbnail(file: ImageFile, small: bool) -> Thumbnail:
        jpeg = gate.jpeg(file, _SMALL_PIXELS if small else PIXELS, QUALITY)
        return Thumbnail(jpeg, file.sha256[:MARK], blurred=gate.hold(file.sha256) is not None)

    return thumbnail


def shown(thumbnails: Thumbnails | None, file: ImageFile | None, small: bool = False) -> Thumbnail | None:
    try:
        return thumbnails(file, small) if thumbnails and file else None
    except UnreadableImageError:
        return None


def report_places(study: Study) -> set[Path]:
    return {study.folder.resolve() / REPORT_FILE, *find_outputs(study, "report")}


def clear_reports(study: Study, originals: Originals) -> None:
    """Take out the photos that are withheld or replaced, and any that does not say which image it is."""

    def cleared(photo: re.Match[bytes]) -> bytes:
        mark = photo[1] and photo[1].decode()
        return _TAKEN_OUT if not mark or originals.must_go(mark) else photo[0]

    for page in report_places(study):
        discard_scratch(page)
        if page.is_file():
            before = page.read_bytes()
            if (after := _PHOTO.sub(cleared, before)) != before:
                write_bytes(page, after)
