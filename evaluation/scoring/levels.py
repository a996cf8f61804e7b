"""What captions and regions are worth before any label, so that a score of 0.5 means "seen" for every attribute.

`levels.csv` has the weights, which `scripts/benchmark seen --fit` makes from labelled photos. They hold for the default
encoder and detector, and for an attribute's built-in captions and phrases.
"""

from enum import StrEnum
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import expit, logit

from privlabel.core.ratings.arrays import Floats, Positions, Run
from privlabel.core.taxonomy.attributes import Attribute, Taxonomy
from privlabel.core.taxonomy.taxonomy_tables import vispr_taxonomy
from privlabel.evaluation.scoring.box_evidence import Detection
from privlabel.evaluation.scoring.captions import captions_of
from privlabel.evaluation.scoring.phrases import phrases_of
from privlabel.models.panels import DETECTOR, ENCODERS, short_name

LEVELS_FILE = Path(__file__).with_name("levels.csv")
ANY_CLASS = "any class"
"""The row for a user's own attributes. It was fitted to other classes, all together."""
FEWEST_POSITIVES = 8
PARTLY = {"a10_face_partial": "a9_face_complete", "a104_license_plate_partial": "a103_license_plate_complete"}
"""Between two such attributes, a plain face or plate could fall short of both."""


class Basis(StrEnum):
    """What an attribute's level rests on."""

    EXAMPLES = "photos with and without it"
    NEGATIVES = "only photos without it"
    NOTHING = "no data"


def is_measured(run: Run) -> bool:
    """Also for a copy of the model in a folder of its name, as on a machine without a network."""
    return short_name(run.model) in map(short_name, (ENCODERS[0], DETECTOR))


@cache
def _levels() -> pd.DataFrame:
    return pd.read_csv(LEVELS_FILE, index_col="attribute").fillna(0)


def _row_of(attribute: Attribute) -> str:
    built_in = next((one for one in vispr_taxonomy() if one.id == attribute.id), None)
    is_same = built_in and all(texts(attribute) == texts(built_in) for texts in (captions_of, phrases_of))
    return attribute.id if is_same else ANY_CLASS


def _weights(taxonomy: Taxonomy) -> dict[str, Floats]:
    """By column, (attributes,)."""
    rows = _levels().loc[list(map(_row_of, taxonomy))]
    return {str(name): column.to_numpy(np.float64) for name, column in rows.items()}


def bases(taxonomy: Taxonomy) -> list[Basis]:
    weights = _weights(taxonomy)
    return [
        Basis.EXAMPLES if positives >= FEWEST_POSITIVES else Basis.NEGATIVES if negatives else Basis.NOTHING
        for positives, negatives in zip(weights["positives"], weights["negatives"], strict=True)
    ]


def by_captions(captions: Floats, taxonomy: Taxonomy) -> Floats:
    """(images, attributes): log-odds, from the default encoder's `caption_log_odds`."""
    weights = _weights(taxonomy)
    return weights["alone_level"] + weights["alone_captions"] * captions


def by_boxes(logits: Floats, taxonomy: Taxonomy, attributes: Positions | slice = slice(None)) -> Floats:
    """The log-odds that boxes of these attributes are right, from the default detector's logits."""
    weights = _weights(taxonomy)
    return weights["box_level"][attributes] + weights["box_slope"][attributes] * logits


def least_box_scores(probability: float, taxonomy: Taxonomy) -> Floats:
    """(attributes,): below these of the default detector's own scores, `by_boxes` gives less than this."""
    weights = _weights(taxonomy)
    rises = weights["box_slope"] > 0
    logits = (logit(probability) - weights["box_level"]) / np.where(rises, weights["box_slope"], 1)
    return np.where(rises, expit(logits) - 1e-6, 0)


def signs_from(captions: Floats, detection: Detection) -> dict[str, Floats]:
    """By their columns in `levels.csv`, each for (images, attributes)."""
    own = {"captions": captions, "best": detection.best, "size": detection.size, "outdone": detection.outdone}
    return own | {name: np.broadcast_to(cue[:, None], captions.shape) for name, cue in detection.cues.items()}


def by_both(captions: Floats, detection: Detection, taxonomy: Taxonomy) -> Floats:
    """(images, attributes): log-odds from the default encoder and detector. NaN where a sign that counts is missing."""
    weights = _weights(taxonomy)
    terms = (np.where(weights[name], weights[name] * sign, 0) for name, sign in signs_from(captions, detection).items())
    log_odds: Floats = sum(terms, weights["level"] + np.zeros(captions.shape))
    # Without examples, nothing shows that the detector finds the thing, so it cannot take from the captions.
    is_unproven = np.array(bases(taxonomy)) != Basis.EXAMPLES
    log_odds[:, is_unproven] = np.fmax(log_odds, by_captions(captions, taxonomy))[:, is_unproven]
    for partly, wholly in PARTLY.items():
        if {partly, wholly} <= set(map(_row_of, taxonomy)):
            part, whole = map(taxonomy.ids.index, (partly, wholly))
            # It is there and it is not whole, so it is there in part.
            is_there = by_boxes(detection.best[:, [part]], taxonomy, slice(part, part + 1))[:, 0]
            log_odds[:, part] = np.fmax(log_odds[:, part], np.minimum(is_there, -log_odds[:, whole]))
    return log_odds
