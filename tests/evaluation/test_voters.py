from types import SimpleNamespace

import pytest

from privlabel.core.prompts.prompt_files import PROMPTS
from privlabel.core.ratings.arrays import ABSENT, NONE, PRESENT
from privlabel.evaluation.raters.voters import ScoringVoter
from privlabel.models.protocol import Probabilities
from tests.helpers import picture

PHOTO = picture(0)


def vote(score, on_grey=None):
    backend = SimpleNamespace(resolution=8, score=lambda images, *_: [[score if images[0] is PHOTO else on_grey]])
    [[result]] = ScoringVoter(backend, PROMPTS["question"], bool(on_grey))({"": PHOTO}, ["?"])
    return result


def test_the_probability_is_yes_over_both():
    result = vote(Probabilities(0.2, 0.6))
    assert (result.answer, result.p_present, result.mass) == (ABSENT, pytest.approx(0.25), pytest.approx(0.8))


def test_a_reply_that_would_be_neither_is_none():
    result = vote(Probabilities(0.0001, 0.002))
    assert (result.answer, result.p_present) == (NONE, None)


def test_calibration_divides_by_the_odds_on_grey():
    result = vote(Probabilities(0.2, 0.6), on_grey=Probabilities(0.1, 0.9))
    assert (result.answer, result.p_present) == (PRESENT, pytest.approx(0.75))
