"""How well each image fits a text, or another image, by the stored embeddings."""

import threading
from contextlib import ExitStack
from pathlib import Path

import numpy as np

from privlabel.core.errors import PrivlabelError
from privlabel.core.ratings.arrays import Floats, Run, Vectors
from privlabel.core.ratings.run_settings import Embedded
from privlabel.models.checkpoints import find_checkpoint
from privlabel.models.choosing import LocalEncoder
from privlabel.models.protocol import Encoder
from privlabel.viewer.gallery import Gallery

_BLOCK = 8192
_NAME_MATCH = 2.0
"""Above any cosine."""


def like_image(gallery: Gallery, name: str) -> Floats:
    """(images,): the encoders' mean cosine; NaN where there is no embedding."""
    if name not in gallery.ratings.images:
        raise PrivlabelError("The study has no such image to compare with.")
    image = gallery.ratings.images.index(name)
    seen = [vectors for vectors in gallery.vectors.values() if not np.isnan(vectors[image, 0])]
    if not seen:
        raise PrivlabelError("No encoder has seen this image. Run `privlabel label --panel quick`.")
    return np.asarray(np.mean([_cosines(vectors, vectors[image]) for vectors in seen], axis=0))


class TextSearch:
    """It loads an encoder at the first search, and keeps it until `models` is closed."""

    def __init__(self, models: ExitStack) -> None:
        self._models, self._lock = models, threading.Lock()
        self._encoders: dict[int, Encoder] = {}

    def like_text(self, gallery: Gallery, text: str) -> Floats:
        """(images,). Those with the text in their name come first, and are all there is without an encoder."""
        likeness = np.full(len(gallery.usable), np.nan)
        with self._lock:
            for run, vectors in gallery.vectors.items():
                if run.name in gallery.captions:
                    likeness = _cosines(vectors, self._encoder(run).embed_texts([text])[0])
                    break
        return np.where([text.casefold() in name.casefold() for name in gallery.ratings.images], _NAME_MATCH, likeness)

    def _encoder(self, run: Run) -> Encoder:
        if run.id not in self._encoders:
            assert isinstance(run.settings, Embedded)
            engine = run.settings.engine
            name = run.model if Path(run.model).is_absolute() else f"{run.model}@{engine.revision}"
            if not (checkpoint := find_checkpoint(name)):
                raise PrivlabelError(f"A search needs {run.model}. `privlabel label --model {name}` downloads it.")
            encoder = LocalEncoder(checkpoint, "cpu", "float32", engine.resolution)
            self._encoders[run.id] = self._models.enter_context(encoder.open())
        return self._encoders[run.id]


def _cosines(vectors: Vectors, query: Vectors) -> Floats:
    blocks = (vectors[start : start + _BLOCK].astype(np.float32) for start in range(0, len(vectors), _BLOCK))
    return np.concatenate([block @ query.astype(np.float32) for block in blocks]).astype(np.float64)
