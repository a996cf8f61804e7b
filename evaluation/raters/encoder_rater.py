"""An image encoder. It sees each image once, whatever the attributes are then or later."""

import hashlib
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import compress
from pathlib import Path

import numpy as np

from privlabel.core.errors import PrivlabelError
from privlabel.core.messages import progress
from privlabel.core.ratings.arrays import Vectors
from privlabel.core.system.files import cache_folder, replacing
from privlabel.core.system.parallel import batched
from privlabel.core.taxonomy.taxonomy_tables import is_about_privacy, vispr_taxonomy
from privlabel.evaluation.dissent import class_sets
from privlabel.evaluation.raters.batch_rater import CPU_BATCH, BatchRater, as_jobs
from privlabel.evaluation.raters.rater import Batch, Diet, Steps, warn_of_nan
from privlabel.evaluation.scoring.captions import texts_to_embed
from privlabel.evaluation.scoring.none_of_these import FEWEST_IMAGES, OTHER, vocabulary
from privlabel.models.checkpoints import Checkpoint
from privlabel.models.choosing import LocalEncoder
from privlabel.models.protocol import Encoder
from privlabel.models.residents import Worker
from privlabel.study.embeddings import embedded_contents, load_caption_vectors, save_caption_vectors, save_embeddings
from privlabel.study.loading import load_ratings

_GPU_BATCH, _MANY_TEXTS = 128, 64
_LIGHT_BYTES, _LIGHT_BATCH = 30e6, 64
"""Beside so small a model, calling it and committing its batch are most of the work."""


@dataclass
class EncoderRater(BatchRater[LocalEncoder]):
    captions: Sequence[str]

    def finished(self) -> set[int]:
        return embedded_contents(self.study, self.run)

    def diet(self, images: int) -> Diet:
        is_light = self.model.footprint.total() < _LIGHT_BYTES
        return Diet(self.model.sight(), self._batch_size(_LIGHT_BATCH if is_light else CPU_BATCH, _GPU_BATCH, images))

    def rate(self, batches: Iterator[Batch]) -> Steps:
        for done, vectors in self._map(_worker, as_jobs(batches)):
            with self.study.writing():
                self._note_versions()
                save_embeddings(self.study, self.run, zip([file.content for file in done], vectors, strict=True))
            for file in compress(done, np.isnan(vectors[:, 0, 0])):
                warn_of_nan(self.run, file)
            yield done

    def complete(self) -> None:
        if not self.model.checkpoint.reads_text:
            return
        known = load_caption_vectors(self.study, self.run)
        built_in = texts_to_embed(vispr_taxonomy())
        wanted = set(self.captions)
        if not known and (wanted.issuperset(built_in) or packaged_vectors(self.model.checkpoint, built_in).exists()):
            pairs = zip(built_in, self._kept_or_new(built_in, "captions"), strict=True)
            known = {text: vector for text, vector in pairs if text in wanted}
            save_caption_vectors(self.study, self.run, known.items())
        if new := [text for text in self.captions if text not in known]:
            with progress(self.run.name, len(new), "captions") as advance:
                for texts, vectors in self._embed(new, CPU_BATCH):
                    save_caption_vectors(self.study, self.run, zip(texts, vectors, strict=True))
                    advance(len(texts))
        if not any(text.startswith(OTHER) for text in known) and self._has_classes:
            things = vocabulary()
            vectors = self._kept_or_new(list(things.values()), "names of things")
            save_caption_vectors(self.study, self.run, zip(things, vectors, strict=True))

    @property
    def _has_classes(self) -> bool:
        """Or may get some, as labels can be imported later; and enough images to tell one that is none of them."""
        ratings = load_ratings(self.study, [])
        may_get_some = len(ratings.taxonomy) > 1 and not (ratings.labelled.any() or is_about_privacy(ratings.taxonomy))
        return len(ratings.images) >= FEWEST_IMAGES and (may_get_some or bool(class_sets(ratings)))

    def _kept_or_new(self, texts: Sequence[str], unit: str) -> Vectors:
        """They take minutes and are the same in every study, so the machine keeps those that the package lacks."""
        path = cache_folder() / "vocabulary" / _file_name(self.run.model, self.run.settings, texts)
        for kept in (packaged_vectors(self.model.checkpoint, texts), path):
            with suppress(OSError, ValueError, EOFError):
                return np.asarray(np.load(kept))
        by_text = dict[str, Vectors]()
        with progress(f"{self.run.name}, once on this machine", len(texts), unit) as advance:
            for done, vectors in self._embed(texts, _MANY_TEXTS):
                by_text |= zip(done, vectors, strict=True)  # A cluster's workers finish in any order.
                advance(len(done))
        in_order = np.stack([by_text[text] for text in texts])
        with suppress(PrivlabelError), replacing(path) as scratch, scratch.open("wb") as file:
            np.save(file, in_order)
        return in_order

    def _embed(self, texts: Sequence[str], on_cpu: int) -> Iterator[tuple[list[str], Vectors]]:
        batches = batched(texts, self._batch_size(on_cpu, _GPU_BATCH, len(texts)))
        return self._map(_worker, ((batch, batch) for batch in batches))


def packaged_vectors(checkpoint: Checkpoint, texts: Sequence[str]) -> Path:
    """A file that exists for the default encoder and the built-in texts. scripts/embed_captions.py writes it."""
    return Path(__file__).with_name("text_vectors") / _file_name(checkpoint.revision, texts)


def _file_name(*key: object) -> str:
    return f"{hashlib.sha256(repr(key).encode()).hexdigest()[:32]}.npy"


def _worker(encoder: Encoder) -> Worker:
    return lambda batch: encoder.embed_texts(batch) if isinstance(batch[0], str) else encoder.embed_images(batch)
