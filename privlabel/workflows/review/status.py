"""How a review stands."""

from collections import Counter
from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any

import pandas as pd

from privlabel.annotation import people, tables
from privlabel.annotation.exports import ANSWERS, AnswerState
from privlabel.core.ratings.reviews import SETTLED, Kind, Standing, Verdict
from privlabel.core.study.database import Study, open_study
from privlabel.core.study.withheld import withheld_contents
from privlabel.core.system.files import PathLike
from privlabel.core.wording import count, duration, some
from privlabel.evaluation.designs.advice import Advice
from privlabel.results.results import Results
from privlabel.results.reviewing import review_advice, review_progress
from privlabel.results.screening import Screening, screening_of
from privlabel.workflows.declaring.decorators import command
from privlabel.workflows.display import Displayed

_IGNORED: dict[str, str] = {
    AnswerState.SKIPPED: "skipped",
    AnswerState.DRAFT: "only a draft",
    AnswerState.EMPTY: "without a valid choice",
    AnswerState.OVERWRITTEN: "overwritten by another person",
    AnswerState.UNSEEN: "given after the image was taken away",
}


@dataclass(frozen=True)
class ReviewStatus(Displayed):
    """As of the last pull. `print` gives it as sentences."""

    reviews: pd.DataFrame
    """The table of that name."""
    annotators: pd.DataFrame
    pairs: pd.DataFrame
    """Agreement between each two annotators."""
    ignored: dict[str, int]
    """Answers that count for nothing, by cause."""
    withheld: list[str]
    progress: pd.DataFrame
    """The table of that name."""
    _advice: Advice | None
    _screening: Screening | None
    _next_tasks: int

    @property
    def go_on(self) -> bool:
        """Whether another round is advised."""
        return bool(self._advice and self._advice.go_on)

    def __str__(self) -> str:
        if self.reviews.empty:
            return "No case has been pushed. Start with `privlabel review push`."
        screened = [f"{count(found.kept, 'image')} kept. {found.outcome}"] if (found := self._screening) else []
        return "\n\n".join("\n".join(lines) for lines in (self._cases(), self._errors(), screened) if lines)

    def _errors(self) -> list[str]:
        if not self._advice:
            return []
        left = [
            "" if pd.isna(row["left"]) else f"{row['left']:,.0f} [{row['left_low']:,.0f}, {row['left_high']:,.0f}]"
            for row in self.progress.to_dict("records")
        ]
        shares = self.progress["next_yield"].map("{:.0%}".format, na_action="ignore").fillna("")
        table = self.progress[["attribute", "reviewed", "found"]].copy()
        table["left [95%]"], table["next yield"] = left, shares
        return [table.to_string(index=False), "", *self._advice.figures, self._advice.decision]

    def _annotator(self, person: dict[Hashable, Any]) -> str:
        parts = [", ".join(f"{person[answer]} {answer}" for answer in ANSWERS)]
        if person["settled"]:
            parts.append(f"agrees with {person['settled_agreed']} of {count(person['settled'], 'settled case')}")
        if person["controls"]:
            parts.append(f"agrees with {person['controls_agreed']} of {count(person['controls'], 'control')}")
        if pd.notna(seconds := person["seconds"]):
            next_round = f", so {duration(seconds * self._next_tasks)} for the next round" if self._next_tasks else ""
            parts.append(f"{seconds:.1f} s a task{next_round}")
        return f"Annotator {person['annotator']}: {'; '.join(parts)}."

    def _cases(self) -> list[str]:
        live = self.reviews[self.reviews["state"] == Standing.CURRENT]
        verdicts, controls = Counter(live["verdict"]), int((live["kind"] == Kind.CONTROL).sum())
        among = f", {count(controls, 'control')} among them" if controls else ""
        lines = [f"{count(len(live), 'case')}{among}: {', '.join(f'{verdicts[v]:,} {v}' for v in Verdict)}."]
        if added := int(live["label"][live["verdict"].isin(SETTLED) & (live["kind"] != Kind.SCREEN)].isna().sum()):
            lines.append(f"{count(added, 'label')} added.")
        lines += map(self._annotator, self.annotators.to_dict("records"))
        for a, b, n, agreement, kappa in self.pairs.itertuples(index=False):
            beyond_chance = "" if pd.isna(kappa) else f", Cohen's kappa {kappa:.2f}"
            lines.append(f"{a} and {b} agree on {agreement:.0%} of {count(n, 'case')}{beyond_chance}.")
        if self.ignored:
            lines.append(
                f"Not counted: {', '.join(f'{n} {cause}' for cause, n in self.ignored.items())}. See `export answers`."
            )
        if self.withheld:
            lines.append(f"Withheld: {some(self.withheld)}.")
        disputed = live[live["verdict"] == Verdict.CONFLICT]
        if conflicts := [f"{row.image} ({row.attribute})" for row in disputed.itertuples()]:
            lines.append(
                f"Conflicts: {some(conflicts)}. Use `review push --adjudicate ACCOUNT` or `review decide FILE`."
            )
        return lines


@command("review status")
def review_status(*, study: PathLike) -> ReviewStatus:
    """Show the errors found and left, and whether to go on, as of the last pull. It needs no server.

    Examples:
        privlabel review status --study my-study
    """
    with open_study(study) as opened:
        return status_of(opened)


def status_of(study: Study) -> ReviewStatus:
    with study.reading():
        results = Results(study)
        catalog, judged, withheld = results.catalog, results.judged, withheld_contents(study)
        screening = screening_of(results)
        reviews, progress = tables.reviews_table(results.draws), review_progress(results)
    answers = tables.answers_table(catalog, judged)
    causes = [
        _IGNORED.get(state, "repeated, or not the adjudicator's") for state in answers["answer"][answers["counts"] == 0]
    ]
    flagged = [
        f"{name} (by {withheld[file.content]})"
        for name, file in zip(catalog.names, catalog.files, strict=True)
        if file and file.content in withheld
    ]
    return ReviewStatus(
        reviews,
        people.annotators_table(judged, reviews),
        people.annotator_pairs_table(judged),
        dict(Counter(causes)),
        flagged,
        progress.table,
        review_advice(results, progress),
        screening,
        progress.next_tasks,
    )
