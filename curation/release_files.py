"""Writing a frozen release into a folder, as a Hugging Face dataset or in VISPR's own format."""

import json
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow
import pyarrow.parquet

from privlabel.core.errors import PrivlabelError
from privlabel.core.images.dataset_folders import FOLDER_ENTRIES, read_manifest, replacing_dataset
from privlabel.core.messages import log
from privlabel.core.ratings.arrays import ImageFile, Mask
from privlabel.core.system.files import write_text
from privlabel.core.tables.write import write_table
from privlabel.core.taxonomy.taxonomy_tables import is_about_privacy, taxonomy_frame, vispr_taxonomy
from privlabel.core.wording import count, some
from privlabel.curation.cards import (
    added_terms,
    hub_licence,
    is_non_commercial,
    keep_only,
    split_config,
    write_card,
    write_images,
)
from privlabel.curation.release_table import describe_changes, public_ids
from privlabel.curation.vispr import is_unexplained, load_origins, write_annotation
from privlabel.study.catalog import load_catalog
from privlabel.study.database import Study
from privlabel.study.gate import Gate
from privlabel.study.holds import Hold
from privlabel.study.originals import MARK, Originals
from privlabel.study.outputs.written_releases import holds_of, marks_in
from privlabel.study.stored_releases import LICENCE, Release, held_rows
from privlabel.study.withheld import withheld_images

_FULL_SIZE = 65_000  # The most that JPEG can hold.
_REVIEW = pyarrow.struct(dict.fromkeys(("attribute", "verdict", "annotator", "answer", "reason"), pyarrow.string()))


@dataclass(frozen=True)
class Target:
    folder: Path
    kind: str
    """'release', or 'vispr' for VISPR's format."""
    images: bool | None
    own_ids: bool

    def as_written(self, version: str) -> "Target":
        """Writing a version over itself keeps its choices."""
        there = read_manifest(self.folder)
        if there.get("version") != version:
            return self
        images = bool(marks_in(there)) if self.images is None else self.images
        return replace(self, images=images, own_ids=self.own_ids or bool(there.get("own_ids")))


def write_release(
    study: Study, gate: Gate, frozen: Release, target: Target, describe: Callable[[Release], Release]
) -> Release:
    """Returns what was written. `describe` adds the facts that depend on which images those are."""
    catalog, has_file = load_catalog(study), (frozen.table["sha256"] != "").to_numpy()
    images = target.images
    if images is None:
        images = target.kind == "release" and not frozen.facts["vispr"] and bool(has_file.any())
    if images and not has_file.any():
        raise PrivlabelError("The study has none of this release's images. Import the files, or use --no-images.")
    if images and frozen.facts["vispr"]:
        log.warning("Each VISPR image keeps its own licence. Check that you may pass them on.")

    def allowed() -> tuple[Mask, dict[str, ImageFile] | None]:
        """An image that was held after the freeze must not go out either."""
        kept = ~held_rows(catalog, frozen.table, *holds_of(gate).values()) & (has_file | (not images))
        if not kept.any():
            raise PrivlabelError(f"Every image of {frozen.version} is held back. Delete any folder that holds it.")
        return kept, _sources(study, frozen.with_rows(kept)) if images else None

    kept, files = allowed()
    _require_none_lost(study, target.folder)
    withheld = held_rows(catalog, frozen.table, gate.reasons(Hold.WITHHELD))
    if lacking := frozen.table.index[~withheld & ~has_file].tolist() if images else []:
        log.warning("Left out, for lack of a file: %s. --no-images keeps them.", some(lacking))
    if images and (licences := list(filter(None, frozen.table[kept].get(LICENCE, ())))):
        log.warning(
            "The imported labels give %s a licence of their own, %s for non-commercial use only. The card lists them.",
            count(len(licences), "photo"),
            f"{sum(map(is_non_commercial, licences)):,}",
        )
    manifest: dict[str, Any] = {"kind": target.kind, "version": frozen.version, "study": study.token}
    with replacing_dataset(target.folder, manifest) as scratch:
        while True:
            release = describe(frozen.with_rows(kept))
            manifest["without"] = np.flatnonzero(~kept).tolist()
            if target.kind == "vispr":
                _write_vispr_format(release, scratch, load_origins(study))
            else:
                manifest["own_ids"] = target.own_ids
                ids = public_ids(study, release.table) if images and not target.own_ids else list(release.table.index)
                uncleared = gate.reasons(Hold.UNCLEARED).keys() - gate.reasons(Hold.WITHHELD).keys()
                left_out = {
                    "withheld": int(withheld_images(study, catalog).sum()),
                    "uncleared": frozen.facts.get("uncleared", 0) + int(frozen.table["sha256"].isin(uncleared).sum()),
                    "without_file": len(lacking),
                }
                _write_dataset(release, scratch, ids, files, gate, left_out)
            # Writing can take an hour, in which someone may withhold an image or change its file.
            gate.follow(study)
            written, (kept, files) = (kept.tolist(), files), allowed()
            if (kept.tolist(), files) == written:
                return release


def _sources(study: Study, release: Release) -> dict[str, ImageFile]:
    """By frozen hash, the file that shows that picture now. An old copy never stands in for one that has changed."""
    originals = Originals(study)
    files = {sha256: originals.file_for(sha256) for sha256 in release.table["sha256"]}
    if changed := [str(image) for image, sha256 in release.table["sha256"].items() if not files[sha256]]:
        raise PrivlabelError(
            f"{release.version} would hold {some(changed, 3)}, which you have changed or deleted. Import their folder "
            "again and give the release a new name, or restore the files."
        )
    return {sha256: file for sha256, file in files.items() if file}


def _require_none_lost(study: Study, folder: Path) -> None:
    originals = Originals(study)
    files = (
        originals.file_for(mark) for mark in set(marks_in(read_manifest(folder))) if not originals.is_withheld(mark)
    )
    if lost := sum(not (file and file.path.exists()) for file in files):
        raise PrivlabelError(
            f"{folder} may hold the last copy of {count(lost, 'image')} whose original has changed or is gone, and "
            "this would delete it. Choose another --output, or delete that folder."
        )


def _write_dataset(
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


def _write_vispr_format(release: Release, folder: Path, origins: Mapping[str, Mapping[str, Any]]) -> None:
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
