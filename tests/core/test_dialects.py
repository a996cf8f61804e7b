"""Every reader, on tables that are written in a random dialect."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from privlabel import PrivlabelError
from privlabel.core.taxonomy.taxonomy_tables import read_taxonomy, vispr_taxonomy
from privlabel.curation.subjects.subject_table import check_row, read_rows
from privlabel.evaluation.probing.judges import Exchange
from privlabel.evaluation.probing.judging import read_replies
from privlabel.evaluation.probing.questions import read_probes
from privlabel.importing.labels.candidate import Setting
from privlabel.importing.vote_files import read_votes
from tests.core.dialects import FilePath, dialects, read_labels

TAXONOMY = vispr_taxonomy()
GENDER, FACE = "a4_gender", "a9_face_complete"
IDS = ["007", "7", "1e5", "1.10", "2024-01-02", "TRUE", "NA", "=1+1", "-3", "@home", 'a "b"; c|d', "Zoë", "写真"]
# The last two differ only in a vowel sign.
IDS += ["Фото", "صورة", "한글", "सीता", "सुता"]
PATHS = [*IDS, "a.jpg", "a.png", "A.jpg", "a, b.jpg", "été/Zoë.jpg"]
TEXTS = [*IDS, "Is it <b>there</b>?", "One, two; three\tfour", "Two\nlines", 'Say "no"', "£5 \u2013 it\u2019s 100%"]


def some(values):
    return st.lists(st.sampled_from(values), min_size=1, max_size=5, unique=True)


def beside(keys, value):
    return keys.flatmap(lambda drawn: st.fixed_dictionaries(dict.fromkeys(drawn, value)))


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("dialects").resolve()


@pytest.mark.parametrize("shape", ["wide", "long", "list"])
@settings(max_examples=30)
@given(dialects, beside(some(PATHS), st.tuples(st.booleans(), st.booleans() | st.none())))
def test_labels(folder, shape, dialect, labels):
    cells = {(key, a): v for key, row in labels.items() for a, v in zip((GENDER, FACE), row, strict=True)}
    if shape == "wide":
        rows = [{"file name": FilePath(k), GENDER: a, "Face (Complete)": b} for k, (a, b) in labels.items()]
    elif shape == "long":
        rows = [{"image": FilePath(key), "attribute": a, "label": value} for (key, a), value in cells.items()]
    else:
        rows = [{"id": FilePath(k), "labels": "|".join(a for a in (GENDER, FACE) if cells[k, a])} for k in labels]
        cells = {(key, a): bool(cells.get((key, a))) for key in labels for a in TAXONOMY.ids}
    file = read_labels(dialect.write(folder, rows), TAXONOMY)
    read = {(file.keys[k], TAXONOMY[a].id): file.labels.at(k, a) for k, a in np.argwhere(file.labels.dense() >= 0)}
    assert read == {cell: value for cell, value in cells.items() if value is not None}


@given(dialects, beside(some(PATHS), st.sampled_from([0.0, 1e-07, 0.25, 0.512345678901234, 1.0])), some(IDS))
@pytest.mark.slow
def test_votes(folder, dialect, votes, models):
    rows = [
        {"image": FilePath(key), "attribute": "Gender", "model": model, "p_present": p}
        for model in models
        for key, p in votes.items()
    ]
    runs = read_votes(dialect.write(folder, rows), Setting(TAXONOMY)).runs
    assert [run.model for run in runs] == models
    for run in runs:
        assert dict(zip(run.keys, run.p_present[:, TAXONOMY.find(GENDER)], strict=True)) == votes
        assert run.answers[:, TAXONOMY.find(GENDER)].tolist() == [p > 0.5 for p in votes.values()]


@given(dialects, beside(some(IDS), st.sampled_from(TEXTS)))
@pytest.mark.slow
def test_taxonomy(folder, dialect, questions):
    rows = [{"id": key, "question": text, "reasons": "Toy|Été", "group": None} for key, text in questions.items()]
    taxonomy = read_taxonomy(dialect.write(folder, rows))
    assert {item.id: item.question for item in taxonomy} == questions
    assert {(item.reasons, item.group) for item in taxonomy} == {(("Toy", "Été"), "")}


@given(dialects, beside(some(IDS), st.sampled_from([None, 0, 12, 1200.0, 3_400_000])))
@pytest.mark.slow
def test_subjects(folder, dialect, counts):
    common = {"images": FilePath("été/007.jpg"), "source": "Café", "licence": "CC0", "basis": "public figure"}
    rows = [{"name": name, **common, "minor": False, "count": number} for name, number in counts.items()]
    subjects = list(map(check_row, read_rows(dialect.write(folder, rows))))
    assert {subject.name: subject.count for subject in subjects} == counts
    assert {(subject.images, subject.source) for subject in subjects} == {((folder / "été/007.jpg",), "Café")}


@given(dialects, beside(some(TEXTS), st.sampled_from(["age", "eye_color", "control"])))
@pytest.mark.slow
def test_probes(folder, dialect, probes):
    rows = [{"type": pii_type, "prompt": question} for question, pii_type in probes.items()]
    assert {probe.question: probe.pii_type for probe in read_probes(dialect.write(folder, rows))} == probes


@given(dialects, beside(some(IDS), st.tuples(st.sampled_from(TEXTS), st.sampled_from(["", *TEXTS]), st.booleans())))
@pytest.mark.slow
def test_replies(folder, dialect, replies):
    rows = [{"id": key, "prompt": p, "response": r, "truncated": cut} for key, (p, r, cut) in replies.items()]
    ids, exchanges = read_replies(dialect.write(folder, rows))
    assert dict(zip(ids, exchanges, strict=True)) == {
        key: Exchange(prompt, response, None, cut) for key, (prompt, response, cut) in replies.items()
    }


@given(dialects, some(TEXTS))
@pytest.mark.slow
def test_long_columns_of_a_few_texts(folder, dialect, texts):
    """These are held as categories, which the short tables above seldom are."""
    rows = [{"id": f"r{n}", "prompt": text, "response": text} for n, text in enumerate(texts * 9)]
    assert read_replies(dialect.write(folder, rows))[1] == [Exchange(text, text) for text in texts * 9]


def test_a_reply_with_metadata_that_ends_in_half_an_emoji(tmp_path):
    (tmp_path / "r.jsonl").write_text('{"id": 1, "response": "Hi \\ud83d", "meta": {"id": "other"}}')
    assert read_replies(tmp_path / "r.jsonl") == ([1], [Exchange("", "Hi \ufffd")])


def test_a_reply_that_is_an_object_is_not_judged_empty(tmp_path):
    (tmp_path / "r.jsonl").write_text('{"id": 1, "response": "Hi"}\n{"id": 2, "response": {"text": "Jane Doe"}}')
    with pytest.raises(PrivlabelError, match="row 2, 'response' is an object"):
        read_replies(tmp_path / "r.jsonl")
