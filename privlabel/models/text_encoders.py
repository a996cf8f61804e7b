"""Pretrained text models, for their hidden states or for entailment. They download on first use."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from privlabel.core.ratings.arrays import Vectors
from privlabel.models.checkpoints import OWN_FILES, fetch_files

ENTAILMENT_MODEL = "MoritzLaurer/deberta-v3-base-zeroshot-v2.0@8e7e5af5983a0ddb1a5b45a38b129ab69e2258e8"
_TOKENS_PER_BATCH, _LONGEST_PAIR = 1024, 512


@dataclass(frozen=True)
class TextEncoder:
    name: str
    layers: int
    """How many of its layers run."""
    max_tokens: int
    mean_layer: int = -1
    """The layer whose states are averaged; the last by default."""

    def states(self, texts: Sequence[tuple[str, ...]]) -> NDArray[np.float32]:
        """(texts, 2, dims): the mean state of each text or pair of texts, and that of its first token."""
        import torch

        tokenizer, model = _load(self.name, "AutoModel", num_hidden_layers=self.layers)
        states = np.zeros((len(texts), 2, model.config.hidden_size), np.float32)
        for batch, inputs in _batches(tokenizer, texts, self.max_tokens):
            with torch.inference_mode():
                hidden = model(**inputs, output_hidden_states=True).hidden_states
            real = inputs["attention_mask"][..., None]
            mean = (hidden[self.mean_layer] * real).sum(dim=1) / real.sum(dim=1)
            states[batch] = torch.stack([mean, hidden[-1][:, 0]], dim=1)
        return states


def linear(layer: Vectors, vectors: Vectors) -> Vectors:
    """A fitted layer over states. Its bias comes last."""
    return np.asarray(vectors @ layer[..., :-1].T + layer[..., -1])


def entailment(pairs: Sequence[tuple[str, str]]) -> NDArray[np.float32]:
    """The log-odds that each premise entails its hypothesis."""
    import torch

    tokenizer, model = _load(ENTAILMENT_MODEL, "AutoModelForSequenceClassification")
    odds = np.zeros(len(pairs), np.float32)
    for batch, inputs in _batches(tokenizer, pairs, _LONGEST_PAIR):
        with torch.inference_mode():
            entailed, other = model(**inputs).logits.T
        odds[batch] = entailed - other
    return odds


def _batches(tokenizer: Any, texts: Sequence[tuple[str, ...]], max_tokens: int) -> Iterator[tuple[list[int], Any]]:
    """The positions of some texts, and their tensors."""
    encoded = [tokenizer(*text, truncation=True, max_length=max_tokens) for text in texts]
    # Texts of one length need no padding.
    waiting = sorted(range(len(texts)), key=lambda n: -len(encoded[n]["input_ids"]))
    while waiting:
        size = _TOKENS_PER_BATCH // len(encoded[waiting[0]]["input_ids"])
        batch, waiting = waiting[:size], waiting[size:]
        yield batch, tokenizer.pad([encoded[n] for n in batch], return_tensors="pt")


@cache
def _load(name: str, kind: str, **config: int) -> tuple[Any, Any]:
    import torch
    import transformers

    from privlabel.models.hardware import keep_freed_memory

    keep_freed_memory()
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    folder = fetch_files(name)
    model = getattr(transformers, kind).from_pretrained(folder, dtype=torch.float32, **OWN_FILES, **config)
    return transformers.AutoTokenizer.from_pretrained(folder), model.eval()
