"""Opening a study for a command, which first takes whatever may no longer be seen out of all that it has written."""

from collections.abc import Iterator
from contextlib import contextmanager

from privlabel.annotation.staging import has_staged_images, restage_changed, take_back
from privlabel.core.system.files import PathLike
from privlabel.curation.publications import note_study
from privlabel.curation.written_releases import clear_unfinished_releases, name_outdated_releases
from privlabel.importing.image_files import read_changed_files
from privlabel.report.thumbnails import clear_reports
from privlabel.results.holding import open_gate
from privlabel.study.copies import withhold_new_copies
from privlabel.study.database import Study, open_study
from privlabel.study.gate import Audience
from privlabel.study.originals import Originals
from privlabel.study.withheld import withheld_contents


@contextmanager
def use_study(folder: PathLike, *, create: bool = False) -> Iterator[Study]:
    """An earlier command may have been killed between withholding an image and taking it back."""
    with open_study(folder, create=create) as study:
        if withheld_contents(study):
            enforce_holds(study)
        yield study


@contextmanager
def show_study(folder: PathLike) -> Iterator[Study]:
    """For a command that lets images out, or says that those which are out are up to date."""
    with open_study(folder) as study:
        if study.read_only:
            with study.passing_copy() as copy:
                yield copy
        else:
            enforce_holds(study)
            yield study


def enforce_holds(study: Study) -> None:
    """Withhold the copies of withheld images too. Those, and any that was changed or deleted, leave every output."""
    if study.read_only:
        return
    read_changed_files(study, also_skipped=False)
    clear_outputs(study)  # At once, as the search can take minutes.
    if withhold_new_copies(study):
        clear_outputs(study)
    if has_staged_images(study):
        open_gate(study, Audience.ANNOTATOR)  # A label or a vote may have found nudity in one.
        take_back(study, Originals(study))
    restage_changed(study)


def clear_outputs(study: Study) -> None:
    if withheld_contents(study):
        note_study(study)
    originals = Originals(study)
    take_back(study, originals)
    clear_reports(study, originals)
    clear_unfinished_releases(study, originals)


@contextmanager
def following_withholding(study: Study) -> Iterator[None]:
    """For a block that may withhold images, or replace them."""
    before = withheld_contents(study)
    yield
    enforce_holds(study)
    if withheld_contents(study) != before:
        name_outdated_releases(study)
