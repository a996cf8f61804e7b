"""Finding the folders of releases that hold an image which may no longer go out."""

import shlex
from collections.abc import Collection, Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from privlabel.core.images.dataset_folders import read_manifest, set_aside
from privlabel.core.messages import log
from privlabel.core.system.files import scratch_beside
from privlabel.core.wording import command_line, count
from privlabel.study.catalog import load_catalog
from privlabel.study.database import Study
from privlabel.study.gate import Gate
from privlabel.study.holds import Hold, load_holds
from privlabel.study.originals import MARK, Originals
from privlabel.study.outputs.register import find_outputs
from privlabel.study.stored_releases import held_rows, load_release, releases_table

FOLDER_IS_KNOWN = "folder_is_known"
"""A fact of each release but those of format 1, which did not record where they were written."""
NEW_RELEASE = "release create VERSION --output FOLDER"
Holds = Mapping[Hold, Collection[str]]
"""The content hashes under each."""


def holds_of(gate: Gate) -> Holds:
    return {hold: gate.reasons(hold) for hold in (Hold.WITHHELD, Hold.UNCLEARED)}


def marks_in(manifest: Mapping[str, Any]) -> list[str]:
    """What each image of a written release was made from."""
    return [Path(name).name[:MARK] for name in manifest.get("files", ()) if name.endswith(".jpg")]


def clear_unfinished_releases(study: Study, originals: Originals) -> None:
    """A killed release leaves its images in hidden folders, to go on from."""
    for folder in find_outputs(study, "release"):
        for image in (path for left in (scratch_beside(folder), set_aside(folder)) for path in left.glob("*/*/*.jpg*")):
            if originals.must_go(image.name.lstrip(".")):
                image.unlink(missing_ok=True)


def fault_in(study: Study, holds: Holds, folder: Path, manifest: Mapping[str, Any]) -> tuple[str, str] | None:
    """What a written release of this study holds that may not go out, and the command that mends it."""
    originals, version = Originals(study), manifest["version"]
    replaced = [mark for mark in marks_in(manifest) if not originals.is_withheld(mark) and originals.is_replaced(mark)]
    if lost := sum(not originals.file_for(mark) for mark in replaced):
        what = f"{count(lost, 'image')} that you have changed or deleted since"
        return f"{version} in {folder} still holds {what}. Delete it, and release under a new name:", NEW_RELEASE
    numbers = {
        "that the study has withheld since": _held_in(study, holds[Hold.WITHHELD], manifest),
        "that the screening has not cleared": _held_in(
            study, {*holds.get(Hold.UNCLEARED, ())} - {*holds[Hold.WITHHELD]}, manifest
        ),
        "whose file was saved again since": len(replaced),
    }
    if not (parts := [f"{count(number, 'image')} {what}" for what, number in numbers.items() if number]):
        return None
    words = shlex.join(["release", "create", version, "--output", str(folder)])
    words += " --format vispr" if manifest["kind"] == "vispr" else ""
    return f"{version} in {folder} still holds {', and '.join(parts)}. Write it again:", words


def _held_in(study: Study, hashes: Collection[str], manifest: Mapping[str, Any]) -> int:
    if not hashes or not (frozen := load_release(study, manifest["version"])):
        return 0
    rows = np.flatnonzero(held_rows(load_catalog(study), frozen.table, hashes))
    return len(np.setdiff1d(rows, manifest.get("without", ())))


def written_releases(study: Study) -> dict[Path, Mapping[str, Any]]:
    """With their manifests."""
    manifests = {folder: read_manifest(folder) for folder in find_outputs(study, "release")}
    return {folder: manifest for folder, manifest in manifests.items() if manifest.get("study") == study.token}


def releases_to_rewrite(study: Study, holds: Holds) -> Iterator[tuple[str, str]]:
    """`fault_in` for each written release that has one."""
    yield from filter(None, (fault_in(study, holds, *written) for written in written_releases(study).items()))
    for version in releases_table(study)["version"] if holds[Hold.WITHHELD] else ():
        frozen = load_release(study, version)
        is_unplaced = frozen and FOLDER_IS_KNOWN not in frozen.facts
        if is_unplaced and (held := _held_in(study, holds[Hold.WITHHELD], {"version": version})):
            reason = f"{version} was written with {count(held, 'image')} that you have withheld since. Write it again:"
            yield reason, f"release create {version} --output FOLDER"


def name_outdated_releases(study: Study) -> None:
    """By what is known without a fit of the scores. `status` and `publish` also know the screening's holds."""
    for reason, words in releases_to_rewrite(study, {Hold.WITHHELD: load_holds(study, Hold.WITHHELD)}):
        log.warning("%s %s", reason, command_line(words, study.folder))
