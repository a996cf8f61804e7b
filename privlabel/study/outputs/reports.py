"""Taking a photo out of a written report. Each carries its mark, as `report/templates/report.html` writes it."""

import re
from collections.abc import Callable, Collection
from pathlib import Path

from privlabel.core.system.files import discard_scratch, write_bytes
from privlabel.study.database import REPORT_FILE, Study
from privlabel.study.originals import MARK, Originals
from privlabel.study.outputs.register import find_outputs

_PHOTO = re.compile(rb'<img class="(?:photo|neighbour|enlarged)"(?: data-mark="(\w+)")? src="data:[^>]*>')
_BLURRED, _NEVER_BLURRED = b' data-note="blur"', b'<meta name="blur" content="off">'
_WITHHELD = b'<p class="missing">The image is withheld, or its file has changed.</p>'
_SENSITIVE = b'<p class="missing">The image has turned out to be sensitive. A new report shows it blurred.</p>'


def report_places(study: Study) -> set[Path]:
    return {study.folder.resolve() / REPORT_FILE, *find_outputs(study, "report")}


def clear_reports(study: Study, originals: Originals) -> None:
    """Take out the photos that are withheld or replaced, and any that does not say which image it is."""
    _take_out(study, lambda photo: not photo[1] or originals.must_go(photo[1].decode()), _WITHHELD)


def sharp_marks(pages: Collection[Path]) -> set[str]:
    """Of the photos that these pages show sharp only because nothing was known against them."""
    photos = (photo for page in pages if page.is_file() for photo in _PHOTO.finditer(page.read_bytes()))
    return {photo[1].decode() for photo in photos if _is_sharp_by_default(photo)}


def take_out_sensitive(study: Study, hashes: Collection[str]) -> None:
    if marks := {sha256[:MARK].encode() for sha256 in hashes}:
        _take_out(study, lambda photo: photo[1] in marks and _is_sharp_by_default(photo), _SENSITIVE)


def _is_sharp_by_default(photo: re.Match[bytes]) -> bool:
    head = photo.string[: photo.string.find(b"<style>")]
    return bool(photo[1]) and _BLURRED not in photo[0] and _NEVER_BLURRED not in head


def _take_out(study: Study, must_go: Callable[[re.Match[bytes]], bool], notice: bytes) -> None:
    for page in report_places(study):
        discard_scratch(page)
        if page.is_file():
            before = page.read_bytes()
            if (after := _PHOTO.sub(lambda photo: notice if must_go(photo) else photo[0], before)) != before:
                write_bytes(page, after)
