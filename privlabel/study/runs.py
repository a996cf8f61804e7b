"""Runs, and the panel: the runs that count as raters, one per model."""

import json
from collections.abc import Callable, Collection, Iterable, Sequence
from itertools import chain, count

from privlabel.core.arguments import as_list
from privlabel.core.errors import PrivlabelError, did_you_mean
from privlabel.core.messages import log
from privlabel.core.ratings.arrays import Run
from privlabel.core.ratings.run_settings import Provenance, RunSettings, from_fields, to_fields
from privlabel.study.database import Study
from privlabel.study.kept_arrays import forget_kept
from privlabel.study.room import require_room_for_votes


def load_runs(study: Study) -> list[Run]:
    rows = study.db.execute("SELECT id, name, model, settings, in_panel, provenance FROM runs ORDER BY id")
    return [
        Run(run, name, model, from_fields(json.loads(settings)), bool(panel), json.loads(provenance))
        for run, name, model, settings, panel, provenance in rows
    ]


def note_provenance(study: Study, run: Run | int, more: Iterable[Provenance]) -> None:
    """Before results are stored. A number is a probe run's."""
    table, number = ("runs", run.id) if isinstance(run, Run) else ("probe_runs", run)
    with study.writing():
        for one in more:
            study.db.execute(
                f"""UPDATE {table} SET provenance = json_insert(provenance, '$[#]', json(?1))
                    WHERE id = ?2 AND json(?1) NOT IN (SELECT value FROM json_each(provenance))""",
                (json.dumps(one), number),
            )


def find_runs(study: Study, names: Sequence[str] | None) -> list[Run]:
    """The named runs, or the panel. A model's id stands for its run in the panel."""
    runs = load_runs(study)
    if not names:
        return [run for run in runs if run.in_panel]
    names = as_list(names)
    by_name = {run.model: run for run in runs if run.in_panel} | {run.name: run for run in runs}
    for name in names:
        if name not in by_name:
            raise PrivlabelError(
                f"The study has no run {name!r}.{did_you_mean(name, by_name)} `privlabel runs` lists them."
            )
    return list({by_name[name].id: by_name[name] for name in names}.values())


def runs_with(study: Study, model: str, settings: RunSettings) -> list[Run]:
    return [run for run in load_runs(study) if run.model == model and run.settings == settings]


def free_name(name: str, taken: Collection[str]) -> str:
    numbered = (f"{name}-{number}" for number in count(2))
    return next(free for free in chain([name], numbered) if free not in taken)


def add_run(study: Study, model: str, settings: RunSettings, name: str) -> Run:
    """Add a run, with a number after its name if that is taken."""
    with study.writing():
        name = free_name(name, {run.name for run in load_runs(study)})
        run = study.db.execute(
            "INSERT INTO runs (name, model, settings) VALUES (?, ?, ?)",
            (name, model, json.dumps(to_fields(settings))),
        ).lastrowid
    return Run(int(run or 0), name, model, settings, in_panel=False)


def find_or_add_run(
    study: Study, model: str, settings: RunSettings, name: str, continues: Callable[[Run], bool] = lambda _: True
) -> Run:
    """The latest with these settings that the work `continues`, else a new one."""
    earlier = filter(continues, reversed(runs_with(study, model, settings)))
    return next(earlier, None) or add_run(study, model, settings, name)


def set_panel(study: Study, runs: Sequence[Run]) -> None:
    """Make exactly these runs the panel, and print each change."""
    by_model: dict[str, Run] = {}
    for run in runs:
        if (rival := by_model.setdefault(run.model, run)).id != run.id:
            raise PrivlabelError(
                f"{rival.name} and {run.name} are runs of one model, and a panel has one run per model. Choose one."
            )
    with study.writing():
        if not all(run.is_encoder for run in runs):
            require_room_for_votes(study)
        before = {run.id: run.name for run in find_runs(study, None)}
        after = {run.id: run.name for run in runs}
        study.db.execute("UPDATE runs SET in_panel = 0")
        study.db.executemany("UPDATE runs SET in_panel = 1 WHERE id = ?", [(run,) for run in after])
    for run_id, name in before.items():
        if run_id not in after:
            log.info("Panel: %s leaves, and stays in the study for comparison.", name)
    for run_id, name in after.items():
        if run_id not in before:
            log.info("Panel: %s joins.", name)


def join_panel(study: Study, runs: Sequence[Run]) -> None:
    """Add runs to the panel, each in place of a run of the same model."""
    with study.writing():
        set_panel(study, list({run.model: run for run in [*find_runs(study, None), *runs]}.values()))


def delete_runs(study: Study, runs: Sequence[Run]) -> None:
    with study.writing():
        study.db.executemany("DELETE FROM runs WHERE id = ?", [(run.id,) for run in runs])
    forget_kept(study)  # It has their embeddings, under ids that later runs can get.
