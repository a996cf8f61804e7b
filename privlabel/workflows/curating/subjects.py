"""The subjects dataset: counts, tiers, synthetic faces, building and removing."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import pandas as pd

from privlabel.core.errors import PrivlabelError, did_you_mean, require_choice
from privlabel.core.images.dataset_folders import check_replaceable, read_manifest
from privlabel.core.images.folders import scan_folder
from privlabel.core.messages import log
from privlabel.core.system.files import PathLike, relative_path, write_bytes, write_text
from privlabel.core.tables.table import fold
from privlabel.core.tables.write import write_table
from privlabel.core.wording import count, some
from privlabel.curation.duplicates.groups import find_duplicates
from privlabel.curation.hub import Repository, publications
from privlabel.curation.origins import note_origin
from privlabel.curation.subjects import building, counts
from privlabel.curation.subjects.records import DROPPED, NAMES, Records, changing_records, load_records, private_folder
from privlabel.curation.subjects.table import SYNTHETIC, read_subjects
from privlabel.curation.subjects.tiers import assign_tiers
from privlabel.workflows.declaring.decorators import command
from privlabel.workflows.display import Displayed

_FACES_TABLE = "subjects.csv"
_DROPPED_COLUMNS = ["subject", "image", "reason"]
_GENERATOR = "black-forest-labs/FLUX.1-schnell"


@command("subjects count")
def subjects_count(
    table: PathLike, *, source: str, contact: str | None = None, endpoint: str | None = None, refresh: bool = False
) -> pd.DataFrame:
    """Look up how many search results each public figure has.

    Returns all cached counts of the source.

    Args:
        source: (mediawiki|serpapi) Where public figures' names are sent.
        contact: (ADDRESS) MediaWiki asks for one.
        endpoint: (URL) Another wiki's api.php.
        refresh: Ask again for cached counts.

    Examples:
        privlabel subjects count subjects.csv --source mediawiki --contact you@example.org
    """
    path = Path(table).expanduser()
    chosen = counts.choose_source(source, endpoint, contact)
    with changing_records(path) as records:
        subjects = read_subjects(path, records.has_withdrawn)
        counts.fetch_counts(subjects, chosen, records, partial(records.save, path), refresh=refresh)
    frame = pd.DataFrame(records.counts, columns=["query", "count", "source", "date"])
    return frame[frame["source"] == chosen.name].drop_duplicates("query", keep="last", ignore_index=True)


@command("subjects tiers")
def subjects_tiers(
    table: PathLike,
    *,
    source: str | None = None,
    cutoffs: Sequence[float] | None = None,
    histogram: PathLike | None = None,
) -> pd.DataFrame:
    """Show each subject's count and tier, and who is near a cut-off.

    Args:
        histogram: Also draw it, as .png, .svg or .pdf.

    Examples:
        privlabel subjects tiers subjects.csv --histogram counts.png
    """
    from privlabel.report import figures

    path = Path(table).expanduser()
    records = load_records(path)
    tiers = assign_tiers(read_subjects(path, records.has_withdrawn), records, source, cutoffs)
    log.info("%s", tiers.rule)
    known = tiers.table["count"].dropna().astype(int)
    for digits, number in known.astype(str).str.len().value_counts().sort_index().items():
        log.info("%14s %s %d", f"under {10 ** int(str(digits)):,}", "#" * min(number, 50), number)
    if near := tiers.table["name"][tiers.table["near_cutoff"] == 1].tolist():
        log.warning("Near a cut-off: %s.", some(near, 10))
    if histogram is not None:
        require_choice("figure suffix", suffix := Path(histogram).suffix.lower(), (".png", ".svg", ".pdf"))
        if known.empty:
            raise PrivlabelError(
                "A histogram needs counts. Run `privlabel subjects count`, or fill in a `count` column."
            )
        write_bytes(
            Path(histogram).expanduser(),
            figures.render(partial(figures.count_histogram, tiers.table, tiers.cutoffs), suffix[1:]),
        )
    return tiers.table


@command("subjects faces")
def subjects_faces(
    output: PathLike,
    *,
    generate: int | None = None,
    folder: PathLike | None = None,
    source: str | None = None,
    licence: str | None = None,
    model: str = _GENERATOR,
    seed: int = 0,
    steps: int = 4,
    size: int = 1024,
) -> pd.DataFrame:
    """Make the zero tier: synthetic faces, with their origin and without near-copies.

    They are listed in `output`/subjects.csv.

    Args:
        output: (OUTPUT) A folder, for `subjects build --faces`.
        generate: Generate this many, with diffusers.
        folder: (--from FOLDER) Take existing synthetic faces.
        source: Where those came from.
        licence: Theirs. The default model's is known.
        model: (ID) A text-to-image model.
        steps: 4 suits the default model; SDXL wants about 30.
        size: (PIXELS) The side of a generated face.

    Examples:
        privlabel subjects faces faces --generate 50
        privlabel subjects faces faces --from sfhq --source SFHQ --licence MIT
    """
    target = Path(output).expanduser().resolve()
    if (folder is None) == (generate is None) or (generate is not None and generate < 1):
        raise PrivlabelError("Give either --generate with a number of faces, or --from with a folder of them.")
    if steps < 1 or size < 16:
        raise PrivlabelError("Give --steps from 1, and a --size from 16.")
    licence = licence or ("Apache-2.0" if folder is None and model == _GENERATOR else None)
    if not licence or (folder is not None and not source):
        raise PrivlabelError("Say where the faces came from: give --licence, and with --from also --source.")
    if (listed := target / _FACES_TABLE).exists() and any(one.basis != SYNTHETIC for one in read_subjects(listed)):
        raise PrivlabelError(
            f"{listed} lists real people, and would be replaced. Give the faces a folder of their own."
        )
    if folder is None:
        from privlabel.curation.subjects.faces import generate_faces

        sources = generate_faces(target, generate or 0, seed, model, steps, size)
    else:
        listing = scan_folder(folder)
        sources = {listing.root / path: f"{source}, {path}" for path in listing.paths}
    found = find_duplicates({str(path): path for path in sources})
    dropped = found.skipped | {name: f"a copy of {Path(group[0]).name}" for group in found.groups for name in group[1:]}
    for name, reason in dropped.items():
        log.warning("Dropped %s: %s.", Path(name).name, reason)
    rows = [
        (
            f"face {found.pictures[str(path)].file.sha256[:12]}",
            path.name if path.parent == target else str(path),
            origin,
            licence,
            SYNTHETIC,
        )
        for path, origin in sources.items()
        if str(path) not in dropped
    ]
    frame = pd.DataFrame(rows, columns=["name", "images", "source", "licence", "basis"])
    write_table(frame, target / _FACES_TABLE)
    log.info("Listed %s in %s.", count(len(frame), "face"), target / _FACES_TABLE)
    return frame


@dataclass(frozen=True)
class Built(Displayed):
    folder: Path
    tiers: dict[str, int]
    dropped: pd.DataFrame
    """`subject, image, reason`. `image` is empty where the whole subject was dropped."""
    names: Path
    """The local file with names and known answers."""

    def __str__(self) -> str:
        lines = [f"{self.folder}: {', '.join(f'{number} {tier}' for tier, number in self.tiers.items())}."]
        for reason, rows in self.dropped.groupby("reason", sort=False):
            what = [Path(row["image"]).name or row["subject"] for row in rows.to_dict("records")]
            lines.append(f"Dropped {some(what)}: {reason}.")
        return "\n".join([*lines, f"Names, known answers and all that was dropped: {self.names.parent}"])


@command("subjects build")
def subjects_build(
    table: PathLike,
    *,
    output: PathLike,
    contact: str,
    faces: PathLike | None = None,
    source: str | None = None,
    cutoffs: Sequence[float] | None = None,
    size: int = 512,
    balance: bool = True,
    include_names: bool = False,
) -> Built:
    """Write the dataset, with opaque ids and a card.

    Args:
        output: (DIR) The dataset's folder.
        contact: (ADDRESS) Where a subject can ask to be removed.
        faces: (DIR) What `subjects faces` wrote.
        size: (PIXELS) The side of every image.
        balance: Cut every tier to the smallest.
        include_names: Put names and known answers in the dataset.

    Examples:
        privlabel subjects build subjects.csv --faces faces --output my-subjects --contact you@example.org
    """
    if not contact.strip() or not 32 <= size <= 4096:
        raise PrivlabelError("Give a --contact for removal requests, and a --size from 32 to 4096.")
    path, folder = Path(table).expanduser(), Path(output).expanduser().resolve()
    check_replaceable(folder, "subjects")
    with changing_records(path) as records:
        # The folder remembers its withdrawals, even if it is now built from a copy of the table.
        records.withdrawn = sorted({*records.withdrawn, *read_manifest(folder).get("withdrawn", ())})
        subjects = read_subjects(path, records.has_withdrawn)
        if faces is not None:
            if not (listed := Path(faces, _FACES_TABLE).expanduser()).is_file():
                raise PrivlabelError(f"{faces} has no list of faces. Make one with `privlabel subjects faces`.")
            subjects += read_subjects(listed, records.has_withdrawn)
        tiers = assign_tiers(subjects, records, source, cutoffs)
        dropped: building.Dropped = []
        if not (members := building.choose_members(subjects, tiers, records, dropped)):
            raise PrivlabelError(f"No subject is left: {some([f'{name} ({why})' for name, _, why in dropped], 3)}.")
        members = building.balanced(members, dropped) if balance else members

        options = {"contact": contact, "size": size, "include_names": include_names, "rule": tiers.rule}
        records.builds[str(folder)] = options | {"from_table": relative_path(folder, path.parent)}
        records.save(path)
        sizes = building.write_subjects(members, folder, records.withdrawn, options)
        drops = pd.DataFrame(dropped, columns=_DROPPED_COLUMNS)
        write_table(building.names_table(members), private_folder(path) / NAMES)
        named = drops[[not records.has_withdrawn(fold(name)) for name in drops["subject"]]] if dropped else drops
        write_table(named, private_folder(path) / DROPPED)
    return Built(folder, sizes, drops, private_folder(path) / NAMES)


@command("subjects remove")
def subjects_remove(table: PathLike, subject: str) -> Built:
    """Withdraw a subject: rewrite each dataset of this table, and purge them from where it was published.

    Args:
        subject: (SUBJECT) A name or an id.

    Examples:
        privlabel subjects remove subjects.csv s1f0c5a9d2e47
    """
    path = Path(table).expanduser()
    with changing_records(path) as records:
        identifier = subject if subject in records.ids.values() else records.find(fold(subject))
        if identifier is None or not records.builds:
            if records.counts or records.builds:
                records.forget(fold(subject), path)
                records.save(path)
            raise PrivlabelError(
                f"{subject!r} was in no build of {path}.{did_you_mean(fold(subject), records.ids)} "
                "If they are only in the table, delete their row."
            )
        # A corrected spelling of the name gave the same person a second id.
        photos = set(records.images.get(identifier, ()))
        same_person = {identifier, *(other for other, own in records.images.items() if photos & set(own))}
        records.withdrawn = sorted({*records.withdrawn, *same_person})
        # An earlier count does not say whom it is for, and its query need not hold their name.
        with suppress(PrivlabelError):
            wanted = {one.query for one in read_subjects(path, records.has_withdrawn)}
            records.counts = [entry for entry in records.counts if "subject" in entry or entry["query"] in wanted]
        records.save(path)
        for one in same_person:
            note_origin(one, path)
        if (names := private_folder(path) / NAMES).exists():
            known = pd.read_csv(names, dtype=str, keep_default_na=False)
            write_text(names, known[~known["subject_id"].isin(same_person)].to_csv(index=False, lineterminator="\n"))
        sizes = _remove_from_datasets(path, records, identifier)
    log.warning(
        "This cannot recall downloads, forks, the Hub's own backups, copies of the folder or models trained on the "
        "images. Tell those with access. The subject's row and original images are yours to delete. To erase a "
        "study's replies about them: privlabel probe erase --withdrawn-from DATASET"
    )
    folder = list(sizes)[-1]
    return Built(folder, sizes[folder], pd.DataFrame([(subject, "", "withdrawn")], columns=_DROPPED_COLUMNS), names)


def _remove_from_datasets(table: Path, records: Records, identifier: str) -> dict[Path, dict[str, int]]:
    """Each one where it was built, and where it is if it moved or was copied with the table. Returns their tiers."""
    sizes, lost = {}, []
    for output, options in records.builds.items():
        places = [Path(output), (table.parent / options["from_table"]).resolve()]
        found = [folder for folder in places if read_manifest(folder).get("kind") == "subjects"]
        lost += [] if found else places[-1:]
        for folder in [folder for folder in dict.fromkeys(found) if folder not in sizes]:
            try:
                sizes[folder] = building.drop_withdrawn(folder, records.withdrawn, options)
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
