"""Seeded trials of each interval against a known truth. Each gives rows of truth, estimate, low, high and events.

An event is an image, a case or a reply with the rarer outcome. There are never more than there are subjects.
"""

from dataclasses import asdict
from functools import cache

import numpy as np
import pandas as pd
from scipy import stats
from scipy.special import expit

from privlabel.annotation.designs.pool import Pool
from privlabel.annotation.designs.rounds import bounds_on_errors
from privlabel.annotation.designs.unlabelled import RATES, mean_accuracy, stratified_by_score, weighted_metrics_table
from privlabel.evaluation.agreement import fleiss_kappa, kappa_interval
from privlabel.evaluation.annotator_agreement import annotator_agreement_table
from privlabel.evaluation.comparison import paired_test
from privlabel.evaluation.intervals import count_interval, share_interval
from privlabel.evaluation.metrics import two_class_intervals
from privlabel.evaluation.probing.rate_comparisons import compare_subjects
from privlabel.evaluation.probing.rates import rate_intervals
from tests.evaluation.test_dissent import annotated
from tests.helpers import make_ratings

MANY_EVENTS = 30
LIKE_VISPR = tuple(np.geomspace(0.45, 0.002, 67))


def coverage(rows):
    """The share of the intervals that hold the truth. Each estimate must have one, which contains it."""
    truth, estimate, low, high, _ = np.array(rows, float).T
    estimated, bounded = ~np.isnan(estimate), ~np.isnan(low)
    assert ((low - 1e-9 <= estimate) & (estimate <= high + 1e-9))[estimated].all()
    return np.mean(((low - 1e-9 <= truth) & (truth <= high + 1e-9))[bounded]) if bounded.any() else np.nan


def width(rows, events=MANY_EVENTS):
    """The intervals' mean width over that of the middle 95% of the estimates. NaN if most trials have fewer events."""
    _, estimate, low, high, seen = np.array(rows, float).T
    if np.median(seen) < events or np.isnan(estimate).any() or not np.ptp(estimate):
        return np.nan
    return np.mean(high - low) / np.ptp(np.percentile(estimate, [2.5, 97.5]))


def f1_macro(tp, fp, fn, tn):
    return tp / (2 * tp + fp + fn) + tn / (2 * tn + fp + fn)


def metrics(images, prevalence, recall, specificity, trials):
    """Rows by metric."""
    present, absent = prevalence, 1 - prevalence
    chances = present * recall, absent * (1 - specificity), present * (1 - recall), absent * specificity
    intervals = cache(lambda *totals: two_class_intervals(np.array(totals)))
    share, rows = cache(share_interval), {"recall": [], "balanced accuracy": [], "F1-macro": []}
    for tp, fp, fn, tn in np.random.default_rng(1).multinomial(images, chances, trials).tolist():
        if tp + fn and tn + fp:
            found, passed, events = tp / (tp + fn), tn / (tn + fp), min(tp + fn, tn + fp, fp + fn)
            balanced, f1 = intervals(tp, fp, fn, tn)
            rows["recall"].append((recall, found, *share(tp, tp + fn), min(tp, fn)))
            rows["balanced accuracy"].append(((recall + specificity) / 2, (found + passed) / 2, *balanced, events))
            rows["F1-macro"].append((f1_macro(*chances), f1_macro(tp, fp, fn, tn), *f1, events))
    return rows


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
    return [
        (truth, estimate, *interval(*own), min(own[1:-1].sum(), own[2:].sum()))
        for estimate, own in zip(estimates, counts, strict=True)
    ]


def annotators_kappa(images, prevalence, slips, trials):
    """One to four people label each image. Each attribute of a table is a trial."""
    random, rows = np.random.default_rng(8), []
    says = prevalence * (1 - slips) + (1 - prevalence) * slips
    truth = prevalence * (1 - prevalence) * (1 - 2 * slips) ** 2 / (says * (1 - says))
    for _ in range(trials // 50):
        ratings = annotated(random.random((images, 50)) < prevalence, random.integers(1, 5, images), slips, random)
        table = annotator_agreement_table(ratings)
        table = table.assign(truth=truth, events=np.minimum(table["disputed"], table["n"] * prevalence))
        rows += table[["truth", "fleiss_kappa", "kappa_low", "kappa_high", "events"]].to_numpy().tolist()
    return rows


def f1_difference(images, prevalences, errors_a, errors_b, alike, linked, trials):
    """Errors are rates of misses and false alarms. The runs share their luck on the `alike` share of the images, and
    the `linked` share of an image's cells share theirs. An event is a positive on which the runs differ.
    """
    random, rows, prevalences = np.random.default_rng(3), [], np.array(prevalences)
    first, second = (
        f1_macro(
            prevalences * (1 - miss), (1 - prevalences) * alarm, prevalences * miss, (1 - prevalences) * (1 - alarm)
        )
        for miss, alarm in (errors_a, errors_b)
    )
    for _ in range(trials):
        chance = random.random((4, images, len(prevalences)), np.float32)
        chance = np.where(chance[3] < linked, chance[:3, :, :1], chance[:3])
        chance[2] = np.where(random.random((images, 1)) < alike, chance[1], chance[2])
        labels = chance[0] < prevalences
        a, b = (labels ^ (own < np.where(labels, *e)) for own, e in zip(chance[1:], (errors_a, errors_b), strict=True))
        if (both_kinds := labels.any(axis=0) & ~labels.all(axis=0)).any():
            _, _, difference, low, high, p_value = paired_test(*np.int8([labels, a, b]))
            assert (p_value < 0.05) == (low > 0 or high < 0)
            rows.append(
                ((first - second)[both_kinds].mean(), difference, low, high, (labels & (a != b)).any(axis=1).sum())
            )
    return rows


def review_counts(size, drawn, hits, unsettled):
    """Every sample's rows for missing labels and panel right. The `unsettled` share of the hits gets no verdict."""
    random = np.random.default_rng(4)

    def seen(found):
        hidden = random.binomial(found, unsettled).tolist()
        return [(x - u, u, np.nan if u else x / drawn) for x, u in zip(found.tolist(), hidden, strict=True)]

    counted, shared = cache(count_interval), cache(share_interval)
    return {
        "missing labels": [
            (hits, share * size, *counted(x, drawn, size, u), min(x, drawn - x))
            for x, u, share in seen(random.hypergeometric(hits, size - hits, drawn, 4000))
        ],
        "panel right": [
            (hits / size, share, *shared(x, drawn, u), min(x, drawn - x))
            for x, u, share in seen(random.binomial(drawn, hits / size, 4000))
        ],
    }


def errors_left(bands, trials):
    """`bands` have a number of labels, a rate of errors, and a chance. The estimate is Horvitz and Thompson's."""
    random, rows = np.random.default_rng(9), []
    sizes, error_rates, chances = zip(*bands, strict=True)
    wrong, chance = random.random(sum(sizes)) < np.repeat(error_rates, sizes), np.repeat(chances, sizes)
    for _ in range(trials):
        drawn = random.random(len(chance)) < chance
        found = drawn & wrong
        low, high = np.add(bounds_on_errors(chance, drawn, drawn, drawn, found, drawn), found.sum())
        rows.append((wrong.sum(), np.clip((1 / chance[found]).sum(), low, high), low, high, found.sum()))
    return rows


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
        positive, says = draws["verdict"] == "present", said[draws["image"].str.removeprefix("image").astype(int)]
        kinds = [positive, positive != says, positive != says, ~positive & says, positive & ~says]
        for rate, value, events in zip(RATES, real, kinds, strict=True):
            rows[rate].append(
                (
                    value,
                    row[rate],
                    row[f"{rate}_low"],
                    row[f"{rate}_high"],
                    min(events.sum(), positive.sum(), (~positive).sum()),
                )
            )
    return rows


def mean_weighted_accuracy(attributes, *settings, trials):
    """Each attribute has its own sample of the same population."""
    rows = np.reshape(weighted_metrics(*settings, trials * attributes)["accuracy"], (trials, attributes, -1))
    columns = ["truth", "accuracy", "accuracy_low", "accuracy_high", "events"]
    tables = [pd.DataFrame(own, columns=columns).assign(note="") for own in rows]
    return [(table["truth"].mean(), *mean_accuracy(table), table["events"].sum()) for table in tables]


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
            estimate = hits.sum() / among.sum() if among.any() else np.nan
            rows[rate].append(
                (truth, estimate, *intervals[rate], min(hits.sum(), (among - hits).sum(), np.count_nonzero(among)))
            )
    return rows


def probe_difference(subjects, replies, kinds, trials):
    """`kinds` of subject have a share, and a rate in each of two runs. An event is a subject on whom they differ."""
    random, rows = np.random.default_rng(10), []
    shares, *rates = np.array(kinds, float).T
    for _ in range(trials):
        kind, n = random.choice(len(kinds), subjects, p=shares), random.choice(replies, subjects)
        gaps = np.subtract(*random.binomial(n, np.array(rates)[:, kind])) / n
        low, high, p_value = compare_subjects(gaps, n)
        assert (p_value < 0.05) == (low > 0 or high < 0)
        rows.append((shares @ np.subtract(*rates), gaps.mean(), low, high, np.count_nonzero(gaps)))
    return rows


def varied(mean, concentration):
    """Fifty equally common rates that follow a beta distribution."""
    return stats.beta.ppf(np.linspace(0.01, 0.99, 50), mean * concentration, (1 - mean) * concentration)
