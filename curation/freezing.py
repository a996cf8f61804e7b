"""`release create`: freezing a study's labels, with what its review and its screening have measured."""

from collections import Counter, defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from privlabel.annotation import review_tables
from privlabel.annotation.draws import DrawKind, Standing
from privlabel.annotation.holding import enforce_holds
from privlabel.annotation.review_results import ReviewResults
from privlabel.annotation.reviewable import review_progress
from privlabel.annotation.screening import screened_for, screening_of
from privlabel.annotation.stored_cases import load_cases
from privlabel.core.commands import command
from privlabel.core.display import Displayed
from privlabel.core.errors import PrivlabelError, require_choice
from privlabel.core.images.dataset_folders import FORMS, REDACTED, check_replaceable, check_version
from privlabel.core.messages import log
from privlabel.core.system.files import PathLike
from privlabel.core.wording import count, some
from privlabel.curation.giving_back.frozen_places import freeze_places
from privlabel.curation.giving_back.writing import WITHOUT_REGION, require_form
from privlabel.curation.release_files import Target, require_none_lost, write_release
from privlabel.curation.release_gate import release_gate
from privlabel.curation.release_redaction import (
    REDACTION,
    find_covers,
    has_redaction,
    redaction_facts,
    require_as_frozen,
)
from privlabel.curation.release_table import describe_changes, pseudonymous_reviews, release_table
from privlabel.curation.vispr import looks_like_vispr
from privlabel.evaluation.dissent import tied
from privlabel.study.catalog import GONE, Catalog
from privlabel.study.database import Study
from privlabel.study.gate import Audience, Gate
from privlabel.study.holds import Hold
from privlabel.study.image_licences import load_licences
from privlabel.study.imported_boxes import count_annotated
from privlabel.study.kept_datasets import datasets_by_source
from privlabel.study.loading import load_ratings
from privlabel.study.opening import open_study, use_study
from privlabel.study.outputs.register import note_output, note_study
from privlabel.study.outputs.written_releases import FOLDER_IS_KNOWN, left_out_by
from privlabel.study.room import require_room_for_cells
from privlabel.study.stored_releases import (
    BOXES,
    COUNTS,
    DATASETS,
    Release,
    count_changes,
    delete_release,
    held_rows,
    load_release,
    releases_table,
    save_places,
    save_release,
)
from privlabel.study.stored_splits import load_partition, split_names
from privlabel.study.stored_verdicts import SETTLED
from privlabel.study.withheld import withheld_contents

_NAMED = 10
"""The most images that a warning names for each reason."""


@dataclass(frozen=True)
class Released(Displayed):
    version: str
    folder: Path
    facts: dict[str, Any]
    """The counts that `release_list` gives, and the `previous` version. If redacted, `boxes` and `photos`."""
    left_out: dict[str, str]
    """Why the screening or the redaction has kept each image out."""
    without_region: dict[str, list[str]]
    """In a dataset that is given back, by image: the attributes that are present, and have no object."""

    def __str__(self) -> str:
        facts = self.facts
        lines = [
            f"Release {self.version}: {count(facts['images'], 'image')}, {count(facts['corrected'], 'label')} "
            f"corrected, {facts['added']:,} added, {count(facts['unresolved'], 'case')} unresolved."
        ]
        if "boxes" in facts:
            boxes, photos = count(facts["boxes"], "box", "boxes"), count(facts["photos"], "image")
            lines.append(f"Redacted with {boxes} in {photos}. Models miss things, so look at it in `privlabel browse`.")
        if facts["previous"]:
            lines.append(describe_changes(facts))
        return "\n".join([*lines, str(self.folder)])


@command("release create")
def release_create(
    version: str,
    *,
    study: PathLike,
    output: PathLike,
    images: bool | None = None,
    own_ids: bool = False,
    redact: bool | None = None,
    attributes: Sequence[str] | None = None,
    format: str = "huggingface",
    licence: str | None = None,
    contact: str | None = None,
    device: str | None = None,
) -> Released:
    """Freeze the labels under a version name, and write a dataset. An existing version is written as it was frozen.

    Writing a version over itself keeps the choices of `images` and `own_ids`. A redacted version stays redacted in any
    folder, with the boxes as they are then.

    Args:
        version: (VERSION) Its name, such as v1.
        output: (DIR) The dataset's folder.
        images: Put the images in. By default they go in, unless they are VISPR's.
        own_ids: Publish your ids beside the images, not opaque ones.
        redact: Cover what is private in the images, as `redact` does. Once a study has a redaction, you must choose.
        attributes: (ID,ID) What to cover; by default `identifying`, and all that the study has covered before.
        format: (huggingface|coco|yolo|voc|folders|vispr) coco, yolo, voc and folders give a dataset back in the form
            that it came in, with its boxes, masks and keypoints. vispr holds only the labels.
        licence: (ID) For the card, such as cc-by-4.0.
        contact: (ADDRESS) Where to ask for an image's removal.

    Examples:
        privlabel release create v1 --study my-study --output my-dataset
        privlabel release create v2 --study my-study --output my-dataset --redact
        privlabel release create v3 --study my-study --output my-coco --format coco --own-ids
    """
    check_version(version)
    require_choice("format", format, ("huggingface", *FORMS, "vispr"))
    if format == "vispr" and images:
        raise PrivlabelError("VISPR's format holds annotations only. Leave out --images.")
    if attributes is not None and not redact:
        raise PrivlabelError("--attributes says what to cover. Add --redact, or leave it out.")
    without_images = "--format vispr" if format == "vispr" else "--no-images" if images is False else ""
    if redact and without_images:
        raise PrivlabelError(f"With {without_images} there is no image to redact. Leave out that, or --redact.")
    target = Target(
        Path(output).expanduser().resolve(), "release" if format == "huggingface" else format, images, own_ids
    )
    check_replaceable(target.folder, target.kind)
    terms = {name: value for name, value in (("licence", licence), ("contact", contact)) if value}
    with open_study(study) as opened:
        enforce_holds(opened)
        if earlier := load_release(opened, version):
            require_as_frozen(opened, earlier, redact, attributes)
        else:
            require_room_for_cells(opened)
            forms = {dataset.form for dataset in datasets_by_source(opened).values()}
            require_form(format, forms, "the study", "If release 2.0 has imported its labels, import them again.")
        if not (earlier.redacted if earlier else redact):
            return _create_release(opened, version, target, terms, [], asks=redact is None and has_redaction(opened))
        if without_images:
            raise PrivlabelError(
                f"{version} is a release of redacted images. Leave out {without_images}, or give a new name."
            )
        require_none_lost(opened.require_own(), target.folder)
        redacted = find_covers(opened, earlier, attributes, device)
        return _create_release(opened, version, replace(target, images=True), terms, redacted, asks=False)


@command("release list")
def release_list(*, study: PathLike) -> pd.DataFrame:
    """List the releases, and what changed in each.

    Examples:
        privlabel release list --study my-study
    """
    with use_study(study) as opened:
        return releases_table(opened)


def _create_release(
    study: Study, version: str, target: Target, terms: Mapping[str, str], redacted: Sequence[str], *, asks: bool
) -> Released:
    """`terms` are the licence and the contact, which can change after the freeze.

    It `asks` the user to choose before it writes uncovered photos.
    """
    gate = release_gate(study, Audience.RELEASE, redacted)
    with study.reading():  # The fit can take minutes, for which no writer should wait.
        measured = {} if load_release(study, version) else _measured(ReviewResults(study))
    with study.writing():
        results = ReviewResults(study)
        if earlier := load_release(study, version):
            if earlier.redacted != list(redacted):
                raise PrivlabelError(f"Another command has just frozen {version}, with another redaction. Repeat this.")
            target = target.as_written(version)
        frozen, places = (earlier, None) if earlier else _freeze(results, gate, version, measured, redacted)
        if asks and target.takes_images(frozen) and not (earlier and target.has_images_of(version)):
            covered = "give a new name and --redact" if earlier else "add --redact"
            raise PrivlabelError(
                f"This study has a redaction, and {version} would hold the photos uncovered. To cover them, {covered}. "
                "To release them as they are, add --no-redact."
            )
        if earlier:
            news = "labels, and the photos that were left out then" if redacted else "labels"
            log.info("%s is written as it was frozen. A new name takes the current %s.", version, news)
        frozen = replace(frozen, facts={**frozen.facts, **terms, FOLDER_IS_KNOWN: True})
        save_release(study, frozen)
        if places is not None:
            save_places(study, version, places)
        note_output(study, "release", target.folder)
    note_study(study)
    try:
        written = write_release(study, frozen, target, partial(_with_screening, study))
    except PrivlabelError:
        if not earlier:  # Nothing went out under this name, so it is free again.
            delete_release(study, version)
        raise
    left_out = _left_out(results.catalog, gate, set(frozen.table["sha256"]) - {""} if earlier else None)
    _name_left_out(left_out, gate, is_frozen_out=not earlier)
    if "licence" in terms and frozen.facts["vispr"]:
        log.warning("These labels derive from VISPR's, so the card says CC BY-NC 4.0, not %s.", terms["licence"])
    facts = {name: written.facts.get(name) for name in ("previous", *COUNTS)}
    if redacted:
        facts |= {name: written.facts[REDACTION][name] for name in ("boxes", "photos")}
    return Released(version, target.folder, facts, left_out, written.facts.get(WITHOUT_REGION, {}))


def _left_out(catalog: Catalog, gate: Gate, among: Collection[str] | None) -> dict[str, str]:
    """The reasons, by image."""
    hold, reasons = left_out_by(gate), {}
    for name, file in zip(catalog.names, catalog.files, strict=True):
        if not file or (among is not None and file.found.sha256 not in among):
            continue
        if file.image and gate.hold(file.image.sha256) == hold:
            reasons[name] = gate.reasons(hold)[file.image.sha256]
        elif file.found.problem and gate.is_covered:
            reasons[name] = "cannot be read"
    return reasons


def _name_left_out(reasons: Mapping[str, str], gate: Gate, *, is_frozen_out: bool = True) -> None:
    if not reasons:
        return
    names = defaultdict(list)
    for name, reason in reasons.items():
        names[reason].append(name)
    who, fix = "screening", "Label new images, or import a vote for each."
    if gate.is_covered:
        who, fix = "redaction", "Draw any missing box in `privlabel browse`."
    log.warning(
        "Left out %s that the %s has not cleared. %s %s To let in one that you have looked at, name it to "
        "`review withhold --undo`. %s",
        count(len(reasons), "image"),
        who,
        " ".join(f"{reason[:1].upper()}{reason[1:]}: {some(own, _NAMED)}." for reason, own in names.items()),
        fix,
        "Then give the release a new name." if is_frozen_out else "Then write the release again.",
    )


def _freeze(
    results: ReviewResults, gate: Gate, version: str, measured: Mapping[str, Any], redacted: Sequence[str]
) -> tuple[Release, pd.DataFrame | None]:
    """With the places of any dataset that it can give back."""
    study, catalog = results.study, results.catalog
    ratings = load_ratings(study, [], catalog)
    reviews = review_tables.reviews_table(results.all_draws)
    answers = pseudonymous_reviews(study, review_tables.answers_table(catalog, results.judged), reviews)
    partition = load_partition(study, ratings.images)
    unnamed = "unassigned" if partition else "train"
    splits = [name or unnamed for name in split_names(partition, len(ratings.images))]
    listed = np.zeros(len(ratings.images), bool)
    for images in (catalog.images_of[source.id] for source in catalog.sources if source.kind == "labels"):
        listed[images[images != GONE]] = True
    table, taxonomy = release_table(ratings, splits, answers, listed, load_licences(study, catalog))
    table = table[~held_rows(catalog, table, gate.reasons(Hold.WITHHELD))]
    if table.empty or not (
        len(taxonomy) or measured.get("screened") or withheld_contents(study) or has_redaction(study)
    ):
        raise PrivlabelError("The study has no labels to release. Import some, review a sample, or screen its images.")
    uncleared, left_out = held_rows(catalog, table, gate.reasons(left_out_by(gate))), _left_out(catalog, gate, None)
    if (uncleared | ((table["sha256"] == "") & bool(redacted))).all():
        _name_left_out(left_out, gate)
        why = "The redaction has left out every image" if redacted else "The screening has cleared no image"
        raise PrivlabelError(f"{why}, so there is nothing to release.")
    table = table[~uncleared]
    unresolved = (reviews["state"] == Standing.CURRENT) & ~reviews["verdict"].isin(SETTLED)
    facts = count_changes(table, taxonomy, load_release(study, None)) | {
        "unresolved": int(unresolved.sum()),
        "tied": int(table.index.isin(np.array(ratings.images)[tied(ratings).any(axis=1)]).sum()),
        "uncleared": int(uncleared.sum()),
        **measured,
        "credits": sorted({source.credit for source in catalog.sources} - {""}),
        "vispr": looks_like_vispr(table.index) or any(source.name == "VISPR" for source in catalog.sources),
    }
    if redacted:
        redaction = redaction_facts(results, redacted) | {"left_out": Counter(left_out.values())}
        facts |= {REDACTED: list(redacted), REDACTION: redaction}
    places = freeze_places(results, ratings)
    facts |= {
        BOXES: count_annotated(study),
        DATASETS: [] if places is None else [int(str(one)) for one in places.attrs],
    }
    return Release(version, table, taxonomy, facts), places


def _measured(results: ReviewResults) -> dict[str, Any]:
    was_sampled = (results.all_draws["kind"] == DrawKind.SCREEN).any()
    return {"errors": _error_rates(results), "screened": bool(was_sampled or screened_for(results.study))}


def _error_rates(results: ReviewResults) -> dict[str, Any] | None:
    """None unless a review has measured them."""
    if not (load_cases(results.study) and results.whole.labelled.any()):
        return None
    progress = review_progress(results)
    if not (progress.covered.any() and progress.is_measured):
        return None
    labels, total = progress.labels, progress.table.iloc[0]
    left = [float(total[column]) for column in ("left", "left_low", "left_high")]
    return {
        "labels": labels,
        "outside": progress.outside,
        "edits": progress.edits,
        "ties": progress.ties,
        "reviewed": int(total["reviewed"]),
        "decided": progress.decided,
        "random": progress.random_cases,
        "before": [(progress.corrected + errors) / labels for errors in left],
        "after": [errors / labels for errors in left],
    }


def _with_screening(study: Study, release: Release) -> Release:
    """It is about the images that are written, of which more may have been withheld since the freeze."""
    if not (release.facts.get("screened") or release.redacted):  # Covered photos can be sampled after the freeze.
        return release
    with study.reading():
        results, hashes = ReviewResults(study), set(release.table["sha256"])
        kept = np.array([bool(file and file.found.sha256 in hashes) for file in results.catalog.files], bool)
        screening = screening_of(results, kept, release.redacted or None)
    # A sample says nothing about the images that a release has and the study has lost.
    if not screening or screening.kept != (release.table["sha256"] != "").sum():
        return release
    return replace(release, facts={**release.facts, "screening": vars(screening)})
