"""A function from images to votes: a user's own, or one that `--model` takes by a short name, as it does OCR."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd
from PIL import Image

from privlabel.core.errors import PrivlabelError, first_line
from privlabel.core.ratings.arrays import ABSENT, NONE, PRESENT, Floats, Run
from privlabel.core.ratings.run_settings import Called, Read
from privlabel.core.taxonomy.attributes import Attribute, Taxonomy
from privlabel.core.wording import count, some
from privlabel.evaluation.raters.passes import readable
from privlabel.evaluation.raters.rater import Batch, Diet, Steps
from privlabel.models.provenance import versions
from privlabel.pictures.sight import Sight
from privlabel.study.database import Study
from privlabel.study.runs import find_or_add_run, note_provenance
from privlabel.study.stored_files import StoredFile
from privlabel.study.stored_taxonomy import load_taxonomy
from privlabel.study.votes import Vote, load_probabilities, save_votes, set_questions, voted_contents

Function = Callable[[list[Image.Image]], Any]
"""Gives (images, attributes) probabilities: an array in the order of the attributes, or a frame or dicts by name."""
VoteFunction = Callable[[list[Image.Image], Sequence[str]], list[list[Vote]]]
"""For each image, a vote on each question."""
_BATCH, _RESOLUTION, _TOLERANCE = 16, 1024, 1e-3


@dataclass(frozen=True)
class Method:
    """A function that votes, before it has a run."""

    name: str
    settings: Read | Called
    """All that is known to change its votes."""
    question: Callable[[Attribute], str | None]
    """What it is asked about an attribute, or None if it cannot tell it."""
    load: Callable[[Taxonomy], VoteFunction]
    resolution: int = _RESOLUTION
    """The images that it gets are at least this large, if their files are."""
    batch_size: int = _BATCH
    place: str = "in Python"
    tells: str = ""
    """Which attributes it knows, for an error message."""


def users_method(name: str, function: Function) -> Method:
    def vote(taxonomy: Taxonomy, images: list[Image.Image], questions: Sequence[str]) -> list[list[Vote]]:
        rows = _probabilities(name, function(images), len(images), taxonomy, list(map(taxonomy.ids.index, questions)))
        return [list(map(_vote, row)) for row in rows]

    return Method(name, Called(name), lambda attribute: attribute.id, lambda taxonomy: partial(vote, taxonomy))


@dataclass(frozen=True)
class FunctionRater:
    study: Study
    run: Run
    method: Method
    questions: Mapping[int, str]
    """By id."""
    is_remote, weights = False, ()

    @property
    def place(self) -> str:
        return self.method.place

    def finished(self) -> set[int]:
        return voted_contents(self.study, self.run, self.questions)

    def diet(self, images: int) -> Diet:
        return Diet(Sight(self.method.resolution), self.method.batch_size)

    def rate(self, batches: Iterator[Batch]) -> Steps:
        for batch in batches:
            rows = self._voter([image for _, image in batch], list(self.questions.values()))
            note_provenance(self.study, self.run, [versions()])
            for (file, _), votes in zip(batch, rows, strict=True):
                save_votes(self.study, self.run, file.content, zip(self.questions, votes, strict=True))
            yield [file for file, _ in batch]

    def complete(self) -> None:
        """There is nothing to do without an image."""

    @cached_property
    def _voter(self) -> VoteFunction:
        return self.method.load(load_taxonomy(self.study))


def function_rater(
    study: Study, method: Method, files: Sequence[StoredFile], attributes: Sequence[int]
) -> FunctionRater:
    name, taxonomy = method.name, load_taxonomy(study)
    questions = {position: text for position in attributes if (text := method.question(taxonomy[position]))}
    if not questions:
        raise PrivlabelError(
            f"{name} can tell only these: {method.tells}. No chosen attribute is named so. Leave out --model {name}."
        )

    def continues(run: Run) -> bool:
        """A user's function may have changed under its name. Its run goes on only if it gives some votes again."""
        if not isinstance(method.settings, Called) or not (stored := load_probabilities(study, run, list(questions))):
            return True
        known = [file for file in files if file.content in stored][: method.batch_size]
        if not (sample := list(readable(study, known, [Sight(method.resolution)]))):
            return False
        rows = method.load(taxonomy)([image for _, [image] in sample], list(questions.values()))
        now = np.array([[vote.p_present for vote in votes] for votes in rows], float)
        before = np.array([stored[file.content] for file, _ in sample])
        return bool((np.isnan(before) | np.isclose(before, now, atol=_TOLERANCE)).all())

    run = find_or_add_run(study, name, method.settings, name, continues)
    return FunctionRater(study, run, method, set_questions(study, run, questions))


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
