"""A detector's regions as evidence: how sure it is of each cell, and what else the same place may be."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.special import logit

from privlabel.core.blockwise import blocks
from privlabel.core.boxes import SIDES, areas, overlap
from privlabel.core.ratings.arrays import PRESENT, Codes, Floats, Mask, Positions
from privlabel.core.taxonomy.attributes import Taxonomy
from privlabel.evaluation.scoring.phrases import CUES, detector_questions

_SAME_PLACE, _WORTH_A_CLAIM = 0.6, 0.03
_SMALLEST_SIDE = 0.04
"""Of the picture. A speck is no better a sign of a distant plate than a small box is."""
_MOST_OF_A_LOSS = 3.0
"""In log-odds: what a cell loses at most when all of its boxes go to other things."""


def score_logits(scores: "Floats | pd.Series[float]") -> Floats:
    return np.asarray(logit(np.clip(scores, 1e-6, 1 - 1e-6)))


@dataclass(frozen=True)
class Detection:
    """One detector's output. It is NaN where the detector has not looked."""

    best: Floats
    """(images, attributes): the logit of the likeliest box."""
    size: Floats
    """(images, attributes): the logarithm of that box's side, as a share of the picture's."""
    outdone: Floats
    """(images, attributes): what `best` loses where another attribute fits the same place better. At most 0."""
    crowd: Floats
    """(images, attributes): the logarithm of the boxes' squared scores, summed. Several back each other."""
    cues: Mapping[str, Floats]
    """(images,) for each of CUES: as `best`."""
    is_measured: bool
    """Whether it is the detector for which `levels.csv` was made."""

    def of_images(self, rows: slice) -> Self:
        best, size, outdone, crowd = (values[rows] for values in (self.best, self.size, self.outdone, self.crowd))
        cues = {name: values[rows] for name, values in self.cues.items()}
        return replace(self, best=best, size=size, outdone=outdone, crowd=crowd, cues=cues)


@dataclass(frozen=True)
class LookAlikes:
    """The found boxes of the cells in which one has another attribute's box in the same place."""

    cells: NDArray[np.int32]
    """(boxes, 2): the image and the attribute."""
    logits: Floats
    """(boxes,)."""
    pairs: NDArray[np.int32]
    """(pairs, 2): a box, and such an attribute."""

    def of_images(self, rows: Positions) -> Self:
        (images, attributes), pairs = np.asarray(self.cells).T, np.asarray(self.pairs)
        place_of = np.full(max(images.max(initial=0), rows.max(initial=0)) + 1, -1)
        place_of[rows] = np.arange(len(rows))
        is_kept = (places := place_of[images]) >= 0
        boxes, pairs = np.flatnonzero(is_kept), pairs.compress(is_kept[pairs[:, 0]], axis=0)
        cells = np.column_stack([places[boxes], attributes[boxes]])
        pairs[:, 0] = (is_kept.cumsum() - 1)[pairs[:, 0]]
        return replace(self, cells=cells, logits=self.logits[boxes], pairs=pairs)

    def loss(self, labels: Codes, independent: Mask) -> Floats:
        """(images, attributes): what the best box loses if those that are labelled as something else do not count."""
        (images, attributes), (boxes, others) = self.cells.T, self.pairs.T
        labelled = np.flatnonzero((labels == PRESENT).ravel()[images[boxes] * labels.shape[1] + others])
        boxes, others = boxes[labelled], others[labelled]
        claimed = boxes[independent[attributes[boxes], others]]
        left = self.logits.copy()
        left[claimed] -= _MOST_OF_A_LOSS
        loss, cells = np.zeros(labels.shape, order="F"), (images[claimed], attributes[claimed])
        loss[cells] = (
            _highest(self.cells, left, labels.shape)[cells] - _highest(self.cells, self.logits, labels.shape)[cells]
        )
        return loss


def detection_of(
    found: pd.DataFrame, texts: Mapping[int, str], taxonomy: Taxonomy, images: int, *, is_measured: bool
) -> Detection:
    """From `load_found`, and the `texts` of its questions. Those of an earlier wording are left out."""
    found = found.assign(logit=score_logits(found["score"]))
    numbers = {text: number for number, text in texts.items()}
    current = detector_questions(taxonomy, range(len(taxonomy)))
    asked = [(attribute, numbers[text]) for attribute, text in current.items() if text in numbers]
    boxes = found.merge(pd.DataFrame(asked, columns=["attribute", "question"], dtype=np.intp))
    boxes = boxes.take(np.lexsort((boxes["logit"], boxes["image"])))
    cells, shape = boxes[["image", "attribute"]].to_numpy(np.intp), (images, len(taxonomy))
    logits, size = boxes["logit"].to_numpy(), np.full(shape, np.nan)
    size[tuple(cells.T)] = np.log(areas(boxes[SIDES].to_numpy()).clip(_SMALLEST_SIDE**2)) / 2  # The best comes last.
    own, other = _in_one_place(boxes)
    rivals = logits.copy()
    np.maximum.at(rivals, own, logits[other])
    best = _highest(cells, logits, shape)
    outdone = _highest(cells, logits - (rivals - logits).clip(max=_MOST_OF_A_LOSS), shape) - best
    crowd = np.zeros(shape)
    np.add.at(crowd, tuple(cells.T), boxes["score"].to_numpy() ** 2)
    crowd = np.where(np.isnan(best), np.nan, np.log(crowd + _WORTH_A_CLAIM**2))
    of_cues = {name: found[found["question"] == numbers.get(text, -1)] for name, text in CUES.items()}
    cues = {
        name: _highest(own[["image"]].to_numpy(), own["logit"].to_numpy(), (images,)) for name, own in of_cues.items()
    }
    return Detection(best, size, outdone, crowd, cues, is_measured)


def look_alikes_of(regions: pd.DataFrame) -> LookAlikes:
    """From `load_regions`. A box without a score is the user's own: it can claim a place, but is no evidence."""
    boxes = regions.sort_values("image", kind="stable", ignore_index=True)
    own, other = _in_one_place(boxes)
    is_found = boxes["score"].notna().to_numpy()
    own, other = own[is_found[own]], other[is_found[own]]
    cells = (
        boxes["image"].to_numpy() * (boxes["attribute"].to_numpy().max(initial=0) + 1) + boxes["attribute"].to_numpy()
    )
    is_contested = is_found & np.isin(cells, cells[own])
    pairs = np.column_stack([(is_contested.cumsum() - 1)[own], boxes["attribute"].to_numpy()[other]])
    found = boxes[is_contested]
    return LookAlikes(
        found[["image", "attribute"]].to_numpy(np.int32), score_logits(found["score"]), pairs.astype(np.int32)
    )


def _in_one_place(boxes: pd.DataFrame) -> tuple[Positions, Positions]:
    """Pairs of rows: a box, and a likely one of another attribute at its place. The rows are in the order of images."""
    images, attributes, corners = (boxes[names].to_numpy() for names in ("image", "attribute", SIDES))
    likely = np.flatnonzero(~(boxes["score"].to_numpy() < _WORTH_A_CLAIM))
    starts, ends = (np.searchsorted(images, images[likely], side) for side in ("left", "right"))
    pairs, sizes_of_boxes = [], areas(corners)
    for block in blocks(len(likely), 1024):
        sizes = ends[block] - starts[block]
        other = likely[block].repeat(sizes)
        own = np.arange(len(other)) + (starts[block] - (sizes.cumsum() - sizes)).repeat(sizes)
        mine, theirs = sizes_of_boxes[own], sizes_of_boxes[other]
        is_near = (mine > _SAME_PLACE * theirs) & (theirs > _SAME_PLACE * mine) & (attributes[own] != attributes[other])
        own, other = own[is_near], other[is_near]
        is_pair = overlap(corners[own], corners[other]) > _SAME_PLACE
        pairs.append(np.array([own[is_pair], other[is_pair]]))
    own, other = np.hstack(pairs)
    return own, other


def _highest(cells: NDArray[np.int32 | np.intp], values: Floats, shape: tuple[int, ...]) -> Floats:
    highest = np.full(shape, np.nan)
    np.fmax.at(highest.reshape(-1), np.ravel_multi_index(tuple(cells.T), shape), values)
    return highest
