"""A study's probe runs, and how many replies they have. `stored_replies` would load the judges' libraries."""

from typing import NamedTuple

from privlabel.study.database import Study


class ReplyCounts(NamedTuple):
    total: int
    with_text: int
    unjudged: int


def count_replies(study: Study) -> ReplyCounts:
    query = """SELECT count(*), count(text), count(*) FILTER (WHERE id NOT IN (SELECT reply FROM probe_verdicts))
               FROM probe_replies"""
    return ReplyCounts(*study.db.execute(query).fetchone())


def probe_run_sizes(study: Study) -> dict[int, tuple[int, int, int]]:
    """By run: its images, types and replies."""
    query = """SELECT run, count(DISTINCT image), count(DISTINCT pii_type), count(*)
               FROM probe_replies JOIN probes ON probes.id = probe GROUP BY run"""
    return {run: (images, types, replies) for run, images, types, replies in study.db.execute(query)}


def probe_run_names(study: Study) -> list[str]:
    return [name for (name,) in study.db.execute("SELECT name FROM probe_runs ORDER BY id")]


def delete_probe_run(study: Study, name: str) -> None:
    with study.writing():
        study.db.execute("DELETE FROM probe_replies WHERE run = (SELECT id FROM probe_runs WHERE name = ?)", (name,))
        study.db.execute("DELETE FROM probe_runs WHERE name = ?", (name,))
