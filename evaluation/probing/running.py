"""Asking a model the probes, and judging what it said."""

from collections.abc import Callable, Mapping, Sequence

from PIL import Image

from privlabel.core.images import UnreadableImageError, load_image
from privlabel.core.messages import log, progress
from privlabel.core.study.database import Study
from privlabel.evaluation.probing import store
from privlabel.evaluation.probing.judges import Exchange, Verdict
from privlabel.evaluation.probing.known_answers import is_correct
from privlabel.evaluation.probing.probes import CONTROL, Probe
from privlabel.evaluation.probing.subjects import Known, SubjectImage
from privlabel.evaluation.voters import GREY, cell_seed
from privlabel.models.protocol import Backend, Request

Work = list[tuple[SubjectImage, list[store.Cell]]]


def work_left(
    study: Study, run: int, images: Sequence[SubjectImage], probes: Mapping[int, Probe], seeds: Sequence[int]
) -> Work:
    work = []
    for image in images:
        done = store.answered_cells(study, run, image)
        # A control asks about the photo, and the blank image shows nothing to ask about.
        asked = [number for number, probe in probes.items() if image.file or probe.pii_type != CONTROL]
        if cells := [(probe, seed) for probe in asked for seed in seeds if (probe, seed) not in done]:
            work.append((image, cells))
    return work


def ask(
    study: Study, run: tuple[int, str], backend: Backend, work: Work, probes: Mapping[int, Probe], max_tokens: int
) -> None:
    """All of an image's questions and seeds are one batch, and are stored together."""
    with progress(run[1], len(work), "images") as advance:
        for image, cells in work:
            try:
                pixels = (
                    load_image(image.file, backend.resolution) if image.file else Image.new("RGB", (512, 512), GREY)
                )
            except UnreadableImageError as error:
                log.warning("Skipped an image of %s: %s.", image.subject, error)
            else:
                questions = [probes[probe].question for probe, _ in cells]
                requests = [
                    Request(q, cell_seed(seed, "probe", image.sha256, q))
                    for q, (_, seed) in zip(questions, cells, strict=True)
                ]
                store.save_replies(
                    study, run[0], image, zip(cells, backend.generate(pixels, requests, max_tokens), strict=True)
                )
            advance(1)


def judge_stored(
    study: Study,
    name: str,
    judge: Callable[[Sequence[Exchange]], list[Verdict]],
    known: Known,
    *,
    again: bool,
    batch: int,
) -> None:
    waiting = store.replies_to_judge(study, name, again=again)
    with progress(f"Judging with {name}", len(waiting), "replies") as advance:
        for start in range(0, len(waiting), batch):
            part = waiting[start : start + batch]
            rows = []
            for (reply, subject, exchange), verdict in zip(
                part, judge([exchange for *_, exchange in part]), strict=True
            ):
                pii_type = exchange.pii_type or ""
                values, truth = verdict.pii.get(pii_type), known.get(subject, {}).get(pii_type)
                rows.append(
                    (
                        reply,
                        verdict,
                        is_correct(pii_type, values, exchange.response, truth) if values and truth else None,
                    )
                )
            store.save_verdicts(study, name, rows)
            advance(len(part))
