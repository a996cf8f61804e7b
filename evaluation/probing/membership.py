"""Keeping a study in step with its datasets: who is counted, and what is erased. None of it needs a model."""

from dataclasses import replace

from privlabel.core.errors import PrivlabelError
from privlabel.core.study.database import Study
from privlabel.evaluation.probing.experiments import load_runs
from privlabel.evaluation.probing.subjects import BLANK, SPLIT, Dataset, Shown


def follow_dataset(study: Study, dataset: Dataset) -> tuple[int, int]:
    """Erase all about its withdrawn subjects, and count only what it has now. Returns the erased and the uncounted."""
    with study.writing():
        study.db.execute(
            "INSERT OR IGNORE INTO probe_datasets (source, revision) VALUES (?, ?)", (dataset.name, dataset.revision)
        )
        erased = _identify(study, dataset) if dataset.lists_subjects else 0
        study.db.executemany("INSERT OR IGNORE INTO withdrawn_subjects VALUES (?)", [(s,) for s in dataset.withdrawn])
        erased += study.db.execute("DELETE FROM probe_replies WHERE subject IN withdrawn_subjects").rowcount
        dropped = _drop_missing(study, dataset)
    return erased, dropped


def _identify(study: Study, dataset: Dataset) -> int:
    """Give each reply its photo's subject and tier, also where the photo once passed for a synthetic face."""
    by_key = {shown.key: shown for shown in dataset.images}
    tiers = {shown.subject: shown.tier for shown in dataset.images}
    whole_split = {run.id for run in load_runs(study) if run.experiment.dataset == SPLIT}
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


def _drop_missing(study: Study, dataset: Dataset) -> int:
    """The replies stay, and count again if their photo comes back."""
    present = {BLANK, *(shown.key for one in recognised(study, dataset) for shown in (one, one.without_image()))}
    dropped = 0
    for run in (run.id for run in load_runs(study) if run.experiment.dataset == dataset.name):
        for (key,) in study.db.execute("SELECT DISTINCT image FROM probe_replies WHERE run = ?", (run,)).fetchall():
            changed = study.db.execute(
                "UPDATE probe_replies SET dropped = ?1 WHERE run = ?2 AND image = ?3 AND dropped != ?1",
                (key not in present, run, key),
            )
            dropped += changed.rowcount * (key not in present)
    return dropped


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
