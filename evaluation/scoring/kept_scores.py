"""A study's scores, and each step on the way to them, kept beside it. A new verdict then repeats only the last."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import compress

import numpy as np

from privlabel.core.ratings.arrays import ImageFile, Positions, Ratings, is_decided
from privlabel.evaluation.scoring.box_evidence import Detection, LookAlikes
from privlabel.evaluation.scoring.cell_scores import CellScores, numbered, score_evidence
from privlabel.evaluation.scoring.class_signs import Singles, by_boxes, by_captions, by_votes
from privlabel.evaluation.scoring.evidence import Encoding, Evidence, EvidenceSource, Sighting, gather_evidence
from privlabel.evaluation.scoring.many_classes import ClassScores, Embedded, score_classes
from privlabel.evaluation.scoring.neighbours import copy_groups, look_alikes
from privlabel.evaluation.scoring.ridge import Features, has_vector, ridge_features
from privlabel.evaluation.scoring.shortlists import Shortlists, shortlists_of
from privlabel.evaluation.scoring.stored_sources import code_digest, kept_if_large
from privlabel.study.database import Study
from privlabel.study.kept_arrays import digest, kept


def kept_cell_scores(
    study: Study, ratings: Ratings, sources: Sequence[EvidenceSource], contents: Positions
) -> CellScores:
    """`score_cells`, unless the same code has just had the same input. `contents` is equal for identical files."""
    encodings = [source for source in sources if isinstance(source, Encoding)]
    learns_from_pixels = encodings and is_decided(ratings.corrected).any()
    copies = numbered(kept_copies(study, ratings.files, encodings, contents) if learns_from_pixels else contents)
    settings = repr([ratings.taxonomy, [run.settings for run in ratings.runs]])
    before_labels = digest(code_digest(), settings, ratings.answers, ratings.p_present, sources, copies)

    def fit() -> CellScores:
        features = kept_features(study, encodings) if encodings else None
        places = [source for source in sources if isinstance(source, LookAlikes)]

        def gather() -> Evidence:
            return replace(gather_evidence(ratings, sources, copies, features), features=None, look_alikes=[])

        evidence = kept_if_large(study, len(copies), "evidence", lambda: before_labels, gather, Evidence, Sighting)
        return score_evidence(ratings, replace(evidence, features=features, look_alikes=places))

    labels = ratings.images, ratings.labels, ratings.verified, ratings.annotations, repr(ratings.class_sets)
    return kept(study, "scores", digest(before_labels, labels), fit, [CellScores])


def kept_class_scores(
    study: Study,
    ratings: Ratings,
    members: list[int],
    encoders: Sequence[tuple[Encoding, Singles | None]],
    detections: Sequence[Detection],
    contents: Positions,
) -> ClassScores:
    """`score_classes`, kept likewise. Each encoder comes with its `caption_directions`."""
    encodings = [encoding for encoding, _ in encoders]
    copies = numbered(kept_copies(study, ratings.files, encodings, contents) if encodings else contents)

    def fit() -> ClassScores:
        signs = [*by_votes(ratings, members), *(by_boxes(detection, members) for detection in detections)]
        for encoding, directions in encoders:
            if directions is not None:
                signs.append(by_captions(encoding, directions, members, len(ratings.taxonomy)))
        embedded = None
        if encodings:
            encoded = np.logical_or.reduce([has_vector(encoding.vectors) for encoding in encodings])
            embedded = Embedded(kept_features(study, encodings), encoded)
        return score_classes(ratings, members, signs, embedded, copies)

    evidence = ratings.answers, ratings.p_present, encoders, detections, copies
    labels = ratings.images, ratings.label_grid, ratings.verified_grid, ratings.annotations, members
    return kept(study, "class-scores", digest(code_digest(), evidence, labels), fit, [ClassScores])


def kept_features(study: Study, encodings: Sequence[Encoding]) -> Features:
    vectors = [encoding.vectors for encoding in encodings]
    return kept_if_large(study, len(vectors[0]), "features", lambda: vectors, lambda: ridge_features(vectors))


def kept_shortlists(study: Study, encodings: Sequence[Encoding], contents: Positions) -> Shortlists | None:
    vectors = [encoding.vectors for encoding in encodings]

    def search() -> Shortlists | None:
        return shortlists_of(vectors, contents) if vectors else None

    return kept_if_large(study, len(contents), "shortlists", lambda: (vectors, contents), search, Shortlists)


def kept_copies(
    study: Study, files: Sequence[ImageFile | None], encodings: Sequence[Encoding], contents: Positions
) -> Positions:
    """(images,): equal for copies. The embeddings say which images are worth comparing, and their pixels which are."""
    vectors = [encoding.vectors for encoding in encodings]

    def compare() -> Positions:
        alike = look_alikes(vectors, contents, kept_shortlists(study, encodings, contents))
        if not (candidates := list(filter(None, compress(files, alike)))):
            return numbered(contents)
        from privlabel.pictures.copy_groups import likely_copies  # It takes a second to import.

        positions = {file.sha256: position for position, file in enumerate(files) if file}
        return copy_groups(contents, [(positions[one], positions[other]) for one, other in likely_copies(candidates)])

    return kept(study, "copies", digest(code_digest(), vectors, contents), compare)
