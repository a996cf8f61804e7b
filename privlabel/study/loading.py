"""Reading a study into arrays."""

import shlex
from collections.abc import Sequence
from functools import partial
from operator import eq

import numpy as np
from numpy.typing import NDArray

from privlabel.core.ratings.arrays import NONE, UNKNOWN, CodeGrid, Codes, Floats, Positions, Ratings, Run, is_known
from privlabel.core.ratings.grid import Grid, count_cells, per_attribute, per_row
from privlabel.core.tables.limits import check_grid
from privlabel.core.wording import command_line
from privlabel.study.catalog import Catalog, load_catalog
from privlabel.study.database import Study
from privlabel.study.precedence import Said, lay_over, settle
from privlabel.study.sources import SourceKind
from privlabel.study.stored_taxonomy import attribute_ids

_VOTE_ROW = np.dtype([("content", np.intp), ("attribute", np.intp), ("answer", np.int8), ("p", np.float64)])


def load_ratings(study: Study, runs: Sequence[Run], catalog: Catalog | None = None) -> Ratings:
    """The labels, and the votes of those among these runs that answer."""
    runs = [run for run in runs if run.votes]
    with study.reading():
        catalog = catalog or load_catalog(study)
        labels, verified = settle(said := Said(study, catalog))
        if runs:  # A study can outgrow the limit after they have voted.
            dropping = command_line(f"runs drop {shlex.join(run.name for run in runs)}", study.folder)
            check_grid(*said.shape, f"With one class per image, you can instead delete the votes: {dropping}")
        answers = np.full((len(runs), *labels.shape), UNKNOWN, np.int8)
        p_present = np.full(answers.shape, np.nan)
        for index, run in enumerate(runs):
            sources = [source for source in catalog.sources if source.run == run.id]
            answers[index] = lay_over(study, catalog, sources, said.shape, p_present[index])[0].dense()
            if not run.imported:
                _fill_votes(study, catalog, run, answers[index], p_present[index])
        taxonomy, annotations, sets = said.taxonomy, said.annotations, said.sets
    files = [file.image if file else None for file in catalog.files]
    return Ratings(taxonomy, catalog.names, files, labels, verified, list(runs), answers, p_present, annotations, sets)


def load_imported(study: Study, catalog: Catalog, kind: SourceKind) -> tuple[CodeGrid, Grid[np.int32]]:
    """(images, attributes): the labels or the corrections in force, and the id of the source that first gave each."""
    return Said(study, catalog).imported(kind)


def size_of_votes(study: Study, catalog: Catalog, run: Run) -> tuple[int, int, int, int]:
    """Its images, attributes, votes and answers of NONE. It needs no room for a value in each cell."""
    if run.imported:
        sources = [source for source in catalog.sources if source.run == run.id]
        answers, _ = lay_over(study, catalog, sources, (len(catalog.names), len(attribute_ids(study))))
        by_image = per_row(lambda codes: is_known(codes).sum(axis=1), answers)
        attributes = int(np.count_nonzero(per_attribute(is_known, answers)))
        nones = count_cells(partial(eq, NONE), answers)
    else:
        votes, contents = _own_votes(study, run), _voted_contents(catalog)
        votes = votes[np.isin(votes["content"], contents)]
        count = partial(np.bincount, minlength=contents.max(initial=0) + 1)
        by_image, attributes = count(votes["content"])[contents], len(np.unique(votes["attribute"]))
        nones = count(votes["content"][votes["answer"] == NONE])[contents].sum()
    return int(np.count_nonzero(by_image)), attributes, int(by_image.sum()), int(nones)


def _own_votes(study: Study, run: Run) -> NDArray[np.void]:
    rows = study.db.execute(
        """SELECT content, position, answer, p_present FROM votes
           JOIN run_questions USING (run, question) JOIN attributes ON attributes.id = attribute
           WHERE run = ? AND answer NOT NULL AND position NOT NULL""",
        (run.id,),
    )
    return np.fromiter(rows, _VOTE_ROW)


def _voted_contents(catalog: Catalog) -> Positions:
    """Copies of one image share its votes. Content ids start at 1, so 0 stands for an image without."""
    return np.array([file.content if file and not file.found.problem else 0 for file in catalog.files], np.intp)


def _fill_votes(study: Study, catalog: Catalog, run: Run, answers: Codes, p_present: Floats) -> None:
    votes, contents = _own_votes(study, run), _voted_contents(catalog)
    shape = max(contents.max(initial=0), votes["content"].max(initial=0)) + 1, answers.shape[1]
    for target, field, empty in ((answers, "answer", UNKNOWN), (p_present, "p", np.nan)):
        by_content = np.full(shape, empty, target.dtype)
        by_content[votes["content"], votes["attribute"]] = votes[field]
        target[:] = by_content[contents]
