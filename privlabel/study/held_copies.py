"""Which of a study's contents share content with a held one. What was found is stored, as files come and go."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from typing import TYPE_CHECKING

from privlabel.core.messages import log
from privlabel.core.wording import some
from privlabel.study.database import Study
from privlabel.study.holds import Hold
from privlabel.study.revisions import note_stored, revision, stored_at
from privlabel.study.stored_files import StoredFile, load_files, load_signature
from privlabel.study.withheld import withheld_contents, withheld_originals, withhold_copies

if TYPE_CHECKING:
    from privlabel.pictures.landmarks import Landmarks


def with_copies(study: Study, contents: Collection[int]) -> dict[int, int]:
    """These, and all that a chain of known copies joins to one of them; each with that one."""
    links = defaultdict(list)
    for first, second in study.db.execute("SELECT content, other FROM copies"):
        links[first].append(second)
        links[second].append(first)
    origins = {content: content for content in contents}
    waiting = list(origins)
    while waiting:
        known = waiting.pop()
        waiting += (new := [other for other in links[known] if other not in origins])
        origins |= dict.fromkeys(new, origins[known])
    return origins


def withhold_new_copies(study: Study) -> bool:
    """Returns whether there were any. It is quick unless images were withheld or added since the last time."""
    added: set[int] = set()
    while (at := revision(study, "pictures")) > stored_at(study, Hold.WITHHELD):
        if not (originals := withheld_originals(study)):
            break
        is_complete = search_for_copies(study, originals)
        with study.writing():
            if revision(study, "pictures") == at:  # Otherwise another process has just changed something.
                before = withheld_contents(study)
                withhold_copies(study, {copy: originals[own] for copy, own in with_copies(study, originals).items()})
                added = withheld_contents(study).keys() - before.keys()
                if is_complete:
                    note_stored(study, Hold.WITHHELD, revision(study, "pictures"))
                break
    if added and (names := [file.name for file in load_files(study) if file.content in added]):
        log.info("Also withholding these copies: %s.", some(names))
    return bool(added)


def search_for_copies(study: Study, contents: Collection[int], among: Collection[int] | None = None) -> bool:
    """Compare these, and their copies, with every image that they have not met yet. Returns whether all were at hand.

    Searches are numbered. A content knows the first in which it took part, and the last that was for its own sake.
    One that is only `among` some contents gets no number, but what it finds is kept as well.
    """
    if not contents:
        return True
    usable = [file for file in load_files(study) if file.is_usable]
    taking_part = (file for file in usable if among is None or file.content in among)
    files = {file.content: file for file in taking_part if file.location.exists()}
    rows = study.db.execute("SELECT content, joined, searched FROM searches WHERE joined").fetchall()
    joined, searched = ({row[0]: row[column] for row in rows} for column in (1, 2))
    number = max(joined.values(), default=0) + bool(files.keys() - joined.keys())
    sought = with_copies(study, contents) if among is None else contents
    if starts := {content for content in sought if searched.get(content, 0) < number}:
        links, readable = _compare(study, files, starts)

        def is_settled(first: int, second: int) -> bool:
            """By the pixels of both, which a sketch must not overrule."""
            return first not in readable and searched.get(first, 0) >= joined.get(second, number + 1)

        new = [pair for pair in links if not (is_settled(*pair) or is_settled(*pair[::-1]))]
        _save_search(study, new, readable, starts, number if among is None else 0)
    return all(file.content in files or file.content in joined for file in usable)


def _save_search(
    study: Study, links: Iterable[tuple[int, int]], readable: Mapping[int, "Landmarks"], starts: set[int], number: int
) -> None:
    with study.writing():
        study.db.executemany("INSERT OR IGNORE INTO copies VALUES (?, ?)", map(sorted, links))
        study.db.executemany(
            """INSERT INTO searches VALUES (?, ?, 0, NULL)
               ON CONFLICT (content) DO UPDATE SET joined = excluded.joined WHERE NOT joined""",
            [(content, number) for content in {*readable, *starts}],
        )
        study.db.executemany(
            "UPDATE searches SET searched = max(searched, ?), landmarks = coalesce(?, landmarks) WHERE content = ?",
            [
                (number, readable[content].to_bytes() if content in readable else None, content)
                for content in with_copies(study, starts)
            ],
        )


def _compare(
    study: Study, files: Mapping[int, StoredFile], starts: set[int]
) -> tuple[set[tuple[int, int]], dict[int, "Landmarks"]]:
    """The links that lead from the starts, and the landmarks of the files that could be read."""
    # These take a second to import, and most commands have nothing to search for.
    from privlabel.pictures.cache import open_cache
    from privlabel.pictures.copies import Copies, Picture, landmarks_of_sketch, read_landmarks
    from privlabel.pictures.landmarks import Landmarks

    with open_cache() as cache:
        images = {content: file.image for content, file in files.items() if file.image}
        landmarks, _ = read_landmarks(list(images.values()), cache)
        readable = {content: one for content, one in images.items() if one.sha256 in landmarks}
        pictures = {content: Picture(one.sha256, landmarks[one.sha256], one) for content, one in readable.items()}
        for content in starts - pictures.keys():  # People delete what they withhold.
            if signature := load_signature(study, content):
                query = "SELECT sha256, landmarks FROM contents LEFT JOIN searches ON content = id WHERE id = ?"
                sha256, kept = study.db.execute(query, (content,)).fetchone()
                own = Landmarks.from_bytes(kept) if kept else landmarks_of_sketch(signature)
                pictures[content] = Picture(sha256, own, signature)
        contents = list(pictures)
        positions = [position for position, content in enumerate(contents) if content in starts]
        found = Copies(list(pictures.values()), cache).links(positions)
        links = {(contents[first], contents[second]) for first, second in found}
    return links, {content: pictures[content].landmarks for content in readable}
