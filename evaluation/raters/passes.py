"""One reading of some files, for all the raters that work side by side."""

import time
from collections import deque
from collections.abc import Generator, Iterator, Sequence
from contextlib import ExitStack, closing
from typing import Any

from privlabel.core.messages import log
from privlabel.core.ratings.arrays import ImageFile
from privlabel.core.system.parallel import batched
from privlabel.evaluation.raters.rater import Batch, Rater
from privlabel.pictures.file_bytes import UnreadableImageError
from privlabel.pictures.sight import Sight
from privlabel.study.database import Study
from privlabel.study.gate import Audience, Gate
from privlabel.study.stored_files import StoredFile, record_problem

_PATIENCE_SECONDS, _TIMES_THE_IMPORT = 10, 3


def gate_for_models(study: Study, *, remote: bool) -> Gate:
    """A `remote` one is on a server or a Ray cluster."""
    return Gate(Audience.SERVER if remote else Audience.OWN_MODEL).follow(study)


def readable(
    study: Study, files: Sequence[StoredFile], sights: Sequence[Sight], ahead: int = 0, *, remote: bool = False
) -> Generator[tuple[StoredFile, list[Any]], None, None]:
    """The files with a view for each sight, made ahead. One that cannot be read is recorded as skipped."""
    gate = gate_for_models(study, remote=remote)
    with closing(gate.views([ImageFile(file.location, file.found.sha256) for file in files], sights, ahead)) as seen:
        for file, views in zip(files, seen, strict=True):
            if remote and gate.follow(study).refuses(file.found.sha256):  # It can be withheld at any time.
                continue
            if isinstance(views, UnreadableImageError):
                log.warning("Skipped %s: %s. Import its folder again to include it.", file.name, views)
                record_problem(study, file, str(views))
            elif views:
                yield file, views


def one_pass(
    study: Study, raters: Sequence[Rater], files: Sequence[StoredFile]
) -> Generator[tuple[Rater, Sequence[StoredFile]], None, None]:
    """Yields the files that a rater has just done. The one furthest behind goes next, so few images wait in memory."""
    sights, sizes = zip(*(rater.diet(len(files)) for rater in raters), strict=True)
    loaded = readable(study, files, sights, max(sizes), remote=any(rater.is_remote for rater in raters))
    queues: list[deque[tuple[StoredFile, Any]]] = [deque() for _ in raters]

    def share(own: deque[tuple[StoredFile, Any]]) -> Iterator[tuple[StoredFile, Any]]:
        while True:
            if not own:
                if not (read := next(loaded, None)):
                    return
                for queue, view in zip(queues, read[1], strict=True):
                    queue.append((read[0], view))
            yield own.popleft()

    with closing(loaded), ExitStack() as stack:
        steps = [
            stack.enter_context(closing(rater.rate(batched(share(queue), size))))
            for rater, queue, size in zip(raters, queues, sizes, strict=True)
        ]
        done = dict.fromkeys(range(len(raters)), 0)
        while done:
            behind = min(done, key=done.__getitem__)
            if (step := next(steps[behind], None)) is None:
                del done[behind]
            else:
                done[behind] += len(step)
                yield raters[behind], step


class Onlookers:
    """Raters that take the images which an import decodes, for as long as they keep up with it.

    Slow ones would hold back the labels for hours, and beside their work a second decoding costs nothing.
    """

    def __init__(self, raters: Sequence[Rater]) -> None:
        self._diets = [(rater, rater.diet(0)) for rater in raters]
        self._started, self._working = time.monotonic(), 0.0
        self._announced: set[int] = set()

    def sights(self) -> Sequence[Sight]:
        return [diet.sight for _, diet in self._diets]

    def take(self, files: Batch) -> None:
        """Each file with a view for each sight."""
        for position, (rater, diet) in enumerate(self._diets if files else ()):
            if position not in self._announced:
                self._announced.add(position)
                log.info("%s: labelling the images as they are read, %s.", rater.run.name, rater.place)
            started = time.monotonic()
            for _ in rater.rate(batched([(file, views[position]) for file, views in files], diet.batch_size)):
                self._working += (now := time.monotonic()) - started
                started = now
                if self._working > _PATIENCE_SECONDS + _TIMES_THE_IMPORT * (now - self._started - self._working):
                    self._diets = []
                    return
