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
from privlabel.core.images.dataset_folders import FOLDER_ENTRIES, REDACTED, read_manifest, replacing_dataset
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
from privlabel.curation.release_gate import release_gate
from privlabel.curation.release_redaction import with_covers
from privlabel.curation.release_table import describe_changes, public_ids
from privlabel.curation.vispr import is_unexplained, load_origins, write_annotation
from privlabel.study.catalog import load_catalog
from privlabel.study.database import Study
from privlabel.study.gate import Audience, Gate
from privlabel.study.holds import Hold
from privlabel.study.originals import MARK, Originals
from privlabel.study.outputs.image_names import WrittenImage, stems_of
from privlabel.study.outputs.written_releases import holds_of, images_in, left_out_by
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

    def has_images_of(self, version: str) -> bool:
        there = read_manifest(self.folder)
        return there.get("version") == version and any(name.endswith(".jpg") for name in there.get("files", ()))

    def as_written(self, version: str) -> "Target":
        """Writing a version over itself keeps its choices."""
        there = read_manifest(self.folder)
        if there.get("version") != version:
            return self
        images = self.has_images_of(version) if self.images is None else self.images
        return replace(self, images=images, own_ids=self.own_ids or bool(there.get("own_ids")))

    def takes_images(self, frozen: Release) -> bool:
        if self.images is not None:
            return self.images
        return self.kind == "release" and not frozen.facts["vispr"] and bool((frozen.table["sha256"] != "").any())


@dataclass(frozen=True)
class _Images:
    """One for each row of a release."""

    files: list[ImageFile]
    stems: list[str]
    """Of their names, which change with the pixels."""


def write_release(study: Study, frozen: Release, target: Target, describe: Callable[[Release], Release]) -> Release:
    """Returns what was written. `describe` adds the facts that depend on which images those are."""
    catalog, has_file = load_catalog(study), (frozen.table["sha256"] != "").to_numpy()
    with_images = target.takes_images(frozen)
    if with_images and not has_file.any():
        raise PrivlabelError("The study has none of this release's images. Import the files, or use --no-images.")
    if with_images and frozen.facts["vispr"]:
        log.warning("Each VISPR image keeps its own licence. Check that you may pass them on.")

    def allowed() -> tuple[Gate, Mask, _Images | None]:
        """An image that was held after the freeze must not go out either."""
        gate = release_gate(study, Audience.RELEASE, frozen.redacted)
        kept = ~held_rows(catalog, frozen.table, *holds_of(gate).values()) & (has_file | (not with_images))
        if not kept.any():
            raise PrivlabelError(f"Every image of {frozen.version} is held back. Delete any folder that holds it.")
        return gate, kept, _images(study, gate, frozen.with_rows(kept)) if with_images else None

    gate, kept, images = allowed()
    require_none_lost(study, target.folder)
    withheld = held_rows(catalog, frozen.table, gate.reasons(Hold.WITHHELD))
    if lacking := frozen.table.index[~withheld & ~has_file].tolist() if with_images else []:
        log.warning(
            "Left out, for lack of a file: %s.%s", some(lacking), " --no-images keeps them." * (not frozen.redacted)
        )
    if with_images and (licences := list(filter(None, frozen.table[kept].get(LICENCE, ())))):
        log.warning(
            "The imported labels give %s a licence of their own, %s for non-commercial use only. The card lists them.",
            count(len(licences), "photo"),
            f"{sum(map(is_non_commercial, licences)):,}",
        )
    manifest: dict[str, Any] = {"kind": target.kind, "version": frozen.version, "study": study.token}
    if frozen.redacted:
        manifest[REDACTED] = frozen.redacted
    with replacing_dataset(target.folder, manifest) as scratch:
        while True:
            reasons = gate.reasons(left_out_by(gate))
            held = frozen.table["sha256"][~frozen.table["sha256"].isin(gate.reasons(Hold.WITHHELD).keys())]
            since = Counter(reasons[sha256] for sha256 in held if sha256 in reasons)
            release, paths = describe(frozen.with_rows(kept)), []
            if frozen.redacted and images:
                release = with_covers(release, [gate.coverings[file.sha256] for file in images.files], since)
            manifest["without"] = np.flatnonzero(~kept).tolist()
            if target.kind == "vispr":
                _write_vispr_format(release, scratch, load_origins(study))
            else:
                manifest["own_ids"] = target.own_ids
                ids = list(release.table.index)
                if with_images and not target.own_ids:
                    ids = public_ids(study, release.table, is_redacted=bool(frozen.redacted))
                left_out = {
                    "withheld": int(withheld_images(study, catalog).sum()),
                    "uncleared": frozen.facts.get("uncleared", 0) + since.total(),
                    "without_file": len(lacking),
                }
                paths = _write_dataset(release, scratch, ids, images, gate, left_out)
            # Writing can take an hour, in which someone may withhold an image, draw a box or change a file.
            written, (gate, kept, images) = (kept.tolist(), images), allowed()
            if (kept.tolist(), images) == written and all(path.exists() for path in paths):
                return release


def _images(study: Study, gate: Gate, release: Release) -> _Images:
    """From the file that shows each picture now. An old copy never stands in for one that has changed."""
    originals = Originals(study)
    files = {sha256: originals.file_for(sha256) for sha256 in release.table["sha256"]}
    if changed := [str(image) for image, sha256 in release.table["sha256"].items() if not files[sha256]]:
        raise PrivlabelError(
            f"{release.version} would hold {some(changed, 3)}, which you have changed or deleted. Import their folder "
            "again and give the release a new name, or restore the files."
        )
    sources = [file for sha256 in release.table["sha256"] if (file := files[sha256])]
    if gate.is_covered and any(file.sha256 not in gate.coverings for file in sources):
        raise PrivlabelError(f"A file of {release.version} has changed since it was redacted. Repeat the command.")
    images = (
        WrittenImage(file.sha256[:MARK], gate.coverings[file.sha256].digest if gate.is_covered else "")
        for file in sources
    )
    return _Images(sources, stems_of(study, images))


def require_none_lost(study: Study, folder: Path) -> None:
    originals = Originals(study)
    marks = {image.mark for image in images_in(study, read_manifest(folder))}
    files = (originals.file_for(mark) for mark in marks if not originals.is_withheld(mark))
    if lost := sum(not (file and file.path.exists()) for file in files):
        raise PrivlabelError(
            f"{folder} may hold the last copy of {count(lost, 'image')} whose original has changed or is gone, and "
            "this would delete it. Choose another --output, or delete that folder."
        )


def _write_dataset(
    release: Release,
    folder: Path,
    ids: Sequence[str],
    images: _Images | None,
    gate: Gate,
    left_out: Mapping[str, int],
) -> list[Path]:
    """Any `images` go in without metadata, and under names that tell nothing. Returns their paths."""
    # In the order of the published ids, since that of the user's own would tell something of them.
    table = release.table.reset_index().assign(own_id=release.table.index, image_id=ids).sort_values("image_id")
    own_ids, splits = table.pop("own_id"), sorted(table["split"].unique())
    paths, sources = table["image_id"], {}
    if images:
        stems = pd.Series(images.stems)[table.index]
        # Spread out, so that no folder passes FOLDER_ENTRIES.
        table["file_name"] = stems.str[:2] + "/" + stems + "-" + stems.groupby(stems).cumcount().astype(str) + ".jpg"
        paths = table["split"] + "/" + table["file_name"]
        sources = dict(zip(paths, (images.files[row] for row in table.index), strict=True))
    if failed := write_images(folder, sources, partial(gate.jpeg, longest_side=_FULL_SIZE, quality=95)):
        reasons = [f"{image} ({failed[path]})" for image, path in zip(own_ids, paths, strict=True) if path in failed]
        raise PrivlabelError(
            f"Cannot read {some(reasons, 3)}. Restore the files, or import their folder again and give the "
            f"release a new name{'' if release.redacted else ', or use --no-images'}."
        )
    pattern = "{}/metadata.parquet" if images else "{}.parquet"
    for split in splits:
        _write_metadata(
            table[table["split"] == split], folder / pattern.format(split), is_redacted=bool(release.redacted)
        )
    if len(release.taxonomy):  # A folder that was only screened has no labels.
        labels = table[["split", *release.taxonomy.ids]].set_index(paths.rename("image"))
        write_table(labels.reset_index(), folder / "labels.csv")
        write_table(taxonomy_frame(release.taxonomy), folder / "taxonomy.csv")
    licence = "cc-by-nc-4.0" if release.facts["vispr"] else release.facts.get("licence")
    own_licences = Counter(filter(None, table.get(LICENCE, ()))) if images else Counter()
    non_commercial = sum(number for name, number in own_licences.items() if is_non_commercial(name))
    terms = added_terms(
        is_licensed=bool(own_licences) or hub_licence(licence) != "unknown",
        about_privacy=is_about_privacy(release.taxonomy) or bool(release.redacted),
        screened=bool(release.facts.get("screening") or release.redacted),
    )
    header = {
        "license": "other" if own_licences else hub_licence(licence),
        "task_categories": ["image-classification"],
        "configs": split_config(folder, splits, "{}/**" if images else pattern),
        "extra_gated_prompt": terms,
    }
    sizes = table["split"].value_counts().sort_index().to_dict()
    values = {**vars(release), "licence": licence, "contact": release.facts.get("contact"), "sizes": sizes}
    values |= {"with_images": bool(images), "terms": terms, **left_out}
    values |= {"own_licences": own_licences.most_common(), "non_commercial": non_commercial}
    values["unlabelled"] = int(table[release.taxonomy.ids].isna().all(axis="columns").sum())
    write_card(folder, "release.md", header, **values, describe_changes=describe_changes)
    return [folder / path for path in sources]


def _write_metadata(rows: pd.DataFrame, path: Path, *, is_redacted: bool) -> None:
    # Explicit types, because a split without a single review or box must still match the others.
    lists = {"reviews": _REVIEW} | ({REDACTED: pyarrow.string()} if is_redacted else {})
    table = pyarrow.Table.from_pandas(rows.drop(columns=["split", "sha256", *lists]), preserve_index=False)
    for name, member in lists.items():
        table = table.append_column(name, pyarrow.array(map(json.loads, rows[name]), pyarrow.list_(member)))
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
