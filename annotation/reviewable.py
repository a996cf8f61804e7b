"""What a study's review can ask, and how far it has come."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from privlabel.annotation import stored_cases
from privlabel.annotation.annotator_quality import seconds_per_case
from privlabel.annotation.designs.advice import Advice, advise
from privlabel.annotation.designs.pool import Pool
from privlabel.annotation.designs.progress import Progress
from privlabel.annotation.designs.rounds import RANDOM_SHARE, ROUND_SIZE
from privlabel.annotation.designs.selection import Design
from privlabel.annotation.draws import DrawKind, LeftOut, Standing
from privlabel.annotation.review_results import ReviewResults
from privlabel.annotation.sensitive import nudity_in_doubt, with_nudity
from privlabel.core.arguments import as_list
from privlabel.core.errors import PrivlabelError
from privlabel.core.ratings.arrays import PRESENT, Mask, is_decided, positions_in
from privlabel.core.tables.table import fold
from privlabel.evaluation.dissent import tied
from privlabel.evaluation.results import SEEN
from privlabel.study.stored_verdicts import Verdict, verdict_grid


def review_pool(results: ReviewResults, excluded: Mask, *, include_nudity: bool) -> Pool:
    """Of all images and attributes, whatever `results` is narrowed to."""
    catalog = results.catalog
    showable = results.usable & ~results.withheld
    nothing = np.zeros(results.whole.labels.shape, bool)
    hidden, doubted = (nothing, nothing) if include_nudity else (_unasked_nudity(results), nudity_in_doubt(results))
    wanted = (showable & ~excluded)[:, None] & (results.asked | tied(results.whole.as_imported()) | doubted)
    draws = results.all_draws
    draws = draws[(draws["state"] == Standing.CURRENT) & (draws["kind"] != DrawKind.SCREEN)]
    placed = draws.assign(
        image=positions_in(catalog.names, draws["image"]),
        attribute=positions_in(results.taxonomy.ids, draws["attribute"]),
    )
    # Such a case is held back, so nobody can be waited for.
    is_held = hidden[placed["image"].to_numpy(), placed["attribute"].to_numpy()]
    placed = placed[~(is_held & (placed["verdict"] == Verdict.PENDING))]
    frames = stored_cases.load_frames(results.study, catalog, Design.ROUND)
    verdicts = verdict_grid(results.study, catalog, results.taxonomy, results.whole.class_sets).dense()
    withheld = results.withheld & results.usable
    return Pool(
        results.whole,
        results.cell_scores,
        wanted & ~hidden,
        placed,
        frames,
        verdicts,
        results.edited,
        withheld,
        behind_nudity=wanted & hidden,
        nudity_in_doubt=doubted,
        left_out={
            LeftOut.NUDITY: wanted & hidden,
            LeftOut.EXCLUDED: (showable & excluded)[:, None],
            LeftOut.WITHHELD: withheld[:, None],
            LeftOut.NO_FILE: ~results.usable[:, None],
        },
    )


def review_progress(results: ReviewResults) -> Progress:
    """The next round is what a push without options would send."""
    last = stored_cases.last_round(results.study) or {}
    pool = review_pool(results, excluded_from(results, last), include_nudity=last.get("include_nudity", False))
    covered = pool.allowed & pool.is_label & ~np.isnan(pool.cell_scores.p_error)
    return Progress(pool, covered, last.get("budget", ROUND_SIZE), RANDOM_SHARE, stored_cases.is_closed(results.study))


def review_advice(results: ReviewResults, progress: Progress) -> Advice | None:
    return advise(progress, seconds_per_case(results.judged))


def _unasked_nudity(results: ReviewResults) -> Mask:
    """(images, attributes): the cells that would show an annotator nudity under a question about something else."""
    asks_about_nudity = results.taxonomy.mask(results.taxonomy.sensitive("nudity"))
    return np.outer(with_nudity(results), ~asks_about_nudity)


def excluded_from(results: ReviewResults, options: Mapping[str, Any]) -> Mask:
    """`excluded_images` by the stored options of a selection, as far as the taxonomy still has what they name."""
    taxonomy, names = results.taxonomy, options.get("exclude", ())
    return excluded_images(results, [n for n in names if taxonomy.sensitive(fold(n)) or taxonomy.find(n) is not None])


def excluded_images(results: ReviewResults, names: Sequence[str]) -> Mask:
    """(images,): where any one person or model reports this content, or nothing has checked for it."""
    ratings, taxonomy = results.whole, results.taxonomy
    excluded = np.zeros(len(ratings.images), bool)
    if not names:
        return excluded
    reported = results.marked | (ratings.answers == PRESENT).any(axis=0)
    known = is_decided(ratings.corrected) | ratings.answered
    for scores in results.caption_scores.values():
        reported, known = reported | (scores > SEEN), known | ~np.isnan(scores)
    for name in as_list(names, ","):
        positions = taxonomy.sensitive(fold(name)) or taxonomy.select([name])
        unchecked = ~known[:, positions].any(axis=1)
        if unchecked.all():
            ids = ",".join(taxonomy[position].id for position in positions)
            raise PrivlabelError(
                f"No label or vote tells which images show {name}. Run `privlabel label --attributes {ids}`."
            )
        excluded |= reported[:, positions].any(axis=1) | unchecked
    return excluded
