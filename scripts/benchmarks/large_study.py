"""Large studies, made quickly: what encoders and a detector would have stored, without running them."""

import hashlib
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from privlabel.core.boxes import Box
from privlabel.core.ratings.run_settings import Detected, Embedded, Engine
from privlabel.core.taxonomy.attributes import FACES, PLATES
from privlabel.evaluation.scoring.captions import caption_directions, captions_of, texts_to_embed, unit_length
from privlabel.evaluation.scoring.phrases import cue_questions, detector_questions
from privlabel.models.panels import DETECTOR, ENCODERS, short_name
from privlabel.study.embeddings import save_caption_vectors, save_embeddings
from privlabel.study.opening import open_study
from privlabel.study.runs import add_run, join_panel
from privlabel.study.stored_covers import Cover, Covering, save_covering, set_redacted_for
from privlabel.study.stored_taxonomy import load_taxonomy
from privlabel.study.votes import question_id, set_questions

_BLOCK = 2048
_FACTORS, _SUBJECTS, _IMAGES_PER_SCENE = 256, 60, 50
_SHARE_OF_COPIES = 0.01


@contextmanager
def _filling(folder):
    """Without a journal, which would write everything twice."""
    with open_study(folder, create=True) as study:
        study.db.execute("PRAGMA journal_mode = OFF")
        with study.writing():
            yield study
        study.db.execute("PRAGMA journal_mode = WAL")


def add_files(folder, names):
    """As `import images` would, for files that are not there. The ranking reads only those that look alike."""
    with _filling(folder) as study:
        root = str(Path(folder).resolve().with_name("images"))
        place = study.db.execute("INSERT INTO folders (path, from_study) VALUES (?, '../images')", (root,)).lastrowid
        hashes = ((n, hashlib.sha256(name.encode()).hexdigest(), n) for n, name in enumerate(names, 1))
        study.db.executemany("INSERT INTO contents (id, sha256, picture) VALUES (?, ?, ?)", hashes)
        files = ((n, place, name, "1 1", n, None, n) for n, name in enumerate(names, 1))
        study.db.executemany("INSERT INTO files VALUES (?, ?, ?, ?, ?, ?, ?)", files)


def _contents(study):
    return [content for (content,) in study.db.execute("SELECT content FROM files ORDER BY path")]


class Looks:
    """Embeddings in clusters: subjects, scenes of very unequal size within them, and some near copies.

    The spectrum falls off as a real encoder's does. Two images have a cosine of about 0.4, and neighbours of 0.75.
    """

    def __init__(self, images, dimensions, leanings, seed):
        """`leanings` is (attributes, dimensions): where showing each moves an image."""
        shared, self._random = np.random.default_rng(0), np.random.default_rng(seed)
        scenes = max(_SUBJECTS, images // _IMAGES_PER_SCENE)
        sizes = shared.lognormal(size=scenes)
        self._scene = shared.choice(scenes, images, p=sizes / sizes.sum())
        self._is_copy = shared.random(images) < _SHARE_OF_COPIES
        self._axes = (
            unit_length(self._normal(_FACTORS, dimensions)) / np.sqrt(np.arange(8, _FACTORS + 8, dtype="f4"))[:, None]
        )
        subjects = self._varied(_SUBJECTS)[shared.integers(_SUBJECTS, size=scenes)]
        self._scenes = 0.6 * unit_length(self._normal(dimensions)) + 0.4 * subjects + 0.4 * self._varied(scenes)
        self._leanings, self._grain = leanings, unit_length(self._normal(4 * _BLOCK, dimensions))

    def _normal(self, *shape):
        return self._random.standard_normal(shape, np.float32)

    def _varied(self, count):
        return unit_length(self._normal(count, _FACTORS) @ self._axes)

    def _noise(self, count):
        return self._grain[self._random.integers(len(self._grain), size=count)]

    def of(self, rows, shown, views=1):
        """(images, views, dimensions) for a slice of the images, which show (images, attributes)."""
        count = shown.shape[0]
        whole = self._scenes[self._scene[rows]] + 0.5 * self._varied(count)
        copies = np.flatnonzero(self._is_copy[rows][1:]) + 1
        whole[copies] = whole[copies - 1]
        whole = unit_length(whole + shown @ self._leanings + 0.2 * self._noise(count))
        part = unit_length(whole + 0.3 * self._noise(count)) if views > 1 else whole
        return np.stack([whole, part], axis=1).astype(np.float16).take([0] + [1] * (views - 1), axis=1)


def add_encoders(folder, shown, views=10):
    """Both default ones, after the labels. `shown` is the truth, dense or sparse: (files by path, attributes)."""
    random = np.random.default_rng(0)
    with _filling(folder) as study:
        contents, taxonomy = _contents(study), load_taxonomy(study)
        for seed, (model, dimensions, own_views) in enumerate(zip(ENCODERS, (768, 384), (views, 1), strict=True), 1):
            run = add_run(study, model, Embedded(Engine("transformers", 224)), f"{short_name(model)}:embeddings")
            join_panel(study, [run])
            set_questions(study, run, {position: " | ".join(captions_of(one)) for position, one in enumerate(taxonomy)})
            texts = {text: unit_length(random.normal(size=dimensions)) for text in texts_to_embed(taxonomy)}
            if model == ENCODERS[0]:
                save_caption_vectors(study, run, texts.items())
            # A caption has only a part of what an attribute looks like.
            unnamed = unit_length(random.normal(size=(len(taxonomy), dimensions)))
            leanings = 0.02 * caption_directions(taxonomy, texts)[: len(taxonomy)] + 0.01 * unnamed
            looks = Looks(len(contents), dimensions, leanings, seed)
            for start in range(0, len(contents), _BLOCK):
                rows = slice(start, start + _BLOCK)
                vectors = looks.of(rows, shown[rows].astype(np.float32), own_views)
                save_embeddings(study, run, zip(contents[rows], vectors, strict=True))


def add_detector(folder, shown):
    """The default one. It has a box for everything that it looks for, at one of a few places in each image."""
    random = np.random.default_rng(0)
    with _filling(folder) as study:
        contents, taxonomy = _contents(study), load_taxonomy(study)
        run = add_run(study, DETECTOR, Detected(Engine("transformers", 768)), f"{short_name(DETECTOR)}:regions")
        join_panel(study, [run])
        asked = detector_questions(taxonomy, range(len(taxonomy)))
        set_questions(study, run, asked)
        questions = [question_id(study, text) for text in [*asked.values(), *cue_questions(taxonomy, asked)]]
        for start in range(0, len(contents), _BLOCK):
            own = contents[start : start + _BLOCK]
            logits = random.normal(-5.5, 1.3, (len(own), len(questions)))
            logits[:, : len(asked)] += 2.5 * shown[start : start + _BLOCK][:, list(asked)]
            corners = random.uniform(0, 0.6, (len(own), 12, 2))
            places = np.dstack([corners, corners + random.uniform(0.05, 0.4, corners.shape)])
            boxes = places[np.arange(len(own))[:, None], random.integers(12, size=logits.shape)]
            found = np.dstack([1 / (1 + np.exp(-logits)), boxes]).tolist()
            study.db.executemany(
                """INSERT INTO regions (run, content, question, origin, score, x0, y0, x1, y1)
                   VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)""",
                (
                    (run.id, content, question, run.origin, *region)
                    for content, regions in zip(own, found, strict=True)
                    for question, region in zip(questions, regions, strict=True)
                ),
            )


def add_redaction(folder):
    """Two covers on each image, as if `redact` had found them."""
    random = np.random.default_rng(0)
    with _filling(folder) as study:
        set_redacted_for(study, attributes := [*FACES, *PLATES])
        for content in _contents(study):
            corners = random.uniform(0, 0.8, (2, 2)).tolist()
            covers = tuple(Cover(Box(x, y, x + 0.1, y + 0.1), (attributes[0],)) for x, y in corners)
            save_covering(study, attributes, content, Covering(covers, (attributes[0],), random.random(), ""))
