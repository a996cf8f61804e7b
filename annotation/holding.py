"""The holds that follow from labels, scores and answers: working them out for the gate, and enforcing them."""

from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from itertools import compress

from privlabel.annotation.covered_cases import seen_despite_covers
from privlabel.annotation.page_gate import clear_sensitive_photos
from privlabel.annotation.review_results import ReviewResults
from privlabel.annotation.screening import not_cleared
from privlabel.annotation.sensitive import kept_from_annotators, to_blur
from privlabel.annotation.uncovered import bare_copies, marked_but_unlocated, marked_by_people, not_covered
from privlabel.core.ratings.arrays import Mask
from privlabel.core.system.files import PathLike
from privlabel.study.database import Study
from privlabel.study.gate import Audience, Gate
from privlabel.study.held_copies import search_for_copies, with_copies
from privlabel.study.holds import Hold, save_holds
from privlabel.study.opening import enforce_withholding, open_or_copy
from privlabel.study.originals import Originals
from privlabel.study.outputs.redacted_folders import redacted_folders
from privlabel.study.outputs.staged_images import has_staged_images, take_back
from privlabel.study.outputs.written_releases import name_outdated_releases
from privlabel.study.revisions import revision
from privlabel.study.withheld import let_back_in, withheld_contents


def open_gate(
    study: Study,
    audience: Audience,
    *,
    waived: Collection[Hold] = (),
    known: ReviewResults | None = None,
    covered: bool = False,
) -> Gate:
    """`known` are the whole study's results, where the caller has them already."""
    return Gate(audience, partial(_renew_holds, known), waived=waived, covered=covered).follow(study)


def _renew_holds(known: ReviewResults | None, study: Study, holds: Collection[Hold]) -> None:
    """What was seen in an image holds its copies too."""
    if Hold.UNCOVERED in holds:
        known = _with_copies_of_marked(known or ReviewResults(study))
    for hold in holds:
        with study.reading():
            at, results = revision(study, "evidence"), known.current() if known else ReviewResults(study)
            if hold == Hold.UNCLEARED:
                (seen, unseen), let_in = not_cleared(results), let_back_in(study)
            elif hold == Hold.UNCOVERED:
                (seen, unseen), let_in = not_covered(results), let_back_in(study)
            else:
                images = to_blur(results) if hold == Hold.SENSITIVE else kept_from_annotators(results)
                seen, unseen, let_in = {hold.value: images}, {}, set()
        own, others = (_by_content(results, masks) for masks in (seen, unseen))
        is_complete = search_for_copies(study, own)
        copies = {copy: own[origin] for copy, origin in with_copies(study, own).items() if copy not in let_in}
        save_holds(study, hold, others | copies | own, at, lasting=is_complete)


def _with_copies_of_marked(results: ReviewResults) -> ReviewResults:
    """Searches for them, as `bare_copies` goes by the copies that are known. Returns the current results."""
    with results.study.reading():
        marked = marked_by_people(results := results.current())
    search_for_copies(results.study, marked)
    return results


def _by_content(results: ReviewResults, masks: Mapping[str, Mask]) -> dict[int, str]:
    files = ((reason, file) for reason, mask in masks.items() for file in compress(results.catalog.files, mask))
    return {file.content: reason for reason, file in files if file}


@contextmanager
def show_study(folder: PathLike) -> Iterator[Study]:
    """For a command that lets images out, or says that those which are out are up to date."""
    with open_or_copy(folder) as study:
        enforce_holds(study)
        yield study


def enforce_holds(study: Study) -> None:
    """`take_back_copies`, and take the photos that have turned out to be sensitive out of the written reports.

    After any change that loads the whole study, so a command that cannot find anything sensitive only takes back.
    """
    take_back_copies(study, results := ReviewResults(study))
    if not study.read_only:
        clear_sensitive_photos(results)


def take_back_copies(study: Study, known: ReviewResults | None = None) -> None:
    """`enforce_withholding`, and take back staged images with nudity, and redacted ones with a person's find."""
    enforce_withholding(study)
    if has_staged_images(study) and not study.read_only:
        open_gate(study, Audience.ANNOTATOR, known=known)
        take_back(study, Originals(study))
    if not study.read_only and (folders := redacted_folders(study)):
        results = _with_copies_of_marked(known or ReviewResults(study))
        with study.reading():
            results = results.current()
            seen = _with_originals(results, seen_despite_covers(results)[1] | bare_copies(results))
            marked = [_with_originals(results, marked_but_unlocated(results, one.attributes)) for one in folders]
        for written, own in zip(folders, marked, strict=True):
            written.remove(path for path, copy in written.copies.items() if copy.original in seen)
            written.take_out(path for path, copy in written.copies.items() if copy.original in own)


def _with_originals(results: ReviewResults, images: Mask) -> set[str]:
    """Content hashes. The copy of a deleted original may be the last."""
    return {file.found.sha256 for file in compress(results.catalog.files, images) if file and file.location.exists()}


@contextmanager
def following_withholding(study: Study) -> Iterator[None]:
    """For a block that may withhold images, or replace them."""
    before = withheld_contents(study)
    yield
    enforce_holds(study)
    if withheld_contents(study) != before:
        name_outdated_releases(study)
