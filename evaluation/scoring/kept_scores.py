"""A study's scores: reading what they are made from, and keeping the last fit, which can take minutes."""

import json
from collections.abc import Sequence
from contextlib import suppress
from itertools import compress
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

import joblib
import numpy as np

from privlabel.core.errors import PrivlabelError
from privlabel.core.ratings.arrays import Positions, Ratings, Run, is_decided
from privlabel.core.system.files import replacing
from privlabel.core.taxonomy import one_class
from privlabel.core.taxonomy.attributes import Taxonomy
from privlabel.evaluation import dissent, scoring
from privlabel.evaluation.scoring.captions import caption_directions
from privlabel.evaluation.scoring.cell_scores import CellScores, score_cells
from privlabel.evaluation.scoring.evidence import Encoding
from privlabel.evaluation.scoring.neighbours import copy_groups, look_alikes
from privlabel.evaluation.scoring.none_of_these import other_things
from privlabel.evaluation.scoring.ridge import has_vector
from privlabel.study.catalog import Catalog
from privlabel.study.database import SCORES_FILE, Study
from privlabel.study.embeddings import load_caption_vectors, load_embeddings

_ARRAYS = ("score", "unaided", "p_error", "doubt", "none", "copies")


def kept_cell_scores(study: Study, ratings: Ratings, encodings: Sequence[Encoding], contents: Positions) -> CellScores:
    """`score_cells`, unless the same code has just been given the same input. `contents` is equal for identical files."""
    sources = [*sorted(Path(scoring.__file__).parent.glob("*.py")), Path(dissent.__file__), Path(one_class.__file__)]
    learns_from_pixels = bool(encodings and is_decided(ratings.corrected).any())
    pixels_key = joblib.hash([[source.read_bytes() for source in sources], encodings, contents, learns_from_pixels])
    arrays = [ratings.labels, ratings.verified, ratings.answers, ratings.p_present, ratings.annotations]
    # Equal objects can pickle differently, so those without arrays go by their text.
    texts = repr([ratings.taxonomy, ratings.images, ratings.class_sets, [run.settings for run in ratings.runs]])
    key, path, copies = joblib.hash([pixels_key, texts, arrays]), study.folder / SCORES_FILE, None
    with suppress(OSError, ValueError, KeyError, EOFError, BadZipFile), np.load(path) as kept:
        if kept["key"] == key:
            return CellScores(classes=json.loads(str(kept["classes"])), **{name: kept[name] for name in _ARRAYS})
        if kept["pixels_key"] == pixels_key:  # Only labels or votes have changed.
            copies = kept["copies"]
    if copies is None:
        copies = _copies(ratings, encodings, contents) if learns_from_pixels else contents
    cell_scores = score_cells(ratings, encodings, copies)
    stored: dict[str, Any] = {name: getattr(cell_scores, name) for name in _ARRAYS}
    stored |= {"classes": json.dumps(cell_scores.classes), "key": key, "pixels_key": pixels_key}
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


def load_encoding(study: Study, catalog: Catalog, taxonomy: Taxonomy, run: Run) -> Encoding | None:
    """None if it has seen no image yet."""
    contents = np.array([file.content if file and file.image else 0 for file in catalog.files], np.intp)
    texts = load_caption_vectors(study, run)
    directions = caption_directions(taxonomy, texts)
    vectors = similarities = None
    for block_contents, block in load_embeddings(study, run):
        if vectors is None:
            vectors = np.full((len(contents), block.shape[2]), np.nan, np.float16)
            if directions is not None:
                similarities = np.full((len(contents), block.shape[1], len(directions)), np.nan, np.float16)
        # Identical files share a row of the block.
        order = np.argsort(block_contents)
        images = np.flatnonzero(np.isin(contents, block_contents))
        rows = order[np.searchsorted(block_contents, contents[images], sorter=order)]
        vectors[images] = block[rows, 0]
        if similarities is not None and directions is not None:
            views = block[rows].astype(np.float32).reshape(-1, block.shape[2])
            similarities[images] = (views @ directions.T).reshape(len(rows), *similarities.shape[1:])
    if vectors is None or not has_vector(vectors).any():
        return None
    return Encoding(vectors, similarities, None if directions is None else other_things(vectors, taxonomy, texts))
