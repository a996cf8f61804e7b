"""Reading a study into arrays."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from privlabel.core.ratings import UNKNOWN, Codes, Floats, Ratings, Run
from privlabel.core.study.attributes import load_taxonomy
from privlabel.core.study.catalog import GONE, Catalog, load_catalog
from privlabel.core.study.database import Study
from privlabel.core.study.edits import fill_edits
from privlabel.core.study.sources import Kind, Source, load_cells
from privlabel.core.study.verdicts import fill_verdicts

_VOTE_ROW = np.dtype([("content", np.intp), ("attribute", np.intp), ("answer", np.int8), ("p", np.float64)])


def load_ratings(study: Study, runs: Sequence[Run], catalog: Catalog | None = None) -> Ratings:
    """The labels, and the votes of those among these runs that answer."""
    runs = [run for run in runs if not run.is_encoder]
    with study.reading():
        taxonomy = load_taxonomy(study)
        catalog = catalog or load_catalog(study)
        shape = len(catalog.names), len(taxonomy)
        labels, _ = load_imported(study, catalog, "labels")
        answers = np.full((len(runs), *shape), UNKNOWN, np.int8)
        p_present = np.full(answers.shape, np.nan)
        for index, run in enumerate(runs):
            sources = [source for source in catalog.sources if source.run == run.id]
            _lay_over(study, catalog, sources, answers[index], p_present[index])
            if not run.imported:
                _fill_votes(study, catalog, run, answers[index], p_present[index])
        # A file of corrections may repeat the labels that nobody checked, so only what it changes is settled.
        verified, _ = load_imported(study, catalog, "corrections")
        verified[verified == labels] = UNKNOWN
        fill_verdicts(study, catalog, taxonomy, verified)
        fill_edits(study, catalog, taxonomy, verified)
    files = [file.image if file else None for file in catalog.files]
    return Ratings(taxonomy, catalog.names, files, labels, verified, list(runs), answers, p_present)


def load_imported(study: Study, catalog: Catalog, kind: Kind) -> tuple[Codes, NDArray[np.int32]]:
    """(images, attributes): the labels or the corrections in force, and the id of the source that first gave each."""
    codes = np.full((len(catalog.names), len(load_taxonomy(study))), UNKNOWN, np.int8)
    return codes, _lay_over(study, catalog, [source for source in catalog.sources if source.kind == kind], codes, None)


def _lay_over(
    study: Study, catalog: Catalog, sources: Sequence[Source], codes: Codes, p_present: Floats | None
) -> NDArray[np.int32]:
    """The value that was given last wins. Returns when each was."""
    latest = np.zeros(codes.shape, np.int32)
    for source in sources:
        cells, images = load_cells(study, source), catalog.images_of[source.id]
        assert cells.since is not None
        wins = (cells.codes != UNKNOWN) & (images != GONE)[:, None] & (cells.since >= latest[images])
        rows, attributes = np.nonzero(wins)
        target = images[rows], attributes
        codes[target], latest[target] = cells.codes[wins], cells.since[wins]
        if p_present is not None and cells.p_present is not None:
            p_present[target] = cells.p_present[wins]
    return latest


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
