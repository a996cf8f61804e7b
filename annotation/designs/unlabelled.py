"""A sample of unlabelled cells that is stratified by the panel's score, and the metrics that it gives for all.

For their intervals, each stratum's undrawn images are filled in by Polya's urn (Ghosh and Meeden, 1997), from its drawn
cases and one unseen case. For one stratum that gives the exact hypergeometric bounds. Strata with few cases are melded
as in Bayer, Fay and Graubard (arXiv:2205.13494). The others share one unseen case, which lies where it does the most.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from privlabel.annotation.designs.pool import Pool, of_attributes
from privlabel.annotation.designs.samples import Sample, choose_sample, is_settled, supports_estimate, unsettled_note
from privlabel.annotation.draws import Draw, DrawKind
from privlabel.core.ratings.arrays import ABSENT, PRESENT, UNKNOWN, Codes, Floats, Mask, Positions, Ratings, is_decided
from privlabel.evaluation.intervals import SEED, interval_of_draws, random_weights, scarcity
from privlabel.evaluation.metrics import outcomes, ranking_quality, rates
from privlabel.evaluation.ratios import ratio
from privlabel.study.stored_verdicts import Verdict

Simulated = tuple[Floats, Floats]
"""A rate's draws with every unknown case against it, and in its favour."""
RATES = ("prevalence", "accuracy", "balanced_accuracy", "precision_present", "recall_present")
_NUMBERS = [*[f"{rate}{end}" for rate in RATES for end in ("", "_low", "_high")], "roc_auc"]
_SCORE_EDGES = (0.0, 0.1, 0.5, 0.9, 1.0)
_BANDS = [f"score {low} to {high}" for low, high in pairwise(_SCORE_EDGES)]


@dataclass(frozen=True)
class Stratum:
    size: int
    truth: Codes
    """(drawn,): each verdict, UNKNOWN where it is unsettled."""


@dataclass(frozen=True)
class RunAnswers:
    """One run's answers in a stratum."""

    drawn: Codes
    most_present: int
    """On how many of all the stratum's images it says present, at most."""
    most_absent: int


def _prevalence_draws(strata: Sequence[Stratum]) -> Simulated:
    random = np.random.default_rng(SEED)
    filled = [
        _fill(stratum, np.equal.outer(stratum.truth, [PRESENT, ABSENT]).sum(axis=0), random) for stratum in strata
    ]
    present, absent, unknown = _totals(filled)
    return _rate(present, absent, unknown, unknown)


def _performance_draws(strata: Sequence[Stratum], answers: Sequence[RunAnswers]) -> dict[str, Simulated]:
    """One run's rates, over the images that it answered."""
    random = np.random.default_rng(SEED)
    filled = []
    for stratum, said in zip(strata, answers, strict=True):
        counts = outcomes(stratum.truth, said.drawn).sum(axis=0)
        unanswered = (is_decided(stratum.truth) & ~is_decided(said.drawn)).sum()
        *cells, _, unknown = _fill(stratum, np.append(counts, unanswered), random)
        # The run's answers are known: where it never says present, no false positive can hide.
        may_say_present = np.minimum(unknown, said.most_present - counts[:2].sum())
        may_say_absent = np.minimum(unknown, said.most_absent - counts[2:].sum())
        filled.append([*cells, unknown, may_say_present, may_say_absent])
    tp, fp, fn, tn, unknown, may_say_present, may_say_absent = _totals(filled)
    recall = _rate(tp, fn, against=may_say_absent, in_favour=may_say_present)
    specificity = _rate(tn, fp, against=may_say_present, in_favour=may_say_absent)
    return {
        "accuracy": _rate(tp + tn, fp + fn, unknown, unknown),
        "balanced_accuracy": ((recall[0] + specificity[0]) / 2, (recall[1] + specificity[1]) / 2),
        "precision_present": _rate(tp, fp, may_say_present, may_say_present),
        "recall_present": recall,
    }


def _fill(stratum: Stratum, counts: Floats, random: np.random.Generator) -> Floats:
    """(kinds + 1, 2, draws): the stratum's images of each kind that `counts` has, and lastly those that could be any.

    First with the unseen case in another stratum, and then in this one.
    """
    unsettled, undrawn = (stratum.truth == UNKNOWN).sum(), stratum.size - len(stratum.truth)
    own = scarcity(len(stratum.truth))
    weights = random_weights([*counts, unsettled + own], random)
    elsewhere = random.multinomial(undrawn, (weights / weights.sum(axis=0)).T).T.astype(np.float64)
    shared = random_weights([1 - own], random)[0]
    unseen = random.binomial(undrawn, shared / (shared + weights.sum(axis=0)))
    here = elsewhere * (1 - unseen / max(1, undrawn))
    here[-1] = (here[-1] + unseen).clip(min=min(undrawn, 1))  # Only a review of every image leaves no doubt.
    return np.asarray(np.stack([elsewhere, here], axis=1) + np.append(counts, unsettled)[:, None, None])


def _totals(filled: ArrayLike) -> Floats:
    """(kinds, strata, draws) from each stratum's `_fill`: the totals with the unseen case in each stratum in turn."""
    elsewhere, here = np.transpose(filled, (2, 1, 0, 3))
    return np.asarray(elsewhere.sum(axis=1, keepdims=True) - elsewhere + here)


def _rate(hits: Floats, misses: Floats, against: Floats, in_favour: Floats) -> Simulated:
    worst, best = ratio(hits, hits + misses + against), ratio(hits + in_favour, hits + misses + in_favour)
    return np.nan_to_num(worst, nan=0), np.nan_to_num(best, nan=1)


def stratified_by_score(pool: Pool, attributes: Sequence[int], size: int) -> list[Draw]:
    """In equal numbers from each band of the panel's score, so that rare positives are seen."""
    ratings = pool.ratings
    cells = pool.allowed & (ratings.labels == UNKNOWN) & ratings.answered
    bands = _bands_of(ratings.mean_score)
    draws = []
    for attribute in attributes:
        own = of_attributes(cells, [attribute])
        shares = spread_evenly(size, np.bincount(bands[own], minlength=len(_BANDS)).tolist())
        for band, name in enumerate(_BANDS):
            salt = attribute * len(_SCORE_EDGES) + band
            drawn = pool.sample(own & (bands == band), shares[band], DrawKind.UNLABELLED, name, salt)
            draws += [replace(draw, band=band) for draw in drawn]
    return draws


def _bands_of(scores: Floats) -> Positions:
    return np.digitize(scores, _SCORE_EDGES[1:-1], right=True)


def spread_evenly(total: int, capacities: Sequence[int]) -> list[int]:
    """Equal shares, with what a small stratum cannot take passed on. Each gets at least one, if it has any."""
    shares = [0] * len(capacities)
    order = np.argsort(capacities, kind="stable").tolist()
    for taken, index in enumerate(order):
        shares[index] = min(capacities[index], max(1, (total - sum(shares)) // (len(order) - taken)))
    return shares


def weighted_metrics_table(draws: pd.DataFrame, ratings: Ratings) -> pd.DataFrame:
    """One row per attribute and run. Each verdict is weighted by the images it stands for (Horvitz-Thompson)."""
    positions = {name: position for position, name in enumerate(ratings.images)}
    unlabelled = draws[(draws["kind"] == DrawKind.UNLABELLED) & draws["attribute"].isin(ratings.taxonomy.ids)]
    rows: list[dict[str, Any]] = []
    for _, own in unlabelled.groupby("attribute", sort=False):
        rows += _rows(choose_sample(own), ratings, positions)
    table = pd.DataFrame(rows, columns=["model", "run", "attribute", "n", *_NUMBERS, "note"])
    return table.astype(dict.fromkeys(_NUMBERS, float))


def mean_accuracy(rows: pd.DataFrame) -> tuple[float, float, float]:
    """The mean over one run's rows of `weighted_metrics_table`, and its interval.

    Each attribute has a sample of its own, so the margins add as squares (Zou and Donner, 2008). Unsettled cases
    may all go the same way, so the margins of their attributes add in full.
    """
    margins = rows[["accuracy_low", "accuracy_high"]].sub(rows["accuracy"], axis="index").abs().to_numpy()
    unsettled = rows["note"].str.contains("unsettled").to_numpy()
    below, above = (np.linalg.norm(margins[~unsettled], axis=0) + margins[unsettled].sum(axis=0)) / len(rows)
    mean = float(rows["accuracy"].mean())
    return mean, mean - below, mean + above


def _rows(sample: Sample, ratings: Ratings, positions: Mapping[str, int]) -> Iterator[dict[str, Any]]:
    cases = sample.cases
    attribute_id = cases["attribute"].iloc[0]
    attribute = ratings.taxonomy.ids.index(attribute_id)
    images = cases["image"].map(positions).to_numpy(np.intp)
    settled = is_settled(cases)
    truth = np.select([~settled, cases["verdict"] == Verdict.PRESENT], [UNKNOWN, PRESENT], ABSENT).astype(np.int8)
    bands = {int(cases["band"].iloc[own[0]]): np.asarray(own) for own in cases.groupby("band").indices.values()}
    strata = [Stratum(int(cases["stratum_size"].iloc[members[0]]), truth[members]) for members in bands.values()]

    drawn_weights, weights = np.zeros((2, len(cases)))
    for stratum, members in zip(strata, bands.values(), strict=True):
        drawn_weights[members] = stratum.size / len(members)
        weights[members] = settled[members] * stratum.size / max(1, settled[members].sum())
    every_band = all(settled[members].any() for members in bands.values())
    estimated = every_band and supports_estimate(cases, drawn_weights)

    unlabelled = (ratings.labels[:, attribute] == UNKNOWN) & ratings.answered[:, attribute]
    drawn_images = {band: images[members] for band, members in bands.items()}
    frames = _images_of_bands(drawn_images, strata, unlabelled, ratings.mean_score[:, attribute])
    sampled_from = sum(stratum.size for stratum in strata)
    notes = [unsettled_note(cases, estimated=estimated)]
    if sampled_from != unlabelled.sum():
        notes.append(f"drawn from {sampled_from:,} images, and {unlabelled.sum():,} are unlabelled now")

    prevalence = _prevalence_draws(strata)
    for run, answers, p_present in zip(ratings.runs, ratings.answers, ratings.p_present, strict=True):
        said = answers[images, attribute]
        used = is_decided(said) & settled
        estimates = _estimates(truth, said, weights)
        by_band = [
            _said(said[members], answers[frame, attribute])
            for members, frame in zip(bands.values(), frames, strict=True)
        ]
        row: dict[str, Any] = {"model": run.model, "run": run.name, "attribute": attribute_id, "n": used.sum()}
        for rate, draws in ({"prevalence": prevalence} | _performance_draws(strata, by_band)).items():
            if not np.isnan(estimates[rate]):
                row[rate] = estimates[rate] if estimated else np.nan
                row[f"{rate}_low"], row[f"{rate}_high"] = interval_of_draws(row[rate], *draws, sample.tail)
        if estimated:
            row["roc_auc"] = ranking_quality(truth[used], p_present[images, attribute][used], weights[used])[0]
        undefined = _why_undefined(truth[used], said[used]) if settled.any() else ""
        yield row | {"note": "; ".join(filter(None, [*notes, undefined]))}


def _estimates(truth: Codes, said: Codes, weights: Floats) -> dict[str, float]:
    totals = weights @ outcomes(truth, said)
    tp, fp, fn, tn = totals
    present, absent = weights @ (truth == PRESENT), weights @ (truth == ABSENT)
    values = rates(totals) | {
        "prevalence": ratio(present, present + absent),
        "accuracy": ratio(tp + tn, tp + tn + fp + fn),
    }
    return {rate: float(values[rate]) for rate in RATES}


def _images_of_bands(
    drawn: Mapping[int, Positions], strata: list[Stratum], unlabelled: Mask, scores: Floats
) -> list[Mask]:
    """For each band, a set of images that contains it.

    A study records a band's number and size, but not its images. They are found again if the scores still give every
    band its size and its drawn cases. Otherwise any image may be in any band.
    """
    anywhere = [np.ones_like(unlabelled)] * len(strata)
    found = []
    for (number, images), stratum in zip(drawn.items(), strata, strict=True):
        band = unlabelled & (_bands_of(scores) == number)
        if band.sum() != stratum.size or not band[images].all():
            return anywhere
        found.append(band)
    return found


def _said(drawn: Codes, in_band: Codes) -> RunAnswers:
    return RunAnswers(drawn, int((in_band == PRESENT).sum()), int((in_band == ABSENT).sum()))


def _why_undefined(truth: Codes, said: Codes) -> str:
    if not len(truth):
        return "no answer on a settled case"
    reasons = {
        "no verdict is present, so recall is unknown": PRESENT not in truth,
        "no verdict is absent": ABSENT not in truth,
        "never says present on a settled case": PRESENT not in said,
    }
    return "; ".join(reason for reason, applies in reasons.items() if applies)
