"""Names of people and places, found by a pretrained model that downloads on first use."""

from collections.abc import Sequence
from functools import cache
from typing import Any

from privlabel.core.messages import progress
from privlabel.models.checkpoints import fetch_files

MODEL = "dslim/bert-base-NER"
_BATCH = 32
_MIN_SCORE = 0.6

Entities = list[tuple[str, str]]
"""'PER' or 'LOC', and the text."""


@cache
def _pipeline() -> Any:
    import transformers

    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    return transformers.pipeline(
        "token-classification", str(fetch_files(MODEL)), aggregation_strategy="first", device="cpu"
    )


def find_entities(clauses: Sequence[str]) -> dict[str, Entities]:
    # Clauses of one length need no padding.
    ordered = sorted(set(clauses), key=len)
    found: dict[str, Entities] = {}
    with progress("Finding names", len(ordered), "clauses") as advance:
        for start in range(0, len(ordered), _BATCH):
            batch = ordered[start : start + _BATCH]
            for clause, spans in zip(batch, _pipeline()(batch, batch_size=_BATCH), strict=True):
                found[clause] = [
                    (s["entity_group"], clause[s["start"] : s["end"]]) for s in spans if s["score"] >= _MIN_SCORE
                ]
            advance(len(batch))
    return found
