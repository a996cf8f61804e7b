"""The page's server."""

import secrets
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import lru_cache, partial
from pathlib import Path
from typing import Any

import numpy as np
from flask import Flask, Response, abort, render_template, request
from werkzeug.exceptions import HTTPException

from privlabel.core.boxes import SIDES, Box
from privlabel.core.errors import PrivlabelError, require_choice
from privlabel.core.ratings.arrays import ABSENT, PRESENT, ImageFile, is_decided
from privlabel.pictures.file_bytes import UnreadableImageError, file_stamp
from privlabel.pictures.outlining import Outline
from privlabel.study.database import Study
from privlabel.study.drawn_boxes import draw_box, remove_box, undo_box_edits
from privlabel.study.edits import undo_edits
from privlabel.study.gate import Gate
from privlabel.study.holds import Hold
from privlabel.study.opening import open_study
from privlabel.study.stored_covers import Covering
from privlabel.study.stored_files import StoredFile
from privlabel.study.withheld import accept_findings, set_withheld, undoing
from privlabel.viewer.filters import GROUP, LEAST_CERTAIN, arrange
from privlabel.viewer.gallery import REVIEW_STATES, Gallery
from privlabel.viewer.guard import guard
from privlabel.viewer.search import TextSearch, like_image

_TILE_PIXELS, _FULL_PIXELS = 360, 16_000
_KEPT_TILES = 2000
_LONGEST_REQUEST = 32 << 20
_RELEASED, _OUTLINED = "released", "outlined"
"""The looks of a redacted photo."""
Json = dict[str, Any]


@dataclass
class Viewer:
    """Each public method answers one address."""

    folder: Path
    gallery: Gallery
    search: TextSearch
    load: Callable[[], Gallery]
    after_withholding: Callable[[], None]
    _undoing: dict[int, Callable[[Study], None]] = field(default_factory=dict)

    def page(self) -> str:
        gallery = self.gallery
        shown = np.asarray((~np.isnan(gallery.score) | is_decided(gallery.ratings.corrected)).any(axis=0))
        groups: dict[str, list[Any]] = {}
        for attribute, is_shown in zip(gallery.ratings.taxonomy, shown | ~shown.any(), strict=True):
            if is_shown:
                groups.setdefault(attribute.group, []).append(attribute)
        is_for_redacting = gallery.redacted and not is_decided(gallery.ratings.labels).any()
        return render_template(
            "page.html",
            title=self.folder.resolve().name,
            token=request.args["token"],
            groups=groups,
            group_prefix=GROUP,
            states=REVIEW_STATES,
            splits=gallery.splits,
            has_classes=bool(gallery.classes),
            least_certain=LEAST_CERTAIN,
            study={
                "edition": gallery.edition,
                "attributes": [item.name for item in gallery.ratings.taxonomy],
                "redactedFor": (gallery.redacted and gallery.redacted.choices()) or None,
                "start": {"sort": LEAST_CERTAIN, "look": _RELEASED} if is_for_redacting else {},
            },
        )

    def view(self) -> Json:
        gallery, likeness = self._current(), None
        self._reread(gallery)
        if like := request.args.get("like"):
            likeness = like_image(gallery, like)
        elif text := request.args.get("text", "").strip():
            likeness = self.search.like_text(gallery, text)
        images, attributes = arrange(gallery, request.args, likeness)
        return {"images": images.tolist(), "attributes": attributes.tolist(), "of": int(gallery.usable.sum())}

    def tiles(self) -> list[Json]:
        gallery = self._current()
        self._reread(gallery)
        return [gallery.tile(*cell) for cell in _cells(gallery)]

    def find(self) -> Json:
        """The address names the open image, as positions change when images are added."""
        names, name = self._current().ratings.images, request.args.get("open", "")
        return {"image": names.index(name) if name in names else None}

    def details(self) -> Json:
        gallery = self._current()
        self._reread(gallery)
        return gallery.details(*_cells(gallery)[0])

    def photo(self, image: int) -> Response:
        gallery = self._current()
        with open_study(self.folder) as study:
            gallery.reread_withheld(study)
        file = gallery.ratings.files[_known(gallery, image)]
        assert file is not None
        waived = (Hold.SENSITIVE,) if "reveal" in request.args else ()
        gate, outlines, digest = gallery.gate, _outlines(gallery, image), None
        if gallery.redacted and (look := request.args.get("look")):
            require_choice("look", look, (_RELEASED, _OUTLINED))
            covering = _as_on_the_page(gallery.redacted.gate, file, request.args.get("digest"))
            if look == _RELEASED:
                gate, outlines, digest = gallery.redacted.gate, (), covering.digest
            else:
                outlines = tuple(Outline(cover.box, cover.is_drawn) for cover in covering.covers)
        try:
            if "full" in request.args:
                return Response(_jpeg(gate, file, digest, _FULL_PIXELS, 92, waived), mimetype="image/jpeg")
            state = gate.hold(file.sha256, waived), file_stamp(file.path)
            return Response(_tile(gate, file, digest, waived, outlines, state), mimetype="image/jpeg")
        except UnreadableImageError as error:
            abort(404, f"Cannot show it: {error}.")

    def label(self) -> Json:
        gallery, action = self._current(), _new_action()
        label = PRESENT if _given("present", bool) else ABSENT
        with open_study(self.folder) as study:
            gallery.set_labels(study, _cells(gallery), label, action)
        self._undoing[action] = partial(undo_edits, action=action)
        return {"action": action}

    def no_class(self) -> Json:
        gallery, action = self._current(), _new_action()
        with open_study(self.folder) as study:
            gallery.set_no_class(study, _cells(gallery), action)
        self._undoing[action] = partial(undo_edits, action=action)
        return {"action": action}

    def withhold(self) -> Json:
        gallery, action = self._current(), _new_action()
        withheld = _given("withheld", bool)
        files = {image: file for image, _ in _cells(gallery) if (file := gallery.catalog.files[image])}
        self._reread(gallery)
        with open_study(self.folder) as study, study.writing():
            self._undoing[action] = undoing(study, [file.picture for file in files.values()])
            set_withheld(study, [file.content for file in files.values()], lifted=not withheld)
            if not withheld:
                accept_findings(study, {file.picture: gallery.findings(image) for image, file in files.items()})
        self.after_withholding()
        return {"action": action}

    def draw_cover(self) -> Json:
        gallery, action, box = self._current(), _new_action(), _box()
        with open_study(self.folder) as study:
            file, _ = _being_corrected(gallery, study)
            assert gallery.redacted is not None
            require_choice("attribute", attribute := _given("attribute", str), gallery.redacted.attributes)
            draw_box(study, file, attribute, box, action)
        self.after_withholding()
        self._undoing[action] = partial(undo_box_edits, action=action)
        return {"action": action}

    def remove_cover(self) -> Json:
        gallery, action, box = self._current(), _new_action(), _given("box", list)
        with open_study(self.folder) as study:
            file, covering = _being_corrected(gallery, study)
            if not (cover := next((one for one in covering.boxes if list(one) == box), None)):
                abort(404, "The photo has no such cover.")
            remove_box(study, file, cover, action)
        self.after_withholding()
        self._undoing[action] = partial(undo_box_edits, action=action)
        return {"action": action}

    def undo(self) -> Json:
        gallery = self._current()
        with open_study(self.folder) as study:
            undo = self._undoing.pop(_given("action", int), None)
            if undo is None:
                abort(404, "That is undone already.")
            undo(study)
            gallery.reread_labels(study)
        self.after_withholding()
        return {}

    def reload(self) -> Json:
        self.gallery = self.load()
        return {}

    def _current(self) -> Gallery:
        gallery = self.gallery
        if request.args.get("edition") != gallery.edition:
            abort(409, "The study was read again in another tab. Reload this page.")
        return gallery

    def _reread(self, gallery: Gallery) -> None:
        """An annotator, or another command, may have withheld an image or changed its covers since."""
        with open_study(self.folder) as study:
            gallery.reread_withheld(study)
            gallery.reread_redaction(study)


def make_app(viewer: Viewer, token: str) -> Flask:
    app = Flask(__name__, template_folder="static")
    app.config["MAX_CONTENT_LENGTH"] = _LONGEST_REQUEST
    guard(app, token)
    app.get("/")(viewer.page)
    app.get("/view")(viewer.view)
    app.get("/find")(viewer.find)
    app.get("/photo/<int:image>")(viewer.photo)
    for method in (
        viewer.tiles,
        viewer.details,
        viewer.label,
        viewer.no_class,
        viewer.draw_cover,
        viewer.remove_cover,
        viewer.undo,
        viewer.withhold,
        viewer.reload,
    ):
        app.post(f"/{method.__name__}")(method)
    app.register_error_handler(PrivlabelError, lambda error: ({"error": str(error)}, 400))
    app.register_error_handler(HTTPException, lambda error: ({"error": error.description}, error.code))
    return app


@lru_cache(maxsize=_KEPT_TILES)
def _tile(
    gate: Gate,
    file: ImageFile,
    digest: str | None,
    waived: tuple[Hold, ...],
    outlines: tuple[Outline, ...],
    _state: object,
) -> bytes:
    """Kept only while its hold, its covers and its file are as they were."""
    return _jpeg(gate, file, digest, _TILE_PIXELS, 80, waived, outlines)


def _jpeg(gate: Gate, file: ImageFile, digest: str | None, *options: Any) -> bytes:
    data = gate.jpeg(file, *options)
    if gate.is_covered:
        _as_on_the_page(gate, file, digest)  # An edit may have come meanwhile.
    return data


def _as_on_the_page(gate: Gate, file: ImageFile, digest: str | None) -> Covering:
    """A photo's address names its covers, so that no cache has it with others."""
    if not (covering := gate.coverings.get(file.sha256)):
        abort(404, "This photo is not checked yet. Run privlabel redact again.")
    if covering.digest != digest:
        abort(409, "This photo's covers were changed elsewhere. Look at it again.")
    return covering


def _being_corrected(gallery: Gallery, study: Study) -> tuple[StoredFile, Covering]:
    """The request's photo, if the page can show it and has its covers as they are."""
    if not gallery.redacted:
        abort(400, "The study has no redaction. Run privlabel redact first.")
    gallery.reread_withheld(study)
    file = gallery.catalog.files[image := _known(gallery, _given("image", int))]
    assert file is not None
    assert file.image is not None
    if gallery.withheld[image]:
        abort(409, "This photo is withheld. Let it back in to see it.")
    return file, _as_on_the_page(gallery.redacted.gate, file.image, _given("digest", str))


def _box() -> Box:
    sides = _given("box", list)
    box = Box(*sides) if len(sides) == len(SIDES) and all(type(side) in (int, float) for side in sides) else None
    if not (box and 0 <= box.left < box.right <= 1 and 0 <= box.top < box.bottom <= 1):
        abort(400, "A box is its left, top, right and bottom, in that order, as shares from 0 to 1.")
    return box


def _outlines(gallery: Gallery, image: int) -> tuple[Outline, ...]:
    """Of the attribute that the tile is about."""
    attribute = request.args.get("attribute", -1, type=int)
    regions = gallery.regions_of(image, attribute) if 0 <= attribute < len(gallery.ratings.taxonomy) else []
    return tuple(Outline(region.box, region.is_own) for region in regions[:1])


def _new_action() -> int:
    """Unlike any that another viewer has stored, and small enough for JavaScript."""
    return secrets.randbits(50)


def _known(gallery: Gallery, image: int) -> int:
    if not (0 <= image < len(gallery.usable) and gallery.usable[image]):
        abort(404, "The study has no such image.")
    return image


def _given(name: str, kind: type) -> Any:
    body = request.get_json()
    if not (isinstance(body, dict) and type(body.get(name)) is kind):
        abort(400, f"The request lacks {name}.")
    return body[name]


def _cells(gallery: Gallery) -> list[tuple[int, int]]:
    cells = []
    for cell in _given("cells", list):
        match cell:
            case [int(image), int(attribute)] if 0 <= attribute < len(gallery.ratings.taxonomy):
                cells.append((_known(gallery, image), attribute))
            case _:
                abort(400, "A cell is an image's and an attribute's number.")
    return cells or abort(400, "The request names no image.")
