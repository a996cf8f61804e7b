"""From people's answers to a verdict on each case, and from verdicts to corrected labels."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from privlabel.annotation.cases import Case, cell_of, load_cases
from privlabel.annotation.exports import ANSWERS, Answer
from privlabel.annotation.snapshots import load_emails, load_tasks
from privlabel.core.ratings import ABSENT, PRESENT, UNKNOWN
from privlabel.core.study.catalog import load_catalog
from privlabel.core.study.database import Study
from privlabel.core.study.loading import load_imported
from privlabel.core.study.withheld import note_flags

VERDICTS = (*ANSWERS, "conflict", "pending")
LABEL_OF = {"present": PRESENT, "absent": ABSENT}


@dataclass(frozen=True)
class Judged:
    """A case with all that was said about it."""

    case: Case
    answers: Mapping[str, Answer]
    """Each annotator's latest answer, by their name."""
    ruling: Mapping[str, Answer]
    """The adjudicator's answer, by their name, if they gave one."""
    everything: Sequence[tuple[str, Answer]]
    """With what counts for nothing: skips, drafts, repeats, and others' answers in the adjudication."""

    @property
    def verdict(self) -> str:
        if self.case.decision:
            return self.case.decision
        states = {answer.state for answer in (self.ruling or self.answers).values()}
        if not self.ruling and len(self.answers) < self.case.annotators:
            return "pending"
        return states.pop() if len(states) == 1 else "conflict"

    @property
    def how(self) -> str:
        return "decision" if self.case.decision else "adjudication" if self.ruling else "annotators"

    @property
    def people(self) -> str:
        return self.case.decided_by or ", ".join(sorted(self.ruling or self.answers))

    @property
    def reasons(self) -> list[str]:
        return sorted({answer.reason for answer in (*self.answers.values(), *self.ruling.values())} - {""})


def judge_cases(study: Study) -> list[Judged]:
    with study.reading():
        cases, tasks, emails = load_cases(study), load_tasks(study), load_emails(study)
    said: dict[str | None, list[tuple[str, Answer]]] = defaultdict(list)
    for task in tasks:
        said[task.key] += [(emails.get(answer.account, answer.account), answer) for answer in task.answers]

    def latest(key: str | None) -> dict[str, Answer]:
        """One person counts once, however often they answered."""
        in_order = sorted(said[key], key=lambda named: named[1].time)
        return {name: answer for name, answer in in_order if answer.state in ANSWERS}

    judged = []
    for case in cases:
        rulings = latest(case.adjudication_key).items()
        ruling = {name: answer for name, answer in rulings if case.adjudicator in (name.casefold(), answer.account)}
        judged.append(Judged(case, latest(case.key), ruling, said[case.key] + said[case.adjudication_key]))
    return judged


def update_verdicts(study: Study) -> None:
    """Derive every verdict again, log each label that this changes, and withhold the flagged images."""
    with study.writing():
        judged = judge_cases(study)
        note_flags(study, [(j.case.picture, name) for j in judged for name, answer in j.everything if answer.flagged])
        changed = [j for j in judged if j.verdict != j.case.verdict]
        if not changed:
            return
        catalog = load_catalog(study)
        labels, corrections = (load_imported(study, catalog, kind)[0] for kind in ("labels", "corrections"))
        imported = np.where(corrections == UNKNOWN, labels, corrections)
        for item in changed:
            study.db.execute("UPDATE cases SET verdict = ? WHERE id = ?", (item.verdict, item.case.id))
            cell = cell_of(item.case, catalog)
            original = None if cell is None or imported[cell] == UNKNOWN else int(imported[cell])
            old, new = (LABEL_OF.get(verdict, original) for verdict in (item.case.verdict, item.verdict))
            if old != new:
                how = item.how if item.verdict in LABEL_OF else f"verdict withdrawn, now {item.verdict}"
                study.db.execute(
                    "INSERT INTO label_changes (case_id, old, new, people, how) VALUES (?, ?, ?, ?, ?)",
                    (item.case.id, old, new, item.people, how),
                )
