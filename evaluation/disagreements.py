"""Where a unanimous panel and the human label differ, and what the other labels say of it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from privlabel.core.ratings.arrays import ABSENT, PRESENT, UNKNOWN, Codes, Positions, Ratings, is_decided
from privlabel.evaluation.agreement import answered_by_all, unanimous
from privlabel.evaluation.metrics import outcomes

MIN_CASES_FOR_ELBOW = 10


def unanimity_table(ratings: Ratings) -> pd.DataFrame:
    """The paper's Fig. 4 as counts, for each attribute with labels and votes."""
    consensus = unanimous(ratings.answers)
    labelled = is_decided(ratings.labels)
    complete = answered_by_all(ratings.answers)
    both_present, only_panel, only_human, both_absent = outcomes(ratings.labels, consensus).sum(axis=0).T
    frame = pd.DataFrame(
        {
            "attribute": ratings.taxonomy.ids,
            "n": (labelled & (consensus != UNKNOWN)).sum(axis=0),
            "both_present": both_present,
            "only_panel": only_panel,
            "only_human": only_human,
            "both_absent": both_absent,
            "not_unanimous": (labelled & complete & (consensus == UNKNOWN)).sum(axis=0),
            "not_answered": (labelled & ~complete).sum(axis=0),
        }
    )
    return frame.iloc[[position for position in ratings.asked if labelled[:, position].any()]]


def other_present(labels: Codes, members: Sequence[int], attribute: int) -> Positions:
    """(images,): how many of the other attributes in a set are labelled present."""
    return np.asarray((labels[:, [member for member in members if member != attribute]] == PRESENT).sum(axis=1))


def at_least(counts: Positions, most: int) -> Positions:
    """(most + 1,): how many counts reach 0, 1, ... `most`."""
    return np.bincount(counts, minlength=most + 1)[::-1].cumsum()[::-1]


def find_elbow(curve: Positions) -> int | None:
    """The N at which an `at_least` curve bends down most: its most negative second difference.

    The paper reads this point off its figure. None if there are few cases, or the curve only ever flattens.
    """
    bends = np.diff(np.append(curve, 0), n=2)
    if curve[0] < MIN_CASES_FOR_ELBOW or not len(bends) or bends.min() >= 0:
        return None
    return int(bends.argmin()) + 1


@dataclass(frozen=True)
class RelatedEvidence:
    """The paper's Fig. 5 for one set of related attributes."""

    name: str
    curves: dict[int, Positions]
    """By attribute: of the images where only the panel says present, how many have at least N other labels."""
    elbow: int | None
    elbow_was_given: bool


def related_evidence(ratings: Ratings, attributes: Sequence[int], elbows: Mapping[str, int]) -> list[RelatedEvidence]:
    """As in the paper, the attributes of a set share one elbow. It is found on their summed curves."""
    only_panel = (unanimous(ratings.answers) == PRESENT) & (ratings.labels == ABSENT)
    evidence = []
    for name, members in ratings.taxonomy.related_sets().items():
        labelled = [member for member in members if is_decided(ratings.labels[:, member]).any()]
        curves = {}
        for attribute in attributes:
            if attribute in labelled and len(labelled) > 1 and only_panel[:, attribute].any():
                others = other_present(ratings.labels[only_panel[:, attribute]], labelled, attribute)
                curves[attribute] = at_least(others, len(labelled) - 1)
        if curves:
            elbow = elbows[name] if name in elbows else find_elbow(np.sum(list(curves.values()), axis=0))
            evidence.append(RelatedEvidence(name, curves, elbow, name in elbows))
    return evidence


def related_curves_table(ratings: Ratings, evidence: Sequence[RelatedEvidence]) -> pd.DataFrame:
    """Every point of every curve."""
    rows = [
        (related.name, ratings.taxonomy[attribute].id, curve[0], others, images, images / curve[0], related.elbow)
        for related in evidence
        for attribute, curve in related.curves.items()
        for others, images in enumerate(curve)
    ]
    columns = ["related", "attribute", "n", "at_least", "images", "share", "elbow"]
    return pd.DataFrame(rows, columns=columns).astype({"elbow": "Int64"})


def related_table(ratings: Ratings, evidence: Sequence[RelatedEvidence]) -> pd.DataFrame:
    """The number of missed labels that each elbow implies."""
    rows = []
    for related in evidence:
        if related.elbow is not None:
            note = "elbow given" if related.elbow_was_given else ""
        elif sum(curve[0] for curve in related.curves.values()) < MIN_CASES_FOR_ELBOW:
            note = f"under {MIN_CASES_FOR_ELBOW} disagreements"
        else:
            note = "the curve has no elbow"
        for attribute, curve in related.curves.items():
            implied = np.nan
            if related.elbow is not None:
                implied = curve[related.elbow] if related.elbow < len(curve) else 0
            name, n = ratings.taxonomy[attribute].id, curve[0]
            rows.append((related.name, name, n, curve[1] / n, related.elbow, implied, implied / n, note))
    columns = ["related", "attribute", "n", "with_any_other", "elbow", "implied_missed", "implied_share", "note"]
    return pd.DataFrame(rows, columns=columns).astype({"elbow": "Int64", "implied_missed": "Int64"})
