"""What a version must remember to give its dataset back later: where each image lay, and what was drawn on it."""

import json
import math
import os
from collections.abc import Collection, Iterator, Mapping, Sequence
from pathlib import Path, PurePosixPath
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from privlabel.core.boxes import Box
from privlabel.core.images.folder_names import folder_split, is_container, splits_by_folder
from privlabel.core.ratings.arrays import PRESENT, CodeGrid, Positions, Ratings, is_decided
from privlabel.core.ratings.grid import combine, per_row
from privlabel.curation.giving_back.proposals import Cell, regions_seen
from privlabel.evaluation.results import Results
from privlabel.study.catalog import GONE, Catalog
from privlabel.study.database import Study
from privlabel.study.kept_datasets import KeptDataset, datasets_by_source, load_dataset_files
from privlabel.study.numberings import load_numbering
from privlabel.study.picture_turns import UNTURNED, in_one_turn, load_turns, turn_from
from privlabel.study.sources import Source, load_cells
from privlabel.study.stored_splits import AND, load_members, load_partition, split_names
from privlabel.study.stored_taxonomy import load_taxonomy

_OF_LABELS = ("labels", "annotations")
_USUAL_FOLDERS = {"voc": ("JPEGImages", "Annotations"), "yolo": ("images", "labels")}
"""Of images, and of labels."""


class Place(NamedTuple):
    """A row of the table that is frozen. A withheld image has one too, so that no other is taken for it."""

    dataset: int = 0
    """0 for an image that only lay in the same folder."""
    key: str = ""
    number: str = ""
    """COCO's id."""
    given: str = ""
    """In class folders, the id of its class."""
    was: str = ""
    """The split that it came in."""
    turn: int = 0
    """That which makes its shapes upright, or 0 if it has no box to tell by."""
    across: float = math.nan
    down: float = math.nan
    form: str = ""
    image: str = ""
    path: str = ""
    """In the dataset as it came."""
    split: str = ""
    proposals: str = ""
    """JSON: boxes by attribute."""


def freeze_places(results: Results, ratings: Ratings) -> pd.DataFrame | None:
    """A row for each `Place`. Its `attrs` have each dataset's `base`, `roots`, `rivals` and `as_stored`."""
    study, catalog = results.study, results.catalog
    kept = datasets_by_source(study)
    sources = [source for source in catalog.sources if source.id in kept]
    if not sources:
        return None
    unnamed = "unassigned" if load_members(study, "made", catalog.names) else ""
    splits = [name or unnamed for name in split_names(load_partition(study, catalog.names), len(catalog.names))]
    labels = {source.id: load_cells(study, source).codes for source in sources}
    with_boxes = (source.id for source in sources if kept[source.id].form != "folders")
    gained = {cell for one in with_boxes for cell in _gained(ratings, catalog.images_of[one], labels[one])}
    seen = regions_seen(results, gained)
    proposals: dict[int, dict[str, list[Box]]] = {}
    for (image, attribute), boxes in seen.items():
        proposals.setdefault(image, {})[ratings.taxonomy[attribute].id] = boxes
    rows: list[Place] = []
    described: dict[Any, dict[str, Any]] = {}
    for form in dict.fromkeys(kept[source.id].form for source in sources):
        own = [source for source in sources if kept[source.id].form == form]
        paths, bases, roots = _layout(study, catalog, own, [kept[source.id] for source in own])
        by_folder = splits_by_folder(paths.values())
        for image, place in _entries(study, catalog, own, kept, labels, paths):
            name, proposed = catalog.names[image], json.dumps(proposals[image]) if image in proposals else ""
            listed = (place.was or by_folder.get(paths.get(image, name), "")).split(AND)
            was = splits[image] if splits[image] in listed else listed[0]
            place = place._replace(form=form, image=name, path=paths.get(image, name), proposals=proposed)
            rows.append(place._replace(was=was, split=splits[image] or was))
        for source in own:
            dataset_id, ids = kept[source.id].id, set(kept[source.id].classes.values())
            sets = ([ratings.taxonomy[member].id for member in members] for members in ratings.class_sets)
            turned = study.db.execute("SELECT 1 FROM canvases WHERE source = ? AND orientation > 1", (source.id,))
            described[str(dataset_id)] = {
                "base": bases[dataset_id],
                "roots": roots,
                "rivals": [
                    one for members in sets if form == "folders" and ids.intersection(members) for one in members
                ],
                "as_stored": bool(turned.fetchone()),
            }
    table = pd.DataFrame(rows, columns=Place._fields)
    table.attrs = described
    return table


def _gained(ratings: Ratings, images: Positions, codes: CodeGrid) -> Iterator[Cell]:
    """The cells that are present, and are not so in a file that has these rows."""
    keys = np.flatnonzero(images != GONE)
    grids = ratings.corrected_grid.with_rows(images[keys]), codes.with_rows(keys)
    rows, attributes = combine(lambda now, then: (now == PRESENT) & (then != PRESENT), *grids).nonzero()
    return zip(images[keys][rows].tolist(), attributes.tolist(), strict=True)


def _entries(
    study: Study,
    catalog: Catalog,
    sources: Sequence[Source],
    kept: Mapping[int, KeptDataset],
    labels: Mapping[int, CodeGrid],
    images: Collection[int],
) -> Iterator[tuple[int, Place]]:
    """Each key's image with what its file says of it, and then the others among `images`."""
    others, turns = set(images), load_turns(study)
    for source in sources:
        numbers, images_of = load_numbering(study, source.id).images, catalog.images_of[source.id].tolist()
        query = "SELECT key, content, orientation, across, down FROM canvases WHERE source = ? AND across"
        form, codes = kept[source.id].form, labels[source.id]
        canvases, given = {}, _classes_given(study, codes) if form == "folders" else {}
        # A key may have only a split. COCO alone can list an image and say nothing of it.
        is_listed = per_row(lambda own: is_decided(own).any(axis=1), codes) | (form == "coco")
        for row, content, orientation, across, down in study.db.execute(query, (source.id,)):
            file = catalog.files[images_of[row]]
            since = turn_from(turns, file.picture, content, file.content) if file else UNTURNED
            canvases[row] = in_one_turn(orientation, since), across, down
        for row, (key, image) in enumerate(zip(source.keys, images_of, strict=True)):
            if image != GONE and not is_listed[row]:
                yield image, Place(was=source.splits.get(key, ""))
            elif image != GONE:
                number, split = numbers.get(key, [""])[0], source.splits.get(key, "")
                yield image, Place(kept[source.id].id, key, number, given.get(row, ""), split, *canvases.get(row, ()))
        others -= set(images_of)
    yield from ((image, Place()) for image in sorted(others))


def _classes_given(study: Study, codes: CodeGrid) -> dict[int, str]:
    """By row. A folder's name need not be its class's, as where a list of names stands beside it."""
    ids, present = load_taxonomy(study).ids, combine(lambda own: own == PRESENT, codes)
    return {row: ids[attribute] for row, attribute in np.column_stack(present.nonzero()).tolist()}


def _layout(
    study: Study, catalog: Catalog, sources: Sequence[Source], datasets: Sequence[KeptDataset]
) -> tuple[dict[int, str], dict[int, str], dict[str, str]]:
    """Within a release, the path of each image in the datasets' folders, the folder of each dataset's files, and what
    stands before the paths in each of the user's folders of images.
    """
    images = (image for source in sources for image in catalog.images_of[source.id].tolist() if image != GONE)
    roots = {file.root for image in images if (file := catalog.files[image])}
    bases = {dataset.id: _found_again(study, dataset, roots) for dataset in datasets}
    if not (places := _side_by_side({*roots, *bases.values()})):
        paths_below = {file.root: file.found.path for file in catalog.files if file}
        paths_below |= {
            bases[one.id]: str(file.path) for one in datasets for file in load_dataset_files(study, one.id) if file.key
        }
        usual = set(_USUAL_FOLDERS.get(datasets[0].form, ["images"]))
        with_folders = {folder for folder, path in paths_below.items() if usual.intersection(path.split("/"))}
        places = _brought_together(datasets[0].form, roots, {*bases.values()}, with_folders)
    prefixes = {root: "".join(f"{part}/" for part in places[root].parts) for root in roots}
    files = ((image, file) for image, file in enumerate(catalog.files) if file and file.root in roots)
    paths = {image: prefixes[file.root] + file.found.path for image, file in files}
    return (
        paths,
        {dataset: places[base].as_posix() for dataset, base in bases.items()},
        {str(root): prefix for root, prefix in prefixes.items()},
    )


def _found_again(study: Study, dataset: KeptDataset, roots: Collection[Path]) -> Path:
    """Its base, which may have moved together with the images."""
    if dataset.base.is_dir():
        return dataset.base
    samples = [file.path for file in load_dataset_files(study, dataset.id, 1)]
    endings = [Path(*dataset.base.parts[-depth:]) for depth in (2, 1)]
    around = (folder for root in sorted(roots) for folder in (root, *root.parents[:2]))
    places = (folder / ending for folder in around for ending in (*endings, Path()))
    return next(
        (place for place in places if all((place / one).exists() for one in samples) and place.is_dir()), dataset.base
    )


def _side_by_side(folders: Collection[Path]) -> dict[Path, PurePosixPath] | None:
    """Below the folder that holds them all, unless that would publish the names of unrelated ones."""
    tops = [folder for folder in folders if set(folder.parents).isdisjoint(folders)]
    if len({top.anchor for top in tops}) > 1:
        return None
    shared = Path(os.path.commonpath(tops))
    between = (name for top in tops for name in top.relative_to(shared).parts[:-1])
    if not all(is_container(name) or folder_split(name) or name.casefold() in _OF_LABELS for name in between):
        return None
    return {folder: PurePosixPath(*folder.relative_to(shared).parts) for folder in folders}


def _brought_together(
    form: str, roots: Collection[Path], bases: Collection[Path], with_folders: Collection[Path]
) -> dict[Path, PurePosixPath]:
    """Images and labels from unrelated folders go where their form has them, unless they are `with_folders` of that."""

    def below(top: str, folder: Path, among: Collection[Path]) -> PurePosixPath:
        namesakes = sorted(one for one in among if one.name == folder.name)
        number = f"-{namesakes.index(folder) + 1}" if len(namesakes) > 1 else ""
        name = folder.name + number if len(among) > 1 or folder_split(folder.name) else ""
        return PurePosixPath("" if folder in with_folders else top, name)

    of_images, of_labels = _USUAL_FOLDERS.get(form, ("images", ""))
    return {base: below(of_labels, base, bases) for base in bases} | {
        root: below(of_images, root, roots) for root in roots
    }
