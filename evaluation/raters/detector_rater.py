"""An open-vocabulary detector. It looks for all of its phrases in one pass, and stores regions in place of votes."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial

from privlabel.core.messages import log
from privlabel.core.wording import count
from privlabel.evaluation.raters.batch_rater import CPU_BATCH, BatchRater, as_jobs
from privlabel.evaluation.raters.looking import Thing, find_things
from privlabel.evaluation.raters.rater import Batch, Diet, Steps, warn_of_nan
from privlabel.evaluation.scoring.phrases import phrases_in
from privlabel.models.choosing import LocalDetector
from privlabel.models.protocol import NOT_FINITE, Detector
from privlabel.models.residents import Worker
from privlabel.pictures.sight import Sight
from privlabel.study.stored_files import contents_below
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

    def diet(self, images: int) -> Diet:
        size = self._batch_size(CPU_BATCH, _GPU_BATCH, images)
        if self.cluster:
            return Diet(Sight(LOADED_SIDE), size)
        with self.residents.using(self.model) as detector:
            return Diet(Sight(LOADED_SIDE, detector.prepare), size)

    def rate(self, batches: Iterator[Batch]) -> Steps:
        worker = partial(_worker, list(map(phrases_in, self.questions.values())))
        for done, results in self._map(worker, as_jobs(batches)):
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
            yield done

    def complete(self) -> None:
        """There is nothing to do without an image."""


def _worker(things: Sequence[Thing], detector: Detector) -> Worker:
    return partial(find_things, detector, things=things)
