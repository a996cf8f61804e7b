"""The page's server."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any, Protocol

import numpy as np
from flask import Flask, Response, abort, render_template, request
from werkzeug.exceptions import HTTPException

from privlabel.core.boxes import SIDES, Box
from privlabel.core.errors import PrivlabelError, require_choice
from privlabel.core.ratings.arrays import ABSENT, PRESENT, ImageFile, is_decided
from privlabel.core.wording import count
from privlabel.pictures.file_bytes import UnreadableImageError, file_stamp
from privlabel.pictures.outlining import Outline
from privlabel.study.database import Study
from privlabel.study.drawn_boxes import draw_box, remove_box
from privlabel.study.gate import Gate
from privlabel.study.history import Action, Deed, acting, load_action, load_history, remove_action
from privlabel.study.holds import Hold
from privlabel.study.opening import open_study
from privlabel.study.outputs.reports import take_out_sensitive
from privlabel.study.stored_covers import Covering
from privlabel.study.stored_files import StoredFile
from privlabel.study.withheld import accept_findings, set_withheld
from privlabel.viewer.filters import GROUP, LEAST_CERTAIN, arrange
from privlabel.viewer.gallery import REVIEW_STATES, Gallery
from privlabel.viewer.guard import guard
from privlabel.viewer.search import TextSearch, like_image
from privlabel.viewer.sentences import in_words

_TILE, _FULL = (360, 80), (16_000, 92)
"""The longest side, and the JPEG's quality."""
_KEPT_TILES, _LISTED_EDITS = 2000, 50
_LONGEST_REQUEST = 32 << 20
_RELEASED, _OUTLINED = "released", "outlined"
"""The looks of a redacted photo."""
Json = dict[str, Any]


class AfterHolding(Protocol):
    def __call__(self, *, may_be_sensitive: bool = False) -> None:
        """Takes images out of what the study has written, after an edit that may hold them."""


@dataclass
class Viewer:
    """Each public method answers one address."""

    folder: Path
    gallery: Gallery
    search: TextSearch
    load: Callable[[], Gallery]
    after_holding: AfterHolding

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
            least_certain=LEAST_CERTAIN,
            study={
                "edition": gallery.edition,
                "attributes": [item.name for item in gallery.ratings.taxonomy],
                "hasClasses": bool(gallery.classes),
                "images": int(gallery.usable.sum()),
                "redactedFor": (gallery.redacted and gallery.redacted.choices()) or None,
                "start": {"sort": LEAST_CERTAIN, "look": _RELEASED} if is_for_redacting else {},
            },
        )

    def view(self) -> Json:
        gallery, likeness, narrow = self._followed(), None, not request.args.get("all")
        if like := request.args.get("like"):
            likeness = like_image(gallery, like, narrow=narrow)
        elif text := request.args.get("text", "").strip():
            likeness = self.search.like_text(gallery, text, narrow=narrow)
        images, attributes = arrange(gallery, request.args, likeness)
        return {"images": images.tolist(), "attributes": attributes.tolist()}

    def overview(self) -> Json:
        gallery = self._followed()
        return {"found": gallery.counts(), "withheld": np.flatnonzero(gallery.withheld & gallery.usable).tolist()}

    def tiles(self) -> list[Json]:
        gallery = self._followed()
        return [gallery.tile(*cell) for cell in _cells(gallery)]

    def find(self) -> Json:
        """The address names the open image, as positions change when images are added."""
        names, name = self._current().ratings.images, request.args.get("open", "")
        return {"image": names.index(name) if name in names else None}

    def details(self) -> Json:
        gallery = self._followed()
        return gallery.details(*_cells(gallery)[0])

    def photo(self, image: int) -> Response:
        gallery = self._current()
        with open_study(self.folder) as study:
            gallery.follow_holds(study)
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
                is_judged = request.args.get("reveal") == Hold.WITHHELD
                data = gate.to_judge(file, *_FULL) if is_judged else gate.jpeg(file, *_FULL, waived)
                return Response(_checked(data, gate, file, digest), mimetype="image/jpeg")
            tile = _tile.__wrapped__ if waived else _tile  # What was shown on request is not kept.
            state = gate.hold(file.sha256, waived), file_stamp(file.path)
            return Response(tile(gate, file, digest, waived, outlines, state), mimetype="image/jpeg")
        except UnreadableImageError as error:
            abort(404, f"Cannot show it: {error}.")

    def label(self) -> Json:
        gallery, is_present = self._followed(), _given("present", bool)
        cells = _cells(gallery)
        with self._acting(gallery, Deed.PRESENT if is_present else Deed.ABSENT) as (study, action, answer):
            gallery.set_labels(study, cells, PRESENT if is_present else ABSENT, action)
        sensitive = gallery.ratings.taxonomy.sensitive() if is_present else []
        if files := [gallery.ratings.files[image] for image, attribute in cells if attribute in sensitive]:
            with open_study(self.folder) as study:
                take_out_sensitive(study, [file.sha256 for file in files if file])
            self.after_holding(may_be_sensitive=True)
        elif is_present and gallery.redacted:
            self.after_holding()  # A written copy may show it.
        return answer

    def no_class(self) -> Json:
        gallery = self._followed()
        with self._acting(gallery, Deed.NO_CLASS) as (study, action, answer):
            gallery.set_no_class(study, _cells(gallery), action)
        return answer

    def withhold(self) -> Json:
        gallery, withheld = self._followed(), _given("withheld", bool)
        files = {image: file for image, _ in _cells(gallery) if (file := gallery.catalog.files[image])}
        with self._acting(gallery, Deed.WITHHELD if withheld else Deed.LET_IN) as (study, action, answer):
            set_withheld(study, [file.content for file in files.values()], lifted=not withheld, action=action)
            if not withheld:
                accept_findings(study, {file.picture: gallery.findings(image) for image, file in files.items()})
        self.after_holding()
        return answer

    def draw_cover(self) -> Json:
        gallery, box = self._followed(), _box()
        file, _ = _being_corrected(gallery)
        assert gallery.redacted is not None
        require_choice("attribute", attribute := _given("attribute", str), gallery.redacted.attributes)
        with self._acting(gallery, Deed.COVERED) as (study, action, answer):
            draw_box(study, file, attribute, box, action)
        self.after_holding()
        return answer

    def remove_cover(self) -> Json:
        gallery, box = self._followed(), _given("box", list)
        file, covering = _being_corrected(gallery)
        if not (cover := next((one for one in covering.boxes if list(one) == box), None)):
            abort(404, "The photo has no such cover.")
        with self._acting(gallery, Deed.UNCOVERED) as (study, action, answer):
            remove_box(study, file, cover, action)
        self.after_holding()
        return answer

    def history(self) -> Json:
        gallery, most = self._current(), 1 if "latest" in request.args else _LISTED_EDITS
        with open_study(self.folder) as study, study.reading():
            actions = load_history(study, most + 1, request.args.get("before", type=int))
        return {"edits": [_entry(gallery, action) for action in actions[:most]], "has_more": len(actions) > most}

    def undo(self) -> Json:
        gallery = self._current()
        with open_study(self.folder) as study, study.writing():
            action = load_action(study, _given("action", int))
            kept = remove_action(study, action.number)
        self.after_holding(may_be_sensitive=action.deed in (Deed.PRESENT, Deed.ABSENT, Deed.NO_CLASS))
        later = f" A later decision stands for {count(kept, 'image')}." if kept else ""
        return {"text": f"Undone: {_entry(gallery, action)['text']}.{later}"}

    def reload(self) -> Json:
        """Where it can, the page goes on as it is, so that no edit is refused for coming a moment late."""
        if (gallery := self.load()).can_replace(self.gallery):
            gallery.edition = self.gallery.edition
        self.gallery = gallery
        return {}

    def _current(self) -> Gallery:
        gallery = self.gallery
        if request.args.get("edition") != gallery.edition:
            abort(409, "The study's images or attributes have changed, so that was not done. Reload this page.")
        return gallery

    def _followed(self) -> Gallery:
        gallery = self._current()
        with open_study(self.folder) as study:
            gallery.follow(study)
        return gallery

    @contextmanager
    def _acting(self, gallery: Gallery, deed: Deed) -> Iterator[tuple[Study, int, Json]]:
        """The block stores an action. After it, the dictionary has the answer for the page."""
        answer: Json = {}
        with open_study(self.folder) as study, acting(study, deed) as action:
            yield study, action, answer
            answer |= _entry(gallery, load_action(study, action))


def make_app(viewer: Viewer, token: str) -> Flask:
    app = Flask(__name__, template_folder="static")
    app.config["MAX_CONTENT_LENGTH"] = _LONGEST_REQUEST
    guard(app, token)
    app.get("/")(viewer.page)
    for reader in (viewer.view, viewer.overview, viewer.find, viewer.history):
        app.get(f"/{reader.__name__}")(reader)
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
    app.register_error_handler(PrivlabelError, lambda error: _refusal(str(error), 400))
    app.register_error_handler(HTTPException, lambda error: _refusal(error.description, error.code))
    return app


def _refusal(text: str, status: int) -> tuple[Json | str, int]:
    """A person who has opened an address gets a page, and a script gets JSON."""
    is_for_person = "text/html" in request.accept_mimetypes.values()
    return render_template("refusal.html", text=text) if is_for_person else {"error": text}, status


def _entry(gallery: Gallery, action: Action) -> Json:
    text = in_words(action, gallery.catalog, gallery.ratings.taxonomy)
    return {"action": action.number, "text": text, "created": action.created}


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
    return _checked(gate.jpeg(file, *_TILE, waived, outlines), gate, file, digest)


def _checked(data: bytes, gate: Gate, file: ImageFile, digest: str | None) -> bytes:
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


def _being_corrected(gallery: Gallery) -> tuple[StoredFile, Covering]:
    """The request's photo, if the page can show it and has its covers as they are."""
    if not gallery.redacted:
        abort(400, "The study has no redaction. Run privlabel redact first.")
    file = gallery.catalog.files[image := _known(gallery, _given("image", int))]
    assert file is not None
    assert file.image is not None
    if gallery.withheld[image]:
        abort(409, "This photo is withheld. Let it back in to correct its covers.")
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
