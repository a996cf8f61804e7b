"""`publish` and its companions: what is checked before a dataset goes to the Hub, and its upload."""

import hashlib
import json
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import pandas as pd

from privlabel.annotation.holding import show_study
from privlabel.core.commands import command
from privlabel.core.errors import PrivlabelError
from privlabel.core.images.dataset_folders import (
    CARD,
    FORMS,
    MANIFEST,
    REDACTED,
    check_version,
    dataset_files,
    read_manifest,
)
from privlabel.core.messages import log, progress
from privlabel.core.system.files import PathLike
from privlabel.core.system.places import find_places
from privlabel.core.wording import command_line, count, some
from privlabel.curation import publications as record
from privlabel.curation.hub import HUB_FILES, Edition, Repository, check_limits, digest
from privlabel.curation.publications import publications_table
from privlabel.curation.release_gate import release_holds
from privlabel.curation.subjects import layout
from privlabel.curation.subjects.keeping_out import (
    note_in_tables,
    require_none_withdrawn,
    require_purged,
    require_still_allowed,
)
from privlabel.study.database import study_exists
from privlabel.study.gate import Audience
from privlabel.study.opening import open_study
from privlabel.study.originals import MARK
from privlabel.study.outputs.image_names import written_images
from privlabel.study.outputs.written_releases import Fault, fault_in, step_for
from privlabel.study.stored_releases import load_release


@command("publish")
def publish(
    folder: PathLike,
    repository: str,
    *,
    version: str | None = None,
    study: PathLike | None = None,
    erase_history: bool = False,
    dry_run: bool = False,
) -> str:
    """Upload a dataset to the Hugging Face Hub, gated, and tag it. A new repository is private.

    Returns what was done, or would be.

    Args:
        folder: (FOLDER) A release, or a subjects dataset.
        repository: (OWNER/NAME) Its name on the Hub.
        version: (TAG) By default the release's.
        study: (DIR) The study against which a release is checked, if it has moved.
        erase_history: Delete the repository's earlier versions for good, with the images that this release lacks.
        dry_run: Say what would happen, and send nothing.

    Examples:
        privlabel publish my-dataset my-lab/privacy-labels --dry-run
    """
    upload = _plan_upload(Path(folder).expanduser(), repository, version, erases_history=erase_history)
    if erase_history and upload.of_subjects:
        raise PrivlabelError("--erase-history is for releases. `subjects remove` erases a subject from the history.")

    def check() -> None:
        if upload.of_subjects:
            require_none_withdrawn(upload.folder, upload.manifest)
            return
        if found := _first_fault(upload.manifest, _require_studies(upload.manifest, study, upload.folder)):
            fault, place = found
            reason, words = step_for(fault, upload.folder, upload.manifest)
            raise PrivlabelError(f"{reason} {command_line(words, place)}")

    check()
    if upload.of_subjects:
        require_still_allowed(upload.folder, upload.manifest)
    else:
        upload = replace(upload, studies=_studies(upload.manifest, study))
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
def make_public(repository: str, *, study: PathLike | None = None) -> None:
    """Let anyone see a published dataset's card and file names, and ask for access. It stays gated.

    Args:
        repository: (OWNER/NAME) A dataset that `publish` uploaded.
        study: (DIR) The study against which a release is checked, if it has moved.

    Examples:
        privlabel make-public my-lab/privacy-labels
    """
    target = Repository(repository)
    if not (edition := target.read()) or not (manifest := edition.manifest):
        raise PrivlabelError(
            f"{repository} has not been published, or this account cannot see it. Run `privlabel publish` first, "
            "or `hf auth login`."
        )
    if manifest.get("kind") != "subjects":
        is_needed = REDACTED in manifest or study is not None
        places = _require_studies(manifest, study, repository) if is_needed else _studies(manifest, None)
        if found := _first_fault(manifest, places):
            fault, place = found
            raise PrivlabelError(
                f"{manifest['version']} in {repository} still holds {fault.images}. Write the release again, as "
                f"`{command_line('status', place)}` says, and publish it with --erase-history."
            )
        _require_clean_history(target, edition.files.values(), manifest, places)
    target.make_public()
    log.info("%s is public, and gated with manual approval.", repository)


@dataclass(frozen=True)
class Upload:
    folder: Path
    version: str
    repository: Repository
    images: list[str]
    texts: Mapping[str, bytes]
    """All other files, read at once, so that a build during the upload cannot slip in what was not checked."""
    size: str
    erases_history: bool
    studies: Sequence[PathLike] = ()
    """For a release, the one that wrote it, and its copies."""

    @cached_property
    def manifest(self) -> dict[str, Any]:
        return dict(json.loads(self.texts[MANIFEST]))

    @property
    def of_subjects(self) -> bool:
        return bool(self.manifest["kind"] == "subjects")

    @property
    def plan(self) -> str:
        unread = " The repository's own list of withdrawals was not read." if self.of_subjects else ""
        if self.erases_history:
            unread = " Its earlier versions would be deleted for good."
        elif not self.of_subjects:
            photos = "less covered" if REDACTED in self.manifest else "withheld"
            unread = f" Its history was not searched for {photos} photos."
        return (
            f"Would create {self.repository.name} as private if it is new, gate it with manual approval, read both "
            f"back, replace its files with {self.size} and tag them {self.version}. Nothing was sent.{unread}"
        )

    def send(self, check: Callable[[], None]) -> str:
        """Returns what was done. `check` raises if the dataset may no longer go out, and comes before the tag."""
        with record.changing_repository(self.repository.name):
            edition = self.repository.read()
            if edition is None:
                self.repository.gate(None)
                if (edition := self.repository.read()) is None:
                    raise PrivlabelError(f"{self.repository.name} was created, but cannot be seen. Repeat the command.")
            self._require_replaceable(edition)
            return self._with_withdrawals(edition)._replace(edition, check)

    def _require_replaceable(self, edition: Edition) -> None:
        name = self.repository.name
        if not edition.manifest and (others := sorted(edition.files.keys() - HUB_FILES)):
            raise PrivlabelError(
                f"{name} holds other files ({some(others, 3)}), which an upload would delete. Choose another name."
            )
        if edition.manifest and (edition.manifest.get("kind") == "subjects") != self.of_subjects:
            held = "a release of labels" if self.of_subjects else "a dataset of subjects"
            raise PrivlabelError(f"{name} holds {held}, which an upload would replace. Choose another name.")

    def _with_withdrawals(self, edition: Edition) -> "Upload":
        """The repository's list only ever grows, whatever the folder knows of it."""
        if not self.of_subjects or not edition.manifest:
            return self
        require_none_withdrawn(self.folder, self.manifest, edition)
        require_purged(self.repository, edition)
        return replace(self, texts={**self.texts, **layout.without(edition.withdrawn, self.texts)})

    def _replace(self, edition: Edition, check: Callable[[], None]) -> str:
        target, version, hashes = self.repository, self.version, self._hashes()
        if not (self.of_subjects or self.erases_history):
            _require_clean_history(target, hashes.values(), self.manifest, self.studies)
        content = digest(hashes)
        is_tagged = not self.erases_history and version in target.tags()
        if is_tagged and content not in target.title(version):
            raise PrivlabelError(f"{target.name} has another {version} already. Give a new --version.")
        target.gate(edition)
        publication = record.Publication(target.name, version, self.manifest["kind"], hashes, self.folder)
        number = record.note_publication(publication, record.State.UNFINISHED)
        if self.of_subjects:
            note_in_tables(self.folder, self.manifest)
            check()  # A removal from now on knows of this publication, and waits for it.
        if not is_tagged:
            # The manifest marks the repository as ours, and the Hub checks the card before it takes any image.
            changes: dict[str, Path | bytes | None] = {
                name: self.texts[name] for name in (MANIFEST, CARD) if name in hashes
            }
            changes |= dict.fromkeys(sorted(edition.files.keys() - hashes.keys() - HUB_FILES))
            changes |= {name: self.folder / name for name in self.images if edition.files.get(name) != hashes[name]}
            target.change(edition, {**changes, **self.texts}, title := f"Publish {version} ({content})")
            if self.erases_history:
                self._erase_history(set(hashes.values()), title, number)
            try:
                check()
            except PrivlabelError as error:
                raise PrivlabelError(f"The files are in {target.name} now, without a tag, but {error}") from None
            target.tag(version)
        record.note_published(number)
        if is_tagged:
            return f"{target.name} already holds {version}."
        erased = " Its earlier versions are deleted." * self.erases_history
        return f"Published {self.size} to {target.name} as {version}, gated with manual approval.{erased}"

    def _erase_history(self, kept: set[str], title: str, publication: int) -> None:
        self.repository.purge_history(kept, title)
        if left := len(_earlier_images(self.repository, kept)):
            raise PrivlabelError(
                f"{self.repository.name} still lists {count(left, 'earlier image')}. Wait a little, and repeat this."
            )
        record.note_gone(self.repository.name, record.State.PURGED, but=publication)

    def _hashes(self) -> dict[str, str]:
        hashes = {name: hashlib.sha256(content).hexdigest() for name, content in self.texts.items()}
        with progress("Reading the dataset", len(self.images), "images") as advance:
            for name in self.images:
                hashes[name] = hashlib.sha256(_read(self.folder / name)).hexdigest()
                advance(1)
        return hashes


def _studies(manifest: Mapping[str, Any], given: PathLike | None) -> list[PathLike]:
    """The one that wrote a release, and its copies."""
    token, found = manifest.get("study"), []
    places = [given, *(find_places(str(token)) if token else [])]
    for place in filter(study_exists, filter(None, places)):
        with open_study(place) as study:
            if token in (None, study.token) and load_release(study, manifest["version"]):
                found.append(place)
    return found


def _require_studies(manifest: Mapping[str, Any], given: PathLike | None, release: PathLike) -> list[PathLike]:
    if found := _studies(manifest, given):
        return found
    raise PrivlabelError(
        f"Cannot find the study that wrote {release}, to check that none of its images is withheld. Give --study."
    )


def _first_fault(manifest: Mapping[str, Any], studies: Iterable[PathLike]) -> tuple[Fault, Path] | None:
    """With the folder of the study that finds it."""
    for place in studies:
        with show_study(place) as study:
            if fault := fault_in(study, release_holds(study, Audience.HUB), manifest):
                return fault, study.folder
    return None


def _earlier_images(repository: Repository, kept: Iterable[str | None]) -> list[str]:
    """The names of those that it stores, in any version, besides the files with these hashes."""
    blobs = repository.blobs()
    return [name for sha256 in blobs.keys() - set(kept) if (name := blobs[sha256]).endswith(".jpg")]


def _require_clean_history(
    repository: Repository, kept: Iterable[str | None], manifest: Mapping[str, Any], studies: Iterable[PathLike]
) -> None:
    """Replacing or deleting a file on the Hub leaves the old one to anyone with access."""
    earlier, what = _earlier_images(repository, kept), "this redacted release has left out or covers otherwise"
    if earlier and REDACTED not in manifest:
        earlier, what = _held_back(earlier, studies), "the study has withheld, or its screening has not cleared"
    if earlier:
        raise PrivlabelError(
            f"The history of {repository.name} keeps {count(len(earlier), 'image')} that {what}, and anyone with "
            "access could download them. Publish it with --erase-history, which deletes the earlier versions for "
            "good, or to another repository."
        )


def _held_back(names: Sequence[str], studies: Iterable[PathLike]) -> list[str]:
    """Of published images, those that may no longer go out."""
    found = set()
    for place in studies:
        with show_study(place) as study:
            held = {sha256[:MARK] for hashes in release_holds(study, Audience.HUB)(()).values() for sha256 in hashes}
            images = zip(names, written_images(study, names), strict=True)
            found |= {name for name, image in images if image.mark in held}
    return sorted(found)


def _read(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except OSError as error:
        raise PrivlabelError(f"Cannot read {path}: {error.strerror}. If it is being written, wait for that.") from None


def _plan_upload(folder: Path, repository: str, version: str | None, *, erases_history: bool) -> Upload:
    manifest = read_manifest(folder)
    if not manifest:
        raise PrivlabelError(
            f"{folder} is not a dataset that privlabel wrote. Make one with `release create` or `subjects build`."
        )
    if manifest.get("kind") in FORMS:
        raise PrivlabelError(
            f"{folder} is in the form of {FORMS[manifest['kind']]}, and only the default form can be published. Write "
            f"{manifest['version']} to another folder without --format, and publish that."
        )
    version = version or manifest.get("version")
    if not version:
        raise PrivlabelError("Give --version, such as v1. It becomes the tag.")
    check_version(version)
    target, sizes = Repository(repository), {name: (folder / name).stat().st_size for name in dataset_files(folder)}
    check_limits(sizes)
    images = [name for name in sizes if name.endswith(".jpg")]
    texts = {name: _read(folder / name) for name in sizes if not name.endswith(".jpg")}
    size = f"{count(len(sizes), 'file')} ({sum(sizes.values()) / 1e6:,.1f} MB)"
    return Upload(folder, version, target, images, texts, size, erases_history)
