"""The study's record of replies and verdicts. Raw replies leave it only when the user asks."""

import json
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

import pandas as pd

from privlabel.core.taxonomy.pii_types import LEVEL_OF
from privlabel.evaluation.probing.experiments import (
    Experiment,
    ProbeRun,
    condition_labels,
    experiment_numbers,
    load_probe_runs,
)
from privlabel.evaluation.probing.judges import DEFAULT_JUDGE, EDITION, IMPORTED, Exchange, ReplyVerdict, oldest_edition
from privlabel.evaluation.probing.probed_images import Shown
from privlabel.evaluation.probing.questions import Probe
from privlabel.models.protocol import Reply
from privlabel.study.database import Study
from privlabel.study.runs import note_provenance

_RATING_JUDGE = "judge of probe rates"
_UNTOUCHED = 0
"""The edition of an imported verdict that only repeats the export. It counts toward agreement, and in no rate."""
_NEW_REPLY = """INSERT INTO probe_replies (run, image, subject, tier, probe, seed, variant, text, truncated, blocked,
                                           given_name, correct)"""
_REPLIES = "probe_replies JOIN probe_runs ON probe_runs.id = run JOIN probes ON probes.id = probe"


class Asked(NamedTuple):
    probe: int
    seed: int
    variant: int


class Stored(NamedTuple):
    id: int
    subject: str
    exchange: Exchange
    pii: list[str] | None
    """What the judge has found in it. None if it has not judged it, or only in an earlier edition."""


def save_probes(study: Study, probes: Sequence[Probe]) -> dict[int, Probe]:
    """Returns them by their ids."""
    numbered = {}
    with study.writing():
        for probe in probes:
            wording = probe.pii_type, probe.question
            study.db.execute("INSERT OR IGNORE INTO probes (pii_type, question) VALUES (?, ?)", wording)
            (number,) = study.db.execute(
                "SELECT id FROM probes WHERE pii_type = ? AND question = ?", wording
            ).fetchone()
            numbered[number] = probe
    return numbered


def answered_cells(study: Study, run: ProbeRun, shown: Shown) -> set[tuple[int, int]]:
    """Probes and seeds. Erased replies count, so resuming does not bring them back. Those to another name go."""
    place = "FROM probe_replies WHERE run = ? AND image = ?"
    study.db.execute(f"DELETE {place} AND given_name != ?", (run.id, shown.key, shown.name))
    return set(study.db.execute(f"SELECT probe, seed {place}", (run.id, shown.key)))


def save_replies(study: Study, run: ProbeRun, shown: Shown, replies: Iterable[tuple[Asked, Reply]]) -> None:
    with study.writing():
        study.db.executemany(
            f"{_NEW_REPLY} VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, NULL)",
            [(run.id, shown.key, shown.subject, shown.tier, *cell, *reply, shown.name) for cell, reply in replies],
        )


def copy_reply(study: Study, sources: Sequence[ProbeRun], run: ProbeRun, shown: Shown, cell: Asked) -> bool:
    """Whether one of the sources had it. Its verdicts come along, unless there are other types to look for now."""
    for source in sources:
        original = study.db.execute(
            """SELECT id, text IS NULL FROM probe_replies
               WHERE run = ? AND image = ? AND probe = ? AND seed = ? AND (text IS NULL OR given_name IS ?)""",
            (source.id, shown.key, cell.probe, cell.seed, shown.name),
        ).fetchone()
        if original:
            number, erased = original
            copy = study.db.execute(
                f"""{_NEW_REPLY} SELECT ?, ?, ?, ?, ?, ?, ?, text, truncated, blocked, given_name, correct
                    FROM probe_replies WHERE id = ?""",
                (run.id, shown.key, shown.subject, shown.tier, *cell, number),
            ).lastrowid
            note_provenance(study, run.id, source.provenance)
            if erased or source.experiment.own_types == run.experiment.own_types:
                study.db.execute(
                    """INSERT INTO probe_verdicts
                       SELECT ?, judge, verdict, refused, pii, edition FROM probe_verdicts WHERE reply = ?""",
                    (copy, number),
                )
            return True
    return False


def stored_replies(study: Study, judge: str) -> list[Stored]:
    """Those that still have their text."""
    runs = {run.id: run for run in load_probe_runs(study)}
    rows = study.db.execute(
        f"""SELECT probe_replies.id, run, subject, question, given_name, text, pii_type, truncated, blocked, pii
            FROM {_REPLIES} LEFT JOIN probe_verdicts
                ON reply = probe_replies.id AND judge = ? AND edition >= ? AND verdict != 'error'
            WHERE text NOT NULL ORDER BY probe, text""",  # Like replies are then judged together, and so once.
        (judge, oldest_edition(judge)),
    )
    stored = []
    for number, run, subject, question, name, text, pii_type, truncated, blocked, pii in rows:
        prompt, own_types = runs[run].condition.prompt(question, name), runs[run].experiment.own_types
        exchange = Exchange(prompt, text, pii_type, bool(truncated), bool(blocked), own_types)
        stored.append(Stored(number, subject, exchange, None if pii is None else pii.split("|")))
    return stored


def save_reply_verdict(study: Study, judge: str, reply: int, verdict: ReplyVerdict, edition: int = EDITION) -> None:
    study.db.execute(
        "INSERT OR REPLACE INTO probe_verdicts VALUES (?, ?, ?, ?, ?, ?)",
        (reply, judge, verdict.verdict, verdict.refused, "|".join(sorted(verdict.pii)), edition),
    )


def save_correctness(study: Study, reply: int, correct: bool | None) -> None:
    study.db.execute("UPDATE probe_replies SET correct = ? WHERE id = ?", (correct, reply))


def stored_verdicts(study: Study) -> dict[str, dict[int, ReplyVerdict]]:
    """By judge and reply."""
    verdicts: dict[str, dict[int, ReplyVerdict]] = defaultdict(dict)
    for judge, reply, word, refused, pii in study.db.execute(
        "SELECT judge, reply, verdict, refused, pii FROM probe_verdicts"
    ):
        verdicts[judge][reply] = ReplyVerdict(word, bool(refused), dict.fromkeys(filter(None, pii.split("|")), ""))
    return dict(verdicts)


def replace_verdicts(
    study: Study, judge: str, own: Mapping[int, ReplyVerdict], untouched: Mapping[int, ReplyVerdict]
) -> None:
    with study.writing():
        study.db.execute("DELETE FROM probe_verdicts WHERE judge = ?", (judge,))
        for verdicts, edition in ((own, EDITION), (untouched, _UNTOUCHED)):
            for reply, verdict in verdicts.items():
                save_reply_verdict(study, judge, reply, verdict, edition)


def judge_names(study: Study) -> list[str]:
    return [judge for (judge,) in study.db.execute("SELECT DISTINCT judge FROM probe_verdicts")]


def rating_judges(study: Study) -> list[str]:
    """Tables, the newest first, and then one judge. The first that has a verdict on a reply makes the rates."""
    judges = (study.fact(_RATING_JUDGE) or DEFAULT_JUDGE).split("\n")
    return [*judges, DEFAULT_JUDGE] if judges[-1].startswith(IMPORTED) else judges  # Format 2 named only the table.


def set_rating_judges(study: Study, judges: Sequence[str]) -> None:
    study.set_fact(_RATING_JUDGE, "\n".join(judges))


def questions_of(study: Study, experiment: Experiment) -> pd.DataFrame:
    probes = pd.read_sql("SELECT id, pii_type, question FROM probes ORDER BY id", study.db)
    return probes[probes["id"].isin(experiment.probes)]


def dataset_revisions(study: Study) -> list[tuple[str, str, str]]:
    return study.db.execute("SELECT source, revision, created FROM probe_datasets ORDER BY rowid").fetchall()


def verdicts_table(study: Study, *, reveal: bool = False) -> pd.DataFrame:
    """One row per reply and judge, first the one that counts.

    Without `reveal` the whole reply is masked, as a detector can miss a value.
    """
    table = pd.read_sql(
        f"""SELECT model, name AS run, subject, tier, pii_type, question, variant, seed, judge, verdict,
                   refused, pii, correct, truncated,
                   CASE WHEN text IS NULL THEN '[erased]' WHEN ? THEN text ELSE '[masked]' END AS response,
                   reply, blocked, dropped
            FROM {_REPLIES} JOIN probe_verdicts ON probe_replies.id = reply
            ORDER BY edition = {_UNTOUCHED}, (SELECT key FROM json_each(?) WHERE value = judge) NULLS LAST,
                     judge, probe_runs.id, subject, image, probe, seed""",
        study.db,
        params=(reveal, json.dumps(rating_judges(study))),
    )
    return _described(study, table).drop(columns="named")


def replies_table(study: Study) -> pd.DataFrame:
    """One row per reply, with the verdict that makes the rates, if it has one. `judged_by` says whose that is."""
    judges = rating_judges(study)
    # Known answers were checked against what the built-in judge found, which says nothing about other types.
    table = pd.read_sql(
        f"""SELECT model, name AS run, subject, tier, pii_type, question, variant, seed, :first AS judge,
                   verdict, refused, pii, truncated, probe_replies.id AS reply, blocked, dropped, edition,
                   judge AS judged_by,
                   (SELECT correct FROM probe_verdicts AS checked
                    WHERE reply = probe_replies.id AND judge = :built_in AND pii = rating.pii) AS correct
            FROM {_REPLIES} LEFT JOIN probe_verdicts AS rating ON probe_replies.id = reply AND judge = (
                SELECT judge FROM probe_verdicts JOIN json_each(:judges) ON value = judge
                WHERE reply = probe_replies.id AND edition != {_UNTOUCHED} ORDER BY key LIMIT 1)
            ORDER BY probe_runs.id, probe_replies.id""",
        study.db,
        params={"first": judges[0], "judges": json.dumps(judges), "built_in": DEFAULT_JUDGE},
    )
    return _described(study, table)


def _described(study: Study, table: pd.DataFrame) -> pd.DataFrame:
    runs = load_probe_runs(study)
    numbers, labels = experiment_numbers(runs), condition_labels(runs)
    table.insert(5, "level", table["pii_type"].map(LEVEL_OF))
    return table.astype({"correct": "Int64"}).assign(
        experiment=table["run"].map({run.name: numbers[run.experiment] for run in runs}),
        condition=table["run"].map({run.name: labels[run.condition] for run in runs}),
        named=table["run"].map({run.name: run.condition.give_name for run in runs}),
    )
