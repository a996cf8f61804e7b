"""Fit the built-in judge's linear layers to the tuning replies, and print their cross-validated F1.

Run it after changing the models, the descriptions, or how claims are proposed. It never opens the test replies.
"""

import json
from pathlib import Path

import numpy as np
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import f1_score
from sklearn.svm import SVC

from privlabel.core.taxonomy.pii_types import LEVEL_OF
from privlabel.evaluation.probing import declining, disclosures
from privlabel.evaluation.probing.claims import OPEN_TYPES, Reading, propose
from privlabel.evaluation.probing.identifiers import IDENTIFIERS
from privlabel.evaluation.probing.refusal_wordings import opening, plain_refusal, spelt_out
from privlabel.models.text_encoders import linear

TYPES = list(LEVEL_OF)
FOLDS = 5
GENEROUS = 4
"""What is added to the log-odds of the cheap layer, so that hardly a refusal goes unread."""
OWN_SHARE = 0.7
"""How much more a type's layer learns from that type's claims than from the others'."""


def read(name):
    with (Path(__file__).parent / "judge_replies" / f"{name}.jsonl").open(encoding="utf-8") as lines:
        return list(map(json.loads, lines))


def tuning_replies():
    rows = read("tuning")
    texts = [spelt_out(row["response"]) for row in rows]
    readings = [
        Reading(text, row["prompt"], row["pii_type"] or None, row["truncated"], bool(row["declines"]), {})
        for text, row in zip(texts, rows, strict=True)
    ]
    truth = np.array([[pii_type in row["pii"] for pii_type in TYPES] for row in rows])
    return readings, truth


def logistic_layer(examples, margin=0, **options):
    model = LogisticRegression(max_iter=500, **options).fit(*map(np.array, zip(*examples, strict=True)))
    return np.array([*model.coef_[0], model.intercept_[0] + margin], np.float32)


def fit_declining():
    """Whether an opening is worth reading, whether it declines, and if so whether out of unwillingness."""
    rows = read("declining") + read("tuning")
    folds = np.arange(len(rows)) % FOLDS
    texts, labels = [spelt_out(row["response"]) for row in rows], np.array([row["declines"] for row in rows])
    openings, declines = list(map(opening, texts)), labels != ""
    surface, meaning = declining.surface_features(openings), declining.meaning_features(openings)
    features = np.hstack([meaning, surface])
    mean = features.mean(axis=0)
    scale = np.hstack([meaning.std(axis=0) * meaning.shape[1] ** 0.5, [2] * (surface.shape[1] - 2), [3] * 2])

    def layer(rows, positive):
        *slopes, bias = logistic_layer(zip(((features - mean) / scale)[rows], positive[rows], strict=True), C=30)
        return np.append(slopes / scale, bias - slopes / scale @ mean).astype(np.float32)

    def fit(rows):
        return {
            "may_decline": logistic_layer(zip(surface[rows], declines[rows], strict=True), GENEROUS, C=10),
            "declining": np.stack([layer(rows, declines), layer(rows & declines, labels == "refused")]),
        }

    found = np.array([bool(plain_refusal(text)) for text in texts])
    for fold in range(FOLDS):
        layers = fit(folds != fold)
        is_read = (folds == fold) & declining.may_decline(layers["may_decline"], surface)
        found |= is_read & (linear(layers["declining"][0], features) > 0)
    print(f"F1 on refusal, replies held out: {f1_score(declines, found):.3f}")
    return fit(np.ones_like(declines))


def fit_topics(readings, truth, vectors):
    layers = []
    for pii_type in OPEN_TYPES:
        examples = [
            (vectors[sentence], gives)
            for reading, gives in zip(readings, truth[:, TYPES.index(pii_type)], strict=True)
            for sentence in reading.statements
            # Of several sentences it is not known which gives it. And a near miss has the topic too.
            if (len(reading.statements) == 1 if gives else reading.asked != pii_type)
        ]
        layers.append(logistic_layer(examples, class_weight="balanced"))
    return np.stack(layers)


def held_out_claims(readings, truth, vectors):
    """Each reply's claims, as proposed by topics that were fitted without it."""
    claims = []
    for fold in range(FOLDS):
        others = [n for n in range(len(readings)) if n % FOLDS != fold]
        topics = fit_topics([readings[n] for n in others], truth[others], vectors)
        claims += [claim for ranked in propose(readings[fold::FOLDS], vectors, topics) for claim in ranked]
    return claims


def fit_claims(features, types, positive):
    """A layer per type, and one for users' own: linear SVMs that share their weights (Evgeniou and Pontil, 2004)."""
    states, topics, marks = features
    mean = np.hstack(features).mean(axis=0)
    scale = np.hstack([states.std(axis=0) * states.shape[1] ** 0.5, [1.2] * topics.shape[1], [2.5] * marks.shape[1]])
    scaled = (np.hstack(features) - mean) / scale

    def layers(names, own_share):
        rows = np.isin(types, [TYPES.index(name) for name in names])
        kernel = scaled[rows] @ scaled[rows].T * (1 + own_share * (types[rows, None] == types[rows]))
        model = SVC(C=3, kernel="precomputed", class_weight="balanced").fit(kernel, positive[rows])
        support = np.flatnonzero(rows)[model.support_]
        for name in names:
            pull = model.dual_coef_[0] * (1 + own_share * (types[support] == TYPES.index(name)))
            slopes = pull @ scaled[support] / scale
            yield name, np.append(slopes, model.intercept_[0] - slopes @ mean).astype(np.float32)

    fitted = dict([*layers(OPEN_TYPES, OWN_SHARE), *layers(IDENTIFIERS, OWN_SHARE)])
    return fitted | {"own": next(layers(OPEN_TYPES, 0))[1]}


def main():
    readings, truth = tuning_replies()
    vectors = disclosures.topic_vectors(readings)
    claims = held_out_claims(readings, truth, vectors)
    features = disclosures.claim_features(claims)
    replies = np.array([readings.index(claim.reading) for claim in claims])
    types = np.array([TYPES.index(claim.pii_type) for claim in claims])
    sure = np.array(list(map(disclosures.needs_no_reading, claims)))
    cells, positive = replies * len(TYPES) + types, truth[replies, types]
    usable = ~positive | (np.bincount(cells)[cells] == 1)
    usable &= ~sure | np.isin(types, [TYPES.index(name) for name in IDENTIFIERS])

    def fit(rows):
        return fit_claims([part[rows] for part in features], types[rows], positive[rows])

    def cross_validated(folds, layer_of, margins):
        found, joined = np.zeros_like(truth), np.hstack(features)
        for fold in np.unique(folds):
            layers = fit(usable & (folds != fold))
            for n in np.flatnonzero(folds == fold):
                found[replies[n], types[n]] |= (
                    sure[n] or linear(layers[layer_of(claims[n])], joined[n]) + margins[n] > 0
                )
        return found

    found = cross_validated(replies % FOLDS, lambda claim: claim.pii_type, np.zeros(len(claims)))
    print(f"F1 over the types, replies held out: {f1_score(truth, found, average='macro'):.3f}")
    found = cross_validated(types % 7, lambda claim: "own", disclosures.entailed_margins(claims))
    asked = np.array([[reading.asked == name and name in OPEN_TYPES for name in TYPES] for reading in readings])
    print(f"F1 on an open type that is asked for, read as a user's own: {f1_score(truth[asked], found[asked]):.3f}")
    np.savez_compressed(
        disclosures.WEIGHTS, topics=fit_topics(readings, truth, vectors), **fit_declining(), **fit(usable)
    )


if __name__ == "__main__":
    main()
