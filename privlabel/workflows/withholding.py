"""Keeping a withheld image, and every copy of it, out of all that the study has written."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from privlabel.annotation.sending import unstage, withheld_cases
from privlabel.curation.origins import note_study
from privlabel.curation.withheld_copies import unnoticed_copies, withhold_new_copies
from privlabel.curation.written_releases import name_outdated_releases
from privlabel.report.thumbnails import remove_photos
from privlabel.study.database import REPORT_FILE, Study
from privlabel.study.outputs import find_outputs
from privlabel.study.withheld import withheld_contents, withheld_hashes


def enforce_withholding(study: Study) -> set[str]:
    """Withhold the copies too, and clear all of it out of tasks and reports. Returns the content hashes.

    Whatever shows or sends images calls this first.
    """
    if not withheld_contents(study):
        return set()
    if study.read_only:
        return withheld_hashes(study) | unnoticed_copies(study)
    note_study(study)
    _clear_out(study)  # At once, as the search can take minutes.
    if withhold_new_copies(study):
        _clear_out(study)
    return withheld_hashes(study)


@contextmanager
def following_withholding(study: Study) -> Iterator[None]:
    """For a block that may withhold images."""
    before = withheld_contents(study)
    yield
    enforce_withholding(study)
    if withheld_contents(study) != before:
        name_outdated_releases(study)


def _clear_out(study: Study) -> None:
    unstage(study, withheld_cases(study))
    hashes = withheld_hashes(study)
    for page in written_reports(study):
        remove_photos(page, hashes)


def written_reports(study: Study) -> set[Path]:
    pages = {study.folder.resolve() / REPORT_FILE, *find_outputs(study, "report")}
    return {page for page in pages if page.is_file()}
