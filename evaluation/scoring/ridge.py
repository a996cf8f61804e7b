"""What embeddings predict for an image, learnt from the other images: ridge regression in closed form."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from privlabel.core.blockwise import blocks, in_blocks
from privlabel.core.messages import progress
from privlabel.core.ratings.arrays import Floats, Mask, Positions, Vectors
from privlabel.evaluation.scoring.captions import unit_length

Features = NDArray[np.float32]

_DIMENSIONS = 512
_PENALTY = 1.0
"""For features of unit length: an image's own label would count as much as the prior."""
_EXACT_UP_TO_CELLS = 200_000


def has_vector(vectors: Vectors) -> Mask:
    return np.asarray(~np.isnan(vectors[:, 0]))


def side_by_side(
    embeddings: Sequence[Vectors], rows: Positions | slice = slice(None), centres: Sequence[Vectors] = ()
) -> Features:
    """(rows, all dims): the encoders with equal weight, at unit length. Zeros stand in for a missing vector."""
    parts = [vectors[rows].astype(np.float32) for vectors in embeddings]
    for part, centre in zip(parts, centres, strict=False):
        part -= centre
    seen = np.array([has_vector(part) for part in parts])
    for part, own in zip(parts, seen, strict=True):
        part[~own] = 0
    joined: Features = np.hstack([unit_length(part) for part in parts])
    joined /= np.sqrt(seen.sum(axis=0).clip(1), dtype=np.float32)[:, None]
    return joined


def ridge_features(embeddings: Sequence[Vectors]) -> Features:
    """(images, at most 512): the principal components of all encoders together."""
    images, centres = len(embeddings[0]), [_mean_vector(vectors) for vectors in embeddings]
    dimensions = sum(map(len, centres))
    with progress("Summarising embeddings", 2 * images, "steps") as advance:

        def joined(rows: slice) -> Features:
            advance(rows.stop - rows.start)
            return side_by_side(embeddings, rows, centres)

        if images < dimensions:
            axes = np.linalg.svd(joined(slice(0, images)), full_matrices=False)[2][:_DIMENSIONS].T
        else:
            gram = np.zeros((dimensions, dimensions))
            for part in map(joined, blocks(images)):
                gram += part.T @ part
            axes = np.linalg.eigh(gram)[1][:, ::-1][:, :_DIMENSIONS].astype(np.float32)
        return in_blocks(images, lambda rows: joined(rows) @ axes)


def _mean_vector(vectors: Vectors) -> Vectors:
    total, seen = np.zeros(vectors.shape[1]), np.flatnonzero(has_vector(vectors))
    for rows in blocks(len(seen)):
        total += vectors[seen[rows]].sum(axis=0, dtype=np.float64)
    return (total / max(1, len(seen))).astype(np.float32)


def predict_from_others(
    features: Features, targets: Vectors, groups: Positions, wanted: Positions | None = None
) -> Floats:
    """(`wanted` images, columns): each target less its column's mean, as predicted without the image's group of copies.

    `targets` is (images, columns), NaN where unknown. A column without any gives zeros.
    """
    wanted = np.arange(len(targets)) if wanted is None else wanted
    known = ~np.isnan(targets)
    counts = known.sum(axis=0)
    means = targets.sum(axis=0, dtype=np.float64, where=known) / counts.clip(1)
    centred = np.subtract(targets, means, out=np.zeros(targets.shape, np.float32), where=known)
    # Columns that are known on the same images share a fit. In a large study so do those known about equally often,
    # with the mean in their gaps.
    exact = counts.sum() <= _EXACT_UP_TO_CELLS
    batches: dict[bytes | int, list[int]] = {}
    for column in np.flatnonzero(counts).tolist():
        batches.setdefault(known[:, column].tobytes() if exact else int(counts[column]).bit_length(), []).append(column)
    predictions = np.zeros((len(wanted), targets.shape[1]))
    for columns in batches.values():
        training = np.flatnonzero(known.take(columns, axis=1).any(axis=1))
        predictions[:, columns] = _ridge(features, centred.take(columns, axis=1), training, groups, wanted)
    return predictions


def _ridge(
    features: Features, targets: Features, training: Positions, groups: Positions, wanted: Positions
) -> Features:
    """A group is one example, which the Sherman-Morrison formula takes out again for the group's own images."""
    _, firsts, group, sizes = np.unique(groups[training], return_index=True, return_inverse=True, return_counts=True)
    example_of = np.full(groups.max() + 1, -1)
    # Examples come in the order of the rows, as features may lie on a disk.
    example_of[groups[training]] = np.argsort(np.argsort(firsts))[group]
    shares = (1 / sizes[group]).astype(np.float32)
    averaging = sparse.csr_array((shares, (example_of[groups[training]], training)), shape=(len(sizes), len(features)))

    def examples_of(chosen: Positions | slice) -> tuple[Features, Features]:
        part = averaging[chosen]
        among_members = sparse.csr_array((part.data, np.arange(part.nnz), part.indptr), shape=(part.shape[0], part.nnz))
        return among_members @ features[part.indices], part @ targets

    gram, moments = _PENALTY * np.eye(features.shape[1]), np.zeros((features.shape[1], targets.shape[1]))
    for examples, answers in map(examples_of, blocks(len(sizes))):
        gram += examples.T @ examples
        moments += examples.T @ answers
    exact_inverse = np.linalg.inv(gram)
    inverse, weights = exact_inverse.astype(np.float32), (exact_inverse @ moments).astype(np.float32)

    def predict(block: slice) -> Features:
        own, example = features[wanted[block]], example_of[groups[wanted[block]]]
        predictions: Features = own @ weights
        examples, answers = examples_of(example[taught := example >= 0])
        influences = examples @ inverse
        residuals = (answers - examples @ weights) / (1 - np.einsum("ij,ij->i", influences, examples)[:, None])
        predictions[taught] -= np.einsum("ij,ij->i", influences, own[taught])[:, None] * residuals
        return predictions

    return in_blocks(len(wanted), predict)
