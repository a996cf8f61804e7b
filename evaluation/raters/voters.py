"""The two ways to get votes from a model: reading its probabilities, and the paper's sampled replies."""

import hashlib
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Protocol

from PIL import Image
from scipy.special import expit

from privlabel.core.errors import PrivlabelError
from privlabel.core.ratings.arrays import ABSENT, NONE, PRESENT
from privlabel.core.ratings.run_settings import Scored, Voting
from privlabel.evaluation.raters.prompts import PARSER_SYSTEM, PARSER_TEMPLATE, PROMPTS
from privlabel.evaluation.raters.reply_rules import read_reply
from privlabel.models.protocol import BLOCKED, NOT_FINITE, Backend, Choices, NotFiniteError, Probabilities, Request
from privlabel.study.votes import Vote

MIN_MASS = 0.01
"""With less probability than this on both answers together, the model meant to say something else."""
# The paper names no limits. Its longest quoted reply is about 45 tokens.
REPLY_TOKENS = 100
PARSER_TOKENS = 20
UNLIKELY, UNCLEAR = "neither answer was likely", "no clear answer in the reply"
GREY = (128, 128, 128)


class Voter(Protocol):
    def __call__(self, images: Mapping[str, Image.Image], questions: Sequence[str]) -> list[list[Vote]]:
        """For each image, given by its content hash, a vote on each question."""


def make_voter(backend: Backend, settings: Voting) -> Voter:
    if isinstance(settings, Scored):
        return ScoringVoter(backend, PROMPTS[settings.prompt].choices, settings.calibrate)
    at_hand = {"self": ReplyParser(backend, settings.seed), "rules": ReplyParser(None, settings.seed)}
    return SamplingVoter(backend, settings.seed, at_hand.get(settings.parser))


@dataclass
class ScoringVoter:
    backend: Backend
    choices: Choices
    calibrate: bool = False
    """Subtract each question's log-odds on a grey image (after Zhao et al., "Calibrate Before Use", 2021)."""
    _leanings: dict[str, float] = field(default_factory=dict)

    def __call__(self, images: Mapping[str, Image.Image], questions: Sequence[str]) -> list[list[Vote]]:
        if self.calibrate and (new := [question for question in questions if question not in self._leanings]):
            [scores] = self.backend.score([Image.new("RGB", (self.backend.resolution,) * 2, GREY)], new, self.choices)
            if any(score.obstacle == NOT_FINITE for score in scores):
                raise PrivlabelError("The model computes NaN on a grey image. Leave out --calibrate.")
            self._leanings |= zip(new, map(_log_odds, scores), strict=True)
        return [
            list(map(self._vote, questions, scores))
            for scores in self.backend.score(list(images.values()), questions, self.choices)
        ]

    def _vote(self, question: str, score: Probabilities) -> Vote:
        mass = score.yes + score.no
        if mass < MIN_MASS:
            return Vote(NONE, mass=mass, reason=score.obstacle or UNLIKELY)
        p_present = float(expit(_log_odds(score) - self._leanings.get(question, 0)))
        return Vote(PRESENT if p_present > 0.5 else ABSENT, p_present, mass)


def _log_odds(score: Probabilities) -> float:
    return math.log(max(score.yes, 1e-30)) - math.log(max(score.no, 1e-30))


@dataclass(frozen=True)
class ReplyParser:
    """The paper's second step: a model maps each reply, then rules read the result."""

    backend: Backend | None
    """None applies the rules to the reply itself."""
    seed: int

    def __call__(self, sha256: str, questions: Sequence[str], replies: Sequence[str]) -> list[Vote]:
        mapped: Sequence[str | None] = [None] * len(replies)
        if self.backend:
            requests = [
                Request(
                    PARSER_TEMPLATE.format(reply=reply), cell_seed(self.seed, "parse", sha256, question), PARSER_SYSTEM
                )
                for question, reply in zip(questions, replies, strict=True)
            ]
            try:
                mapped = [reply.text for reply in self.backend.generate(None, requests, PARSER_TOKENS)]
            except NotFiniteError:
                return [Vote(NONE, reason=NOT_FINITE, reply=reply) for reply in replies]
        votes = []
        for reply, parser_reply in zip(replies, mapped, strict=True):
            # A parser that is given nothing invents an answer.
            answer = read_reply(reply if parser_reply is None else parser_reply) if reply else NONE
            reason = UNCLEAR if answer == NONE else None
            votes.append(Vote(answer, reason=reason, reply=reply, parser_reply=parser_reply))
        return votes


@dataclass(frozen=True)
class SamplingVoter:
    backend: Backend
    seed: int
    parser: ReplyParser | None
    """None leaves the replies for a parser that is loaded later."""

    def __call__(self, images: Mapping[str, Image.Image], questions: Sequence[str]) -> list[list[Vote]]:
        return [self._votes(image, sha256, questions) for sha256, image in images.items()]

    def _votes(self, image: Image.Image, sha256: str, questions: Sequence[str]) -> list[Vote]:
        requests = [Request(question, cell_seed(self.seed, "reply", sha256, question)) for question in questions]
        try:
            replies = self.backend.generate(image, requests, REPLY_TOKENS)
        except NotFiniteError:
            return [Vote(NONE, reason=NOT_FINITE)] * len(questions)
        texts = [reply.text for reply in replies]
        votes = self.parser(sha256, questions, texts) if self.parser else [Vote(None, reply=text) for text in texts]
        blocked = Vote(NONE, reason=BLOCKED)
        return [blocked if reply.blocked else vote for reply, vote in zip(replies, votes, strict=True)]


def cell_seed(seed: int, step: str, sha256: str, question: str) -> int:
    """A seed that depends on the cell alone, so that batching and resuming change no draw."""
    return int.from_bytes(hashlib.sha256(f"{seed}/{step}/{sha256}/{question}".encode()).digest()[:4]) >> 1
