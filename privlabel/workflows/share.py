"""`share`: a copy of a study for a co-author."""

import sqlite3
from contextlib import closing
from pathlib import Path

import numpy as np

from privlabel.annotation.review_results import ReviewResults
from privlabel.core.commands import command
from privlabel.core.errors import PrivlabelError
from privlabel.core.messages import log
from privlabel.core.ratings.arrays import positions_in
from privlabel.core.system.files import PathLike, cannot_write, replacing
from privlabel.evaluation.results import NEIGHBOURS, Results
from privlabel.evaluation.scoring.frozen_scores import encoder_arrays, fit_arrays
from privlabel.evaluation.summary import Summary, summarise
from privlabel.study.database import REPORT_FILE, SHARED, STUDY_FILE, Study, study_exists
from privlabel.study.frozen import save_frozen
from privlabel.study.kept_arrays import forget_kept
from privlabel.study.loading import load_ratings
from privlabel.study.opening import open_or_copy, open_study
from privlabel.study.room import require_room_for_cells
from privlabel.study.runs import load_runs
from privlabel.study.upgrading import apply_migrations
from privlabel.study.votes import misreadings
from privlabel.workflows.report import score_study
from privlabel.workflows.shared_rows import copy_rows

_IMAGES_WITH_NEIGHBOURS = 20_000
"""The likeliest suspects'. Finding those of a million images would take hours."""


@command("share")
def share(*, study: PathLike, output: PathLike) -> Summary:
    """Copy a study for a co-author, without images, embeddings, raw replies, people's names or local paths.

    `report`, `export` and `runs` give the same tables and figures from the copy. It cannot be changed.

    Args:
        output: (DIR) A new folder, or an earlier copy to replace.

    Examples:
        privlabel share --study my-study --output for-co-author
    """
    folder = Path(output).expanduser()
    with open_or_copy(study) as opened:
        opened.require_own()
        _check_free(folder)
        require_room_for_cells(opened)
        if warnings := misreadings(opened, load_runs(opened)):
            raise PrivlabelError(f"A copy has no replies, so it could not be mended later. {warnings[0]}")
        scored = score_study(opened, None)
        with opened.reading(), replacing(folder / STUDY_FILE) as scratch:
            _write_copy(scored.current(), folder, scratch)
    (folder / REPORT_FILE).unlink(missing_ok=True)
    log.info("Wrote %s. It still names each image, by its id or file name, with its labels and votes.", folder)
    with open_study(folder) as copy:
        forget_kept(copy)
        return summarise(copy)


def _check_free(folder: Path) -> None:
    if study_exists(folder):
        with open_study(folder) as earlier:
            if earlier.is_shared:
                return
    if folder.exists() and (not folder.is_dir() or any(not path.name.startswith(".") for path in folder.iterdir())):
        raise PrivlabelError(f"{folder} is neither empty nor a shared copy. Choose another --output.")


def _write_copy(results: ReviewResults, folder: Path, file: Path) -> None:
    try:
        with closing(sqlite3.connect(file, isolation_level=None)) as db:
            db.execute("PRAGMA journal_mode = MEMORY")  # The file takes its place only once it is whole.
            apply_migrations(copy := Study(folder, db))
            with copy.writing():
                names = copy_rows(results.study, results.catalog, copy)
                _freeze(results, copy, names)
                copy.set_fact(SHARED, "")
    except sqlite3.OperationalError as error:
        raise cannot_write(folder, OSError(0, str(error))) from error


def _freeze(results: Results, copy: Study, names: list[str]) -> None:
    """`names` are those of the images in the copy, where they may come in another order."""
    copied = load_ratings(copy, [])
    order = positions_in(names, copied.images)
    if sorted(copied.images) != sorted(names) or not np.array_equal(copied.corrected, results.whole.corrected[order]):
        raise PrivlabelError(
            "Without their folders, some of the images' ids would name the same image. Import their images, or give "
            "them ids of their own in the label file."
        )
    if not names:
        return
    neighbours = np.full((len(names), NEIGHBOURS), -1)
    if results.encodings:
        wanted = results.suspects["image"].drop_duplicates().head(_IMAGES_WITH_NEIGHBOURS).tolist()
        for image, near in zip(
            positions_in(results.catalog.names, wanted), results.neighbours(wanted).values(), strict=True
        ):
            neighbours[image, : len(near)] = near
    save_frozen(copy, fit_arrays(results.cell_scores, neighbours, order))
    for run in (run for run in load_runs(results.study) if run.is_encoder):
        own = results if run.in_panel else Results(results.study, [run.name])
        save_frozen(copy, encoder_arrays(own.study, run, own.encodings.get(run), own.all_captions.get(run), order))
