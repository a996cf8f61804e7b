from dataclasses import replace

import numpy as np
import pytest
from scipy.optimize import approx_fprime
from scipy.special import expit
from sklearn.linear_model import Ridge
from sklearn.metrics import roc_auc_score

from privlabel.core.ratings.arrays import UNKNOWN
from privlabel.core.ratings.grid import Grid
from privlabel.core.taxonomy.attributes import Attribute, Taxonomy
from privlabel.core.taxonomy.taxonomy_tables import vispr_taxonomy
from privlabel.evaluation.scoring.captions import (
    background_captions,
    caption_directions,
    caption_log_odds,
    captions_of,
    texts_to_embed,
    unit_length,
)
from privlabel.evaluation.scoring.cell_scores import score_cells
from privlabel.evaluation.scoring.evidence import Encoding, OtherThings, Sighting
from privlabel.evaluation.scoring.exclusive_classes import exclusive_sets
from privlabel.evaluation.scoring.neighbours import copy_groups, look_alikes, nearest_neighbours
from privlabel.evaluation.scoring.noise_model import Cases, fit_noise_models, negative_log_likelihood
from privlabel.evaluation.scoring.ridge import predict_from_others
from tests.helpers import make_ratings


def ratings_of(labels, p_present=None):
    p_present = np.empty((0, *labels.shape)) if p_present is None else p_present
    taxonomy = Taxonomy(tuple(Attribute(f"t{n}", f"thing {n}", "Is it?", "It is.") for n in range(labels.shape[1])))
    ratings = make_ratings(labels, np.where(np.isnan(p_present), UNKNOWN, p_present > 0.5), p_present)
    return replace(ratings, taxonomy=taxonomy)


def world(images=300, attributes=4, exclusive=False, views=2):
    """The truth, two models' votes, and an encoder with captions that sees the truth through noise."""
    random = np.random.default_rng(0)
    if exclusive:
        truth = np.eye(attributes, dtype=bool)[random.integers(attributes, size=images)]
    else:
        truth = random.normal(size=(images, 1)) + random.normal(size=(images, attributes)) > 0.7
    votes = expit(4 * truth - 2 + 1.5 * random.normal(size=(2, *truth.shape)))
    vectors = random.normal(size=(images, 48))
    vectors[:, :attributes] += 3 * truth
    similarities = 0.04 * random.normal(size=(images, views, attributes + 8))
    similarities[:, :, :attributes] += 0.06 + 0.08 * truth[:, None]
    return truth, votes, Encoding(unit_length(vectors).astype(np.float16), similarities)


def precision(p_error, wrong):
    return wrong.ravel()[np.argsort(-p_error, axis=None)[: wrong.sum()]].mean()


def test_every_built_in_attribute_has_captions_and_any_other_gets_some():
    assert all(len(captions_of(a)) >= 3 and a.question.lower() not in captions_of(a) for a in vispr_taxonomy())
    own = Attribute("x", "Ice_cream", "Is ice cream visible?", "Is ice cream visible?")
    assert {"a photo of an ice cream", "is ice cream visible?"} < set(captions_of(own))


def test_an_image_scores_high_for_the_caption_that_it_matches_whatever_the_other_images():
    taxonomy, random = ratings_of(np.zeros((1, 3))).taxonomy, np.random.default_rng(0)
    texts = {text: random.normal(size=4096) for text in texts_to_embed(taxonomy)}
    directions = caption_directions(taxonomy, texts)
    images = unit_length(np.array([[texts["thing 1"]], [texts[background_captions()[3]]]]))
    scores = expit(caption_log_odds(images @ directions.T, taxonomy))
    assert (scores > 0.5).tolist() == [[False, True, False], [False, False, False]]
    np.testing.assert_allclose(expit(caption_log_odds(images[:1] @ directions.T, taxonomy)), scores[:1], atol=1e-5)


def test_a_built_in_attribute_scores_alike_in_any_taxonomy():
    whole, random = vispr_taxonomy(), np.random.default_rng(0)
    mixed = Taxonomy((Attribute.named("ticket stub"), replace(whole[3], related=()), whole[20]))
    texts = {text: random.normal(size=64) for text in texts_to_embed(whole) + texts_to_embed(mixed)}
    images = unit_length(np.array([[texts["ticket stub"]], *([texts[one.captions[0]]] for one in whole)]))
    among_all, among_few = (caption_log_odds(images @ caption_directions(one, texts).T, one) for one in (whole, mixed))
    np.testing.assert_allclose(among_few[:, 1:], among_all[:, [3, 20]], atol=1e-4)


def test_the_probe_equals_a_fit_without_the_image_and_its_copies():
    random = np.random.default_rng(0)
    groups = np.r_[0, np.arange(29)]
    features, targets = random.normal(size=(29, 5)).astype(np.float32)[groups], random.normal(size=(30, 1))
    expected = Ridge(fit_intercept=False).fit(features[2:], targets[2:, 0] - targets.mean()).predict(features[:2])
    np.testing.assert_allclose(predict_from_others(features, targets, groups)[:2, 0], expected, atol=1e-5)


def noisy_cases(size, miss, false_mark, seed=0):
    random = np.random.default_rng(seed)
    features = np.c_[np.ones(size), random.normal(size=size)]
    truth = random.random(size) < expit(features @ [-0.5, 4])
    labelled = np.arange(size) >= 5
    marked = labelled & (random.random(size) < np.where(truth, 1 - miss, false_mark))
    return Cases(np.zeros(size), features, marked, np.where(np.arange(size) < 20, truth, -1), labelled)


def test_the_fit_recovers_rates_and_weights_and_lends_them_to_a_rare_attribute():
    attributes = [noisy_cases(30_000, miss=0.25, false_mark=0.04), noisy_cases(6, 0.25, 0.04)]
    common, rare = fit_noise_models(attributes, np.full(2, 0.5), np.full(2, 5.0))
    assert common.rates == pytest.approx((0.25, 0.04), abs=0.015)
    assert common.weights == pytest.approx([-0.5, 4], abs=0.3)
    assert rare.weights == pytest.approx([-0.5, 4], abs=0.8)


def test_the_derivatives_match_finite_differences():
    cases, point = noisy_cases(100, 0.2, 0.1), np.array([0.3, 1.5, -1.0, -2.0])
    for order in (0, 1):
        numeric = approx_fprime(point, lambda x, order=order: negative_log_likelihood(x, cases)[order], 1e-6)
        np.testing.assert_allclose(negative_log_likelihood(point, cases)[order + 1], numeric, atol=1e-3)


@pytest.mark.parametrize("exclusive", [False, True])
@pytest.mark.parametrize(("field", "grid"), [("labels", "label_grid"), ("verified", "verified_grid")])
def test_a_score_ignores_the_label_and_verdict_of_its_cell_and_of_its_copies(exclusive, field, grid):
    truth, votes, encoding = world(150, exclusive=exclusive)
    encoding.vectors[1] = encoding.vectors[0] + 0.01
    groups = np.r_[0, 0, 0, 3:150]
    ratings = ratings_of(truth, votes)
    changed = getattr(ratings, field).copy()
    changed[:3, 0] = ~truth[:3, 0]
    before, after = (
        score_cells(r, [encoding], groups).score for r in (ratings, replace(ratings, **{grid: Grid.of(changed)}))
    )
    np.testing.assert_array_equal(before[:3, 0], after[:3, 0])
    assert (before != after).any()


def test_scores_do_not_predict_shuffled_labels():
    truth, votes, encoding = world(600)
    shuffled = np.random.default_rng(1).permuted(truth, axis=0)
    score = score_cells(ratings_of(shuffled, votes), [encoding]).score
    assert roc_auc_score(shuffled, score) == pytest.approx(0.5, abs=0.06)


def test_the_order_of_rows_changes_nothing():
    truth, votes, encoding = world()
    order, groups = np.random.default_rng(1).permutation(300), np.arange(300) // 2
    ratings = ratings_of(truth, votes)
    moved = replace(ratings_of(truth[order], votes[:, order]), images=[ratings.images[n] for n in order])
    after = score_cells(moved, [Encoding(encoding.vectors[order], encoding.similarities[order])], 500 - groups[order])
    np.testing.assert_allclose(after.p_error, score_cells(ratings, [encoding], groups).p_error[order], atol=1e-4)


def test_votes_on_a_sample_help_there_and_do_no_harm_elsewhere():
    truth, votes, encoding = world(1000)
    wrong = truth & (np.random.default_rng(1).random(truth.shape) < 0.1)
    votes[:, 200:] = votes[:, :, 3] = np.nan
    without, partial = (score_cells(ratings_of(truth ^ wrong, p), [encoding]) for p in (None, votes))
    assert np.abs(partial.score - truth)[:200].mean() < np.abs(without.score - truth)[:200].mean()
    assert precision(partial.p_error[200:], wrong[200:]) >= precision(without.p_error[200:], wrong[200:]) - 0.03
    assert precision(partial.p_error, wrong) > 0.7
    assert partial.p_error.sum() == pytest.approx(wrong.sum(), rel=0.25)


def test_without_labels_the_embeddings_learn_from_the_votes():
    truth, votes, encoding = world()
    votes[:, 150:] = np.nan
    result = score_cells(ratings_of(np.full(truth.shape, UNKNOWN), votes), [Encoding(encoding.vectors)])
    assert roc_auc_score(truth[150:], result.score[150:]) > 0.9
    assert np.isnan(result.p_error).all()


def test_a_wrong_class_is_found_although_the_other_labels_agree_with_it():
    truth, _, encoding = world(600, 5, exclusive=True)
    labels = truth.copy()
    labels[:60] = np.roll(truth[:60], 1, axis=1)
    result = score_cells(ratings_of(labels), [encoding])
    assert precision(result.p_error, labels != truth) > 0.85
    assert result.p_error.sum() == pytest.approx(120, rel=0.25)
    assert 0.98 < result.score.sum(axis=1).mean() <= result.score.sum(axis=1).max() <= 1


def test_classes_are_found_among_other_attributes():
    classes, others = world(exclusive=True)[0], world()[0]
    assert exclusive_sets(np.c_[others, classes].astype(np.int8)) == [[4, 5, 6, 7]]


@pytest.mark.parametrize("label", [UNKNOWN, 0, 1])
@pytest.mark.parametrize("attributes", [1, 3])
@pytest.mark.parametrize("images", [1, 2, 12])
@pytest.mark.parametrize("voted", [False, True])
def test_tiny_and_constant_studies_get_scores(images, attributes, label, voted):
    truth, votes, encoding = world(images, attributes)
    result = score_cells(ratings_of(np.full(truth.shape, label), votes if voted else None), [encoding])
    assert ((result.score > 0) & (result.score < 1)).all()
    assert (np.isnan(result.p_error) == (label == UNKNOWN)).all()


def test_an_image_that_no_model_has_seen_has_a_score_but_is_no_suspect():
    truth, _, encoding = world()
    encoding.vectors[:100] = encoding.similarities[:100] = np.nan
    ratings = ratings_of(truth)
    ratings.verified[100, 0] = 1
    result = score_cells(ratings, [encoding, Encoding(np.full((300, 8), np.nan))])
    assert roc_auc_score(truth[:100], result.score[:100]) > 0.6
    assert np.isnan(result.p_error).all(axis=1).tolist() == [True] * 100 + [False] * 200
    assert result.p_error[100, 0] == 0


def test_neighbours_leave_out_copies_and_images_without_pixels():
    angles = np.array([0, 0.01, 0.5, 0.51, 1.2, np.nan, 2])
    embeddings = [np.c_[np.cos(angles), np.sin(angles)]]
    copies = copy_groups(np.array([7, 1, 2, 3, 4, 5, 7]), [(0, 1), (3, 2)])
    assert nearest_neighbours(embeddings, copies, np.array([0, 5]), 3).tolist() == [[2, 4, -1], [-1, -1, -1]]


def test_images_as_alike_as_forms_are_still_learnt_from():
    truth, _, encoding = world(120, 2, exclusive=True)
    vectors = unit_length(encoding.vectors + 1.5 * np.ones(48))
    assert (vectors @ vectors.T).min() > 0.97
    assert look_alikes([vectors], np.arange(120)).all()
    wrong = np.arange(120) < 10
    result = score_cells(ratings_of(truth ^ wrong[:, None]), [Encoding(vectors)])
    assert precision(result.p_error[:, 0], wrong) >= 0.8


def test_only_look_alikes_are_compared_and_a_chain_through_everything_is_no_copy():
    vectors = unit_length(np.random.default_rng(0).normal(size=(600, 128)))
    vectors[[300, 599]], vectors[5] = vectors[[2, 3]], np.nan
    groups = np.r_[np.arange(599), 3]
    assert np.flatnonzero(look_alikes([vectors], groups)).tolist() == [2, 300]
    frames = [(number, number + 1) for number in range(100, 200)]
    copies = copy_groups(groups, [(2, 300), *frames])
    assert (copies[2] == copies[300], copies[3] == copies[599], len(set(copies))) == (True, True, 598)


def with_outsiders(share):
    """Four classes. Images of a fifth get any label, and match another thing's caption better than any class's."""
    truth, _, encoding = world(400, 5, exclusive=True)
    random = np.random.default_rng(1)
    kept = ~truth[:, 4] | (random.random(400) < share)
    outside, similarities = truth[kept, 4], encoding.similarities[kept]
    labels = np.where(outside[:, None], np.eye(4, dtype=bool)[random.integers(4, size=kept.sum())], truth[kept, :4])
    things = OtherThings(["fifth"], np.zeros(kept.sum(), int), similarities[:, 0, 4])
    return ratings_of(labels), Encoding(encoding.vectors[kept], np.delete(similarities, 4, axis=2), things), outside


def test_an_image_may_be_none_of_the_classes():
    ratings, encoding, outside = with_outsiders(1)
    result = score_cells(ratings, [encoding])
    assert precision(result.none[:, 0], outside) > 0.7
    marked = ratings.labels == 1
    np.testing.assert_allclose(
        result.p_error[marked], result.p_error.sum(1, where=~marked) + result.none[:, 0], 0, 1e-4
    )
    ratings, encoding, _ = with_outsiders(0)
    assert score_cells(ratings, [encoding]).none.mean() < 0.02


def test_one_image_that_is_like_no_class_at_all_is_none_of_them():
    ratings, encoding, _ = with_outsiders(0)
    encoding.other_things.similarity[0] = 1
    assert score_cells(ratings, [encoding]).none[0, 0] > 0.9


@pytest.mark.parametrize("is_conclusive", [False, True])
def test_a_detector_is_one_more_source(is_conclusive):
    truth, _, encoding = world()
    labels, found = truth.copy(), np.full(truth.shape, np.nan)
    labels[:, 0], found[:5, 0] = False, 3.0
    without, seen = (
        score_cells(ratings_of(labels), [encoding, *more]).score for more in ([], [Sighting(found, is_conclusive)])
    )
    assert without[:5, 0].max() < 0.5 < seen[:5, 0].min()
    np.testing.assert_array_equal(without[5:], seen[5:])


def test_verdicts_settle_whether_it_is_none_of_them():
    ratings, encoding, outside = with_outsiders(1)
    verified, (first, second, third) = ratings.verified.copy(), np.flatnonzero(outside)[:3]
    verified[first], verified[second] = 0, ratings.labels[second]
    verified[third, ratings.labels[third].argmax()] = 0
    before, after = (
        score_cells(one, [encoding]).none[:, 0] for one in (ratings, replace(ratings, verified_grid=Grid.of(verified)))
    )
    assert (after[first], after[second], after[third] > before[third]) == (1, 0, True)
