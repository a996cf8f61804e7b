"""What labelling asks of a rater of any kind."""

from collections.abc import Generator, Iterator, Sequence
from typing import Protocol

from PIL import Image

from privlabel.core.messages import log
from privlabel.core.ratings.arrays import ImageFile, Run
from privlabel.core.system.parallel import map_ahead
from privlabel.pictures.file_bytes import UnreadableImageError
from privlabel.study.database import Study
from privlabel.study.gate import Audience, Gate, HeldImageError
from privlabel.study.stored_files import StoredFile, record_problem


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

    def finished(self) -> set[int]:
        """The contents on which it has nothing left to do."""

    def rate(self, files: Sequence[StoredFile]) -> Generator[int, None, None]:
        """Store its results as they come, and yield how many more files are done. It can be closed at any yield."""

    def complete(self) -> None:
        """Do what needs no image, such as parsing replies or embedding captions."""


def readable(
    study: Study, files: Sequence[StoredFile], resolution: int, ahead: int, *, remote: bool = False
) -> Iterator[tuple[StoredFile, Image.Image]]:
    """The files with their images, decoded ahead. One that cannot be read is recorded as skipped."""
    gate = gate_for_models(study, remote=remote)

    def load(file: StoredFile) -> Image.Image | UnreadableImageError:
        try:
            return gate.image(ImageFile(file.location, file.found.sha256), resolution)
        except UnreadableImageError as error:
            return error

    for file, image in zip(files, map_ahead(load, files, ahead), strict=True):
        # An image can be withheld at any time during a long run.
        if isinstance(image, HeldImageError) or gate.follow(study).refuses(file.found.sha256):
            continue
        if isinstance(image, UnreadableImageError):
            log.warning("Skipped %s: %s. Import its folder again to include it.", file.name, image)
            record_problem(study, file, str(image))
        else:
            yield file, image


def warn_of_nan(run: Run, file: StoredFile) -> None:
    log.warning("%s computed NaN on %s, and goes on without it. Another dtype may avoid that.", run.name, file.name)


def gate_for_models(study: Study, *, remote: bool) -> Gate:
    """A `remote` one is on a server or a Ray cluster."""
    return Gate(Audience.SERVER if remote else Audience.OWN_MODEL).follow(study)
