"""What the user's files hold at this moment, against which a written copy is up to date or not."""

from collections import defaultdict
from functools import cache, cached_property
from itertools import chain

from privlabel.core.ratings.arrays import ImageFile
from privlabel.pictures.file_bytes import UnreadableImageError, file_stamp, read_bytes
from privlabel.study.database import Study
from privlabel.study.holds import Hold, load_holds
from privlabel.study.stored_files import StoredFile, load_files

MARK = 16
"""A written copy says what it was made from by this much of that content's hash. Any more of it will do too."""


class Originals:
    """It reads nothing until it is asked, and looks at each file once."""

    def __init__(self, study: Study) -> None:
        self._study, self._stands = study, cache(_stands)

    def shows(self, picture: int) -> bool:
        return any(map(self._stands, self._by_picture[picture]))

    def is_replaced(self, mark: str) -> bool:
        """Whether no file has these very pixels any more. A blur of a few letters can pass for the same picture."""
        _, pixels = self._contents.get(mark[:MARK], (None, None))
        return not any(map(self._stands, self._by_pixels[pixels]))

    def is_withheld(self, mark: str) -> bool:
        return mark[:MARK] in self._withheld

    def must_go(self, mark: str) -> bool:
        """Whether a copy that was written of it is to be deleted."""
        return self.is_withheld(mark) or self.is_replaced(mark)

    def file_for(self, mark: str) -> ImageFile | None:
        """One with these pixels, else one with the same picture."""
        picture, pixels = self._contents.get(mark[:MARK], (0, None))
        files = [*self._by_pixels[pixels], *self._by_picture[picture]]
        files.sort(key=lambda file: not file.found.sha256.startswith(mark))
        return next((file.image for file in files if self._stands(file)), None)

    @cached_property
    def _withheld(self) -> set[str]:
        return {sha256[:MARK] for sha256 in load_holds(self._study, Hold.WITHHELD)}

    @cached_property
    def _contents(self) -> dict[str, tuple[int, object]]:
        """By mark: the picture, and something that is equal for the same pixels."""
        query = "SELECT sha256, picture, coalesce(pixels, id) FROM contents LEFT JOIN signatures ON content = id"
        return {sha256[:MARK]: (picture, pixels) for sha256, picture, pixels in self._study.db.execute(query)}

    @cached_property
    def _by_picture(self) -> dict[int | None, list[StoredFile]]:
        files = defaultdict(list)
        for file in load_files(self._study):
            if file.is_usable:
                files[file.picture].append(file)
        return files

    @cached_property
    def _by_pixels(self) -> dict[object, list[StoredFile]]:
        files = defaultdict(list)
        for file in chain(*self._by_picture.values()):
            files[self._contents.get(file.found.sha256[:MARK], (0, 0))[1]].append(file)
        return files


def _stands(file: StoredFile) -> bool:
    """A folder that has moved, or is on a disk that is not there, says nothing against any image in it."""
    try:
        is_untouched = file_stamp(file.location) == file.found.stamp or not file.root.is_dir()
        return is_untouched or read_bytes(file.location)[1] == file.found.sha256
    except UnreadableImageError:
        return False
