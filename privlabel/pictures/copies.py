"""Which of many pictures share content, and which of those are the same picture."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache, partial
from itertools import combinations

from PIL import Image
from scipy.cluster.hierarchy import DisjointSet

from privlabel.core.messages import progress
from privlabel.core.ratings.arrays import ImageFile
from privlabel.core.system.parallel import WORKERS, map_ahead
from privlabel.pictures.alignment import in_place, rough_warps
from privlabel.pictures.cache import Cache
from privlabel.pictures.candidate_pairs import SURE_PLACES, find_candidates
from privlabel.pictures.file_bytes import NO_DIGEST, UnreadableImageError
from privlabel.pictures.landmarks import SEARCHED_PIXELS, Landmarks
from privlabel.pictures.loader import DECODED_PIXELS, decode, read_unchanged
from privlabel.pictures.relations import Compared, Relation, relate
from privlabel.pictures.signature import Signature, scaled_to

_MANY_PAGES, _MANY_FRAMES, _VERSIONS_COMPARED = 3, 12, 4
_FEWEST_REJECTIONS, _SPARE_REJECTIONS = 4, 200
"""A picture's look-alikes are given up after so many prove to be none. Few pictures share out some more."""
_UNALIGNED = -1


@dataclass(frozen=True)
class Picture:
    sha256: str
    landmarks: Landmarks
    source: ImageFile | Signature
    """Its signature, if its file is gone."""


def read_landmarks(files: Sequence[ImageFile], cache: Cache) -> tuple[dict[str, Landmarks], dict[str, str]]:
    """By content hash: the landmarks, and the reason for each file that cannot be read."""
    stored = {file.sha256: cache.get(f"landmarks/{file.sha256}") for file in files}
    new, problems = [file for file in files if stored[file.sha256] is None], {}
    with progress("Describing images", len(new), "images") as advance:
        for file, found in zip(new, map_ahead(_landmarks_of, new, WORKERS), strict=True):
            if isinstance(found, str):
                problems[file.sha256] = found
            else:
                stored[file.sha256] = found
                cache.put(f"landmarks/{file.sha256}", found)
            advance(1)
    return {sha256: Landmarks.from_bytes(data) for sha256, data in stored.items() if data}, problems


def landmarks_of_sketch(signature: Signature) -> Landmarks:
    return Landmarks.of(lambda _: signature.sketch(), signature.size, signature.pixels, signature.later_frames)


def _landmarks_of(file: ImageFile) -> bytes | str:
    try:
        data = read_unchanged(file)
        # A JPEG that is decoded smaller looks more like other JPEGs of its form than like its own original.
        decoded = decode(data, 2 * math.isqrt(SEARCHED_PIXELS), digests=True)

        def pixels(most: float) -> Image.Image:
            size = scaled_to(decoded.size, most)
            return (decoded if min(size) <= min(decoded.stored.size) else decode(data, min(size))).resized(size)

        return Landmarks.of(pixels, decoded.size, decoded.pixels, decoded.later_frames).to_bytes()
    except UnreadableImageError as error:
        return str(error)


class Copies:
    """Compares the pairs that the search proposes, as they are needed. Pictures go by their positions."""

    def __init__(self, pictures: Sequence[Picture], cache: Cache) -> None:
        self._pictures, self._cache = pictures, cache
        self._candidates = find_candidates([picture.landmarks for picture in pictures])
        self._pixels = lru_cache(maxsize=24)(self._load)
        self._patience: dict[int, int] = {}
        self._explored: set[int] = set()
        self._related: dict[int, dict[int, Relation]] = defaultdict(dict)
        self._same, self._shared = (DisjointSet(range(len(pictures))) for _ in range(2))
        firsts: dict[bytes, int] = {}
        for position, picture in enumerate(pictures):  # The search could lose these in a crowd.
            first = firsts.setdefault(picture.landmarks.pixels, position)
            if first != position and picture.landmarks.pixels != NO_DIGEST:
                self._note(first, position, self._relation(first, position))

    def likeliest_links(self) -> list[tuple[int, int]]:
        """Pairs that plainly share content, for about one comparison a picture. Where a miss costs little."""
        with progress("Comparing look-alikes", len(self._pictures), "images") as advance:
            for picture in range(len(self._pictures)):
                for _, other in self._proposed(picture):
                    if not self._shared.connected(picture, other):
                        self._note(picture, other, self._relation(picture, other))
                    if not self._shared.connected(picture, other):
                        break
                advance(1)
        return [(position, self._shared[position]) for position in range(len(self._pictures))]

    def _proposed(self, picture: int) -> list[tuple[int, int]]:
        """The search's candidates with their places, the best first."""
        row = slice(*self._candidates.indptr[picture : picture + 2])
        return sorted(zip(self._candidates.data[row].tolist(), self._candidates.indices[row].tolist(), strict=True))

    def links(self, starts: Iterable[int]) -> Iterator[tuple[int, int]]:
        """Pairs with shared content, enough to join every picture that a chain of such pairs reaches from these."""
        starts, reached = list(starts), set[int]()
        self._patience = dict.fromkeys(starts, _FEWEST_REJECTIONS + _SPARE_REJECTIONS // max(1, len(starts)))
        with progress("Comparing images", len(starts), "images") as advance:
            for start in starts:
                waiting = [] if start in reached else [start]
                reached.add(start)
                while waiting:
                    own = waiting.pop()
                    for other, relation in list(self._explore(own).items()):
                        if self._is_link(own, other, relation):
                            yield own, other
                            waiting += {other} - reached
                            reached.add(other)
                advance(1)

    def same_pictures(self) -> list[list[int]]:
        """After `links` from all. The first of each is confirmed against every other, so that they cannot chain."""
        groups = []
        for members in map(sorted, self._same.subsets()):
            while members:
                first, *rest = members
                groups.append([first, *(one for one in rest if self._relation(first, one) == Relation.SAME_PICTURE)])
                members = sorted(set(rest) - set(groups[-1]))
        return groups

    def _is_link(self, first: int, second: int, relation: Relation) -> bool:
        if relation == Relation.WRITTEN_ON:
            return not (self._is_page(first) or self._is_page(second))
        if relation in (Relation.DRAWN_ON, Relation.PART):
            return not (self._is_template(first) or self._is_template(second))
        return relation >= Relation.SHARED_CONTENT

    def _is_page(self, picture: int) -> bool:
        """Among pages of one form, more writing is another page, and no caption."""
        return len(self._versions(picture, Relation.OTHER_PAGE, Relation.WRITTEN_ON)) >= _MANY_PAGES

    def _is_template(self, picture: int) -> bool:
        """A blank form, or a page without its entry, would join all the others. So would a fixed camera's frames."""
        if len(self._versions(picture, Relation.DRAWN_ON)) >= _MANY_FRAMES:
            return True
        versions = self._versions(picture, Relation.WRITTEN_ON, Relation.DRAWN_ON, Relation.PART)[:_VERSIONS_COMPARED]
        others = {
            one for pair in combinations(versions, 2) if self._relation(*pair) == Relation.OTHER_PAGE for one in pair
        }
        return len(others) >= _MANY_PAGES

    def _versions(self, picture: int, *relations: Relation) -> list[int]:
        """Those that are so related to it. Copies of one count once."""
        versions = [other for other, own in self._explore(picture).items() if own in relations]
        for version in versions[: 2 * _MANY_FRAMES] if len(versions) > 1 else ():
            self._explore(version)
        return sorted({self._shared[version]: version for version in versions}.values())

    def _explore(self, picture: int) -> Mapping[int, Relation]:
        if picture not in self._explored:
            self._explored.add(picture)
            rejections = 0
            for place, other in self._proposed(picture):
                if place > SURE_PLACES and rejections >= self._patience.get(picture, _FEWEST_REJECTIONS):
                    break
                if not self._is_known(picture, other):
                    found = self._relation(picture, other, only_in_place=self._shared.connected(picture, other))
                    rejections += _UNALIGNED < found < Relation.DRAWN_ON
                    self._note(picture, other, found)
        return self._related[picture]

    def _is_known(self, first: int, second: int) -> bool:
        """What holds for one file of a picture holds for the others. Only their best ones, the first, may tell more."""
        if self._same.connected(first, second):
            return True
        pairs = (first, second), (second, first)
        is_related = any(self._same.connected(known, other) for own, other in pairs for known in self._related[own])
        return is_related and any(one != min(self._same.subset(one)) for one in (first, second))

    def _note(self, first: int, second: int, found: int) -> None:
        if found > Relation.NONE:
            self._related[first][second] = self._related[second][first] = Relation(found)
        if found >= Relation.SHARED_CONTENT:
            self._shared.merge(first, second)
        if found == Relation.SAME_PICTURE:
            self._same.merge(first, second)

    def _relation(self, *positions: int, only_in_place: bool = False) -> int:
        """Or _UNALIGNED. Pictures that are joined already are worth comparing `only_in_place`, for a spare copy."""
        positions = tuple(sorted(positions, key=lambda position: self._pictures[position].sha256))
        first, second = pair = [self._pictures[position] for position in positions]
        are_sketches = [isinstance(one.source, Signature) for one in pair]
        key = f"pair/{first.sha256}/{second.sha256}/{are_sketches}"
        if (found := self._cache.get(key)) is not None:
            return int(found)
        warps = rough_warps(first.landmarks, second.landmarks)
        if only_in_place and all(in_place(warp) is None for warp, _ in warps):
            return _UNALIGNED
        one, other = map(
            Compared, (first.landmarks, second.landmarks), (partial(self._pixels, at) for at in positions), are_sketches
        )
        try:
            found = relate(one, other, warps)
        except UnreadableImageError:  # It has changed just now, and so cannot go out.
            return _UNALIGNED
        self._cache.put(key, found := int(found) if found or warps else _UNALIGNED)
        return found

    def _load(self, position: int, most_pixels: float) -> Image.Image:
        picture = self._pictures[position]
        if isinstance(picture.source, Signature):
            return picture.source.sketch()
        at_least = DECODED_PIXELS if most_pixels == math.inf else min(scaled_to(picture.landmarks.size, most_pixels))
        decoded = decode(read_unchanged(picture.source), at_least)
        return decoded.resized(scaled_to(decoded.size, min(most_pixels, math.prod(decoded.stored.size))))
