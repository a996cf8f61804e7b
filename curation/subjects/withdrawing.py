"""A withdrawal: who is meant, and taking them out of the records, the datasets and every repository."""

import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from privlabel.core.errors import PrivlabelError, did_you_mean
from privlabel.core.images.dataset_folders import editing_dataset, read_manifest
from privlabel.core.messages import log
from privlabel.core.system.files import write_bytes
from privlabel.core.tables.table import fold
from privlabel.core.wording import count, some
from privlabel.curation import publications as record
from privlabel.curation.hub import Edition, Repository
from privlabel.curation.publications import published_subjects
from privlabel.curation.subjects import layout
from privlabel.curation.subjects.building import Built, dropped_table
from privlabel.curation.subjects.crop_sheets import clear_sheets
from privlabel.curation.subjects.layout import subjects_in
from privlabel.curation.subjects.people import ID, NAME, PHOTO, Likeness, Person
from privlabel.curation.subjects.purging import purge
from privlabel.curation.subjects.records import NAMES, Records, changing_records, known_tables, private_folder
from privlabel.curation.subjects.roll import Recognised, remove_command, unchecked_rows
from privlabel.curation.subjects.subject_table import id_mark


def withdraw(table: Path, subject: str, named: Sequence[str], deleted: Sequence[str]) -> Built:
    """Does all that it can, and then raises with whatever is left. `named` are repositories that no record has."""
    also = list(map(Repository, named))
    with changing_records(table) as records:
        found = unchecked_rows(table, records)
        person, rows = _who(subject, table, records, found, also), found or []
        name = next((one.row.name for one in _own_rows(person, rows)), person.name)
        for one in _own_rows(person, rows):
            person.learn(one.marks)
        _forget_deleted(deleted, records)
        others = _find_elsewhere(person, table, records, rows)
        records.published = {repository: [] for repository in named} | records.published
        for same in (*others.twins, person):
            _record(same, table, records, rows)
    problems = others.questions
    for other, subject_id in others.same:
        with changing_records(other) as theirs:
            _record(theirs.people[subject_id], other, theirs, unchecked_rows(other, theirs) or [])
        _clear_datasets(other, theirs, problems)
    sizes = _clear_datasets(table, records, problems)
    # Those of other tables too: whoever has withdrawn is to be in none of the repositories.
    withdrawn, editions = set(record.withdrawn_people()), {}
    _clear_sheets(table, withdrawn, problems)
    repositories = _repositories(records, withdrawn)
    for repository, recorded in repositories.items():
        try:
            editions[repository] = purge(Repository(repository), withdrawn, recorded)
        except PrivlabelError as error:
            problems.append(f"They may still be in {repository}. {error}")
    if not repositories:
        log.info("No publication of this table is on record, so no repository was read.")
    if person.built and not sizes and not repositories and records.last_build():
        problems.append(
            f"The dataset is no longer in {[*records.builds][-1]}, so they may still be in it. "
            "Move it back or build it again there, then repeat this."
        )
    doubts = others.doubts | _unknown_to_the_records(person, table, records, editions, has_others=bool(others.same))
    if problems := problems or _asked_once(doubts, table):
        raise PrivlabelError("\n".join([f"The withdrawal of {person.id} is recorded, but not finished.", *problems]))
    folder, tiers = [(None, {}), *sizes.items()][-1]
    log.warning(
        "This cannot recall downloads, forks, the Hub's own backups, copies of the folder or models trained on the "
        "images. Tell those with access. The subject's row and original images are yours to delete. To erase a "
        "study's replies about them: privlabel probe erase --withdrawn-from %s --study STUDY",
        shlex.quote(str(folder or "DATASET")),
    )
    return Built(folder, tiers, dropped_table([(name, "", "withdrawn")]), private_folder(table) / NAMES)


def _asked_once(doubts: Mapping[str, str], table: Path) -> list[str]:
    """What only the maintainer can check stops the command once. After that it is a warning."""
    with changing_records(table) as records:
        new = [doubt for key, doubt in doubts.items() if records.is_new_question(key)]
        records.save(table)
    for doubt in doubts.values() if not new else ():
        log.warning("%s", doubt)
    return [*new, "If you have checked that, repeat this."] if new else []


def _who(
    subject: str, table: Path, records: Records, found: Sequence[Recognised] | None, also: Sequence[Repository]
) -> Person:
    if subject in records.people:
        return records.people[subject]
    # A table that cannot be read may have given its ids out anew.
    rows, marks = found or [], {NAME: [fold(subject)]} | ({ID: [id_mark(subject)]} if found else {})
    in_rows = [one for one in rows if any(one.marks[kind] == values for kind, values in marks.items())]
    meant = {one.id: one for one in (*records.people.values(), *(row.person for row in in_rows)) if one.shares(marks)}
    meant |= {one.person.id: one.person for one in in_rows}
    if len(meant) == 1 and all(one.likeness != Likeness.UNCLEAR for one in in_rows):
        return meant.popitem()[1]
    if meant:
        places = {one.person.id: one for one in rows}
        options = [f"  {_describe(person, places.get(person.id), records)}" for person in meant.values()]
        question = f"It is not clear who {subject!r} is. Repeat this with the id of the one who withdraws:"
        raise PrivlabelError("\n".join([question, *options]))
    if new := next((one.person for one in rows if one.person.id == subject), None):
        return new
    # The records are lost, or are not these. Taking them off the Hub must not wait for that.
    editions = filter(None, (repository.read() for repository in also))
    on_the_hub = [layout.subjects_in(one.files) | one.withdrawn for one in editions]
    if any(subject in ids for ids in (*on_the_hub, *record.published_subjects().values(), record.withdrawn_people())):
        return Person(subject)
    names = [*(one.row.name for one in rows), *(one.name for one in records.people.values() if not one.withdrawn)]
    raise PrivlabelError(
        f"Nobody in {table} or its records has the name or id {subject!r}."
        f"{did_you_mean(subject, names) or ' Check it against names.csv in the private folder.'}"
    )


def _describe(person: Person, found: Recognised | None, records: Records) -> str:
    facts = ["has withdrawn already"] if person.withdrawn else [person.details.get("source", "in no build yet")]
    if found:
        facts.append(found.row.place if found.likeness != Likeness.UNCLEAR else f"{found.row.place} has other photos")
    if repositories := records.repositories_of(person):
        facts.append(f"published in {some(repositories)}")
    return f"{person.id}: {'; '.join(facts)}"


def _forget_deleted(deleted: Sequence[str], records: Records) -> None:
    for name in deleted:
        Repository(name).require_deleted()
        record.note_gone(name, record.State.DELETED)
        records.published = {one: ids for one, ids in records.published.items() if one.casefold() != name.casefold()}


def _own_rows(person: Person, rows: Sequence[Recognised]) -> list[Recognised]:
    return [one for one in rows if one.person.id == person.id and one.likeness != Likeness.UNCLEAR]


def _record(person: Person, table: Path, records: Records, rows: Sequence[Recognised]) -> None:
    own_rows = _own_rows(person, rows)
    records.withdraw(person, table, {one.row.query for one in rows if one not in own_rows and not one.person.withdrawn})
    records.save(table)


def _repositories(records: Records, withdrawn: set[str]) -> dict[str, set[str]]:
    """The table's, and any other that has someone who has withdrawn. With those who went there, by the records."""
    recorded = record.published_subjects()
    names = {*records.published, *record.purging_repositories(), *(n for n, ids in recorded.items() if ids & withdrawn)}
    return {name: {*records.published.get(name, ()), *recorded.get(name, ())} for name in sorted(names)}


def _clear_datasets(table: Path, records: Records, problems: list[str]) -> dict[Path, dict[str, int]]:
    """The table's builds, finished or not, and the copies that were published. Returns their tiers, the latest last."""
    sizes, own = {}, records.datasets(table)
    for folder in [*sorted(record.published_folders() - set(own)), *own]:
        held = layout.subjects_in(read_manifest(folder).get("files", ()))
        if not folder.parent.is_dir() or not (folder in own or held & records.withdrawn):
            continue
        try:
            with editing_dataset(folder):
                if read_manifest(folder).get("kind") == "subjects":
                    sizes[folder] = _clear(folder, records.withdrawn)
        except (PrivlabelError, ValueError, KeyError) as error:
            problems.append(f"They may still be in {folder}, which is damaged or locked: {error} Build it again.")
    for output, build in records.builds.items():
        if "members" in build and not {Path(output), (table.parent / build["from_table"]).resolve()} & sizes.keys():
            log.warning("There is no dataset in %s now. If you have moved it, delete it or build it again.", output)
    return sizes


def _clear_sheets(table: Path, withdrawn: set[str], problems: list[str]) -> None:
    """Also of the table that this one was copied from, and of those beside it, whose photos may show them."""
    for other, theirs in (known_tables(table.parent) | {table: Records()}).items():
        if other == table or other.parent == table.resolve().parent or withdrawn & theirs.people.keys():
            try:
                clear_sheets(other, withdrawn)
            except PrivlabelError as error:
                problems.append(f"They may still be on a page in {private_folder(other)}. Delete its pages. {error}")


def _clear(folder: Path, withdrawn: set[str]) -> dict[str, int]:
    """From its own files, so that nothing in the table or its images can hold up a removal."""
    texts = {name: (folder / name).read_bytes() for name in layout.TEXTS if (folder / name).is_file()}
    for image in folder.rglob("*.jpg"):
        if layout.subject_of(image.name) in withdrawn:
            image.unlink()
    changed = layout.without(withdrawn, texts)
    for name, content in changed.items():
        write_bytes(folder / name, content)
    return layout.tier_sizes((texts | changed).get(layout.METADATA, b""))


@dataclass
class Elsewhere:
    twins: list[Person] = field(default_factory=list)
    """In the same table, as release 2.0 gave a corrected spelling a second id."""
    same: list[tuple[Path, str]] = field(default_factory=list)
    """Other tables, with their id in each."""
    questions: list[str] = field(default_factory=list)
    """These hold up the removal until an `id` or another removal answers them."""
    doubts: dict[str, str] = field(default_factory=dict)
    """By a key that names nobody: what only the maintainer can check."""


def _find_elsewhere(person: Person, table: Path, records: Records, rows: Sequence[Recognised]) -> Elsewhere:
    """In this table, in those beside it, and in any that has published them. `records` learn of those repositories."""
    found, here, last = Elsewhere(), table.resolve(), records.last_build()
    present = {one.person.id for one in rows} or set(last.members if last else ())
    for one in records.people.values():
        if one.id != person.id and not one.withdrawn and person.shares({PHOTO: one.marks.get(PHOTO, ())}):
            if one.id not in present and person.has_all(one.marks[PHOTO]):
                found.twins.append(one)
            elif records.repositories_of(one):
                found.doubts[f"{person.id} {one.id}"] = _doubt(one, table, records, "one of their photos")
    for other, theirs in known_tables(here.parent).items():
        for one in theirs.people.values() if private_folder(other) != private_folder(here) else ():
            likeness = Likeness.SAME if one.id == person.id else person.likeness_across_tables(one.marks)
            is_told_apart = one.id != person.id and one.id in records.people
            if one.withdrawn or likeness == Likeness.OTHER or is_told_apart:
                continue
            if not (repositories := theirs.repositories_of(one)) and other.parent != here.parent:
                continue
            if likeness == Likeness.SAME:
                found.same.append((other, one.id))
                # So that this command, repeated after a failure, still goes there.
                records.published |= {name: [*records.published.get(name, ()), one.id] for name in repositories}
            elif PHOTO in person.shares(one.marks):
                found.doubts[f"{person.id} {one.id}"] = _doubt(one, other, theirs, "one of their photos")
            elif one.built and one.marks.get(ID):
                found.doubts[f"{person.id} {one.id}"] = _doubt(one, other, theirs, "other photos")
            elif one.built:
                doubt = _doubt(one, other, theirs, "other photos")
                found.questions.append(f"{doubt}\nIf not, give that row an `id`, and build it again.")
    return found


def _doubt(person: Person, table: Path, records: Records, photos: str) -> str:
    return (
        f"{some(records.repositories_of(person)) or 'A dataset'} has {person.name!r} from {table}, with {photos}. "
        f"If that shows the same person, run: {remove_command(table, person.id)}"
    )


def _unknown_to_the_records(
    person: Person, table: Path, records: Records, editions: Mapping[str, Edition], *, has_others: bool
) -> dict[str, str]:
    """Ids that were made on another machine, or whose records are lost, cannot be told from this person's."""
    known = set(records.people).union(*(theirs.people for theirs in known_tables(table.parent).values()))
    held = {name: subjects_in(edition.files) for name, edition in editions.items()}
    # Where they were found beside others of this table, the edition has their one id.
    unsure = {
        name: ids - known
        for name, ids in held.items()
        if not (person.id in editions[name].withdrawn and (ids & known or not person.marks))
    }
    if not records.builds:
        unsure = {name: ids - known for name, ids in published_subjects().items() if name not in held} | unsure
    fix = f"Run this with the records that built it, or find their id there: {remove_command(table, 'ID')} --repository"
    doubts = {
        f"{person.id} {name}": f"{name} has {count(len(ids), 'subject')} whom no records here know. {fix} {name}"
        for name, ids in unsure.items()
        if ids
    }
    if records.withdrawn == records.people.keys() and not (records.builds or editions or doubts or has_others):
        doubts[f"{person.id} unbuilt"] = (
            f"{private_folder(table)} records no build. If the table was built on another machine or under another "
            "name, run this there too."
        )
    return doubts
