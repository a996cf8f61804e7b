"""From files to groups of copies."""

import hashlib
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from functools import lru_cache
from pathlib import Path

import joblib

from privlabel.core.images import UnreadableImageError, file_stamp, load_image, read_bytes
from privlabel.core.messages import progress
from privlabel.core.parallel import WORKERS, map_ahead
from privlabel.core.ratings import ImageFile
from privlabel.curation.duplicates.cache import Cache, open_cache
from privlabel.curation.duplicates.confirmation import COMPARED_PIXELS, MAX_DIFFERENCE, Views, difference
from privlabel.curation.duplicates.fingerprints import Fingerprint, fingerprint
from privlabel.curation.duplicates.search import find_candidates

_FILES_WORTH_PROCESSES = 300
_REJECTIONS_BEFORE_GIVING_UP = 16


@dataclass(frozen=True)
class Picture:
    """One content, and the names of the files that hold it."""

    file: ImageFile
    names: list[str]
    bytes: int
    print: Fingerprint


@dataclass(frozen=True)
class Duplicates:
    groups: list[list[str]]
    """In each, the first is the best to keep, and every other was confirmed against it. So groups cannot chain."""
    pictures: dict[str, Picture]
    skipped: dict[str, str]


def find_duplicates(paths: Mapping[str, Path]) -> Duplicates:
    with open_cache() as cache:
        pictures, skipped = _read_pictures(paths, cache)
        pictures.sort(key=_best_first)
        groups = _group(pictures, cache)
    named = [[name for member in group for name in pictures[member].names] for group in groups]
    by_name = {name: picture for picture in pictures for name in picture.names}
    return Duplicates(sorted(group for group in named if len(group) > 1), by_name, skipped)


def _best_first(picture: Picture) -> tuple[bool, float, int, int, str]:
    """Colour, then the most picture, then the fewest burnt-out highlights, then the largest file."""
    one = picture.print
    # Finding a border is not exact, so a bordered copy must be clearly larger to win.
    size = one.picture_pixels * (0.9 if len(one.frames) > 1 else 1)
    return not one.has_colour, -size, one.burnt_percent, -picture.bytes, picture.names[0]


def _read_pictures(paths: Mapping[str, Path], cache: Cache) -> tuple[list[Picture], dict[str, str]]:
    # A key that is itself a hash keeps private file names out of the cache.
    stamps = {
        name: hashlib.sha256(ascii((str(path), file_stamp(path))).encode()).hexdigest() for name, path in paths.items()
    }
    contents = {name: cache.get(stamp) for name, stamp in stamps.items()}
    skipped = {}
    unread = [name for name, content in contents.items() if content is None]
    with progress("Reading images", len(unread), "files") as advance:
        for name, result in zip(unread, map_ahead(lambda name: _identify(paths[name]), unread, WORKERS), strict=True):
            if isinstance(result, str):
                skipped[name] = result
                del contents[name]
            else:
                contents[name] = result
                cache.put(stamps[name], result)
            advance(1)

    names: dict[str, list[str]] = defaultdict(list)
    # Keeping a link and deleting its target would lose the image.
    for name in sorted(contents, key=lambda name: (paths[name].is_symlink(), name)):
        names[contents[name][0]].append(name)
    prints = {sha256: Fingerprint(**fields) for sha256 in names if (fields := cache.get(f"print/{sha256}"))}
    new = [sha256 for sha256 in names if sha256 not in prints]
    workers = joblib.Parallel(
        -1, prefer="processes" if len(new) > _FILES_WORTH_PROCESSES else "threads", return_as="generator"
    )
    with progress("Hashing images", len(new), "images") as advance:
        for sha256, one in zip(new, workers(joblib.delayed(_hash)(paths[names[s][0]]) for s in new), strict=True):
            if isinstance(one, str):
                skipped |= dict.fromkeys(names[sha256], one)
            else:
                prints[sha256] = one
                cache.put(f"print/{sha256}", asdict(one))
            advance(1)
    pictures = [
        Picture(ImageFile(paths[names[s][0]], s), names[s], contents[names[s][0]][1], one) for s, one in prints.items()
    ]
    return pictures, skipped


def _identify(path: Path) -> tuple[str, int] | str:
    try:
        data, sha256 = read_bytes(path)
    except UnreadableImageError as error:
        return str(error)
    return sha256, len(data)


def _hash(path: Path) -> Fingerprint | str:
    try:
        return fingerprint(read_bytes(path)[0])
    except UnreadableImageError as error:
        return str(error)


def _group(pictures: Sequence[Picture], cache: Cache) -> list[list[int]]:
    """Each picture in turn, best first, gathers the worse ones that prove to be its copies."""
    worse: dict[int, list[tuple[int, int, int]]] = defaultdict(list)
    for better, other, distance in find_candidates([picture.print for picture in pictures]).tolist():
        worse[better].append(((pictures[better].print.fine ^ pictures[other].print.fine).bit_count(), distance, other))

    @lru_cache(maxsize=8)
    def views(position: int) -> Views:
        return Views(load_image(pictures[position].file, COMPARED_PIXELS), pictures[position].print.frames)

    def is_copy(best: int, other: int) -> bool:
        key = f"pair/{pictures[best].file.sha256}/{pictures[other].file.sha256}"
        if (verdict := cache.get(key)) is None:
            try:
                cache.put(key, verdict := difference(views(best), views(other)) <= MAX_DIFFERENCE)
            except UnreadableImageError:
                return False
        return bool(verdict)

    groups = []
    taken: set[int] = set()
    with progress("Confirming copies", len(pictures), "images") as advance:
        for best in range(len(pictures)):
            if best not in taken:
                copies, rejections = [], 0
                # Close under either hash: the fine one knows nothing of crops and turns.
                for _, _, other in sorted(worse[best], key=lambda near: (min(near[0] / 4, near[1] + 2), near)):
                    if other in taken or rejections == _REJECTIONS_BEFORE_GIVING_UP:
                        continue
                    if is_copy(best, other):
                        copies.append(other)
                    else:
                        rejections += 1
                taken.update(copies)
                groups.append([best, *sorted(copies)])
            advance(1)
    return groups
