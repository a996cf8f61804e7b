"""The two ways to get votes from a model: reading its probabilities, and the paper's sampled replies."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Protocol

from PIL import Image
from scipy.special import expit

from privlabel.core.errors import PrivlabelError
from privlabel.core.prompts.prompt import Prompt
from privlabel.core.ratings.arrays import ABSENT, NONE, PRESENT
from privlabel.core.ratings.run_settings import Sampled, Scored, Voting
from privlabel.evaluation.raters.reply_parser import ReplyParser, cell_seed
from privlabel.models.protocol import BLOCKED, NOT_FINITE, Backend, NotFiniteError, Probabilities, Request, Shown
from privlabel.study.votes import Vote

MIN_MASS = 0.01
"""With less probability than this on both answers together, the model meant to say something else."""
UNLIKELY = "neither answer was likely"
GREY = (128, 128, 128)


class Voter(Protocol):
    def __call__(self, images: Mapping[str, Shown], questions: Sequence[str]) -> list[list[Vote]]:
        """For each image, given by its content hash, a vote on each question."""


def make_voter(backend: Backend, settings: Voting) -> Voter:
    if isinstance(settings, Scored):
        return ScoringVoter(backend, settings.prompt, settings.calibrate)
    return SamplingVoter(backend, settings)


@dataclass
class ScoringVoter:
    backend: Backend
    prompt: Prompt
    calibrate: bool = False
    """Subtract each question's log-odds on a grey image (after Zhao et al., "Calibrate Before Use", 2021)."""
    _leanings: dict[str, float] = field(default_factory=dict)

    def __call__(self, images: Mapping[str, Shown], questions: Sequence[str]) -> list[list[Vote]]:
        if self.calibrate and (new := [question for question in questions if question not in self._leanings]):
            [scores] = self._score([Image.new("RGB", (self.backend.resolution,) * 2, GREY)], new)
            if any(score.obstacle == NOT_FINITE for score in scores):
                raise PrivlabelError("The model computes NaN on a grey image. Leave out --calibrate.")
            self._leanings |= zip(new, map(_log_odds, scores), strict=True)
        return [list(map(self._vote, questions, scores)) for scores in self._score(list(images.values()), questions)]

    def _score(self, images: Sequence[Shown], questions: Sequence[str]) -> list[list[Probabilities]]:
        return self.backend.score(images, questions, self.prompt.choices, self.prompt.system)

    def _vote(self, question: str, score: Probabilities) -> Vote:
        mass = score.yes + score.no
        if mass < MIN_MASS:
            return Vote(NONE, mass=mass, reason=score.obstacle or UNLIKELY)
        p_present = float(expit(_log_odds(score) - self._leanings.get(question, 0)))
        return Vote(PRESENT if p_present > 0.5 else ABSENT, p_present, mass)


def _log_odds(score: Probabilities) -> float:
    return math.log(max(score.yes, 1e-30)) - math.log(max(score.no, 1e-30))


@dataclass(frozen=True)
class SamplingVoter:
    """Its votes have replies, which are yet to be read."""

    backend: Backend
    settings: Sampled

    def __call__(self, images: Mapping[str, Shown], questions: Sequence[str]) -> list[list[Vote]]:
        return [self._votes(image, sha256, questions) for sha256, image in images.items()]

    def _votes(self, image: Shown, sha256: str, questions: Sequence[str]) -> list[Vote]:
        seed, system, sampling = self.settings.seed, self.settings.prompt.system, self.settings.sampling
        draw = sampling.temperature, sampling.top_p, sampling.top_k
        requests = [Request(text, cell_seed(seed, "reply", sha256, text), system, *draw) for text in questions]
        try:
            replies = self.backend.generate(image, requests, sampling.max_tokens)
        except NotFiniteError:
            return [Vote(NONE, reason=NOT_FINITE)] * len(questions)
        votes = [Vote(NONE, reason=BLOCKED) if reply.blocked else Vote(None, reply=reply.text) for reply in replies]
        return ReplyParser(self.backend, seed)(sha256, questions, votes) if self.settings.parser == "self" else votes
