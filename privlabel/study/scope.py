"""The attributes that a run was once asked about, and that the latest audit has left out. Their votes are kept."""

import json
from collections.abc import Collection, Sequence

from privlabel.core.ratings.arrays import Run
from privlabel.study.attributes import load_taxonomy
from privlabel.study.database import Study
from privlabel.study.votes import load_questions


def _fact(run: Run) -> str:
    return f"set aside in run {run.id}"


def set_aside(study: Study, run: Run) -> set[str]:
    return set() if run.imported else set(json.loads(study.fact(_fact(run)) or "[]"))


def note_asked(study: Study, runs: Sequence[Run], attributes: Collection[int], *, only: bool) -> None:
    """These count again, and with `only` no others do."""
    ids = load_taxonomy(study).ids
    for run in runs:
        before = set_aside(study, run)
        others = {ids[position] for position in load_questions(study, run)} if only else before
        if (now := others - {ids[position] for position in attributes}) != before:
            study.set_fact(_fact(run), json.dumps(sorted(now)))
