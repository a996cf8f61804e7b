"""An image encoder. It sees each image once, whatever the attributes are then or later."""

import hashlib
from collections.abc import Generator, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import compress
from typing import Any

import numpy as np

from privlabel.core.errors import PrivlabelError
from privlabel.core.messages import progress
from privlabel.core.ratings.arrays import Vectors
from privlabel.core.system.files import cache_folder, replacing
from privlabel.core.system.parallel import WORKERS
from privlabel.core.taxonomy.taxonomy_tables import is_about_privacy, vispr_taxonomy
from privlabel.evaluation.dissent import class_sets
from privlabel.evaluation.raters.batch_rater import CPU_BATCH, BatchRater, Key, Worker
from privlabel.evaluation.raters.rater import readable, warn_of_nan
from privlabel.evaluation.scoring.captions import texts_to_embed
from privlabel.evaluation.scoring.none_of_these import FEWEST_IMAGES, OTHER, vocabulary
from privlabel.models.choosing import LocalEncoder
from privlabel.models.protocol import Encoder
from privlabel.study.embeddings import embedded_contents, load_caption_vectors, save_caption_vectors, save_embeddings
from privlabel.study.loading import load_ratings
from privlabel.study.stored_files import StoredFile

_GPU_BATCH = 64


@dataclass
class EncoderRater(BatchRater[LocalEncoder]):
    captions: Sequence[str]

    def finished(self) -> set[int]:
        return embedded_contents(self.study, self.run)

    def rate(self, files: Sequence[StoredFile]) -> Generator[int, None, None]:
        loaded = readable(self.study, files, self.model.resolution, WORKERS, remote=self.is_remote)
        for done, vectors in self._embed(loaded):
            self._note_versions()
            save_embeddings(self.study, self.run, zip([file.content for file in done], vectors, strict=True))
            for file in compress(done, np.isnan(vectors[:, 0, 0])):
                warn_of_nan(self.run, file)
            yield len(done)

    def complete(self) -> None:
        if not self.model.checkpoint.reads_text:
            return
        known = load_caption_vectors(self.study, self.run)
        built_in = texts_to_embed(vispr_taxonomy())
        if not known and set(built_in) <= set(self.captions):
            known = dict(zip(built_in, self._kept_or_new(built_in, "captions"), strict=True))
            save_caption_vectors(self.study, self.run, known.items())
        if new := [text for text in self.captions if text not in known]:
            with progress(self.run.name, len(new), "captions") as advance:
                for texts, vectors in self._embed((text, text) for text in new):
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
        """They take a minute, and are the same in every study, so the machine keeps them."""
        key = hashlib.sha256(repr((self.run.model, self.run.settings, texts)).encode()).hexdigest()[:32]
        path, parts = cache_folder() / "vocabulary" / f"{key}.npy", []
        with suppress(OSError, ValueError, EOFError):
            return np.asarray(np.load(path))
        with progress(f"{self.run.name}, once on this machine", len(texts), unit) as advance:
            for done, vectors in self._embed(((text, text) for text in texts), _GPU_BATCH):
                parts.append(vectors)
                advance(len(done))
        with suppress(PrivlabelError), replacing(path) as scratch, scratch.open("wb") as file:
            np.save(file, np.concatenate(parts))
        return np.concatenate(parts)

    def _embed(
        self, items: Iterator[tuple[Key, Any]], on_cpu: int = CPU_BATCH
    ) -> Iterable[tuple[Sequence[Key], Vectors]]:
        """Texts, or images."""
        return self._in_batches(_worker, items, on_cpu, _GPU_BATCH)


def _worker(encoder: Encoder) -> Worker:
    return lambda batch: encoder.embed_texts(batch) if isinstance(batch[0], str) else encoder.embed_images(batch)
