"""A model that answers questions. Each image's votes are committed as it finishes, so a stopped run resumes."""

from collections.abc import Iterator, Mapping
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from itertools import groupby
from typing import Any

from privlabel.core.errors import PrivlabelError
from privlabel.core.messages import progress
from privlabel.core.prompts.prompt_files import PROMPTS
from privlabel.core.ratings.arrays import Run
from privlabel.core.ratings.run_settings import Provenance, Sampled, Voting
from privlabel.core.wording import some
from privlabel.evaluation.raters.batch_rater import CPU_BATCH, BatchRater
from privlabel.evaluation.raters.rater import Batch, Diet, Steps, warn_of_nan
from privlabel.evaluation.raters.reply_parser import ReplyParser, waits_for_parser, with_answers
from privlabel.evaluation.raters.voters import UNLIKELY, make_voter
from privlabel.models.choosing import Model
from privlabel.models.protocol import NOT_FINITE, Backend
from privlabel.models.residents import Residents, Worker
from privlabel.pictures.sight import Sight
from privlabel.study.database import Study
from privlabel.study.runs import note_provenance
from privlabel.study.stored_files import StoredFile
from privlabel.study.votes import (
    Vote,
    asked_attributes,
    asked_questions,
    has_answers,
    is_silent,
    save_votes,
    unparsed_contents,
    unparsed_votes,
    voted_contents,
)

_GPU_BATCH = 16
_NEARLY_ALL, _FEWEST_VOTES, _ENOUGH_VOTES = 0.9, 4, 50
_Results = Iterator[list[tuple[tuple[StoredFile, Mapping[int, str]], list[Vote]]]]
"""In batches, each file with the wordings that it was asked, by id, and its votes on them."""


@dataclass
class VlmRater(BatchRater[Model]):
    settings: Voting
    parser: Model | None
    """Where it is another model."""
    questions: Mapping[int, str]
    """The wordings, by id."""

    def finished(self) -> set[int]:
        return voted_contents(self.study, self.run, self.questions)

    def diet(self, images: int) -> Diet:
        """A cluster's workers get decoded pixels, so they need no disk in common with the driver."""
        if self.cluster:
            size = self._batch_size(min(self.cluster.cpus_each, CPU_BATCH), _GPU_BATCH, images)
            return Diet(Sight(self.model.engine.resolution), size)
        with self.residents.using(self.model) as backend:
            prepare = partial(backend.prepare, system=self.settings.prompt.system)
            return Diet(Sight(backend.resolution, prepare), backend.batch_size)

    def rate(self, batches: Iterator[Batch]) -> Steps:
        results = self._results(batches)
        if not has_answers(self.study, self.run):
            results = self._if_it_answers(results)
        attributes, is_noted = asked_attributes(self.study, self.run), False
        for batch in results:
            if not is_noted:
                note_provenance(self.study, self.run, self._provenance())
                is_noted = True
            for (file, questions), votes in batch:
                try:
                    if isinstance(self.settings, Sampled) and not self.parser:
                        votes = with_answers(self.settings.prompt, [attributes[one] for one in questions], votes)
                finally:  # Replies that could not be read are kept for later.
                    save_votes(self.study, self.run, file.content, zip(questions, votes, strict=True))
                if any(vote.reason == NOT_FINITE for vote in votes):
                    warn_of_nan(self.run, file)
            yield [file for (file, _), _ in batch]

    def complete(self) -> None:
        if isinstance(self.settings, Sampled):
            parser = None if self.settings.parser == "rules" else self.parser or self.model
            parse_replies(self.study, self.run, self.settings, parser, self.residents)

    def _provenance(self) -> list[Provenance]:
        own = self.model.provenance(self.settings.sampling if isinstance(self.settings, Sampled) else None)
        return [{**own, **theirs} for theirs in self.cluster.versions] if self.cluster else [own]

    def _if_it_answers(self, results: _Results) -> _Results:
        """Hold a new run's votes back until it has shown that it answers. Stored, they would not be asked again."""
        held, asked, unanswered = [], 0, 0
        for batch in results:
            held.append(batch)
            asked += sum(len(votes) for _, votes in batch)
            unanswered += sum(_says_nothing(vote) for _, votes in batch for vote in votes)
            if unanswered < _NEARLY_ALL * asked or (asked >= _ENOUGH_VOTES and sum(map(len, held)) > 1):
                break
        if asked >= _FEWEST_VOTES and unanswered >= _NEARLY_ALL * asked:
            prompt = self.settings.prompt
            own_words = f" Or it does not answer {prompt.name} with {some([*prompt.present, *prompt.absent], 9)}."
            raise PrivlabelError(
                f"{self.run.name} gave no answer to {unanswered} of its first {asked} questions, so it was stopped and "
                "they were not stored. Its replies begin with something else, as those of a model that always thinks "
                "first do. Use its Instruct version, turn thinking off on the server, or leave the model out."
                + own_words
                * (prompt not in PROMPTS.values())
            )
        yield from held
        yield from results

    def _missing(self, file: StoredFile) -> dict[int, str]:
        asked = asked_questions(self.study, self.run, file.content)
        return {number: text for number, text in self.questions.items() if number not in asked}

    def _results(self, batches: Iterator[Batch]) -> _Results:
        def jobs() -> Iterator[tuple[Any, Any]]:
            for batch in batches:
                for questions, group in groupby(batch, key=lambda pair: self._missing(pair[0])):
                    alike = list(group)
                    images = {file.found.sha256: image for file, image in alike}
                    yield [(file, questions) for file, _ in alike], (images, list(questions.values()))

        for keys, votes in self._map(partial(_worker, self.settings), jobs()):
            yield list(zip(keys, votes, strict=True))


def _says_nothing(vote: Vote) -> bool:
    # Any other reply can be read again afterwards, with `runs reparse`.
    return vote.reason == UNLIKELY or (vote.reply is not None and is_silent(vote.reply))


def _worker(settings: Voting, backend: Backend) -> Worker:
    voter = make_voter(backend, settings)
    return lambda payload: voter(*payload)


def parse_replies(study: Study, run: Run, settings: Sampled, parser: Model | None, residents: Residents) -> None:
    """Give answers to the run's stored replies that have none yet. This needs no image."""
    if not (contents := unparsed_contents(study, run)):
        return
    attributes = asked_attributes(study, run)
    with ExitStack() as stack:
        loaded = None
        advance = stack.enter_context(progress(f"Parsing {run.name}", len(contents), "images"))
        for content, sha256 in contents:
            questions, wordings, votes = map(list, zip(*unparsed_votes(study, run, content), strict=True))
            if parser and any(map(waits_for_parser, votes)):
                loaded = loaded or ReplyParser(stack.enter_context(residents.using(parser)), settings.seed)
                votes = loaded(sha256, wordings, votes)
            votes = with_answers(settings.prompt, [attributes[question] for question in questions], votes)
            save_votes(study, run, content, zip(questions, votes, strict=True))
            advance(1)
