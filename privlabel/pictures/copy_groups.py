"""From files to groups of copies."""

import hashlib
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from scipy.cluster.hierarchy import DisjointSet

from privlabel.core.messages import progress
from privlabel.core.ratings.arrays import ImageFile
from privlabel.core.system.parallel import WORKERS, map_ahead
from privlabel.pictures.cache import Cache, open_cache
from privlabel.pictures.copies import Copies, Picture, read_landmarks
from privlabel.pictures.file_bytes import UnreadableImageError, file_stamp, read_bytes


@dataclass(frozen=True)
class Found:
    file: ImageFile
    size: tuple[int, int]
    bytes: int


@dataclass(frozen=True)
class Duplicates:
    groups: list[list[str]]
    """The images that any chain of shared content joins, the best first. None may be parted from the others."""
    spares: set[str]
    """Each is the same picture as a better one, which is not spare."""
    images: dict[str, Found]
    skipped: dict[str, str]


def find_duplicates(paths: Mapping[str, Path]) -> Duplicates:
    with open_cache() as cache:
        contents, skipped = _identify(paths, cache)
        names: dict[str, list[str]] = defaultdict(list)
        # Keeping a link and deleting its target would lose the image.
        for name in sorted(contents, key=lambda name: (paths[name].is_symlink(), name)):
            names[contents[name][0]].append(name)
        files = {sha256: ImageFile(paths[own[0]], sha256) for sha256, own in names.items()}
        landmarks, problems = read_landmarks(list(files.values()), cache)
        skipped |= {name: problem for sha256, problem in problems.items() for name in names[sha256]}

        def best_first(picture: Picture) -> tuple[bool, int, int, int, str]:
            """Colour, then the most pixels, then the fewest burnt-out highlights, then the largest file."""
            own, first = picture.landmarks, names[picture.sha256][0]
            return not own.has_colour, -own.size[0] * own.size[1], own.burnt_percent, -contents[first][1], first

        pictures = sorted((Picture(sha256, own, files[sha256]) for sha256, own in landmarks.items()), key=best_first)
        copies, joined = Copies(pictures, cache), DisjointSet(range(len(pictures)))
        for link in copies.links(range(len(pictures))):
            joined.merge(*link)
        same = copies.same_pictures()

    def named(members: Iterable[int]) -> list[str]:
        return [name for member in sorted(members) for name in names[pictures[member].sha256]]

    images = {
        name: Found(files[sha256], landmarks[sha256].size, size)
        for name, (sha256, size) in contents.items()
        if sha256 in landmarks
    }
    groups = sorted(group for group in map(named, joined.subsets()) if len(group) > 1)
    return Duplicates(groups, {name for members in same for name in named(members)[1:]}, images, skipped)


def likely_copies(files: Sequence[ImageFile]) -> list[tuple[str, str]]:
    """Pairs of content hashes, by `Copies.likeliest_links`. A file that cannot be read is in none."""
    with open_cache() as cache:
        distinct = {file.sha256: file for file in files}
        landmarks, _ = read_landmarks(list(distinct.values()), cache)
        pictures = [Picture(sha256, landmarks[sha256], distinct[sha256]) for sha256 in sorted(landmarks)]
        links = Copies(pictures, cache).likeliest_links() if pictures else []
    return [(pictures[first].sha256, pictures[second].sha256) for first, second in links]


def content_hashes(paths: Iterable[Path]) -> dict[Path, str]:
    """Of those that can be read."""
    with open_cache() as cache:
        contents, _ = _identify({str(path): path for path in paths}, cache)
    return {Path(name): sha256 for name, (sha256, _) in contents.items()}


def _identify(paths: Mapping[str, Path], cache: Cache) -> tuple[dict[str, tuple[str, int]], dict[str, str]]:
    """By name: the content's hash and its size in bytes, and the reason for each file that cannot be read."""

    def read(name: str) -> str | UnreadableImageError:
        try:
            data, sha256 = read_bytes(paths[name])
        except UnreadableImageError as error:
            return error
        return f"{sha256} {len(data)}"

    # A key that is itself a hash keeps private file names out of the cache.
    keys = {name: hashlib.sha256(ascii((path, file_stamp(path))).encode()).hexdigest() for name, path in paths.items()}
    known, skipped = {name: cache.get(key) for name, key in keys.items()}, {}
    unread = [name for name, content in known.items() if content is None]
    with progress("Reading images", len(unread), "files") as advance:
        for name, result in zip(unread, map_ahead(read, unread, WORKERS), strict=True):
            if isinstance(result, str):
                known[name] = result
                cache.put(keys[name], result)
            else:
                skipped[name] = str(result)
            advance(1)
    parts = {name: content.split() for name, content in known.items() if content}
    return {name: (sha256, int(size)) for name, (sha256, size) in parts.items()}, skipped
