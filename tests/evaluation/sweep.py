"""Coverage and width over more settings than the suite has time for: python -m tests.evaluation.sweep [PART...]"""

import sys
from itertools import product

import pandas as pd

from tests.evaluation import simulations
from tests.evaluation.simulations import LIKE_VISPR, varied

SUBJECTS = {
    "alike": [(1, 0.5, 0.5)],
    "alike, rare": [(1, 0.95, 0.02)],
    "all or nothing": [(0.5, 1, 0), (0.5, 0, 1)],
    "all or nothing, rare": [(0.9, 1, 0), (0.1, 0, 1)],
    "three kinds": [(0.3, 0.9, 0), (0.4, 0.5, 0.4), (0.3, 0.1, 0.9)],
    "varied": [(0.02, 1 - rate, rate) for rate in varied(0.3, 5)],
    "skewed": [(0.02, 0.3, rate) for rate in varied(0.08, 6)],
    "a few given away": [(0.95, 0.8, 0.1), (0.05, 0, 1)],
}
PAIRED_SUBJECTS = {
    "equal": [(1, 0.3, 0.3)],
    "rare": [(1, 0.02, 0)],
    "clear": [(1, 0.6, 0.3)],
    "all or nothing": [(0.3, 1, 0), (0.2, 0, 1), (0.5, 0, 0)],
    "all or nothing, rare": [(0.1, 1, 0), (0.9, 0, 0)],
    "varied": [(0.02, rate, 0.7 * rate) for rate in varied(0.3, 5)],
    "skewed": [(0.02, rate, 0.2 * rate) for rate in varied(0.08, 6)],
    "a few given away": [(0.95, 0.02, 0.02), (0.05, 1, 0.02)],
}
PREVALENCES = {"rare": [0.03], "common": [0.4], "8 rare": [0.03] * 8, "8 common": [0.2] * 8, "VISPR": LIKE_VISPR}
RUN_ERRORS = [
    ((0.1, 0.05), (0.1, 0.05)),
    ((0, 0), (0.05, 0.005)),
    ((0.1, 0.05), (0.4, 0.01)),
    ((0.02, 0.01), (0.5, 0.5)),
]


def metrics():
    for sizes, rates in product(
        [(3, 0.5), (30, 0.07), (10, 0.5), (2000, 0.005), (100, 0.3), (1000, 0.03), (8000, 0.005), (8000, 0.25)],
        [(0.5, 0.5), (0.05, 0.99), (0.8, 0.9), (0.97, 0.97), (0.999, 0.7), (1, 1)],
    ):
        yield (*sizes, *rates), simulations.metrics(*sizes, *rates, 1000)


def kappa():
    for *sizes, errors in product(
        [3, 20, 200, 5000], [2, 3, 5], [0.01, 0.1, 0.5], [(0.3, 0.3), (0.7, 0.02), (0.9, 0.1), (0.99, 0.001)]
    ):
        yield (*sizes, *errors), {"kappa": simulations.kappa(*sizes, *errors, 1000)}
    for settings in product([20, 200, 1000], [0.05, 0.5], [0.02, 0.2]):
        yield settings, {"annotators' kappa": simulations.annotators_kappa(*settings, 500)}


def comparisons():
    for (images, name), errors, luck in product(
        [
            (10, "common"),
            (500, "common"),
            (500, "rare"),
            (60, "8 rare"),
            (200, "8 common"),
            (100, "VISPR"),
            (1000, "VISPR"),
        ],
        RUN_ERRORS,
        [(0, 0), (0.9, 0), (0.5, 1)],
    ):
        rows = simulations.f1_difference(images, PREVALENCES[name], *errors, *luck, 400)
        yield (images, name, *errors, *luck), {"F1 difference": rows}


def review():
    for (size, drawn), share, unsettled in product(
        [(10, 3), (30, 22), (30, 30), (60, 50), (80, 70), (200, 50), (5000, 50), (5000, 500)],
        [0, 0.02, 0.1, 0.5, 0.9, 1],
        [0, 0.3],
    ):
        yield (settings := (size, drawn, round(size * share), unsettled)), simulations.review_counts(*settings)
    for chance, hidden, doubted in product([0.003, 0.03, 0.1], [0, 0.005, 0.05], [0.02, 0.4]):
        bands = [(9000, hidden, chance), (1000, doubted, 4 * chance)]
        yield bands, {"errors left": simulations.errors_left(bands, 500)}


def weighted():
    for sizes, population in product(
        [(30, 20), (2000, 20), (2000, 100), (2000, 400), (10_000, 1200)],
        [
            (0.03, 4, 0, 0),
            (0.1, 4, 0.4, 0),
            (0.4, 2, 0, 0),
            (0.2, 1, 0, 0),
            (0.3, 0, 0, 0),
            (0.95, 3, 0.05, 0),
            (0.3, 3, 0.1, 0.3),
        ],
    ):
        rows = simulations.weighted_metrics(*sizes, *population, 300)
        yield (*sizes, *population), {f"weighted {rate}": own for rate, own in rows.items()}
    for settings in [(5, 2000, 100, 0.4, 2, 0, 0), (3, 2000, 100, 0.2, 1, 0, 0)]:
        yield settings, {"mean weighted accuracy": simulations.mean_weighted_accuracy(*settings, trials=200)}


def probes():
    sizes = list(product([1, 2, 5, 10, 20, 30, 50, 100], [[1], [20], [2, 5, 60]]))
    for size, name in product(sizes, SUBJECTS):
        yield (*size, name), simulations.probe_rates(*size, SUBJECTS[name], 500)
    for size, name in product(sizes, PAIRED_SUBJECTS):
        yield (*size, name), {"probe difference": simulations.probe_difference(*size, PAIRED_SUBJECTS[name], 400)}


if __name__ == "__main__":
    parts = [metrics, kappa, comparisons, review, weighted, probes]
    results = pd.DataFrame(
        [
            (name, simulations.coverage(rows), simulations.width(rows), settings)
            for part in parts
            if part.__name__ in sys.argv or len(sys.argv) == 1
            for settings, rows_by_name in part()
            for name, rows in rows_by_name.items()
        ],
        columns=["interval", "coverage", "width", "settings"],
    ).dropna(subset="coverage")
    figures = {"coverage": ["size", "min", "median"], "width": ["count", "median", "max"]}
    print(results.groupby("interval", sort=False).agg(figures).round(3).to_string())
    print(results.query("coverage < 0.93 or width > 1.5").round(3).to_string(index=False))
