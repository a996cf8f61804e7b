"""Images that do not come as a folder: a list, a DataFrame, a Hugging Face dataset, or Parquet files that hold them."""

import io
import os
from collections.abc import Container, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow
import pyarrow.parquet
from PIL import Image

from privlabel.core.errors import PrivlabelError
from privlabel.core.images.folder_names import file_split
from privlabel.core.images.keys import clean_key, has_image_suffix
from privlabel.core.messages import log
from privlabel.core.system.files import make_private_folder, write_bytes
from privlabel.core.tables.arrow_tables import CLASSES, arrow_frame, features_of
from privlabel.core.tables.read import faults_named
from privlabel.core.wording import count, quoted, some
from privlabel.importing.array_tables import Data, is_dataset
from privlabel.importing.image_folders import ImageFolder

_BATCH = 64
_WANTED = "Images are a folder, a list of paths or of PIL images, a DataFrame or a datasets.Dataset"


@dataclass(frozen=True)
class Collection:
    images: ImageFolder
    keys: list[str]
    """One for each row, in the caller's order."""
    table: pd.DataFrame | None = None
    """The rows' other columns, beside their keys as `image`."""


def collect(data: Data, store: Path) -> Collection:
    """Images that are in no file are written into `store`."""
    if is_dataset(data) or (isinstance(data, Mapping) and data and all(map(is_dataset, data.values()))):
        splits = data.items() if isinstance(data, Mapping) else [("", data)]
        parts = (
            (str(split), part.with_format("arrow").iter(_BATCH), features_of(part.features.arrow_schema))
            for split, part in splits
        )
        return _from_arrow(parts, store)
    if isinstance(data, pd.DataFrame):
        frame = data.reset_index(drop=pd.api.types.is_integer_dtype(data.index))
        column = _image_column(frame)
        images, keys = _files_of([_saved(item, str(row), store) for row, item in enumerate(frame[column])], store)
        return Collection(images, keys, _beside(keys, frame.drop(columns=column)))
    if not isinstance(data, Iterable) or isinstance(data, Mapping | bytes):
        raise PrivlabelError(f"{_WANTED}, not of the type {type(data).__name__}.")
    return Collection(*_files_of([_saved(item, str(row), store) for row, item in enumerate(data)], store))


def collect_parquet(root: Path, files: Sequence[str], store: Path) -> Collection | None:
    """The images within a folder's Parquet files, if it has any."""
    parts = []
    for name in (name for name in files if name.lower().endswith(".parquet")):
        with faults_named(str(root / name)):
            file = pyarrow.parquet.ParquetFile(root / name)
        if any(leaf.path.endswith(".bytes") for leaf in file.schema):
            batches = (pyarrow.Table.from_batches([batch]) for batch in file.iter_batches(_BATCH))
            parts.append((file_split(name) or "", batches, features_of(file.schema_arrow)))
    with faults_named(str(root)):
        return _from_arrow(parts, store) if parts else None


def _from_arrow(parts: Iterable[tuple[str, Iterator[Any], Mapping[str, Any]]], store: Path) -> Collection:
    paths: set[str] = set()
    rows: list[str] = []
    classes: dict[str, list[str]] = {}
    frames = []
    for split, batches, features in parts:
        for batch in batches:
            frame = arrow_frame(batch, features)
            held = [field.name for field in batch.schema if "bytes" in getattr(field.type, "names", ())]
            held.sort(key=lambda title: title != "image")
            column = held[0] if held else _image_column(frame)
            for item in batch[column].to_pylist():
                rows.append(_saved(item, str(len(rows)), store, split, paths))
                paths.add(rows[-1])
            classes |= frame.attrs.pop(CLASSES)
            if split:
                frame["split"] = split
            frames.append(frame.drop(columns=column))
    images, keys = _files_of(rows, store)
    table = _beside(keys, pd.concat(frames, ignore_index=True))
    table.attrs[CLASSES] = classes
    return Collection(images, keys, table)


def _beside(keys: list[str], frame: pd.DataFrame) -> pd.DataFrame:
    return frame.assign(image=keys)[["image", *(title for title in frame.columns if title != "image")]]


def _image_column(frame: pd.DataFrame) -> Any:
    def is_image(item: object) -> bool:
        if isinstance(item, str | os.PathLike):
            return has_image_suffix(os.fspath(item)) and Path(item).expanduser().is_file()
        return isinstance(item, Image.Image) or (isinstance(item, dict) and "bytes" in item)

    for column in sorted(frame.columns, key=lambda title: title != "image"):
        if any(map(is_image, frame[column].head(_BATCH))):
            return column
    raise PrivlabelError(
        f"No column holds images or the paths of their files, among: {some(list(map(str, frame.columns)), 8)}. "
        "If the table has only names, give the folder, and the table as labels=."
    )


def _saved(item: Any, row: str, store: Path, split: str = "", taken: Container[str] | None = None) -> str:
    """The path of an image's file. One that has none is named as it says, else by its row."""
    if isinstance(item, Image.Image) or (isinstance(item, np.ndarray) and item.dtype == np.uint8 and item.ndim > 1):
        picture, buffer = Image.fromarray(item) if isinstance(item, np.ndarray) else item, io.BytesIO()
        storable = picture if picture.mode in ("1", "L", "LA", "P", "RGB", "RGBA", "I;16") else picture.convert("RGB")
        storable.save(buffer, "PNG", exif=picture.getexif(), compress_level=1)
        item = {"bytes": buffer.getvalue()}
    if isinstance(item, dict) and item.get("bytes"):
        file = _place(item, row, store / split, taken)
        make_private_folder(store)
        if not file.is_file() or file.read_bytes() != item["bytes"]:
            write_bytes(file, item["bytes"], private=True)
        return str(file)
    path = item.get("path") if isinstance(item, dict) else item
    if not isinstance(path, str | os.PathLike):
        raise PrivlabelError(f"{_WANTED}. Row {row} is of the type {type(item).__name__}.")
    return os.fspath(path)


def _place(item: Mapping[str, Any], row: str, folder: Path, taken: Container[str] | None) -> Path:
    """Its own name counts only where the `taken` paths are kept track of. Another image may have that of its row."""
    own = folder / clean_key(item.get("path") or "").rpartition("/")[2].lstrip(".")
    if taken is not None and has_image_suffix(own.name) and str(own) not in taken:
        return own
    stem, suffix = row.zfill(6), ".jpg" if item["bytes"].startswith(b"\xff\xd8") else ".png"
    while taken and str(folder / f"{stem}{suffix}") in taken:
        stem += "_"
    return folder / f"{stem}{suffix}"


def _files_of(given: list[str], store: Path) -> tuple[ImageFolder, list[str]]:
    """A row's key is the caller's own path, where that ends in the path within the folder that holds them all."""
    if not given:
        raise PrivlabelError("No image is given. Check the list.")
    places = [Path(path).expanduser().parent.resolve() / Path(path).name for path in given]
    if missing := [path for path, place in zip(given, places, strict=True) if not place.is_file()]:
        if len(missing) == len(given):
            raise PrivlabelError(
                f"There is no file {quoted(missing[0])}. Check the paths, which start in {Path.cwd()}."
            )
        log.warning("There is no file for %s: %s.", count(len(missing), "path"), some(missing, 3))
    are_ours = all(place.is_relative_to(store.resolve()) for place in places)
    root = store.resolve() if are_ours else Path(os.path.commonpath([place.parent for place in places]))
    paths = [place.relative_to(root).as_posix() for place in places]
    pairs = zip(map(clean_key, given), map(clean_key, paths), strict=True)
    keys = [own if not are_ours and f"/{own}".endswith(f"/{path}") else path for own, path in pairs]
    return ImageFolder(root, sorted(set(paths)), is_whole=False), keys
