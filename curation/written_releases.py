"""Writing a frozen release into a folder, and finding the folders that hold an image which may no longer go out."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from privlabel.core.errors import PrivlabelError
from privlabel.core.images.dataset_folders import read_manifest, replacing_dataset
from privlabel.core.messages import log
from privlabel.core.ratings.arrays import ImageFile, Mask
from privlabel.core.wording import count, some
from privlabel.curation.licences import is_non_commercial
from privlabel.curation.release_files import write_dataset, write_vispr_format
from privlabel.curation.releases import public_ids
from privlabel.curation.vispr import load_origins
from privlabel.study.catalog import load_catalog
from privlabel.study.database import Study
from privlabel.study.gate import Gate
from privlabel.study.holds import Hold
from privlabel.study.originals import Originals
from privlabel.study.outputs.written_releases import holds_of, marks_in
from privlabel.study.stored_releases import LICENCE, Release, held_rows
from privlabel.study.withheld import withheld_images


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
                write_vispr_format(release, scratch, load_origins(study))
            else:
                manifest["own_ids"] = target.own_ids
                ids = public_ids(study, release.table) if images and not target.own_ids else list(release.table.index)
                uncleared = gate.reasons(Hold.UNCLEARED).keys() - gate.reasons(Hold.WITHHELD).keys()
                left_out = {
                    "withheld": int(withheld_images(study, catalog).sum()),
                    "uncleared": frozen.facts.get("uncleared", 0) + int(frozen.table["sha256"].isin(uncleared).sum()),
                    "without_file": len(lacking),
                }
                write_dataset(release, scratch, ids, files, gate, left_out)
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
