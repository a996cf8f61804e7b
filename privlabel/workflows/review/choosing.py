"""From a maintainer's options to the cases to review."""

from collections.abc import Sequence
from typing import TypedDict

import numpy as np

from privlabel.annotation import selection
from privlabel.annotation.cases import cell_of, load_cases, record_selection
from privlabel.annotation.selection import Draw, Pool
from privlabel.core.arguments import as_list
from privlabel.core.errors import PrivlabelError, require_choice
from privlabel.core.messages import log
from privlabel.core.ratings import PRESENT, UNKNOWN, Floats, Mask, Ratings, is_decided
from privlabel.core.study.database import Study
from privlabel.core.study.withheld import withheld_contents
from privlabel.core.tables.table import fold
from privlabel.core.wording import count
from privlabel.evaluation.agreement import highest_kappa, majority
from privlabel.results.results import SEEN, Results
from privlabel.results.sensitive import sensitive_images


class SelectionOptions(TypedDict, total=False):
    """How `review_push` chooses cases. None means the default."""

    selection: str | None
    """'agreement' (the default), 'sample', 'ranked' or 'unlabelled'."""
    attributes: Sequence[str] | None
    min_kappa: float | None
    """All attributes with at least this kappa, in place of the five highest."""
    min_votes: int | None
    """How many models must disagree with the label; all by default."""
    budget: int | None
    """At most this many cases, controls apart: the likeliest errors. 200 by default for 'ranked'."""
    per_attribute: int | None
    """The size of a random sample: 50 by default, and 20 for 'unlabelled'."""
    seed: int | None
    controls: float | None
    """The share of the tasks that are undisputed controls; 0.2 by default."""
    exclude: Sequence[str] | None
    """Leave out images with this content: 'nudity', 'documents' or attributes."""


_OPTIONS_OF = {
    "agreement": ("min_kappa", "min_votes", "budget"),
    "sample": ("min_kappa", "min_votes", "per_attribute"),
    "ranked": ("min_kappa", "budget"),
    "unlabelled": ("min_kappa", "per_attribute"),
}
_RANGES = {
    "min_kappa": (-1, 1),
    "budget": (1, 10**9),
    "per_attribute": (1, 10**9),
    "seed": (0, 2**32),
    "controls": (0, 0.9),
}


def choose_cases(study: Study, options: SelectionOptions, annotators: int, *, include_nudity: bool) -> None:
    """Draw cases and controls, and record them."""
    with study.reading():
        results = Results(study)
        catalog, ratings = results.catalog, results.ratings
        cases, withheld = load_cases(study), withheld_contents(study)
        kind = options.get("selection") or (
            "ranked" if results.encodings and not ratings.answered.any() else "agreement"
        )
        _check(kind, options, results)
        excluded = _excluded(results, options.get("exclude") or ())
        nudity = unasked_nudity(results)
        is_ranked = kind == "ranked" or options.get("budget")
        score, p_error = (results.observed_score, results.p_error) if is_ranked else (ratings.mean_score, None)
    attributes = _attributes(kind, options, ratings, np.flatnonzero(~np.isnan(score).all(axis=0)).tolist())
    showable = np.array([bool(file and file.image and file.content not in withheld) for file in catalog.files])
    showable &= ~excluded
    asked, answered = np.zeros((2, *ratings.labels.shape), bool)
    for case in cases:
        if cell := cell_of(case, catalog):
            asked[cell], answered[cell] = True, case.verdict != "pending"
    allowed = np.outer(showable, np.isin(np.arange(len(ratings.taxonomy)), attributes))
    if not include_nudity:
        if left_out := int((allowed & nudity).any(axis=1).sum()):
            log.info("Kept %s with nudity out of the questions on other attributes.", count(left_out, "image"))
        allowed &= ~nudity
    answered |= is_decided(ratings.verified)
    pool = Pool(ratings, score, allowed, asked, answered, options.get("seed") or 0)

    draws = _draw(kind, options, pool, attributes, p_error)
    if not draws:
        log.warning(
            "No new case fits this selection. Try --selection ranked, a lower --min-votes or other --attributes."
        )
        return
    share = 0.2 if (given := options.get("controls")) is None else given
    controls = selection.controls(pool, draws, share)
    if share and not controls and kind != "unlabelled" and not all(asked[d.image, d.attribute] for d in draws):
        log.warning(
            "There are no controls: no other image has a label on these attributes that every model agrees with."
        )
    used = {name: value for name, value in options.items() if value is not None}
    recorded = used | {"selection": kind, "annotators": annotators, "panel": [run.name for run in results.runs]}
    record_selection(study, catalog, ratings, majority(ratings.answers), [*draws, *controls], recorded)


def unasked_nudity(results: Results) -> Mask:
    """(images, attributes): the cells that would show an annotator nudity under a question about something else."""
    nudity = results.taxonomy.sensitive("nudity")
    return np.outer(sensitive_images(results, "nudity"), ~np.isin(np.arange(len(results.taxonomy)), nudity))


def _check(kind: str, options: SelectionOptions, results: Results) -> None:
    ratings = results.ratings
    require_choice("selection", kind, _OPTIONS_OF)
    particular = {name for names in _OPTIONS_OF.values() for name in names}
    for name, value in options.items():
        flag = f"--{name.replace('_', '-')}"
        if value is not None and name in particular and name not in _OPTIONS_OF[kind]:
            fitting = " or ".join(other for other, names in _OPTIONS_OF.items() if name in names)
            raise PrivlabelError(f"{flag} goes with --selection {fitting}, not {kind}.")
        low, high = (_RANGES | {"min_votes": (0, len(ratings.runs))}).get(name, (0, 0))
        if isinstance(value, int | float) and not low <= value <= high:
            raise PrivlabelError(f"{flag} {value} is out of range. Give {low} to {high:,}.")
    if not any(ratings.files):
        raise PrivlabelError("Annotators need to see the images. Add them with `privlabel import images FOLDER`.")
    by_encoders = kind == "ranked" and bool(results.encodings)
    if not (ratings.answered.any() or by_encoders):
        other_way = ", or use --selection ranked" if results.encodings else ""
        raise PrivlabelError(
            f"Cases are chosen by the panel's votes, and there are none. Run `privlabel label`{other_way}."
        )
    if kind != "unlabelled" and not (is_decided(ratings.labels) & (ratings.answered | by_encoders)).any():
        raise PrivlabelError("No vote has a label to dispute. Import labels, or use --selection unlabelled.")
    if kind == "unlabelled" and not ((ratings.labels == UNKNOWN) & ratings.answered).any():
        raise PrivlabelError("Every cell with a vote has a label. Use --selection agreement, sample or ranked.")


def _attributes(kind: str, options: SelectionOptions, ratings: Ratings, scored: list[int]) -> list[int]:
    named, min_kappa = options.get("attributes"), options.get("min_kappa")
    chosen = scored if named is None else ratings.taxonomy.select(named)
    if min_kappa is None and (named is not None or kind in ("ranked", "unlabelled")):
        return chosen
    if len(ratings.runs) < 2:
        raise PrivlabelError("Kappa needs at least two models. Name --attributes, or use --selection ranked.")
    among = np.isin(np.arange(len(ratings.taxonomy)), chosen) & (ratings.labelled | (kind == "unlabelled"))
    if min_kappa is None:
        chosen = highest_kappa(ratings.answers, among)
    else:
        chosen = highest_kappa(ratings.answers, among, most=None, at_least=min_kappa)
    log.info("By kappa: %s.", ", ".join(ratings.taxonomy[attribute].name for attribute in chosen) or "no attribute")
    return chosen


def _excluded(results: Results, names: Sequence[str]) -> Mask:
    """(images,): where a label or any one model reports the content."""
    ratings, taxonomy = results.ratings, results.taxonomy
    reported = (ratings.corrected == PRESENT) | (ratings.answers == PRESENT).any(axis=0)
    known = is_decided(ratings.corrected) | ratings.answered
    for scores in results.caption_scores.values():
        reported, known = reported | (scores > SEEN), known | ~np.isnan(scores)
    excluded = np.zeros(len(ratings.images), bool)
    for name in as_list(names, ","):
        positions = taxonomy.sensitive(fold(name)) or taxonomy.select([name])
        # Nothing says that an unchecked image is free of it, so it stays out too.
        unchecked = ~known[:, positions].any(axis=1)
        if unchecked.all():
            ids = ",".join(taxonomy[position].id for position in positions)
            raise PrivlabelError(
                f"No label or vote tells which images show {name}. Run `privlabel label --attributes {ids}`."
            )
        excluded |= reported[:, positions].any(axis=1) | unchecked
    if names:
        log.info(
            "Left out %s. Labels and models both miss things, so some may remain.", count(int(excluded.sum()), "image")
        )
    return excluded


def _draw(
    kind: str, options: SelectionOptions, pool: Pool, attributes: Sequence[int], p_error: Floats | None
) -> list[Draw]:
    votes = options.get("min_votes")
    if kind == "sample":
        return selection.sample_of_missed(pool, attributes, votes, options.get("per_attribute") or 50)
    if kind == "unlabelled":
        return selection.stratified_by_score(pool, attributes, options.get("per_attribute") or 20)
    if kind == "ranked":
        cells = pool.disputed(0) & ~np.isnan(pool.score)
        return selection.likeliest(pool, cells, kind, options.get("budget") or 200, p_error)
    return selection.likeliest(pool, pool.disputed(votes) & pool.ratings.answered, kind, options.get("budget"), p_error)
