"""What a study's encoders and detectors have stored, as evidence. In a large study each is read once, and then kept."""

from collections.abc import Callable, Sequence
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd

from privlabel.core import boxes
from privlabel.core.boxes import Origin
from privlabel.core.ratings.arrays import Run
from privlabel.core.taxonomy import one_class
from privlabel.core.taxonomy.attributes import Taxonomy
from privlabel.evaluation.scoring.box_evidence import Detection, LookAlikes, detection_of, look_alikes_of
from privlabel.evaluation.scoring.captions import caption_directions
from privlabel.evaluation.scoring.evidence import Encoding, OtherThings
from privlabel.evaluation.scoring.levels import LEVELS_FILE, is_measured
from privlabel.evaluation.scoring.none_of_these import other_things
from privlabel.evaluation.scoring.ridge import has_vector
from privlabel.study.catalog import Catalog
from privlabel.study.database import Study
from privlabel.study.embeddings import embeddings_state, load_caption_vectors, load_embeddings
from privlabel.study.kept_arrays import Value, digest, kept
from privlabel.study.stored_regions import load_found, load_regions, question_texts, regions_state
from privlabel.study.votes import load_questions

_KEPT_FROM_IMAGES = 4096


@cache
def code_digest() -> str:
    """Of all that computes evidence and scores, so that nothing kept outlives a change to it."""
    here = Path(__file__).parent
    files = [*sorted(here.glob("*.py")), here.parent / "dissent.py", one_class.__file__, boxes.__file__, LEVELS_FILE]
    return digest([np.fromfile(str(file), np.uint8) for file in files])


def kept_if_large(
    study: Study, images: int, name: str, inputs: Callable[[], object], make: Callable[[], Value], *kinds: type
) -> Value:
    return make() if images < _KEPT_FROM_IMAGES else kept(study, name, digest(code_digest(), inputs()), make, kinds)


def _identity(study: Study, catalog: Catalog, run: Run) -> object:
    """Of what has looked, and at what. Ids alone repeat where the study's file was deleted, or restored from a copy."""
    return study.token, run.model, repr(run.settings), catalog.usable_contents, catalog.contents_digest


def load_encoding(
    study: Study, catalog: Catalog, run: Run, taxonomy: Taxonomy, *, with_similarities: bool = True
) -> Encoding | None:
    """None if it has seen no image yet."""
    contents, texts = catalog.usable_contents, load_caption_vectors(study, run)
    directions = caption_directions(taxonomy, texts)

    def read() -> Encoding | None:
        vectors = similarities = None
        by_content = np.argsort(contents, kind="stable")
        in_order = contents[by_content]
        for block_contents, block in load_embeddings(study, run):
            if vectors is None:
                vectors = np.full((len(contents), block.shape[2]), np.nan, np.float16)
                if directions is not None and with_similarities:
                    similarities = np.full((len(contents), block.shape[1], len(directions)), np.nan, np.float16)
            # Identical files share a row of the block.
            starts, ends = (np.searchsorted(in_order, block_contents, side) for side in ("left", "right"))
            rows = np.arange(len(block)).repeat(ends - starts)
            images = by_content[starts[rows] + np.arange(len(rows)) - np.searchsorted(rows, rows)]
            vectors[images] = block[rows, 0]
            if similarities is not None and directions is not None:
                views = block.astype(np.float32).reshape(-1, block.shape[2])
                similarities[images] = (views @ directions.T).reshape(len(block), *similarities.shape[1:])[rows]
        if vectors is None or not has_vector(vectors).any():
            return None
        things = None if directions is None else other_things(vectors, taxonomy, texts)
        return Encoding(vectors, similarities, things, is_measured(run))

    def inputs() -> object:
        return _identity(study, catalog, run), embeddings_state(study, run), texts, directions, repr(taxonomy)

    name = f"{'encoding' if with_similarities else 'vectors'}-{run.id}"
    return kept_if_large(study, len(contents), name, inputs, read, Encoding, OtherThings)


def load_detection(study: Study, catalog: Catalog, run: Run, taxonomy: Taxonomy) -> Detection | None:
    """None if it has looked at no image yet."""
    images = len(catalog.names)

    def read() -> Detection | None:
        if (found := load_found(study, catalog, run)).empty:
            return None
        return detection_of(found, question_texts(study), taxonomy, images, is_measured=is_measured(run))

    def inputs() -> object:
        return _identity(study, catalog, run), regions_state(study, run), repr(taxonomy)

    return kept_if_large(study, images, f"detection-{run.id}", inputs, read, Detection)


def load_look_alikes(study: Study, catalog: Catalog, runs: Sequence[Run]) -> LookAlikes:
    """Among the boxes of detectors and of imports."""
    detectors = [run for run in runs if run.is_detector]

    def boxes_of(chosen: Sequence[Run]) -> pd.DataFrame:
        regions = load_regions(study, catalog, chosen)
        return regions[regions["source"] != Origin.PERSON]

    def inputs() -> object:
        found = [
            (_identity(study, catalog, run), regions_state(study, run), load_questions(study, run)) for run in detectors
        ]
        imported = boxes_of([run for run in runs if run.imported]).drop(columns="source")
        return found, catalog.usable_contents, imported.to_numpy(np.float64)

    def read() -> LookAlikes:
        return look_alikes_of(boxes_of([run for run in runs if run.is_detector or run.imported]))

    return kept_if_large(study, len(catalog.names), "look-alikes", inputs, read, LookAlikes)
