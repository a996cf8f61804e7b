"""The copies in a folder, or between two."""

from pathlib import Path

import pandas as pd

from privlabel.core.messages import log
from privlabel.core.system.files import PathLike
from privlabel.core.wording import count
from privlabel.importing.image_folders import scan_folder
from privlabel.pictures.copy_groups import find_duplicates

_COLUMNS = ["image", "group", "keep", "width", "height", "bytes", "folder", "file"]


def copies_table(folder: PathLike, against: PathLike | None) -> pd.DataFrame:
    """A row for each image that has a copy. `file` is its `ImageFile`."""
    keys: dict[str, str] = {}
    origins: dict[str, str] = {}
    for given in [folder] if against is None else [folder, against]:
        listing = scan_folder(given)
        for path, key in zip(listing.paths, listing.keys, strict=True):
            name = str(listing.root / path)
            # Where one folder holds the other, a file belongs to the inner one.
            if name not in keys or len(key) < len(keys[name]):
                keys[name], origins[name] = key, str(given)
    found = find_duplicates({name: Path(name) for name in keys})
    for name, reason in found.skipped.items():
        log.warning("Skipped %s: %s.", keys[name], reason)
    groups = found.groups
    if against is not None:
        groups = [group for group in groups if len({origins[name] for name in group}) > 1]
    rows = []
    for number, group in enumerate(groups, start=1):
        for name in group:
            image, keep = found.images[name], int(name not in found.spares)
            rows.append((keys[name], number, keep, *image.size, image.bytes, origins[name], image.file))
    images = count(len(found.images), "image")
    log.info("%s among %s.", count(len(groups), "group of copies", "groups of copies"), images)
    return pd.DataFrame(rows, columns=_COLUMNS)
