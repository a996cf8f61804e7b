"""Choosing a judge, and giving it a study's replies or a file's."""

from collections.abc import Iterator
from contextlib import contextmanager
from itertools import chain

import pandas as pd

from privlabel.core.errors import PrivlabelError, require_choice
from privlabel.core.tables.read import TableSource
from privlabel.evaluation.probing import running, store
from privlabel.evaluation.probing.judges import DEFAULT_JUDGE, IMPORTED, ChatJudge, Judge, judge_built_in
from privlabel.evaluation.probing.reply_files import read_replies
from privlabel.evaluation.probing.subjects import Known
from privlabel.models.choosing import choose_text_model
from privlabel.study.database import Study


def judge_new_replies(study: Study, known: Known, newly_known: Known) -> None:
    """The words that disclose are not stored, so checking them against new answers takes another reading."""
    waiting = [
        reply
        for reply in store.stored_replies(study, DEFAULT_JUDGE)
        if reply.pii is None or not set(reply.pii).isdisjoint(newly_known.get(reply.subject, ()))
    ]
    running.judge_stored(study, DEFAULT_JUDGE, judge_built_in, waiting, known)


def judge_study(study: Study, name: str, server: str | None, known: Known, *, only_missing: bool) -> str:
    """Returns the name under which the verdicts are stored."""
    if name.startswith(IMPORTED):
        require_choice("judge", name, store.judge_names(study))
        return name
    stored = store.stored_replies(study, name)
    if only_missing and name in store.judge_names(study) and all(one.pii is not None for one in stored):
        return name
    if not stored:
        raise PrivlabelError("The study has no replies to judge: none were made, or they were erased. Run `probe run`.")
    again = name == DEFAULT_JUDGE and not only_missing
    with _open_judge(name, server) as (name, judge):
        waiting = [one for one in store.stored_replies(study, name) if again or one.pii is None]
        running.judge_stored(study, name, judge, waiting, known)
    return name


def judge_table(replies: TableSource, name: str, server: str | None) -> pd.DataFrame:
    ids, exchanges = read_replies(replies)
    with _open_judge(name, server) as (name, judge):
        verdicts = list(chain.from_iterable(running.judge_in_batches(name, judge, exchanges)))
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
