"""An open-vocabulary detector. It looks for all of its phrases in one pass, and stores regions in place of votes."""

from collections.abc import Generator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial

from privlabel.core.messages import log
from privlabel.core.system.parallel import WORKERS
from privlabel.core.wording import count
from privlabel.evaluation.raters.batch_rater import CPU_BATCH, BatchRater, Worker
from privlabel.evaluation.raters.looking import Thing, find_things
from privlabel.evaluation.raters.rater import readable, warn_of_nan
from privlabel.evaluation.scoring.phrases import phrases_in
from privlabel.models.choosing import LocalDetector
from privlabel.models.protocol import NOT_FINITE, Detector
from privlabel.study.stored_files import StoredFile, contents_below
from privlabel.study.stored_regions import pass_over, passed_over, save_found, settled_contents

SMALLEST_SIDE = 128
TOO_SMALL = f"under {SMALLEST_SIDE} pixels each way, there is nothing to locate"
LOADED_SIDE = 1400
"""A closer look needs more pixels than the whole view has. A 12-megapixel JPEG is then decoded at half its size."""
_GPU_BATCH = 32


@dataclass
class DetectorRater(BatchRater[LocalDetector]):
    questions: Mapping[int, str]
    """By id."""

    def __post_init__(self) -> None:
        small = set(contents_below(self.study, SMALLEST_SIDE))
        if new := small - passed_over(self.study, self.run).keys():
            log.info("%s passes over %s: %s.", self.run.name, count(len(new), "image"), TOO_SMALL)
            pass_over(self.study, self.run, new, TOO_SMALL)

    def finished(self) -> set[int]:
        return settled_contents(self.study, self.run, self.questions)

    def rate(self, files: Sequence[StoredFile]) -> Generator[int, None, None]:
        loaded = readable(self.study, files, LOADED_SIDE, WORKERS, remote=self.is_remote)
        worker = partial(_worker, list(map(phrases_in, self.questions.values())))
        for done, results in self._in_batches(worker, loaded, CPU_BATCH, _GPU_BATCH):
            with self.study.writing():
                self._note_versions()
                for file, finds in zip(done, results, strict=True):
                    if finds is None:
                        warn_of_nan(self.run, file)
                        pass_over(self.study, self.run, [file.content], NOT_FINITE)
                        continue
                    found = (
                        (one, score, box) for one, own in zip(self.questions, finds, strict=True) for score, box in own
                    )
                    save_found(self.study, self.run, file.content, found)
            yield len(done)

    def complete(self) -> None:
        """There is nothing to do without an image."""


def _worker(things: Sequence[Thing], detector: Detector) -> Worker:
    return partial(find_things, detector, things=things)
