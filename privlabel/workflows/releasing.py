"""Releases of a study's labels, and publishing datasets on the Hub."""

from pathlib import Path

import pandas as pd

from privlabel.annotation.holding import enforce_holds, open_gate, show_study
from privlabel.core.commands import command
from privlabel.core.errors import PrivlabelError, require_choice
from privlabel.core.images.dataset_folders import check_replaceable, check_version
from privlabel.core.messages import log
from privlabel.core.system.files import PathLike
from privlabel.curation.hub import Repository
from privlabel.curation.publications import publications_table
from privlabel.curation.publishing import plan_upload
from privlabel.curation.subjects.keeping_out import require_none_withdrawn, require_still_allowed
from privlabel.curation.written_releases import Target
from privlabel.results.releasing import Released, create_release
from privlabel.study.gate import Audience
from privlabel.study.opening import open_study, use_study
from privlabel.study.stored_releases import releases_table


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
    target = Target(Path(output).expanduser().resolve(), "vispr" if format == "vispr" else "release", images, own_ids)
    check_replaceable(target.folder, target.kind)
    terms = {name: value for name, value in (("licence", licence), ("contact", contact)) if value}
    with open_study(study) as opened:
        enforce_holds(opened)
        return create_release(opened, version, target, terms)


@command("release list")
def release_list(*, study: PathLike) -> pd.DataFrame:
    """List the releases, and what changed in each.

    Examples:
        privlabel release list --study my-study
    """
    with use_study(study) as opened:
        return releases_table(opened)


@command("publish")
def publish(
    folder: PathLike,
    repository: str,
    *,
    version: str | None = None,
    study: PathLike | None = None,
    dry_run: bool = False,
) -> str:
    """Upload a dataset to the Hugging Face Hub, gated, and tag it. A new repository is private.

    Returns what was done, or would be.

    Args:
        folder: (FOLDER) A release, or a subjects dataset.
        repository: (OWNER/NAME) Its name on the Hub.
        version: (TAG) By default the release's.
        study: (DIR) The study against which a release is checked, if it has moved.
        dry_run: Say what would happen, and send nothing.

    Examples:
        privlabel publish my-dataset my-lab/privacy-labels --dry-run
    """
    upload = plan_upload(Path(folder).expanduser(), repository, version)

    def check() -> None:
        if upload.of_subjects:
            require_none_withdrawn(upload.folder, upload.manifest)
            return
        for place in upload.studies(study):
            with show_study(place) as opened:
                upload.require_none_held(opened, open_gate(opened, Audience.HUB))

    check()
    if upload.of_subjects:
        require_still_allowed(upload.folder, upload.manifest)
    return upload.plan if dry_run else upload.send(check)


@command("publications")
def publications(*, repository: str | None = None, files: bool = False) -> pd.DataFrame:
    """List what was published from this machine, and where.

    Args:
        repository: (OWNER/NAME) Only what went there.
        files: A row for each file, with its subject.

    Examples:
        privlabel publications
    """
    return publications_table(repository, files=files)


@command("make-public")
def make_public(repository: str) -> None:
    """Let anyone see a published dataset's card and file names, and ask for access. It stays gated.

    Args:
        repository: (OWNER/NAME) A dataset that `publish` uploaded.

    Examples:
        privlabel make-public my-lab/privacy-labels
    """
    Repository(repository).make_public()
    log.info("%s is public, and gated with manual approval.", repository)
