"""The index, the samples and the kept arrays, each made to set in at a small size."""

from dataclasses import replace

import numpy as np
import pytest
from sklearn.linear_model import Ridge
from sklearn.neighbors import NearestNeighbors

from privlabel.core.ratings.arrays import UNKNOWN
from privlabel.evaluation.scoring import cell_scores, shortlists, subsamples
from privlabel.evaluation.scoring.captions import unit_length
from privlabel.evaluation.scoring.cell_scores import score_cells
from privlabel.evaluation.scoring.evidence import Encoding
from privlabel.evaluation.scoring.neighbours import look_alikes, nearest_neighbours
from privlabel.evaluation.scoring.noise_model import Cases, negative_log_likelihood
from privlabel.evaluation.scoring.ridge import predict_from_others
from privlabel.evaluation.scoring.shortlists import shortlists_of
from tests.evaluation.test_scores import noisy_cases, precision, ratings_of, world


def clustered(images):
    random = np.random.default_rng(0)
    scenes = random.normal(size=(40, 160))[random.integers(40, size=images)]
    return unit_length(scenes + random.normal(size=scenes.shape)).astype(np.float16)


@pytest.mark.slow
def test_the_index_finds_what_an_exact_search_does_in_any_order(monkeypatch):
    monkeypatch.setattr(shortlists, "INDEXED_FROM_IMAGES", 1000)
    vectors, contents = clustered(2000), np.r_[:1999, 7]
    vectors[100:150], vectors[1999], vectors[60] = (
        unit_length(vectors[:50] + 0.3 * vectors[200:250]),
        vectors[7],
        np.nan,
    )
    listed = shortlists_of([vectors], contents)
    assert np.flatnonzero(look_alikes([vectors], contents, listed)).tolist() == [*range(50), *range(100, 150), 1999]
    exact = NearestNeighbors(n_neighbors=4).fit(np.nan_to_num(vectors[:1999], nan=9)).kneighbors(vectors[300:900])[1]
    found = nearest_neighbours([vectors], contents, np.r_[60, 300:900], 3, listed)
    assert (found[0] == -1).all()
    assert (found[1:, :, None] == exact[:, None]).any(axis=2).mean() > 0.95
    backwards = shortlists_of([vectors[::-1]], contents[::-1])
    assert (contents[::-1][backwards.images[::-1, 0]] == contents[listed.images[:, 0]])[contents != 60].all()

    copies = np.where(np.isin(contents, listed.images[300]), 300, contents)
    [beyond] = nearest_neighbours([vectors], copies, np.array([300]), 3, listed)
    assert beyond.min() >= 0
    assert 300 not in copies[beyond]


def test_the_regression_over_several_blocks_leaves_out_each_group():
    random = np.random.default_rng(0)
    groups = random.permutation(20_000) // 2
    features = 0.02 * random.normal(size=(10_000, 6)).astype(np.float32)[groups]
    targets, wanted = 30 * features[:, :1] + random.normal(size=(20_000, 1)), np.array([3, 19_999])
    for image, found in zip(wanted, predict_from_others(features, targets, groups, wanted)[:, 0], strict=True):
        others = groups != groups[image]
        fit = Ridge(fit_intercept=False).fit(features[others], targets[others, 0] - targets.mean(), 0.5)
        assert found == pytest.approx(fit.predict(features[[image]])[0], abs=1e-5)


def test_a_case_that_stands_for_three_counts_as_three_cases():
    cases, point, counts = noisy_cases(60, 0.2, 0.1), np.array([0.3, 1.5, -1.0, -2.0]), np.arange(60) % 3 + 1
    arrays = cases.offset, cases.features, cases.marked, cases.verified, cases.labelled
    repeated = negative_log_likelihood(point, Cases(*(values.repeat(counts, axis=0) for values in arrays)))
    for weighed, expected in zip(
        negative_log_likelihood(point, replace(cases, stands_for=counts)), repeated, strict=True
    ):
        np.testing.assert_allclose(weighed, expected)


def sample_early(monkeypatch):
    monkeypatch.setattr(cell_scores, "_CELLS_PER_BLOCK", 0)
    monkeypatch.setattr(cell_scores, "_FEWEST_SAMPLED_CELLS", 0)
    monkeypatch.setattr(cell_scores, "_FEWEST_SAMPLED_IMAGES", 700)
    monkeypatch.setattr(subsamples, "_ALL_CASES_UP_TO", 200)
    monkeypatch.setattr(subsamples, "_CASES_OF_A_LABEL", 300)


def test_a_fit_on_samples_ranks_as_one_on_everything(monkeypatch):
    truth, votes, encoding = world(5000, 3)
    wrong = truth & (np.random.default_rng(1).random(truth.shape) < 0.1)
    votes[:, 300:] = np.nan
    ratings = ratings_of(truth ^ wrong, votes)
    whole = score_cells(ratings, [encoding]).p_error
    sample_early(monkeypatch)
    sampled = score_cells(ratings, [encoding]).p_error
    assert np.abs(sampled - whole).max() > 0.001
    assert precision(sampled, wrong) > precision(whole, wrong) - 0.015
    assert sampled.sum() == pytest.approx(whole.sum(), rel=0.15)


def test_samples_depend_neither_on_the_judged_labels_nor_on_the_order(monkeypatch):
    sample_early(monkeypatch)
    monkeypatch.setattr(cell_scores, "FOLDS", 2)
    truth, _, encoding = world(2000, 2)
    labels, groups, order = truth.astype(np.int8), np.arange(2000) // 2, np.random.default_rng(1).permutation(2000)
    ratings = ratings_of(labels)
    before = score_cells(ratings, [encoding], groups).score
    moved = replace(ratings_of(labels[order]), images=[ratings.images[n] for n in order])
    shuffled = score_cells(moved, [Encoding(encoding.vectors[order], encoding.similarities[order])], groups[order])
    np.testing.assert_allclose(shuffled.score, before[order], atol=1e-4)
    labels[:2, 0] = np.where([True, False], 1 - labels[:2, 0], UNKNOWN)
    np.testing.assert_array_equal(score_cells(ratings_of(labels), [encoding], groups).score[:2, 0], before[:2, 0])
