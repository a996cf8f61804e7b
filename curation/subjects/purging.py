"""Taking subjects out of a repository on the Hub, and out of its history."""

import hashlib
from collections.abc import Collection

from privlabel.core.errors import PrivlabelError
from privlabel.core.messages import log
from privlabel.core.wording import some
from privlabel.curation import publications as record
from privlabel.curation.hub import HUB_FILES, Edition, Repository, digest
from privlabel.curation.subjects.layout import METADATA, TEXTS, subject_of, subjects_in, without


def _traces(repository: Repository, edition: Edition, subjects: set[str]) -> dict[str, set[str]]:
    """By the part of the repository, those of these subjects of whom it holds something."""
    if not subjects or not (edition.files.keys() - HUB_FILES or repository.tags() or repository.blobs()):
        return {}
    found = {part: subjects & subjects_in(names) for part, names in repository.stored_names().items()}
    if METADATA in edition.files:
        metadata = repository.fetch(METADATA)
        found[METADATA] = {one for one in subjects if one.encode() in metadata}
    return {part: held for part, held in found.items() if held}


def needs_purge(repository: Repository, edition: Edition, withdrawn: set[str], recorded: Collection[str]) -> set[str]:
    """Those whom it is seen to hold, or to whom it went by the record and whose removal has not run to its end."""
    found = set().union(*_traces(repository, edition, withdrawn).values())
    if repository.name.casefold() in map(str.casefold, record.purging_repositories()):
        return found | withdrawn & {*edition.withdrawn, *recorded}
    return found | (withdrawn & set(recorded) - edition.withdrawn if edition.manifest else set())


def purge(repository: Repository, withdrawn: set[str], recorded: Collection[str]) -> Edition:
    """Returns its edition once the Hub has shown that none of them is left. If it never had them, it is not touched."""
    name = repository.name
    with record.changing_repository(name):
        edition = _seen(repository)
        withdrawn = withdrawn | edition.withdrawn
        if not (held := needs_purge(repository, edition, withdrawn, recorded)):
            record.note_purged_elsewhere(name, withdrawn)
            log.info("%s holds nothing of them.", name)
            return edition
        changes, hashes = _edition_without(repository, edition, held)
        version = f"withdrawal-{len(held | edition.withdrawn)}"
        title = f"Publish {version} ({digest(hashes)})"
        number = record.note_publication(record.Publication(name, version, "subjects", hashes), record.State.PURGING)
        repository.change(edition, changes, title)
        repository.purge_history(set(hashes.values()), title)
        repository.tag(version)
        if left := _traces(repository, edition := _seen(repository), withdrawn):
            who = some(sorted(set().union(*left.values())), 3)
            has_pull_request = any(part.startswith("refs/pr/") for part in left)
            fix = "Close each pull request on the Hub and delete its ref" if has_pull_request else "Wait a little"
            raise PrivlabelError(f"Reading it back finds {who} in {some(list(left), 20)}. {fix}, and repeat this.")
        record.note_gone(name, record.State.PURGED, but=number)
    log.info("Purged %s from %s, and read that back. Its one tag is now %s.", some(sorted(held)), name, version)
    return edition


def _seen(repository: Repository) -> Edition:
    if (edition := repository.read()) is None:
        raise PrivlabelError(
            "It cannot be seen. Run `hf auth login` with an account that can write to it, and repeat this. "
            f"If it no longer exists, add --deleted {repository.name}."
        )
    return edition


def _edition_without(
    repository: Repository, edition: Edition, subjects: set[str]
) -> tuple[dict[str, bytes | None], dict[str, str]]:
    """From the Hub's own files, never from a folder: what changes, and the hash of each file that is then left."""
    gone = [name for name in edition.files if subject_of(name) in subjects]
    changed = without(subjects, {name: repository.fetch(name) for name in TEXTS if name in edition.files})
    hashes = {name: hashlib.sha256(content).hexdigest() for name, content in changed.items()}
    for name in edition.files.keys() - {*gone, *changed, *HUB_FILES}:
        hashes[name] = edition.files[name] or hashlib.sha256(repository.fetch(name)).hexdigest()
    return {**changed, **dict.fromkeys(gone)}, hashes
