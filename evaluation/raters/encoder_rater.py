"""An image encoder. It sees each image once, whatever the attributes are then or later."""

import hashlib
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from functools import cache
from itertools import compress, islice
from typing import Any, TypeVar

import numpy as np

from privlabel.core.errors import PrivlabelError
from privlabel.core.messages import progress
from privlabel.core.ratings.arrays import Run, Vectors
from privlabel.core.system.files import cache_folder, replacing
from privlabel.core.system.parallel import WORKERS
from privlabel.core.taxonomy.taxonomy_tables import is_about_privacy
from privlabel.evaluation.dissent import class_sets
from privlabel.evaluation.raters.rater import readable, warn_of_nan
from privlabel.evaluation.scoring.none_of_these import FEWEST_IMAGES, OTHER, vocabulary
from privlabel.models.choosing import LocalEncoder
from privlabel.models.cluster import Cluster, map_on_cluster
from privlabel.models.protocol import Encoder
from privlabel.models.provenance import model_versions
from privlabel.study.database import Study
from privlabel.study.embeddings import embedded_contents, load_caption_vectors, save_caption_vectors, save_embeddings
from privlabel.study.loading import load_ratings
from privlabel.study.runs import note_provenance
from privlabel.study.stored_files import StoredFile

Key = TypeVar("Key")
_Embed = Callable[[Sequence[Any]], Vectors]
"""Of texts, or of images."""
# A CPU's cores are full with few images, and its caches hold few.
_CPU_BATCH, _GPU_BATCH = 8, 64


@dataclass
class EncoderRater:
    study: Study
    run: Run
    model: LocalEncoder
    cluster: Cluster | None
    captions: Sequence[str]
    _loaded: Callable[[], _Embed] = field(init=False)

    @property
    def place(self) -> str:
        return f"on {self.cluster.workers} Ray workers" if self.cluster else self.model.place

    @property
    def is_remote(self) -> bool:
        return self.cluster is not None

    def finished(self) -> set[int]:
        return embedded_contents(self.study, self.run)

    @contextmanager
    def kept_loaded(self) -> Iterator[None]:
        """`rate` and `complete` work within this. The model is loaded when one first needs it."""
        with ExitStack() as stack:
            self._loaded = cache(lambda: _worker(stack.enter_context(self.model.open())))
            yield

    def rate(self, files: Sequence[StoredFile]) -> Generator[int, None, None]:
        loaded = readable(self.study, files, self.model.resolution, WORKERS, remote=self.is_remote)
        for done, vectors in self._embed(loaded):
            note_provenance(self.study, self.run, self.cluster.versions if self.cluster else [model_versions()])
            save_embeddings(self.study, self.run, zip([file.content for file in done], vectors, strict=True))
            for file in compress(done, np.isnan(vectors[:, 0, 0])):
                warn_of_nan(self.run, file)
            yield len(done)

    def complete(self) -> None:
        if not self.model.checkpoint.reads_text:
            return
        known = load_caption_vectors(self.study, self.run)
        if new := [text for text in self.captions if text not in known]:
            with progress(self.run.name, len(new), "captions") as advance:
                for texts, vectors in self._embed((text, text) for text in new):
                    save_caption_vectors(self.study, self.run, zip(texts, vectors, strict=True))
                    advance(len(texts))
        if not any(text.startswith(OTHER) for text in known) and self._has_classes:
            things = vocabulary()
            vectors = self._kept_or_new(list(things.values()))
            save_caption_vectors(self.study, self.run, zip(things, vectors, strict=True))

    @property
    def _has_classes(self) -> bool:
        """Or may get some, as labels can be imported later; and enough images to tell one that is none of them."""
        ratings = load_ratings(self.study, [])
        may_get_some = len(ratings.taxonomy) > 1 and not (ratings.labelled.any() or is_about_privacy(ratings.taxonomy))
        return len(ratings.images) >= FEWEST_IMAGES and (may_get_some or bool(class_sets(ratings)))

    def _kept_or_new(self, texts: Sequence[str]) -> Vectors:
        """They take a minute, and are the same in every study, so the machine keeps them."""
        key = hashlib.sha256(repr((self.run.model, self.run.settings, texts)).encode()).hexdigest()[:32]
        path, parts = cache_folder() / "vocabulary" / f"{key}.npy", []
        with suppress(OSError, ValueError, EOFError):
            return np.asarray(np.load(path))
        with progress(f"{self.run.name}, once on this machine", len(texts), "names of things") as advance:
            for done, vectors in self._embed(((text, text) for text in texts), _GPU_BATCH):
                parts.append(vectors)
                advance(len(done))
        with suppress(PrivlabelError), replacing(path) as scratch, scratch.open("wb") as file:
            np.save(file, np.concatenate(parts))
        return np.concatenate(parts)

    def _embed(
        self, items: Iterator[tuple[Key, Any]], size_on_cpu: int = _CPU_BATCH
    ) -> Iterable[tuple[Sequence[Key], Vectors]]:
        on_gpu = self.cluster.has_gpus if self.cluster else self.model.device != "cpu"

        def batches() -> Iterator[tuple[Sequence[Key], Sequence[Any]]]:
            while batch := list(islice(items, _GPU_BATCH if on_gpu else size_on_cpu)):
                yield [key for key, _ in batch], [item for _, item in batch]

        if self.cluster:
            return map_on_cluster(self.cluster, self.model, _worker, batches())
        return ((keys, self._loaded()(batch)) for keys, batch in batches())


def _worker(encoder: Encoder) -> _Embed:
    return lambda batch: encoder.embed_texts(batch) if isinstance(batch[0], str) else encoder.embed_images(batch)
