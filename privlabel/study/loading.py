"""Reading a study into arrays."""

import shlex
from collections.abc import Sequence

import numpy as np

from privlabel.core.ratings.arrays import UNKNOWN, CodeGrid, Codes, Floats, Ratings, Run
from privlabel.core.ratings.grid import Grid
from privlabel.core.tables.limits import check_grid
from privlabel.core.wording import command_line
from privlabel.study.catalog import Catalog, load_catalog
from privlabel.study.database import Study
from privlabel.study.precedence import Said, lay_over, settle
from privlabel.study.sources import SourceKind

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


def _fill_votes(study: Study, catalog: Catalog, run: Run, answers: Codes, p_present: Floats) -> None:
    rows = study.db.execute(
        """SELECT content, position, answer, p_present FROM votes
           JOIN run_questions USING (run, question) JOIN attributes ON attributes.id = attribute
           WHERE run = ? AND answer NOT NULL AND position NOT NULL""",
        (run.id,),
    )
    votes = np.fromiter(rows, _VOTE_ROW)
    # Copies of one image share its votes. Content ids start at 1, so row 0 stays empty for images without.
    contents = np.array([file.content if file and not file.found.problem else 0 for file in catalog.files], np.intp)
    shape = max(contents.max(initial=0), votes["content"].max(initial=0)) + 1, answers.shape[1]
    for target, field, empty in ((answers, "answer", UNKNOWN), (p_present, "p", np.nan)):
        by_content = np.full(shape, empty, target.dtype)
        by_content[votes["content"], votes["attribute"]] = votes[field]
        target[:] = by_content[contents]
