"""Rounds of review on arrays, with made-up annotators: the product's choices and estimates, without a study."""

from dataclasses import replace

import numpy as np
import pandas as pd

from privlabel.annotation.designs.pool import Pool
from privlabel.annotation.designs.progress import Progress
from privlabel.annotation.designs.rounds import RANDOM_SHARE
from privlabel.annotation.designs.selection import Design, select
from privlabel.core.ratings.arrays import ABSENT, PRESENT
from privlabel.core.ratings.grid import Grid

COLUMNS = ["image", "attribute", "kind", "verdict", "selection", "label", "p_error", "case_id"]


class SimulatedReview:
    """`fit` makes estimates from ratings. A verdict is wrong at the rate `slips`."""

    def __init__(self, ratings, truth, fit, random, slips=0.0, annotators=2):
        self.annotators = annotators
        self.ratings, self.truth, self.fit, self.random, self.slips = ratings, truth, fit, random, slips
        self.rows, self.frames = [], {}
        self.pool = self._refit()

    def push(self, size, design=Design.ROUND, **options):
        """Returns the share of the tasks that changed a label."""
        seed = int(self.random.integers(2**31))
        selection = select(self.pool, design, {"budget": size, "controls": 0, "seed": seed, **options}, 0)
        number = len({row[4] for row in self.rows})
        if selection.frame:
            self.frames[number] = selection.frame
        verified, before = self.ratings.verified.copy(), self.changed
        for chosen_case in selection.chosen_cases:
            image, attribute = chosen_case.draw.image, chosen_case.draw.attribute
            slipped = self.random.random() < self.slips
            if chosen_case.rivals:
                classes = np.array([attribute, *chosen_case.rivals])
                verified[image, classes] = ABSENT
                chosen = classes[(self.truth[image, classes] == PRESENT) != slipped]
                verified[image, self.random.choice(chosen)] = PRESENT
            else:
                verified[image, attribute] = self.truth[image, attribute] ^ slipped
            verdict, label = (["absent", "present"][code] for code in (verified[image, attribute], chosen_case.label))
            self.rows.append(
                (image, attribute, chosen_case.draw.kind, verdict, number, label, chosen_case.p_error, len(self.rows))
            )
        self.ratings = replace(self.ratings, verified_grid=Grid.of(verified))
        self.pool = self._refit()
        return (self.changed - before) / len(selection.chosen_cases)

    def progress(self, size):
        return Progress(self.pool, self.pool.is_label, size, RANDOM_SHARE)

    @property
    def changed(self):
        return int((self.pool.is_label & (self.ratings.corrected != self.ratings.labels)).sum())

    @property
    def left(self):
        """(attributes,): the labels that are wrong now."""
        return (self.pool.is_label & (self.ratings.corrected != self.truth)).sum(axis=0)

    @property
    def found(self):
        mended = (self.ratings.labels != self.truth) & (self.ratings.corrected == self.truth)
        return int((self.pool.is_label & mended).sum())

    def _refit(self):
        draws = pd.DataFrame(self.rows, columns=COLUMNS).assign(settled_by="annotators", answers=self.annotators)
        ratings, none = self.ratings, np.zeros(self.truth.shape, bool)
        return Pool(
            ratings, self.fit(ratings), ~none, draws, self.frames, ratings.verified, none, none[:, 0], none, none
        )
