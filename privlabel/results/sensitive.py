"""Which images show sensitive content, such as nudity. In doubt they do."""

import json

import numpy as np

from privlabel.core.ratings.arrays import ABSENT, PRESENT, Mask
from privlabel.core.taxonomy.attributes import Attribute
from privlabel.evaluation.scoring.captions import caption_scores
from privlabel.evaluation.scoring.evidence import confident_votes
from privlabel.results.results import SEEN, Results
from privlabel.study.catalog import GONE, Catalog
from privlabel.study.copies import with_copies
from privlabel.study.database import Study


def reported(results: Results, kind: str | None = None) -> Mask:
    """Over all images: where a person, a confident rater, half of the raters or the captions report it, or any."""
    if kind not in results.sensitive:
        attributes = results.taxonomy.sensitive(kind)
        found = results.whole.showing(attributes) | results.marked[:, attributes].any(axis=1)
        confident = ~np.isnan(confident_votes(results.whole, attributes))
        found |= (confident & (results.whole.verified[:, attributes] != ABSENT)).any(axis=1)
        found |= _under_an_earlier_taxonomy(results.study, results.catalog, kind)
        for encoding in results.encodings.values():  # Whichever attributes were asked about.
            if encoding.similarities is not None and attributes:
                found |= (caption_scores(encoding.similarities, results.taxonomy)[:, attributes] > SEEN).any(axis=1)
        results.sensitive[kind] = found
    return results.sensitive[kind]


def with_nudity(results: Results) -> Mask:
    """Over all images, with the copies that are known."""
    contents = results.catalog.contents
    return np.isin(contents, list(with_copies(results.study, contents[reported(results, "nudity")].tolist())))


def to_blur(results: Results) -> Mask:
    """`results` is of the whole study."""
    return np.asarray(reported(results) | (results.findings[:, results.taxonomy.sensitive()] > SEEN).any(axis=1))


def _under_an_earlier_taxonomy(study: Study, catalog: Catalog, kind: str | None) -> Mask:
    found = np.zeros(len(catalog.names), bool)
    for source, fields, codes, answers, annotators in study.db.execute(
        """SELECT source, fields, codes, answers, annotators FROM source_columns
           JOIN attributes ON attributes.id = attribute JOIN sources ON sources.id = source
           WHERE position IS NULL AND NOT retired AND kind != 'votes'"""
    ):
        if (own := Attribute.from_fields(json.loads(fields)).sensitivities) and kind in (None, *own):
            keys = json.loads(annotators)[1] if answers else slice(None)
            images = catalog.images_of[source][keys][np.frombuffer(answers or codes, np.int8) == PRESENT]
            found[images[images != GONE]] = True
    return found
