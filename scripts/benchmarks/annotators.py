"""What annotators' dissent adds to the ranking, in a study that has their answers and one class per image."""

import argparse
from dataclasses import replace

import pandas as pd
from sklearn.metrics import average_precision_score

from privlabel.annotation.review_results import ReviewResults
from privlabel.evaluation.scoring.cell_scores import score_cells
from privlabel.evaluation.suspects import suspects_table
from privlabel.study.opening import open_study

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("study")
parser.add_argument("truth", help="A CSV file with the columns image and label.")
arguments = parser.parse_args()

truth = pd.read_csv(arguments.truth, index_col="image")["label"]
with open_study(arguments.study) as study:
    results = ReviewResults(study)
    for name, ratings in (("Labels alone", replace(results.whole, annotations=None)), ("With dissent", results.whole)):
        scores = score_cells(ratings, list(results.encodings.values()), results.cell_scores.copies)
        suspects = suspects_table(ratings, scores.score, scores.p_error, scores.none_by_attribute).astype(
            {"image": str, "attribute": str}
        )
        wrong = suspects["attribute"] != suspects["image"].map(truth)
        print(
            f"{name}: {wrong.sum()} errors, precision among as many suspects {wrong[: wrong.sum()].mean():.2f}, "
            f"average precision {average_precision_score(wrong, suspects['p_error']):.2f}"
        )
