"""Filling in a run's missing votes. Each image is committed as it finishes, so a stopped run resumes."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import groupby, islice
from typing import Any

from PIL import Image

from privlabel.core.images import UnreadableImageError, load_image
from privlabel.core.messages import log, progress
from privlabel.core.parallel import WORKERS, map_ahead
from privlabel.core.ratings import ImageFile, Run
from privlabel.core.study.database import Study
from privlabel.core.study.files import StoredFile, record_problem
from privlabel.core.study.votes import Vote, asked_questions, save_votes, unparsed_contents, unparsed_replies
from privlabel.evaluation.voters import ReplyParser, make_voter
from privlabel.models.choosing import LocalModel
from privlabel.models.cluster import Cluster, map_on_cluster
from privlabel.models.protocol import Backend


@dataclass(frozen=True)
class Job:
    file: StoredFile
    questions: Mapping[int, str]
    """The wordings that it lacks a vote on, by id."""


Results = Iterator[tuple[Job, list[Vote] | UnreadableImageError]]


def jobs_left(study: Study, run: Run, files: Sequence[StoredFile], questions: Mapping[int, str]) -> list[Job]:
    """One job for each content that lacks a vote: copies of an image share theirs."""
    shared: dict[frozenset[int], dict[int, str]] = {}  # Most jobs lack the same questions.
    jobs = []
    for file in {file.content: file for file in files}.values():
        if missing := frozenset(questions.keys() - asked_questions(study, run, file.content)):
            if missing not in shared:
                shared[missing] = {number: text for number, text in questions.items() if number in missing}
            jobs.append(Job(file, shared[missing]))
    return jobs


def _loaded(
    jobs: Sequence[Job], resolution: int, ahead: int
) -> Iterator[tuple[Job, Image.Image | UnreadableImageError]]:
    def load(job: Job) -> tuple[Job, Image.Image | UnreadableImageError]:
        try:
            return job, load_image(ImageFile(job.file.location, job.file.found.sha256), resolution)
        except UnreadableImageError as error:
            return job, error

    return map_ahead(load, jobs, ahead)


def vote_here(backend: Backend, settings: Mapping[str, Any], jobs: Sequence[Job]) -> Results:
    voter = make_voter(backend, settings)
    loaded = _loaded(jobs, backend.resolution, ahead=1 if backend.batch_size == 1 else backend.batch_size + WORKERS)
    for questions, alike in groupby(loaded, key=lambda pair: pair[0].questions):
        while batch := list(islice(alike, backend.batch_size)):
            yield from ((job, error) for job, error in batch if isinstance(error, UnreadableImageError))
            if good := [(job, image) for job, image in batch if isinstance(image, Image.Image)]:
                votes = voter({job.file.found.sha256: image for job, image in good}, list(questions.values()))
                yield from zip([job for job, _ in good], votes, strict=True)


def vote_on_cluster(cluster: Cluster, model: LocalModel, settings: Mapping[str, Any], jobs: Sequence[Job]) -> Results:
    """Workers get decoded pixels, so they need no disk in common with the driver."""
    payloads = (
        (
            job,
            image
            if isinstance(image, UnreadableImageError)
            else ({job.file.found.sha256: image}, list(job.questions.values())),
        )
        for job, image in _loaded(jobs, model.resolution, ahead=WORKERS)
    )
    return map_on_cluster(cluster, model, partial(_cluster_worker, settings=settings), payloads)


def _cluster_worker(backend: Backend, settings: Mapping[str, Any]) -> Callable[[Any], Any]:
    voter = make_voter(backend, settings)
    return lambda payload: payload if isinstance(payload, UnreadableImageError) else voter(*payload)[0]


def store_results(
    study: Study, run: Run, results: Iterable[tuple[Job, list[Vote] | UnreadableImageError]], total: int
) -> None:
    with progress(run.name, total, "images") as advance:
        for job, votes in results:
            if isinstance(votes, UnreadableImageError):
                log.warning("Skipped %s: %s. Import its folder again to include it.", job.file.name, votes)
                record_problem(study, job.file, str(votes))
            else:
                save_votes(study, run, job.file.content, zip(job.questions, votes, strict=True))
            advance(1)


def parse_replies(study: Study, run: Run, parser: ReplyParser) -> None:
    """Parse the run's stored replies that have no answer yet. This needs no image."""
    contents = unparsed_contents(study, run)
    with progress(f"Parsing {run.name}", len(contents), "images") as advance:
        for content, sha256 in contents:
            questions, wordings, replies = zip(*unparsed_replies(study, run, content), strict=True)
            save_votes(study, run, content, zip(questions, parser(sha256, wordings, replies), strict=True))
            advance(1)
