"""Bringing images, labels and votes into a study. Input is checked before the study is touched."""

import dataclasses
from collections.abc import Iterable
from pathlib import Path

from privlabel.annotation.holding import enforce_holds
from privlabel.core.commands import command
from privlabel.core.errors import PrivlabelError
from privlabel.core.system.files import PathLike
from privlabel.core.tables.read import TableSource
from privlabel.core.taxonomy.taxonomy_tables import TaxonomySource, vispr_taxonomy
from privlabel.curation.vispr import check_completeness, find_images, read_annotations, save_origins
from privlabel.evaluation.summary import Summary, summarise
from privlabel.importing.account import NO_PREDICTIONS, NOT_AN_IMAGE, NOTHING_READ, Account
from privlabel.importing.array_classes import read_given_labels
from privlabel.importing.array_tables import Data, as_table
from privlabel.importing.image_files import gather_images, inspect_images, store_images
from privlabel.importing.label_sources import listed_folder, packed_labels
from privlabel.importing.storing import (
    store_corrections,
    store_labels,
    store_votes,
    warn_of_unmatched_keys,
    writing_under,
)
from privlabel.importing.study_context import ColumnRoles, read_context, stored_labels
from privlabel.importing.vote_files import read_votes
from privlabel.study.catalog import load_catalog
from privlabel.study.database import STUDY_IMAGES_FOLDER, Study
from privlabel.study.folder_import import read_changed_files
from privlabel.study.opening import open_study
from privlabel.study.outputs.written_releases import name_outdated_releases
from privlabel.study.runs import join_panel
from privlabel.study.sources import retire_all
from privlabel.study.votes import note_asked


@command("import images")
def import_images(folder: PathLike | Data, *, study: PathLike, limit: int | None = None) -> Summary:
    """Add the images in a folder and its subfolders, or tell the study where a folder has moved.

    `folder` can also be a list of images or paths, a DataFrame or a `datasets.Dataset`.

    Args:
        folder: (FOLDER) The images.

    Examples:
        privlabel import images photos --study my-study
    """
    known = read_context(study, None).files
    given, account = gather_images(folder, Path(study).expanduser() / STUDY_IMAGES_FOLDER), Account()
    account.add_images(given, [], NOT_AN_IMAGE)
    inspections = account.watch(inspect_images(given.images, known, limit))
    with open_study(study, create=True) as opened:
        store_images(opened, given.images, inspections)
        return _after_import(opened, account)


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
        replace: Stop using all earlier labels, or with --corrections all earlier corrections.
        corrections: Import these as corrections, which outrank the original labels and keep them. If the table came
            from `export`, only what you changed in it counts.
        images: (Python only) The names of an array's rows.

    Examples:
        privlabel import labels labels.csv --study my-study
    """
    context = read_context(study, taxonomy)
    setting = context.setting(columns, minus_one)
    if corrections:
        setting = dataclasses.replace(setting, is_open=False, corrects=True)
    elif replace:
        setting = dataclasses.replace(
            setting, taxonomy=vispr_taxonomy() if setting.is_open else setting.taxonomy, class_sets=()
        )
    folder, account = listed_folder(labels), Account()
    read = packed_labels(labels, folder, Path(study).expanduser() / STUDY_IMAGES_FOLDER, setting)
    read = read or read_given_labels(labels, images, context.class_names, setting)
    account.add_folder(folder, NOTHING_READ)
    account.add_labels(read)
    with open_study(study, create=True) as opened:
        read_changed_files(opened)
        with writing_under(opened, read.taxonomy):
            if corrections:
                store_corrections(opened, read.files, replacing=replace)
            else:
                if replace:
                    retire_all(opened, "labels")
                for file in read.files:
                    store_labels(opened, file)
        return _after_import(opened, account)


@command("import votes")
def import_votes(
    votes: TableSource | Data,
    *,
    study: PathLike,
    taxonomy: TaxonomySource | None = None,
    model: str | None = None,
    images: Iterable[PathLike] | None = None,
) -> Summary:
    """Add votes made elsewhere: `image, attribute, model, p_present`, a column per attribute, or a detector's boxes.

    `votes` can also be a DataFrame or an array. Their runs join the panel.

    Args:
        votes: A table, a list of COCO results, or a folder of YOLO text files with confidences; - for stdin.
        model: (NAME) The model, where the table does not name it.
        images: (Python only) The names of an array's rows.

    Examples:
        privlabel import votes predictions.csv --study my-study
    """
    context = read_context(study, taxonomy)
    table = as_table(votes, "Votes", images, context.class_names)
    imported = read_votes(table, context.setting(), model, lambda: stored_labels(study, context.taxonomy))
    account = Account()
    account.add_folder(listed_folder(votes), NO_PREDICTIONS)
    account.add_rows(imported.rows, imported.files)
    with open_study(study, create=True) as opened:
        read_changed_files(opened)
        with writing_under(opened, imported.taxonomy):
            join_panel(opened, runs := store_votes(opened, table, imported))
            note_asked(opened, runs, range(len(imported.taxonomy)), only=False)
        return _after_import(opened, account)


def _after_import(study: Study, account: Account) -> Summary:
    warn_of_unmatched_keys(study)
    enforce_holds(study)
    name_outdated_releases(study)
    with study.reading():
        account.close(study, catalog := load_catalog(study))
        return summarise(study, catalog)


@command("import vispr")
def import_vispr(root: PathLike, *, study: PathLike) -> Summary:
    """Add VISPR's labels, official splits and images, and say what is missing.

    Args:
        root: (ROOT) Where the archives were unpacked, at any depth.

    Examples:
        privlabel import vispr ~/data/vispr --study my-study
    """
    folder = Path(root).expanduser()
    annotations = read_annotations(folder)
    context = read_context(study, None)
    if context.taxonomy.ids != vispr_taxonomy().ids:
        raise PrivlabelError("This study has a taxonomy of its own. Import VISPR into a new --study.")
    images = find_images(folder, annotations, context.files, account := Account())
    with open_study(study, create=True) as opened:
        if images:
            store_images(opened, *images)
        with writing_under(opened, context.taxonomy):
            store_labels(opened, annotations.label_file(folder, context.taxonomy))
            save_origins(opened, annotations)
        enforce_holds(opened)
        account.close(opened)
        summary = summarise(opened)
    return dataclasses.replace(summary, findings=check_completeness(folder, annotations, summary.labels_without_image))
