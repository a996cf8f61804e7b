"""The order of the work, which makes an audit useful whenever it stops.

Encoders are quick, and see every image first. Detectors follow. The models that vote then take the images in growing
blocks. All go in one random order, so that the whole panel has always seen a random sample. The order never depends on
a label or a score: whether a cell was asked about would then give its label away.
"""

import hashlib
import math
import time
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, field

from privlabel.core.messages import log, progress
from privlabel.core.wording import count, duration
from privlabel.evaluation.raters.detector_rater import DetectorRater
from privlabel.evaluation.raters.encoder_rater import EncoderRater
from privlabel.evaluation.raters.rater import Rater
from privlabel.study.stored_files import StoredFile

_SEED = b"privlabel/0/"
_FIRST_BLOCK, _FIRST_SHARE = 8, 0.001
_TRIAL_BLOCK = 2
"""Under a budget, to learn the pace by."""
_LONGEST_BLOCK_SECONDS = 3600


def in_random_order(files: Sequence[StoredFile]) -> list[StoredFile]:
    """One file of each content. Adding images, or moving them, leaves the others in their order."""
    distinct = {file.content: file for file in files}.values()
    return sorted(distinct, key=lambda file: hashlib.sha256(_SEED + file.found.sha256.encode()).digest())


@dataclass
class Schedule:
    usable: Callable[[], Sequence[StoredFile]]
    """The files to rate, less any that have proved unreadable."""
    withheld: Callable[[], Collection[int]]
    """The contents that no remote rater gets."""
    deadline: float = math.inf
    """By `time.monotonic`. The encoders finish in any case, as no image could be ranked without them."""
    _paces: dict[int, float] = field(default_factory=dict)
    """By run, the seconds per image of its latest block, with loading."""

    def work(self, raters: Sequence[Rater], *, in_blocks: bool) -> Iterator[None]:
        """Yields whenever the panel has reached a state that is worth a report, and more is to come."""
        encoders = [one for one in raters if isinstance(one, EncoderRater)]
        detectors = [one for one in raters if isinstance(one, DetectorRater)]
        voters = [one for one in raters if one.run.votes]
        files = in_random_order(self.usable())
        for rater in raters:
            self._announce(rater, files)
        for encoder in encoders:
            with encoder.kept_loaded():
                encoder.complete()
                self._rate(encoder, files, math.inf)
        for voter in voters:
            voter.complete()
        size = max(_FIRST_BLOCK, int(_FIRST_SHARE * len(files))) if in_blocks else len(files)
        size = size if self.deadline == math.inf else _TRIAL_BLOCK
        has_news = bool(encoders)
        try:
            for detector in detectors:
                if self._next_block([detector], 1):
                    if has_news:
                        yield
                    with detector.kept_loaded():
                        self._rate(detector, files, self.deadline)
                    has_news = True
            while self._next_block(voters, size):
                if has_news:
                    yield
                if not (block := self._next_block(voters, size)):  # A report takes time too.
                    break
                for voter in voters:
                    self._rate(voter, block, self.deadline)
                    voter.complete()
                has_news = True
                size = min(2 * size, max(_FIRST_BLOCK, int(_LONGEST_BLOCK_SECONDS / self._pace(voters))))
                if self._waiting(voters):
                    log.info("%s", self._outlook(voters))
        except KeyboardInterrupt:
            log.info("%s", self._outlook([*detectors, *voters]))
            raise
        if self._waiting([*detectors, *voters]):
            log.info("The budget is spent. %s The same command goes on.", self._outlook([*detectors, *voters]))

    def _pace(self, raters: Sequence[Rater]) -> float:
        return max(1e-6, sum(self._paces.get(rater.run.id, 0) for rater in raters))

    def _settled(self, rater: Rater) -> set[int]:
        return rater.finished().union(self.withheld() if rater.is_remote else ())

    def _announce(self, rater: Rater, files: Sequence[StoredFile]) -> None:
        if kept := {file.content for file in files} & self._settled(rater) - rater.finished():
            log.info("%s: %s withheld, and not sent.", rater.run.name, count(len(kept), "image is", "images are"))
        if left := len({file.content for file in files} - self._settled(rater)):
            log.info("%s: %d of %d images to label, %s.", rater.run.name, left, len(files), rater.place)
        else:
            log.info("%s: nothing left to label.", rater.run.name)

    def _waiting(self, voters: Sequence[Rater]) -> list[StoredFile]:
        finished = [self._settled(voter) for voter in voters]
        return [file for file in in_random_order(self.usable()) if any(file.content not in done for done in finished)]

    def _next_block(self, voters: Sequence[Rater], size: int) -> list[StoredFile]:
        """No more than the whole panel can finish in time."""
        waiting = self._waiting(voters)
        size = len(waiting) if len(waiting) < 1.5 * size else size  # A small rest is not worth loading the models for.
        return waiting[: max(0, int(min(size, (self.deadline - time.monotonic()) / self._pace(voters))))]

    def _rate(self, rater: Rater, files: Sequence[StoredFile], deadline: float) -> None:
        wanted = {file.content for file in self.usable()} - self._settled(rater)
        files = [file for file in files if file.content in wanted]
        if not files or (started := time.monotonic()) > deadline:
            return
        done = 0
        with closing(rater.rate(files)) as steps, progress(rater.run.name, len(files), "images") as advance:
            for step in steps:
                advance(step)
                done += step
                if not rater.run.is_encoder:
                    self._paces[rater.run.id] = (time.monotonic() - started) / done
                if time.monotonic() > deadline:
                    break

    def _outlook(self, voters: Sequence[Rater]) -> str:
        contents = {file.content for file in self.usable()}
        left = {voter.run.id: contents - self._settled(voter) for voter in voters}
        seen = len(contents.difference(*left.values()))
        text = f"The whole panel has seen {seen:,} of {count(len(contents), 'image')}."
        if not self._paces:
            return text
        usual = sum(self._paces.values()) / len(self._paces)
        seconds = sum(len(rest) * self._paces.get(run, usual) for run, rest in left.items())
        return f"{text} The rest would take about {duration(seconds)}."
