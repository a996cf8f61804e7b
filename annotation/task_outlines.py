"""Giving tasks their outlines, such that having one says nothing about a case."""

import secrets
from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from privlabel.annotation import stored_cases
from privlabel.annotation.cases import Case, image_of
from privlabel.core.boxes import Box
from privlabel.core.messages import log
from privlabel.core.wording import count
from privlabel.evaluation.results import Results
from privlabel.evaluation.shown_regions import blind_guesses

_FINISH = "To have it look, repeat `privlabel label` before a push."


def add_outlines(results: Results, waiting: Sequence[Case]) -> None:
    """To each of these cases that has none, if the detector looks for its attribute. A case keeps its outline."""
    study = results.study
    with study.reading():
        lacking = {case.id for case in waiting if not (case.outline or case.covers)}
        if not (lacking and any(run.is_detector for run in results.runs)):
            return
        cases = stored_cases.load_cases(study)
        cells = {
            case.id: (image, case.attribute)
            for case in cases
            if case.attribute is not None and (image := image_of(case, results.catalog)) is not None
        }
        guesses = blind_guesses(results.regions(np.array([image for image, _ in cells.values()], np.intp)))
    elsewhere = defaultdict(list)
    for (_, attribute), box in guesses.items():
        elsewhere[attribute].append(box)
    due = {case: cell for case, cell in cells.items() if case in lacking and cell[1] in elsewhere}
    unseen = sum(cell not in guesses for cell in due.values())
    if 2 * unseen > len(due) and not any(case.outline for case in cases):
        log.warning("The detector has not looked at most of these images, so no task has an outline. %s", _FINISH)
        return
    if unseen:
        log.warning(
            "The detector has not looked at the image of %s. Those get an outline at random, so that they do not "
            "stand out. %s",
            count(unseen, "task"),
            _FINISH,
        )
    outlines = {case: guesses.get(cell) or _at_random(elsewhere[cell[1]]) for case, cell in due.items()}
    stored_cases.save_outlines(study, outlines)


def _at_random(others: Sequence[Box]) -> Box:
    """With the size of one of these."""
    random = secrets.SystemRandom()
    like = random.choice(others)
    width, height = like.right - like.left, like.bottom - like.top
    left, top = random.uniform(0, 1 - width), random.uniform(0, 1 - height)
    return Box(left, top, left + width, top + height)
