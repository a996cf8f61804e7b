"""Fits the weights in levels.csv. `seen.py --fit` calls it."""

import numpy as np
import pandas as pd
from scipy.optimize import minimize
from scipy.special import expit

from privlabel.evaluation.scoring.levels import ANY_CLASS, FEWEST_POSITIVES, PARTLY
from privlabel.evaluation.scoring.phrases import CUES, phrases_of

FALSE_ALARMS = 0.0006
"""Of the photos without it, how many an attribute may flag by its captions, if it has too few examples to fit."""
MARGIN = 0.5
"""With the detector, such an attribute must stand this far above every photo without it, in log-odds."""
MISS_COSTS, GRAVE_MISS_COSTS, FACE_MISS_COSTS = 2, 4, 12
"""A miss counts as this many false alarms; the others for a whole plate or a document, and a whole face."""
OTHER_KIND_COSTS = 0.25
"""Of calling a partial face or plate whole, against any other false alarm."""
EITHER_WAY = {"size", "sunglasses"}


def logistic(signs, present, costs=1.0, least=0.0, hidden=False):
    """The level, and a weight for each sign. The prior is standard normal, and no sign counts against its thing.

    With `hidden`, some photos have the thing whatever the signs say, as a job that only a letter's text names. Their
    share is fitted too, so that they do not flatten the weights.
    """
    known = ~np.isnan(present)
    values = np.column_stack([one[known] for one in signs.values()])
    centre, costs = values.mean(axis=0), np.broadcast_to(costs, present.shape)[known]

    def loss(fitted):
        share, level, weights = fitted[0], fitted[1], fitted[2:]
        absent = ((1 - share) * expit(-level - (values - centre) @ weights)).clip(1e-12, 1 - 1e-12)
        return -costs @ np.log(np.where(present[known], 1 - absent, absent)) + weights @ weights / 2

    bounds = [(0, 0.3 * hidden), (None, None), *((None if name in EITHER_WAY else least, None) for name in signs)]
    _, level, *fitted = minimize(loss, np.r_[0.01 * hidden, -2, np.full(len(signs), 0.8)], bounds=bounds).x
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
    present = labels[attribute.id].to_numpy()
    pair = next((list(pair) for pair in PARTLY.items() if attribute.id in pair), [attribute.id])
    either = labels[pair].max(axis=1, skipna=False).mask(labels[pair].max(axis=1) == 1, 1).to_numpy()
    miss = GRAVE_MISS_COSTS if attribute.id in PARTLY.values() or attribute.group == "Documents" else MISS_COSTS
    miss = FACE_MISS_COSTS if attribute.id == "a9_face_complete" else miss
    costs = np.select([present == 1, (either == 1) & (attribute.id not in PARTLY)], [miss, OTHER_KIND_COSTS], 1)
    used = ["captions", *["best"] * bool(phrases_of(attribute))]
    if len(pair) > 1 or "face" in attribute.related:
        used.append("size")
    if "face" in attribute.related:
        used += ["eye", "sunglasses"]
    elif "human" in attribute.related or "people" in attribute.guidance or "relationship" in attribute.related:
        used += [cue for cue in ("person", "face") if CUES[cue] != " | ".join(phrases_of(attribute))]
    row = named(logistic({"captions": signs["captions"]}, present, costs, 0.2, hidden=True), "alone")
    row |= logistic({name: signs[name] for name in used}, present, costs, hidden=True)
    if phrases_of(attribute):
        # A box is right if it is on a face or a plate, whole or not.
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
