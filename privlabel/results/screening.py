"""Which images show something private, and what that leaves to publish."""

import json
from dataclasses import dataclass

import numpy as np
import pandas as pd

from privlabel.annotation import store
from privlabel.core.ratings import PRESENT, Floats, is_decided
from privlabel.core.reviews import Kind, Standing
from privlabel.core.study.database import Study
from privlabel.core.wording import count
from privlabel.evaluation.designs.choosing import Design
from privlabel.evaluation.designs.screening import Check, check_of
from privlabel.models.panels import short_name
from privlabel.results.results import SEEN, Results
from privlabel.results.reviewing import positions_in

_SCREENED_FOR = "screened for"


def presence(results: Results) -> Floats:
    """(images, attributes): the models' score, except that a label of present, or a settled one, is believed."""
    ratings = results.ratings
    believed = (ratings.corrected == PRESENT) | is_decided(ratings.verified)
    return np.where(believed, ratings.corrected, results.observed_score)


def flagged_table(results: Results) -> pd.DataFrame:
    """An image that nothing has looked at has no score, and comes last."""
    scores = presence(results)[:, results.attributes]
    ids = np.array(results.taxonomy.ids)[results.attributes]
    surest_first = np.argsort(-scores, axis=1, kind="stable")
    seen = ["|".join(ids[order[row[order] > SEEN]]) for row, order in zip(scores, surest_first, strict=True)]
    table = pd.DataFrame(
        {
            "image": results.ratings.images,
            "score": np.fmax.reduce(scores, axis=1),
            "attributes": seen,
            "withheld": results.withheld[results.in_split].astype(int),
        }
    )
    return table.sort_values("score", ascending=False, kind="stable", ignore_index=True)


def screened_for(study: Study) -> list[str] | None:
    """The attributes for which flagged images were last withheld."""
    stored = study.fact(_SCREENED_FOR)
    return None if stored is None else list(json.loads(stored))


def note_screening(results: Results) -> None:
    ids = [results.taxonomy[position].id for position in results.attributes if results.asked[position]]
    results.study.set_fact(_SCREENED_FOR, json.dumps(ids))


@dataclass(frozen=True)
class Screening:
    attributes: list[str]
    """Their names."""
    models: list[str]
    withheld: int
    kept: int
    flagged: int
    """Kept images in which the models see one of the attributes."""
    unseen: int
    """Kept images that no model has looked at."""
    check: Check | None

    @property
    def outcome(self) -> str:
        """About the kept images."""
        if not (self.check and self.check.answered):
            return "Nobody has checked a random sample of them, so the share that shows one of these is unknown."
        return (
            f"People who saw no score checked {self.check.answered:,} of them, drawn at random, and found one of these "
            f"in {self.check.found:,}. With 97.5% confidence, at most {self.check.most:,} of the "
            f"{count(self.kept, 'image')} ({self.check.most / max(1, self.kept):.1%}) still show one."
        )


def screening_of(results: Results) -> Screening | None:
    """None unless flagged images were withheld, or a sample was drawn. `results` is of the whole study."""
    kept, draws = results.usable & ~results.withheld, results.all_draws
    draws = draws[draws["kind"] == Kind.SCREEN]
    images = positions_in(results.catalog.names, draws["image"])
    placed = draws.assign(image=np.where(draws["state"] == Standing.OUTDATED, -1, images))
    check = check_of(placed, store.load_frames(results.study, results.catalog, Design.SCREEN), kept)
    named = np.flatnonzero(np.isin(results.taxonomy.ids, screened_for(results.study) or [])).tolist()
    if not (attributes := check.attributes if check else named):
        return None
    highest = np.fmax.reduce(presence(results)[kept][:, attributes], axis=1)
    return Screening(
        [results.taxonomy[position].name for position in attributes],
        [short_name(run.model) for run in results.runs],
        int((results.usable & results.withheld).sum()),
        int(kept.sum()),
        int((highest > SEEN).sum()),
        int(np.isnan(highest).sum()),
        check,
    )
