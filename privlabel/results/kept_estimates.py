"""The last fit of a study's scores, kept beside it. A large study takes minutes to fit, and most commands need it."""

import json
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

import joblib
import numpy as np

from privlabel.core.errors import PrivlabelError
from privlabel.core.ratings.arrays import Positions, Ratings
from privlabel.core.system.files import replacing
from privlabel.core.taxonomy import one_class
from privlabel.evaluation import dissent, scoring
from privlabel.evaluation.scoring.evidence import Encoding
from privlabel.evaluation.scoring.label_errors import Estimates, estimate
from privlabel.study.database import SCORES_FILE, Study


def kept_estimates(study: Study, ratings: Ratings, encodings: Sequence[Encoding], groups: Positions) -> Estimates:
    """`estimate`, unless the same code has just been given the same input."""
    sources = [*sorted(Path(scoring.__file__).parent.glob("*.py")), Path(dissent.__file__), Path(one_class.__file__)]
    arrays = [
        ratings.labels,
        ratings.verified,
        ratings.answers,
        ratings.p_present,
        ratings.annotations,
        encodings,
        groups,
    ]
    # Equal objects can pickle differently, so those without arrays go by their text.
    texts = repr([ratings.taxonomy, ratings.images, ratings.class_sets, [run.settings for run in ratings.runs]])
    key = joblib.hash([[source.read_bytes() for source in sources], texts, arrays])
    path = study.folder / SCORES_FILE
    with suppress(OSError, ValueError, KeyError, EOFError, BadZipFile), np.load(path) as kept:
        if kept["key"] == key:
            classes = json.loads(str(kept["classes"]))
            return Estimates(kept["score"], kept["unaided"], kept["p_error"], kept["doubt"], classes, kept["copies"])
    estimates = estimate(ratings, encodings, groups)
    stored: dict[str, Any] = vars(estimates) | {"classes": json.dumps(estimates.classes), "key": key}
    # A full or read-only disk only costs the time.
    with suppress(PrivlabelError), replacing(path, private=True) as scratch, scratch.open("wb") as file:
        np.savez(file, **stored)
    return estimates
