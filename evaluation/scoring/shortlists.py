"""Each image's most similar ones in a study that is too large to compare all pairs, by a Faiss index."""

import math
import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from privlabel.core.blockwise import blocks, in_blocks
from privlabel.core.messages import progress
from privlabel.core.ratings.arrays import Positions, Vectors
from privlabel.core.system.parallel import WORKERS, map_ahead
from privlabel.evaluation.scoring.ridge import Features, has_vector, side_by_side

INDEXED_FROM_IMAGES = 4096
_LENGTH = 10
_SKETCH_DIMENSIONS = 128
_TRAINING_IMAGES_PER_CELL, _CELLS_SEARCHED = 40, 24
_CANDIDATES_PER_PLACE = 5


@dataclass(frozen=True)
class Shortlists:
    images: Positions
    """(images, places): the nearest first, and -1 where there are too few."""
    similarities: Features
    """(images, places): their cosines, and -inf there."""

    @classmethod
    def empty(cls, images: int, places: int) -> Self:
        return cls(np.full((images, places), -1, np.intp), np.full((images, places), -np.inf, np.float32))


def shortlists_of(embeddings: Sequence[Vectors], contents: Positions) -> Shortlists | None:
    """None for few images. `contents` is equal for identical files, of which only one is listed, and only by others.

    Short codes of the images in the nearest cells give candidates, which all dimensions then put in order (Jégou et
    al., "Product quantization for nearest neighbor search", 2011).
    """
    _, firsts, content = np.unique(contents, return_index=True, return_inverse=True)
    seen = np.any([has_vector(vectors) for vectors in embeddings], axis=0)
    indexed = np.sort(firsts[seen[firsts]])
    if len(indexed) < INDEXED_FROM_IMAGES:
        return None
    import faiss

    dimensions = sum(vectors.shape[1] for vectors in embeddings)
    padding, cells = max(0, _SKETCH_DIMENSIONS - dimensions), math.isqrt(len(indexed))

    def vectors_of(images: Positions) -> Features:
        return np.pad(side_by_side(embeddings, images), ((0, 0), (0, padding)))

    faiss.omp_set_num_threads(1)  # On macOS its own threads clash with those of torch.
    layout = f"PCAR{_SKETCH_DIMENSIONS},IVF{cells},PQ{_SKETCH_DIMENSIONS // 2}x4fs,Refine(SQ8)"
    index = faiss.index_factory(dimensions + padding, layout)
    for name, value in (("nprobe", _CELLS_SEARCHED), ("k_factor_rf", _CANDIDATES_PER_PLACE)):
        faiss.ParameterSpace().set_index_parameter(index, name, value)
    # The vectors themselves choose the training images, so that the order of rows changes nothing.
    checksums = in_blocks(len(indexed), lambda rows: _checksums(embeddings, indexed[rows]))
    index.train(vectors_of(indexed[np.argsort(checksums)[: _TRAINING_IMAGES_PER_CELL * cells]]))

    def search(images: Positions) -> None:
        faiss.omp_set_num_threads(1)
        distances, found = index.search(vectors_of(images), _LENGTH + 1)
        others = np.where(found < 0, -1, indexed[found])
        places = np.argsort(others == images[:, None], axis=1, kind="stable")[:, :_LENGTH]
        listed.images[images] = np.take_along_axis(others, places, axis=1)
        listed.similarities[images] = np.take_along_axis(np.where(found < 0, -np.inf, 1 - distances / 2), places, 1)

    listed, parts = Shortlists.empty(len(contents), _LENGTH), [indexed[rows] for rows in blocks(len(indexed), 4096)]
    with progress("Finding alike images", 2 * len(parts), "steps") as advance:
        for images in parts:
            index.add(vectors_of(images))
            advance(1)
        for _ in map_ahead(search, parts, WORKERS):
            advance(1)
    return Shortlists(listed.images[firsts[content]], listed.similarities[firsts[content]])


def _checksums(embeddings: Sequence[Vectors], images: Positions) -> Positions:
    return np.array([zlib.crc32(row) for row in np.hstack([vectors[images] for vectors in embeddings])], np.intp)
