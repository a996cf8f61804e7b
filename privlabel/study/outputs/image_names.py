"""A released image's name says what it was made from, and under which covers.

For a redacted image it says so only to the study. A plain hash would find the original in any list of hashes, and
confirm a guess at what was covered.
"""

import hmac
import re
import secrets
from collections.abc import Callable, Iterable
from pathlib import PurePath
from typing import NamedTuple

from privlabel.study.database import Study
from privlabel.study.originals import MARK

_KEY = "key of redacted names"
_COVERED = re.compile(rf"([0-9a-f]{{{MARK}}})-([0-9a-f]+)-\d")


class WrittenImage(NamedTuple):
    mark: str
    """Of the content that it was made from."""
    covers: str
    """The digest of its covering; empty if it is not redacted."""


def make_key(study: Study) -> None:
    if study.fact(_KEY) is None:
        study.set_fact(_KEY, secrets.token_hex(32))


def keyed_hash(study: Study) -> Callable[[str], str]:
    key = bytes.fromhex(study.fact(_KEY) or "")
    return lambda text: hmac.digest(key, text.encode(), "sha256").hex()[:MARK]


def stems_of(study: Study, images: Iterable[WrittenImage]) -> list[str]:
    """A file's name is that, a hyphen and a number."""
    keyed = keyed_hash(study)
    return [f"{keyed(mark)}-{covers}" if covers else mark for mark, covers in images]


def written_images(study: Study, paths: Iterable[str | PurePath]) -> list[WrittenImage]:
    """The reverse, also for a file that was being written."""
    names = [PurePath(path).name.lstrip(".") for path in paths]
    matches, marks = list(map(_COVERED.match, names)), dict[str, str]()
    if any(matches):
        keyed, hashes = keyed_hash(study), study.db.execute("SELECT sha256 FROM contents")
        marks = {keyed(sha256[:MARK]): sha256[:MARK] for (sha256,) in hashes}
    return [
        WrittenImage(marks.get(match[1], match[1]), match[2]) if match else WrittenImage(name[:MARK], "")
        for name, match in zip(names, matches, strict=True)
    ]
