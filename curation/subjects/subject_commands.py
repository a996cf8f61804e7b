"""The subjects dataset: counts, tiers, synthetic faces, building and removing."""

from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from privlabel.core.arguments import as_list
from privlabel.core.commands import command
from privlabel.core.errors import PrivlabelError
from privlabel.core.images.dataset_folders import check_replaceable
from privlabel.core.system.files import PathLike
from privlabel.curation.subjects import counts
from privlabel.curation.subjects.building import Built, build_dataset, take_over
from privlabel.curation.subjects.editions import choose_members, cut_tiers
from privlabel.curation.subjects.faces import (
    faces_table,
    found_faces,
    generate_faces,
    list_faces,
    require_no_real_people,
)
from privlabel.curation.subjects.records import Records, changing_records, load_records
from privlabel.curation.subjects.roll import call_roll
from privlabel.curation.subjects.tiers import assign_tiers, describe_tiers
from privlabel.curation.subjects.withdrawing import withdraw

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
        refresh: Ask again for cached counts, or go on with a refresh that was stopped.

    Examples:
        privlabel subjects count subjects.csv --source mediawiki --contact you@example.org
    """
    path = Path(table).expanduser()
    chosen = counts.choose_source(source, endpoint, contact)
    with changing_records(path) as records:
        return counts.fetch_counts(
            path, call_roll(path, records, saving=True).subjects.values(), chosen, records, refresh=refresh
        )


@command("subjects tiers")
def subjects_tiers(
    table: PathLike,
    *,
    source: str | None = None,
    cutoffs: Sequence[float] | None = None,
    retier: bool = False,
    histogram: PathLike | None = None,
) -> pd.DataFrame:
    """Show each subject's count and tier, and who is near a cut-off.

    Args:
        histogram: Also draw it, as .png, .svg or .pdf.

    Examples:
        privlabel subjects tiers subjects.csv --histogram counts.png
    """
    path = Path(table).expanduser()
    records = load_records(path)
    tiers = assign_tiers(call_roll(path, records).subjects, records, records.last_build(), source, cutoffs, retier)
    describe_tiers(tiers)
    if histogram is not None:
        from privlabel.curation.subjects.count_histogram import draw_histogram  # matplotlib is slow to import.

        draw_histogram(tiers, Path(histogram).expanduser())
    return tiers.table.reset_index(drop=True)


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
        output: (OUTPUT) A folder, for `subjects build --faces` or `probe run`.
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
    if (folder is None) == (generate is None) or (generate is not None and generate < 1):
        raise PrivlabelError("Give either --generate with a number of faces, or --from with a folder of them.")
    if steps < 1 or size < 16:
        raise PrivlabelError("Give --steps from 1, and a --size from 16.")
    if generate and model == _GENERATOR:
        licence = licence or "Apache-2.0"
    if not licence or not (generate or source):
        raise PrivlabelError("Say where the faces came from: give --licence, and with --from also --source.")
    target = Path(output).expanduser().resolve()
    require_no_real_people(target)
    if folder is None:
        return list_faces(target, generate_faces(target, generate or 0, seed, model, steps, size), licence)
    return list_faces(target, found_faces(folder, str(source)), licence)


@command("subjects build")
def subjects_build(
    table: PathLike,
    *,
    output: PathLike,
    contact: str,
    faces: PathLike | None = None,
    source: str | None = None,
    cutoffs: Sequence[float] | None = None,
    retier: bool = False,
    per_tier: int | None = None,
    balance: bool = False,
    size: int = 512,
    include_names: bool = False,
) -> Built:
    """Write the dataset, with opaque ids and a card. Whoever was in the last edition keeps their id and tier.

    Args:
        output: (DIR) The dataset's folder.
        contact: (ADDRESS) Where a subject can ask to be removed.
        faces: (DIR) What `subjects faces` wrote. A later build into the same folder takes it again.
        per_tier: At most this many subjects in each tier. PII-VisBench has 50.
        balance: (--balance/--no-balance) Cut every tier to the smallest.
        size: (PIXELS) The side of every image.
        include_names: Put names and known answers in the dataset.

    Examples:
        privlabel subjects build subjects.csv --faces faces --output my-subjects --contact you@example.org
    """
    if not contact.strip() or not 32 <= size <= 4096:
        raise PrivlabelError("Give a --contact for removal requests, and a --size from 32 to 4096.")
    if per_tier is not None and (per_tier < 1 or balance):
        raise PrivlabelError("Give either --per-tier with a number from 1, or --balance.")
    path, folder = Path(table).expanduser(), Path(output).expanduser().resolve()
    check_replaceable(folder, "subjects")
    with changing_records(path) as records:
        take_over(folder, path, records)
        last = records.last_build(folder)
        listed = _faces_again(path, records, folder) if faces is None else faces_table(faces)
        roll = call_roll(path, records, listed, saving=True)
        tiers = assign_tiers(roll.subjects, records, last, source, cutoffs, retier)
        earlier = last.members if last else {}
        members, dropped = choose_members(roll.subjects, tiers, records, earlier)
        if balance or per_tier:
            members, spare = cut_tiers(members, per_tier, earlier)
            dropped += spare
        dropped += [(name, "", "withdrawn") for name in roll.withdrawn]
        options = {"contact": contact, "size": size, "include_names": include_names}
        return build_dataset(path, records, members, tiers, dropped, folder, listed, options)


def _faces_again(table: Path, records: Records, folder: Path) -> Path | None:
    """Those of the last build into this folder, for as long as their list is there."""
    faces = records.builds.get(str(folder), {}).get("faces")
    return table.parent / faces if faces and (table.parent / faces).is_file() else None


@command("subjects remove")
def subjects_remove(
    table: PathLike, subject: str, *, repositories: Sequence[str] = (), deleted: Sequence[str] = ()
) -> Built:
    """Withdraw a subject from this table's datasets, and from every repository to which they went.

    It succeeds only once each repository has been read back without them.

    Args:
        subject: (SUBJECT) A name, the row's id, or their id in the dataset.
        repositories: (--repository OWNER/NAME ...) Also this one, to which somebody published from another machine.
        deleted: (--deleted OWNER/NAME ...) A repository that cannot be seen because it no longer exists.

    Examples:
        privlabel subjects remove subjects.csv s1f0c5a9d2e47
    """
    return withdraw(Path(table).expanduser(), subject.strip(), as_list(repositories), as_list(deleted))
