"""Bringing images, labels and votes into a study. Input is checked before the study is touched."""

import dataclasses
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from privlabel.core.arguments import as_list, require_type
from privlabel.core.errors import PrivlabelError
from privlabel.core.images.keys import converted_id_hint
from privlabel.core.messages import log
from privlabel.core.ratings.arrays import PRESENT, UNKNOWN, Annotations, Ratings, Run
from privlabel.core.ratings.run_settings import Imported
from privlabel.core.study.attributes import load_taxonomy, save_taxonomy
from privlabel.core.study.catalog import GONE, load_catalog
from privlabel.core.study.database import STUDY_IMAGES_FOLDER, Study, labelling_lock, open_study, study_exists
from privlabel.core.study.editions import Import, retire_other_models, store_import
from privlabel.core.study.files import StoredFile, load_files
from privlabel.core.study.loading import load_ratings
from privlabel.core.study.runs import add_run, join_panel, runs_with
from privlabel.core.study.sources import Cells, Kind, has_imports, retire_all
from privlabel.core.system.files import PathLike
from privlabel.core.tables.read import TableSource, source_name, source_path
from privlabel.core.taxonomy.attributes import Taxonomy
from privlabel.core.taxonomy.files import TaxonomySource, read_taxonomy, vispr_taxonomy
from privlabel.core.taxonomy.one_class import FEW_WITH_TWO_CLASSES, with_several
from privlabel.core.wording import count, some
from privlabel.importing.arrays import Data, as_table
from privlabel.importing.label_files import LabelFile
from privlabel.importing.labels.reading import read_labels
from privlabel.importing.labels.source import Setting
from privlabel.importing.vote_files import ImportedRun, Votes, read_votes
from privlabel.workflows.declaring.decorators import command
from privlabel.workflows.image_input import gather_images, inspect_images, read_changed_files, store_images
from privlabel.workflows.summary import Summary, summarise
from privlabel.workflows.withholding import enforce_withholding

ColumnRoles = Mapping[str, str | Sequence[str]]


@command("import images")
def import_images(folder: PathLike | Data, *, study: PathLike, limit: int | None = None) -> Summary:
    """Add the images in a folder and its subfolders, or re-point the study to a moved one.

    `folder` can also be a list of images or paths, a DataFrame or a `datasets.Dataset`.

    Args:
        folder: (FOLDER) The images.

    Examples:
        privlabel import images photos --study my-study
    """
    known = read_context(study, None).files
    images = gather_images(folder, Path(study).expanduser() / STUDY_IMAGES_FOLDER).images
    inspections = inspect_images(images, known, limit)
    with open_study(study, create=True) as opened:
        store_images(opened, images, inspections)
        enforce_withholding(opened)
        return _after_import(opened)


@command("import labels")
def import_labels(
    labels: TableSource | Data,
    *,
    study: PathLike,
    taxonomy: TaxonomySource | None = None,
    replace: bool = False,
    corrections: bool = False,
    columns: ColumnRoles | None = None,
    minus_one: str | None = None,
    images: Iterable[PathLike] | None = None,
) -> Summary:
    """Add human labels: a table in any shape, COCO, VOC, YOLO, class folders, or the export of a labelling tool.

    `labels` can also be a DataFrame or an array, and `columns` is such as {"image": "Scan"}. Where the study has a
    label already, the new one wins, and an edited file replaces its earlier edition. No image files are needed.

    Args:
        labels: A table, a labelling tool's export or a dataset's folder; - for stdin.
        replace: Set all earlier labels, or corrections, aside.
        corrections: Record these as changes, which outrank all labels, and keep the originals.
        images: (Python only) The names of an array's rows.

    Examples:
        privlabel import labels labels.csv --study my-study
    """
    context = read_context(study, taxonomy)
    setting = context.setting(columns, minus_one)
    if corrections:
        setting = dataclasses.replace(setting, is_open=False)
    elif setting.is_open and replace:
        setting = dataclasses.replace(setting, taxonomy=vispr_taxonomy())
    read = read_labels(as_table(labels, "Labels", images, context.class_names), setting)
    kind: Kind = "corrections" if corrections else "labels"
    with open_study(study, create=True) as opened:
        read_changed_files(opened)
        with writing_under(opened, read.taxonomy):
            if replace:
                retire_all(opened, kind)
            for file in read.files:
                store_labels(opened, file, kind)
        return _after_import(opened)


@command("import votes")
def import_votes(
    votes: TableSource | Data,
    *,
    study: PathLike,
    taxonomy: TaxonomySource | None = None,
    model: str | None = None,
    images: Iterable[PathLike] | None = None,
) -> Summary:
    """Add votes made elsewhere: `image, attribute, model, p_present`, or a column of probabilities per attribute.

    `votes` can also be a DataFrame or an array. Their runs join the panel.

    Args:
        votes: CSV, TSV, JSON, JSON Lines, xlsx or Parquet; - for stdin.
        model: (NAME) The model, where the table does not name it.
        images: (Python only) The names of an array's rows.

    Examples:
        privlabel import votes predictions.csv --study my-study
    """
    context = read_context(study, taxonomy)
    table = as_table(votes, "Votes", images, context.class_names)
    imported = read_votes(table, context.setting(), model)
    with open_study(study, create=True) as opened:
        read_changed_files(opened)
        with writing_under(opened, imported.taxonomy):
            join_panel(opened, store_votes(opened, table, imported))
        return _after_import(opened)


@dataclass(frozen=True)
class Context:
    """What input is checked against, whether or not the study exists yet."""

    taxonomy: Taxonomy
    files: list[StoredFile]
    is_open: bool
    """Whether labels may make the taxonomy, or add to it: the user has given none, and no label is under VISPR's."""

    @property
    def class_names(self) -> list[str] | None:
        """For the columns of an array, unless there is no taxonomy yet."""
        is_default = self.is_open and self.taxonomy == vispr_taxonomy()
        return None if is_default else [attribute.name for attribute in self.taxonomy]

    def setting(self, columns: ColumnRoles | None = None, minus_one: str | None = None) -> Setting:
        require_type(columns or {}, Mapping, 'Columns are given by role, as in {"image": "Scan"}')
        named = {role: as_list(titles) for role, titles in (columns or {}).items()}
        return Setting(self.taxonomy, self.is_open, {file.name: file.location for file in self.files}, named, minus_one)


def read_context(study: PathLike, taxonomy: TaxonomySource | None) -> Context:
    given = None if taxonomy is None else read_taxonomy(taxonomy)
    if not study_exists(study):
        return Context(given or vispr_taxonomy(), [], given is None)
    with open_study(study) as opened:
        own = load_taxonomy(opened)
        is_open = own.is_made_from_names or (own == vispr_taxonomy() and not has_imports(opened))
        return Context(given or own, load_files(opened), given is None and is_open)


@contextmanager
def writing_under(study: Study, taxonomy: Taxonomy) -> Iterator[None]:
    """One transaction that begins by saving the taxonomy. It must not change under a run that is asking about it."""
    with study.writing(), labelling_lock(study.folder) if taxonomy != load_taxonomy(study) else nullcontext():
        save_taxonomy(study, taxonomy)
        yield


def store_labels(study: Study, file: LabelFile, kind: Kind = "labels", *, resuming: bool = False) -> None:
    cells = Cells(file.keys, file.labels, splits=file.splits)
    if kind == "labels":
        cells = dataclasses.replace(cells, annotations=file.annotations, class_sets=file.class_sets)
    with study.writing():
        before = load_ratings(study, [])
        _require_one_class(file, kind, before)
        new = Import(kind, file.name, file.path, cells, file.long_rows, file.credit)
        is_edition = store_import(study, new, resuming=resuming)
        after = load_ratings(study, [])
    if is_edition:
        log.info("%s replaces its earlier import.", file.name)
    _describe_changes(file, kind, before, after)
    if file.annotations and len(file.annotations.names) > 1:
        _describe_annotators(file, file.annotations, after)


def _require_one_class(file: LabelFile, kind: Kind, before: Ratings) -> None:
    """A second class for a few images is a slip. For many, it is another kind of labels."""
    for members in before.class_sets:
        if not len(rows := with_several(file.labels, members)):
            continue
        if kind == "labels" and len(rows) > max(1, FEW_WITH_TWO_CLASSES * len(file.keys)):
            log.warning("%s gives images several classes, so the classes no longer exclude each other.", file.name)
            continue
        classes = [before.taxonomy[one].id for one in members if file.labels[rows[0], one] == PRESENT]
        raise PrivlabelError(
            f"{file.name} gives {file.keys[rows[0]]!r} the classes {some(classes)}, but here an image has one. "
            "Keep one. If images can have several, import all labels again with `import labels --replace`."
        )


def _describe_annotators(file: LabelFile, annotations: Annotations, after: Ratings) -> None:
    found = after.find(file.keys)
    answered = annotations.tally(len(file.keys))[1] > 0
    rows = [row for row, key in enumerate(file.keys) if key in found]
    tied = (answered[rows] & (after.labels[[found[file.keys[row]] for row in rows]] == UNKNOWN)).any(axis=1)
    ties = f" A tie leaves a label unknown for {count(int(tied.sum()), 'image')}." if tied.any() else ""
    log.info("%s: kept the labels of each of %s.%s", file.name, count(len(annotations.names), "annotator"), ties)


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


def store_votes(study: Study, source: TableSource, votes: Votes) -> list[Run]:
    runs, editions = zip(*(_store_run(study, source, run) for run in votes.runs), strict=True)
    if any(editions) and (path := source_path(source)):
        retire_other_models(study, path, {run.model for run in runs})
    return list(runs)


def _store_run(study: Study, source: TableSource, votes: ImportedRun) -> tuple[Run, bool]:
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
