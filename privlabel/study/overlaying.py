"""Several imports of one kind as one table, in which the value that was given last wins."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from privlabel.core.ratings.annotators import person_of
from privlabel.core.ratings.arrays import UNKNOWN, Annotations, Codes, Floats, Positions
from privlabel.core.taxonomy.one_class import ClassSets, keep_one_class
from privlabel.study.annotations import load_annotations
from privlabel.study.catalog import GONE, Catalog
from privlabel.study.database import Study
from privlabel.study.sources import Source, load_cells


def lay_over(
    study: Study,
    catalog: Catalog,
    sources: Sequence[Source],
    codes: Codes,
    p_present: Floats | None = None,
    sets: ClassSets = (),
) -> NDArray[np.int32]:
    """Fills `codes` and `p_present`, and returns when each value was given."""
    latest = np.zeros(codes.shape, np.int32)
    for source in sources:
        cells, images = load_cells(study, source), catalog.images_of[source.id]
        assert cells.since is not None
        stated = cells.stated
        # "None" in a label file is about its own classes. Another file's may well be what the image shows.
        keep_one_class(stated, cells.since, sets, cells.class_sets if source.kind == "corrections" else ())
        rows, attributes = _overwrite(codes, latest, images, stated, cells.since)
        if p_present is not None and cells.p_present is not None:
            p_present[images[rows], attributes] = cells.p_present[rows, attributes]
    return latest


def merged_annotations(study: Study, catalog: Catalog, sets: ClassSets) -> Annotations | None:
    """Of all label files. A person goes by the first spelling of their name."""
    people: dict[str, int] = {}
    names: dict[int, str] = {}
    parts = []
    for source in catalog.sources:
        if loaded := load_annotations(study, source.id):
            own, since = loaded
            numbers = [people.setdefault(person_of(name), len(people)) for name in own.names]
            for number, name in zip(numbers, own.names, strict=True):
                names.setdefault(number, name)
            parts.append(
                (catalog.images_of[source.id][own.images], np.array(numbers)[own.annotators], own.codes, since)
            )
    if not parts:
        return None
    pairs, lines = np.unique(np.concatenate([part[0] * len(people) + part[1] for part in parts]), return_inverse=True)
    codes, start = np.full((len(pairs), parts[0][2].shape[1]), UNKNOWN, np.int8), 0
    latest = np.zeros(codes.shape, np.int32)
    for _, _, answers, since in parts:
        keep_one_class(answers, since, sets)
        _overwrite(codes, latest, lines[start : start + len(answers)], answers, since)
        start += len(answers)
    kept = pairs >= 0  # The others' pictures are gone.
    return Annotations(list(names.values()), pairs[kept] // len(people), pairs[kept] % len(people), codes[kept])


def _overwrite(
    codes: Codes, latest: NDArray[np.int32], places: Positions, new: Codes, since: NDArray[np.int32]
) -> tuple[Positions, Positions]:
    """`places` are the rows of `codes` for those of `new`. Returns the cells of `new` that have won."""
    rows, attributes = np.nonzero((new != UNKNOWN) & (places != GONE)[:, None] & (since >= latest[places]))
    target = places[rows], attributes
    codes[target], latest[target] = new[rows, attributes], since[rows, attributes]
    return rows, attributes
