"""Labelled folders, audited without their labels."""

from pathlib import Path

import pandas as pd

import privlabel
from privlabel.core.taxonomy.taxonomy_tables import vispr_taxonomy


def read_labels(path):
    """Images by attributes, from a wide table or from one with the columns image and label."""
    table = pd.read_csv(path, index_col=0, converters={0: str}).drop(columns="source", errors="ignore")
    wide = pd.get_dummies(table["label"]).astype(int) if list(table) == ["label"] else table
    return wide.rename_axis(index="image", columns="attribute").sort_index().sort_index(axis="columns")


def audit_folder(folder, study, panel, **options):
    """Returns its labels. Attributes that are not VISPR's get a name and a plain question, and no captions."""
    labels = read_labels(Path(folder, "labels.csv"))
    taxonomy = None
    if not set(labels) <= set(vispr_taxonomy().ids):
        names = [column.replace("_", " ") for column in labels]
        questions = [f"Is {'an' if name[0] in 'aeiou' else 'a'} {name} visible?" for name in names]
        taxonomy = pd.DataFrame({"id": list(labels), "name": names, "question": questions})
    privlabel.audit(
        folder, study=study, labels=False, taxonomy=taxonomy, attributes=list(labels), panel=panel, **options
    )
    in_study = {Path(image).stem: image for image in privlabel.export("images", study=study)["image"]}
    return labels.rename(index=lambda image: in_study[Path(image).stem])
