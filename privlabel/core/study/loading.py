"""Reading a study into arrays."""

from collections.abc import Sequence

import numpy as np

from privlabel.core.ratings import UNKNOWN, Codes, Floats, Ratings, Run
from privlabel.core.study.attributes import load_taxonomy
from privlabel.core.study.catalog import Catalog, load_catalog
from privlabel.core.study.database import Study
from privlabel.core.study.sources import Source, load_cells

_VOTE_ROW = np.dtype([("content", np.intp), ("attribute", np.intp), ("answer", np.int8), ("p", np.float64)])


def load_ratings(study: Study, runs: Sequence[Run], catalog: Catalog | None = None) -> Ratings:
    """The labels, and the votes of these runs."""
    with study.reading():
        taxonomy = load_taxonomy(study)
        catalog = catalog or load_catalog(study)
        shape = len(catalog.names), len(taxonomy)
        labels = np.full(shape, UNKNOWN, np.int8)
        answers = np.full((len(runs), *shape), UNKNOWN, np.int8)
        p_present = np.full(answers.shape, np.nan)
        for source in catalog.sources:
            if source.kind == "labels":
                _lay_over(study, catalog, source, labels, None)
        for index, run in enumerate(runs):
            for source in catalog.sources:
                if source.run == run.id:
                    _lay_over(study, catalog, source, answers[index], p_present[index])
            if not run.imported:
                _fill_votes(study, catalog, run, answers[index], p_present[index])
        verified = _verified(study, catalog, shape)
    files = [file.image if file else None for file in catalog.files]
    return Ratings(taxonomy, catalog.names, files, labels, verified, list(runs), answers, p_present)


def _verified(study: Study, catalog: Catalog, shape: tuple[int, int]) -> Codes:
    verified = np.full(shape, UNKNOWN, np.int8)
    for file, content, attribute, is_present in study.db.execute(
        """SELECT file, content, position, verdict = 'present' FROM cases JOIN attributes ON attributes.id = attribute
           WHERE verdict IN ('present', 'absent') AND position NOT NULL"""
    ):
        # A verdict is about the pixels that were shown, and lapses if the file changes.
        if (image := catalog.positions.get((file, content))) is not None:
            verified[image, attribute] = is_present
    return verified


def _lay_over(study: Study, catalog: Catalog, source: Source, codes: Codes, p_present: Floats | None) -> None:
    """A later source wins wherever it has a value."""
    cells = load_cells(study, source)
    rows, attributes = np.nonzero(cells.codes != UNKNOWN)
    images = catalog.images_of[source.id][rows]
    codes[images, attributes] = cells.codes[rows, attributes]
    if p_present is not None and cells.p_present is not None:
        p_present[images, attributes] = cells.p_present[rows, attributes]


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
