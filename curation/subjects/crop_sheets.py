"""The pages on which a maintainer looks through the crops. They are in the private folder, and in no dataset."""

from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import Any

import jinja2

from privlabel.core.display import data_address
from privlabel.core.errors import PrivlabelError
from privlabel.core.messages import log
from privlabel.core.system.files import cannot_write, discard_scratch, write_bytes, write_text
from privlabel.core.taxonomy.pii_types import TIERS
from privlabel.core.wording import count, some
from privlabel.curation.subjects.framing import ANSWERS, Doubt, Framed, question_line
from privlabel.curation.subjects.records import private_folder

SHEET, _QUESTIONS = "contact-sheet.html", "which-face.html"


def require_answers(table: Path, photos: Sequence[Framed]) -> None:
    """Stops with every photo in which it is not clear who the subject is."""
    page = private_folder(table) / _QUESTIONS
    if not (unclear := [photo for photo in photos if photo.question]):
        _delete(page)
        return
    unclear.sort(key=lambda photo: (len(photo.member.subject.place), photo.member.subject.place))
    figures = [_figure(photo, photo.overview(), [question_line(photo)]) for photo in unclear]
    advice = f"In a column 'face', write {ANSWERS} if the subject's face was not found. Put | between a row's answers."
    _write(page, "Which face is the subject's?", advice, {"Unclear photos": figures}, 480)
    problem = f"It is not clear who the subject is in {count(len(unclear), 'photo')}, so nothing was built."
    raise PrivlabelError(
        "\n".join([problem, *map(question_line, unclear), advice, f"The faces are numbered in {page}"])
    )


def write_sheet(table: Path, photos: Sequence[Framed], size: int) -> Path:
    """Also warns of what it marks. It shows only crops, as a whole photo may show someone who later withdraws."""
    for doubt in Doubt:
        if names := [f"{one.name} ({one.member.subject.name})" for one in photos if doubt in one.doubts(size)]:
            log.warning("%s", doubt.value.format(some(names, 3)))
    tiers: dict[str, list[dict[str, Any]]] = {f"Tier {tier}": [] for tier in TIERS}
    for photo in sorted(photos, key=lambda photo: (photo.member.subject.name, photo.name)):
        notes = [doubt.value.format("this photo") for doubt in photo.doubts(size)]
        tiers[f"Tier {photo.member.tier}"].append(_figure(photo, photo.thumbnail(size), notes))
    advice = (
        "Check that each crop shows its subject and nobody else, since privlabel can miss a face that is turned away "
        "or covered. A tier says how well known its subjects are."
    )
    _write(page := private_folder(table) / SHEET, "Contact sheet", advice, tiers, 192)
    return page


def clear_sheets(table: Path, withdrawn: Collection[str]) -> None:
    """The whole photos go, as anybody may be in them. The sheet has a line for each crop, and keeps the others."""
    folder = private_folder(table)
    _delete(folder / _QUESTIONS)
    try:
        discard_scratch(folder / SHEET)
        lines = (folder / SHEET).read_bytes().splitlines(keepends=True) if (folder / SHEET).exists() else []
    except OSError as error:
        raise cannot_write(folder / SHEET, error) from error
    marks = [f'data-subject="{one}"'.encode() for one in withdrawn]
    if (kept := [line for line in lines if not any(mark in line for mark in marks)]) != lines:
        write_bytes(folder / SHEET, b"".join(kept), private=True)


def _delete(page: Path) -> None:
    try:
        discard_scratch(page)
        page.unlink(missing_ok=True)
    except OSError as error:
        raise cannot_write(page, error) from error


def _figure(photo: Framed, jpeg: bytes, notes: Sequence[str]) -> dict[str, Any]:
    address = data_address("image/jpeg", jpeg)
    person, subject = photo.member.person, photo.member.subject
    return {"id": person.id, "name": subject.name, "photo": photo.name, "address": address, "notes": notes}


def _write(page: Path, title: str, advice: str, groups: Mapping[str, Sequence[Mapping[str, Any]]], width: int) -> None:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parents[1] / "templates"),
        autoescape=True,
        finalize=lambda value: " ".join(str(value).split()),  # A name with a line break must stay on its line.
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
    )
    text = environment.get_template("crops.html").render(title=title, advice=advice, groups=groups, width=width)
    write_text(page, text, private=True)
