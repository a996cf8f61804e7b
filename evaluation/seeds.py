"""How far a sampled run's results move with its seed."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from privlabel.core.ratings.arrays import NONE, PRESENT, UNKNOWN, Mask, Ratings, Run, is_decided
from privlabel.core.ratings.run_settings import Sampled
from privlabel.evaluation.metrics import outcomes, rates
from privlabel.evaluation.ratios import ratio

ALL = "all"
_NEARLY_AS_MANY = 0.9
"""A seed with fewer cells than this share of the second fullest is unfinished, and would shrink all the others."""
_COLUMNS = ["model", "run", "prompt", "attribute", "metric", "seeds", "images", "mean", "sd", "lowest", "highest"]


def seed_groups(runs: Sequence[Run], wordings: Sequence[Mapping[int, str]]) -> list[list[int]]:
    """The positions of the runs, with those together that differ only in their seed."""

    def repeats(first: int, second: int) -> bool:
        a, b = runs[first].settings, runs[second].settings
        if not (isinstance(a, Sampled) and isinstance(b, Sampled) and runs[first].model == runs[second].model):
            return False
        same_words = all(wordings[second].get(attribute, text) == text for attribute, text in wordings[first].items())
        return a.seed != b.seed and replace(a, seed=b.seed) == b and same_words

    groups: list[list[int]] = []
    for position in range(len(runs)):
        if group := next((one for one in groups if all(repeats(other, position) for other in one)), None):
            group.append(position)
        else:
            groups.append([position])
    return groups


def seeds_table(ratings: Ratings, groups: Sequence[Sequence[int]], attributes: Mask) -> pd.DataFrame:
    """Each metric's mean and spread over the seeds of a run, which goes by its first seed's name.

    Only the cells that every seed was asked count. The attribute `all` is each seed's mean over the attributes on which
    every seed has that metric.
    """
    frames = []
    for group in (one for one in groups if len(one) > 1):
        answers, run = ratings.answers[list(group)], ratings.runs[group[0]]
        cells = ((answers != UNKNOWN) & attributes).sum(axis=(1, 2))
        answers = answers[cells >= _NEARLY_AS_MANY * np.sort(cells)[-2]]
        asked = (answers != UNKNOWN).all(axis=0) & attributes
        answers = np.where(asked, answers, UNKNOWN).astype(np.int8)
        metrics = rates(outcomes(ratings.labels, answers).sum(axis=1)) | {
            "present_rate": ratio((answers == PRESENT).sum(axis=1), is_decided(answers).sum(axis=1)),
            "none_rate": ratio((answers == NONE).sum(axis=1), asked.sum(axis=0)),
        }
        prompt = run.settings.prompt.name if isinstance(run.settings, Sampled) else ""
        for metric, values in metrics.items():
            if not (known := ~np.isnan(values).any(axis=0)).any():
                continue
            by_seed = np.column_stack([values[:, known].mean(axis=1), values[:, known]])
            names = {"model": run.model, "run": run.name, "prompt": prompt, "metric": metric, "seeds": len(answers)}
            frames.append(
                pd.DataFrame(names | {"attribute": [ALL, *np.compress(known, ratings.taxonomy.ids)]}).assign(
                    images=[asked[:, known].any(axis=1).sum(), *asked[:, known].sum(axis=0)],
                    mean=by_seed.mean(axis=0),
                    sd=by_seed.std(axis=0, ddof=1),
                    lowest=by_seed.min(axis=0),
                    highest=by_seed.max(axis=0),
                )
            )
    table = pd.concat(frames)[_COLUMNS] if frames else pd.DataFrame(columns=_COLUMNS)
    return table.sort_values("attribute", key=lambda names: names != ALL, kind="stable", ignore_index=True)
