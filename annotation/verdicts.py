"""From people's answers to a verdict on each case, and from verdicts to corrected labels."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from privlabel.annotation import stored_cases
from privlabel.annotation.cases import Case, image_of
from privlabel.annotation.label_studio.answers import ANSWERS, Answer, AnswerState
from privlabel.core.ratings.arrays import UNKNOWN
from privlabel.core.taxonomy.one_class import NONE_OF_THESE
from privlabel.study.catalog import Catalog, load_catalog
from privlabel.study.database import Study
from privlabel.study.loading import load_ratings
from privlabel.study.shown_covers import note_shown
from privlabel.study.stored_covers import load_coverings, redacted_for
from privlabel.study.stored_verdicts import SETTLED, Verdict
from privlabel.study.withheld import doubt_again, note_flags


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
    def verdict(self) -> Verdict:
        if self.case.decision:
            return Verdict.ABSENT if self.case.decision == NONE_OF_THESE else Verdict(self.case.decision)
        states = {answer.state for answer in (self.ruling or self.answers).values()}
        if not self.ruling and len(self.answers) < self.case.annotators:
            return Verdict.PENDING
        return Verdict(states.pop()) if len(states) == 1 else Verdict.CONFLICT

    @property
    def instead(self) -> str | None:
        """The other class that everyone has named, or NONE_OF_THESE."""
        if self.case.decision == NONE_OF_THESE:
            return NONE_OF_THESE
        named = {self.case.wording.classes.get(answer.reason) for answer in (self.ruling or self.answers).values()}
        return named.pop() if self.verdict == Verdict.ABSENT and len(named) == 1 else None

    @property
    def has_doubts(self) -> bool:
        """Whether an annotator said anything but Absent."""
        return any(answer.state != AnswerState.ABSENT for answer in self.answers.values())

    def was_answered_by(self, account: str) -> bool:
        return bool(_given_by(account, self.answers))

    @property
    def how(self) -> str:
        return "decision" if self.case.decision else "adjudication" if self.ruling else "annotators"

    @property
    def people(self) -> str:
        return self.case.decided_by or ", ".join(sorted(self.ruling or self.answers))

    @property
    def reasons(self) -> list[str]:
        """Annotators give one only with Absent."""
        if self.case.reason:
            return self.case.reason.split("|")
        if self.verdict != Verdict.ABSENT:
            return []
        if self.case.decision == NONE_OF_THESE:
            return [NONE_OF_THESE.capitalize()]
        return sorted({answer.reason for answer in (*self.answers.values(), *self.ruling.values())} - {""})


def judge_cases(study: Study) -> list[Judged]:
    with study.reading():
        cases, tasks, emails = (
            stored_cases.load_cases(study),
            stored_cases.load_tasks(study),
            stored_cases.load_emails(study),
        )
    said: dict[str | None, list[tuple[str, Answer]]] = defaultdict(list)
    for task in tasks:
        said[task.key] += [(emails.get(answer.account, answer.account), answer) for answer in task.answers]

    def latest(key: str | None) -> dict[str, Answer]:
        """One person counts once, however often they answered."""
        in_order = sorted(said[key], key=lambda named: named[1].time)
        return {name: answer for name, answer in in_order if answer.state in ANSWERS}

    judged = []
    for case in cases:
        ruling = _given_by(case.adjudicator, latest(case.adjudication_key))
        judged.append(
            Judged(case, latest(case.review_key), ruling, said[case.review_key] + said[case.adjudication_key])
        )
    return judged


def _given_by(account: str | None, answers: Mapping[str, Answer]) -> dict[str, Answer]:
    """`account` is a number, or an email in lower case."""
    return {name: answer for name, answer in answers.items() if account in (name.casefold(), answer.account)}


def update_verdicts(study: Study) -> None:
    """Derive every verdict again, log each label that this changes, and withhold what a screening has found."""
    with study.writing():
        changed = [j for j in judge_cases(study) if (j.verdict, j.instead) != (j.case.verdict, j.case.instead)]
        if not changed:
            return
        catalog = load_catalog(study)
        before = load_ratings(study, [], catalog)
        for item in changed:
            stored_cases.save_verdict(study, item.case, item.verdict, item.instead)
        shown = [item for item in changed if item.case.covers and item.verdict == Verdict.PRESENT]
        note_flags(study, [(item.case.picture, "the screening") for item in shown if not item.case.redaction])
        _follow_covered(study, catalog, [item for item in changed if item.case.redaction])
        logged, now = before.corrected.copy(), load_ratings(study, [], catalog).corrected
        positions = {name: position for position, name in enumerate(before.taxonomy.ids)}
        for item in changed:
            if (image := catalog.find_picture(item.case.picture, item.case.file)) is None:
                continue
            how = item.how if item.verdict in SETTLED else f"verdict withdrawn, now {item.verdict}"
            for name in filter(positions.__contains__, [item.case.attribute_id, *item.case.rivals, *item.case.covers]):
                cell = image, positions[name]
                if logged[cell] != now[cell]:
                    old, new = (None if labels[cell] == UNKNOWN else int(labels[cell]) for labels in (logged, now))
                    stored_cases.log_change(study, item.case, name, old, new, item.people, how)
                    logged[cell] = now[cell]


def _follow_covered(study: Study, catalog: Catalog, changed: Sequence[Judged]) -> None:
    """What is found in a covered photo can be covered too, so it withholds nothing."""
    coverings = load_coverings(study, redacted_for(study)) if changed else {}
    for item in changed:
        if item.verdict == Verdict.PRESENT:
            doubt_again(study, item.case.picture)
        elif item.verdict == Verdict.ABSENT and item.case.decision:
            # Whoever decides goes by the covers as they are now.
            image = image_of(item.case, catalog)
            file = None if image is None else catalog.files[image]
            if file and (covering := coverings.get(file.found.sha256)):
                note_shown(study, item.case.staged_name, file.found.sha256, covering.boxes)
