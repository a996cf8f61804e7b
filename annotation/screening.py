"""Which images show something private, and what that leaves to publish."""

import json
from collections.abc import Callable, Collection
from dataclasses import dataclass
from itertools import compress

import numpy as np
import pandas as pd

from privlabel.annotation import stored_cases
from privlabel.annotation.cases import image_of
from privlabel.annotation.designs.screening_sample import Check, check_of
from privlabel.annotation.designs.selection import Design
from privlabel.annotation.draws import DrawKind, Standing
from privlabel.annotation.label_studio.answers import AnswerState
from privlabel.annotation.review_results import ReviewResults
from privlabel.annotation.reviewable import excluded_from
from privlabel.annotation.sensitive import reported
from privlabel.core.ratings.arrays import ABSENT, PRESENT, UNKNOWN, Floats, Mask, is_decided, positions_in, raters_of
from privlabel.core.ratings.run_settings import Called, Read
from privlabel.core.wording import count
from privlabel.evaluation.results import SEEN
from privlabel.models.panels import short_name
from privlabel.study.database import Study
from privlabel.study.stored_verdicts import SETTLED, Verdict
from privlabel.study.withheld import accepted_findings, let_back_in

_SCREENED_FOR = "screened for"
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
    table = pd.DataFrame(
        {
            "image": results.ratings.images,
            "score": np.where(_found_in_screening(results)[results.in_split], 1, np.fmax.reduce(scores, axis=1)),
            "attributes": seen,
            "withheld": results.withheld[results.in_split].astype(int),
        }
    )
    return table.sort_values("score", ascending=False, kind="stable", ignore_index=True)


def screened_for(study: Study) -> dict[str, float]:
    """The attributes for which flagged images were withheld, and above which score."""
    return dict(json.loads(study.fact(_SCREENED_FOR) or "{}"))


def screened_attributes(study: Study) -> set[str]:
    """Those, and the ones that people were asked to look for."""
    return {*screened_for(study), *(name for case in stored_cases.load_cases(study) for name in case.covers)}


def note_screening(results: ReviewResults, above: float) -> None:
    scores = screened_for(results.study)
    for name in (results.taxonomy[position].id for position in results.attributes if results.asked[position]):
        scores[name] = min(above, scores.get(name, 1))
    if results.attribute_names is None:
        scores[_ANYTHING] = min(above, scores.get(_ANYTHING, 1))
    results.study.set_fact(_SCREENED_FOR, json.dumps(scores))


def _found_in_screening(results: ReviewResults) -> Mask:
    """Over the catalog's images."""
    draws = results.all_draws
    found = draws[(draws["kind"] == DrawKind.SCREEN) & (draws["verdict"] == Verdict.PRESENT)]
    return np.isin(results.catalog.names, found["image"][found["state"] != Standing.OUTDATED])


def not_cleared(results: ReviewResults, covered: Collection[str] = ()) -> tuple[dict[str, Mask], dict[str, Mask]]:
    """By reason, the images that a screening has not cleared: for what may be in them, and for lack of a look.

    `results` is of the whole study. A flag counts for nothing if it is for an attribute that is `covered`.
    """
    study, taxonomy = results.study, results.taxonomy
    cases = [(item, image_of(item.case, results.catalog)) for item in results.judged if item.case.covers]
    thresholds = {name: SEEN for item, _ in cases for name in item.case.covers} | screened_for(study)
    if not thresholds:
        return {}, {}
    doubted, clean = np.zeros((2, len(results.usable)), bool)
    for item, image in cases:
        if image is not None:
            has_doubts = any(answer.state != AnswerState.ABSENT for answer in item.answers.values())
            clean[image] |= item.verdict == Verdict.ABSENT
            doubted[image] |= item.verdict not in SETTLED and (has_doubts or item.verdict == Verdict.UNSURE)
    anything = thresholds.pop(_ANYTHING, 1)
    limits = [1 if name in covered else min(thresholds.get(name, 1), anything) for name in taxonomy.ids]
    flagged, nudity = presence(results) > limits, results.whole.verified[:, taxonomy.sensitive("nudity")]
    unshown = reported(results, "nudity") & ~((nudity == ABSENT).all(axis=1) & bool(nudity.size)) & ~clean
    let_in, accepted = np.isin(results.catalog.contents, list(let_back_in(study))), accepted_findings(study)
    for position in np.flatnonzero(let_in).tolist():
        file = results.catalog.files[position]
        known = accepted.get((file and file.picture) or 0, {*taxonomy.ids, _NUDITY})
        flagged[position] &= ~np.isin(taxonomy.ids, list(known))
        unshown[position] &= _NUDITY not in known
    left_out = [excluded_from(results, options) for options in stored_cases.selection_options(study, Design.SCREEN)]
    seen = {"flagged": flagged.any(axis=1), "may show nudity": unshown, "doubted by a screener": doubted & ~let_in}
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
    results: ReviewResults, kept: Mask | None = None, covered: Collection[str] | None = None
) -> Screening | None:
    """None unless flagged images were withheld, or a sample was drawn. `results` is of the whole study.

    `kept` is the images to describe, by default all that are not withheld.
    """
    taxonomy, thresholds = results.taxonomy, screened_for(results.study)
    kept = results.usable & ~results.withheld if kept is None else kept
    check = _check_by_samples(results, kept)
    sampled = check.attributes if check else []
    attributes = [a for a, item in enumerate(taxonomy) if item.id in thresholds or a in sampled]
    if not attributes:
        return None
    scores, found = presence(results)[kept], _found_in_screening(results)[kept]
    most, outcome = None, "Nobody has checked a random sample of them, so the share that shows one of these is unknown."
    if check and check.answered:
        known = found | (results.whole.corrected[kept][:, sampled] == PRESENT).any(axis=1)
        most = max(check.most, int(known.sum()))
        what = "one of these" if sampled == attributes else " or ".join(taxonomy[a].name for a in sampled)
        draws = results.all_draws[results.all_draws["selection"].isin(check.samples)].drop_duplicates("case_id")
        decided = int((draws["verdict"].isin(SETTLED) & (draws["settled_by"] == "decision")).sum())
        outcome = (
            f"{_who_checked(check.answered, decided)}, and found {what} in {check.found:,}. With 97.5% confidence, at "
            f"most {most:,} of the {count(int(kept.sum()), 'image')} ({most / max(1, kept.sum()):.1%}) still show that."
        )
    bare = [position for position in attributes if taxonomy[position].id not in (covered or ())]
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


def _who_checked(images: int, decided: int) -> str:
    """Whoever imports a decision has the study, and so its scores."""
    drawn = f"{count(images, 'image')}, drawn at random"
    if not decided:
        return f"People who saw no score checked {drawn}"
    if decided == images:
        return f"The maintainer, who could see the scores, recorded decisions on {drawn}"
    return f"People checked {drawn} ({images - decided:,} blind, {decided:,} by decisions with the scores at hand)"


def _check_by_samples(results: ReviewResults, kept: Mask) -> Check | None:
    frames = stored_cases.load_frames(results.study, results.catalog, Design.SCREEN)
    if not frames:
        return None
    draws = results.all_draws[results.all_draws["kind"] == DrawKind.SCREEN]
    images = positions_in(results.catalog.names, draws["image"])
    return check_of(draws.assign(image=np.where(draws["state"] == Standing.OUTDATED, -1, images)), frames, kept)
