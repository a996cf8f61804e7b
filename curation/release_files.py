"""A release as a Hugging Face dataset, or in VISPR's own format."""

import json
from collections import Counter
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow
import pyarrow.parquet

from privlabel.core.errors import PrivlabelError
from privlabel.core.images.dataset_folders import FOLDER_ENTRIES
from privlabel.core.ratings.arrays import ImageFile
from privlabel.core.system.files import write_text
from privlabel.core.tables.write import write_table
from privlabel.core.taxonomy.files import is_about_privacy, taxonomy_frame, vispr_taxonomy
from privlabel.core.wording import count, some
from privlabel.curation.cards import keep_only, split_config, write_card, write_images
from privlabel.curation.licences import added_terms, hub_licence, is_non_commercial
from privlabel.curation.releases import describe_changes
from privlabel.curation.vispr import is_unexplained, write_annotation
from privlabel.study.gate import Gate
from privlabel.study.originals import MARK
from privlabel.study.stored_releases import LICENCE, Release

_FULL_SIZE = 65_000  # The most that JPEG can hold.
_REVIEW = pyarrow.struct(dict.fromkeys(("attribute", "verdict", "annotator", "answer", "reason"), pyarrow.string()))


def write_dataset(
    release: Release,
    folder: Path,
    ids: Sequence[str],
    files: Mapping[str, ImageFile] | None,
    gate: Gate,
    left_out: Mapping[str, int],
) -> None:
    """With the `files` of its hashes the images go in too: without metadata, and under names that tell nothing."""
    # In the order of the published ids, since that of the user's own would tell something of them.
    table = release.table.reset_index().assign(own_id=release.table.index, image_id=ids).sort_values("image_id")
    own_ids, splits = table.pop("own_id"), sorted(table["split"].unique())
    paths, sources = table["image_id"], {}
    if files is not None:
        marks = table["sha256"].map(lambda sha256: files[sha256].sha256[:MARK])
        # Spread out, so that no folder passes FOLDER_ENTRIES.
        table["file_name"] = marks.str[:2] + "/" + marks + "-" + marks.groupby(marks).cumcount().astype(str) + ".jpg"
        paths = table["split"] + "/" + table["file_name"]
        sources = dict(zip(paths, (files[sha256] for sha256 in table["sha256"]), strict=True))
    if failed := write_images(folder, sources, partial(gate.jpeg, longest_side=_FULL_SIZE, quality=95)):
        reasons = [f"{image} ({failed[path]})" for image, path in zip(own_ids, paths, strict=True) if path in failed]
        raise PrivlabelError(
            f"Cannot read {some(reasons, 3)}. Restore the files, or import their folder again and give the "
            "release a new name, or use --no-images."
        )
    pattern = "{}/metadata.parquet" if files is not None else "{}.parquet"
    for split in splits:
        _write_metadata(table[table["split"] == split], folder / pattern.format(split))
    if len(release.taxonomy):  # A folder that was only screened has no labels.
        labels = table[["split", *release.taxonomy.ids]].set_index(paths.rename("image"))
        write_table(labels.reset_index(), folder / "labels.csv")
        write_table(taxonomy_frame(release.taxonomy), folder / "taxonomy.csv")
    licence = "cc-by-nc-4.0" if release.facts["vispr"] else release.facts.get("licence")
    own_licences = Counter(filter(None, table.get(LICENCE, ()))) if files is not None else Counter()
    non_commercial = sum(number for name, number in own_licences.items() if is_non_commercial(name))
    terms = added_terms(
        is_licensed=bool(own_licences) or hub_licence(licence) != "unknown",
        about_privacy=is_about_privacy(release.taxonomy),
        screened=bool(release.facts.get("screening")),
    )
    header = {
        "license": "other" if own_licences else hub_licence(licence),
        "task_categories": ["image-classification"],
        "configs": split_config(folder, splits, "{}/**" if files is not None else pattern),
        "extra_gated_prompt": terms,
    }
    sizes = table["split"].value_counts().sort_index().to_dict()
    values = {**vars(release), "licence": licence, "contact": release.facts.get("contact"), "sizes": sizes}
    values |= {"with_images": files is not None, "terms": terms, **left_out}
    values |= {"own_licences": own_licences.most_common(), "non_commercial": non_commercial}
    values["unlabelled"] = int(table[release.taxonomy.ids].isna().all(axis="columns").sum())
    write_card(folder, "release.md", header, **values, describe_changes=describe_changes)


def _write_metadata(rows: pd.DataFrame, path: Path) -> None:
    table = pyarrow.Table.from_pandas(rows.drop(columns=["split", "sha256", "reviews"]), preserve_index=False)
    # Explicit types, because a split without a single review must still match the others.
    table = table.append_column("reviews", pyarrow.array(map(json.loads, rows["reviews"]), pyarrow.list_(_REVIEW)))
    fields = [
        field.with_type(pyarrow.string()) if field.type == pyarrow.large_string() else field for field in table.schema
    ]
    pyarrow.parquet.write_table(table.cast(pyarrow.schema(fields)), path)


def _check_complete(release: Release, origins: Mapping[str, Mapping[str, Any]]) -> None:
    """VISPR's format lists what is present, so it would turn an unknown label into absent, or into safe."""
    labels = release.table.reindex(columns=list({*vispr_taxonomy().ids, *release.taxonomy.ids}))
    incomplete = labels.index[labels.isna().any(axis="columns")]
    # What VISPR itself left unexplained is written as it came.
    if gaps := [image for image in incomplete if not is_unexplained(origins.get(image, {}))]:
        raise PrivlabelError(
            f"VISPR's format cannot say unknown, and one of its 67 labels is missing for {count(len(gaps), 'image')}. "
            "Leave out --format."
        )


def write_vispr_format(release: Release, folder: Path, origins: Mapping[str, Mapping[str, Any]]) -> None:
    _check_complete(release, origins)
    present = release.table[release.taxonomy.ids].fillna(0)
    keep_only(folder, ())
    for split, rows in present.groupby(release.table["split"]):
        paths = []
        for number, (image, row) in enumerate(rows.to_dict("index").items()):
            part = f"{number // 1000}/" if len(rows) >= FOLDER_ENTRIES else ""
            labels = [name for name in release.taxonomy.ids if row[name]]
            paths.append(write_annotation(folder, str(image), str(split), labels, origins.get(str(image), {}), part))
        write_text(folder / f"{split}2017.txt", "".join(f"{path}\n" for path in paths))
