"""How a review stands."""

from collections import Counter
from dataclasses import dataclass

import pandas as pd

from privlabel.annotation import tables
from privlabel.annotation.exports import ANSWERS
from privlabel.annotation.verdicts import VERDICTS, judge_cases
from privlabel.core.files import PathLike
from privlabel.core.study.catalog import load_catalog
from privlabel.core.study.database import Study, open_study
from privlabel.core.study.withheld import withheld_contents
from privlabel.core.wording import count, some

_IGNORED = {
    "skipped": "skipped",
    "draft": "only a draft",
    "empty": "without a valid choice",
    "overwritten": "overwritten by another person",
}


@dataclass(frozen=True)
class ReviewStatus:
    """As of the last pull. `print` gives it as sentences."""

    reviews: pd.DataFrame
    """The table of that name."""
    annotators: pd.DataFrame
    pairs: pd.DataFrame
    """Agreement between each two annotators."""
    ignored: dict[str, int]
    """Answers that count for nothing, by cause."""
    withheld: list[str]

    def __str__(self) -> str:
        if self.reviews.empty:
            return "No case has been pushed. Start with `privlabel review push`."
        live = self.reviews[self.reviews["state"] == ""]
        verdicts = Counter(live["verdict"])
        settled = live[live["verdict"].isin(["present", "absent"])]
        corrected = settled["label"].notna() & (settled["verdict"] != settled["label"])
        lines = [
            f"{count(len(live), 'case')}, {count(int((live['kind'] == 'control').sum()), 'control')} among them: "
            + ", ".join(f"{verdicts[verdict]:,} {verdict}" for verdict in VERDICTS)
            + ".",
            f"{count(int(corrected.sum()), 'label')} corrected, {int(settled['label'].isna().sum()):,} added.",
        ]
        for person in self.annotators.to_dict("records"):
            controls = f"; agrees with {person['controls_agreed']} of {count(person['controls'], 'control')}"
            answers = ", ".join(f"{person[answer]} {answer}" for answer in ANSWERS)
            lines.append(f"Annotator {person['annotator']}: {answers}{controls if person['controls'] else ''}.")
        for a, b, n, agreement, kappa in self.pairs.itertuples(index=False):
            beyond_chance = "" if pd.isna(kappa) else f", Cohen's kappa {kappa:.2f}"
            lines.append(f"{a} and {b} agree on {agreement:.0%} of {count(n, 'case')}{beyond_chance}.")
        if self.ignored:
            lines.append(
                f"Not counted: {', '.join(f'{n} {cause}' for cause, n in self.ignored.items())}. See `export answers`."
            )
        if self.withheld:
            lines.append(f"Withheld: {some(self.withheld)}.")
        if conflicts := [f"{row.image} ({row.attribute})" for row in live[live["verdict"] == "conflict"].itertuples()]:
            lines.append(
                f"Conflicts: {some(conflicts)}. Use `review push --adjudicate ACCOUNT` or `review decide FILE`."
            )
        return "\n".join(lines)


def review_status(*, study: PathLike) -> ReviewStatus:
    """Progress, conflicts and agreement, as of the last pull. It needs no server."""
    with open_study(study) as opened:
        return status_of(opened)


def status_of(study: Study) -> ReviewStatus:
    with study.reading():
        catalog, judged, withheld = load_catalog(study), judge_cases(study), withheld_contents(study)
        reviews = tables.reviews_table(tables.draws_table(study, catalog, judged))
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
        tables.annotators_table(judged, reviews),
        tables.annotator_pairs_table(judged),
        dict(Counter(causes)),
        flagged,
    )
