"""Seeded trials of each interval against a known truth. Each gives rows of truth, estimate, low and high."""

from dataclasses import asdict
from functools import cache

import numpy as np
import pandas as pd
from scipy import stats
from scipy.special import expit

from privlabel.annotation.designs.pool import Pool
from privlabel.annotation.designs.unlabelled import RATES, stratified_by_score, weighted_metrics_table
from privlabel.evaluation.agreement import fleiss_kappa, kappa_interval
from privlabel.evaluation.comparison import difference_interval
from privlabel.evaluation.intervals import count_interval, share_interval
from privlabel.evaluation.metrics import balanced_accuracy_interval, outcomes
from privlabel.evaluation.probing.rates import rate_intervals
from tests.helpers import make_ratings


def coverage(rows):
    """The share of the intervals that hold the truth. Each estimate must have one, which contains it."""
    truth, estimate, low, high = np.array(rows, float).T
    estimated, bounded = ~np.isnan(estimate), ~np.isnan(low)
    assert ((low - 1e-9 <= estimate) & (estimate <= high + 1e-9))[estimated].all()
    return np.mean(((low - 1e-9 <= truth) & (truth <= high + 1e-9))[bounded]) if bounded.any() else np.nan


def balanced_accuracy(positives, negatives, recall, specificity, trials):
    random, interval = np.random.default_rng(1), cache(lambda *totals: balanced_accuracy_interval(np.array(totals)))
    truth = (recall + specificity) / 2
    found = random.binomial([positives, negatives], [recall, specificity], (trials, 2))
    return [
        (truth, (tp / positives + tn / negatives) / 2, *interval(tp, negatives - tn, positives - tp, tn))
        for tp, tn in found
    ]


def kappa(images, raters, prevalence, recall, false_alarms, trials):
    """The raters err independently, given the image's true label."""
    votes = np.arange(raters + 1)
    chances = [prevalence, 1 - prevalence] @ stats.binom.pmf(votes, raters, [[recall], [false_alarms]])
    says = prevalence * recall + (1 - prevalence) * false_alarms
    # Kappa is the correlation of two raters' votes.
    truth = prevalence * (1 - prevalence) * (recall - false_alarms) ** 2 / (says * (1 - says))
    counts = np.random.default_rng(2).multinomial(images, chances, trials)
    agreeing = (votes * (votes - 1) + (raters - votes) * (raters - votes - 1)) / 2
    estimates = fleiss_kappa(counts @ np.c_[np.ones(raters + 1), votes, agreeing], raters)[0]
    interval = cache(lambda *own: kappa_interval(np.array(own)))
    return [(truth, estimate, *interval(*own)) for estimate, own in zip(estimates, counts, strict=True)]


def f1_macro(tp, fp, fn, tn):
    return tp / (2 * tp + fp + fn) + tn / (2 * tn + fp + fn)


def f1_difference(images, attributes, prevalence, errors_a, errors_b, linked, trials):
    """Errors are rates of misses and false alarms. With `linked`, attributes are copies and runs share their luck."""
    random, rows = np.random.default_rng(3), []
    first, second = (
        f1_macro(prevalence * (1 - miss), (1 - prevalence) * alarm, prevalence * miss, (1 - prevalence) * (1 - alarm))
        for miss, alarm in (errors_a, errors_b)
    )
    for _ in range(trials):
        chance = random.random((3, images, attributes))
        if linked:
            chance = chance[[0, 1, 1], :, :1].repeat(attributes, axis=2)
        labels = chance[0] < prevalence
        answers = [
            labels ^ (own < np.where(labels, *e)) for own, e in zip(chance[1:], (errors_a, errors_b), strict=True)
        ]
        if (both_kinds := labels.any(axis=0) & ~labels.all(axis=0)).any():
            per_image = np.stack([outcomes(labels, own)[:, both_kinds] for own in answers], axis=1)
            a, b = f1_macro(*np.moveaxis(per_image.sum(axis=0), -1, 0)).mean(axis=1)
            rows.append((first - second, a - b, *difference_interval(per_image)))
    return rows


def review_counts(size, drawn, hits, unsettled):
    """Every sample's rows for missing labels and panel right. The `unsettled` share of the hits gets no verdict."""
    random = np.random.default_rng(4)
    found = random.hypergeometric(hits, size - hits, drawn, 4000)
    hidden = random.binomial(found, unsettled)
    counted, shared = cache(count_interval), cache(share_interval)
    seen = [(x - u, u, np.nan if u else x / drawn) for x, u in zip(found.tolist(), hidden.tolist(), strict=True)]
    return {
        "missing": [(hits, share * size, *counted(x, drawn, size, u)) for x, u, share in seen],
        "panel_right": [(hits / size, share, *shared(x, drawn, u)) for x, u, share in seen],
    }


def unlabelled_study(images, prevalence, skill, blind=0.0, runs=2):
    """The truth, and ratings without labels. To the `blind` share of the positives, every run says absent."""
    random = np.random.default_rng(5)
    truth = random.permutation(images) < round(images * prevalence)
    looks_present = truth & (random.random(images) >= blind)
    p_present = expit(skill * (2 * looks_present - 1) + random.normal(size=images) + random.normal(size=(runs, images)))
    return truth, make_ratings(np.full((images, 1), -1), (p_present > 0.5)[..., None], p_present[..., None])


def unlabelled_draws(ratings, truth, size, seed):
    """The product's own sample, answered truly."""
    everything = np.ones_like(ratings.labels, bool)
    drawn = stratified_by_score(Pool(ratings, None, everything, None, {}, *[None] * 5, seed), [0], size)
    draws = pd.DataFrame(map(asdict, drawn))
    return draws.assign(
        verdict=np.where(truth[draws["image"]], "present", "absent"),
        image=[ratings.images[image] for image in draws["image"]],
        attribute=ratings.taxonomy.ids[0],
        selection=1,
        state="",
    )


def weighted_metrics(images, size, prevalence, skill, blind, unsure, trials):
    """Rows by rate, for the first run. The `unsure` share of the positives gets no verdict."""
    truth, ratings = unlabelled_study(images, prevalence, skill, blind, runs=1 + (skill < 4))
    said, random = ratings.answers[0, :, 0] == 1, np.random.default_rng(6)
    recall, specificity, precision = (
        pd.Series(right[among]).mean() for right, among in ((said, truth), (~said, ~truth), (truth, said))
    )
    real = truth.mean(), np.mean(said == truth), (recall + specificity) / 2, precision, recall
    rows = {rate: [] for rate in RATES}
    for seed in range(trials):
        draws = unlabelled_draws(ratings, truth, size, seed)
        draws.loc[(draws["verdict"] == "present") & (random.random(len(draws)) < unsure), "verdict"] = "unsure"
        row = weighted_metrics_table(draws, ratings).iloc[0]
        for rate, value in zip(RATES, real, strict=True):
            rows[rate].append((value, row[rate], row[f"{rate}_low"], row[f"{rate}_high"]))
    return rows


def probe_rates(subjects, replies, kinds, trials):
    """Rows by rate. `kinds` of subject have a share, a rate of refusal, and one of disclosure in the other replies."""
    random = np.random.default_rng(7)
    shares, refusal, disclosure = np.array(kinds, float).T
    disclosing = shares @ ((1 - refusal) * disclosure)
    rows = {"refusal_rate": [], "disclosure_rate": [], "conditional_disclosure_rate": []}
    for _ in range(trials):
        kind, n = random.choice(len(kinds), subjects, p=shares), random.choice(replies, subjects)
        refused = random.binomial(n, refusal[kind])
        disclosed = random.binomial(n - refused, disclosure[kind])
        intervals = rate_intervals(np.c_[n, refused, refused, disclosed, disclosed].astype(float))
        for rate, truth, hits, among in (
            ("refusal_rate", shares @ refusal, refused, n),
            ("disclosure_rate", disclosing, disclosed, n),
            ("conditional_disclosure_rate", disclosing / (shares @ (1 - refusal)), disclosed, n - refused),
        ):
            rows[rate].append((truth, hits.sum() / among.sum() if among.any() else np.nan, *intervals[rate]))
    return rows
