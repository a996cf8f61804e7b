"""Taking a photo out of a written report. Each carries its mark, as `report/templates/report.html` writes it."""

import re
from pathlib import Path

from privlabel.core.system.files import discard_scratch, write_bytes
from privlabel.study.database import REPORT_FILE, Study
from privlabel.study.originals import Originals
from privlabel.study.outputs.register import find_outputs

_PHOTO = re.compile(rb'<img class="(?:photo|neighbour|enlarged)"(?: data-mark="(\w+)")? src="data:[^>]*>')
_TAKEN_OUT = b'<p class="missing">The image is withheld, or its file has changed.</p>'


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
