"""What annotators' dissent adds to the ranking, in a study that has their answers and one class per image."""

import argparse
from dataclasses import replace

import pandas as pd
from sklearn.metrics import average_precision_score

from privlabel.evaluation.scoring.label_errors import estimate
from privlabel.evaluation.suspects import suspects_table
from privlabel.results.results import Results
from privlabel.study.opening import open_study

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("study")
parser.add_argument("truth", help="A CSV file with the columns image and label.")
arguments = parser.parse_args()

truth = pd.read_csv(arguments.truth, index_col="image")["label"]
with open_study(arguments.study) as study:
    results = Results(study)
    for name, ratings in (("Labels alone", replace(results.whole, annotations=None)), ("With dissent", results.whole)):
        estimates = estimate(ratings, list(results.encodings.values()), results.estimates.copies)
        suspects = suspects_table(ratings, estimates.score, estimates.p_error, estimates.none_by_attribute).astype(
            {"image": str, "attribute": str}
        )
        wrong = suspects["attribute"] != suspects["image"].map(truth)
        print(
            f"{name}: {wrong.sum()} errors, precision among as many suspects {wrong[: wrong.sum()].mean():.2f}, "
            f"average precision {average_precision_score(wrong, suspects['p_error']):.2f}"
        )
