"""Choosing cases, and recording them."""

from privlabel.annotation import store
from privlabel.core.arguments import as_list
from privlabel.core.errors import PrivlabelError
from privlabel.core.messages import log
from privlabel.core.wording import count
from privlabel.evaluation.designs.choosing import Design, SelectionOptions, design_of, select
from privlabel.evaluation.designs.rounds import ROUND_SIZE
from privlabel.results.results import Results
from privlabel.results.reviewing import excluded_images, review_pool, unasked_nudity


def choose_cases(
    results: Results, options: SelectionOptions, annotators: int, *, include_nudity: bool, beside_open: bool = False
) -> None:
    """Open cases count toward the budget, unless the new ones come `beside_open`."""
    study = results.study
    with study.reading():
        design = design_of(options, len(results.whole.runs))
        if not any(results.whole.files):
            raise PrivlabelError("Annotators need to see the images. Add them with `privlabel import images FOLDER`.")
        if design == Design.ROUND and options.get("budget") is None:
            options = options | {"budget": (store.last_round(study) or {}).get("budget", ROUND_SIZE)}
        exclude = as_list(options.get("exclude") or (), ",")
        pool = review_pool(results, exclude, include_nudity=include_nudity)
        _say_what_is_left_out(results, exclude, include_nudity)
    selection = select(pool, design, options, 0 if beside_open else pool.open_cases)
    if not selection.questions:
        return
    recorded = {name: value for name, value in options.items() if value is not None}
    recorded |= {"selection": design, "annotators": annotators, "panel": [run.name for run in results.runs]}
    recorded |= {"exclude": exclude, "include_nudity": include_nudity}
    recorded["attributes"] = [results.taxonomy[position].id for position in selection.attributes or ()] or None
    store.record_selection(study, results.catalog, selection.questions, selection.frame, recorded)


def _say_what_is_left_out(results: Results, exclude: list[str], include_nudity: bool) -> None:
    if exclude:
        images = count(int(excluded_images(results, exclude).sum()), "image")
        log.info("Left out %s. Labels and models both miss things, so some may remain.", images)
    if not include_nudity and (nude := int((unasked_nudity(results) & results.asked).any(axis=1).sum())):
        log.info("Kept %s with nudity out of the questions on other attributes.", count(nude, "image"))
