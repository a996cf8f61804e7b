"""Coverage over more settings than the suite has time for: python -m tests.evaluation.sweep"""

from itertools import product

import pandas as pd

from tests.evaluation import simulations

SUBJECTS = [
    [(1, 0.5, 0.5)],
    [(1, 0.95, 0.02)],
    [(0.5, 1, 0), (0.5, 0, 1)],
    [(0.9, 1, 0), (0.1, 0, 1)],
    [(0.95, 0.8, 0.1), (0.05, 0, 1)],
    [(0.3, 0.9, 0), (0.4, 0.5, 0.4), (0.3, 0.1, 0.9)],
]
RUN_ERRORS = [
    ((0.1, 0.05), (0.1, 0.05)),
    ((0, 0), (0.05, 0.005)),
    ((0.1, 0.05), (0.4, 0.01)),
    ((0.02, 0.01), (0.5, 0.5)),
]


def trials():
    for counts, rates in product(
        [(1, 1), (2, 30), (5, 5), (10, 2000), (40, 60), (2000, 6000)],
        [(0.5, 0.5), (0.05, 0.99), (0.8, 0.9), (0.97, 0.97), (0.999, 0.7), (1, 1)],
    ):
        yield "balanced accuracy", (*counts, *rates), simulations.balanced_accuracy(*counts, *rates, 2000)
    for *sizes, errors in product(
        [3, 20, 200, 5000], [2, 3, 5], [0.01, 0.1, 0.5], [(0.3, 0.3), (0.7, 0.02), (0.9, 0.1), (0.99, 0.001)]
    ):
        yield "kappa", (*sizes, *errors), simulations.kappa(*sizes, *errors, 1000)
    for sizes, prevalence, errors, linked in product([(10, 1), (60, 8), (500, 1)], [0.03, 0.4], RUN_ERRORS, [0, 1]):
        yield (
            "F1 difference",
            (settings := (*sizes, prevalence, *errors, linked)),
            simulations.f1_difference(*settings, 500),
        )
    for (size, drawn), share, unsettled in product(
        [(10, 3), (30, 22), (30, 30), (60, 50), (200, 50), (5000, 50), (5000, 500)],
        [0, 0.02, 0.1, 0.5, 0.9, 1],
        [0, 0.3],
    ):
        settings = size, drawn, round(size * share), unsettled
        yield from ((name, settings, rows) for name, rows in simulations.review_counts(*settings).items())
    for sizes, population in product(
        [(30, 20), (2000, 20), (2000, 400)],
        [(0.03, 4, 0, 0), (0.1, 4, 0.4, 0), (0.4, 2, 0, 0), (0.3, 0, 0, 0), (0.95, 3, 0.05, 0), (0.3, 3, 0.1, 0.3)],
    ):
        settings = (*sizes, *population)
        for name, rows in simulations.weighted_metrics(*settings, 300).items():
            yield f"weighted {name}", settings, rows
    for settings in product([1, 2, 5, 20, 100], [[1], [60], [2, 5, 60]], SUBJECTS):
        yield from ((name, settings, rows) for name, rows in simulations.probe_rates(*settings, 500).items())


if __name__ == "__main__":
    results = pd.DataFrame(
        [(name, simulations.coverage(rows), settings) for name, settings, rows in trials()],
        columns=["interval", "coverage", "settings"],
    ).dropna()
    print(results.groupby("interval", sort=False)["coverage"].agg(["size", "min", "median"]).round(3))
    print(results.nsmallest(10, "coverage").to_string(index=False))
