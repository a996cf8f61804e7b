"""What embeddings predict for an image, learnt from the other images: ridge regression in closed form."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from scipy.linalg import solve_triangular

from privlabel.core.ratings.arrays import Floats, Mask, Positions, Vectors
from privlabel.evaluation.scoring.captions import unit_length

Features = NDArray[np.float32]

_DIMENSIONS = 512
_PENALTY = 1.0
"""For features of unit length: an image's own label would count as much as the prior."""
_EXACT_UP_TO_CELLS = 200_000
_BLOCK = 8192


def has_vector(vectors: Vectors) -> Mask:
    return np.asarray(~np.isnan(vectors[:, 0]))


def principal_axes(vectors: Features, count: int) -> Features:
    """(dims, at most `count`): the orthonormal directions that keep most of the vectors' squared length."""
    if len(vectors) < vectors.shape[1]:
        return np.asarray(np.linalg.svd(vectors, full_matrices=False)[2][:count].T, np.float32)
    return np.asarray(np.linalg.eigh((vectors.T @ vectors).astype(np.float64))[1][:, ::-1][:, :count], np.float32)


def side_by_side(embeddings: Sequence[Vectors], centred: bool) -> Features:
    """(images, all dims): the encoders with equal weight, at unit length. Zeros stand in for a missing vector."""
    ends = np.cumsum([0, *(vectors.shape[1] for vectors in embeddings)])
    joined = np.zeros((len(embeddings[0]), ends[-1]), np.float32)
    counts = np.count_nonzero([has_vector(vectors) for vectors in embeddings], axis=0)
    for vectors, start, end in zip(embeddings, ends[:-1], ends[1:], strict=True):
        seen = np.flatnonzero(has_vector(vectors))
        mean = vectors[seen].mean(axis=0, dtype=np.float64) if centred and seen.size else 0.0
        for rows in np.array_split(seen, len(seen) // _BLOCK + 1):
            joined[rows, start:end] = unit_length(vectors[rows] - mean) / np.sqrt(counts[rows, None])
    return joined


def ridge_features(embeddings: Sequence[Vectors]) -> Features:
    """(images, at most 512): the principal components of all encoders together."""
    joined = side_by_side(embeddings, centred=True)
    return joined @ principal_axes(joined, _DIMENSIONS)


def predict_from_others(features: Features, targets: Floats, groups: Positions) -> Floats:
    """(images, columns): each target less its column's mean, as predicted without the image's group of copies.

    `targets` is (images, columns), NaN where unknown. A column without any gives zeros.
    """
    known = ~np.isnan(targets)
    counts = known.sum(axis=0)
    centred = np.nan_to_num(targets - np.nansum(targets, axis=0) / counts.clip(1)).astype(np.float32)
    # Columns that are known on the same images share a fit. In a large study so do those known about equally often,
    # with the mean in their gaps.
    exact = counts.sum() <= _EXACT_UP_TO_CELLS
    batches: dict[bytes | int, list[int]] = {}
    for column in np.flatnonzero(counts).tolist():
        batches.setdefault(known[:, column].tobytes() if exact else int(counts[column]).bit_length(), []).append(column)
    predictions = np.zeros(targets.shape)
    for columns in batches.values():
        training = np.asarray(known[:, columns].any(axis=1))
        predictions[:, columns] = _ridge(features, centred[:, columns], training, groups)
    return predictions


def _ridge(features: Features, targets: Features, training: Mask, groups: Positions) -> Features:
    """A group is one example, which the Sherman-Morrison formula takes out again for the group's own images."""
    rows = np.flatnonzero(training)
    trained_groups, example, sizes = np.unique(groups[rows], return_inverse=True, return_counts=True)
    shares = (1 / sizes[example]).astype(np.float32)
    averaging = sparse.csr_array((shares, (example, rows)), shape=(len(sizes), len(features)))
    examples, answers = averaging @ features, averaging @ targets

    # In these coordinates the penalised Gram matrix is the identity.
    identity = np.eye(features.shape[1])
    root = np.linalg.cholesky(examples.T @ examples + _PENALTY * identity)
    whitened = features @ solve_triangular(root, identity, lower=True).T.astype(np.float32)
    examples = averaging @ whitened
    weights = examples.T @ answers
    leverages = np.einsum("ij,ij->i", examples, examples)
    residuals = (answers - examples @ weights) / (1 - leverages[:, None])

    predictions: Features = whitened @ weights
    members = np.flatnonzero(np.isin(groups, trained_groups))
    for block in np.array_split(members, len(members) // _BLOCK + 1):
        own = np.searchsorted(trained_groups, groups[block])
        predictions[block] -= np.einsum("ij,ij->i", whitened[block], examples[own])[:, None] * residuals[own]
    return predictions
