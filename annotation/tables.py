"""A review as tables."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from itertools import combinations
from pathlib import PurePath

import numpy as np
import pandas as pd

from privlabel.annotation.cases import Case, cell_of, load_cases
from privlabel.annotation.exports import ANSWERS
from privlabel.annotation.verdicts import Judged
from privlabel.core.ratings import ANSWER_NAMES, UNKNOWN, Floats
from privlabel.core.study.attributes import load_taxonomy
from privlabel.core.study.catalog import Catalog
from privlabel.core.study.database import Study
from privlabel.core.study.loading import load_imported
from privlabel.core.study.withheld import withheld_contents

_DRAW_COLUMNS = ["selection", "case", "kind", "chance", "stratum", "stratum_size", "label", "panel"]
_CASE_COLUMNS = ["case", "image", "attribute", "verdict", "answers", "settled_by", "reasons", "state", "case_id"]


def _image_names(catalog: Catalog, cases: Iterable[Case]) -> dict[int, str]:
    """By case: the image that shows its picture now, else the one that did."""
    by_file = {file.id: name for name, file in zip(catalog.names, catalog.files, strict=True) if file}
    images = ((case, catalog.find_picture(case.picture, case.file)) for case in cases)
    return {case.id: by_file[case.file] if image is None else catalog.names[image] for case, image in images}


def draws_table(study: Study, catalog: Catalog, judged: Sequence[Judged]) -> pd.DataFrame:
    """One row for each time that a case was drawn, with how it stands now."""
    names, withheld = _image_names(catalog, (item.case for item in judged)), withheld_contents(study)

    def state(case: Case) -> str:
        return "withheld" if case.picture in withheld else "" if cell_of(case, catalog) else "outdated"

    rows = [
        (
            *(item.case.id, names[item.case.id], item.case.attribute_id, item.verdict, len(item.answers)),
            item.how if item.verdict in ANSWERS else "",
            "|".join(item.reasons) if item.verdict == "absent" else "",
            *(state(item.case), item.case.key),
        )
        for item in judged
    ]
    draws = pd.DataFrame(study.db.execute("SELECT * FROM draws ORDER BY selection").fetchall(), columns=_DRAW_COLUMNS)
    named = draws.assign(**{column: draws[column].map(ANSWER_NAMES) for column in ("label", "panel")})
    table = named.merge(pd.DataFrame(rows, columns=_CASE_COLUMNS), on="case").drop(columns="case")
    leading = ["image", "attribute", "kind", "verdict"]
    return table[[*leading, *table.columns.drop(leading)]]


def reviews_table(draws: pd.DataFrame) -> pd.DataFrame:
    """One row per case, as it was first drawn."""
    return draws.drop_duplicates("case_id").sort_values(["image", "attribute"], ignore_index=True)


def answers_table(catalog: Catalog, judged: Sequence[Judged]) -> pd.DataFrame:
    """Everything that annotators did, and whether it counts."""
    names = _image_names(catalog, (item.case for item in judged))
    rows = [
        (
            *(names[item.case.id], item.case.attribute_id, person, answer.state),
            int(answer is item.answers.get(person) or answer is item.ruling.get(person)),
            *(answer.reason, answer.note, int(answer.flagged)),
        )
        for item in judged
        for person, answer in item.everything
    ]
    return pd.DataFrame(
        rows, columns=["image", "attribute", "annotator", "answer", "counts", "reason", "note", "flagged"]
    )


def changes_table(study: Study, catalog: Catalog) -> pd.DataFrame:
    """What reviews have changed, and what the corrections in force change, oldest first."""
    cases = {case.id: case for case in load_cases(study)}
    names = _image_names(catalog, cases.values())
    changes = study.db.execute("SELECT case_id, old, new, people, how, created FROM label_changes ORDER BY id")
    reviewed = [(names[case], cases[case].attribute_id, *change) for case, *change in changes]
    frame = pd.DataFrame(
        [*_imported_corrections(study, catalog), *reviewed],
        columns=["image", "attribute", "old", "new", "by", "how", "time"],
    )
    return frame.astype({"old": "Int64", "new": "Int64"}).sort_values("time", kind="stable", ignore_index=True)


def _imported_corrections(study: Study, catalog: Catalog) -> list[tuple[str, str, int | None, int, str, str, str]]:
    ids = load_taxonomy(study).ids
    (labels, _), (corrections, since) = (load_imported(study, catalog, kind) for kind in ("labels", "corrections"))
    sources = {
        source: (credit or PurePath(name).name, created)
        for source, name, credit, created in study.db.execute("SELECT id, name, credit, created FROM sources")
    }
    rows = []
    for image, attribute in np.argwhere((corrections != UNKNOWN) & (corrections != labels)).tolist():
        old, new = int(labels[image, attribute]), int(corrections[image, attribute])
        by, time = sources[since[image, attribute]]
        rows.append(
            (catalog.names[image], ids[attribute], None if old == UNKNOWN else old, new, by, "correction", time)
        )
    return rows


def annotators_table(judged: Sequence[Judged], reviews: pd.DataFrame) -> pd.DataFrame:
    """Each annotator's answers, and how many controls they answered as the label and the panel do."""
    is_control = reviews["kind"] == "control"
    expected = dict(zip(reviews["case_id"][is_control], reviews["label"][is_control], strict=True))
    tallies: dict[str, Counter[str]] = defaultdict(Counter)
    for item in judged:
        for person, answer in item.answers.items():
            tallies[person].update(["answers", answer.state])
            if item.case.key in expected:
                tallies[person].update(controls=1, controls_agreed=int(answer.state == expected[item.case.key]))
    columns = ["answers", *ANSWERS, "controls", "controls_agreed"]
    rows = [(person, *(tally[column] for column in columns)) for person, tally in sorted(tallies.items())]
    return pd.DataFrame(rows, columns=["annotator", *columns])


def annotator_pairs_table(judged: Sequence[Judged]) -> pd.DataFrame:
    """Raw agreement and Cohen's (1960) kappa over the three answers, for each pair with cases in common."""
    confusions: dict[tuple[str, str], Floats] = defaultdict(lambda: np.zeros((len(ANSWERS), len(ANSWERS))))
    for item in judged:
        for a, b in combinations(sorted(item.answers), 2):
            confusions[a, b][ANSWERS.index(item.answers[a].state), ANSWERS.index(item.answers[b].state)] += 1
    rows = []
    for pair, confusion in sorted(confusions.items()):
        n = int(confusion.sum())
        raw, chance = np.trace(confusion) / n, confusion.sum(axis=0) @ confusion.sum(axis=1) / n**2
        rows.append((*pair, n, raw, (raw - chance) / (1 - chance) if chance < 1 else np.nan))
    return pd.DataFrame(rows, columns=["annotator_a", "annotator_b", "n", "agreement", "cohen_kappa"])
