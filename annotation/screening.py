"""Which images show something private, and what that leaves to publish."""

import json
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from itertools import compress

import numpy as np
import pandas as pd

from privlabel.annotation import stored_cases
from privlabel.annotation.cases import image_of
from privlabel.annotation.covered_cases import seen_despite_covers, shown_otherwise, vouched_for
from privlabel.annotation.designs.screening_sample import Check, check_of
from privlabel.annotation.designs.selection import COVERED_SCREEN, Design
from privlabel.annotation.draws import Standing
from privlabel.annotation.review_results import ReviewResults
from privlabel.annotation.reviewable import excluded_from
from privlabel.annotation.sensitive import reported
from privlabel.annotation.verdicts import Judged
from privlabel.core.ratings.arrays import ABSENT, PRESENT, UNKNOWN, Floats, Mask, is_decided, positions_in, raters_of
from privlabel.core.ratings.run_settings import Called, Read
from privlabel.core.wording import count
from privlabel.evaluation.results import SEEN
from privlabel.models.panels import short_name
from privlabel.study.database import Study
from privlabel.study.stored_covers import redacted_for
from privlabel.study.stored_verdicts import SETTLED, Verdict
from privlabel.study.withheld import accepted_findings, let_back_in

STILL_SEEN = "seen by the screeners despite its covers"
_SCREENED_FOR = "screened for"
_ANY = "something that was screened for"
_ANYTHING, _NUDITY = "any attribute, also a later one", "any nudity, also of an earlier taxonomy"
"""No attribute has a comma in its id."""


def presence(results: ReviewResults) -> Floats:
    """(images, attributes): a finding stands until a person has settled that very label."""
    verified = results.ratings.verified
    return np.where(is_decided(verified), verified, results.findings)


def flagged_table(results: ReviewResults) -> pd.DataFrame:
    """An image that nothing has looked at has no score, and comes last."""
    scores = presence(results)[:, results.attributes]
    ids = np.array(results.taxonomy.ids)[results.attributes]
    surest_first = np.argsort(-scores, axis=1, kind="stable")
    seen = ["|".join(ids[order[row[order] > SEEN]]) for row, order in zip(scores, surest_first, strict=True)]
    found = _found_in_originals(results) | seen_despite_covers(results)[0]
    table = pd.DataFrame(
        {
            "image": results.ratings.images,
            "score": np.where(found[results.in_split], 1, np.fmax.reduce(scores, axis=1)),
            "attributes": seen,
            "withheld": results.withheld[results.in_split].astype(int),
        }
    )
    return table.sort_values("score", ascending=False, kind="stable", ignore_index=True)


def screened_for(study: Study) -> dict[str, float]:
    """The attributes for which flagged images were withheld, and above which score."""
    return dict(json.loads(study.fact(_SCREENED_FOR) or "{}"))


def screened_attributes(study: Study) -> set[str]:
    """Those, the redaction's, and the ones that people were asked to look for."""
    asked = (name for case in stored_cases.load_cases(study) for name in case.covers)
    return {*screened_for(study), *redacted_for(study), *asked}


def note_screening(results: ReviewResults, above: float) -> None:
    scores = screened_for(results.study)
    for name in (results.taxonomy[position].id for position in results.attributes if results.asked[position]):
        scores[name] = min(above, scores.get(name, 1))
    if results.attribute_names is None:
        scores[_ANYTHING] = min(above, scores.get(_ANYTHING, 1))
    results.study.set_fact(_SCREENED_FOR, json.dumps(scores))


def _images_where(results: ReviewResults, holds: Callable[[Judged], object]) -> Mask:
    """Over the catalog's images: those with a screening's case of which this holds."""
    images = {image_of(item.case, results.catalog) for item in results.judged if item.case.covers and holds(item)}
    return np.isin(np.arange(len(results.usable)), [image for image in images if image is not None])


def _found_in_originals(results: ReviewResults) -> Mask:
    return _images_where(results, lambda item: item.verdict == Verdict.PRESENT and not item.case.redaction)


def _is_in_doubt(item: Judged) -> bool:
    return item.verdict not in SETTLED and (item.has_doubts or item.verdict == Verdict.UNSURE)


def not_cleared(results: ReviewResults, covered: Collection[str] = ()) -> tuple[dict[str, Mask], dict[str, Mask]]:
    """By reason, the images that a screening has not cleared: for what may be in them, and for lack of a look.

    `results` is of the whole study. A flag counts for nothing if it is for an attribute that is `covered`.
    A sample of covered photos clears none, and holds only those in which it saw something.
    """
    study, taxonomy = results.study, results.taxonomy
    let_in = np.isin(results.catalog.contents, list(let_back_in(study)))
    found, bare = seen_despite_covers(results)
    by_people = {
        "doubted by a screener": _images_where(results, _is_in_doubt) & ~let_in,
        STILL_SEEN: (bare if covered else found) & ~let_in,  # A box helps only where it is painted.
    }
    of_originals = [item.case for item in results.judged if not item.case.redaction]
    thresholds = {name: SEEN for case in of_originals for name in case.covers} | screened_for(study)
    if not thresholds:
        return {reason: images for reason, images in by_people.items() if images.any()}, {}
    clean = _images_where(results, lambda item: item.verdict == Verdict.ABSENT and not item.case.redaction)
    anything = thresholds.pop(_ANYTHING, 1)
    limits = [1 if name in covered else min(thresholds.get(name, 1), anything) for name in taxonomy.ids]
    flagged, nudity = presence(results) > limits, results.whole.verified[:, taxonomy.sensitive("nudity")]
    unshown = reported(results, "nudity") & ~((nudity == ABSENT).all(axis=1) & bool(nudity.size)) & ~clean
    accepted = accepted_findings(study)
    for position in np.flatnonzero(let_in).tolist():
        file = results.catalog.files[position]
        known = accepted.get((file and file.picture) or 0, {*taxonomy.ids, _NUDITY})
        flagged[position] &= ~np.isin(taxonomy.ids, list(known))
        unshown[position] &= _NUDITY not in known
    left_out = [excluded_from(results, options) for options in stored_cases.selection_options(study, Design.SCREEN)]
    seen = {"flagged": flagged.any(axis=1), "may show nudity": unshown, **by_people}
    unseen = {
        "kept from the screeners": np.any(left_out, axis=0) & ~clean & ~let_in,
        "not looked at by a model": _unscored(results, thresholds) & ~let_in,
    }
    return seen, unseen


def _unscored(results: ReviewResults, screened: Collection[str]) -> Mask:
    """Nothing is known of an attribute that a later taxonomy has left out. No other model does what OCR does,
    or a detector.
    """
    ratings = results.whole
    columns = [position for position, name in enumerate(results.taxonomy.ids) if name in screened]
    unscored = np.isnan(presence(results)[:, columns])
    for run, answers, is_asked in zip(ratings.runs, ratings.answers, raters_of(ratings.answers), strict=True):
        if isinstance(run.settings, Read | Called):
            unscored |= (is_asked & (answers == UNKNOWN) & ~is_decided(ratings.verified))[:, columns]
    for run in (run for run in results.runs if run.is_detector):
        unscored |= (results.awaiting(run) & ~is_decided(ratings.verified))[:, columns]
    return np.asarray(unscored.any(axis=1) | (len(columns) < len(screened)))


def findings_by_image(results: ReviewResults) -> Callable[[int], list[str]]:
    """What someone who lets an image in now has accepted. `results` is of the whole study."""
    ids, nudity = results.taxonomy.ids, reported(results, "nudity")
    found = results.findings > min([SEEN, *screened_for(results.study).values()])
    return lambda image: [*compress(ids, found[image]), *[_NUDITY] * bool(nudity[image])]


@dataclass(frozen=True)
class Screening:
    attributes: list[str]
    """Their names."""
    models: list[str]
    above: float | None
    withheld: int
    kept: int
    flagged: int
    """Kept images in which one of the attributes is found."""
    unseen: int
    """Kept images in which no model has looked for one of them."""
    most: int | None
    """An upper bound on the kept images that show what the sample was checked for."""
    outcome: str


def screening_of(
    results: ReviewResults, kept: Mask | None = None, covered: Sequence[str] | None = None
) -> Screening | None:
    """None unless flagged images were withheld, or a sample was drawn. `results` is of the whole study.

    `kept` is the images to describe, by default all that are not withheld. `covered` is the ids of the attributes
    that are painted over in them. Only a sample of covered photos then counts, and otherwise only one of originals.
    """
    taxonomy, thresholds = results.taxonomy, screened_for(results.study)
    kept = results.usable & ~results.withheld if kept is None else kept
    check = _check_by_samples(results, kept, covered)
    sampled = check.attributes if check else []
    attributes = [a for a, item in enumerate(taxonomy) if item.id in thresholds or a in sampled]
    if not attributes:
        return None
    bare = [position for position in attributes if taxonomy[position].id not in (covered or ())]
    scores = presence(results)[kept]
    found = (seen_despite_covers(results)[1] if covered else _found_in_originals(results))[kept]
    them, noun = ("the covered photos", "covered photo") if covered else ("them", "image")
    most, outcome = (
        None,
        f"Nobody has checked a random sample of {them}, so the share that shows {_ANY} is unknown.",
    )
    if check and check.answered:
        known = found | (results.whole.corrected[kept][:, [a for a in sampled if a in bare]] == PRESENT).any(axis=1)
        most = max(check.most, int(known.sum()))
        what = _ANY if sampled == attributes else " or ".join(taxonomy[a].name for a in sampled)
        draws = results.all_draws[results.all_draws["selection"].isin(check.samples)].drop_duplicates("case_id")
        decided = int((draws["verdict"].isin(SETTLED) & (draws["settled_by"] == "decision")).sum())
        outcome = (
            f"{_who_checked(check.answered, noun, decided)}, and found {what} in {check.found:,}. With 97.5% "
            f"confidence, at most {most:,} "
            f"of the {count(int(kept.sum()), 'image')} ({most / max(1, kept.sum()):.1%}) still show that."
        )
    voted = raters_of(results.whole.answers)[:, attributes].any(axis=1)
    looking = [*results.encodings, *results.detections, *compress(results.whole.runs, np.asarray(voted))]
    return Screening(
        attributes=[taxonomy[position].name for position in attributes],
        models=[short_name(run.model) for run in looking],
        above=max(thresholds.values(), default=None),
        withheld=int((results.usable & results.withheld).sum()),
        kept=int(kept.sum()),
        flagged=int((found | (scores[:, bare] > SEEN).any(axis=1)).sum()),
        unseen=int(np.isnan(results.observed_score[kept][:, attributes]).any(axis=1).sum()),
        most=most,
        outcome=outcome,
    )


def _who_checked(images: int, noun: str, decided: int) -> str:
    """Whoever imports a decision has the study, and so its scores."""
    drawn = f"{count(images, noun)}, drawn at random"
    if not decided:
        return f"People who saw no score checked {drawn}"
    if decided == images:
        return f"The maintainer, who could see the scores, recorded decisions on {drawn}"
    return f"People checked {drawn} ({images - decided:,} blind, {decided:,} by decisions with the scores at hand)"


def _check_by_samples(results: ReviewResults, kept: Mask, covered: Sequence[str] | None) -> Check | None:
    frames = stored_cases.load_frames(results.study, results.catalog, COVERED_SCREEN if covered else Design.SCREEN)
    if not frames:
        return None
    draws = results.all_draws[results.all_draws["selection"].isin(list(frames))]
    images = positions_in(results.catalog.names, draws["image"])
    draws = draws.assign(image=np.where(draws["state"] == Standing.OUTDATED, -1, images))
    if not covered:
        return check_of(draws, frames, kept)
    for selection in frames:
        is_void = (draws["selection"] == selection) & draws["case_id"].isin(shown_otherwise(results, selection))
        draws.loc[is_void & (draws["verdict"] == Verdict.ABSENT), "verdict"] = Verdict.PENDING.value
    return check_of(draws, frames, kept, {selection: vouched_for(results, selection, covered) for selection in frames})
