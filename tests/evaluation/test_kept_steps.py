"""What a large study keeps on disk must follow each change, and spare the work that a change leaves as it is."""

import numpy as np
import pandas as pd
import pytest

import privlabel
from privlabel.core.ratings.run_settings import Detected, Embedded, Engine
from privlabel.evaluation.results import WORTH_SHOWING, Results
from privlabel.evaluation.scoring import cell_scores, kept_scores, stored_sources
from privlabel.evaluation.scoring.captions import texts_to_embed, unit_length
from privlabel.evaluation.scoring.phrases import detector_questions
from privlabel.models.panels import DETECTOR
from privlabel.study import kept_arrays
from privlabel.study.database import KEPT_FOLDER, STUDY_FILE
from privlabel.study.embeddings import save_caption_vectors, save_embeddings
from privlabel.study.opening import open_study
from privlabel.study.runs import delete_runs, find_or_add_run, join_panel
from privlabel.study.stored_regions import save_found
from privlabel.study.votes import set_questions
from tests.planted_regions import FACE, LOWER_LEFT, NAMES, add_detector, faces, planted_study


def embed(study, images, seed=0):
    random = np.random.default_rng(0)
    with open_study(study) as opened:
        results = Results(opened)
        run = find_or_add_run(opened, "encoder", Embedded(Engine("transformers", 224)), "encoder")
        join_panel(opened, [run])
        save_caption_vectors(opened, run, ((text, random.normal(size=32)) for text in texts_to_embed(results.taxonomy)))
        vectors = unit_length(np.random.default_rng(seed).normal(size=(len(NAMES), 2, 32)))
        save_embeddings(opened, run, zip(results.catalog.contents[images].tolist(), vectors[images], strict=True))


def scores_of(study):
    with open_study(study) as opened:
        return np.array(Results(opened).cell_scores.score)


@pytest.fixture
def large(tmp_path, monkeypatch):
    monkeypatch.setattr(stored_sources, "_KEPT_FROM_IMAGES", 0)
    monkeypatch.setattr(kept_arrays, "_MAPPED_FROM_BYTES", 1)
    monkeypatch.setattr(cell_scores, "FOLDS", 3)
    study = planted_study(tmp_path / "study", tmp_path / "photos")
    embed(study, slice(5))
    add_detector(study, faces(NAMES[:5]))
    return study


@pytest.mark.slow
def test_new_embeddings_and_regions_count_as_if_nothing_were_kept(large, monkeypatch):
    before = scores_of(large)
    for change in (lambda: embed(large, slice(5, None)), lambda: add_detector(large, faces(NAMES[5:]))):
        change()
        earlier, before = before, scores_of(large)
        assert not np.array_equal(earlier, before, equal_nan=True)
    monkeypatch.setattr(stored_sources, "_KEPT_FROM_IMAGES", 100)
    np.testing.assert_allclose(scores_of(large), before)


@pytest.mark.slow
def test_a_new_study_in_the_same_folder_gets_nothing_that_the_last_has_kept(large, tmp_path):
    scores_of(large)
    (large / STUDY_FILE).unlink()
    studies = [planted_study(folder, tmp_path / f"of {folder.name}") for folder in (large, tmp_path / "fresh")]
    for study in studies:
        embed(study, slice(5), seed=1)
    np.testing.assert_array_equal(*map(scores_of, studies))


@pytest.mark.slow
def test_a_correction_reads_no_embedding_or_region_again(large, monkeypatch):
    before = scores_of(large)
    for name in ("load_embeddings", "load_found", "look_alikes_of"):
        monkeypatch.setattr(stored_sources, name, None)
    for name in ("ridge_features", "gather_evidence", "look_alikes"):
        monkeypatch.setattr(kept_scores, name, None)
    privlabel.import_labels(pd.DataFrame({"image": NAMES[:2], FACE: 1}), study=large, corrections=True)
    assert not np.array_equal(scores_of(large), before, equal_nan=True)


def test_a_deleted_run_leaves_no_embedding_behind(large):
    scores_of(large)
    with open_study(large) as opened:
        delete_runs(opened, [run for run in Results(opened).runs if run.is_encoder])
    assert not (large / KEPT_FOLDER).exists()


def test_the_regions_without_guesses_are_those_from_the_level_on(large):
    with open_study(large) as opened:
        run = find_or_add_run(opened, DETECTOR, Detected(Engine("transformers", 768)), "default")
        join_panel(opened, [run])
        results = Results(opened)
        questions = set_questions(opened, run, detector_questions(results.taxonomy, range(len(results.taxonomy))))
        found = [(question, score, LOWER_LEFT) for question in questions for score in np.geomspace(1e-4, 0.9, 30)]
        save_found(opened, run, int(results.catalog.contents[0]), found)
        everything, shown = results.regions(), results.regions(guesses=False)
    assert 0 < len(shown) < len(everything)
    pd.testing.assert_frame_equal(shown, everything[everything["score"] >= WORTH_SHOWING])
