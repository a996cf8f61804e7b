"""What there is to choose cases from."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from privlabel.annotation.draws import Draw, DrawKind, Frame, LeftOut
from privlabel.core.ratings.arrays import PRESENT, Codes, Floats, Mask, Positions, Ratings, is_decided, raters_of
from privlabel.core.taxonomy.one_class import ClassSets, set_of
from privlabel.evaluation.dissent import tied
from privlabel.evaluation.scoring.cell_scores import CellScores
from privlabel.study.stored_verdicts import Verdict

LOST_CLASS, _DOUBTED_NUDITY, _TIE = 1, 2, 3
"""Urgencies that no `p_error` passes."""


@dataclass(frozen=True)
class Pool:
    """Arrays are (images, attributes).

    A label is one cell. Where classes exclude each other, an image's class is one label, which the cell of the given
    class stands for. So is a tie between classes, under the first that someone chose.
    """

    ratings: Ratings
    cell_scores: CellScores
    allowed: Mask
    """The cells that annotators may be asked about."""
    draws: pd.DataFrame
    """The current rows of the table of that name, with positions for `image` and `attribute`."""
    frames: Mapping[int, Frame]
    """Each round's, by its selection."""
    verdicts: Codes
    """The labels that blind review has settled, which are all that an estimate may rest on."""
    edited: Mask
    """The labels that someone has set with the scores in sight."""
    withheld: Mask
    """(images,)."""
    behind_nudity: Mask
    """The cells that would be allowed, but that their image shows nudity or may."""
    nudity_in_doubt: Mask
    """The cells whose verdict could let such an image back in."""
    seed: int = 0
    left_out: Mapping[LeftOut, Mask] = field(default_factory=dict)
    """The cells that are not allowed, each under one reason. A mask may have one column for all."""

    def cells_of(self, draws: pd.DataFrame) -> Mask:
        cells = np.zeros(self.allowed.shape, bool)
        cells[draws["image"].to_numpy(np.intp), draws["attribute"].to_numpy(np.intp)] = True
        return cells

    def labels_of(self, draws: pd.DataFrame) -> Mask:
        """The labels that these draws ask about."""
        return self._labels_in(self.cells_of(draws))

    def label_columns(self, draws: pd.DataFrame) -> Positions:
        return self._stands_for[draws["image"].to_numpy(np.intp), draws["attribute"].to_numpy(np.intp)].astype(np.intp)

    @cached_property
    def is_label(self) -> Mask:
        return np.asarray(is_decided(self.ratings.labels) & (self._stands_for == np.arange(self.allowed.shape[1])))

    @property
    def classes(self) -> ClassSets:
        """Where every image is tied, nothing was fitted."""
        return self.cell_scores.classes or self.ratings.class_sets

    @cached_property
    def ties(self) -> Mask:
        """The labels that the annotators left without a majority, open or settled. They are not among `is_label`."""
        return self._labels_in(self._tied_on_import)

    @cached_property
    def open_ties(self) -> Mask:
        return self._labels_in(self._tied)

    @cached_property
    def asked(self) -> Mask:
        return self.cells_of(self.draws)

    @cached_property
    def waiting(self) -> pd.DataFrame:
        return self.draws[self.draws["verdict"] == Verdict.PENDING]

    @property
    def open_cases(self) -> int:
        return int(self.waiting["case_id"].nunique())

    @cached_property
    def unasked(self) -> Mask:
        """The labels that a model has seen and no reviewer has."""
        fresh = ~self.labels_of(self.draws) & ~is_decided(self.ratings.verified)
        return np.asarray(self.allowed & self.is_label & ~np.isnan(self.cell_scores.p_error) & fresh)

    @cached_property
    def unfinished_classes(self) -> Mask:
        """The labels of images for which a review has ruled out a class, and found none yet."""
        ruled_out = self.draws[self.draws["verdict"] == Verdict.ABSENT]
        labels = self._may_ask_again & self.labels_of(ruled_out) & (self.ratings.labels == PRESENT)
        unfinished = np.zeros(labels.shape, bool)
        for members in self.classes:
            verified = self.ratings.verified[:, members]
            is_open = ~(verified == PRESENT).any(axis=1) & ~is_decided(verified).all(axis=1)
            unfinished[:, members] = labels[:, members] & is_open[:, None]
        return unfinished

    @cached_property
    def urgency(self) -> Floats:
        """The order in which to ask, the highest first. NaN where there is nothing to ask.

        Ties come first, then disputed labels of nudity, then images that have lost their class, and then `p_error`.
        Nudity that has no label is as urgent as the likeliest error that it keeps from being asked.
        """
        worth = np.where(self.is_label, self.cell_scores.p_error, np.nan)
        worth[self.open_ties] = _TIE
        urgency = np.where(self.unasked | (self.open_ties & self._may_ask_again), worth, np.nan)
        urgency[self.unfinished_classes] = LOST_CLASS
        images, attributes = np.nonzero(self.nudity_in_doubt & self.allowed & ~self.asked)
        kept_back = np.where(self.behind_nudity[images] & (worth[images] > 0), worth[images], np.nan)
        own = np.where(self.is_label[images, attributes], _DOUBTED_NUDITY, urgency[images, attributes])
        urgency[images, attributes] = np.fmax(own, np.fmax.reduce(kept_back, axis=1))
        return urgency

    @cached_property
    def candidates(self) -> Mask:
        return np.asarray(~np.isnan(self.urgency))

    def classes_beside(self, image: int, attribute: int) -> list[int]:
        """This class and those that exclude it, the likeliest first. Empty if the attribute is no class."""
        members = set_of(attribute, self.classes)
        p_error = self.cell_scores.p_error[image, members]
        likelihood = np.where(self.ratings.corrected[image, members] == PRESENT, 1 - p_error, p_error)
        if (chosen := self._tied[image, members]).any():
            likelihood = chosen + np.nan_to_num(self.cell_scores.score[image, members])
        return [members[position] for position in np.argsort(-likelihood, kind="stable")]

    def to_ask(self, image: int, attribute: int) -> int:
        """The attribute under which a label is asked: for a class, the likeliest, as Present then settles it."""
        if self.ratings.labels[image, attribute] != PRESENT and not self.ties[image, attribute]:
            return attribute
        classes = self.classes_beside(image, attribute)
        return next((other for other in classes if not self.asked[image, other]), attribute)

    @cached_property
    def raters(self) -> Positions:
        """(attributes,): how many models were asked about each."""
        return np.asarray(raters_of(self.ratings.answers).sum(axis=0))

    def disputed(self, votes: int | None) -> Mask:
        """Where at least this many models, or all of them, give the opposite of the imported label, allowed or not."""
        labels = self.ratings.labels
        against = (self.ratings.answers == 1 - labels).sum(axis=0)
        needed = self.raters.clip(1) if votes is None else votes
        return np.asarray(is_decided(labels) & (against >= needed))

    def sample(self, cells: Mask, size: int, kind: DrawKind, stratum: str, salt: int) -> list[Draw]:
        """A simple random sample. With the same seed, a larger one contains the smaller."""
        images, attributes = np.nonzero(cells)
        chosen = np.random.default_rng([self.seed, salt]).permutation(len(images))[:size]
        return [
            Draw(int(images[i]), int(attributes[i]), kind, len(chosen) / len(images), stratum, len(images))
            for i in chosen
        ]

    @cached_property
    def _may_ask_again(self) -> Mask:
        """The allowed labels of which every case so far, if any, has ruled out a class."""
        return np.asarray(self.allowed & ~self.labels_of(self.draws[self.draws["verdict"] != Verdict.ABSENT]))

    @cached_property
    def _tied(self) -> Mask:
        return tied(self.ratings)

    @cached_property
    def _tied_on_import(self) -> Mask:
        return tied(self.ratings.as_imported())

    def _labels_in(self, cells: Mask) -> Mask:
        labels, (images, attributes) = np.zeros(cells.shape, bool), np.nonzero(cells)
        labels[images, self._stands_for[images, attributes]] = True
        return labels

    @cached_property
    def _stands_for(self) -> NDArray[np.int32]:
        """For each cell, the attribute whose cell stands for its label."""
        images, attributes = self.allowed.shape
        columns = np.tile(np.arange(attributes, dtype=np.int32), (images, 1))
        for members in self.classes:
            given, chosen = self.ratings.labels[:, members] == PRESENT, self._tied_on_import[:, members]
            single = (given.sum(axis=1) == 1) | chosen.any(axis=1)
            given |= chosen
            columns[np.ix_(single, np.array(members))] = np.array(members)[given[single].argmax(axis=1), None]
        return columns


def of_attributes(cells: Mask, attributes: Sequence[int]) -> Mask:
    return np.asarray(cells & np.isin(np.arange(cells.shape[1]), attributes))


def highest(values: Floats, cells: Mask, number: int) -> tuple[Positions, Positions]:
    """The images and attributes of this many of the cells, the highest value first."""
    lowness = -values[cells]
    # Only those that can be among them are sorted.
    limit = np.partition(lowness, number)[number] if 0 <= number < len(lowness) else np.nan
    near = np.flatnonzero(~(lowness > limit))
    chosen = near[np.argsort(lowness[near], kind="stable")[:number]]
    return np.divmod(np.flatnonzero(cells)[chosen], cells.shape[1])
