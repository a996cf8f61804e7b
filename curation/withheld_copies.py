"""Finding the copies of withheld pictures among a study's files."""

import hashlib
from collections.abc import Collection, Mapping, Sequence

from privlabel.core.messages import log
from privlabel.core.wording import some
from privlabel.pictures.likeness import Likeness, find_edited
from privlabel.pictures.loader import UnreadableImageError, file_stamp, read_bytes
from privlabel.study.database import Study
from privlabel.study.files import StoredFile, load_files, load_likenesses
from privlabel.study.withheld import withheld_contents, withheld_originals, withhold_copies

_CHECKED = "checked for withheld copies"


def unnoticed_copies(study: Study) -> set[str]:
    """The content hashes of the copies, for a study in which they cannot be recorded."""
    files = [file for file in load_files(study) if file.image]
    copies = {} if study.fact(_CHECKED) == _state(study, files) else _find_copies(study, files)
    return {file.found.sha256 for file in files if file.content in copies}


def withhold_new_copies(study: Study) -> bool:
    """Returns whether there were any. It is quick unless images were withheld or added since the last time."""
    files = [file for file in load_files(study) if file.image]
    if study.fact(_CHECKED) == _state(study, files):
        return False
    known, originals = withheld_contents(study), withheld_originals(study)
    copies = _find_copies(study, files)
    with study.writing():
        withhold_copies(study, copies)
        if withheld_originals(study) == originals:  # Otherwise another process has just withheld more.
            study.set_fact(_CHECKED, _state(study, files))
    added = withheld_contents(study).keys() - known.keys()
    if names := [file.name for file in files if file.content in added]:
        log.info("Also withholding these copies: %s.", some(names))
    return bool(added)


def _state(study: Study, files: Sequence[StoredFile]) -> str:
    parts = withheld_contents(study), withheld_originals(study), {file.content for file in files}
    return hashlib.sha256(repr([sorted(part) for part in parts]).encode()).hexdigest()


def _find_copies(study: Study, files: Sequence[StoredFile]) -> dict[int, int]:
    """For each content that is a version of a withheld picture, that picture.

    Pixels decide where both files are there. People delete what they withhold, and a release can hold a copy whose
    file is gone; then the study's sketches are all there is to compare.
    """
    from privlabel.curation.duplicates.groups import find_versions

    originals, sketches = withheld_originals(study), load_likenesses(study)
    intact = {file.content for file in files if _intact(file)}
    with_pixels = {picture for content, picture in originals.items() if content in intact}
    gone = {content: picture for content, picture in originals.items() if picture not in with_pixels}
    found = {content: picture for content, picture in originals.items() if content in intact}
    found = _by_sketch(gone, intact, sketches) | found
    if found:
        contents = {str(file.id): file.content for file in files}
        paths = {str(file.id): file.location for file in files}
        versions = find_versions(paths, {name for name, content in contents.items() if content in found})
        found |= {contents[name]: found[contents[origin]] for name, origin in versions.items()}
    return _by_sketch(originals, sketches.keys() - intact, sketches) | found


def _intact(file: StoredFile) -> bool:
    try:
        return file_stamp(file.location) == file.found.stamp or read_bytes(file.location)[1] == file.found.sha256
    except UnreadableImageError:
        return False


def _by_sketch(pictures: Mapping[int, int], among: Collection[int], sketches: Mapping[int, Likeness]) -> dict[int, int]:
    originals, others = ([content for content in part if content in sketches] for part in (pictures, among))
    if not originals:
        return {}
    edited = find_edited([sketches[content] for content in originals], [sketches[content] for content in others])
    return {others[other]: pictures[originals[original]] for other, original in edited.items()}
