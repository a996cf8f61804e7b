"""The rater that reads. It keeps a vote and a box for each detail, and never the text."""

import json
from collections.abc import Generator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

from privlabel.core.errors import PrivlabelError
from privlabel.core.ratings.arrays import ABSENT, PRESENT, Run
from privlabel.core.ratings.run_settings import Read
from privlabel.core.study.attributes import load_taxonomy
from privlabel.core.study.database import Study
from privlabel.core.study.files import StoredFile
from privlabel.core.study.runs import add_run, runs_with
from privlabel.core.study.votes import Vote, save_votes, set_questions, voted_contents
from privlabel.evaluation.raters.protocol import readable
from privlabel.evaluation.raters.small_print import Detail, detail_of, find_details
from privlabel.models.ocr import OCR, RESOLUTION, TextReader


@dataclass(frozen=True)
class ReadingRater:
    study: Study
    run: Run
    questions: Mapping[int, str]
    """Each a `Detail`, by id."""
    place = "on cpu"

    def finished(self) -> set[int]:
        return voted_contents(self.study, self.run, self.questions)

    def rate(self, files: Sequence[StoredFile]) -> Generator[int, None, None]:
        details = {question: Detail(text) for question, text in self.questions.items()}
        for file, image in readable(self.study, files, RESOLUTION // 2, 1):
            lines = self._reader.read(image)
            found = find_details([line.text for line in lines], set(details.values()))
            votes = []
            for question, detail in details.items():
                p_present, line = found[detail]
                box = json.dumps(lines[line].box) if line is not None and p_present > 0.5 else None
                votes.append((question, Vote(PRESENT if box else ABSENT, p_present, box=box)))
            save_votes(self.study, self.run, file.content, votes)
            yield 1

    def complete(self) -> None:
        """It has no work without an image."""

    @cached_property
    def _reader(self) -> TextReader:
        return TextReader()


def reading_rater(study: Study, settings: Read, attributes: Sequence[int]) -> ReadingRater:
    """It is asked about those of the attributes that are text."""
    taxonomy = load_taxonomy(study)
    details = {position: detail.value for position in attributes if (detail := detail_of(taxonomy[position]))}
    if not details:
        raise PrivlabelError(
            f"OCR can tell only these: {', '.join(Detail)}. No chosen attribute is named so. Leave out --model ocr."
        )
    run = next(iter(runs_with(study, OCR, settings)), None) or add_run(study, OCR, settings, OCR)
    return ReadingRater(study, run, set_questions(study, run, details))
