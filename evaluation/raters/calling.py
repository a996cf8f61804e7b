"""A Python function from images to probabilities."""

from collections.abc import Callable, Generator, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any

import numpy as np
import pandas as pd
from PIL import Image

from privlabel.core.errors import PrivlabelError, first_line
from privlabel.core.ratings.arrays import ABSENT, NONE, PRESENT, Floats, Run
from privlabel.core.ratings.run_settings import Called
from privlabel.core.system.parallel import WORKERS
from privlabel.core.taxonomy.attributes import Taxonomy
from privlabel.core.wording import count, some
from privlabel.evaluation.raters.protocol import readable
from privlabel.study.attributes import load_taxonomy
from privlabel.study.database import Study
from privlabel.study.files import StoredFile
from privlabel.study.runs import add_run, runs_with
from privlabel.study.votes import Vote, load_probabilities, save_votes, set_questions, voted_contents

Function = Callable[[list[Image.Image]], Any]
"""Gives (images, attributes) probabilities: an array in the order of the attributes, or a frame or dicts by name."""
_BATCH, _RESOLUTION, _TOLERANCE = 16, 1024, 1e-3


@dataclass(frozen=True)
class CallingRater:
    study: Study
    run: Run
    function: Function
    attributes: Sequence[int]
    questions: Sequence[int]
    """The id of each attribute's wording."""
    place: str = "in Python"
    is_remote: bool = False

    def finished(self) -> set[int]:
        return voted_contents(self.study, self.run, self.questions)

    def rate(self, files: Sequence[StoredFile]) -> Generator[int, None, None]:
        loaded, taxonomy = readable(self.study, files, _RESOLUTION, WORKERS), load_taxonomy(self.study)
        while batch := list(islice(loaded, _BATCH)):
            output = self.function([image for _, image in batch])
            rows = _probabilities(self.run.model, output, len(batch), taxonomy, self.attributes)
            for (file, _), row in zip(batch, rows, strict=True):
                save_votes(self.study, self.run, file.content, zip(self.questions, map(_vote, row), strict=True))
            yield len(batch)

    def complete(self) -> None:
        """There is nothing to do without an image."""


def calling_rater(
    study: Study, name: str, function: Function, files: Sequence[StoredFile], attributes: Sequence[int]
) -> CallingRater:
    """A name does not show that a function is unchanged. A run goes on only if it gives some of its votes again."""
    taxonomy = load_taxonomy(study)

    def repeats(run: Run) -> bool:
        stored = load_probabilities(study, run, attributes)
        sample = list(
            readable(study, [file for file in files if file.content in stored][:_BATCH], _RESOLUTION, WORKERS)
        )
        if not sample:
            return not stored
        now = _probabilities(name, function([image for _, image in sample]), len(sample), taxonomy, attributes)
        before = np.array([stored[file.content] for file, _ in sample])
        return bool((np.isnan(before) | np.isclose(before, now, atol=_TOLERANCE)).all())

    settings = Called(name)
    run = next(filter(repeats, runs_with(study, name, settings)[::-1]), None) or add_run(study, name, settings, name)
    questions = set_questions(study, run, {position: taxonomy[position].id for position in attributes})
    return CallingRater(study, run, function, attributes, list(questions))


def _vote(probability: float) -> Vote:
    if np.isnan(probability):
        return Vote(NONE, reason="the function gave no probability")
    return Vote(PRESENT if probability > 0.5 else ABSENT, float(probability))


def _probabilities(name: str, output: Any, images: int, taxonomy: Taxonomy, attributes: Sequence[int]) -> Floats:
    wanted = f"a probability for each image and each of {some([taxonomy[position].id for position in attributes])}"
    try:
        output = _by_name(output.tolist() if hasattr(output, "detach") else output)
        if isinstance(output, pd.DataFrame) and not isinstance(output.columns, pd.RangeIndex):
            titles = {taxonomy.find(str(title)): title for title in output.columns}
            if titles.keys().isdisjoint(attributes):
                raise ValueError(f"it named only {some(list(map(str, output.columns)))}")
            output = output.reindex(columns=[titles.get(position, f"\0{position}") for position in attributes])
        values = np.array(output, np.float64)
    except (TypeError, ValueError, KeyError) as error:
        raise PrivlabelError(f"{name} must return {wanted}: {first_line(error)}.") from None
    values = values[:, None] if values.ndim == 1 else values
    if len(attributes) < len(taxonomy) and values.shape == (images, len(taxonomy)):
        values = values[:, attributes]
    if values.shape != (images, len(attributes)):
        raise PrivlabelError(f"{name} gave the shape {values.shape} for {count(images, 'image')}. Return {wanted}.")
    if (outside := (values < 0) | (values > 1)).any():
        raise PrivlabelError(
            f"{name} gave {values[outside][0]:g}, which is no probability. Apply a sigmoid or a softmax."
        )
    return values


def _by_name(output: Any) -> Any:
    """As a frame, what names its attributes: dicts, or the lists of a transformers pipeline."""
    first = output[0] if isinstance(output, list) and output else None
    if isinstance(first, list) and first and isinstance(first[0], Mapping):
        return pd.DataFrame([{one["label"]: one["score"] for one in row} for row in output])
    return pd.DataFrame(output) if isinstance(output, Mapping) or isinstance(first, Mapping) else output
