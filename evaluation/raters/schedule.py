"""The order of the work, which makes an audit useful whenever it stops.

Encoders are quick, and see every image first. Detectors follow. The models that vote then take the images in growing
blocks. All go in one random order, so that the whole panel has always seen a random sample. The order never depends on
a label or a score: whether a cell was asked about would then give its label away.
"""

import hashlib
import math
import time
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from contextlib import closing
from itertools import islice

from privlabel.core.messages import log, progress
from privlabel.core.wording import count, duration, some
from privlabel.evaluation.raters.passes import one_pass
from privlabel.evaluation.raters.rater import Rater
from privlabel.models.residents import Residents
from privlabel.study.database import Study
from privlabel.study.revisions import revision
from privlabel.study.stored_files import StoredFile, load_files
from privlabel.study.withheld import withheld_contents

_SEED = b"privlabel/0/"
_FIRST_BLOCK, _FIRST_SHARE = 8, 0.001
_TRIAL_BLOCK = 2
"""Under a budget, to learn the pace by."""
_LONGEST_BLOCK_SECONDS = 3600
_WORTH_A_REPORT = 16
"""A detector is soon done with fewer images, so the first report waits for its regions."""


def in_random_order(files: Sequence[StoredFile]) -> list[StoredFile]:
    """One file of each content. Adding images, or moving them, leaves the others in their order."""
    distinct = {file.content: file for file in files}.values()
    return sorted(distinct, key=lambda file: hashlib.sha256(_SEED + file.found.sha256.encode()).digest())


class Schedule:
    def __init__(self, study: Study, residents: Residents, files: Sequence[StoredFile], deadline: float) -> None:
        """`deadline` is by `time.monotonic`. The encoders finish in any case, as no image can be ranked without."""
        self._study, self._residents, self._deadline = study, residents, deadline
        self._wanted = {file.id for file in files}
        self._usable, self._read_at = (
            in_random_order([one for one in files if one.is_usable]),
            revision(study, "pictures"),
        )
        self._finished: dict[int, set[int]] = {}
        self._paces: dict[int, float] = {}
        """By run, the seconds per image of its latest block, with any loading that will be repeated."""
        self._stay_loaded = True

    def work(self, raters: Sequence[Rater], *, in_blocks: bool) -> Iterator[None]:
        """Yields whenever the panel has reached a state that is worth a report, and more is to come."""
        encoders = [one for one in raters if one.run.is_encoder]
        detectors = [one for one in raters if one.run.is_detector]
        voters = [one for one in raters if one.run.votes]
        self._finished = {rater.run.id: rater.finished() for rater in raters}
        for rater in raters:
            self._announce(rater)
        for encoder in encoders:
            encoder.complete()
        self._rate(encoders, self._files(), math.inf)
        self._residents.close()
        for voter in voters:
            voter.complete()
        size = max(_FIRST_BLOCK, int(_FIRST_SHARE * len(self._usable))) if in_blocks else len(self._usable)
        size = size if self._deadline == math.inf else _TRIAL_BLOCK
        has_news = bool(encoders)
        try:
            if self._next_block(detectors, 1):
                if has_news and len(self._waiting(detectors, _WORTH_A_REPORT)) == _WORTH_A_REPORT:
                    yield
                self._rate(detectors, self._files(), self._deadline)
                self._residents.close()
                has_news = True
            self._stay_loaded = self._residents.fit_together(model for one in voters for model in one.weights)
            while self._next_block(voters, size):
                if has_news:
                    if not self._stay_loaded:  # The fit needs the memory.
                        self._residents.close()
                    yield
                if not (block := self._next_block(voters, size)):  # A report takes time too.
                    break
                self._rate(voters, block, self._deadline)
                has_news = True
                size = min(2 * size, max(_FIRST_BLOCK, int(_LONGEST_BLOCK_SECONDS / self._pace(voters))))
                if self._waiting(voters, 1):
                    log.info("%s", self._outlook(voters))
        except KeyboardInterrupt:
            log.info("%s", self._outlook([*detectors, *voters]))
            raise
        if self._waiting([*detectors, *voters], 1):
            log.info("The budget is spent. %s The same command goes on.", self._outlook([*detectors, *voters]))

    def _files(self) -> list[StoredFile]:
        """Less any that have proved unreadable, and where another process may have found them since."""
        if (at := revision(self._study, "pictures")) != self._read_at:
            files = [file for file in load_files(self._study) if file.id in self._wanted and file.is_usable]
            self._usable, self._read_at = in_random_order(files), at
        return self._usable

    def _pace(self, raters: Sequence[Rater]) -> float:
        return max(1e-6, sum(self._paces.get(rater.run.id, 0) for rater in raters))

    def _settled(self, rater: Rater) -> Collection[int]:
        finished = self._finished[rater.run.id]
        return finished.union(withheld_contents(self._study)) if rater.is_remote else finished

    def _announce(self, rater: Rater) -> None:
        contents = {file.content for file in self._files()}
        left = contents.difference(self._settled(rater))
        if kept := contents - left - self._finished[rater.run.id]:
            log.info("%s: %s withheld, and not sent.", rater.run.name, count(len(kept), "image is", "images are"))
        if left:
            log.info("%s: %d of %d images to label, %s.", rater.run.name, len(left), len(contents), rater.place)
        else:
            log.info("%s: nothing left to label.", rater.run.name)

    def _waiting(self, raters: Sequence[Rater], most: int) -> list[StoredFile]:
        settled = list(map(self._settled, raters))
        return list(islice((file for file in self._files() if any(file.content not in own for own in settled)), most))

    def _next_block(self, raters: Sequence[Rater], size: int) -> list[StoredFile]:
        """No more than the whole panel can finish in time."""
        waiting = self._waiting(raters, 2 * size)
        size = len(waiting) if len(waiting) < 1.5 * size else size  # A small rest is not worth a report of its own.
        return waiting[: max(0, int(min(size, (self._deadline - time.monotonic()) / self._pace(raters))))]

    def _rate(self, raters: Sequence[Rater], files: Sequence[StoredFile], deadline: float) -> None:
        for group in self._side_by_side(raters):
            settled, usable = list(map(self._settled, group)), {file.id for file in self._files()}
            by_need = defaultdict(list)
            for file in files:
                by_need[tuple(file.id in usable and file.content not in own for own in settled)].append(file)
            for needs, alike in sorted(by_need.items(), key=lambda pair: sum(pair[0])):  # Laggards catch up first.
                if any(needs) and time.monotonic() <= deadline:
                    self._pass([rater for rater, lacks in zip(group, needs, strict=True) if lacks], alike, deadline)
            for rater in group:
                if rater.run.votes:
                    rater.complete()

    def _side_by_side(self, raters: Sequence[Rater]) -> list[list[Rater]]:
        """Those that share one reading of the files. A remote one has another gate, and a pace of its own."""
        groups: list[list[Rater]] = []
        for rater in raters:
            joined = [*(groups[-1] if groups else ()), rater]
            weights = [model for one in joined for model in one.weights]
            if groups and not any(one.is_remote for one in joined) and self._residents.fit_together(weights):
                groups[-1] = joined
            else:
                groups.append([rater])
        return groups

    def _pass(self, raters: Sequence[Rater], files: Sequence[StoredFile], deadline: float) -> None:
        self._residents.make_room([model for rater in raters for model in rater.weights])
        for rater in raters if self._stay_loaded else ():
            rater.diet(len(files))
        seconds, done = ({rater.run.id: 0.0 for rater in raters} for _ in range(2))
        title, last = some([rater.run.name for rater in raters], 2), time.monotonic()
        with closing(one_pass(self._study, raters, files)) as steps, progress(title, len(files), "images") as advance:
            for rater, step in steps:
                before, now, run = min(done.values()), time.monotonic(), rater.run.id
                self._finished[run].update(file.content for file in step)
                seconds[run], done[run], last = seconds[run] + now - last, done[run] + len(step), now
                if gained := int(min(done.values()) - before):
                    advance(gained)
                if not rater.run.is_encoder:
                    self._paces[run] = seconds[run] / done[run]
                if now > deadline:
                    break

    def _outlook(self, raters: Sequence[Rater]) -> str:
        contents = {file.content for file in self._files()}
        left = {rater.run.id: contents.difference(self._settled(rater)) for rater in raters}
        seen = len(contents.difference(*left.values()))
        text = f"The whole panel has seen {seen:,} of {count(len(contents), 'image')}."
        if not self._paces:
            return text
        usual = sum(self._paces.values()) / len(self._paces)
        seconds = sum(len(rest) * self._paces.get(run, usual) for run, rest in left.items())
        return f"{text} The rest would take about {duration(seconds)}."
