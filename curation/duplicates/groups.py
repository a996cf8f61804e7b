"""From files to groups of copies."""

import hashlib
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass
from functools import lru_cache, partial
from pathlib import Path

import joblib
from scipy.cluster.hierarchy import DisjointSet

from privlabel.core.messages import progress
from privlabel.core.ratings.arrays import ImageFile
from privlabel.core.system.parallel import WORKERS, map_ahead
from privlabel.curation.duplicates.cache import Cache, open_cache
from privlabel.curation.duplicates.confirmation import COMPARED_PIXELS, Match, Views, compare
from privlabel.curation.duplicates.fingerprints import Fingerprint, fingerprint
from privlabel.curation.duplicates.search import find_candidates
from privlabel.pictures.loader import UnreadableImageError, file_stamp, load_image, read_bytes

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
    families: list[list[str]]
    """The images that any chain of copies joins, in whatever colours. None of these may be parted from the others."""
    pictures: dict[str, Picture]
    skipped: dict[str, str]


def find_duplicates(paths: Mapping[str, Path]) -> Duplicates:
    with open_cache() as cache:
        pictures, skipped = _read_pictures(paths, cache)
        pictures.sort(key=_best_first)
        comparer = _Comparer(pictures, cache)
        groups = _group(comparer)
        families = _join(groups, comparer)

    def named(sets: Sequence[Sequence[int]]) -> list[list[str]]:
        lists = ([name for member in members for name in pictures[member].names] for members in sets)
        return sorted(names for names in lists if len(names) > 1)

    by_name = {name: picture for picture in pictures for name in picture.names}
    return Duplicates(named(groups), named(families), by_name, skipped)


def find_versions(paths: Mapping[str, Path], originals: Collection[str]) -> dict[str, str]:
    """The files that a chain of copies, in whatever colours, joins to one of these originals; each with that one."""
    with open_cache() as cache:
        pictures, _ = _read_pictures(paths, cache)
        pictures.sort(key=_best_first)
        comparer = _Comparer(pictures, cache)
        origins = {n: name for n, picture in enumerate(pictures) for name in picture.names if name in originals}
        waiting = list(origins)
        while waiting:
            known = waiting.pop()
            for other in comparer.matches(known, lambda other: other not in origins, Match.RECOLOURED):
                origins[other] = origins[known]
                waiting.append(other)
    return {name: origin for position, origin in origins.items() for name in pictures[position].names}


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
    pictures = []
    for sha256, one in prints.items():
        first = names[sha256][0]
        _, size = contents[first]
        pictures.append(Picture(ImageFile(paths[first], sha256), names[sha256], size, one))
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


class _Comparer:
    """Confirms the pairs that the hashes propose, each at most once."""

    def __init__(self, pictures: Sequence[Picture], cache: Cache) -> None:
        self.pictures, self._cache = pictures, cache
        self._views = lru_cache(maxsize=8)(self._load)
        self._near: dict[int, list[tuple[float, int, int]]] = defaultdict(list)
        for first, second, distance in find_candidates([picture.print for picture in pictures]).tolist():
            fine = (pictures[first].print.fine ^ pictures[second].print.fine).bit_count()
            # Close under either hash: the fine one knows nothing of crops and turns.
            closeness = min(fine / 4, distance + 2), fine
            self._near[first].append((*closeness, second))
            self._near[second].append((*closeness, first))

    def matches(self, picture: int, wanted: Callable[[int], bool], at_least: Match = Match.COPY) -> Iterator[int]:
        """Those of its look-alikes that are still `wanted` when their turn comes, and prove to match."""
        rejections = 0
        for _, _, other in sorted(self._near[picture]):
            if wanted(other) and rejections < _REJECTIONS_BEFORE_GIVING_UP:
                if self._compare(*sorted((picture, other))) >= at_least:
                    yield other
                else:
                    rejections += 1

    def _compare(self, better: int, worse: int) -> int:
        key = f"pair/{self.pictures[better].file.sha256}/{self.pictures[worse].file.sha256}"
        if (match := self._cache.get(key)) is None:
            try:
                match = compare(self._views(better), self._views(worse))
            except UnreadableImageError:
                return Match.DIFFERENT
            self._cache.put(key, match)
        return int(match)

    def _load(self, position: int) -> Views:
        picture = self.pictures[position]
        return Views(load_image(picture.file, COMPARED_PIXELS), picture.print.frames, picture.print.has_colour)


def _group(comparer: _Comparer) -> list[list[int]]:
    """Each picture in turn, best first, gathers the worse ones that prove to be its copies."""
    groups = []
    free = set(range(len(comparer.pictures)))
    with progress("Confirming copies", len(free), "images") as advance:
        for best in range(len(comparer.pictures)):
            if best in free:
                free.remove(best)
                copies = sorted(comparer.matches(best, free.__contains__))
                free.difference_update(copies)
                groups.append([best, *copies])
            advance(1)
    return groups


def _join(groups: Sequence[Sequence[int]], comparer: _Comparer) -> list[list[int]]:
    """The connected components. A picture in other colours is worth keeping, but leaks as a copy does."""
    families = DisjointSet(range(len(comparer.pictures)))
    for best, *spares in groups:
        for spare in spares:
            families.merge(best, spare)

    def apart(first: int, second: int) -> bool:
        return not families.connected(first, second)

    with progress("Joining groups", len(comparer.pictures), "images") as advance:
        for picture in range(len(comparer.pictures)):
            for other in comparer.matches(picture, partial(apart, picture), Match.RECOLOURED):
                families.merge(picture, other)
            advance(1)
    return [sorted(members) for members in families.subsets()]
