"""Which image a key in a user's table means."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Container, Iterable, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import chain, combinations
from urllib.parse import unquote

from privlabel.core.images.folder_names import same_split

IMAGE_SUFFIXES = frozenset(
    {".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".webp", ".tif", ".tiff", ".bmp", ".gif", ".heic", ".heif", ".avif"}
)  # fmt: skip
_MANY_NAMESAKES = 8


def clean_key(text: str) -> str:
    """One spelling for a path: composed characters, forward slashes, no leading './'."""
    key = unicodedata.normalize("NFC", text).replace("\\", "/")
    return re.sub(r"^(\./)+", "", key) if key.startswith("./") else key


def _name(key: str) -> str:
    return key.rpartition("/")[2]


def without_suffix(key: str) -> str:
    stem, dot, suffix = key.rpartition(".")
    return stem if stem and (dot + suffix).lower() in IMAGE_SUFFIXES else key


def has_image_suffix(key: str) -> bool:
    return without_suffix(key) != key


def _unescaped(key: str) -> str:
    """As an address has it, `my cat.jpg` is `my%20cat.jpg`."""
    return clean_key(unquote(key)) if "%" in key else key


def loosest_form(key: str) -> str:
    """Web pages turn spaces into no-break ones, and macOS puts a narrow one into a screenshot's name."""
    return _name(without_suffix(key)).casefold().replace("\xa0", " ").replace("\u202f", " ")


# From the strictest way to compare to the loosest.
_FORMS: tuple[Callable[[str], str], ...] = (
    lambda key: key,
    _name,
    without_suffix,
    lambda key: _name(without_suffix(key)),
    lambda key: _name(key).casefold(),
    loosest_form,
)
_FORMS_WITH_ESCAPES = (*_FORMS, lambda key: loosest_form(_unescaped(key)))


@dataclass(frozen=True)
class Matches:
    found: dict[str, int]
    """The position of each key's image."""
    ambiguous: list[str]
    """Keys that could mean several images, or that compete with another key for one."""


def match_keys(
    keys: Sequence[str], images: Sequence[str], without_file: Container[int] = (), locations: Sequence[str] = ()
) -> Matches:
    """Match one table's keys by relative path, else by unique file name, else by unique stem.

    A key that names a folder never matches an image in another. An image `without_file` is only another table's key,
    and must not differ in its suffix either. `locations` are the files' whole paths, which show the folders above.
    """
    lies_elsewhere = _folder_check(keys)

    def fits(key: str, position: int) -> bool:
        if position in without_file:
            return _could_be_one([key, images[position]])
        if "/" not in key:
            return True
        return _same_folder(key, images[position]) and not (locations and lies_elsewhere(key, locations[position]))

    # A list for each of a million names would cost more than all the rest, so only namesakes and rivals get one.
    first_claims: dict[int, tuple[int, str]] = {}
    contested: dict[int, list[tuple[int, str]]] = {}
    ambiguous = []
    waiting = list(keys) if len(images) else []
    has_escapes = any("%" in name for name in chain(waiting, images))
    for looseness, form in enumerate(_FORMS_WITH_ESCAPES if has_escapes else _FORMS):
        if not waiting:
            break
        last, shared = _index(list(map(form, images)))
        crowded = {name: _ByFolder(own, images) for name, own in shared.items() if len(own) > _MANY_NAMESAKES}
        unmatched = []
        for key, name in zip(waiting, map(form, waiting), strict=True):
            if (position := last.get(name)) is None:
                unmatched.append(key)
                continue
            if name in shared:
                namesakes = crowded[name].near(key) if name in crowded else shared[name]
                candidates = [one for one in namesakes if fits(key, one)]
                position, has_match = _choose(key, candidates, images), bool(candidates)
            else:
                has_match = fits(key, position)
            if not has_match:
                unmatched.append(key)
            elif position is None:
                ambiguous.append(key)
            elif position in first_claims:
                contested.setdefault(position, [first_claims[position]]).append((looseness, key))
            else:
                first_claims[position] = looseness, key
        waiting = unmatched

    found: dict[str, int] = {}
    for position, (_, first) in first_claims.items():
        if (claimants := contested.get(position)) is None:
            found[first] = position
            continue
        rivals = [key for _, key in claimants]
        if not _could_be_one(rivals):
            # train/1.jpg and test/1.jpg are two images, even if only one of them is here.
            rivals = [key for looseness, key in claimants if looseness == claimants[0][0]]
        if not _could_be_one(rivals):
            rivals = [key for key in rivals if _could_be_one([key, images[position]])]
        if _could_be_one(rivals):
            found |= dict.fromkeys(rivals, position)
        else:
            ambiguous += rivals
    return Matches(found, ambiguous)


def _index(names: list[str]) -> tuple[dict[str, int], dict[str, list[int]]]:
    """The last position of each name, and all positions of those that repeat."""
    last = dict(zip(names, range(len(names)), strict=True))
    shared: dict[str, list[int]] = {}
    for position, name in enumerate(names) if len(last) < len(names) else ():
        if last[name] != position or name in shared:
            shared.setdefault(name, []).append(position)
    return last, shared


class _ByFolder:
    """Where every folder has a `view1.jpg`, comparing each key with each namesake would take hours."""

    def __init__(self, positions: list[int], images: Sequence[str]) -> None:
        self._ending_in: dict[str, list[int]] = defaultdict(list)
        self._exactly_in: dict[str, list[int]] = defaultdict(list)
        for position in positions:
            endings = _folder_endings(images[position])
            self._exactly_in[endings[0]].append(position)
            for ending in endings:
                self._ending_in[ending].append(position)

    def near(self, key: str) -> list[int]:
        """Those for which `_same_folder` holds."""
        whole, *shorter = _folder_endings(key)
        return self._ending_in.get(whole, []) + [one for end in shorter for one in self._exactly_in.get(end, [])]


def _folder_endings(path: str) -> list[str]:
    """'a/b', 'b' and '' for `a/b/1.jpg`."""
    folders = _unescaped(path).casefold().split("/")[:-1]
    return ["/".join(folders[start:]) for start in range(len(folders) + 1)]


def _choose(key: str, candidates: list[int], images: Sequence[str]) -> int | None:
    """The only candidate, or the only one in the folder that the key names."""
    if len(candidates) > 1:
        candidates = [position for position in candidates if _could_be_one([key, images[position]])]
    if len(candidates) > 1 and all(f"/{key}".endswith(f"/{images[position]}") for position in candidates):
        return max(candidates, key=lambda position: len(images[position]))
    return candidates[0] if len(candidates) == 1 else None


def _folder_check(keys: Sequence[str]) -> Callable[[str, str], bool]:
    """Whether a key's folder is another than a file's, above the folder that was imported.

    There names can differ because the images were copied or moved. It is another folder if the two are named for
    different splits, or if the table knows the file's folder as well.
    """
    named = {part for folder in {key.rpartition("/")[0] for key in keys} for part in folder.casefold().split("/")}

    @cache
    def differ(first: str, second: str) -> bool:
        ours, theirs = first.split("/"), second.split("/")
        pairs = zip(reversed(ours), reversed(theirs), strict=False)
        one, other = next((pair for pair in pairs if pair[0] != pair[1]), ("", ""))
        if one and other and other in named and other not in ours:
            return True
        return len({same_split(one), same_split(other)} - {None}) == 2

    return lambda key, location: differ(key.rpartition("/")[0].casefold(), location.rpartition("/")[0].casefold())


def _same_folder(key: str, image: str) -> bool:
    """Whether one's folders are the last of the other's."""
    first, second = (f"/{_unescaped(path)}".rpartition("/")[0].casefold() for path in (key, image))
    return first.endswith(second) or second.endswith(first)


def _could_be_one(keys: Sequence[str]) -> bool:
    """Whether the keys differ only by leaving out leading folders or the suffix."""
    for first, second in combinations(keys, 2):
        if first == without_suffix(first) or second == without_suffix(second):
            first, second = without_suffix(first), without_suffix(second)
        if not (f"/{first}".endswith(f"/{second}") or f"/{second}".endswith(f"/{first}")):
            return False
    return True


def converted_id_hint(keys: Iterable[str], images: Iterable[str]) -> str:
    """What to say if one of these unmatched keys is an image's id that was taken for a number or a date."""
    by_value = {value: image for image in images for value in _values(_name(without_suffix(image)))}
    for key in keys:
        if image := next(filter(None, map(by_value.get, _values(key))), None):
            return (
                f" A spreadsheet or pandas may have taken the id of {image!r} for a number or a date, and written "
                f"{key!r}. Keep that column as text."
            )
    return ""


def _values(text: str) -> list[object]:
    """What is left of a number, exactly and as a narrow column shows it, or of a date in any order."""
    if date := re.fullmatch(r"(\d{1,4})[-/.](\d\d?)[-/.](\d{1,4})", text):
        return [tuple(sorted(int(part) % 100 for part in date.groups()))]
    if not re.fullmatch(r"\d{1,30}([.,]\d+)?([eE][-+]?\d\d?)?", text):
        return []
    number = float(text.replace(",", "."))
    return [number, float(f"{number:.5e}"), float(f"{number:.2e}")] if number >= 1e11 else [number]
