"""Bringing images, labels and votes into a study. Input is checked before the study is touched."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass

import numpy as np

from privlabel.core.files import PathLike
from privlabel.core.image_folders import scan_folder
from privlabel.core.image_keys import converted_id_hint
from privlabel.core.label_files import LabelFile, read_labels
from privlabel.core.messages import log
from privlabel.core.ratings import UNKNOWN, Ratings, Run
from privlabel.core.run_settings import Imported
from privlabel.core.study.attributes import load_taxonomy, save_taxonomy
from privlabel.core.study.catalog import GONE, load_catalog
from privlabel.core.study.database import Study, labelling_lock, open_study, study_exists
from privlabel.core.study.editions import Import, retire_other_models, store_import
from privlabel.core.study.files import StoredFile, load_files
from privlabel.core.study.loading import load_ratings
from privlabel.core.study.runs import add_run, join_panel, runs_with
from privlabel.core.study.sources import Cells, Kind, retire_all
from privlabel.core.tables.read import TableSource, source_name, source_path
from privlabel.core.taxonomy import Taxonomy
from privlabel.core.taxonomy_files import read_taxonomy, vispr_taxonomy
from privlabel.core.vote_files import ImportedRun, read_votes
from privlabel.core.wording import count, some
from privlabel.workflows.image_input import inspect_images, read_changed_files, store_images
from privlabel.workflows.summary import Summary, summarise
from privlabel.workflows.withholding import enforce_withholding


def import_images(folder: PathLike, *, study: PathLike, limit: int | None = None) -> Summary:
    """Add the images in a folder and its subfolders. Importing a moved folder re-points the study to it."""
    images = scan_folder(folder)
    inspections = inspect_images(images, read_context(study, None).files, limit)
    with open_study(study, create=True) as opened:
        store_images(opened, images, inspections)
        enforce_withholding(opened)
        return _after_import(opened)


def import_labels(
    labels: TableSource,
    *,
    study: PathLike,
    taxonomy: TableSource | None = None,
    replace: bool = False,
    corrections: bool = False,
) -> Summary:
    """Add labels from a file or a DataFrame: wide, long or list. No images are needed.

    Where the study has a label already, the new one wins, and an edited file replaces its earlier edition.
    `corrections` outrank all labels, and leave the originals as they are.
    `replace` sets all earlier labels aside, or all earlier corrections.
    """
    context = read_context(study, taxonomy)
    label_file = read_labels(labels, context.taxonomy, context.image_names)
    kind: Kind = "corrections" if corrections else "labels"
    with open_study(study, create=True) as opened:
        read_changed_files(opened)
        with writing_under(opened, context.taxonomy):
            if replace:
                retire_all(opened, kind)
            store_labels(opened, label_file, kind)
        return _after_import(opened)


def import_votes(votes: TableSource, *, study: PathLike, taxonomy: TableSource | None = None) -> Summary:
    """Add votes made elsewhere, with the columns of `export votes`. Their runs join the panel."""
    context = read_context(study, taxonomy)
    imported = read_votes(votes, context.taxonomy, context.image_names)
    with open_study(study, create=True) as opened:
        read_changed_files(opened)
        with writing_under(opened, context.taxonomy):
            runs, editions = zip(*(_store_votes(opened, votes, run) for run in imported), strict=True)
            if any(editions) and (path := source_path(votes)):
                retire_other_models(opened, path, {run.model for run in runs})
            join_panel(opened, runs)
        return _after_import(opened)


@dataclass(frozen=True)
class Context:
    """What input is checked against, whether or not the study exists yet."""

    taxonomy: Taxonomy
    files: list[StoredFile]

    @property
    def image_names(self) -> list[str]:
        return [file.name for file in self.files]


def read_context(study: PathLike, taxonomy: TableSource | None) -> Context:
    given = None if taxonomy is None else read_taxonomy(taxonomy)
    if not study_exists(study):
        return Context(given or vispr_taxonomy(), [])
    with open_study(study) as opened:
        return Context(given or load_taxonomy(opened), load_files(opened))


@contextmanager
def writing_under(study: Study, taxonomy: Taxonomy) -> Iterator[None]:
    """One transaction that begins by saving the taxonomy. It must not change under a run that is asking about it."""
    with study.writing(), labelling_lock(study.folder) if taxonomy != load_taxonomy(study) else nullcontext():
        save_taxonomy(study, taxonomy)
        yield


def store_labels(study: Study, file: LabelFile, kind: Kind = "labels", *, resuming: bool = False) -> None:
    cells = Cells(file.keys, file.labels, splits=file.splits)
    with study.writing():
        before = load_ratings(study, [])
        new = Import(kind, file.name, file.path, cells, file.long_rows, file.credit)
        is_edition = store_import(study, new, resuming=resuming)
        after = load_ratings(study, [])
    if is_edition:
        log.info("%s replaces its earlier import.", file.name)
    _describe_changes(file, kind, before, after)


def _describe_changes(file: LabelFile, kind: Kind, before: Ratings, after: Ratings) -> None:
    kept = after.find(before.images)
    rows = [row for row, name in enumerate(before.images) if name in kept]
    now = np.full_like(before.labels, UNKNOWN)
    now[rows] = after.labels[[kept[before.images[row]] for row in rows]]
    had = before.labels != UNKNOWN
    if changed := int((had & (now == 1 - before.labels)).sum()):
        log.warning(
            "%s changes %s as originals. To keep those and record corrections, use `import labels --corrections`.",
            file.name,
            count(changed, "label"),
        )
    if removed := int((had & (now == UNKNOWN)).sum()):
        log.info("%s no longer has %s.", file.name, count(removed, "label"))
    found = after.find(file.keys)
    rows = [row for row, key in enumerate(file.keys) if key in found]
    best = after.corrected[[found[file.keys[row]] for row in rows]]
    if outranked := int(((best != UNKNOWN) & (file.labels[rows] == 1 - best)).sum()):
        stronger = "a verdict" if kind == "corrections" else "a verdict, a correction or a later import"
        log.info("For %s, %s outranks %s.", count(outranked, "label"), stronger, file.name)


def _store_votes(study: Study, source: TableSource, votes: ImportedRun) -> tuple[Run, bool]:
    """Votes continue a run of the same name, unless they contradict it: then both runs are kept.

    Returns the run, and whether this replaced an edition.
    """
    settings = Imported(votes.name)
    run = next((run for run in runs_with(study, votes.model, settings)[::-1] if _fits(study, run, votes)), None)
    run = run or add_run(study, votes.model, settings, votes.name)
    cells = Cells(votes.keys, votes.answers, votes.p_present)
    return run, store_import(
        study, Import("votes", source_name(source), source_path(source), cells, votes.answers != UNKNOWN, run=run.id)
    )


def _fits(study: Study, run: Run, votes: ImportedRun) -> bool:
    stored = load_ratings(study, [run])
    found = stored.find(votes.keys)
    rows = [row for row, key in enumerate(votes.keys) if key in found]
    images = [found[votes.keys[row]] for row in rows]
    both = (stored.answers[0, images] != UNKNOWN) & (votes.answers[rows] != UNKNOWN)
    return np.array_equal(stored.answers[0, images][both], votes.answers[rows][both]) and np.allclose(
        stored.p_present[0, images][both], votes.p_present[rows][both], equal_nan=True
    )


def warn_of_unmatched_keys(study: Study) -> None:
    catalog = load_catalog(study)
    if catalog.ambiguous:
        log.warning(
            "Could not tell which image is meant by %s. Give each its path within the folder, with the suffix.",
            some(catalog.ambiguous),
        )
    with_file = np.array([file is not None for file in catalog.files])
    images_of = {source: images[images != GONE] for source, images in catalog.images_of.items()}
    for source in catalog.sources:
        if outdated := catalog.awaiting_new_values(source):
            log.warning(
                "%s describes an earlier picture for %s. To apply such a row to the new one, change it, or import "
                "the file again as it is.",
                source.name,
                some(outdated),
            )
        images = images_of[source.id]
        others = [images_of[other.id] for other in catalog.sources if other.kind != source.kind]
        known = np.concatenate([np.flatnonzero(with_file), *others])
        if len(known) and len(images) and not np.isin(images, known).any():
            log.warning(
                "%s shares no image with the rest of the study: it has ids such as %r, and the study %r.",
                source.name,
                source.keys[0],
                catalog.names[known[0]],
            )
        strays, untouched = np.setdiff1d(images, known), np.setdiff1d(known, images)
        if hint := converted_id_hint(*([catalog.names[image] for image in part] for part in (strays, untouched))):
            log.warning("%s has ids that match no image.%s", source.name, hint)


def _after_import(study: Study) -> Summary:
    warn_of_unmatched_keys(study)
    return summarise(study)
