"""Filling in a run's missing votes. Each image is committed as it finishes, so a stopped run resumes."""

from collections.abc import Mapping, Sequence

from PIL import Image

from privlabel.core.images import UnreadableImageError, load_image
from privlabel.core.messages import log, progress
from privlabel.core.parallel import map_ahead
from privlabel.core.ratings import ImageFile, Run
from privlabel.core.study.database import Study
from privlabel.core.study.files import StoredFile, record_problem
from privlabel.core.study.votes import asked_questions, save_votes, unparsed_contents, unparsed_replies
from privlabel.evaluation.voters import ReplyParser, Voter


def files_left(study: Study, run: Run, files: Sequence[StoredFile], questions: Mapping[int, str]) -> list[StoredFile]:
    """The files that lack a vote on any of the questions."""
    return [file for file in files if questions.keys() - asked_questions(study, run, file.content)]


def label_files(
    study: Study, run: Run, files: Sequence[StoredFile], questions: Mapping[int, str], voter: Voter, resolution: int
) -> None:
    def load(file: StoredFile) -> Image.Image | UnreadableImageError:
        try:
            return load_image(ImageFile(file.location, file.found.sha256), resolution)
        except UnreadableImageError as error:
            return error

    with progress(run.name, len(files), "images") as advance:
        for file, image in zip(files, map_ahead(load, files, ahead=1), strict=True):
            asked = asked_questions(study, run, file.content)
            if isinstance(image, UnreadableImageError):
                log.warning("Skipped %s: %s. Import its folder again to include it.", file.name, image)
                record_problem(study, file, str(image))
            # A copy of this image may have been labelled a moment ago.
            elif missing := [question for question in questions if question not in asked]:
                votes = voter(image, file.found.sha256, [questions[question] for question in missing])
                save_votes(study, run, file.content, zip(missing, votes, strict=True))
            advance(1)


def parse_replies(study: Study, run: Run, parser: ReplyParser) -> None:
    """Parse the run's stored replies that have no answer yet. This needs no image."""
    contents = unparsed_contents(study, run)
    with progress(f"Parsing {run.name}", len(contents), "images") as advance:
        for content, sha256 in contents:
            questions, wordings, replies = zip(*unparsed_replies(study, run, content), strict=True)
            save_votes(study, run, content, zip(questions, parser(sha256, wordings, replies), strict=True))
            advance(1)
