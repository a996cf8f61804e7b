import sqlite3

import pytest

import privlabel
from privlabel.core.messages import pace
from privlabel.study import upgrading
from privlabel.study.opening import open_study
from tests.helpers import dump


def test_reads_go_on_while_another_connection_writes(voted_study):
    with open_study(voted_study) as writer, writer.writing():
        writer.db.execute("DELETE FROM runs")
        assert len(privlabel.runs_list(study=voted_study)) == 3


def test_a_study_from_a_newer_version_is_refused(voted_study):
    with open_study(voted_study) as opened:
        opened.db.execute("PRAGMA user_version = 99")
    with pytest.raises(privlabel.PrivlabelError, match="Upgrade privlabel"):
        privlabel.status(study=voted_study)


def test_a_migration_happens_whole_or_not_at_all(voted_study, monkeypatch):
    before, released = dump(voted_study), upgrading.MIGRATIONS
    monkeypatch.setattr(upgrading, "MIGRATIONS", (*released, "CREATE TABLE extra (x);\nnonsense"))
    with pytest.raises(sqlite3.OperationalError):
        privlabel.status(study=voted_study)
    assert dump(voted_study) == before
    monkeypatch.setattr(upgrading, "MIGRATIONS", (*released, "CREATE TABLE extra (x)"))
    assert privlabel.status(study=voted_study).labels == 1800
    assert set(dump(voted_study)) - set(before) == {"CREATE TABLE extra (x);"}


def test_a_damaged_or_missing_study_is_named(study):
    with pytest.raises(privlabel.PrivlabelError, match="no study in"):
        privlabel.status(study=study)
    study.mkdir()
    (study / "study.sqlite").write_text("not a database" * 100)
    with pytest.raises(privlabel.PrivlabelError, match="backup"):
        privlabel.status(study=study)


def test_progress_gives_the_rate_and_the_time_left():
    assert pace(10, 110, 30, "images") == "10/110 images, 3.0 s each, 5 min left"
