"""The last fit of a study's scores, kept beside it. A large study takes minutes to fit, and most commands need it."""

from collections.abc import Sequence
from contextlib import suppress
from itertools import compress
from pathlib import Path
from zipfile import BadZipFile

import joblib
import numpy as np

from privlabel.core.errors import PrivlabelError
from privlabel.core.ratings.arrays import Positions, Ratings, is_decided
from privlabel.core.system.files import replacing
from privlabel.core.taxonomy import one_class
from privlabel.evaluation import dissent, scoring
from privlabel.evaluation.scoring.cell_scores import CellScores, score_cells
from privlabel.evaluation.scoring.evidence import Encoding, EvidenceSource
from privlabel.evaluation.scoring.levels import LEVELS_FILE
from privlabel.evaluation.scoring.neighbours import copy_groups, look_alikes
from privlabel.study.database import SCORES_FILE, Study


def kept_cell_scores(
    study: Study, ratings: Ratings, sources: Sequence[EvidenceSource], contents: Positions
) -> CellScores:
    """`score_cells`, unless the same code has just had the same input. `contents` is equal for identical files."""
    code = [
        *sorted(Path(scoring.__file__).parent.glob("*.py")),
        Path(dissent.__file__),
        Path(one_class.__file__),
        LEVELS_FILE,
    ]
    encodings = [source for source in sources if isinstance(source, Encoding)]
    others = [source for source in sources if not isinstance(source, Encoding)]
    learns_from_pixels = bool(encodings and is_decided(ratings.corrected).any())
    pixels_key = joblib.hash([[file.read_bytes() for file in code], encodings, contents, learns_from_pixels])
    arrays = [ratings.labels, ratings.verified, ratings.answers, ratings.p_present, ratings.annotations, others]
    # Equal objects can pickle differently, so those without arrays go by their text.
    texts = repr([ratings.taxonomy, ratings.images, ratings.class_sets, [run.settings for run in ratings.runs]])
    key, path, copies = joblib.hash([pixels_key, texts, arrays]), study.folder / SCORES_FILE, None
    with suppress(OSError, ValueError, KeyError, EOFError, BadZipFile), np.load(path) as kept:
        if kept["key"] == key:
            return CellScores.from_arrays(kept)
        if kept["pixels_key"] == pixels_key:  # Only labels or votes have changed.
            copies = kept["copies"]
    if copies is None:
        copies = _copies(ratings, encodings, contents) if learns_from_pixels else contents
    cell_scores = score_cells(ratings, sources, copies)
    stored = cell_scores.as_arrays() | {"key": key, "pixels_key": pixels_key}
    # A full or read-only disk only costs the time.
    with suppress(PrivlabelError), replacing(path, private=True) as scratch, scratch.open("wb") as file:
        np.savez(file, **stored)
    return cell_scores


def _copies(ratings: Ratings, encodings: Sequence[Encoding], contents: Positions) -> Positions:
    """The embeddings say which images are worth comparing, and their pixels which are copies."""
    alike = look_alikes([encoding.vectors for encoding in encodings], contents)
    if not (files := list(filter(None, compress(ratings.files, alike)))):
        return contents
    from privlabel.pictures.copy_groups import likely_copies  # It takes a second to import.

    positions = {file.sha256: position for position, file in enumerate(ratings.files) if file}
    return copy_groups(contents, [(positions[first], positions[second]) for first, second in likely_copies(files)])
