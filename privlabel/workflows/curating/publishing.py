"""Publishing releases and subjects datasets on the Hub."""

import shlex
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from privlabel.core.errors import PrivlabelError
from privlabel.core.images.dataset_folders import check_version, dataset_files, read_manifest
from privlabel.core.messages import log
from privlabel.core.study.database import open_study, study_exists
from privlabel.core.system.files import PathLike
from privlabel.core.wording import count
from privlabel.curation.hub import Repository, note_publication
from privlabel.curation.origins import find_origins
from privlabel.curation.releases import load_release
from privlabel.curation.subjects.records import load_records
from privlabel.workflows.curating.releases import rewriting_command, withheld_in
from privlabel.workflows.declaring.decorators import command
from privlabel.workflows.withholding import enforce_withholding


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
    path = Path(folder).expanduser()
    manifest = read_manifest(path)
    if not manifest:
        raise PrivlabelError(
            f"{path} is not a dataset that privlabel wrote. Make one with `release create` or `subjects build`."
        )
    version = version or manifest.get("version")
    if not version:
        raise PrivlabelError("Give --version, such as v1. It becomes the tag.")
    check_version(version)
    target = Repository(repository)
    files = dataset_files(path)
    if manifest["kind"] == "subjects":
        _require_none_withdrawn(path, manifest)
    else:
        _require_none_withheld(path, manifest, study)
    size = f"{count(len(files), 'file')} ({sum((path / name).stat().st_size for name in files) / 1e6:,.1f} MB)"
    if dry_run:
        return (
            f"Would create {repository} as private if it is new, gate it with manual approval, read both back, "
            f"replace its files with {size} and tag them {version}. Nothing was sent."
        )
    if target.files() and version in target.tags():
        if not target.holds(version, path):
            raise PrivlabelError(f"{repository} has another {version} already. Give a new --version.")
        target.gate()
        return f"{repository} already holds {version}."
    note_publication(path, repository)
    target.upload(path, version)
    target.tag(version)
    return f"Published {size} to {repository} as {version}, gated with manual approval."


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


def _require_none_withheld(folder: Path, manifest: Mapping[str, Any], given: PathLike | None) -> None:
    token = manifest.get("study")
    checked = False
    for study in filter(study_exists, [*([given] if given else []), *(find_origins(token) if token else [])]):
        with open_study(study) as opened:
            if token not in (None, opened.token) or not load_release(opened, manifest["version"]):
                continue
            checked = True
            enforce_withholding(opened)
            if held := withheld_in(opened, manifest):
                raise PrivlabelError(
                    f"{folder} holds {count(held, 'image')} that the study has withheld since. Write it again: "
                    f"privlabel {rewriting_command(folder, manifest)} --study {shlex.quote(str(study))}"
                )
    if not checked:
        raise PrivlabelError(
            f"Cannot find the study that wrote {folder}, to check that none of its images is withheld. Give --study."
        )


def _require_none_withdrawn(folder: Path, manifest: Mapping[str, Any]) -> None:
    """A copy of the dataset that `subjects remove` could not reach still holds them."""
    subjects = sorted({Path(name).name.partition("-")[0] for name in manifest["files"] if name.endswith(".jpg")})
    for subject in subjects:
        for table in find_origins(subject):
            if subject in load_records(table).withdrawn:
                raise PrivlabelError(
                    f"{folder} holds {subject}, who has withdrawn from {table}. Build it again from that table, or "
                    f"run `privlabel subjects remove TABLE {subject}` with the table that it was built from."
                )
