"""The holds that follow from labels, scores and answers. They are worked out here, and stored for the gate."""

from collections.abc import Collection, Mapping
from itertools import compress

from privlabel.core.ratings.arrays import Mask
from privlabel.results.results import Results
from privlabel.results.screening import not_cleared
from privlabel.results.sensitive import kept_from_annotators, to_blur
from privlabel.study.copies import search_for_copies, with_copies
from privlabel.study.database import Study
from privlabel.study.gate import Audience, Gate
from privlabel.study.holds import Hold, save_holds
from privlabel.study.revisions import revision
from privlabel.study.withheld import let_back_in


def open_gate(study: Study, audience: Audience, *, waived: Collection[Hold] = ()) -> Gate:
    return Gate(audience, renew_holds, waived=waived).follow(study)


def renew_holds(study: Study, holds: Collection[Hold]) -> None:
    """What was seen in an image holds its copies too."""
    for hold in holds:
        with study.reading():
            at, results = revision(study, "evidence"), Results(study)
            if hold == Hold.UNCLEARED:
                (seen, unseen), let_in = not_cleared(results), let_back_in(study)
            else:
                images = to_blur(results) if hold == Hold.SENSITIVE else kept_from_annotators(results)
                seen, unseen, let_in = {hold.value: images}, {}, set()
        own, others = (_by_content(results, masks) for masks in (seen, unseen))
        is_complete = search_for_copies(study, own)
        copies = {copy: own[origin] for copy, origin in with_copies(study, own).items() if copy not in let_in}
        save_holds(study, hold, others | copies | own, at, lasting=is_complete)


def _by_content(results: Results, masks: Mapping[str, Mask]) -> dict[int, str]:
    files = ((reason, file) for reason, mask in masks.items() for file in compress(results.catalog.files, mask))
    return {file.content: reason for reason, file in files if file}
