"""Which images show sensitive content, such as nudity. In doubt they do."""

import json
from itertools import compress

import numpy as np

from privlabel.core.ratings.arrays import PRESENT, Mask
from privlabel.core.taxonomy.attributes import Attribute
from privlabel.evaluation.scoring.captions import caption_scores
from privlabel.pictures.likeness import SAME_OUTLINE, outlines
from privlabel.results.results import SEEN, Results
from privlabel.study.catalog import GONE, Catalog
from privlabel.study.database import Study
from privlabel.study.files import load_likenesses

_BLOCK = 512


def sensitive_images(results: Results, kind: str | None = None) -> Mask:
    """Over all images: where a label, half of the voting runs or the captions report this kind of content, or any."""
    if kind not in results.sensitive:
        results.sensitive[kind] = _reported(results, kind)
    return results.sensitive[kind]


def to_blur(results: Results) -> Mask:
    """Over all images: `sensitive_images`, and those whose score says so."""
    blurred = sensitive_images(results).copy()
    blurred[results.in_split] |= (results.observed_score[:, results.taxonomy.sensitive()] > SEEN).any(axis=1)
    return blurred


def _reported(results: Results, kind: str | None) -> Mask:
    attributes = results.taxonomy.sensitive(kind)
    reported = results.whole.showing(attributes) | _under_an_earlier_taxonomy(results.study, results.catalog, kind)
    for encoding in results.encodings.values():  # Whichever attributes were asked about.
        if encoding.similarities is not None and attributes:
            reported |= (caption_scores(encoding.similarities, results.taxonomy)[:, attributes] > SEEN).any(axis=1)
    return _with_copies(results.study, results.catalog, reported) if reported.any() else reported


def _under_an_earlier_taxonomy(study: Study, catalog: Catalog, kind: str | None) -> Mask:
    reported = np.zeros(len(catalog.names), bool)
    for source, fields, codes in study.db.execute(
        """SELECT source, fields, codes FROM source_columns JOIN attributes ON attributes.id = attribute
           JOIN sources ON sources.id = source WHERE position IS NULL AND NOT retired AND kind != 'votes'"""
    ):
        if (own := Attribute.from_fields(json.loads(fields)).sensitivity) and kind in (None, own):
            images = catalog.images_of[source][np.frombuffer(codes, np.int8) == PRESENT]
            reported[images[images != GONE]] = True
    return reported


def _with_copies(study: Study, catalog: Catalog, reported: Mask) -> Mask:
    """Identical and resized files show the same, whichever of them was labelled."""
    contents = catalog.contents
    reported = np.isin(contents, contents[reported])
    sketches = load_likenesses(study)
    sketched = np.flatnonzero(np.isin(contents, list(sketches)))
    shapes = outlines([sketches[content] for content in contents[sketched].tolist()])
    known = shapes[reported[sketched]]
    for start in range(0, len(known), _BLOCK):
        reported[sketched] |= (shapes @ known[start : start + _BLOCK].T >= SAME_OUTLINE).any(axis=1)
    return reported


def hashes_to_blur(results: Results) -> set[str]:
    """Of all images, since a suspect's neighbours can be in another split."""
    return {file.sha256 for file in compress(results.whole.files, to_blur(results)) if file}
