"""From a maintainer's options to the questions to ask."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from enum import StrEnum
from functools import cache, partial
from typing import TypedDict

import numpy as np

from privlabel.annotation.designs.missing_labels import sample_of_missed
from privlabel.annotation.designs.pool import Pool, of_attributes
from privlabel.annotation.designs.queues import draw_queue
from privlabel.annotation.designs.rounds import RANDOM_SHARE, ROUND_SIZE, draw_round, plan_round
from privlabel.annotation.designs.screening_sample import SAMPLE_SIZE, sample_of_images
from privlabel.annotation.designs.unlabelled import stratified_by_score
from privlabel.annotation.draws import ChosenCase, Draw, DrawKind, Frame, LeftOut
from privlabel.core.errors import PrivlabelError, require_choice
from privlabel.core.messages import log
from privlabel.core.ratings.arrays import ABSENT, PRESENT, UNKNOWN, Mask, Ratings
from privlabel.core.wording import count
from privlabel.evaluation.agreement import highest_kappa, majority

_UNDISPUTED_GAP = 0.1


class Design(StrEnum):
    ROUND = "round"
    RANKED = "ranked"
    AGREEMENT = "agreement"
    SAMPLE = "sample"
    UNLABELLED = "unlabelled"
    SCREEN = "screen"
    """Of the covered photos, if the study has a redaction. It is then stored as COVERED_SCREEN."""
    SCREEN_ORIGINALS = "screen-originals"
    """It is stored as SCREEN."""


COVERED_SCREEN = "screen-covered"


class SelectionOptions(TypedDict, total=False):
    """How `review_push` chooses cases. None means the default."""

    selection: str | None
    """(round|ranked|agreement|sample|unlabelled|screen|screen-originals) How cases are chosen; round by default."""
    attributes: Sequence[str] | None
    min_kappa: float | None
    """(K) Only attributes on which the models' kappa is at least K. Else 'agreement' and 'sample' take the top five."""
    min_votes: int | None
    """For 'agreement' and 'sample', how many models must disagree with the label; all by default."""
    budget: int | None
    """The most tasks to have open, controls included. By default a round is as large as the last one, or 200."""
    random: float | None
    """(SHARE) The share of a round that is drawn at random; 0.1 by default."""
    per_attribute: int | None
    """How many cases to draw for each attribute: by default 50 for 'sample', and 20 for 'unlabelled'."""
    seed: int | None
    """The seed of the samples and controls; 0 by default."""
    controls: float | None
    """(SHARE) The share of tasks about labels that nobody disputes: 0.2 by default, and 0 in a round."""
    exclude: Sequence[str] | None
    """(WHAT,WHAT) Skip images that may show 'nudity', 'documents' or these attributes, in later rounds too."""


@dataclass(frozen=True)
class Selection:
    chosen_cases: list[ChosenCase]
    frame: Frame | None = None
    attributes: list[int] | None = None
    """Those that it was limited to."""
    undrawn: Mapping[str, str] | None = None
    """By attribute, what was left out where that was all there is."""


_OPTIONS_OF = {
    Design.ROUND: ("budget", "random"),
    Design.RANKED: ("budget",),
    Design.AGREEMENT: ("min_votes", "budget"),
    Design.SAMPLE: ("min_votes", "per_attribute"),
    Design.UNLABELLED: ("per_attribute",),
    Design.SCREEN: ("budget",),
    Design.SCREEN_ORIGINALS: ("budget",),
}
_RANGES = {
    "min_kappa": (-1, 1),
    "budget": (1, 10**9),
    "random": (0, 1),
    "per_attribute": (1, 10**9),
    "seed": (0, 2**32),
    "controls": (0, 0.9),
}
_CONTROL_SHARE = 0.2


def design_of(options: SelectionOptions, voters: int) -> Design:
    """Checks the options, which is quick."""
    name = options.get("selection") or Design.ROUND
    require_choice("selection", name, [design.value for design in Design])
    design = Design(name)
    ranges = _RANGES | {"min_votes": (0, voters)}
    for option, value in options.items():
        flag = f"--{option.replace('_', '-')}"
        fitting = [other for other, names in _OPTIONS_OF.items() if option in names]
        if value is not None and fitting and design not in fitting:
            raise PrivlabelError(f"{flag} goes with --selection {' or '.join(fitting)}, not {design}.")
        low, high = ranges.get(option, (0, 0))
        if isinstance(value, int | float) and not low <= value <= high:
            raise PrivlabelError(f"{flag} {value} is out of range. Give {low} to {high:,}.")
    return design


def select(pool: Pool, design: Design, options: SelectionOptions, waiting: int) -> Selection:
    """`waiting` cases count toward the budget."""
    _require_cases(pool, design)
    attributes = _attributes(pool.ratings, design, options)
    # A sample describes the whole folder. Its withheld images are drawn too, and stay unanswered.
    allowed = pool.allowed | pool.withheld[:, None] if design in (Design.SAMPLE, Design.UNLABELLED) else pool.allowed
    narrowed = of_attributes(allowed, attributes)
    if doubted := int((pool.nudity_in_doubt & allowed & ~narrowed & ~pool.asked).any(axis=1).sum()):
        log.info("Nudity is in doubt in %s. A round without --attributes asks about it.", count(doubted, "image"))
    pool = replace(pool, allowed=narrowed, seed=options.get("seed") or 0)
    share = options.get("controls")
    if share is None:
        share = 0 if design in (Design.ROUND, Design.UNLABELLED) else _CONTROL_SHARE
    budget = options.get("budget")
    if not budget and design == Design.RANKED:
        budget = _round_up(ROUND_SIZE / (1 - share))
    room = None if budget is None else budget - waiting
    if room is not None and room <= 0:
        log.info("The budget is taken up by %s, so no new one is chosen.", count(waiting, "open case"))
        return Selection([])

    size = None if room is None else max(1, room - _round_up(room * share))
    draws, frame = _draw(pool, design, options, attributes, size)
    if not draws:
        log.warning("No new case fits this selection. Try another, or other --attributes.")
    new = sum(not pool.asked[draw.image, draw.attribute] for draw in draws)
    wanted = _round_up(new * share / (1 - share))
    controls = _draw_controls(pool, draws, wanted if room is None else min(wanted, room - new))
    if wanted and not controls and room != new:
        log.warning("There are no controls: no other label of these attributes is undisputed.")
    is_limited = len(attributes) < len(pool.ratings.taxonomy)
    undrawn = _wholly_left_out(pool, options.get("min_votes"), attributes, draws) if design == Design.SAMPLE else None
    return Selection(_chosen_cases(pool, [*draws, *controls]), frame, attributes if is_limited else None, undrawn)


def select_for_screening(pool: Pool, options: SelectionOptions, earlier: int) -> Selection:
    attributes = _attributes(pool.ratings, Design.SCREEN, options)
    pool = replace(pool, seed=options.get("seed") or 0)
    chosen_cases, frame = sample_of_images(pool, attributes, options.get("budget") or SAMPLE_SIZE, earlier)
    if not chosen_cases:
        raise PrivlabelError("No image is left to check, or no model has looked for these --attributes.")
    return Selection(chosen_cases, frame, attributes)


def _attributes(ratings: Ratings, design: Design, options: SelectionOptions) -> list[int]:
    named, min_kappa = options.get("attributes"), options.get("min_kappa")
    chosen = ratings.taxonomy.select(named)
    if min_kappa is None and (named is not None or design not in (Design.AGREEMENT, Design.SAMPLE)):
        return chosen
    if len(ratings.runs) < 2:
        raise PrivlabelError("Kappa needs at least two models. Name --attributes instead.")
    among = ratings.taxonomy.mask(chosen) & (ratings.labelled | (design == Design.UNLABELLED))
    if min_kappa is None:
        chosen = highest_kappa(ratings.answers, among)
    else:
        chosen = highest_kappa(ratings.answers, among, most=None, at_least=min_kappa)
    log.info("By kappa: %s.", ", ".join(ratings.taxonomy[attribute].name for attribute in chosen) or "no attribute")
    return chosen


def _require_cases(pool: Pool, design: Design) -> None:
    ratings = pool.ratings
    if design in (Design.ROUND, Design.RANKED) and pool.ties.any():
        return
    ranked = bool((~np.isnan(pool.cell_scores.p_error)).any())
    if not ratings.answered.any() and not (ranked and design in (Design.ROUND, Design.RANKED)):
        other_way = ", or leave out --selection" if ranked else ""
        raise PrivlabelError(
            f"Cases are chosen by the panel's votes, and there are none. Run `privlabel label`{other_way}."
        )
    if design != Design.UNLABELLED and not ranked:
        raise PrivlabelError("No vote has a label to dispute. Import labels, or use --selection unlabelled or screen.")
    if design == Design.UNLABELLED and not ((ratings.labels == UNKNOWN) & ratings.answered).any():
        raise PrivlabelError("Every cell with a vote has a label. Leave out --selection.")


def _draw(
    pool: Pool, design: Design, options: SelectionOptions, attributes: Sequence[int], size: int | None
) -> tuple[list[Draw], Frame | None]:
    votes, per_attribute = options.get("min_votes"), options.get("per_attribute")
    match design:
        case Design.ROUND:
            share = options.get("random")
            plan = plan_round(pool, size or 0, RANDOM_SHARE if share is None else share)
            return draw_round(pool, plan), plan.frame
        case Design.RANKED:
            return draw_queue(pool, pool.allowed, DrawKind.RANKED, size), None
        case Design.AGREEMENT:
            cells = pool.disputed(votes) & pool.ratings.answered
            return _saying_left_out(pool, cells, draw_queue(pool, pool.allowed & cells, DrawKind.AGREEMENT, size)), None
        case Design.SAMPLE:
            draws = sample_of_missed(pool, attributes, votes, per_attribute or 50)
            return _saying_left_out(pool, pool.disputed(votes), draws), None
        case _:
            draws = stratified_by_score(pool, attributes, per_attribute or 20)
            return _saying_left_out(pool, pool.ratings.answered, draws), None


def _left_out(pool: Pool, meant: Mask, attribute: int, label: int) -> dict[LeftOut, int]:
    """How many of the cells that a design `meant` cannot be asked, of this attribute and with this label."""
    missed = meant[:, attribute] & ~pool.allowed[:, attribute] & (pool.ratings.labels[:, attribute] == label)
    masks = {reason: np.broadcast_to(cells, meant.shape)[:, attribute] for reason, cells in pool.left_out.items()}
    return {reason: number for reason, cells in masks.items() if (number := int((missed & cells).sum()))}


def _in_words(left_out: Mapping[LeftOut, int]) -> str:
    return ", ".join(f"{number:,} {reason}" for reason, number in left_out.items())


def _saying_left_out(pool: Pool, meant: Mask, draws: Sequence[Draw]) -> list[Draw]:
    counts, said = cache(partial(_left_out, pool, meant)), []
    for draw in draws:
        own = counts(draw.attribute, int(pool.ratings.labels[draw.image, draw.attribute]))
        # A sample of other images is of another stratum.
        exceptions = "".join(f", except images {reason}" for reason in own if draw.kind == DrawKind.SAMPLE)
        said.append(replace(draw, stratum=draw.stratum + exceptions, left_out=_in_words(own)))
    return said


def _wholly_left_out(pool: Pool, votes: int | None, attributes: Sequence[int], draws: Sequence[Draw]) -> dict[str, str]:
    """By id, the attributes of the paper's sample that have disputes and no draw to say so."""
    disputed, found = pool.disputed(votes), {}
    for attribute in sorted(set(attributes) - {draw.attribute for draw in draws}):
        if text := _in_words(_left_out(pool, disputed, attribute, ABSENT)):
            name = pool.ratings.taxonomy[attribute].id
            log.warning("No dispute about %s can be drawn. Images left out: %s.", name, text)
            found[name] = text
    return found


def _chosen_cases(pool: Pool, draws: Sequence[Draw]) -> list[ChosenCase]:
    panel = majority(pool.ratings.answers)
    chosen_cases = []
    for draw in draws:
        cell = draw.image, draw.attribute
        rivals = [other for other in pool.classes_beside(*cell) if other != draw.attribute]
        label, p_error = int(pool.ratings.labels[cell]), float(pool.cell_scores.p_error[cell])
        chosen_cases.append(ChosenCase(draw, label, int(panel[cell]), p_error, rivals))
    return chosen_cases


def _round_up(number: float) -> int:
    return math.ceil(round(number, 6))


def _draw_controls(pool: Pool, draws: Sequence[Draw], wanted: int) -> list[Draw]:
    """Up to this many, for these draws.

    They have the new cases' attributes, which would otherwise give them away, and mostly the answer that the
    cases are not expected to have.
    """
    new = [draw for draw in draws if not pool.asked[draw.image, draw.attribute]]
    if not (new and wanted):
        return []
    free = of_attributes(pool.allowed & ~pool.asked & ~pool.withheld[:, None], [draw.attribute for draw in new])
    for draw in draws:
        free[draw.image, [draw.attribute, *pool.classes_beside(draw.image, draw.attribute)]] = False
    absent, present = free & _undisputed(pool, ABSENT), free & _undisputed(pool, PRESENT)
    expected_present = np.mean([pool.ratings.labels[draw.image, draw.attribute] == ABSENT for draw in new])
    of_present = min(int(wanted * np.clip(1 - expected_present, 0.25, 0.75)), int(present.sum()))
    chosen = pool.sample(absent, wanted - of_present, DrawKind.CONTROL, "undisputed absent", ABSENT)
    return chosen + pool.sample(present, wanted - len(chosen), DrawKind.CONTROL, "undisputed present", PRESENT)


def _undisputed(pool: Pool, label: int) -> Mask:
    """Where every model gives this label too, or, where none has voted, the score is close to it."""
    ratings = pool.ratings
    by_votes = (ratings.answers == label).sum(axis=0) == pool.raters
    by_score = (np.abs(pool.cell_scores.score - label) < _UNDISPUTED_GAP) & ~np.isnan(pool.cell_scores.p_error)
    agreed = np.where(ratings.answered, by_votes, by_score)
    return np.asarray((ratings.labels == label) & (ratings.corrected == label) & agreed)
