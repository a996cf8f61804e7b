"""From an encoder's stored vectors to the arrays that scoring takes."""

import numpy as np

from privlabel.core.ratings.arrays import Run
from privlabel.core.taxonomy.attributes import Taxonomy
from privlabel.evaluation.scoring.captions import caption_directions
from privlabel.evaluation.scoring.evidence import Encoding
from privlabel.evaluation.scoring.probes import has_vector
from privlabel.evaluation.scoring.vocabulary import other_things
from privlabel.study.catalog import Catalog
from privlabel.study.database import Study
from privlabel.study.embeddings import load_caption_vectors, load_embeddings


def load_encoding(study: Study, catalog: Catalog, taxonomy: Taxonomy, run: Run) -> Encoding | None:
    """None if it has seen no image yet."""
    contents = np.array([file.content if file and file.image else 0 for file in catalog.files], np.intp)
    texts = load_caption_vectors(study, run)
    directions = caption_directions(taxonomy, texts)
    vectors = similarities = None
    for block_contents, block in load_embeddings(study, run):
        if vectors is None:
            vectors = np.full((len(contents), block.shape[2]), np.nan, np.float16)
            if directions is not None:
                similarities = np.full((len(contents), block.shape[1], len(directions)), np.nan, np.float16)
        # Identical files share a row of the block.
        order = np.argsort(block_contents)
        images = np.flatnonzero(np.isin(contents, block_contents))
        rows = order[np.searchsorted(block_contents, contents[images], sorter=order)]
        vectors[images] = block[rows, 0]
        if similarities is not None and directions is not None:
            views = block[rows].astype(np.float32).reshape(-1, block.shape[2])
            similarities[images] = (views @ directions.T).reshape(len(rows), *similarities.shape[1:])
    if vectors is None or not has_vector(vectors).any():
        return None
    return Encoding(vectors, similarities, None if directions is None else other_things(vectors, taxonomy, texts))
