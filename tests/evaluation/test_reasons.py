import numpy as np

from privlabel.evaluation.suspects import suspects_table
from tests.helpers import make_ratings


def test_a_reason_claims_no_more_than_the_chance_of_an_error():
    ratings = make_ratings(np.ones((3, 1)), np.empty((0, 3, 1)))
    score, p_error = np.array([[0.01], [0.2], [0.9]]), np.array([[0.8], [0.11], [0.01]])
    assert suspects_table(ratings, score, p_error, np.full((3, 1), np.nan))["why"].tolist() == [
        "The evidence suggests absent.",
        "The evidence leans towards absent, but too weakly to outweigh the label.",
        "The evidence does not suggest absent.",
    ]
