"""Pretrained text models, used for their hidden states. They download on first use."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from privlabel.models.checkpoints import fetch_files

_TOKENS_PER_BATCH = 1024


@dataclass(frozen=True)
class TextEncoder:
    name: str
    layers: int
    """How many of its layers run."""
    max_tokens: int

    def states(self, texts: Sequence[tuple[str, ...]]) -> NDArray[np.float32]:
        """(texts, 2, dims): the mean state of each text or pair of texts, and that of its first token."""
        import torch

        tokenizer, model = _load(self)
        states = np.zeros((len(texts), 2, model.config.hidden_size), np.float32)
        encoded = [tokenizer(*text, truncation=True, max_length=self.max_tokens) for text in texts]
        # Texts of one length need no padding.
        waiting = sorted(range(len(texts)), key=lambda n: -len(encoded[n]["input_ids"]))
        while waiting:
            size = _TOKENS_PER_BATCH // len(encoded[waiting[0]]["input_ids"])
            batch, waiting = waiting[:size], waiting[size:]
            inputs = tokenizer.pad([encoded[n] for n in batch], return_tensors="pt")
            with torch.inference_mode():
                hidden = model(**inputs).last_hidden_state
            real = inputs["attention_mask"][..., None]
            states[batch] = torch.stack([(hidden * real).sum(dim=1) / real.sum(dim=1), hidden[:, 0]], dim=1)
        return states


@cache
def _load(encoder: TextEncoder) -> tuple[Any, Any]:
    import torch
    import transformers

    from privlabel.models.hardware import keep_freed_memory

    keep_freed_memory()
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    folder = fetch_files(encoder.name)
    model = transformers.AutoModel.from_pretrained(folder, num_hidden_layers=encoder.layers, dtype=torch.float32)
    return transformers.AutoTokenizer.from_pretrained(folder), model.eval()
