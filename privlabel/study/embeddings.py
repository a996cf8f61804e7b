"""What encoders make of images and captions, stored once for each content and each text."""

from collections.abc import Iterable, Iterator

import numpy as np

from privlabel.core.messages import progress
from privlabel.core.ratings.arrays import Run, Vectors
from privlabel.study.database import Study
from privlabel.study.frozen import load_frozen

_STORED = "<f2"
_ROWS_AT_ONCE = 256


def embedded_contents(study: Study, run: Run) -> set[int]:
    if study.is_shared:
        return set(load_frozen(study, f"run {run.id}/embedded")[""].tolist())
    return {content for (content,) in study.db.execute("SELECT content FROM embeddings WHERE run = ?", (run.id,))}


def failed_contents(study: Study, run: Run) -> set[int]:
    """Those on which the encoder computed NaN. That is stored, so that they are not tried on every resume."""
    if study.is_shared and run.is_encoder:
        return set(load_frozen(study, f"run {run.id}/failed")[""].tolist())
    rows = study.db.execute("SELECT content, substr(vectors, 1, 2) FROM embeddings WHERE run = ?", (run.id,))
    return {content for content, first in rows if np.isnan(np.frombuffer(first, _STORED)[0])}


def save_embeddings(study: Study, run: Run, embeddings: Iterable[tuple[int, Vectors]]) -> None:
    """Each content's (views, dims)."""
    with study.writing():
        study.db.executemany(
            "INSERT OR REPLACE INTO embeddings VALUES (?, ?, ?, ?)",
            [(run.id, content, len(views), views.astype(_STORED).tobytes()) for content, views in embeddings],
        )


def load_embeddings(study: Study, run: Run) -> Iterator[tuple[list[int], Vectors]]:
    """In blocks, as all views of all images need not fit in memory: the contents, and (contents, views, dims)."""
    rows = study.db.execute("SELECT content, views, vectors FROM embeddings WHERE run = ?", (run.id,))
    with progress(f"Reading {run.name}", int(embeddings_state(study, run)[0]), "images") as advance:
        while block := rows.fetchmany(_ROWS_AT_ONCE):
            contents, views, blobs = zip(*block, strict=True)
            yield list(contents), np.frombuffer(b"".join(blobs), _STORED).reshape(len(block), views[0], -1)
            advance(len(block))


def embeddings_state(study: Study, run: Run) -> tuple[float, ...]:
    """Changes with the run's embeddings, and takes no reading of them."""
    query = "SELECT count(*), total(rowid), total(content) FROM embeddings WHERE run = ?"
    return tuple(study.db.execute(query, (run.id,)).fetchone())


def share_embeddings(study: Study, origin: int, target: int) -> None:
    """Give a content the embeddings of another with the same pixels."""
    study.db.execute(
        """INSERT OR IGNORE INTO embeddings SELECT run, ?, views, vectors FROM embeddings
           WHERE run IN (SELECT id FROM runs) AND content = ?""",
        (target, origin),
    )


def save_caption_vectors(study: Study, run: Run, vectors: Iterable[tuple[str, Vectors]]) -> None:
    with study.writing():
        study.db.executemany(
            "INSERT OR REPLACE INTO caption_vectors VALUES (?, ?, ?)",
            [(run.id, caption, vector.astype(_STORED).tobytes()) for caption, vector in vectors],
        )


def load_caption_vectors(study: Study, run: Run) -> dict[str, Vectors]:
    rows = study.db.execute("SELECT caption, vector FROM caption_vectors WHERE run = ?", (run.id,))
    return {caption: np.frombuffer(vector, _STORED) for caption, vector in rows}
