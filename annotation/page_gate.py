"""Which of a report's photos are sensitive: for its gate while it is written, and to take them out of it later.

It matters only of those photos whether they are copies of sensitive images. Searching all images takes twenty times
as long as importing them, so in a large study the encoders choose.
"""

from collections.abc import Callable, Collection, Mapping
from pathlib import Path

import numpy as np

from privlabel.annotation.review_results import ReviewResults
from privlabel.annotation.sensitive import blur_reasons, reported, to_blur
from privlabel.core.ratings.arrays import Mask, Positions
from privlabel.evaluation.scoring.neighbours import nearest_neighbours
from privlabel.evaluation.scoring.ridge import has_vector
from privlabel.study.gate import Audience, Gate
from privlabel.study.held_copies import search_for_copies, with_copies
from privlabel.study.originals import MARK
from privlabel.study.outputs.reports import report_places, sharp_marks, take_out_sensitive
from privlabel.study.revisions import note_stored, revision, stored_at

_ALL_UP_TO, _NEAREST_SENSITIVE, _NEAREST_OTHERS = 200, 5, 2
_CLEARED = "sharp photos"


def open_page_gate(results: ReviewResults, shown: Collection[str], *, blur: bool) -> tuple[Gate, dict[str, str]]:
    """For these content hashes, and why it blurs those that it does. `results` is of the whole study."""
    reasons = {}
    if blur:
        with results.study.reading():
            results = results.current()
            on_page, sensitive = _positions(results, {one[:MARK] for one in shown}), to_blur(results)
            own = {on_page[at]: why for at, why in blur_reasons(results, list(on_page)).items()}
        held = _with_their_copies(results, sensitive, on_page)
        reasons = {one: own.get(one, "it is a copy of a sensitive photo") for one in held}
    gate = Gate(Audience.REPORT, only={one: one in reasons for one in shown}).follow(results.study)
    return gate, {one: reason for one, reason in reasons.items() if not gate.refuses(one)}


def clear_sensitive_photos(results: ReviewResults) -> None:
    """Take out of the written reports what people or models have since reported. A fit could take minutes."""
    study = results.study
    if stored_at(study, _CLEARED) < revision(study, "evidence"):
        _clear(results, reported, report_places(study))


def clear_by_scores(results: ReviewResults, up_to_date: Collection[Path] = ()) -> None:
    """As `clear_sensitive_photos`, and by the scores too. `results` is of the whole study."""
    _clear(results, to_blur, report_places(results.study) - set(up_to_date))


def _clear(results: ReviewResults, find: Callable[[ReviewResults], Mask], pages: Collection[Path]) -> None:
    study = results.study
    at = revision(study, "evidence")
    if marks := sharp_marks(pages):
        with study.reading():
            results = results.current()
            on_page, sensitive = _positions(results, marks), find(results)
        # At once, as the search for copies takes longer.
        take_out_sensitive(study, [sha256 for image, sha256 in on_page.items() if sensitive[image]])
        take_out_sensitive(study, _with_their_copies(results, sensitive, on_page))
    note_stored(study, _CLEARED, at)  # Also for a new report alone, or the next command would load all to check it.


def _positions(results: ReviewResults, marks: Collection[str]) -> dict[int, str]:
    """The content hash of each image with one of these marks."""
    files = enumerate(results.catalog.files)
    return {at: file.found.sha256 for at, file in files if file and file.found.sha256[:MARK] in marks}


def _with_their_copies(results: ReviewResults, sensitive: Mask, on_page: Mapping[int, str]) -> set[str]:
    """The content hashes on the page that are of a sensitive image, or of a copy of one."""
    study, among = results.study, None
    with study.reading():
        files, contents = results.catalog.files, results.catalog.contents
        has_file = np.array([file is not None for file in files], np.bool_)
        sought = seen = contents[sensitive & has_file].tolist()
        if seen and has_file.sum() > _ALL_UP_TO:
            is_held = np.isin(contents, list(with_copies(study, seen)))
            sharp = np.flatnonzero(np.isin(np.arange(len(files)), list(on_page)) & ~is_held)
            suspects, beside = _worth_comparing(results, np.flatnonzero(is_held), sharp)
            sought, among = contents[suspects].tolist(), set(contents[np.r_[suspects, sharp, beside]].tolist())
    search_for_copies(study, sought, among)
    held = with_copies(study, seen)
    pictures = {file.picture for file in files if file and file.content in held} - {None}
    shown = filter(None, (files[at] for at in on_page))
    return {file.found.sha256 for file in shown if file.content in held or file.picture in pictures}


def _worth_comparing(results: ReviewResults, held: Positions, sharp: Positions) -> tuple[Positions, Positions]:
    """Of the held images; and of the others, those that may be what a sharp one and a held one were both cut from."""
    embeddings = [encoding.vectors for encoding in results.encodings.values()]
    if not (len(sharp) and embeddings):
        return held if len(sharp) else sharp, sharp
    beside = nearest_neighbours(embeddings, np.arange(len(embeddings[0])), sharp, _NEAREST_OTHERS)
    rows = np.r_[sharp, held]
    vectors = [own[rows] for own in embeddings]
    is_embedded = np.any([has_vector(own) for own in vectors], axis=0)
    if len(held) > _ALL_UP_TO and is_embedded[: len(sharp)].all():
        groups = np.r_[np.zeros(len(sharp), np.intp), 1 + np.arange(len(held))]
        nearest = nearest_neighbours(vectors, groups, np.arange(len(sharp)), _NEAREST_SENSITIVE)
        held = np.union1d(rows[nearest[nearest >= 0]], rows[~is_embedded])
    return held, beside[beside >= 0]
