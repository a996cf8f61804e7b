"""A study's latest redaction as the page shows it: each photo's covers, and why it is left out."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import compress
from typing import Any

import numpy as np

from privlabel.annotation.review_results import ReviewResults
from privlabel.annotation.screening import findings_by_image
from privlabel.annotation.uncovered import FRAMES, UNCHECKED, coverings_of, not_covered, unlocated
from privlabel.core.ratings.arrays import Mask, Ratings
from privlabel.core.taxonomy.attributes import DOCUMENTS, FACES, PLATES
from privlabel.study.database import Study
from privlabel.study.gate import Gate
from privlabel.study.held_copies import with_copies
from privlabel.study.holds import Hold
from privlabel.study.stored_covers import Covering, redacted_for
from privlabel.study.stored_taxonomy import load_taxonomy
from privlabel.study.withheld import let_back_in

_OF_THE_FIT = ("catalog", "taxonomy", "runs", "encodings", "detections", "all_captions", "fit", "cell_scores", "asked")
"""The results that take long, and that an edit leaves as they are until the scores are refreshed."""
_REMEDIES = {UNCHECKED: "Run privlabel redact again.", FRAMES: "Save each as a file of its own, and redact again."}
"""For the reasons that no edit ends."""


@dataclass(frozen=True)
class Outcome:
    """For each of the catalog's images, at one time."""

    coverings: list[Covering | None]
    reasons: list[str]
    """Why it is left out; empty if it is not."""
    unlocated: Mask
    let_in: Mask
    findings: Callable[[int], list[str]]


class Redacted:
    def __init__(self, results: ReviewResults, gate: Gate) -> None:
        """`results` is of the whole study, and the gate a covered one."""
        self.gate, self.attributes, self._taxonomy = gate, redacted_for(results.study), results.taxonomy
        self._fit = {name: getattr(results, name) for name in _OF_THE_FIT}
        self.outcome = self._outcome(results, coverings_of(results, self.attributes))
        self._bases = _bases(self.outcome.coverings)
        self.doubt = np.array([covering.doubt if covering else -1 for covering in self.outcome.coverings])
        """As it was at the start, so that no edit moves a photo in the order."""
        self.is_outdated = False
        """Whether a later redaction rests on scores that the page has not read."""

    def reread(self, study: Study, ratings: Ratings) -> None:
        """With these labels and the old scores, as a fit can take minutes."""
        results = ReviewResults(study)
        vars(results).update(self._fit, whole=ratings)  # Where its cached properties are kept.
        coverings = coverings_of(results, self.attributes)
        self.is_outdated = (
            redacted_for(study) != self.attributes
            or load_taxonomy(study).ids != self._taxonomy.ids
            or _bases(coverings) != self._bases
        )
        if not self.is_outdated:
            self.outcome = self._outcome(results, coverings)

    def choices(self) -> list[dict[str, Any]]:
        """What a box can be drawn for, the likeliest first."""
        covered = [item for item in self._taxonomy if item.id in self.attributes]
        covered.sort(key=lambda item: (item.id not in FACES, item.id not in PLATES))
        return [{"id": item.id, "name": item.name, "is_document": item.id in DOCUMENTS} for item in covered]

    def marks(self, image: int) -> dict[str, Any]:
        if self.is_outdated:
            return {"outdated": True, "covers": [], "unlocated": []}
        outcome = self.outcome
        covering = outcome.coverings[image]
        return {
            "digest": covering and covering.digest,
            "covers": [cover._asdict() for cover in covering.covers] if covering else [],
            "left_out": outcome.reasons[image],
            "remedy": _REMEDIES.get(outcome.reasons[image]),
            "unlocated": list(compress(self._taxonomy.ids, outcome.unlocated[image])),
            "let_in": bool(outcome.let_in[image]),
        }

    def _outcome(self, results: ReviewResults, coverings: list[Covering | None]) -> Outcome:
        let_in = let_back_in(results.study)
        return Outcome(
            coverings,
            _reasons(results, let_in),
            unlocated(results, self.attributes, coverings),
            np.isin(results.catalog.contents, list(let_in)),
            findings_by_image(results),
        )


def _bases(coverings: list[Covering | None]) -> list[str | None]:
    return [covering.basis if covering else None for covering in coverings]


def _reasons(results: ReviewResults, let_in: set[int]) -> list[str]:
    """As a release's gate will have them, but with no search for new copies."""
    catalog = results.catalog
    own, alone = (
        {content: reason for reason, mask in masks.items() for content in catalog.contents[mask].tolist()}
        for masks in not_covered(results)
    )
    copies = {copy: own[origin] for copy, origin in with_copies(results.study, own).items() if copy not in let_in}
    held = alone | copies | own
    held |= dict.fromkeys(catalog.contents[results.withheld].tolist(), Hold.WITHHELD.value)
    by_picture = {file.picture: held[file.content] for file in catalog.files if file and file.content in held}
    return [held.get(file.content) or by_picture.get(file.picture, "") if file else "" for file in catalog.files]
