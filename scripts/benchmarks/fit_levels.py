"""Fits the weights in levels.csv. `seen.py --fit` calls it."""

import numpy as np
import pandas as pd
from scipy.optimize import minimize
from scipy.special import log_expit

from privlabel.evaluation.scoring.levels import ANY_CLASS, FEWEST_POSITIVES, PARTLY
from privlabel.evaluation.scoring.phrases import CUES, phrases_of

FALSE_ALARMS = 0.0015
"""Of the photos without it, how many an attribute may flag by its captions, if it has too few examples to fit."""
MARGIN = 0.5
"""With the detector, such an attribute must stand this far above every photo without it, in log-odds."""
MISS_COSTS = 3
"""A missed face or plate counts as this many false alarms."""
IDENTIFYING = {*PARTLY, *PARTLY.values()}
EITHER_WAY = {"size", "sunglasses"}


def logistic(signs, present, miss_costs=1, least=0.0):
    """The level, and a weight for each sign. The prior is standard normal, and no sign counts against its thing."""
    known = ~np.isnan(present)
    values = np.column_stack([one[known] for one in signs.values()])
    centre, weights = values.mean(axis=0), np.where(present[known], miss_costs, 1)

    def loss(fitted):
        log_odds = fitted[0] + (values - centre) @ fitted[1:]
        return -weights @ log_expit((2 * present[known] - 1) * log_odds) + fitted[1:] @ fitted[1:] / 2

    bounds = [(None, None), *((None if name in EITHER_WAY else least, None) for name in signs)]
    level, *fitted = minimize(loss, np.r_[0, np.full(len(signs), 0.5)], bounds=bounds).x
    return {"level": level - centre @ fitted, **dict(zip(signs, fitted, strict=True))}


def named(fitted, prefix, **names):
    return {f"{prefix}_{names.get(name, name)}": value for name, value in fitted.items()}


def any_class(studies):
    """From (signs, labels) of datasets with classes of their own. Captions alone stay as they are."""
    present = np.concatenate([labels.ravel() for _, labels in studies]).astype(float)
    signs = {
        name: np.concatenate([own[name].ravel() for own, _ in studies]) for name in ("captions", "best", "outdone")
    }
    box = named(logistic({"best": signs["best"]}, present), "box", best="slope")
    return {"attribute": ANY_CLASS, "alone_captions": 1, **logistic(signs, present), **box}


def from_examples(attribute, signs, labels):
    present, costs = labels[attribute.id].to_numpy(), MISS_COSTS if attribute.id in IDENTIFYING else 1
    used = ["captions", *["best", "size"] * bool(phrases_of(attribute))]
    if "face" in attribute.related:
        used += ["eye", "sunglasses"]
    elif "human" in attribute.related or "people" in attribute.guidance or "relationship" in attribute.related:
        used += [cue for cue in ("person", "face") if CUES[cue] != " | ".join(phrases_of(attribute))]
    row = named(logistic({"captions": signs["captions"]}, present, costs, least=0.2), "alone")
    row |= logistic({name: signs[name] for name in used}, present, costs)
    if phrases_of(attribute):
        # A box is right if it is on a face or a plate, whole or not.
        pair = next((list(pair) for pair in PARTLY.items() if attribute.id in pair), [attribute.id])
        either = labels[pair].max(axis=1, skipna=False).mask(labels[pair].max(axis=1) == 1, 1).to_numpy()
        row |= named(logistic({"best": signs["best"]}, either, least=0.05), "box", best="slope")
    return row


def from_negatives(attribute, signs, absent, pooled):
    """The weights of other classes, at a level that leaves few false alarms. Nothing shows that a lower one is safe."""
    row = {"alone_level": -max(0, np.quantile(signs["captions"][absent], 1 - FALSE_ALARMS)), "alone_captions": 1}
    if not phrases_of(attribute):
        return row | {"level": row["alone_level"], "captions": 1}
    both = pooled["captions"] * signs["captions"][absent] + pooled["best"] * signs["best"][absent]
    box = pooled["box_slope"] * np.quantile(signs["best"][absent], 1 - FALSE_ALARMS)
    row |= {"level": min(pooled["level"], -both.max() - MARGIN), "box_level": min(pooled["box_level"], -box - 2)}
    return row | {name: pooled[name] for name in ("captions", "best", "box_slope")}


def fit_levels(taxonomy, signs, labels, ordinary, pooled):
    """`labels` is NaN where unknown. An `ordinary` photo without labels is taken to lack any rare attribute."""
    rows = []
    for position, attribute in enumerate(taxonomy):
        own, given = {name: values[:, position] for name, values in signs.items()}, labels[attribute.id].to_numpy()
        positives, absent = int(np.nansum(given)), given == 0
        if positives >= FEWEST_POSITIVES:
            weights = from_examples(attribute, own, labels)
        else:
            absent |= ordinary
            weights = from_negatives(attribute, own, absent, pooled)
        rows.append({"attribute": attribute.id, "positives": positives, "negatives": absent.sum(), **weights})
    columns = ["positives", "negatives", "alone_level", "alone_captions", "box_level", "box_slope", "level", *signs]
    table = pd.DataFrame([*rows, pooled]).set_index("attribute").reindex(columns=columns)
    return table.round(3).replace(0, np.nan).astype({"positives": "Int64", "negatives": "Int64"})
