"""Where a frozen release's images come from, when their originals may have changed since."""

from collections.abc import Iterable
from pathlib import Path

from privlabel.core.errors import PrivlabelError
from privlabel.core.images.dataset_folders import read_manifest, set_aside
from privlabel.core.wording import count, some
from privlabel.curation.cards import ImageSource
from privlabel.pictures.loader import UnreadableImageError, read_bytes
from privlabel.study.catalog import Catalog
from privlabel.study.database import Study
from privlabel.study.files import picture_hashes
from privlabel.study.outputs import find_outputs
from privlabel.study.withheld import withheld_hashes

_MARK = 16
"""An image's file in a release is named by this much of its original's hash."""


def image_name(sha256: str, row: int) -> str:
    # The Hub allows 10,000 files in a folder.
    return f"{sha256[:2]}/{sha256[:_MARK]}-{row}.jpg"


def written_images(folder: Path) -> dict[str, Path]:
    """The images of a written release, by the start of their originals' hashes."""
    paths = (folder / name for name in read_manifest(folder).get("files", ()) if name.endswith(".jpg"))
    return {path.name[:_MARK]: path for path in paths if path.is_file()}


class ReleaseImages:
    """For a release that is about to be written to `folder`."""

    def __init__(self, study: Study, catalog: Catalog, folder: Path) -> None:
        self._folder = folder
        self._pictures = {sha256[:_MARK]: picture for sha256, picture in picture_hashes(study).items()}
        self._withheld = {sha256[:_MARK] for sha256 in withheld_hashes(study)}
        files = [file.image for file in catalog.files if file and file.image]
        self._originals = {file.sha256[:_MARK]: file for file in files}
        self._saved_again = {self._pictures[mark]: file for mark, file in self._originals.items()}
        self._here = written_images(set_aside(folder)) | written_images(folder)
        others = (other for other in find_outputs(study, "release") if other != folder)
        self._elsewhere = {mark: path for other in others for mark, path in written_images(other).items()}

    def source(self, sha256: str) -> ImageSource:
        return self._source(sha256[:_MARK], self._here.get(sha256[:_MARK]))

    def require_none_lost(self, kept: Iterable[str]) -> None:
        """Refuse to replace the folder if it has the last copy of an image whose hash is not among these."""
        leaving = self._here.keys() - {sha256[:_MARK] for sha256 in kept} - self._withheld
        if lost := sorted(self._here[mark].name for mark in leaving if not self._survives(mark)):
            raise PrivlabelError(
                f"{self._folder} holds the last copy of {count(len(lost), 'image')} whose original has changed or is "
                f"gone, and this would delete it: {some(lost, 3)}. Choose another --output, or delete that folder."
            )

    def _source(self, mark: str, here: Path | None) -> ImageSource:
        written = here or self._elsewhere.get(mark)
        same_picture = None if written else self._saved_again.get(self._pictures.get(mark, ""))
        return ImageSource(self._originals.get(mark, same_picture), written)

    def _survives(self, mark: str) -> bool:
        source = self._source(mark, None)
        if source.written or not source.original:
            return bool(source.written)
        try:
            return read_bytes(source.original.path)[1] == source.original.sha256
        except UnreadableImageError:
            return False
