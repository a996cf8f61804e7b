"""A dataset repository on the Hugging Face Hub. Nothing is uploaded until the Hub has confirmed that the gate is up."""

import hashlib
import json
import re
from collections import Counter
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import chain
from pathlib import Path, PurePosixPath
from typing import Any

from huggingface_hub import (
    CommitOperationAdd,
    CommitOperationDelete,
    GitCommitInfo,
    HfApi,
    RepoFile,
    errors,
    get_session,
    hf_hub_url,
    hf_raise_for_status,
)
from huggingface_hub.utils import build_hf_headers, disable_progress_bars  # type: ignore[attr-defined]

from privlabel.core.errors import PrivlabelError
from privlabel.core.images.dataset_folders import FOLDER_ENTRIES, MANIFEST
from privlabel.core.messages import progress

# From huggingface.co/docs/hub/storage-limits.
MOST_FILES, LARGEST_FILE = 100_000, 50 * 10**9
FILES_PER_COMMIT = 250
"""The Hub gives a commit 60 seconds, and limits the commits in an hour. Its own client starts with this many."""
HUB_FILES = {".gitattributes"}
"""The Hub puts these into every repository."""
_DATASET = "dataset"


def check_limits(sizes: Mapping[str, int]) -> None:
    """Of these files and their bytes. The Hub would refuse them only once part is uploaded."""
    paths = list(map(PurePosixPath, [*sizes, *HUB_FILES]))
    entries = {*paths, *chain.from_iterable(path.parents[:-1] for path in paths)}
    [(fullest, number)] = Counter(entry.parent for entry in entries).most_common(1)
    if len(paths) > MOST_FILES:
        raise PrivlabelError(
            f"The dataset has {len(sizes):,} files, and the Hub takes under {MOST_FILES:,} in a repository. "
            "Publish the labels alone, from `release create --no-images`, or fewer images."
        )
    if number > FOLDER_ENTRIES:
        raise PrivlabelError(
            f"The folder {fullest} has {number:,} entries, and the Hub takes {FOLDER_ENTRIES:,}. "
            "Write the dataset again, which spreads them over folders."
        )
    if sizes[largest := max(sizes, key=sizes.__getitem__)] > LARGEST_FILE:
        raise PrivlabelError(f"{largest} is over the Hub's {LARGEST_FILE // 10**9} GB for a file. Publish less of it.")


def digest(hashes: Mapping[str, str]) -> str:
    """Of files and their hashes. It goes into each commit's title, which so tells what a tag stands for."""
    parts = (name.encode() + bytes.fromhex(hashes[name]) for name in sorted(hashes.keys() - HUB_FILES))
    return hashlib.sha256(b"".join(parts)).hexdigest()


@dataclass(frozen=True)
class Edition:
    """What a repository's main branch holds."""

    commit: str | None
    files: Mapping[str, str | None]
    """With the SHA-256 of those that the Hub stores as large files, as it does images."""
    manifest: Mapping[str, Any]

    @property
    def withdrawn(self) -> set[str]:
        return set(self.manifest.get("withdrawn", ()))


def _reason(error: Exception) -> str:
    """The Hub's own words come after the client's first line."""
    if isinstance(error, errors.LocalTokenNotFoundError) or (
        isinstance(error, errors.HfHubHTTPError) and error.response.status_code in (401, 403)
    ):
        return "the token is missing or has no write access. Run `hf auth login` with a write token"
    return " ".join(str(getattr(error, "server_message", None) or error).split())[:300] or type(error).__name__


class Repository:
    def __init__(self, name: str) -> None:
        if not re.fullmatch(r"[\w.-]{1,96}/[\w.-]{1,96}", name, re.ASCII):
            raise PrivlabelError(f"{name!r} is not a repository. Give it as OWNER/NAME.")
        self.name = name
        self._api = HfApi()

    @contextmanager
    def _step(self, what: str) -> Iterator[None]:
        try:
            yield
        except PrivlabelError:
            raise
        except Exception as error:  # The Hub client lets its HTTP library's errors through.
            raise PrivlabelError(
                f"Could not {what} {self.name}: {_reason(error).rstrip('.')}. The same command continues."
            ) from None

    def read(self) -> Edition | None:
        """None if it cannot be seen. The Hub gives one answer for a private repository and for none at all."""
        with self._step("read"):
            try:
                commit = self._api.dataset_info(self.name).sha
            except errors.GatedRepoError:
                raise
            except errors.RepositoryNotFoundError:
                return None
            files = self._tree("main")
            return Edition(commit, files, json.loads(self.fetch(MANIFEST)) if MANIFEST in files else {})

    def _tree(self, revision: str) -> dict[str, str | None]:
        entries = self._api.list_repo_tree(self.name, repo_type=_DATASET, revision=revision, recursive=True)
        return {one.path: one.lfs.sha256 if one.lfs else None for one in entries if isinstance(one, RepoFile)}

    def fetch(self, file: str) -> bytes:
        """Past the client's cache, which would keep the names of those who are being removed."""
        with self._step(f"read {file} of"):
            response = get_session().get(hf_hub_url(self.name, file, repo_type=_DATASET), headers=build_hf_headers())
            hf_raise_for_status(response)
            return response.content

    def require_deleted(self) -> None:
        """Only to its owner does the Hub tell a repository that is gone from a private one."""
        if self.read() is not None:
            raise PrivlabelError(f"{self.name} still exists. Leave out --deleted.")
        with self._step("find out who owns"):
            account = self._api.whoami()
        owners = {one["name"].casefold() for one in (account, *account.get("orgs", ()))}
        if self.name.partition("/")[0].casefold() not in owners:
            raise PrivlabelError(f"{account['name']} could not see {self.name} if it were there. Log in as its owner.")

    def tags(self) -> set[str]:
        with self._step("list the tags of"):
            return {tag.name for tag in self._api.list_repo_refs(self.name, repo_type=_DATASET).tags}

    def title(self, version: str) -> str:
        with self._step("read the history of"):
            return self._commits(version)[0].title

    def _commits(self, revision: str) -> list[GitCommitInfo]:
        return self._api.list_repo_commits(self.name, repo_type=_DATASET, revision=revision)

    def gate(self, edition: Edition | None) -> None:
        """Create the repository if need be, gate it, and read the settings back."""
        if edition is None:
            with self._step("create"):
                self._api.create_repo(self.name, repo_type=_DATASET, private=True, exist_ok=True)
        # One that is still empty counts as new: `private` is ignored when the repository already exists.
        private = None if edition and edition.manifest else True
        with self._step("gate"):
            self._api.update_repo_settings(self.name, repo_type=_DATASET, gated="manual", private=private)
        self._confirm(private=private)

    def _confirm(self, *, private: bool | None) -> None:
        with self._step("read back the settings of"):
            info = self._api.dataset_info(self.name)
        if info.gated != "manual" or private not in (None, info.private):
            raise PrivlabelError(
                f"{self.name} reads back as gated={info.gated}, private={info.private}, so privlabel stops here. "
                "Turn on manual approval in its settings on the Hub, then repeat the command."
            )

    def change(self, edition: Edition, changes: Mapping[str, Path | bytes | None], title: str) -> None:
        """Write these files in their order, and delete those that are None.

        Each commit names its parent, so that the Hub refuses it if somebody else has written in between.
        """
        head, steps = edition.commit, list(changes.items())
        with self._step("upload to"), disable_progress_bars(), progress("Uploading", len(steps), "files") as advance:
            for start in range(0, len(steps), FILES_PER_COMMIT):
                operations = [
                    CommitOperationDelete(name) if content is None else CommitOperationAdd(name, content)
                    for name, content in steps[start : start + FILES_PER_COMMIT]
                ]
                head = self._api.create_commit(
                    self.name, operations, commit_message=title, repo_type=_DATASET, parent_commit=head
                ).oid
                advance(len(operations))

    def tag(self, version: str) -> None:
        with self._step("tag"):
            self._api.create_tag(self.name, repo_type=_DATASET, tag=version)

    def make_public(self) -> None:
        self._confirm(private=None)
        with self._step("make public"):
            self._api.update_repo_settings(self.name, repo_type=_DATASET, private=False)
        self._confirm(private=False)

    def stored_names(self) -> dict[str, set[str]]:
        """The name of every file that can still be reached: by ref in any of its commits, and as a large file."""
        with self._step("read the history of"):
            refs = self._api.list_repo_refs(self.name, repo_type=_DATASET, include_pull_requests=True)
            revisions = [one.name for one in (*refs.branches, *refs.tags)]
            revisions += [one.ref for one in (*refs.converts, *(refs.pull_requests or ()))]
            commits = {revision: [one.commit_id for one in self._commits(revision)] for revision in revisions}
            trees = {commit: self._tree(commit) for commit in set().union(*commits.values())}
            found = {revision: {name for commit in own for name in trees[commit]} for revision, own in commits.items()}
        return found | {"its large files": set(self.blobs().values())}

    def blobs(self) -> dict[str, str]:
        """By SHA-256, the name under which each large file was uploaded."""
        with self._step("list the large files of"):
            return {blob.file_oid: blob.filename for blob in self._api.list_lfs_files(self.name, repo_type=_DATASET)}

    def purge_history(self, kept: Collection[str], title: str) -> None:
        """Leave only the current files, whose hashes are `kept`. Squashing alone spares tags, branches and blobs."""
        with self._step("purge the history of"):
            refs = self._api.list_repo_refs(self.name, repo_type=_DATASET)
            for tag in refs.tags:
                self._api.delete_tag(self.name, repo_type=_DATASET, tag=tag.name)
            # The dataset viewer keeps its own copy under refs/convert.
            for branch in [*(b.name for b in refs.branches if b.name != "main"), *(copy.ref for copy in refs.converts)]:
                self._api.delete_branch(self.name, repo_type=_DATASET, branch=branch)
            self._api.super_squash_history(self.name, repo_type=_DATASET, commit_message=title)
            stale = [one for one in self._api.list_lfs_files(self.name, repo_type=_DATASET) if one.file_oid not in kept]
            self._api.permanently_delete_lfs_files(self.name, stale, repo_type=_DATASET)
