"""Reading a study into arrays."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from privlabel.core.ratings.annotators import majority_of
from privlabel.core.ratings.arrays import PRESENT, UNKNOWN, Annotations, Codes, Floats, Ratings, Run
from privlabel.core.taxonomy.one_class import ClassSets, joined, keep_one_class, with_several
from privlabel.study.annotations import declared_class_sets, load_annotations, sources_with_annotators
from privlabel.study.attributes import load_taxonomy
from privlabel.study.catalog import GONE, Catalog, load_catalog
from privlabel.study.database import Study
from privlabel.study.edits import fill_edits
from privlabel.study.sources import Kind, Source, load_cells
from privlabel.study.verdicts import fill_verdicts

_VOTE_ROW = np.dtype([("content", np.intp), ("attribute", np.intp), ("answer", np.int8), ("p", np.float64)])


def load_ratings(study: Study, runs: Sequence[Run], catalog: Catalog | None = None) -> Ratings:
    """The labels, and the votes of those among these runs that answer."""
    runs = [run for run in runs if not run.is_encoder]
    with study.reading():
        taxonomy = load_taxonomy(study)
        catalog = catalog or load_catalog(study)
        shape = len(catalog.names), len(taxonomy)
        sets, annotations = load_class_sets(study, catalog), _annotations(study, catalog)
        labels, _ = _imported(study, catalog, "labels", sets, annotations)
        answers = np.full((len(runs), *shape), UNKNOWN, np.int8)
        p_present = np.full(answers.shape, np.nan)
        for index, run in enumerate(runs):
            sources = [source for source in catalog.sources if source.run == run.id]
            _lay_over(study, catalog, sources, answers[index], p_present[index])
            if not run.imported:
                _fill_votes(study, catalog, run, answers[index], p_present[index])
        # A file of corrections may repeat the labels that nobody checked, so only what it changes is settled.
        verified, _ = _imported(study, catalog, "corrections", sets, None)
        verified[verified == labels] = UNKNOWN
        corrections = verified.copy()
        fill_verdicts(study, catalog, taxonomy, verified)
        _settle_classes(labels, corrections, verified, sets)
        fill_edits(study, catalog, taxonomy, verified)
    files = [file.image if file else None for file in catalog.files]
    return Ratings(taxonomy, catalog.names, files, labels, verified, list(runs), answers, p_present, annotations, sets)


def load_imported(study: Study, catalog: Catalog, kind: Kind) -> tuple[Codes, NDArray[np.int32]]:
    """(images, attributes): the labels or the corrections in force, and the id of the source that first gave each."""
    annotations = _annotations(study, catalog) if kind == "labels" else None
    return _imported(study, catalog, kind, load_class_sets(study, catalog), annotations)


def load_class_sets(study: Study, catalog: Catalog) -> list[list[int]]:
    """Classes exclude each other where some label file says so, and none gives an image two of them."""
    sets = joined(declared_class_sets(study))
    for source in (source for source in catalog.sources if sets and source.kind == "labels"):
        codes = load_cells(study, source).codes
        sets = [members for members in sets if not len(with_several(codes, members))]
    return sets


def _imported(
    study: Study, catalog: Catalog, kind: Kind, sets: ClassSets, annotations: Annotations | None
) -> tuple[Codes, NDArray[np.int32]]:
    codes = np.full((len(catalog.names), len(load_taxonomy(study))), UNKNOWN, np.int8)
    since = _lay_over(study, catalog, [source for source in catalog.sources if source.kind == kind], codes, None)
    if annotations:  # Annotators who came in separate files still vote together.
        by_majority = np.isin(since, [0, *sources_with_annotators(study)])
        codes[by_majority] = majority_of(annotations, len(codes), sets)[by_majority]
    keep_one_class(codes, since, sets)
    return codes, since


def _annotations(study: Study, catalog: Catalog) -> Annotations | None:
    """Of all label files. Where a person has answered a cell in several, the last counts."""
    people: dict[str, int] = {}
    parts = []
    for source in catalog.sources:
        if own := load_annotations(study, source.id):
            numbers = np.array([people.setdefault(name, len(people)) for name in own.names], np.intp)
            parts.append((catalog.images_of[source.id][own.images], numbers[own.annotators], own.codes))
    if not parts:
        return None
    images, annotators, given = map(np.concatenate, zip(*parts, strict=True))
    pairs, lines = np.unique(images * len(people) + annotators, return_inverse=True)
    codes, start = np.full((len(pairs), given.shape[1]), UNKNOWN, np.int8), 0
    for _, _, answers in parts:
        rows, attributes = np.nonzero(answers != UNKNOWN)
        codes[lines[start + rows], attributes] = answers[rows, attributes]
        start += len(answers)
    kept = pairs >= 0  # The others' pictures are gone.
    return Annotations(list(people), pairs[kept] // len(people), pairs[kept] % len(people), codes[kept])


def _settle_classes(labels: Codes, corrections: Codes, verified: Codes, sets: ClassSets) -> None:
    """A class that a verdict gives outranks a correction's, and that a label's."""
    if sets:
        before = np.where(verified != UNKNOWN, verified, labels)
        after = before.copy()
        keep_one_class(after, (verified == PRESENT).astype(np.int8) + (verified != corrections), sets)
        np.copyto(verified, after, where=after != before)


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
