"""The last fit of a study's scores, kept beside it. A large study takes minutes to fit, and most commands need it."""

import json
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import fields
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

import joblib
import numpy as np

from privlabel.core.errors import PrivlabelError
from privlabel.core.files import replacing
from privlabel.core.ratings import Positions, Ratings
from privlabel.core.study.database import SCORES_FILE, Study
from privlabel.evaluation import scoring
from privlabel.evaluation.scoring.evidence import Encoding
from privlabel.evaluation.scoring.label_errors import Estimates, estimate


def kept_estimates(study: Study, ratings: Ratings, encodings: Sequence[Encoding], groups: Positions) -> Estimates:
    """`estimate`, unless the same code has just been given the same input."""
    code = [path.read_bytes() for path in sorted(Path(scoring.__file__).parent.glob("*.py"))]
    values = [getattr(ratings, field.name) for field in fields(ratings) if field.name not in ("files", "runs")]
    key = joblib.hash([code, *(v if isinstance(v, np.ndarray) else repr(v) for v in values), encodings, groups])
    path = study.folder / SCORES_FILE
    with suppress(OSError, ValueError, KeyError, EOFError, BadZipFile), np.load(path) as kept:
        if kept["key"] == key:
            classes = json.loads(str(kept["classes"]))
            return Estimates(kept["score"], kept["p_error"], kept["doubt"], classes, kept["copies"])
    estimates = estimate(ratings, encodings, groups)
    arrays: dict[str, Any] = vars(estimates) | {"classes": json.dumps(estimates.classes), "key": key}
    # A full or read-only disk only costs the time.
    with suppress(PrivlabelError), replacing(path, private=True) as scratch, scratch.open("wb") as file:
        np.savez(file, **arrays)
    return estimates
