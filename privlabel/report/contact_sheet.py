"""Groups of copies, side by side."""

import pandas as pd

from privlabel.core.wording import count
from privlabel.report.blocks import Card, Gallery, Section, Text
from privlabel.report.page import render_page
from privlabel.report.thumbnails import Photos

_GROUPS, _COPIES = 300, 12


def render_contact_sheet(table: pd.DataFrame, *, show_folder: bool) -> str:
    groups = table["group"].nunique()
    section = Section("groups", "Groups")
    section.findings.append(
        f"{count(groups, 'group')}, with {count(len(table) - groups, 'spare copy', 'spare copies')}. Nothing "
        "was deleted."
    )
    if groups > _GROUPS:
        section.warnings.append(f"This page shows the first {_GROUPS} groups. The table has all.")
    for number, copies in table[table["group"] <= _GROUPS].groupby("group"):
        cards = [
            Card(
                row["file"],
                f"{row['folder']}/{row['image']}" if show_folder else row["image"],
                "Keep" if row["keep"] else "",
                [f"{row['width']} \u00d7 {row['height']}, {row['bytes'] / 1000:,.0f} kB"],
            )
            for row in copies.head(_COPIES).to_dict("records")
        ]
        section.add(Text(f"Group {number}: {count(len(copies), 'image')}", "heading"), Gallery(cards))
    return render_page("Duplicate images", [section], Photos())
