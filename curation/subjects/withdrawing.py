"""Taking a subject out of the records, the datasets and the Hub."""

import shlex
from contextlib import suppress
from pathlib import Path

import pandas as pd

from privlabel.core.errors import PrivlabelError, did_you_mean
from privlabel.core.images.dataset_folders import read_manifest
from privlabel.core.messages import log
from privlabel.core.system.files import write_text
from privlabel.core.tables.table import fold
from privlabel.curation.hub import Repository, publications
from privlabel.curation.origins import note_origin
from privlabel.curation.subjects.building import Built, drop_withdrawn, dropped_table
from privlabel.curation.subjects.records import NAMES, Records, private_folder
from privlabel.curation.subjects.table import read_subjects


def withdraw(table: Path, records: Records, subject: str) -> Built:
    """`subject` is a name or an id. Returns the last of the table's datasets."""
    identifier = subject if subject in records.ids.values() else records.find(fold(subject))
    if identifier is None or not records.builds:
        if records.counts or records.builds:
            records.forget(fold(subject), table)
            records.save(table)
        raise PrivlabelError(
            f"{subject!r} was in no build of {table}.{did_you_mean(fold(subject), records.ids)} "
            "If they are only in the table, delete their row."
        )
    _record(table, records, identifier)
    folder, tiers = _remove_from_datasets(table, records, identifier).popitem()
    log.warning(
        "This cannot recall downloads, forks, the Hub's own backups, copies of the folder or models trained on the "
        "images. Tell those with access. The subject's row and original images are yours to delete. To erase a "
        "study's replies about them: privlabel probe erase --withdrawn-from %s --study STUDY",
        shlex.quote(str(folder)),
    )
    return Built(folder, tiers, dropped_table([(subject, "", "withdrawn")]), private_folder(table) / NAMES)


def _record(table: Path, records: Records, identifier: str) -> None:
    # A corrected spelling of the name gave the same person a second id.
    photos = set(records.images.get(identifier, ()))
    same_person = {identifier, *(other for other, own in records.images.items() if photos & set(own))}
    records.withdrawn = sorted({*records.withdrawn, *same_person})
    # An earlier count does not say whom it is for, and its query need not hold their name.
    with suppress(PrivlabelError):
        wanted = {one.query for one in read_subjects(table, records.has_withdrawn)}
        records.counts = [entry for entry in records.counts if "subject" in entry or entry["query"] in wanted]
    records.save(table)
    for one in same_person:
        note_origin(one, table)
    if (names := private_folder(table) / NAMES).exists():
        known = pd.read_csv(names, dtype=str, keep_default_na=False)
        others = known[~known["subject_id"].isin(same_person)]
        write_text(names, others.to_csv(index=False, lineterminator="\n"))


def _remove_from_datasets(table: Path, records: Records, identifier: str) -> dict[Path, dict[str, int]]:
    """Each one where it was built, and where it is if it moved or was copied with the table. Returns their tiers."""
    sizes, lost = {}, []
    for output, options in records.builds.items():
        places = [Path(output), (table.parent / options["from_table"]).resolve()]
        found = [folder for folder in places if read_manifest(folder).get("kind") == "subjects"]
        if not found:
            lost.append(places[-1])
        for folder in found:
            if folder in sizes:
                continue
            try:
                sizes[folder] = drop_withdrawn(folder, records.withdrawn, options)
            except PrivlabelError as error:
                raise PrivlabelError(f"{identifier} is still in {folder}, until this succeeds. {error}") from None
            for name in publications(folder):
                _purge(Repository(name), folder, identifier, f"withdrawal-{len(records.withdrawn)}")
    for folder in lost:
        if publications(folder) or not sizes:
            raise PrivlabelError(
                f"The withdrawal is recorded, but the dataset is no longer in {folder}, so {identifier} may still be "
                "in it. Move it back or build it again there, then repeat this."
            )
        log.warning("There is no longer a dataset in %s. If you moved it, build it again at its new place.", folder)
    return sizes


def _purge(repository: Repository, folder: Path, identifier: str, version: str) -> None:
    try:
        if repository.files():
            repository.upload(folder, version)
            repository.purge_history(folder, version)
            repository.tag(version)
            log.info(
                "Purged %s from %s. Its earlier tags are gone; it is now %s.", identifier, repository.name, version
            )
    except PrivlabelError as error:
        raise PrivlabelError(f"{identifier} may still be in {repository.name}, until this succeeds. {error}") from None
