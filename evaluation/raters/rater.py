"""What labelling asks of a rater of any kind."""

from collections.abc import Generator, Iterator, Sequence
from typing import Any, NamedTuple, Protocol

from privlabel.core.messages import log
from privlabel.core.ratings.arrays import Run
from privlabel.models.residents import Loadable
from privlabel.pictures.sight import Sight
from privlabel.study.stored_files import StoredFile

Batch = Sequence[tuple[StoredFile, Any]]
"""Files, each with what the rater's `Sight` has made of it."""
Steps = Generator[Sequence[StoredFile], None, None]
"""The files that are newly done. It can be closed at any yield."""


class Diet(NamedTuple):
    sight: Sight
    batch_size: int


class Rater(Protocol):
    """A model that is bound to its run in a study."""

    @property
    def run(self) -> Run: ...

    @property
    def place(self) -> str:
        """Such as 'on cpu in float32'."""

    @property
    def is_remote(self) -> bool:
        """Whether its images leave this process."""

    @property
    def weights(self) -> Sequence[Loadable]:
        """What it loads in this process to rate."""

    def finished(self) -> set[int]:
        """The contents on which it has nothing left to do."""

    def diet(self, images: int) -> Diet:
        """How it wants so many. This can load its model."""

    def rate(self, batches: Iterator[Batch]) -> Steps:
        """Store its results as they come."""

    def complete(self) -> None:
        """Do what needs no image, such as parsing replies or embedding captions."""


def warn_of_nan(run: Run, file: StoredFile) -> None:
    log.warning("%s computed NaN on %s, and goes on without it. Another dtype may avoid that.", run.name, file.name)
