"""Publishing on the Hugging Face Hub. Nothing is uploaded until the Hub has confirmed that the gate is up."""

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from huggingface_hub import HfApi, errors

from privlabel.core.errors import PrivlabelError
from privlabel.core.images.dataset_folders import MANIFEST, dataset_files
from privlabel.core.messages import log
from privlabel.core.system.files import write_text
from privlabel.core.wording import some

_DATASET = "dataset"
# A commit to an empty repository adds this.
_HUB_FILES = {".gitattributes"}


@contextmanager
def _step(what: str, repository: str) -> Iterator[None]:
    try:
        yield
    except PrivlabelError:
        raise
    except Exception as error:  # The Hub client lets its HTTP library's errors through.
        refused = isinstance(error, errors.LocalTokenNotFoundError) or (
            isinstance(error, errors.HfHubHTTPError) and error.response.status_code in (401, 403)
        )
        cause = (
            "the token is missing or has no write access. Run `hf auth login` with a write token"
            if refused
            else _reason(error)
        )
        raise PrivlabelError(
            f"Could not {what} {repository}: {cause}. Nothing is exposed; the same command continues."
        ) from None


def _reason(error: Exception) -> str:
    """The Hub's own words, which come after the client's first line."""
    return " ".join(str(getattr(error, "server_message", None) or error).split())[:300] or type(error).__name__


def folder_digest(folder: Path) -> str:
    digest = hashlib.sha256()
    for name in dataset_files(folder):
        digest.update(name.encode() + hashlib.sha256((folder / name).read_bytes()).digest())
    return digest.hexdigest()


class Repository:
    def __init__(self, name: str) -> None:
        if name.count("/") != 1:
            raise PrivlabelError(f"{name!r} is not a repository. Give it as OWNER/NAME.")
        self.name = name
        self._api = HfApi()

    def files(self) -> set[str] | None:
        """None if the repository does not exist. One that holds someone else's data is refused."""
        with _step("read", self.name):
            if not self._api.repo_exists(self.name, repo_type=_DATASET):
                return None
            files = set(self._api.list_repo_files(self.name, repo_type=_DATASET)) - _HUB_FILES
        if files and MANIFEST not in files:
            raise PrivlabelError(
                f"{self.name} holds other files ({some(sorted(files), 3)}), which an upload would delete. "
                "Choose another name."
            )
        return files

    def tags(self) -> dict[str, str]:
        with _step("list the tags of", self.name):
            return {tag.name: tag.target_commit for tag in self._api.list_repo_refs(self.name, repo_type=_DATASET).tags}

    def holds(self, version: str, folder: Path) -> bool:
        """Whether this version was published with these very files."""
        with _step("read the history of", self.name):
            latest = self._api.list_repo_commits(self.name, repo_type=_DATASET, revision=version)[0]
        return folder_digest(folder) in latest.title

    def gate(self) -> None:
        """Create the repository if need be, gate it, and read the settings back."""
        files = self.files()
        if files is None:
            with _step("create", self.name):
                self._api.create_repo(self.name, repo_type=_DATASET, private=True, exist_ok=True)
        # One that is still empty counts as new: `private` is ignored when the repository already exists.
        with _step("gate", self.name):
            self._api.update_repo_settings(
                self.name, repo_type=_DATASET, gated="manual", private=None if files else True
            )
        self._confirm(private=None if files else True)

    def _confirm(self, *, private: bool | None) -> None:
        with _step("read back the settings of", self.name):
            info = self._api.dataset_info(self.name)
        if info.gated != "manual" or private not in (None, info.private):
            raise PrivlabelError(
                f"{self.name} reads back as gated={info.gated}, private={info.private}, so privlabel stops here. "
                "Turn on manual approval in its settings on the Hub, then repeat the command."
            )

    def upload(self, folder: Path, version: str) -> None:
        """Replace the repository's files with the folder's."""
        self.gate()
        with _step("upload to", self.name):
            # A large upload takes several commits. The manifest goes first, to mark the repository as ours.
            self._api.upload_file(
                path_or_fileobj=folder / MANIFEST, path_in_repo=MANIFEST, repo_id=self.name, repo_type=_DATASET
            )
            self._api.upload_folder(
                repo_id=self.name,
                repo_type=_DATASET,
                folder_path=folder,
                ignore_patterns=[".*", "*/.*"],
                delete_patterns="*",
                commit_message=_title(version, folder),
            )

    def tag(self, version: str) -> None:
        with _step("tag", self.name):
            self._api.create_tag(self.name, repo_type=_DATASET, tag=version)

    def make_public(self) -> None:
        if not self.files():
            raise PrivlabelError(f"{self.name} has not been published. Run `privlabel publish` first.")
        self._confirm(private=None)
        with _step("make public", self.name):
            self._api.update_repo_settings(self.name, repo_type=_DATASET, private=False)
        self._confirm(private=False)

    def purge_history(self, folder: Path, version: str) -> None:
        """Leave only the current files, which are the folder's. Squashing alone spares tags, branches and blobs."""
        with _step("purge the history of", self.name):
            refs = self._api.list_repo_refs(self.name, repo_type=_DATASET, include_pull_requests=True)
            for tag in refs.tags:
                self._api.delete_tag(self.name, repo_type=_DATASET, tag=tag.name)
            # The dataset viewer keeps its own copy under refs/convert.
            for branch in [*(b.name for b in refs.branches if b.name != "main"), *(copy.ref for copy in refs.converts)]:
                self._api.delete_branch(self.name, repo_type=_DATASET, branch=branch)
            self._api.super_squash_history(self.name, repo_type=_DATASET, commit_message=_title(version, folder))
            current = {hashlib.sha256((folder / name).read_bytes()).hexdigest() for name in dataset_files(folder)}
            stale = [
                blob for blob in self._api.list_lfs_files(self.name, repo_type=_DATASET) if blob.file_oid not in current
            ]
            self._api.permanently_delete_lfs_files(self.name, stale, repo_type=_DATASET)
        if refs.pull_requests:
            log.warning(
                "Pull requests keep their own history. Delete these on the Hub: %s.",
                some([pr.ref for pr in refs.pull_requests], 20),
            )


def _title(version: str, folder: Path) -> str:
    return f"Publish {version} ({folder_digest(folder)})"


def _publications_file(folder: Path) -> Path:
    # Beside the dataset, so that it outlives a rebuild and is never uploaded.
    return folder.resolve().with_name(f".{folder.resolve().name}.published")


def publications(folder: Path) -> list[str]:
    """The repositories to which a dataset has gone, even in part."""
    file = _publications_file(folder)
    return file.read_text(encoding="utf-8").split() if file.exists() else []


def note_publication(folder: Path, repository: str) -> None:
    write_text(_publications_file(folder), "\n".join(sorted({*publications(folder), repository})))
