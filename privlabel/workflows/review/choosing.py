"""Choosing cases, and recording them."""

from itertools import compress

from privlabel.annotation import store
from privlabel.core.arguments import as_list
from privlabel.core.errors import PrivlabelError
from privlabel.core.messages import log
from privlabel.core.ratings.reviews import Kind
from privlabel.core.wording import count
from privlabel.evaluation.designs.choosing import (
    Design,
    Selection,
    SelectionOptions,
    design_of,
    select,
    select_for_screening,
)
from privlabel.evaluation.designs.pool import Pool
from privlabel.evaluation.designs.rounds import ROUND_SIZE
from privlabel.evaluation.designs.samples import is_waiting
from privlabel.results.results import Results
from privlabel.results.reviewing import excluded_images, review_pool, unasked_nudity
from privlabel.results.screening import screened_for


def choose_cases(
    results: Results, options: SelectionOptions, annotators: int, *, include_nudity: bool, taken: int | None = None
) -> None:
    """`taken` is how much of the budget is spent already; by default the number of open cases."""
    study = results.study
    with study.reading():
        design = design_of(options, len(results.whole.runs))
        if not any(results.whole.files):
            raise PrivlabelError("Annotators need to see the images. Add them with `privlabel import images FOLDER`.")
        if design == Design.ROUND:
            last = store.last_round(study) or {}
            budget = options.get("budget") or last.get("budget", ROUND_SIZE)
            given = options.get("exclude")
            options = options | {"budget": budget, "exclude": last.get("exclude") if given is None else given}
        exclude = list(filter(None, as_list(options.get("exclude") or (), ",")))
        pool = review_pool(results, exclude, include_nudity=include_nudity)
        _say_what_is_left_out(results, exclude, include_nudity)
        if design == Design.SCREEN:
            selection = _screening_sample(results, pool, options)
        else:
            selection = select(pool, design, options, pool.open_cases if taken is None else taken)
    if not selection.questions:
        return
    recorded = {name: value for name, value in options.items() if value is not None}
    recorded |= {"selection": design, "annotators": annotators, "panel": [run.name for run in results.runs]}
    recorded |= {"exclude": exclude, "include_nudity": include_nudity}
    recorded["attributes"] = [results.taxonomy[position].id for position in selection.attributes or ()] or None
    store.record_selection(study, results.catalog, selection.questions, selection.frame, recorded)


def _screening_sample(results: Results, pool: Pool, options: SelectionOptions) -> Selection:
    earlier = results.all_draws[results.all_draws["kind"] == Kind.SCREEN]
    if is_waiting(earlier).any():
        log.info("The last sample still has open cases, so no new one is drawn.")
        return Selection([])
    asked = list(compress(results.taxonomy.ids, results.asked))
    attributes = (
        options.get("attributes") or [name for name in asked if name in screened_for(results.study)] or asked or None
    )
    return select_for_screening(pool, options | {"attributes": attributes}, earlier["selection"].nunique())


def _say_what_is_left_out(results: Results, exclude: list[str], include_nudity: bool) -> None:
    if exclude:
        images = count(int(excluded_images(results, exclude).sum()), "image")
        log.info("Left out %s. Labels and models both miss things, so some may remain.", images)
    if not include_nudity and (nude := int((unasked_nudity(results) & results.asked).any(axis=1).sum())):
        log.info("Kept %s with nudity out of the questions on other attributes.", count(nude, "image"))
