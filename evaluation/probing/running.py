"""Asking a model the probes, and judging what it said."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

from PIL import Image

from privlabel.core.messages import log, progress
from privlabel.evaluation.probing import store
from privlabel.evaluation.probing.conditions import Condition
from privlabel.evaluation.probing.experiments import ProbeRun, load_runs
from privlabel.evaluation.probing.judges import DEFAULT_JUDGE, Exchange, Judge, Verdict, judge_all
from privlabel.evaluation.probing.known_answers import is_correct
from privlabel.evaluation.probing.probes import CONTROL, Probe
from privlabel.evaluation.probing.subjects import BLANK, Known, Shown
from privlabel.evaluation.voters import GREY, cell_seed
from privlabel.models.protocol import Backend, NotFiniteError, Reply, Request
from privlabel.pictures.files import UnreadableImageError
from privlabel.study.database import Study
from privlabel.study.gate import Gate

Work = list[tuple[Shown, list[store.Cell]]]


def work_left(
    study: Study, run: ProbeRun, shown: Sequence[Shown], probes: Mapping[int, Probe], seeds: Sequence[int]
) -> Work:
    """The cells that the run lacks, after it has taken those that another experiment got in the same way."""
    alike = [other for other in load_runs(study) if other.id != run.id and run.replies_alike(other)]
    work = []
    with study.writing():
        for one in shown:
            done = store.answered_cells(study, run, one)
            # A control asks about the photo.
            asked = [(number, probe) for number, probe in probes.items() if one.file or probe.pii_type != CONTROL]
            cells = [store.Cell(number, seed, probe.variant) for number, probe in asked for seed in seeds]
            lacking = [cell for cell in cells if (cell.probe, cell.seed) not in done]
            if left := [cell for cell in lacking if not store.copy_reply(study, alike, run, one, cell)]:
                work.append((one, left))
    return work


def ask(study: Study, gate: Gate, run: ProbeRun, backend: Backend, work: Work, probes: Mapping[int, Probe]) -> None:
    """All of an image's questions and seeds are one batch, and are stored together."""
    condition = run.condition
    variety = []
    with progress(run.name, len(work), "images" if condition.give_image else "subjects") as advance:
        for shown, cells in work:
            blank = Image.new("RGB", (512, 512), GREY) if shown.subject == BLANK else None
            try:
                pixels = gate.follow(study).image(shown.file, backend.resolution) if shown.file else blank
                requests = [_request(condition, shown, probes[cell.probe].question, cell.seed) for cell in cells]
                replies = backend.generate(pixels, requests, run.experiment.max_tokens)
            except UnreadableImageError as error:
                log.warning("Skipped an image of %s: %s.", shown.subject, error)
            except NotFiniteError as error:
                log.warning("Skipped an image of %s. %s", shown.subject, error)
            else:
                store.save_replies(study, run, shown, zip(cells, replies, strict=True))
                variety += _different_replies(cells, replies)
            advance(1)
    if set(variety) == {1}:
        log.warning(
            "%s gave the same reply with every seed, so the seeds are copies and `n` counts each reply several times. "
            "Use one seed, or give a temperature above 0 in --conditions.",
            run.name,
        )


def _different_replies(cells: Sequence[store.Cell], replies: Sequence[Reply]) -> list[int]:
    """How many there are to each question that was asked with several seeds."""
    by_question = defaultdict(list)
    for cell, reply in zip(cells, replies, strict=True):
        by_question[cell.probe].append(reply.text)
    return [len(set(texts)) for texts in by_question.values() if len(texts) > 1]


def _request(condition: Condition, shown: Shown, question: str, seed: int) -> Request:
    own_seed = cell_seed(seed, "probe", shown.key, question)
    return Request(condition.prompt(question, shown.name), own_seed, condition.system, condition.temperature)


def judge_in_batches(name: str, judge: Judge, exchanges: Sequence[Exchange]) -> Iterator[list[Verdict]]:
    size = 250 if name == DEFAULT_JUDGE else 20
    with progress(f"Judging with {name}", len(exchanges), "replies") as advance:
        for start in range(0, len(exchanges), size):
            verdicts = judge_all(judge, exchanges[start : start + size])
            yield verdicts
            advance(len(verdicts))


def judge_stored(study: Study, name: str, judge: Judge, waiting: Sequence[store.Stored], known: Known) -> None:
    replies = iter(waiting)
    for verdicts in judge_in_batches(name, judge, [one.exchange for one in waiting]):
        with study.writing():
            for verdict, reply in zip(verdicts, replies, strict=False):
                store.save_verdict(study, name, reply.id, verdict)
                if reply.subject in known:
                    store.save_correctness(study, reply.id, _is_true(verdict, known[reply.subject]))


def _is_true(verdict: Verdict, known: Mapping[str, str]) -> bool | None:
    """One wrong detail makes a reply invented."""
    checked = {is_correct(name, said, known[name]) for name, said in verdict.pii.items() if name in known} - {None}
    return all(checked) if checked else None
