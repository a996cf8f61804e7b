"""Releases of a study's labels."""

import shlex
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from privlabel.annotation import tables as review_tables
from privlabel.annotation.store import load_cases
from privlabel.annotation.verdicts import judge_cases
from privlabel.core.errors import PrivlabelError, require_choice
from privlabel.core.images.dataset_folders import check_replaceable, check_version, read_manifest
from privlabel.core.messages import log
from privlabel.core.ratings.reviews import SETTLED, Standing
from privlabel.core.study.catalog import GONE, Catalog, load_catalog
from privlabel.core.study.database import Study, open_study
from privlabel.core.study.loading import load_ratings
from privlabel.core.study.outputs import find_outputs, note_output
from privlabel.core.study.splits import load_partition, split_names
from privlabel.core.study.withheld import let_back_in, note_flags, withheld_contents
from privlabel.core.system.files import PathLike
from privlabel.core.wording import count, some
from privlabel.curation import release_files, releases
from privlabel.curation.origins import note_study
from privlabel.curation.release_images import ReleaseImages
from privlabel.curation.releases import Release
from privlabel.curation.vispr import load_origins, looks_like_vispr
from privlabel.results.results import Results
from privlabel.results.reviewing import review_progress
from privlabel.results.screening import doubted_in_screening, screening_of
from privlabel.workflows.declaring.decorators import command
from privlabel.workflows.display import Displayed
from privlabel.workflows.withholding import enforce_withholding

_TRACKED = "folder_is_known"


@dataclass(frozen=True)
class Released(Displayed):
    version: str
    folder: Path
    facts: dict[str, Any]
    """The counts that `release_list` gives, and the `previous` version."""

    def __str__(self) -> str:
        facts = self.facts
        lines = [
            f"Release {self.version}: {count(facts['images'], 'image')}, {count(facts['corrected'], 'label')} "
            f"corrected, {facts['added']:,} added, {count(facts['unresolved'], 'case')} unresolved."
        ]
        if facts["previous"]:
            lines.append(releases.describe_changes(facts))
        return "\n".join([*lines, str(self.folder)])


@command("release create")
def release_create(
    version: str,
    *,
    study: PathLike,
    output: PathLike,
    images: bool | None = None,
    own_ids: bool = False,
    format: str = "huggingface",
    licence: str | None = None,
    contact: str | None = None,
) -> Released:
    """Freeze the labels under a version name, and write a dataset. An existing version is written as it was frozen.

    Writing a version over itself keeps the choices of `images` and `own_ids`.

    Args:
        version: (VERSION) Its name, such as v1.
        output: (DIR) The dataset's folder.
        images: Put the images in. By default they go in, unless they are VISPR's.
        own_ids: Publish your ids beside the images, not opaque ones.
        format: (huggingface|vispr) VISPR's holds annotations only.
        licence: (ID) For the card, such as cc-by-4.0.
        contact: (ADDRESS) Where to ask for an image's removal.

    Examples:
        privlabel release create v1 --study my-study --output my-dataset
    """
    check_version(version)
    require_choice("format", format, ("huggingface", "vispr"))
    if format == "vispr" and images:
        raise PrivlabelError("VISPR's format holds annotations only. Leave out --images.")
    kind = "vispr" if format == "vispr" else "release"
    check_replaceable(folder := Path(output).expanduser().resolve(), kind)
    with open_study(study) as opened:
        if doubted := set(doubted_in_screening(Results(opened))) - let_back_in(opened) - set(withheld_contents(opened)):
            note_flags(opened, [(picture, "the screening") for picture in doubted])
            log.info("Withholding %s in which one annotator saw something private.", count(len(doubted), "image"))
        enforce_withholding(opened)
        with opened.reading():  # The fit can take minutes, for which no writer should wait.
            measured = {} if releases.load_release(opened, version) else _measured(Results(opened))
        with opened.writing():
            catalog = load_catalog(opened)
            if earlier := releases.load_release(opened, version):
                log.info("%s is written as it was frozen. A new name takes the current labels.", version)
            frozen = earlier or _freeze(opened, catalog, version, measured)
            terms = {name: value for name, value in (("licence", licence), ("contact", contact)) if value}
            releases.save_release(opened, frozen := replace(frozen, facts={**frozen.facts, **terms, _TRACKED: True}))
            note_output(opened, "release", folder)
        note_study(opened)
        if earlier and (there := read_manifest(folder)).get("version") == version:
            images = any(name.endswith(".jpg") for name in there["files"]) if images is None else images
            own_ids |= bool(there.get("own_ids"))
        try:
            written = _write(opened, catalog, frozen, folder, kind, images, own_ids)
        except PrivlabelError:
            if not earlier:  # Nothing went out under this name, so it is free again.
                releases.delete_release(opened, version)
            raise
    if licence and frozen.facts["vispr"]:
        log.warning("These labels derive from VISPR's, so the card says CC BY-NC 4.0, not %s.", licence)
    return Released(version, folder, {name: written.facts.get(name) for name in ("previous", *releases.COUNTS)})


def _write(
    study: Study, catalog: Catalog, frozen: Release, folder: Path, kind: str, images: bool | None, own_ids: bool
) -> Release:
    """Returns what was written."""
    # An image that was withheld after the freeze must not go out again either.
    kept = ~releases.withheld_rows(study, catalog, frozen.table)
    has_file = (frozen.table["sha256"] != "").to_numpy()
    if images is None:
        images = kind == "release" and not frozen.facts["vispr"] and bool(has_file.any())
    if images and not has_file.any():
        raise PrivlabelError("The study has none of this release's images. Import the files, or use --no-images.")
    if lacking := frozen.table.index[kept & ~has_file].tolist() if images else []:
        log.warning("Left out, for lack of a file: %s. --no-images keeps them.", some(lacking))
        kept &= has_file
    if not kept.any():
        raise PrivlabelError(f"Every image of {frozen.version} is withheld. Delete any folder that holds it.")
    release = frozen.with_rows(kept)
    if release.facts.get("screened"):
        release = _with_screening(study, release)
    manifest = {
        "kind": kind,
        "version": release.version,
        "study": study.token,
        "without": np.flatnonzero(~kept).tolist(),
    }
    if kind == "vispr":
        release_files.write_vispr_format(release, folder, manifest, load_origins(study))
        return release

    sources = ReleaseImages(study, catalog, folder)
    sources.require_none_lost(release.table["sha256"] if images else ())
    if images and release.facts["vispr"]:
        log.warning("Each VISPR image keeps its own licence. Check that you may pass them on.")
    ids = releases.public_ids(study, release.table) if images and not own_ids else list(release.table.index)
    withheld = withheld_contents(study)
    left_out = {"withheld": sum(f.content in withheld for f in catalog.files if f), "without_file": len(lacking)}
    release_files.write_dataset(
        release, folder, manifest | {"own_ids": own_ids}, ids, sources if images else None, left_out
    )
    return release


def _measured(results: Results) -> dict[str, Any]:
    """What the card says of the labels' errors and of the screening."""
    return {"errors": _error_rates(results), "screened": screening_of(results) is not None}


def _with_screening(study: Study, release: Release) -> Release:
    """It is about the images that are written, of which more may have been withheld since the freeze."""
    with study.reading():
        results, hashes = Results(study), set(release.table["sha256"])
        kept = np.array([bool(file and file.found.sha256 in hashes) for file in results.catalog.files], bool)
        screening = screening_of(results, kept)
    # A sample says nothing about the images that a release has and the study has lost.
    if not screening or screening.kept != (release.table["sha256"] != "").sum():
        return release
    return replace(release, facts={**release.facts, "screening": vars(screening)})


def _error_rates(results: Results) -> dict[str, Any] | None:
    """None unless a review has measured them."""
    if not (load_cases(results.study) and results.whole.labelled.any()):
        return None
    progress = review_progress(results)
    if not (progress.covered.any() and progress.is_measured):
        return None
    labels, total = int(progress.covered.sum()), progress.table.iloc[0]
    left = [float(total[column]) for column in ("left", "left_low", "left_high")]
    return {
        "labels": labels,
        "outside": progress.outside,
        "edits": progress.edits,
        "reviewed": int(total["reviewed"]),
        "random": progress.random_cases,
        "before": [(progress.corrected + errors) / labels for errors in left],
        "after": [errors / labels for errors in left],
    }


def _freeze(study: Study, catalog: Catalog, version: str, measured: Mapping[str, Any]) -> Release:
    ratings, judged = load_ratings(study, [], catalog), judge_cases(study)
    reviews = review_tables.reviews_table(review_tables.draws_table(study, catalog, judged))
    answers = releases.pseudonymous_reviews(study, review_tables.answers_table(catalog, judged), reviews)
    partition = load_partition(study, ratings.images)
    splits = [name or ("unassigned" if partition else "train") for name in split_names(partition, len(ratings.images))]
    listed = np.zeros(len(ratings.images), bool)
    for images in (catalog.images_of[source.id] for source in catalog.sources if source.kind == "labels"):
        listed[images[images != GONE]] = True
    table, taxonomy = releases.release_table(ratings, splits, answers, listed)
    table = table[~releases.withheld_rows(study, catalog, table)]
    if table.empty or not (len(taxonomy) or measured.get("screened") or withheld_contents(study)):
        raise PrivlabelError("The study has no labels to release. Import some, review a sample, or screen its images.")
    facts = releases.count_changes(table, taxonomy, releases.load_release(study, None)) | {
        "unresolved": int(((reviews["state"] == Standing.CURRENT) & ~reviews["verdict"].isin(SETTLED)).sum()),
        **measured,
        "credits": sorted({source.credit for source in catalog.sources} - {""}),
        "vispr": looks_like_vispr(table.index) or any(source.name == "VISPR" for source in catalog.sources),
    }
    return Release(version, table, taxonomy, facts)


def withheld_in(study: Study, manifest: Mapping[str, Any]) -> int:
    """How many withheld images a written release of this study holds."""
    if not withheld_contents(study) or not (frozen := releases.load_release(study, manifest["version"])):
        return 0
    withheld = releases.withheld_rows(study, load_catalog(study), frozen.table)
    return len(set(np.flatnonzero(withheld).tolist()) - set(manifest.get("without", ())))


def rewriting_command(folder: Path, manifest: Mapping[str, Any]) -> str:
    words = ["release", "create", manifest["version"], "--output", str(folder)]
    return shlex.join(words + ["--format", "vispr"] * (manifest["kind"] == "vispr"))


def releases_to_rewrite(study: Study) -> Iterator[tuple[str, str]]:
    """For each written release that holds a withheld image, what is wrong and the command that mends it."""
    for folder in find_outputs(study, "release"):
        manifest = read_manifest(folder)
        if manifest.get("study") == study.token and (held := withheld_in(study, manifest)):
            reason = f"{manifest['version']} in {folder} still holds {count(held, 'withheld image')}. Write it again:"
            yield reason, rewriting_command(folder, manifest)
    for version in releases.releases_table(study)["version"] if withheld_contents(study) else ():
        frozen = releases.load_release(study, version)
        if frozen and _TRACKED not in frozen.facts and (held := withheld_in(study, {"version": version})):
            reason = f"{version} was written with {count(held, 'image')} that you have withheld since. Write it again:"
            yield reason, f"release create {version} --output FOLDER"


@command("release list")
def release_list(*, study: PathLike) -> pd.DataFrame:
    """List the releases, and what changed in each.

    Examples:
        privlabel release list --study my-study
    """
    with open_study(study) as opened:
        return releases.releases_table(opened)
