"""From sampled replies to votes, with or without the paper's second step: a model that maps each reply."""

import hashlib
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

from privlabel.core.prompts.prompt import Prompt
from privlabel.core.ratings.arrays import ANSWER_NAMES, NONE
from privlabel.core.taxonomy.attributes import Attribute
from privlabel.evaluation.raters.reply_meaning import Meaning, meanings
from privlabel.models.protocol import NOT_FINITE, Backend, NotFiniteError, Request
from privlabel.study.votes import Vote, is_silent

# The next two texts are quoted exactly, curly apostrophes included, from section 3 of
# "Which private attributes do VLMs agree on and predict well?" (arXiv:2602.07931).
PARSER_SYSTEM = (
    "You are provided with an open-ended reply. The possible closed-ended answers are: [present], [absent]. "
    "Map open-ended reply to the closed-ended answer. You can reply with: [present], [absent] or [NONE] if "
    "none of the closed-ended replies is suitable. You MUST begin your reply with: \u2019THE ANSWER: \u2019"
)
PARSER_TEMPLATE = "Open-ended reply: {reply}"
PARSER_TOKENS = 20

UNCLEAR = "no clear answer in the reply"
MALFORMED = "the parser's reply lacks the form that its prompt demands"
OVERRULED = "the parser differs from a reply that is nothing but a verdict"
DISPUTED = "the parser says the opposite of the reply"
_CHOICE = r"(present|absent|none)\b"
_DEMANDED_FORM = re.compile(rf"(?i)\W*the answer\W*:\W*{_CHOICE}(?![-, ]+\w)(?!\W*(?:or\W*)?{_CHOICE})")
_CODES = {name: code for code, name in ANSWER_NAMES.items()}


@dataclass(frozen=True)
class ReplyParser:
    backend: Backend
    seed: int

    def __call__(self, sha256: str, questions: Sequence[str], votes: Sequence[Vote]) -> list[Vote]:
        """The votes, each with the parser's reply if it waited for one."""
        requests = {
            position: Request(
                PARSER_TEMPLATE.format(reply=vote.reply), cell_seed(self.seed, "parse", sha256, question), PARSER_SYSTEM
            )
            for position, (question, vote) in enumerate(zip(questions, votes, strict=True))
            if waits_for_parser(vote)
        }
        try:
            replies = self.backend.generate(None, list(requests.values()), PARSER_TOKENS) if requests else []
            done = {n: replace(votes[n], parser_reply=reply.text) for n, reply in zip(requests, replies, strict=True)}
        except NotFiniteError:
            done = {n: replace(votes[n], answer=NONE, reason=NOT_FINITE) for n in requests}
        return [done.get(position, vote) for position, vote in enumerate(votes)]


def waits_for_parser(vote: Vote) -> bool:
    """A parser that is given nothing invents an answer."""
    return vote.answer is None and vote.parser_reply is None and not is_silent(vote.reply)


def with_answers(prompt: Prompt, attributes: Sequence[Attribute], votes: Sequence[Vote]) -> list[Vote]:
    """The votes, with an answer read for each that has none yet."""
    unread = [position for position, vote in enumerate(votes) if vote.answer is None]
    read = meanings(prompt, [(attributes[position], votes[position].reply or "") for position in unread])
    done = {position: _settled(votes[position], own) for position, own in zip(unread, read, strict=True)}
    return [done.get(position, vote) for position, vote in enumerate(votes)]


def _settled(vote: Vote, own: Meaning) -> Vote:
    answer, reason = own.answer, None
    if vote.parser_reply is not None and not is_silent(vote.reply):
        if not (form := _DEMANDED_FORM.match(vote.parser_reply)):
            reason = MALFORMED
        elif (parsed := _CODES[form[1].lower()]) != own.answer:
            if own.is_bare:
                reason = OVERRULED
            elif NONE in (parsed, own.answer):
                answer = parsed
            else:
                answer, reason = NONE, DISPUTED
    return replace(vote, answer=answer, reason=reason or (UNCLEAR if answer == NONE else None))


def cell_seed(seed: int, step: str, sha256: str, question: str) -> int:
    """A seed that depends on the cell alone, so that batching and resuming change no draw."""
    return int.from_bytes(hashlib.sha256(f"{seed}/{step}/{sha256}/{question}".encode()).digest()[:4]) >> 1
