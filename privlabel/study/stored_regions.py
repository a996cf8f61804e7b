"""Regions. Those that a run has found here are keyed as its votes are, by image content and the question's wording."""

import json
from collections.abc import Collection, Iterable, Mapping, Sequence

import numpy as np
import pandas as pd

from privlabel.core.boxes import SIDES, Box, Origin
from privlabel.core.ratings.arrays import Floats, Positions, Run
from privlabel.study.catalog import Catalog
from privlabel.study.database import Study
from privlabel.study.drawn_boxes import load_box_edits
from privlabel.study.imported_boxes import load_boxes

REGION_COLUMNS = ["image", "attribute", "source", "run", "score", *SIDES]
_FOUND = np.dtype([("content", np.intp), ("question", np.intp), *((name, np.float64) for name in ["score", *SIDES])])


def save_found(study: Study, run: Run, content: int, found: Iterable[tuple[int, float, Box]]) -> None:
    """Each with its question's id and its score. They replace what the run had for those questions."""
    rows = [(run.id, content, question, run.origin, score, *box) for question, score, box in found]
    with study.writing():
        study.db.executemany(
            "DELETE FROM regions WHERE run = ? AND content = ? AND question = ?", {row[:3] for row in rows}
        )
        study.db.executemany(
            "INSERT INTO regions (run, content, question, origin, score, x0, y0, x1, y1) VALUES (?,?,?,?,?,?,?,?,?)",
            rows,
        )


def pass_over(study: Study, run: Run, contents: Iterable[int], reason: str) -> None:
    """Note why a detector has no regions for some images, so that they are not tried on every resume."""
    with study.writing():
        rows = [(run.id, content, reason) for content in contents]
        study.db.executemany("INSERT OR IGNORE INTO passed_over VALUES (?, ?, ?)", rows)


def passed_over(study: Study, run: Run) -> dict[int, str]:
    """The reasons, by content."""
    return dict(study.db.execute("SELECT content, reason FROM passed_over WHERE run = ?", (run.id,)))


def searched_contents(study: Study, run: Run) -> set[int]:
    return {one for (one,) in study.db.execute("SELECT DISTINCT content FROM regions WHERE run = ?", (run.id,))}


def settled_contents(study: Study, run: Run, questions: Collection[int]) -> set[int]:
    """Those that a detector has passed over, or searched for all of these, which always leaves a box for each."""
    rows = study.db.execute(
        """SELECT content FROM regions WHERE run = ? AND question IN (SELECT value FROM json_each(?))
           GROUP BY content HAVING count(DISTINCT question) = ?""",
        (run.id, json.dumps(list(questions)), len(questions)),
    )
    return {content for (content,) in rows} | passed_over(study, run).keys()


def share_regions(study: Study, origin: int, target: int) -> None:
    """Give a content what runs have found in another with the same pixels."""
    study.db.execute(
        """INSERT INTO regions (run, content, question, origin, score, x0, y0, x1, y1)
           SELECT run, ?1, question, origin, score, x0, y0, x1, y1 FROM regions AS theirs
           WHERE run IN (SELECT id FROM runs) AND content = ?2 AND NOT EXISTS (
               SELECT 1 FROM regions WHERE run = theirs.run AND content = ?1 AND question = theirs.question)""",
        (target, origin),
    )


def load_found(
    study: Study, catalog: Catalog, run: Run, images: Positions | None = None, least: Mapping[int, float] | None = None
) -> pd.DataFrame:
    """`image`, `question`, `score` and the sides of all that a run has found in these images, or in any.

    `least` limits that to some questions, by their ids, each from a score on.
    """
    chosen = np.arange(len(catalog.names)) if images is None else np.unique(images)
    chosen = chosen[catalog.usable_contents[chosen] > 0]
    query = "SELECT content, question, score, x0, y0, x1, y1 FROM regions WHERE run = ?"
    if least:
        cases = " ".join(f"WHEN {question:d} THEN {score:.17g}" for question, score in least.items())
        query += f" AND score >= {min(least.values()):.17g} AND score >= CASE question {cases} END"
    if images is None:
        rows = study.db.execute(query, (run.id,))
    else:
        contents = json.dumps(catalog.contents[chosen].tolist())
        rows = study.db.execute(f"{query} AND content IN (SELECT value FROM json_each(?))", (run.id, contents))
    # Identical files share their regions.
    files = pd.DataFrame({"image": chosen, "content": catalog.contents[chosen]})
    return files.merge(pd.DataFrame(np.fromiter(rows, _FOUND))).drop(columns="content")


def regions_state(study: Study, run: Run) -> tuple[float, ...]:
    """Changes with the run's regions, and takes no reading of them."""
    query = "SELECT count(*), total(rowid), total(content) FROM regions WHERE run = ?"
    return study.remembered(f"regions of {run.id}", lambda: tuple(study.db.execute(query, (run.id,)).fetchone()))


def question_texts(study: Study) -> dict[int, str]:
    return dict(study.db.execute("SELECT id, text FROM questions"))


def load_regions(
    study: Study,
    catalog: Catalog,
    runs: Sequence[Run],
    images: Positions | None = None,
    least: Mapping[int, Floats] | None = None,
) -> pd.DataFrame:
    """REGION_COLUMNS, with positions for `image` and `attribute`, and each score as its run gave it.

    Annotations and drawn boxes come with any runs. Their `run` is 0, and they have no score. `least` has, by the id of
    a detector's run, the score for each attribute below which its boxes need not be read.
    """
    frames = [_drawn(study, catalog, images)]
    for run in (run for run in runs if run.origin in (Origin.DETECTOR, Origin.OCR)):
        asked = study.db.execute(
            """SELECT question, position FROM run_questions JOIN attributes ON attributes.id = attribute
               WHERE run = ? AND position NOT NULL""",
            (run.id,),
        )
        attributes = pd.DataFrame(asked.fetchall(), columns=["question", "attribute"], dtype=np.intp)
        floors = None
        if least and run.id in least:
            scores = attributes.assign(least=least[run.id][attributes["attribute"]]).groupby("question")["least"].min()
            floors = dict(zip(scores.index.tolist(), scores.tolist(), strict=True))
        found = load_found(study, catalog, run, images, floors).merge(attributes)
        frames.append(found.assign(source=str(run.origin), run=run.id)[REGION_COLUMNS])
    # Corrections outrank labels, whichever came first.
    imports = sorted(catalog.sources, key=lambda source: source.kind == "corrections")
    for owner in (None, *(run.id for run in runs if run.imported)):
        if sources := [source for source in imports if source.run == owner]:
            origin = Origin.PREDICTION if owner else Origin.ANNOTATION
            boxes = load_boxes(study, catalog, sources, images)
            frames.append(boxes.assign(source=str(origin), run=owner or 0)[REGION_COLUMNS])
    return pd.concat(frames, ignore_index=True)


def _drawn(study: Study, catalog: Catalog, images: Positions | None) -> pd.DataFrame:
    edits = load_box_edits(study)
    positions = dict(study.db.execute("SELECT name, position FROM attributes WHERE position NOT NULL"))
    edited = np.flatnonzero(np.isin(catalog.contents, list(edits)))
    rows = [
        (image, positions[edit.attribute], str(Origin.PERSON), 0, np.nan, *edit.box)
        for image in (edited if images is None else np.intersect1d(edited, images))
        for edit in edits[catalog.contents[image]]
        if edit.attribute in positions
    ]
    kinds = {"image": "int64", "attribute": "int64", "source": "str", "run": "int64"}
    return pd.DataFrame(rows, columns=REGION_COLUMNS).astype(dict.fromkeys(REGION_COLUMNS, "float64") | kinds)
