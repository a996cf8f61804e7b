"""Whose face each photo is cut around, and what the maintainer should look at."""

import re
import unicodedata
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from enum import Enum
from pathlib import Path

from PIL import Image

from privlabel.core.errors import PrivlabelError, did_you_mean
from privlabel.core.messages import progress
from privlabel.core.system.parallel import WORKERS, map_ahead
from privlabel.core.tables.cells import EMPTY_WORDS, plain_word, split_list
from privlabel.core.wording import count, quoted
from privlabel.curation.subjects.cropping import FRAME, crop, is_in_crop, numbered
from privlabel.curation.subjects.editions import Member
from privlabel.curation.subjects.frontal_faces import SEARCH_SIDE, Face, find_faces
from privlabel.curation.subjects.subject_table import Subject
from privlabel.pictures.copy_groups import Found
from privlabel.pictures.encoding import jpeg_bytes
from privlabel.pictures.file_bytes import UnreadableImageError
from privlabel.pictures.loader import load_image

_ANSWER = re.compile(r"left|right|largest|none|[1-9]\d?")
_THUMBNAIL = 256
ANSWERS = "left, right, largest, the face's number from the left, or none"


class Doubt(Enum):
    """Each is a warning about some photos."""

    NO_FACE = "No face was found in {}. The largest square is kept, with whoever else is in it."
    NONE_CHOSEN = "`face` says none for {}. The largest square is kept. Check that it shows the subject."
    UNSURE = "The face in {} is uncertain. If the crop shows something else, write none in the column `face`."
    MAYBE_TWO = "There may be a second face in {}. If the crop shows the wrong one, choose in the column `face`."
    COVERED = "Another face reaches into the crop of {}, and is blurred there. Check that it cannot be recognised."
    SMALL = "The face in {} has few pixels, and will look blurred. Use a larger photo, or lower --size."


@dataclass(frozen=True)
class Framed:
    member: Member
    picture: Found
    faces: Sequence[Face]
    """All that were found."""
    face: Face | None = None
    """The subject's."""
    is_answered: bool = False
    question: str = ""
    """What the table has yet to say."""

    @property
    def name(self) -> str:
        return _short_name(self.picture.file.path, self.member.subject)

    @property
    def others(self) -> list[Face]:
        return [one for one in self.faces if one != self.face]

    @property
    def recipe(self) -> str:
        """All that the crop depends on, but for the photo and the size."""
        return f"/{self.face}/{self.others}" if self.faces else ""

    def doubts(self, size: int) -> list[Doubt]:
        face = self.face
        holds = {
            Doubt.NO_FACE: not self.faces,
            Doubt.NONE_CHOSEN: self.faces and not face,
            Doubt.UNSURE: face and not face.is_sure,
            Doubt.MAYBE_TWO: self.others and not self.is_answered,
            Doubt.COVERED: face and any(is_in_crop(one, face) for one in self.others),
            Doubt.SMALL: (FRAME * face.side if face else 1) * min(self.picture.size) < size / 2,
        }
        return [doubt for doubt, is_so in holds.items() if is_so]

    def jpeg(self, size: int) -> bytes:
        needed = round(size / (FRAME * self.face.side)) if self.face else size
        return jpeg_bytes(crop(load_image(self.picture.file, needed), self.face, self.others, size), size, 90)

    def thumbnail(self, size: int) -> bytes:
        return self.jpeg(min(size, _THUMBNAIL))

    def overview(self) -> bytes:
        """The whole photo, with the numbers that the table can give."""
        return jpeg_bytes(numbered(_searched(self.picture), _choices(self.faces)), SEARCH_SIDE, 80)


def frame_photos(members: Sequence[Member]) -> list[Framed]:
    answers, mistakes = {}, []
    for member in members:
        try:
            answers[member.person.id] = _read_answers(member.subject)
        except ValueError as error:
            mistakes.append(f"{member.subject.place}: {error}")
    if mistakes:
        raise PrivlabelError("\n".join(mistakes))
    photos, framed = [(member, picture) for member in members for picture in member.pictures], []
    with progress("Finding faces", len(photos), "images") as advance:
        found = map_ahead(lambda photo: find_faces(_searched(photo[1])), photos, WORKERS)
        for (member, picture), faces in zip(photos, found, strict=True):
            answer = _answer_for(picture, faces, member.subject, answers[member.person.id])
            try:
                framed.append(Framed(member, picture, faces, choose_face(faces, answer, picture.size), bool(answer)))
            except ValueError as error:
                framed.append(Framed(member, picture, faces, question=str(error)))
            advance(1)
    return framed


def choose_face(faces: Sequence[Face], answer: str, size: tuple[int, int]) -> Face | None:
    """Raises ValueError where the answer does not settle it."""
    choices = _choices(faces)
    if answer == "none" or not choices:
        return None
    found = f"{count(len(choices), 'face')} {'was' if len(choices) == 1 else 'were'} found"
    if not answer:
        if sum(face.is_sure for face in choices) > 1:
            raise ValueError(found)
        return max(choices, key=lambda face: face.support)
    if answer == "largest":
        return max(choices, key=lambda face: face.side)
    if answer.isdecimal():
        if int(answer) > len(choices):
            raise ValueError(f"`face` says {answer}, but only {found}")
        return choices[int(answer) - 1]
    # The subject may be the one who was missed.
    if len(choices) == 1 and (choices[0].x * min(size) < size[0] / 2) != (answer == "left"):
        raise ValueError(f"`face` says {answer}, but the only face that was found is in the other half")
    return choices[0 if answer == "left" else -1]


def question_line(photo: Framed) -> str:
    subject, number = photo.member.subject, len(_choices(photo.faces))
    answers = {1: ["1", "none"], 2: ["left", "right"]}.get(number, ["1", str(number)])
    first, last = (f"`{photo.name}: {one}`" if len(subject.images) > 1 else f"`{one}`" for one in answers)
    fix = f"Write {first} {'to' if number > 2 else 'or'} {last}."
    return f"{subject.place}: {subject.name!r} in {photo.name}: {photo.question}. {fix}"


def _choices(faces: Sequence[Face]) -> list[Face]:
    """Beside two sure faces, a doubtful one would only shift their numbers."""
    sure = [face for face in faces if face.is_sure]
    return sure if len(sure) > 1 else list(faces)


def _searched(picture: Found) -> Image.Image:
    """Whatever --size is, so that the faces and their numbers do not change with it."""
    try:
        return load_image(picture.file, SEARCH_SIDE)
    except UnreadableImageError:
        raise PrivlabelError(f"{picture.file.path} changed during the build. Build again.") from None


def _answer_for(picture: Found, faces: Sequence[Face], subject: Subject, answers: Mapping[Path | None, str]) -> str:
    """In a row of several photos, one that names no photo is for those that would stop the build."""
    general = answers.get(None, "")
    applies = len(subject.images) == 1 or sum(face.is_sure for face in faces) > 1 or general == "none"
    return answers.get(picture.file.path, general if applies else "")


def _read_answers(subject: Subject) -> dict[Path | None, str]:
    """By photo, and under None for the rest."""
    answers: dict[Path | None, str] = {}
    for entry in split_list("" if plain_word(subject.face) in EMPTY_WORDS else subject.face, "|;\n"):
        name, _, word = (part.strip(" `") for part in entry.rpartition(":"))
        if not _ANSWER.fullmatch(answer := plain_word(word)):
            raise ValueError(f"`face` says {quoted(entry)}. Write {ANSWERS}. For one photo of several: `a.jpg: left`.")
        paths = {path for path in subject.images if _is_called(path, name)} if name else {None}
        if len(paths) != 1:
            names = [_short_name(path, subject) for path in subject.images]
            raise ValueError(
                f"`face` names {quoted(name)}, which is {'more than one' if paths else 'none'} of the row's photos."
                f"{did_you_mean(name, names) or ' Write its file name, with its folder if two have that name.'}"
            )
        if answers.setdefault(paths.pop(), answer) != answer:
            raise ValueError("`face` has two answers for one photo. Name each one's photo: `a.jpg: left | b.jpg: 2`.")
    return answers


def _is_called(path: Path, name: str) -> bool:
    def plain(text: str) -> str:
        return unicodedata.normalize("NFC", text).replace("\\", "/").casefold()

    ending = f"/{plain(name).removeprefix('./').lstrip('/')}"
    return any(f"/{plain(str(one))}".endswith(ending) for one in (path, path.with_suffix("")))


def _short_name(path: Path, subject: Subject) -> str:
    """With as many folders as tell it from the row's other photos."""
    endings = ("/".join(path.parts[-parts:]) for parts in range(1, len(path.parts)))
    others = set(subject.images) - {path}
    return next((name for name in endings if not any(_is_called(other, name) for other in others)), str(path))
