"""Names of people, found by a pretrained model that downloads on first use."""

from collections.abc import Sequence
from functools import cache
from typing import Any

from privlabel.models.checkpoints import fetch_files

MODEL = "dslim/bert-base-NER@d1a3e8f13f8c3566299d95fcfc9a8d2382a9affc"
_BATCH = 16
_MIN_SCORE = 0.6


@cache
def _pipeline() -> Any:
    import transformers

    return transformers.pipeline(
        "token-classification", str(fetch_files(MODEL)), aggregation_strategy="first", device="cpu"
    )


def naming_someone(sentences: Sequence[str]) -> set[str]:
    # Sentences of one length need no padding.
    ordered = sorted(set(sentences), key=len)
    found = _pipeline()(ordered, batch_size=_BATCH) if ordered else []
    return {
        sentence
        for sentence, spans in zip(ordered, found, strict=True)
        if any(span["entity_group"] == "PER" and span["score"] >= _MIN_SCORE for span in spans)
    }
