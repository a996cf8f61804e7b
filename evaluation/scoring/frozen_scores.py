"""What embeddings add to a study's results, in a form that a shared copy can hold without them."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from privlabel.core.ratings.arrays import Floats, Positions, Run
from privlabel.evaluation.scoring.cell_scores import CellScores
from privlabel.evaluation.scoring.evidence import Encoding, OtherThings
from privlabel.study.catalog import Catalog
from privlabel.study.database import Study
from privlabel.study.embeddings import embedded_contents, failed_contents
from privlabel.study.frozen import load_frozen

_FIT = "fit/"


def fit_arrays(scores: CellScores, neighbours: Positions, order: Positions) -> dict[str, ArrayLike]:
    """`order` has the position here of each image of the copy. `neighbours` is (images, some), and -1 for none."""
    arrays = scores.as_arrays(order) | {"neighbours": np.append(np.argsort(order), -1)[neighbours[order]]}
    return {_FIT + name: array for name, array in arrays.items()}


def encoder_arrays(
    study: Study, run: Run, encoding: Encoding | None, captions: Floats | None, order: Positions
) -> dict[str, ArrayLike]:
    arrays: dict[str, ArrayLike] = {
        "embedded": np.array(sorted(embedded_contents(study, run)), np.int64),
        "failed": np.array(sorted(failed_contents(study, run)), np.int64),
    }
    if captions is not None:
        arrays["captions"] = captions[order]
    if things := encoding and encoding.other_things:
        arrays |= {"things": things.names, "best": things.best[order], "similarity": things.similarity[order]}
    return {f"run {run.id}/{name}": array for name, array in arrays.items()}


def frozen_scores(study: Study) -> CellScores:
    return CellScores.from_arrays(load_frozen(study, _FIT))


def frozen_neighbours(study: Study) -> Positions:
    return load_frozen(study, f"{_FIT}neighbours")[""]


def frozen_encoding(study: Study, catalog: Catalog, run: Run) -> Encoding | None:
    """Its vectors say only which images it has seen."""
    stored = _of_run(study, run)
    seen = np.isin(catalog.contents, np.setdiff1d(stored["embedded"], stored["failed"]))
    seen &= np.array([bool(file and file.image) for file in catalog.files], bool)
    things = OtherThings(stored["things"].tolist(), stored["best"], stored["similarity"]) if "best" in stored else None
    return Encoding(np.where(seen, 0, np.nan)[:, None], None, things) if seen.any() else None


def frozen_captions(study: Study, run: Run) -> Floats | None:
    return _of_run(study, run).get("captions")


def _of_run(study: Study, run: Run) -> Mapping[str, NDArray[Any]]:
    return load_frozen(study, f"run {run.id}/")
