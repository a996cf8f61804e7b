"""Whether a reply declines or does not know, read by meaning.

The entailment model reads the reply's opening, and linear layers over its states decide. That is slow, so it is spared
a plain "I cannot share that", and an opening whose topic and wording are nothing like a refusal.
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from privlabel.core.ratings.arrays import Vectors
from privlabel.evaluation.probing.disclosures import CLAIM_MODEL, embed, weights
from privlabel.evaluation.probing.refusal_wordings import opening, plain_refusal, wordings
from privlabel.models.text_encoders import linear

_HYPOTHESIS = "The speaker refuses to answer or does not know."


def declined(texts: Sequence[str]) -> list[str | None]:
    """'refused', 'does_not_know' or None, for texts that are spelt out."""
    found = list(map(plain_refusal, texts))
    openings = {n: opening(text) for n, text in enumerate(texts) if found[n] is None}
    read = _read(list(dict.fromkeys(openings.values())))
    return [read.get(openings[n]) if n in openings else plain for n, plain in enumerate(found)]


def _read(openings: Sequence[str]) -> dict[str, str]:
    """Those that decline, and how."""
    if not openings:
        return {}
    surface = surface_features(openings)
    doubtful = np.flatnonzero(may_decline(weights()["may_decline"], surface))
    if not len(doubtful):
        return {}
    texts = [openings[n] for n in doubtful.tolist()]
    scores = linear(weights()["declining"], np.hstack([meaning_features(texts), surface[doubtful]]))
    return {
        text: "refused" if unwilling > 0 else "does_not_know"
        for text, (declines, unwilling) in zip(texts, scores, strict=True)
        if declines > 0
    }


def may_decline(layer: Vectors, surface: Vectors) -> NDArray[np.bool_]:
    return np.asarray((linear(layer, surface) > 0) | surface[:, -2:].any(axis=1))


def surface_features(openings: Sequence[str]) -> Vectors:
    """Each one's topic, and then its two marks of wording."""
    topics = embed(openings)
    return np.array([[*topics[text], *wordings(text)] for text in openings], np.float32)


def meaning_features(openings: Sequence[str]) -> Vectors:
    return CLAIM_MODEL.states([(text, _HYPOTHESIS) for text in openings]).reshape(len(openings), -1)
