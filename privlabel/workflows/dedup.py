"""Finding copies in a folder, or between two."""

from pathlib import Path

import pandas as pd

from privlabel.core.commands import command
from privlabel.core.system.files import PathLike, require_html, write_text
from privlabel.curation.duplicates import copies_table


@command("dedup")
def dedup(folder: PathLike, *, against: PathLike | None = None, sheet: PathLike | None = None) -> pd.DataFrame:
    """Group the images that share content, and mark the spare copies of one picture. No file is changed.

    Returns the images that have a copy, as `image, group, keep, width, height, bytes, folder`.

    Args:
        folder: (FOLDER) The images, in subfolders too.
        against: (FOLDER) Compare with this second folder, and list only the groups that span both.
        sheet: (FILE.html) Also write a page that shows the groups.

    Examples:
        privlabel dedup photos --sheet copies.html
    """
    if sheet is not None:
        require_html(Path(sheet))
    table = copies_table(folder, against)
    if sheet is not None:
        from privlabel.report.contact_sheet import render_contact_sheet

        write_text(Path(sheet).expanduser(), render_contact_sheet(table, show_folder=against is not None), private=True)
    return table.drop(columns="file")
