"""Writing a frozen release into a folder, and finding the folders that hold an image withheld since."""

import shlex
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from privlabel.core.errors import PrivlabelError
from privlabel.core.images.dataset_folders import read_manifest
from privlabel.core.messages import log
from privlabel.core.wording import command_line, count, some
from privlabel.curation.release_files import write_dataset, write_vispr_format
from privlabel.curation.release_images import ReleaseImages
from privlabel.curation.releases import Release, load_release, public_ids, releases_table, withheld_rows
from privlabel.curation.vispr import load_origins
from privlabel.study.catalog import Catalog, load_catalog
from privlabel.study.database import Study
from privlabel.study.outputs import find_outputs
from privlabel.study.withheld import withheld_contents, withheld_images

FOLDER_IS_KNOWN = "folder_is_known"
"""A fact of each release but those of format 1, which did not record where they were written."""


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
        had_images = any(name.endswith(".jpg") for name in there["files"])
        images = had_images if self.images is None else self.images
        return replace(self, images=images, own_ids=self.own_ids or bool(there.get("own_ids")))


def write_release(
    study: Study, catalog: Catalog, frozen: Release, target: Target, describe: Callable[[Release], Release]
) -> Release:
    """Returns what was written. `describe` adds the facts that depend on which images those are."""
    # An image that was withheld after the freeze must not go out again either.
    kept = ~withheld_rows(study, catalog, frozen.table)
    has_file = (frozen.table["sha256"] != "").to_numpy()
    images = target.images
    if images is None:
        images = target.kind == "release" and not frozen.facts["vispr"] and bool(has_file.any())
    if images and not has_file.any():
        raise PrivlabelError("The study has none of this release's images. Import the files, or use --no-images.")
    lacking = frozen.table.index[kept & ~has_file].tolist() if images else []
    if lacking:
        log.warning("Left out, for lack of a file: %s. --no-images keeps them.", some(lacking))
        kept &= has_file
    if not kept.any():
        raise PrivlabelError(f"Every image of {frozen.version} is withheld. Delete any folder that holds it.")
    release = describe(frozen.with_rows(kept))
    manifest: dict[str, Any] = {"kind": target.kind, "version": release.version, "study": study.token}
    manifest["without"] = np.flatnonzero(~kept).tolist()
    if target.kind == "vispr":
        write_vispr_format(release, target.folder, manifest, load_origins(study))
        return release

    sources = ReleaseImages(study, catalog, target.folder)
    sources.require_none_lost(release.table["sha256"] if images else ())
    if images and release.facts["vispr"]:
        log.warning("Each VISPR image keeps its own licence. Check that you may pass them on.")
    ids = public_ids(study, release.table) if images and not target.own_ids else list(release.table.index)
    left_out = {"withheld": int(withheld_images(study, catalog).sum()), "without_file": len(lacking)}
    manifest["own_ids"] = target.own_ids
    write_dataset(release, target.folder, manifest, ids, sources if images else None, left_out)
    return release


def withheld_in(study: Study, manifest: Mapping[str, Any]) -> int:
    """How many withheld images a written release of this study holds."""
    if not withheld_contents(study) or not (frozen := load_release(study, manifest["version"])):
        return 0
    rows = np.flatnonzero(withheld_rows(study, load_catalog(study), frozen.table))
    return len(np.setdiff1d(rows, manifest.get("without", ())))


def rewriting_command(folder: Path, manifest: Mapping[str, Any]) -> str:
    words = shlex.join(["release", "create", manifest["version"], "--output", str(folder)])
    return f"{words} --format vispr" if manifest["kind"] == "vispr" else words


def releases_to_rewrite(study: Study) -> Iterator[tuple[str, str]]:
    """For each written release that holds a withheld image, what is wrong and the command that mends it."""
    if not withheld_contents(study):
        return
    for folder in find_outputs(study, "release"):
        manifest = read_manifest(folder)
        if manifest.get("study") == study.token and (held := withheld_in(study, manifest)):
            reason = f"{manifest['version']} in {folder} still holds {count(held, 'withheld image')}. Write it again:"
            yield reason, rewriting_command(folder, manifest)
    for version in releases_table(study)["version"]:
        frozen = load_release(study, version)
        if frozen and FOLDER_IS_KNOWN not in frozen.facts and (held := withheld_in(study, {"version": version})):
            reason = f"{version} was written with {count(held, 'image')} that you have withheld since. Write it again:"
            yield reason, f"release create {version} --output FOLDER"


def name_outdated_releases(study: Study) -> None:
    for reason, words in releases_to_rewrite(study):
        log.warning("%s %s", reason, command_line(words, study.folder))
