"""What answers about covered photos come to, while the covers go on changing."""

from collections.abc import Iterator, Sequence

import numpy as np

from privlabel.annotation.cases import image_of
from privlabel.annotation.review_results import ReviewResults
from privlabel.annotation.verdicts import Judged
from privlabel.core.ratings.arrays import Mask
from privlabel.study.drawn_boxes import load_box_edits
from privlabel.study.shown_covers import Shown, are_hidden, load_sampled, load_shown
from privlabel.study.stored_covers import load_coverings
from privlabel.study.stored_verdicts import Verdict


def seen_despite_covers(results: ReviewResults) -> tuple[Mask, Mask]:
    """Over the catalog's images: where screeners saw something, and where no box has been drawn for it since."""
    seen, bare = np.zeros((2, len(results.usable)), bool)
    finds = list(_finds(results))
    edits = load_box_edits(results.study) if finds else {}
    for image, copies in finds:
        seen[image] = True
        for content, boxes in copies:
            bare[image] |= are_hidden([edit.box for edit in edits.get(content, ()) if edit.attribute], boxes)
    return seen, bare


def _finds(results: ReviewResults) -> Iterator[tuple[int, Sequence[Shown]]]:
    """Each image, with the copies in any of which it may have been seen."""
    shown = load_shown(results.study)
    for item in (item for item in results.judged if item.case.redaction):
        if (image := image_of(item.case, results.catalog)) is None:
            continue
        if item.verdict == Verdict.PRESENT:
            yield image, shown[item.case.id]
        elif _was_covered_over(item, shown[item.case.id]):
            yield image, shown[item.case.id][:1]


def _was_covered_over(item: Judged, copies: Sequence[Shown]) -> bool:
    """Whether a doubt was overruled by someone who saw more covers, and so not what was doubted."""
    first, *later = copies
    has_grown = any(one.content == first.content and not are_hidden(one.boxes, first.boxes) for one in later)
    return item.verdict == Verdict.ABSENT and item.has_doubts and has_grown


def vouched_for(results: ReviewResults, selection: int, attributes: Sequence[str]) -> Mask:
    """The images that show no more, with these attributes covered, than when the sample could have drawn them."""
    then, now = load_sampled(results.study, selection), load_coverings(results.study, attributes)
    vouched = np.zeros(len(results.usable), bool)
    for image, file in enumerate(results.catalog.files):
        if file and file.content in then and (covering := now.get(file.found.sha256)):
            vouched[image] = are_hidden(then[file.content], covering.boxes)
    return vouched


def shown_otherwise(results: ReviewResults, selection: int) -> list[str]:
    """The keys of the cases whose copy hid more than the sample's, or was of other pixels.

    Their Absent does not count, or covering just the sampled photos would lower the bound for all.
    """
    then, shown = load_sampled(results.study, selection), load_shown(results.study)
    return [
        item.case.review_key
        for item in results.judged
        if not all(content in then and are_hidden(boxes, then[content]) for content, boxes in shown[item.case.id])
    ]
