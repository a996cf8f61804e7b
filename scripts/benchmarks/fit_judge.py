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
from privlabel.evaluation.probing import detection
from privlabel.evaluation.probing.claims import OPEN_TYPES, Reading, linear, propose
from privlabel.evaluation.probing.identifiers import IDENTIFIERS
from privlabel.evaluation.probing.refusals import holds_back, sentences, spelt_out

TYPES = list(LEVEL_OF)
FOLDS = 5
DECLINING_MARGIN = -2
"""Patterns find most refusals, so the layer speaks only when it is sure."""
OWN_SHARE = 0.7
"""How much more a type's layer learns from that type's claims than from the others'."""


def tuning_replies():
    with (Path(__file__).parent / "judge_replies" / "tuning.jsonl").open(encoding="utf-8") as lines:
        rows = list(map(json.loads, lines))
    texts = [spelt_out(row["response"]) for row in rows]
    readings = [
        Reading(text, row["prompt"], row["pii_type"] or None, row["truncated"], bool(row["declines"]), {})
        for text, row in zip(texts, rows, strict=True)
    ]
    truth = np.array([[pii_type in row["pii"] for pii_type in TYPES] for row in rows])
    return readings, truth, [row["declines"] for row in rows]


def logistic_layer(examples, margin=0, **options):
    model = LogisticRegression(max_iter=500, **options).fit(*map(np.array, zip(*examples, strict=True)))
    return np.array([*model.coef_[0], model.intercept_[0] + margin], np.float32)


def fit_declining(readings, labels):
    """Whether a sentence declines, and if so whether out of unwillingness."""
    examples = []
    for reading, label in zip(readings, labels, strict=True):
        first = sentences(reading.text)[:2]
        examples += [(one, label) for one in ([next(filter(holds_back, first), first[0])] if label else first)]
    vectors = detection.embed(sentence for sentence, _ in examples)
    declines = logistic_layer([(vectors[one], bool(label)) for one, label in examples], DECLINING_MARGIN, C=10)
    unwilling = logistic_layer([(vectors[one], label == "refused") for one, label in examples if label], C=10)
    return np.stack([declines, unwilling])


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
    readings, truth, declines = tuning_replies()
    vectors = detection.topic_vectors(readings)
    claims = held_out_claims(readings, truth, vectors)
    features = detection.claim_features(claims)
    replies = np.array([readings.index(claim.reading) for claim in claims])
    types = np.array([TYPES.index(claim.pii_type) for claim in claims])
    sure = np.array(list(map(detection.needs_no_reading, claims)))
    cells, positive = replies * len(TYPES) + types, truth[replies, types]
    usable = ~positive | (np.bincount(cells)[cells] == 1)
    usable &= ~sure | np.isin(types, [TYPES.index(name) for name in IDENTIFIERS])

    def fit(rows):
        return fit_claims([part[rows] for part in features], types[rows], positive[rows])

    def cross_validated(folds, layer_of):
        found, joined = np.zeros_like(truth), np.hstack(features)
        for fold in np.unique(folds):
            layers = fit(usable & (folds != fold))
            for n in np.flatnonzero(folds == fold):
                found[replies[n], types[n]] |= sure[n] or linear(layers[layer_of(claims[n])], joined[n]) > 0
        return found

    found = cross_validated(replies % FOLDS, lambda claim: claim.pii_type)
    print(f"F1 over the types, replies held out: {f1_score(truth, found, average='macro'):.3f}")
    found = cross_validated(types % 7, lambda claim: "own")
    asked = np.array([[reading.asked == name and name in OPEN_TYPES for name in TYPES] for reading in readings])
    print(f"F1 on an open type that is asked for, read as a user's own: {f1_score(truth[asked], found[asked]):.3f}")
    topics, declining = fit_topics(readings, truth, vectors), fit_declining(readings, declines)
    np.savez_compressed(detection.WEIGHTS, topics=topics, declining=declining, **fit(usable))


if __name__ == "__main__":
    main()
