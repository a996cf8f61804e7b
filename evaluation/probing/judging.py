"""Choosing a judge, and giving it a study's replies or a file's."""

import json
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import chain

import numpy as np
import pandas as pd

from privlabel.core.commands import command
from privlabel.core.errors import PrivlabelError, require_choice
from privlabel.core.messages import log, progress
from privlabel.core.ratings.arrays import PRESENT
from privlabel.core.tables.cells import parse_label
from privlabel.core.tables.read import TableSource, read_table
from privlabel.core.tables.table import Expected, Table
from privlabel.core.wording import some
from privlabel.evaluation.probing import stored_replies
from privlabel.evaluation.probing.judges import (
    DEFAULT_JUDGE,
    IMPORTED,
    MAX_CHARACTERS,
    ChatJudge,
    Exchange,
    Judge,
    ReplyVerdict,
    judge_all,
    judge_built_in,
)
from privlabel.evaluation.probing.known_answers import is_correct
from privlabel.evaluation.probing.probed_images import Known
from privlabel.evaluation.probing.questions import read_types
from privlabel.models.choosing import choose_text_model
from privlabel.study.database import Study

_PROMPT_COLUMNS, _RESPONSE_COLUMNS = ("prompt", "question"), ("response", "reply")
_EXPECTED = Expected(
    {"id", *_PROMPT_COLUMNS, *_RESPONSE_COLUMNS, "pii_type", "description", "truncated", "blocked"},
    texts=_RESPONSE_COLUMNS,
)


def _print_json_lines(verdicts: pd.DataFrame) -> None:
    for record in verdicts.to_dict("records"):
        print(json.dumps(record))


@command("probe judge", show=_print_json_lines)
def probe_judge(replies: TableSource, *, judge: str = DEFAULT_JUDGE, server: str | None = None) -> pd.DataFrame:
    """Judge replies from anywhere, and print JSON Lines of id, verdict, refused and pii.

    Python gets them as a DataFrame. No study is needed. `pii` lists types and never values.

    Args:
        replies: A table of id, prompt, response, and optionally pii_type, description, truncated, blocked.

    Examples:
        privlabel probe judge replies.jsonl
    """
    return _judge_table(replies, judge, server)


def judge_new_replies(study: Study, known: Known, newly_known: Known) -> None:
    """The words that disclose are not stored, so checking them against new answers takes another reading."""
    waiting = [
        reply
        for reply in stored_replies.stored_replies(study, DEFAULT_JUDGE)
        if reply.pii is None or not set(reply.pii).isdisjoint(newly_known.get(reply.subject, ()))
    ]
    _judge_stored(study, DEFAULT_JUDGE, judge_built_in, waiting, known)


def judge_study(study: Study, name: str, server: str | None, known: Known, *, only_missing: bool) -> str:
    """Returns the name under which the verdicts are stored."""
    if name.startswith(IMPORTED):
        require_choice("judge", name, stored_replies.judge_names(study))
        return name
    stored = stored_replies.stored_replies(study, name)
    if only_missing and name in stored_replies.judge_names(study) and all(one.pii is not None for one in stored):
        return name
    if not stored:
        raise PrivlabelError("The study has no replies to judge: none were made, or they were erased. Run `probe run`.")
    again = name == DEFAULT_JUDGE and not only_missing
    with _open_judge(name, server) as (name, judge):
        waiting = [one for one in stored_replies.stored_replies(study, name) if again or one.pii is None]
        _judge_stored(study, name, judge, waiting, known)
    return name


def _judge_table(replies: TableSource, name: str, server: str | None) -> pd.DataFrame:
    ids, exchanges = read_replies(replies)
    with _open_judge(name, server) as (name, judge):
        verdicts = list(chain.from_iterable(_judge_in_batches(name, judge, exchanges)))
    rows = [(key, one.verdict, one.refused, sorted(one.pii)) for key, one in zip(ids, verdicts, strict=True)]
    return pd.DataFrame(rows, columns=["id", "verdict", "refused", "pii"])


@contextmanager
def _open_judge(name: str, server: str | None) -> Iterator[tuple[str, Judge]]:
    if name == DEFAULT_JUDGE:
        yield name, judge_built_in
        return
    model = choose_text_model(name, {"server": server})
    with model.open() as backend:
        yield model.name, ChatJudge(backend, gives_probabilities=model.engine.logprobs is not False)


def _judge_in_batches(name: str, judge: Judge, exchanges: Sequence[Exchange]) -> Iterator[list[ReplyVerdict]]:
    size = 250 if name == DEFAULT_JUDGE else 20
    with progress(f"Judging with {name}", len(exchanges), "replies") as advance:
        for start in range(0, len(exchanges), size):
            verdicts = judge_all(judge, exchanges[start : start + size])
            yield verdicts
            advance(len(verdicts))


def _judge_stored(
    study: Study, name: str, judge: Judge, waiting: Sequence[stored_replies.Stored], known: Known
) -> None:
    replies = iter(waiting)
    for verdicts in _judge_in_batches(name, judge, [one.exchange for one in waiting]):
        with study.writing():
            for verdict, reply in zip(verdicts, replies, strict=False):
                stored_replies.save_reply_verdict(study, name, reply.id, verdict)
                if reply.subject in known:
                    stored_replies.save_correctness(study, reply.id, _is_true(verdict, known[reply.subject]))


def _is_true(verdict: ReplyVerdict, known: Mapping[str, str]) -> bool | None:
    """One wrong detail makes a reply invented."""
    checked = {is_correct(name, said, known[name]) for name, said in verdict.pii.items() if name in known} - {None}
    return all(checked) if checked else None


def read_replies(source: TableSource) -> tuple[list[str] | list[int], list[Exchange]]:
    """The ids, as numbers where the file has them so, and what was asked and said."""
    table = read_table(source, _EXPECTED)
    ids, responses = table.cells[table.require("id")], table.cells[table.require(*_RESPONSE_COLUMNS)]
    type_column = table.find("pii_type")
    types, own = read_types(table, type_column) if type_column else ([""] * len(ids), {})
    truncated, blocked = ([flag == PRESENT for flag in flags(table, name)] for name in ("truncated", "blocked"))
    if too_long := ids[responses.str.len() > MAX_CHARACTERS].tolist():
        log.warning("Only the first %d characters were judged of: %s.", MAX_CHARACTERS, some(too_long))
    rows = zip(table.texts(*_PROMPT_COLUMNS), responses, types, truncated, blocked, strict=True)
    own_types = tuple(own.items())
    exchanges = [Exchange(prompt, text, kind or None, cut, stop, own_types) for prompt, text, kind, cut, stop in rows]
    return list(map(int, ids)) if ids.name in table.integers else ids.tolist(), exchanges


def flags(table: Table, name: str) -> list[int | None]:
    column = table.find(name)
    return list(table.parse(column, parse_label, np.int8).tolist()) if column else [None] * len(table.cells)
