"""Which of a cell's regions people are shown, and how a reason names it."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np
import pandas as pd

from privlabel.core.boxes import SIDES, Box, Origin, areas, overlap
from privlabel.core.ratings.arrays import PRESENT, Mask, Ratings
from privlabel.core.taxonomy.attributes import DOCUMENTS, FACES, PLATES, Taxonomy
from privlabel.core.taxonomy.taxonomy_tables import vispr_taxonomy
from privlabel.evaluation.scoring.phrases import phrases_of

_OWN = (Origin.ANNOTATION, Origin.PERSON)
_SAME_PLACE, _IN_THE_WAY = 0.6, 0.2
"""Overlaps. From the second on, two outlines on a small photo cross what the other marks."""
_FINDS = {
    Origin.DETECTOR: "The detector finds",
    Origin.OCR: "OCR reads",
    Origin.PREDICTION: "An imported prediction has",
}
_PLACES = (
    ("at the upper left", "at the top", "at the upper right"),
    ("at the left", "in the middle", "at the right"),
    ("at the lower left", "at the bottom", "at the lower right"),
)


@dataclass(frozen=True)
class Region:
    attribute: int
    source: Origin
    score: float
    box: Box

    @property
    def is_own(self) -> bool:
        """Whether the user has drawn it, and no model."""
        return self.source in _OWN

    @property
    def place(self) -> str:
        left, top, right, bottom = self.box
        if areas(np.array(self.box)) > 0.5:
            return "across most of the picture"
        row, column = (min(2, max(0, int(1.5 * ends))) for ends in (top + bottom, left + right))
        return _PLACES[row][column]

    def is_at(self, other: "Region", least: float = _SAME_PLACE) -> bool:
        return bool(overlap(np.array(self.box), np.array(other.box)) > least)


class ShownRegions:
    """Of `Results.regions`, without the guesses that score below `least`. Images and attributes are positions."""

    def __init__(self, regions: pd.DataFrame, searched: Mask, least: float) -> None:
        self._searched = searched
        kept = regions[~(regions["score"] < least)]
        # Boxes without a score go by their size.
        kept = kept.iloc[np.lexsort((-areas(kept[SIDES].to_numpy()), -kept["score"].fillna(0), kept["image"]))]
        self._images = kept["image"].to_numpy()
        self._columns = [kept[names].to_numpy() for names in ("attribute", "source", "score", SIDES)]

    def in_image(self, image: int) -> list[Region]:
        """The surest first."""
        start, end = np.searchsorted(self._images, [image, image + 1])
        rows = zip(*(column[start:end].tolist() for column in self._columns), strict=True)
        return [Region(attribute, Origin(source), score, Box(*box)) for attribute, source, score, box in rows]

    def of(self, image: int, attribute: int, label: int) -> list[Region]:
        """First the one to enlarge. That is the user's own for a label of present, and otherwise the surest found."""
        regions = (region for region in self.in_image(image) if region.attribute == attribute)
        return sorted(regions, key=lambda region: region.is_own != (label == PRESENT))

    def apart(self, image: int, attributes: Sequence[int]) -> list[Region]:
        """For each attribute in turn its surest region, unless an earlier one has that place, as a person's do."""
        surest = {region.attribute: region for region in reversed(self.in_image(image))}
        chosen: list[Region] = []
        for region in (surest[attribute] for attribute in attributes if attribute in surest):
            if not any(region.is_at(other, _IN_THE_WAY) for other in chosen):
                chosen.append(region)
        return chosen

    def sentences(self, ratings: Ratings, image: int, attribute: int) -> str:
        """For a reason, each after a space. `ratings` are of all images."""
        labels, regions = ratings.corrected_grid.at(image), self.in_image(image)
        own = [region for region in regions if region.attribute == attribute and region.is_own]
        found = [region for region in regions if region.attribute == attribute and not region.is_own]
        name = f'"{ratings.taxonomy[attribute].name}"'
        if (not found or found[0].source == Origin.DETECTOR) and (phrases := phrases_of(ratings.taxonomy[attribute])):
            name = f'"{phrases[0]}"'
        text = f" Your box is {own[0].place}." if own and labels[attribute] == PRESENT else ""
        if not found:
            return text + f" The detector finds no {name}." * bool(self._searched[image, attribute])
        best = found[0]
        score = "" if np.isnan(best.score) else f" ({best.score:.2f})"
        text += f" {_FINDS[best.source]} {name} {best.place}{score}."
        if labels[attribute] != PRESENT:
            labelled = (
                region
                for region in regions
                if labels[region.attribute] == PRESENT and _are_rivals(ratings.taxonomy, attribute, region.attribute)
            )
            if rival := next(filter(best.is_at, sorted(labelled, key=lambda region: not region.is_own)), None):
                verb = "is" if rival.is_own else "may be what is"
                text += f' That place {verb} labelled "{ratings.taxonomy[rival.attribute].name}".'
        return text


def _are_rivals(taxonomy: Taxonomy, *attributes: int) -> bool:
    """Whether one can be taken for the other."""
    return _describing().isdisjoint(taxonomy[one].id for one in attributes)


@cache
def _describing() -> frozenset[str]:
    """Most built-in attributes describe a thing, as an age does a face."""
    return frozenset(vispr_taxonomy().ids) - {*FACES, *PLATES, *DOCUMENTS}


def blind_guesses(regions: pd.DataFrame) -> dict[tuple[int, int], Box]:
    """By image and attribute, from `Results.regions`: the likeliest place, however unlikely, for an annotator.

    Only the detector has a box where the thing is absent too. So another model's counts only for an attribute that the
    detector looks for, and the user's own never does.
    """
    looked_for = regions["attribute"][regions["source"] == Origin.DETECTOR].unique()
    found = regions[regions["attribute"].isin(looked_for) & ~regions["source"].isin(_OWN)]
    best = found.drop_duplicates(["image", "attribute"])[["image", "attribute", *SIDES]]
    return {(image, attribute): Box(*box) for image, attribute, *box in best.itertuples(index=False)}
