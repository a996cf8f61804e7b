"""How well and how fast the annotators work."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import combinations

import numpy as np
import pandas as pd
from sklearn.metrics import cohen_kappa_score

from privlabel.annotation.draws import DrawKind
from privlabel.annotation.label_studio.answers import ANSWERS, Answer
from privlabel.annotation.verdicts import Judged
from privlabel.study.stored_verdicts import SETTLED

_LONGEST_SECONDS = 120
"""A task that was open for longer was left for a break, and counts as this."""
_UNDISPUTED_P_ERROR = 0.01


def annotators_table(judged: Sequence[Judged], reviews: pd.DataFrame) -> pd.DataFrame:
    """Each annotator's answers, how many agree with the controls and with the settled cases, and their pace.

    A round's undisputed random cases are its controls. A case that one person settled alone says nothing about them.
    """
    undisputed = (reviews["kind"] == DrawKind.RANDOM) & (reviews["p_error"] < _UNDISPUTED_P_ERROR)
    expected = reviews[(reviews["kind"] == DrawKind.CONTROL) | undisputed].set_index("case_id")["label"].to_dict()
    given: dict[str, list[tuple[Judged, Answer]]] = defaultdict(list)
    for item in judged:
        for person, answer in item.answers.items():
            given[person].append((item, answer))
    rows = []
    for person, own in sorted(given.items()):
        states = [answer.state for _, answer in own]
        controls = [
            answer.state == expected[item.case.review_key] for item, answer in own if item.case.review_key in expected
        ]
        settled = [
            answer.state.value == item.verdict
            for item, answer in own
            if item.verdict in SETTLED and item.people != person
        ]
        tallies = len(controls), sum(controls), len(settled), sum(settled)
        rows.append((person, len(own), *map(states.count, ANSWERS), *tallies, _pace([answer for _, answer in own])))
    columns = ["answers", *map(str, ANSWERS), "controls", "controls_agreed", "settled", "settled_agreed", "seconds"]
    return pd.DataFrame(rows, columns=["annotator", *columns])


def seconds_per_case(judged: Sequence[Judged]) -> float:
    """Of all its annotators together; NaN before any answer."""
    pace = _pace([answer for item in judged for answer in item.answers.values()])
    return pace * judged[-1].case.annotators if judged else np.nan


def _pace(answers: Sequence[Answer]) -> float:
    seconds = [min(answer.seconds, _LONGEST_SECONDS) for answer in answers if answer.seconds]
    return float(np.mean(seconds)) if seconds else np.nan


def annotator_pairs_table(judged: Sequence[Judged]) -> pd.DataFrame:
    """Raw agreement and Cohen's (1960) kappa over the three answers, for each pair with cases in common."""
    common: dict[tuple[str, str], list[tuple[str, str]]] = defaultdict(list)
    for item in judged:
        for a, b in combinations(sorted(item.answers), 2):
            common[a, b].append((item.answers[a].state, item.answers[b].state))
    rows = []
    for pair, answers in sorted(common.items()):
        first, second = np.transpose(answers)
        kappa = cohen_kappa_score(first, second) if len({*first, *second}) > 1 else np.nan
        rows.append((*pair, len(answers), np.mean(first == second), kappa))
    return pd.DataFrame(rows, columns=["annotator_a", "annotator_b", "n", "agreement", "cohen_kappa"])
