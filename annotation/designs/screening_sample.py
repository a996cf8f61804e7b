"""A random sample of images, each asked once whether it shows any of some attributes, and the bound that it gives."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from privlabel.annotation.designs.pool import Pool
from privlabel.annotation.draws import ChosenCase, DrawKind, Frame
from privlabel.core.ratings.arrays import UNKNOWN, Mask
from privlabel.evaluation.intervals import TAIL, count_interval
from privlabel.study.stored_verdicts import SETTLED, Verdict

SAMPLE_SIZE = 200


def sample_of_images(pool: Pool, attributes: Sequence[int], size: int, earlier: int) -> tuple[list[ChosenCase], Frame]:
    """Independent of the `earlier` samples: to extend one whose finds are withheld would overrate what is left."""
    covers = sorted(attributes)
    images = pool.allowed[:, covers].any(axis=1, keepdims=True)
    # An image is drawn as its cell of the first attribute.
    first_cells = images & pool.ratings.taxonomy.mask(covers[:1])
    draws = pool.sample(first_cells, size, DrawKind.SCREEN, "not withheld", earlier)
    strata = (images & pool.ratings.taxonomy.mask(covers)).astype(np.int8)
    frame = Frame(strata, [0, draws[0].chance if draws else 0], pool.ratings.labels)
    return [ChosenCase(draw, UNKNOWN, UNKNOWN, np.nan, covers=covers) for draw in draws], frame


@dataclass(frozen=True)
class Check:
    attributes: list[int]
    answered: int
    """Images of the samples that have a verdict."""
    found: int
    most: int
    """An upper bound on the kept images that show any of the attributes."""
    samples: list[int]


def check_of(
    draws: pd.DataFrame, frames: Mapping[int, Frame], kept: Mask, vouched: Mapping[int, Mask] | None = None
) -> Check:
    """By the samples on the attributes of the latest. `draws` has positions for `image`, -1 for a lost picture.

    The tightest bound counts, with Bonferroni's correction. Kept images that a sample could not draw, and its cases
    without a verdict, may all show something. So may those that it has not `vouched` for, as they show more now.
    """
    covered = {selection: np.flatnonzero(frame.strata.any(axis=0)).tolist() for selection, frame in frames.items()}
    samples = [selection for selection in frames if covered[selection] == covered[max(frames)]]
    bounds = []
    for selection in samples:
        cases = draws[draws["selection"] == selection]
        images, verdicts = cases["image"].to_numpy(np.intp), cases["verdict"].to_numpy()
        clean = verdicts == Verdict.ABSENT
        size = int(cases["stratum_size"].iloc[0])
        _, most = count_interval(int((~clean).sum()), len(cases), size, tail=TAIL / len(samples))
        as_drawn = kept & frames[selection].strata.any(axis=1) & (vouched[selection] if vouched else True)
        most -= int((~clean & ~(as_drawn[images] & (images >= 0))).sum())
        most += int((kept & ~as_drawn).sum())
        bounds.append(int(most))
    verdicts = draws[draws["selection"].isin(samples)].drop_duplicates("case_id")["verdict"].to_numpy()
    found, clean_images = (int((verdicts == verdict).sum()) for verdict in SETTLED)
    return Check(covered[max(frames)], found + clean_images, found, min(*bounds, int(kept.sum())), samples)
