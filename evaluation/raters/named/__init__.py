"""Raters that `--model` takes by a short name. Each module here is one, under the module's name, and is a `Method`."""

from collections.abc import Callable, Generator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from importlib import import_module
from pkgutil import iter_modules
from typing import Protocol, cast

from PIL import Image

from privlabel.core.errors import PrivlabelError
from privlabel.core.ratings.arrays import Run
from privlabel.core.ratings.run_settings import Called, Read
from privlabel.core.taxonomy.attributes import Attribute
from privlabel.evaluation.raters.protocol import readable
from privlabel.study.attributes import load_taxonomy
from privlabel.study.database import Study
from privlabel.study.files import StoredFile
from privlabel.study.runs import add_run, runs_with
from privlabel.study.votes import Vote, save_votes, set_questions, voted_contents

NAMES = [module.name for module in iter_modules(__path__)]
Answer = Callable[[Image.Image, Sequence[str]], list[Vote]]
"""A vote on each question about an image."""


class Method(Protocol):
    TELLS: str
    """Which attributes it knows, for an error message."""
    RESOLUTION: int
    """The images that it gets are at least this large, if their files are."""

    def settings(self) -> Read | Called:
        """All that can change its votes: `Called` with a version will do. Raises if something is not installed."""

    def question(self, attribute: Attribute) -> str | None:
        """What it is asked about an attribute, or None if it cannot tell it."""

    def load(self) -> Answer: ...


def method_of(name: str) -> Method:
    return cast(Method, import_module(f"{__name__}.{name}"))


@dataclass(frozen=True)
class NamedRater:
    study: Study
    run: Run
    method: Method
    questions: Mapping[int, str]
    """By id."""
    place = "on cpu"
    is_remote = False

    def finished(self) -> set[int]:
        return voted_contents(self.study, self.run, self.questions)

    def rate(self, files: Sequence[StoredFile]) -> Generator[int, None, None]:
        for file, image in readable(self.study, files, self.method.RESOLUTION, 1):
            votes = self._answer(image, list(self.questions.values()))
            save_votes(self.study, self.run, file.content, zip(self.questions, votes, strict=True))
            yield 1

    def complete(self) -> None:
        """It has no work without an image."""

    @cached_property
    def _answer(self) -> Answer:
        return self.method.load()


def named_rater(study: Study, name: str, attributes: Sequence[int]) -> NamedRater:
    method, taxonomy = method_of(name), load_taxonomy(study)
    questions = {position: text for position in attributes if (text := method.question(taxonomy[position]))}
    if not questions:
        raise PrivlabelError(
            f"{name} can tell only these: {method.TELLS}. No chosen attribute is named so. Leave out --model {name}."
        )
    settings = method.settings()
    run = next(iter(runs_with(study, name, settings)), None) or add_run(study, name, settings, name)
    return NamedRater(study, run, method, set_questions(study, run, questions))
