"""Groups of copies, side by side."""

from collections.abc import Sequence

import pandas as pd

from privlabel.core.ratings.arrays import ImageFile
from privlabel.core.wording import count
from privlabel.pictures.encoding import jpeg_bytes
from privlabel.pictures.loader import load_image
from privlabel.report.blocks import Card, Cards, Section, Spot, Text
from privlabel.report.page import render_page
from privlabel.report.thumbnails import PIXELS, QUALITY, Thumbnail

_GROUPS, _COPIES = 300, 12


def render_contact_sheet(table: pd.DataFrame, *, show_folder: bool) -> str:
    groups = table["group"].nunique()
    section = Section("groups", "Groups")
    spares = count(int((table["keep"] == 0).sum()), "spare copy", "spare copies")
    section.findings.append(f"{count(groups, 'group')}, with {spares}. Nothing was deleted.")
    if groups > _GROUPS:
        section.warnings.append(f"This page shows the first {_GROUPS} groups. The table has all.")
    meaning = (
        "The images in a group were made from the same picture. A spare is a second file of the very same picture, "
        "which you can delete. Edited versions are marked to keep."
    )
    section.add(Text(meaning, "caption"))
    for number, copies in table[table["group"] <= _GROUPS].groupby("group"):
        cards = [
            Card(
                row["file"],
                f"{row['folder']}/{row['image']}" if show_folder else row["image"],
                "Keep" if row["keep"] else "Spare",
                [f"{row['width']} \u00d7 {row['height']}, {row['bytes'] / 1000:,.0f} kB"],
            )
            for row in copies.head(_COPIES).to_dict("records")
        ]
        section.add(Text(f"Group {number}: {count(len(copies), 'image')}", "heading"), Cards(cards))
    return render_page("Duplicate images", [section], _thumbnail)


def _thumbnail(file: ImageFile, small: bool, spots: Sequence[Spot]) -> Thumbnail:
    """There is no study here, and so no gate."""
    return Thumbnail(jpeg_bytes(load_image(file, PIXELS), PIXELS, QUALITY))
