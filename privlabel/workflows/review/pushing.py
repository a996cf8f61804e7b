"""Sending cases to annotators, through a server or by file."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Unpack
from urllib.parse import urlsplit

import numpy as np

from privlabel.annotation import image_hosting, store, task_files
from privlabel.annotation.cases import Case, Role, image_of
from privlabel.annotation.client import Client, connect
from privlabel.annotation.image_hosting import Address
from privlabel.annotation.own_server import find_server, make_work_folder, study_staging
from privlabel.annotation.projects import delete_doubled_tasks, ensure_project, stream_address
from privlabel.annotation.tasks import Staging, build_task
from privlabel.annotation.verdicts import update_verdicts
from privlabel.core.errors import PrivlabelError, did_you_mean
from privlabel.core.messages import log
from privlabel.core.study.catalog import load_catalog
from privlabel.core.study.database import Study, exclusively, open_study
from privlabel.core.study.withheld import withheld_contents
from privlabel.core.system.files import PathLike
from privlabel.core.system.http import check_address, is_local
from privlabel.core.wording import count
from privlabel.evaluation.designs.choosing import SelectionOptions
from privlabel.results.results import Results
from privlabel.results.reviewing import unasked_nudity
from privlabel.workflows.declaring.decorators import command
from privlabel.workflows.display import Displayed
from privlabel.workflows.review.choosing import choose_cases
from privlabel.workflows.review.pulling import pull_live
from privlabel.workflows.withholding import enforce_withholding


@dataclass(frozen=True)
class Pushed(Displayed):
    tasks: int
    """Tasks sent this time."""
    open_cases: int
    destination: str
    """The address for annotators, or the file."""

    def __str__(self) -> str:
        return f"Pushed {count(self.tasks, 'task')}; {count(self.open_cases, 'case')} open.\n{self.destination}".strip()


@dataclass(frozen=True)
class _Delivery:
    role: Role
    base_url: str | None
    embed: bool
    again: bool
    include_nudity: bool


@command("review push")
def review_push(
    *,
    study: PathLike,
    output: PathLike | None = None,
    annotators: int | None = None,
    adjudicate: str | int | None = None,
    image_base_url: str | None = None,
    embed_images: bool = False,
    again: bool = False,
    include_nudity: bool = False,
    **options: Unpack[SelectionOptions],
) -> Pushed:
    """Send the next round of cases to annotators. Repeating it doubles no task.

    Args:
        output: (TASKS.json) Write files, in place of a server.
        annotators: (1|2) People per case: 2 by default, or 1 for a maintainer alone.
        adjudicate: (ACCOUNT) Send the conflicts to this email or user number.
        image_base_url: (URL) Where you host the staged images.
        embed_images: Put small copies of the images in the tasks.
        again: Send the open cases anew, after a project or file was lost.
        include_nudity: Also show nudity under questions about other attributes.

    Examples:
        privlabel review push --study my-study --budget 200
    """
    if annotators not in (None, 1, 2):
        raise PrivlabelError("A case goes to 2 annotators, or to 1 for a maintainer alone.")
    if image_base_url and embed_images:
        raise PrivlabelError("Give --image-base-url or --embed-images, not both.")
    if (adjudicate or again) and any(value is not None for value in options.values()):
        raise PrivlabelError("--adjudicate and --again choose no new cases. Leave out the options that select them.")
    if output is not None and Path(output).suffix.lower() != ".json":
        raise PrivlabelError(f"Label Studio imports tasks as JSON. Give {output} the suffix .json.")
    base_url = check_address(image_base_url, "--image-base-url") if image_base_url else None
    role = Role.ADJUDICATION if adjudicate else Role.REVIEW
    delivery = _Delivery(role, base_url, embed_images, again, include_nudity)

    def choose(results: Results, people: int) -> None:
        if adjudicate:
            _assign(results.study, str(adjudicate), live=output is None)
        elif not again:
            choose_cases(results, options, people, include_nudity=include_nudity)

    with open_study(study) as opened, exclusively(study, "pushing cases from"):
        if output is not None:
            task_files.check_target(opened, path := Path(output).expanduser().resolve())
            return _push_to_file(opened, path, delivery, *_prepare(opened, choose, delivery, annotators))
        with connect(find_server(opened)) as client:
            # So that what was settled since the last pull is not asked again.
            pull_live(opened, client, strict=False)
            return _push_to_server(opened, client, delivery, *_prepare(opened, choose, delivery, annotators))


def push_further_round(study: Study, client: Client, size: int, tasks: int) -> Pushed:
    """The open cases, and this many `tasks` of a round of this size, which leaves out what the last round did."""
    last = store.last_round(study) or {}
    options = SelectionOptions(budget=size, attributes=last.get("attributes"))
    delivery = _Delivery(Role.REVIEW, None, embed=False, again=False, include_nudity=last.get("include_nudity", False))

    def choose(results: Results, people: int) -> None:
        if tasks:
            choose_cases(results, options, people, include_nudity=delivery.include_nudity, taken=size - tasks)

    with exclusively(study.folder, "pushing cases from"):
        return _push_to_server(study, client, delivery, *_prepare(study, choose, delivery, None))


def _prepare(
    study: Study, choose: Callable[[Results, int], None], delivery: _Delivery, annotators: int | None
) -> tuple[list[Case], int]:
    """Record what is to be asked, before any of it leaves. Returns the open cases, and the annotators of each."""
    enforce_withholding(study)
    earlier, results = store.load_cases(study), Results(study)
    people = annotators or (earlier[-1].annotators if earlier else 2)
    choose(results, people)
    if any(case.annotators != people for case in earlier) and annotators:
        log.info("Every pending case now needs %s, earlier ones too.", count(people, "answer"))
        with study.writing():
            store.set_annotators(study, people)
            update_verdicts(study)
        results = Results(study)
    if cases := _open_cases(results, delivery):
        store.set_closed(study, closed=False)
    return cases, people


def _assign(study: Study, account: str, *, live: bool) -> None:
    account = account.strip().casefold()
    emails = store.load_emails(study)
    known = [*emails, *map(str.casefold, emails.values())]
    if account not in known and (live or not account.isdecimal()):
        if live:
            raise PrivlabelError(
                f"The server has no account {account!r}.{did_you_mean(account, known)} Have them sign up first."
            )
        raise PrivlabelError(
            "An export knows people by number. Give the adjudicator's `completed_by` number, such as 3."
        )
    # A server with a new database can give this number to someone else.
    store.assign_conflicts(study, emails.get(account, account).casefold() if live else account)
    update_verdicts(study)  # They may have answered already.


def _open_cases(results: Results, delivery: _Delivery) -> list[Case]:
    study = results.study
    withheld = withheld_contents(study)
    cases = [case for case in store.load_cases(study) if case.is_open(delivery.role) and case.picture not in withheld]
    if delivery.include_nudity:
        return cases
    # A label or a vote may have come since the case was chosen.
    with study.reading():
        catalog, nudity = results.catalog, unasked_nudity(results)

    def shows_nudity(case: Case) -> bool:
        asked = np.isin(results.taxonomy.ids, case.covers or [case.attribute_id])
        return (image := image_of(case, catalog)) is not None and bool(asked.any() and nudity[image, asked].all())

    fit = [case for case in cases if not shows_nudity(case)]
    if held := len(cases) - len(fit):
        log.info("Held back %s with nudity. --include-nudity sends them.", count(held, "open case"))
    return fit


def _staged(study: Study, cases: Sequence[Case], staging: Staging) -> list[Case]:
    """Stage the cases' images, and return the cases that then have one."""
    catalog = load_catalog(study)
    files = {case.staged_name: catalog.files[n] for case in cases if (n := image_of(case, catalog)) is not None}
    staged = staging.stage({name: file.image for name, file in files.items() if file and file.image})
    return [case for case in cases if case.staged_name in staged and image_of(case, catalog) is not None]


def _embedding(staging: Staging, where: str) -> Address:
    log.warning("Small copies of the images go into %s, and into every export of that project.", where)
    return lru_cache(maxsize=64)(staging.embedded)


def _push_to_server(
    study: Study, client: Client, delivery: _Delivery, waiting: Sequence[Case], annotators: int
) -> Pushed:
    make_work_folder(study)
    staging = study_staging(study)
    cases = _staged(study, waiting, staging)
    if not cases:
        return Pushed(0, 0, "")
    project = ensure_project(study, client, delivery.role, annotators, again=delivery.again)
    tasks = client.snapshot(project)
    there = {task.key for task in tasks if not task.withdrawn}
    withdrawn = sum(task.withdrawn for task in tasks)
    missing = [case for case in cases if case.task_key(delivery.role) not in there]
    server = client.server
    if delivery.embed:
        address = _embedding(
            staging, f"the tasks on {server.url}" + ("" if is_local(server.url) else ", another machine")
        )
    elif delivery.base_url:
        origin = urlsplit(server.public_url)._replace(path="").geturl()
        image_hosting.check_hosted(
            delivery.base_url, origin, staging.folder, sorted({case.staged_name for case in missing})
        )
        address = image_hosting.hosted(delivery.base_url)
    else:
        address = image_hosting.serve_from_disk(client, project, staging.folder, [case.staged_name for case in cases])
    client.import_tasks(project, (build_task(case, delivery.role, address) for case in missing))
    if (total := client.sdk.projects.get(project).task_number - withdrawn) < len(there) + len(missing):
        raise PrivlabelError(
            f"The server has {total} tasks of {len(there) + len(missing)}. Repeat the command to send the rest."
        )
    if total > len(there) + len(missing):
        delete_doubled_tasks(client, project, {case.task_key(delivery.role) for case in cases})
    return Pushed(len(missing), len(cases), f"Annotators answer at {stream_address(client, project)}")


def _push_to_file(study: Study, path: Path, delivery: _Delivery, waiting: Sequence[Case], annotators: int) -> Pushed:
    cases = waiting if delivery.again else task_files.not_yet_handed_over(study, waiting, delivery.role, path)
    if earlier := len(waiting) - len(cases):
        log.info("Left out %s of an earlier push. --again writes all open cases.", count(earlier, "task"))
    # Closing, or withholding, has deleted the images of tasks that are open again.
    for file, held in task_files.keys_by_file(study).items():
        if file != path and file.exists():
            _staged(
                study,
                [case for case in waiting if case.task_key(delivery.role) in held],
                task_files.staging_beside(file),
            )
    staging = task_files.staging_beside(path)
    cases = _staged(study, cases, staging)
    if delivery.embed:
        address = _embedding(staging, str(path))
    else:
        address = (
            image_hosting.hosted(delivery.base_url)
            if delivery.base_url
            else image_hosting.local_files(staging.folder.name)
        )
    keys = [case.task_key(delivery.role) for case in cases]
    task_files.write_task_file(study, path, keys, [build_task(case, delivery.role, address) for case in cases])
    if cases:
        log.info(
            "Make a project from %s and %s, with %s per task, and import %s once. The images are in %s.",
            path.with_suffix(".config.xml").name,
            path.with_suffix(".instructions.html").name,
            count(annotators if delivery.role == Role.REVIEW else 1, "annotator"),
            path.name,
            staging.folder.name,
        )
    return Pushed(len(cases), len(waiting), str(path))
