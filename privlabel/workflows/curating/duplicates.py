"""Finding copies in a folder, or between two."""

from pathlib import Path

import numpy as np
import pandas as pd

from privlabel.core.images.folders import scan_folder
from privlabel.core.messages import log
from privlabel.core.system.files import PathLike, require_html, write_text
from privlabel.core.wording import count
from privlabel.curation.duplicates.groups import find_duplicates
from privlabel.workflows.declaring.decorators import command


@command("dedup")
def dedup(folder: PathLike, *, against: PathLike | None = None, sheet: PathLike | None = None) -> pd.DataFrame:
    """Group the copies in a folder, and name the best of each. No file is changed.

    Returns the images that have a copy, as `image, group, keep, width, height, bytes, folder`.

    Args:
        folder: (FOLDER) The images, in subfolders too.
        against: (FOLDER) Only groups with an image in each folder, joined through chains of copies.
        sheet: (FILE.html) Also write a page that shows the groups.

    Examples:
        privlabel dedup photos --sheet copies.html
    """
    if sheet is not None:
        require_html(Path(sheet))
    files: dict[Path, tuple[str, str]] = {}
    for given in [folder] if against is None else [folder, against]:
        listing = scan_folder(given)
        # Where one folder holds the other, a file belongs to the inner one.
        for path, key in zip(listing.paths, listing.keys, strict=True):
            if len(key) < len(files.setdefault(listing.root / path, (key, str(given)))[0]):
                files[listing.root / path] = key, str(given)
    found = find_duplicates({str(path): path for path in files})
    for name, reason in found.skipped.items():
        log.warning("Skipped %s: %s.", files[Path(name)][0], reason)
    groups = found.groups
    if against is not None:
        groups = [family for family in found.families if len({files[Path(name)][1] for name in family}) > 1]
    spares = {name for group in found.groups for name in group[1:]}
    rows = []
    for number, group in enumerate(groups, start=1):
        for name in group:
            (image, origin), picture = files[Path(name)], found.pictures[name]
            rows.append((image, number, int(name not in spares), *picture.print.size, picture.bytes, origin))
    table = pd.DataFrame(rows, columns=["image", "group", "keep", "width", "height", "bytes", "folder"])
    log.info(
        "%s among %s.", count(len(groups), "group of copies", "groups of copies"), count(len(found.pictures), "image")
    )
    if sheet is not None:
        from privlabel.report.contact_sheet import render_contact_sheet

        pictures = [found.pictures[name].file for group in groups for name in group]
        write_text(
            Path(sheet).expanduser(),
            render_contact_sheet(table.assign(file=np.array(pictures, object)), show_folder=against is not None),
            private=True,
        )
    return table
