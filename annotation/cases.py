"""The study's record of what was sent to review."""

import hashlib
import json
import secrets
from collections.abc import Mapping, Sequence
from dataclasses import astuple, dataclass
from typing import Any, Literal

from privlabel.annotation.selection import Draw
from privlabel.core.ratings import Codes, Ratings
from privlabel.core.study.attributes import attribute_ids
from privlabel.core.study.catalog import Catalog
from privlabel.core.study.database import Study
from privlabel.core.taxonomy import Attribute

Role = Literal["review", "adjudication"]
ROLES: tuple[Role, ...] = ("review", "adjudication")


@dataclass(frozen=True)
class Case:
    id: int
    key: str
    file: int
    picture: int
    attribute: int | None
    """Its position in the taxonomy; None if a later taxonomy has left it out."""
    attribute_id: str
    staged_name: str
    wording: str
    annotators: int
    adjudicator: str | None
    adjudication_key: str | None
    decision: str | None
    decided_by: str | None
    verdict: str

    def task_key(self, role: Role) -> str | None:
        return self.key if role == "review" else self.adjudication_key

    def is_open(self, role: Role) -> bool:
        """Whether it waits for an answer in this kind of project."""
        return self.verdict == ("pending" if role == "review" else "conflict") and self.task_key(role) is not None


def load_cases(study: Study) -> list[Case]:
    rows = study.db.execute(
        """SELECT cases.id, key, file, content, position, name, staged_name, wording, annotators, adjudicator,
                  adjudication_key, decision, decided_by, verdict
           FROM cases JOIN attributes ON attributes.id = attribute ORDER BY cases.id"""
    )
    return [Case(*row) for row in rows]


def cell_of(case: Case, catalog: Catalog) -> tuple[int, int] | None:
    """The case's image and attribute positions; None if its picture is gone, or the taxonomy has changed since."""
    image = catalog.find_picture(case.picture, case.file)
    return None if image is None or case.attribute is None else (image, case.attribute)


def record_selection(
    study: Study, catalog: Catalog, ratings: Ratings, panel: Codes, draws: Sequence[Draw], options: Mapping[str, Any]
) -> None:
    """Store the draws, and make a case of each cell that is not one yet. Storing the same ones again does nothing."""
    attributes = attribute_ids(study)
    earlier = {cell_of(case, catalog): (case.file, case.picture) for case in load_cases(study)}
    files = {image: (file.id, file.picture) for image, file in enumerate(catalog.files) if file}
    identities = {
        draw: (*earlier.get((draw.image, draw.attribute), files[draw.image]), attributes[draw.attribute])
        for draw in draws
    }
    drawn = sorted((*identities[draw], *astuple(draw)[2:]) for draw in draws if draw.kind != "control")
    with study.writing():
        selection = study.db.execute(
            "INSERT OR IGNORE INTO selections (options, digest) VALUES (?, ?) RETURNING id",
            (json.dumps(options, sort_keys=True), hashlib.sha256(repr(drawn).encode()).hexdigest()),
        ).fetchall()
        if not selection:
            return
        staged_names = dict(study.db.execute("SELECT content, staged_name FROM cases"))
        # Not seeded: whoever knew the seed could tell the controls by their places.
        for draw in secrets.SystemRandom().sample(list(draws), len(draws)):
            identity = identities[draw]
            study.db.execute(
                """INSERT OR IGNORE INTO cases (file, content, attribute, key, staged_name, wording, annotators)
                   VALUES (?, ?, ?, ?, ?, ?, ?)""",
                (
                    *identity,
                    _opaque(),
                    staged_names.setdefault(identity[1], f"{_opaque()}.jpg"),
                    _wording(ratings.taxonomy[draw.attribute]),
                    options["annotators"],
                ),
            )
            cell = draw.image, draw.attribute
            study.db.execute(
                """INSERT INTO draws SELECT ?, id, ?, ?, ?, ?, ?, ? FROM cases
                   WHERE file = ? AND content = ? AND attribute = ?""",
                (*selection[0], *astuple(draw)[2:], int(ratings.labels[cell]), int(panel[cell]), *identity),
            )


def set_annotators(study: Study, annotators: int) -> None:
    """Change how many people the pending cases need."""
    study.db.execute("UPDATE cases SET annotators = ? WHERE verdict = 'pending'", (annotators,))


def assign_conflicts(study: Study, account: str) -> None:
    with study.writing():
        study.db.executemany(
            "UPDATE cases SET adjudicator = ?, adjudication_key = coalesce(adjudication_key, ?) WHERE id = ?",
            [(account, _opaque(), case.id) for case in load_cases(study) if case.verdict == "conflict"],
        )


def _opaque() -> str:
    # The letter keeps spreadsheets and JSON readers from taking it for a number.
    return f"k{secrets.token_hex(10)}"


def _wording(attribute: Attribute) -> str:
    fields = ("question", "definition", "guidance", "reasons")
    return json.dumps({field: getattr(attribute, field) for field in fields})
