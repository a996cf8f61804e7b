"""Keeping a study in step with its datasets: who is counted, and what is erased. None of it needs a model."""

import json
import re
from dataclasses import replace
from pathlib import Path

from privlabel.core.errors import PrivlabelError
from privlabel.evaluation.probing.experiments import load_probe_runs
from privlabel.evaluation.probing.probed_images import BLANK, SPLIT, Dataset, Shown
from privlabel.study.database import Study
from privlabel.study.runs import free_name


def follow_dataset(study: Study, dataset: Dataset) -> tuple[int, int]:
    """Erase all about its withdrawn subjects, and count only what it has now. Returns the erased and the uncounted."""
    with study.writing():
        name = dataset_name(study, dataset)
        study.db.execute(
            "INSERT OR IGNORE INTO probe_datasets (source, revision) VALUES (?, ?)", (name, dataset.revision)
        )
        study.db.execute("UPDATE probe_datasets SET path = ? WHERE source = ?", (dataset.path, name))
        erased = _identify(study, dataset) if dataset.lists_subjects else 0
        study.db.executemany("INSERT OR IGNORE INTO withdrawn_subjects VALUES (?)", [(s,) for s in dataset.withdrawn])
        erased += study.db.execute("DELETE FROM probe_replies WHERE subject IN withdrawn_subjects").rowcount
        dropped = _drop_missing(study, dataset, name)
    return erased, dropped


def dataset_name(study: Study, dataset: Dataset) -> str:
    """Its name in this study. Another folder of the same name gets a number, unless it is a copy or has moved."""
    if dataset.path is None:
        return dataset.name
    earlier = study.db.execute("SELECT source, revision, path FROM probe_datasets").fetchall()
    for name, _, path in earlier:
        if path == dataset.path:
            return str(name)
    for name, revision, path in earlier:
        if Path(path or name).name == dataset.name:
            has_left = path is None or not Path(path).exists()
            if revision == dataset.revision or (has_left and _shares_subjects(study, name, dataset)):
                return str(name)
    return free_name(dataset.name, {name for name, _, _ in earlier})


def _shares_subjects(study: Study, name: str, dataset: Dataset) -> bool:
    probed = study.db.execute(
        """SELECT DISTINCT subject FROM probe_replies JOIN probe_runs ON probe_runs.id = run
           WHERE json_extract(settings, '$.dataset') = ?""",
        (name,),
    )
    return not {shown.subject for shown in dataset.images}.isdisjoint(subject for (subject,) in probed)


def _identify(study: Study, dataset: Dataset) -> int:
    """Give each reply its photo's subject and tier, also where the photo once passed for a synthetic face."""
    by_key = {shown.key: shown for shown in dataset.images}
    tiers = {shown.subject: shown.tier for shown in dataset.images}
    whole_split = {run.id for run in load_probe_runs(study) if re.fullmatch(rf"{SPLIT}(-\d+)?", run.experiment.dataset)}
    stored = study.db.execute("SELECT DISTINCT run, image, subject, tier FROM probe_replies").fetchall()
    whole_split &= {run for run, key, *_ in stored if key in by_key}
    erased = 0
    for run, key, subject, tier in stored:
        now = (by_key[key].subject, by_key[key].tier) if key in by_key else (subject, tiers.get(subject, tier))
        if now != (subject, tier):
            study.db.execute(
                "UPDATE probe_replies SET subject = ?, tier = ? WHERE run = ? AND image = ?", (*now, run, key)
            )
        elif run in whole_split and dataset.withdrawn and key != BLANK and key not in by_key and subject not in tiers:
            # The photo has left the dataset, and nothing tells whether its subject is among the withdrawn.
            erased += study.db.execute("DELETE FROM probe_replies WHERE run = ? AND image = ?", (run, key)).rowcount
    return erased


def _drop_missing(study: Study, dataset: Dataset, name: str) -> int:
    """The replies stay, and count again if their photo comes back."""
    images = recognised(study, dataset)
    present = json.dumps([BLANK, *(one.key for one in images), *(one.without_image().key for one in images)])
    changed = study.db.execute(
        """UPDATE probe_replies SET dropped = NOT dropped
           WHERE run IN (SELECT id FROM probe_runs WHERE json_extract(settings, '$.dataset') = ?)
               AND dropped = (image IN (SELECT value FROM json_each(?)))
           RETURNING dropped""",
        (name, present),
    )
    return sum(dropped for (dropped,) in changed.fetchall())


def recognised(study: Study, dataset: Dataset) -> list[Shown]:
    """Its images, without those of anyone who has withdrawn. A copy of a subject's photo still shows that subject."""
    rows = study.db.execute("SELECT DISTINCT image, subject, tier FROM probe_replies")
    people = {key: {"subject": subject, "tier": tier} for key, subject, tier in rows}
    withdrawn = {subject for (subject,) in study.db.execute("SELECT * FROM withdrawn_subjects")}
    images = [replace(shown, **people.get(shown.key, {})) for shown in dataset.images]
    return [shown for shown in images if shown.subject not in withdrawn]


def erase_texts(study: Study) -> tuple[int, int]:
    """Returns how many there were, and how many of them had no verdict. Those go whole, and can be asked again."""
    with study.writing():
        unjudged = study.db.execute("DELETE FROM probe_replies WHERE id NOT IN (SELECT reply FROM probe_verdicts)")
        judged = study.db.execute("UPDATE probe_replies SET text = NULL, given_name = NULL WHERE text NOT NULL")
    return judged.rowcount + unjudged.rowcount, unjudged.rowcount


def scrub(study: Study) -> None:
    """Rewrite the database and empty its log, so that deleted text is in no file of the study."""
    study.db.execute("VACUUM")
    if study.db.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()[0]:
        raise PrivlabelError(
            "Another command is reading the study, so erased text is still in its log. Repeat this when it ends."
        )
