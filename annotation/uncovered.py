"""Which photos a redaction leaves out, because painting over what was found would not make them safe."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from privlabel.annotation.covered_cases import seen_despite_covers
from privlabel.annotation.review_results import ReviewResults
from privlabel.annotation.screening import Screening, not_cleared, presence, screening_of
from privlabel.core.ratings.arrays import Mask
from privlabel.core.taxonomy.attributes import DOCUMENTS, FACES, PLATES, WHEREABOUTS
from privlabel.evaluation.results import SEEN
from privlabel.study.drawn_boxes import files_that_lost_boxes, load_box_edits
from privlabel.study.held_copies import with_copies
from privlabel.study.stored_covers import Covering, load_coverings, redacted_for
from privlabel.study.stored_files import contents_with_frames
from privlabel.study.withheld import accepted_findings, let_back_in

UNCHECKED, FRAMES = "not checked yet", "several pages or frames, of which only the first can be checked"
_WITH_PREVIEWS = (".jpg", ".jpeg", ".mpo")
"""A phone adds previews and gain maps to these as further frames. A covered copy has none of them."""
_ONE_THING = (FACES, PLATES)
"""A box for either of a pair locates both."""


def not_covered(results: ReviewResults) -> tuple[dict[str, Mask], dict[str, Mask]]:
    """By reason, as `not_cleared` has them: what holds an image's copies too, and what holds only itself.

    `results` is of the whole study. A copy has regions of its own, so that little of this holds it.
    """
    study, taxonomy, attributes = results.study, results.taxonomy, redacted_for(results.study)
    coverings = coverings_of(results, attributes)
    with_its_copies, alone = not_cleared(results, attributes)
    let_in = np.isin(results.catalog.contents, list(let_back_in(study)))
    changed = files_that_lost_boxes(study)
    alone["changed since a box was drawn on it"] = ~let_in & [
        bool(file and file.id in changed) for file in results.catalog.files
    ]
    alone["a copy of a photo in which a person found something"] = bare_copies(results)
    missing = unlocated(results, attributes, coverings)
    # Of an image's reasons the last is kept, so documents follow the rest.
    for position in sorted(np.flatnonzero(missing.any(axis=0)).tolist(), key=lambda one: taxonomy[one].id in DOCUMENTS):
        attribute = taxonomy[position]
        kind = "a personal document" if attribute.id in DOCUMENTS else "seen but not located"
        alone[f"{kind}: {attribute.name}"] = missing[:, position]
    is_lost = not set(attributes) <= set(taxonomy.ids)
    # Without a score, as after a change of the panel, nothing would count as seen but not located.
    unscored = np.isnan(results.observed_score[:, np.isin(taxonomy.ids, attributes)]).all(axis=1) & ~let_in
    alone[UNCHECKED] = results.usable & (unscored | [is_lost or not covering for covering in coverings])
    may_have_pages = [
        bool(file and not file.found.path.lower().endswith(_WITH_PREVIEWS)) for file in results.catalog.files
    ]
    alone[FRAMES] = np.isin(results.catalog.contents, contents_with_frames(study)) & may_have_pages
    return with_its_copies, alone


def marked_by_people(results: ReviewResults) -> set[int]:
    """The contents in which screeners saw something, or on which a box was drawn."""
    edits = load_box_edits(results.study)
    drawn_on = {content for content, own in edits.items() if any(edit.attribute for edit in own)}
    return {*results.catalog.contents[seen_despite_covers(results)[0]].tolist(), *drawn_on}


def bare_copies(results: ReviewResults) -> Mask:
    """A person's box is on one picture, and each crop or edit of it needs its own, unless someone has let it in."""
    study, marked = results.study, marked_by_people(results)
    return np.isin(results.catalog.contents, list(with_copies(study, marked).keys() - marked - let_back_in(study)))


def covered_screening(results: ReviewResults) -> Screening | None:
    """Of the photos that a redacted release would hold now. None unless a sample of covered ones was drawn."""
    if not any(item.case.redaction for item in results.judged):
        return None
    study, contents = results.study, results.catalog.contents
    seen, unseen = not_covered(results)
    held = {content for images in seen.values() for content in contents[images].tolist()}
    held |= with_copies(study, held).keys() - let_back_in(study)
    out = np.any([results.withheld, np.isin(contents, list(held)), *unseen.values()], axis=0)
    return screening_of(results, results.usable & ~out, redacted_for(study))


def coverings_of(results: ReviewResults, attributes: Sequence[str]) -> list[Covering | None]:
    """For each of the catalog's images."""
    stored = load_coverings(results.study, attributes)
    return [stored.get(file.found.sha256) if file and file.is_usable else None for file in results.catalog.files]


def unlocated(results: ReviewResults, attributes: Sequence[str], coverings: Sequence[Covering | None]) -> Mask:
    """(images, the taxonomy's attributes): seen, under no cover, and not accepted by someone who let the photo in."""
    ids = np.array(results.taxonomy.ids)
    seen = (presence(results) > SEEN) & np.isin(ids, attributes)
    # An encoder sees these in any shop front or clock. What can be read of them, OCR has located.
    seen &= ~np.isin(ids, WHEREABOUTS) | results.marked
    return _less_located(results, seen, ids, coverings)


def marked_but_unlocated(results: ReviewResults, attributes: Sequence[str]) -> Mask:
    """(images,): that part of `unlocated` which people have labelled, and which therefore needs no fit."""
    ids = np.array(results.taxonomy.ids)
    positions = np.flatnonzero(np.isin(ids, attributes)).tolist()
    if (marked := results.marked_in(positions)).any():
        marked = _less_located(results, marked, ids[positions], coverings_of(results, attributes))
    return np.asarray(marked.any(axis=1))


def _less_located(
    results: ReviewResults, seen: Mask, ids: NDArray[np.str_], coverings: Sequence[Covering | None]
) -> Mask:
    """It changes `seen`, which has a column for each id."""
    let_in, accepted = let_back_in(results.study), accepted_findings(results.study)
    for image in np.flatnonzero(seen.any(axis=1)).tolist():
        file, covering = results.catalog.files[image], coverings[image]
        known = set(covering.located if covering else ())
        known.update(*(pair for pair in _ONE_THING if known.intersection(pair)))
        if file and file.content in let_in:
            known |= accepted.get(file.picture or 0, set())
        seen[image] &= ~np.isin(ids, list(known))
    return np.asarray(seen)
