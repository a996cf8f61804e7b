"""Review in rounds: the errors found, whether the interval holds those left, and the forecast of the next round.

scripts/benchmark rounds LABELS               spoil a wide label file, and simulate a panel
scripts/benchmark rounds LABELS --defaults    the same through a study, with pushes that take no option
scripts/benchmark rounds FOLDER --truth FILE  find its real errors with the encoders, with one class per image
"""

import argparse
import logging
import tempfile
from dataclasses import replace
from itertools import compress
from pathlib import Path

import numpy as np
import pandas as pd
from folders import audit_folder, read_labels
from PIL import Image
from scipy.special import expit, logit
from simulated_review import SimulatedReview
from simulation import simulate_votes

import privlabel
from privlabel.annotation.designs.rounds import ROUND_SIZE
from privlabel.annotation.designs.selection import Design
from privlabel.annotation.review_results import ReviewResults
from privlabel.annotation.reviewable import review_progress
from privlabel.core.ratings.arrays import UNKNOWN, Ratings, Run
from privlabel.core.ratings.grid import Grid
from privlabel.core.ratings.run_settings import Imported
from privlabel.core.taxonomy.attributes import Taxonomy
from privlabel.core.taxonomy.taxonomy_tables import vispr_taxonomy
from privlabel.evaluation.scoring.cell_scores import score_cells
from privlabel.study.opening import open_study

ROUNDS, DEFAULT_ROUNDS = 5, 3
RUNS = [Run(number, name, name, Imported(name), True) for number, name in enumerate("abc")]
SLIP = 0.05
# Two who both slip, or one who slips and an adjudicator who does too.
SLIP_OF_THREE = SLIP**2 + 2 * SLIP * (1 - SLIP) * SLIP
SCENARIOS = {
    "plain": {},
    "miscalibrated": {"distort": True},
    "a fifth invisible": {"invisible": 0.2},
    "two annotators and an adjudicator err on 5%": {"slips": SLIP_OF_THREE},
    "one annotator errs on 5%": {"slips": SLIP, "annotators": 1},
}


def planted(truth, random, distort=False, invisible=0.0, **people):
    """A tenth of the positives are missed. The panel takes an invisible one for absent."""
    missed = (truth == 1) & (random.random(truth.shape) < 0.1)
    looks = truth.where(~(missed & (random.random(truth.shape) < invisible)), 0)
    p_present = simulate_votes(looks, random)["p_present"].to_numpy().reshape(-1, *truth.shape)
    if distort:  # Overconfident, leaning toward present, and not by a straight line.
        log_odds = logit(p_present.clip(1e-6, 1 - 1e-6))
        p_present = expit(np.sign(log_odds) * np.abs(log_odds) ** 0.5 * 5 + 2)
    labels = truth.where(~missed, 0).to_numpy(np.int8)
    taxonomy = Taxonomy(tuple(vispr_taxonomy()[position] for position in vispr_taxonomy().select(list(truth))))
    assert taxonomy.ids == list(truth)
    ratings = Ratings(
        taxonomy, list(truth.index), [None] * len(truth), Grid.of(labels), Grid.of(np.full_like(labels, UNKNOWN)),
        RUNS, (p_present > 0.5).astype(np.int8), p_present,
    )  # fmt: skip
    return SimulatedReview(ratings, truth.to_numpy(np.int8), score_cells, random, **people)


def run_rounds(review, size, rounds):
    """A row for the state after each round."""
    errors, rows = review.left.sum(), []
    forecast = review.progress(size).table["next_yield"][0]
    for number in range(1, rounds + 1):
        missed_by = abs(review.push(size) - forecast)
        table, left = review.progress(size).table, np.append(review.left.sum(), review.left)
        holds = (table["left_low"] <= left) & (left <= table["left_high"])
        forecast = table["next_yield"][0]
        rows.append({
            "round": number, "found": review.found / errors, "holds": holds[0], "per attribute": holds[1:].mean(),
            "left": left[0], "estimate": table["left"][0], "high": table["left_high"][0],
            "forecast off": missed_by, "within 10": missed_by <= 0.1,
        })  # fmt: skip
    return rows


def show(title, rows):
    table = pd.DataFrame(rows).astype(float).groupby("round").mean()
    table.loc["all"] = table.mean()
    print(f"\n{title}\n{table.round(3).to_string()}", flush=True)


def show_planted(all_labels, arguments):
    all_labels = all_labels[[name for name in vispr_taxonomy().ids if name in all_labels]]
    for name in arguments.scenario or SCENARIOS:
        rows, errors = [], []
        for seed in range(arguments.seeds):
            random = np.random.default_rng(seed)
            review = planted(all_labels.sample(arguments.images, random_state=seed), random, **SCENARIOS[name])
            errors.append(review.left.sum())
            rows += run_rounds(review, int(1.5 * errors[-1] / ROUNDS), ROUNDS)
        show(f"{name}: {arguments.seeds} trials, K = {np.mean(errors):.0f}, {ROUNDS} rounds of 0.3 K", rows)


def study_of(folder, labels, votes, random):
    (folder / "photos").mkdir()
    for name in labels.index:
        Image.fromarray(random.integers(256, size=(32, 32, 3), dtype=np.uint8)).save(folder / "photos" / f"{name}.png")
    study = folder / "study"
    privlabel.import_images(folder / "photos", study=study)
    privlabel.import_labels(labels.reset_index(), study=study)
    privlabel.import_votes(votes, study=study)
    return study


def run_default_rounds(folder, truth, random, unlabelled):
    """A row for the state after each round. Only a study knows which images are kept from the annotators."""
    labels = truth.where(random.random(truth.shape) >= 0.1, 0).drop(columns=unlabelled)
    study, rows = study_of(folder, labels, simulate_votes(truth, random), random), []
    nudity = [vispr_taxonomy()[position].id for position in vispr_taxonomy().sensitive("nudity")]
    is_nude, wrong = truth.filter(nudity).any(axis="columns"), labels != truth[labels.columns]
    for number in range(1, DEFAULT_ROUNDS + 1):
        privlabel.review_push(study=study, output=folder / f"{number}.json", seed=int(random.integers(2**31)))
        cases = privlabel.export("reviews", study=study)[["image", "attribute"]]
        cells = list(zip(cases["image"].str.removesuffix(".png"), cases["attribute"], strict=True))
        privlabel.review_decide(cases.assign(decision=[truth.at[cell] for cell in cells]), study=study)
        with open_study(study) as opened, opened.reading():
            progress = review_progress(ReviewResults(opened))
        column = progress.pool.ratings.taxonomy.ids.index(labels.columns.difference(nudity)[0])
        kept_out = [Path(name).stem for name in compress(progress.pool.ratings.images, ~progress.covered[:, column])]
        found = sum(wrong.at[cell] for cell in cells if cell[1] in wrong)
        rows.append({
            "round": number, "errors": wrong.sum().sum(), "found": found / wrong.sum().sum(),
            "nude": is_nude.sum(), "kept out": len(kept_out),
            "errors kept out": wrong.loc[kept_out].drop(columns=nudity, errors="ignore").sum().sum(),
            "asked about nudity": sum(attribute in nudity for _, attribute in cells),
            "nude and shown": len({image for image, attribute in cells if is_nude[image] and attribute not in nudity}),
        })  # fmt: skip
    return rows


def show_defaults(all_labels, arguments):
    rows = []
    for seed in range(arguments.seeds):
        truth, random = all_labels.sample(arguments.images, random_state=seed), np.random.default_rng(seed)
        with tempfile.TemporaryDirectory() as scratch:
            rows += run_default_rounds(Path(scratch), truth, random, arguments.unlabelled)
    show(f"Default settings: {arguments.seeds} trials, {DEFAULT_ROUNDS} rounds of {ROUND_SIZE}", rows)


def show_real(study, labels, arguments):
    privlabel.import_labels(labels, study=study)
    with open_study(study) as opened, opened.reading():
        results = ReviewResults(opened)
        ratings, encodings, groups = results.whole, list(results.encodings.values()), results.catalog.contents
    truth = read_labels(arguments.truth).rename(index=lambda image: Path(image).stem)
    truth = truth.loc[[Path(image).stem for image in ratings.images], ratings.taxonomy.ids].to_numpy(np.int8)
    first = score_cells(ratings, encodings, groups)

    def fit(now):
        return score_cells(now, encodings, groups) if (now.verified != UNKNOWN).any() else first

    def new_review(seed, **people):
        return SimulatedReview(replace(ratings), truth, fit, np.random.default_rng(seed), **people)

    errors = new_review(0).left.sum()
    size = int(1.5 * errors / ROUNDS)
    by_cell = np.argsort(-first.p_error.ravel(), kind="stable") // truth.shape[1]
    wrong = (ratings.labels != truth).any(axis=1)
    print(f"{errors} wrong classes. The share found by one ranked list, of cells and of images:")
    for length in range(size, (ROUNDS + 1) * size, size):
        (listed := new_review(0)).push(length, Design.RANKED)
        print(f"  {length} tasks: {wrong[np.unique(by_cell[:length])].sum() / errors:.3f}, {listed.found / errors:.3f}")
    for name in arguments.scenario or [
        name for name, options in SCENARIOS.items() if set(options) <= {"slips", "annotators"}
    ]:
        reviews = (new_review(seed, **SCENARIOS[name]) for seed in range(arguments.seeds))
        rows = [row for review in reviews for row in run_rounds(review, size, ROUNDS)]
        show(f"{name}: {arguments.seeds} trials, {ROUNDS} rounds of {size}", rows)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("source", type=Path)
    parser.add_argument("--truth")
    parser.add_argument("--study", help="keeps the folder's audit, to resume")
    parser.add_argument("--images", type=int, default=2500, help="of the label file, drawn anew for each trial")
    parser.add_argument("--seeds", type=int, default=30)
    parser.add_argument("--scenario", action="append", choices=SCENARIOS)
    parser.add_argument("--defaults", action="store_true")
    parser.add_argument("--unlabelled", action="append", default=[], help="with --defaults: has only votes")
    arguments = parser.parse_args()
    logging.getLogger("privlabel").setLevel(logging.ERROR)
    if arguments.source.is_file():
        return (show_defaults if arguments.defaults else show_planted)(read_labels(arguments.source), arguments)
    with tempfile.TemporaryDirectory() as scratch:
        study = arguments.study or scratch
        return show_real(study, audit_folder(arguments.source, study, "quick"), arguments)


if __name__ == "__main__":
    main()
