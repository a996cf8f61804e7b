"""Looking at a covered photo again, more closely than an audit does, for whatever can still be found."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from PIL import Image
from scipy.special import expit

from privlabel.core.boxes import Box, Floats, Origin, areas, shared_area
from privlabel.core.taxonomy.attributes import FACES, Taxonomy
from privlabel.curation.redaction.finds import Find, covers_of
from privlabel.evaluation.raters.looking import THOROUGH, find_things
from privlabel.evaluation.raters.ocr_rater import locate_details, with_neighbours
from privlabel.evaluation.raters.small_print import FAINT, detail_of
from privlabel.evaluation.results import SEEN, WORTH_SHOWING
from privlabel.evaluation.scoring.box_evidence import score_logits
from privlabel.evaluation.scoring.levels import by_boxes
from privlabel.evaluation.scoring.phrases import CUES, phrases_in, phrases_of
from privlabel.models.ocr import TextReader
from privlabel.models.protocol import NOT_FINITE, Detector
from privlabel.pictures.covering import painted
from privlabel.pictures.file_bytes import UnreadableImageError

_MOST_ROUNDS = 3
_HIDDEN, _TOUCHING = 0.6, 0.1
"""A find with so much of it under a cover is that cover, where a face would be, or if large the head around it."""
_LIKELY_PERSON, _LARGEST_HEAD = 0.05, 0.012
"""The detector's own score, and a share of the picture's area."""
_AROUND_TEXT, _MOST_WINDOWS = 6, 4
"""The first is in heights of the line."""


@dataclass
class SecondLook:
    taxonomy: Taxonomy
    """Of the attributes to cover."""
    detector: Detector | None
    """The default one, whose scores `levels.csv` calibrates."""

    def more(self, image: Image.Image, known: Sequence[Find]) -> list[Find]:
        """It paints on the image. Another round follows while one has found something for sure."""
        finds, latest = list(known), list(known)
        for _ in range(_MOST_ROUNDS):
            boxes = np.array([cover.box for cover in covers_of(finds, image.size)]).reshape(-1, 4)
            painted(image, [Box(*box) for box in boxes])
            found = [*self._detected(image, boxes), *self._read(image, latest)]
            latest = [find for find in found if find.is_covered and not _is_hidden(find, boxes)]
            finds += latest
            if not any(find.score > SEEN for find in latest):
                break
        return finds[len(known) :]

    def _detected(self, image: Image.Image, covered: Floats) -> list[Find]:
        things = {at: phrases for at, one in enumerate(self.taxonomy) if (phrases := phrases_of(one))}
        if not (self.detector and things):
            return []
        [found] = find_things(self.detector, [image], [*things.values(), phrases_in(CUES["person"])], THOROUGH)
        if found is None:
            raise UnreadableImageError(NOT_FINITE)
        finds = []
        for position, own in zip(things, found, strict=False):
            logits = score_logits(np.array([score for score, _ in own]))
            scores = expit(by_boxes(logits, self.taxonomy, slice(position, position + 1)))
            name = self.taxonomy[position].id
            finds += [
                Find(name, Origin.DETECTOR, score, box) for score, (_, box) in zip(scores.tolist(), own, strict=True)
            ]
        if face := next((name for name in FACES[::-1] if name in self.taxonomy.ids), None):
            faces = np.vstack([covered, *(find.box for find in finds if find.attribute in FACES and find.is_covered)])
            heads = _distant_heads(found[-1], faces, image.size)
            finds += [Find(face, Origin.DETECTOR, WORTH_SHOWING, head) for head in heads]
        return finds

    def _read(self, image: Image.Image, latest: Sequence[Find]) -> Iterator[Find]:
        """Around the text that was just covered. Elsewhere the pixels are those that OCR has read."""
        details = {one.id: detail for one in self.taxonomy if (detail := detail_of(one))}
        texts = {find.box: find for find in latest if find.source == Origin.OCR}
        for window, within in _windows(np.array(list(texts)).reshape(-1, 4) * (image.size * 2), image.size):
            part = image.crop(window)
            lines = self._reader.read(part)
            located = locate_details(lines, part.size, set(details.values()))
            found = [(name, *region) for name, detail in details.items() for region in located[detail]]
            # What is left of a number no longer looks like one, so the rest of its row goes too.
            rows = np.array([line.box for line in lines]).reshape(-1, 4) * (part.size * 2)
            for number, box in within.items():
                row = with_neighbours(np.vstack([box, rows]), 0, is_block=False) / (part.size * 2)
                found.append((list(texts.values())[number].attribute, FAINT, Box(*row)))
            for name, score, shares in found:
                pixels = np.tile(window[:2], 2) + np.multiply(shares, part.size * 2)
                yield Find(name, Origin.OCR, score, Box(*(pixels / (image.size * 2)).round(4).tolist()))

    @cached_property
    def _reader(self) -> TextReader:
        return TextReader()


def _is_hidden(find: Find, covered: Floats) -> bool:
    box = np.array(find.box)
    least = 0.99 if find.source == Origin.OCR else _TOUCHING if find.is_plain else _HIDDEN
    return bool(shared_area(box, covered).max(initial=0) >= least * areas(box))


def _distant_heads(people: Sequence[tuple[float, Box]], faces: Floats, size: tuple[int, int]) -> Iterator[Box]:
    """The detector finds a small person more readily than their face, and covering their top costs few pixels."""
    for score, person in people:
        width, height = (person.right - person.left) * size[0], (person.bottom - person.top) * size[1]
        # Of someone in a crowd, little but the head may show.
        top = np.array(person._replace(bottom=person.top + max(0.3 * height, min(width, 0.6 * height)) / size[1]))
        has_face = (shared_area(top, faces) > 0.5 * np.minimum(areas(faces), areas(top))).any()
        if score >= _LIKELY_PERSON and areas(top) < _LARGEST_HEAD and not has_face:
            yield Box(*top.round(4).tolist())


def _windows(boxes: Floats, size: tuple[int, int]) -> Iterator[tuple[tuple[int, int, int, int], Mapping[int, Floats]]]:
    """Pixels around these lines, each with its lines by number and in its own pixels. Many lines share one."""
    reach = _AROUND_TEXT * (boxes[:, 2:] - boxes[:, :2]).min(axis=1, keepdims=True) + 1
    around = (boxes + reach * [-1, -1, 1, 1]).clip(0, size * 2)
    numbers = list(range(len(boxes)))
    for group in [numbers] if len(boxes) > _MOST_WINDOWS else [[number] for number in numbers]:
        (left, top), (right, bottom) = around[group, :2].min(axis=0).astype(int), np.ceil(around[group, 2:].max(axis=0))
        window = int(left), int(top), int(right), int(bottom)
        yield window, {number: boxes[number] - np.tile(window[:2], 2) for number in group}
