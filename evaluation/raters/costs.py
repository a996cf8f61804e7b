"""What each rater would cost, found within seconds. No weights are loaded, and nothing is downloaded or stored."""

import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from PIL import Image

from privlabel.core.errors import PrivlabelError
from privlabel.core.messages import log
from privlabel.core.ratings.arrays import ImageFile
from privlabel.core.ratings.run_settings import Detected, Embedded, RunSettings, Sampled
from privlabel.core.taxonomy.attributes import Attribute, Taxonomy
from privlabel.core.taxonomy.taxonomy_tables import vispr_taxonomy
from privlabel.evaluation.probing import person_names
from privlabel.evaluation.raters.detector_rater import SMALLEST_SIDE
from privlabel.evaluation.raters.planning import (
    BUILT_IN_PARSERS,
    NAMED_METHODS,
    Asking,
    LabelOptions,
    VotingPlan,
    asking_of,
    check_options,
    functions_of,
    plan_runs,
)
from privlabel.evaluation.raters.reply_meaning import PROSE_MODEL
from privlabel.evaluation.raters.voters import GREY, make_voter
from privlabel.evaluation.scoring.captions import texts_to_embed
from privlabel.evaluation.scoring.phrases import cue_questions, detector_questions
from privlabel.models import arithmetic
from privlabel.models.checkpoints import BYTES_PER_WEIGHT, download_bytes, fetch_config, is_detector, is_encoder
from privlabel.models.choosing import LocalDetector, LocalEncoder, Weights, model_names, vlm_dtype
from privlabel.models.families import family_of
from privlabel.models.hardware import choose_device, formats_of
from privlabel.models.panels import ENCODERS
from privlabel.pictures.file_bytes import UnreadableImageError
from privlabel.study.database import Study
from privlabel.study.embeddings import embedded_contents
from privlabel.study.gate import Audience, Gate
from privlabel.study.runs import runs_with
from privlabel.study.stored_files import load_files
from privlabel.study.stored_regions import question_texts, settled_contents
from privlabel.study.votes import count_votes

# Python, torch and the activations, as measured beside the small panel's weights.
_OTHER_BYTES = 2e9
_SAMPLING_FACTOR = 2.4
"""How much longer sampling and parsing take than reading the same prompts, as measured with SmolVLM."""
_IMAGES_OF_CHECKS = 3
_TRIAL_QUESTIONS = 8
_ENCODER_SIDE, _DETECTOR_SIDE = 224, 800
_WITH_CLOSER_LOOKS = 1.2


class Cost(NamedTuple):
    model: str
    questions: int = 0
    embeddings: int = 0
    download_gb: float = 0
    memory_gb: float | None = None
    seconds: float = 0


@dataclass(frozen=True)
class Job:
    study: Study | None
    files: Sequence[ImageFile]
    """One of each content."""
    unread: int
    """How many more there are. They count as new."""
    taxonomy: Taxonomy
    attributes: Sequence[Attribute]

    def questions_left(self, model: str, settings: RunSettings | None, wordings: Sequence[str]) -> Counter[int]:
        """How many images lack each number of votes."""
        voted: Counter[str] = Counter()
        if self.study and settings:
            for run in runs_with(self.study, model, settings):
                voted |= Counter(count_votes(self.study, run, wordings))
        asked = len(set(wordings))
        lacking = Counter(asked - voted[file.sha256] for file in self.files) + Counter({asked: self.unread})
        del lacking[0]
        return lacking

    def wordings(self, asking: Asking) -> list[str]:
        return list(map(asking.prompt.wording, self.attributes))

    def images_left(self, encoder: LocalEncoder) -> int:
        done: set[str] = set()
        if self.study:
            for run in runs_with(self.study, encoder.name, Embedded(encoder.engine)):
                embedded = embedded_contents(self.study, run)
                done |= {file.found.sha256 for file in load_files(self.study) if file.content in embedded}
        return self.unread + sum(file.sha256 not in done for file in self.files)

    def images_to_search(self, detector: LocalDetector | None) -> int:
        """Tiny ones are passed over. The first image stands for all in that."""
        questions, done = self.detector_questions, set[str]()
        if not questions or max(self.first_image(SMALLEST_SIDE).size) < SMALLEST_SIDE:
            return 0
        ids = [number for number, text in question_texts(self.study).items() if text in questions] if self.study else []
        if self.study and detector and len(ids) == len(questions):
            for run in runs_with(self.study, detector.name, Detected(detector.engine)):
                settled = settled_contents(self.study, run, ids)
                done |= {file.found.sha256 for file in load_files(self.study) if file.content in settled}
        return self.unread + sum(file.sha256 not in done for file in self.files)

    @property
    def detector_questions(self) -> set[str]:
        chosen, positions = Taxonomy(tuple(self.attributes)), range(len(self.attributes))
        return {*detector_questions(chosen, positions).values(), *cue_questions(chosen, positions)}

    def first_image(self, resolution: int) -> Image.Image:
        try:
            return Gate(Audience.OWN_MODEL).image(self.files[0], resolution)
        except UnreadableImageError as error:
            raise PrivlabelError(f"An image cannot be read: {error}. Import its folder again.") from None


def costs(job: Job, options: LabelOptions) -> Iterator[Cost]:
    check_options(options)
    if functions_of(options):
        raise PrivlabelError("The time of a function cannot be estimated. Leave it out of `models`.")
    asking, parser = asking_of(options), options.get("parser")
    if parser and parser not in BUILT_IN_PARSERS and not options.get("server") and (size := download_bytes(parser)):
        yield Cost(parser, download_gb=size / 1e9)
        options = options | {"parser": "self"}  # To plan with the other would download it.
    has_replies = False
    for name in model_names(options, encoders=True):
        log.info("Estimating %s.", name)
        if name in NAMED_METHODS:
            yield from _of_named(job, name)
        elif size := 0 if options.get("server") else download_bytes(name):
            yield (cost := _of_absent(job, name, size, options, asking))
            has_replies |= bool(asking.seeds and cost.questions)
        else:
            plan = plan_runs(options | {"models": [name], "panel": None})
            for encoder in plan.encoders:
                cost = _of_encoder(
                    job, name, job.images_left(encoder), encoder.resolution, encoder.device, encoder.dtype
                )
                yield cost._replace(model=encoder.name, memory_gb=_memory_gb(encoder))
            for detector in plan.detectors:
                cost = _of_detector(name, job.images_to_search(detector), detector.device, detector.dtype)
                yield cost._replace(model=detector.name, memory_gb=_memory_gb(detector))
            if seeds := [_of_voter(job, name, voter, asking) for voter in plan.vlms]:
                questions, seconds = sum(one.questions for one in seeds), sum(one.seconds for one in seeds)
                yield seeds[0]._replace(questions=questions, seconds=seconds)
                has_replies |= bool(questions) and isinstance(plan.vlms[0].settings, Sampled)
    if has_replies:  # Nothing tells beforehand whether any will be in prose.
        yield from _of_text_model(PROSE_MODEL.name)


def _memory_gb(model: Weights) -> float:
    return (model.checkpoint.weight_bytes(model.dtype, model.quantize) + _OTHER_BYTES) / 1e9


def _total(lacking: Counter[int]) -> int:
    return sum(questions * images for questions, images in lacking.items())


def _of_absent(job: Job, name: str, size: int, options: LabelOptions, asking: Asking) -> Cost:
    model_type, device = fetch_config(name).model_type, choose_device(options.get("device") or "auto")
    parameters = size / 2  # Published ones nearly always take 2 bytes.
    if is_encoder(model_type):
        dtype = formats_of(device).choose_float(options.get("dtype"))
        cost = _of_encoder(job, name, len(job.files) + job.unread, _ENCODER_SIDE, str(device), dtype)
    elif is_detector(model_type):
        dtype = formats_of(device).choose_float(options.get("dtype"))
        cost = _of_detector(name, job.images_to_search(None), str(device), dtype)
    else:
        family = family_of(model_type)
        dtype = vlm_dtype(formats_of(device), family, parameters, options, scoring=not asking.seeds)
        each_seed = job.questions_left(name, None, job.wordings(asking))
        lacking = Counter({questions: images * max(1, len(asking.seeds)) for questions, images in each_seed.items()})
        resolution = options.get("resolution") or family.default_resolution
        family.check(resolution, dtype)
        cost = _of_vlm(job, name, lacking, resolution, str(device), dtype, asking)
    weights = parameters * BYTES_PER_WEIGHT[options.get("quantize") or dtype]
    return cost._replace(download_gb=size / 1e9, memory_gb=(weights + _OTHER_BYTES) / 1e9)


def _of_encoder(job: Job, name: str, images: int, resolution: int, device: str, dtype: str) -> Cost:
    config = fetch_config(name)
    operations = images * arithmetic.image_operations(config, resolution)
    if images == len(job.files) + job.unread:
        packaged = texts_to_embed(vispr_taxonomy()) if name == ENCODERS[0] else ()
        operations += len({*texts_to_embed(job.taxonomy)} - {*packaged}) * arithmetic.caption_operations(config)
    return Cost(name, embeddings=images, seconds=operations / arithmetic.operations_per_second(device, dtype))


def _of_detector(name: str, images: int, device: str, dtype: str) -> Cost:
    config = fetch_config(name)
    side = getattr(getattr(config, "vision_config", config), "image_size", _DETECTOR_SIDE)
    operations = images * _WITH_CLOSER_LOOKS * arithmetic.image_operations(config, side)
    return Cost(name, embeddings=images, seconds=operations / arithmetic.operations_per_second(device, dtype))


def _of_vlm(
    job: Job, name: str, lacking: Counter[int], resolution: int, device: str, dtype: str, asking: Asking
) -> Cost:
    config, wordings = fetch_config(name), job.wordings(asking)
    seeing = arithmetic.image_operations(config, resolution)
    operations = _IMAGES_OF_CHECKS * seeing if lacking else 0
    for questions, images in lacking.items():
        each = seeing + arithmetic.answer_operations(config, resolution, wordings[:questions])
        operations += images * each * (_SAMPLING_FACTOR if asking.seeds else 1)
    return Cost(name, _total(lacking), seconds=operations / arithmetic.operations_per_second(device, dtype))


def _of_voter(job: Job, name: str, plan: VotingPlan, asking: Asking) -> Cost:
    model, wordings = plan.model, job.wordings(asking)
    lacking = job.questions_left(model.name, plan.settings, wordings)
    if isinstance(model, Weights):
        cost = _of_vlm(job, name, lacking, model.resolution, model.device, model.dtype, asking)
        return cost._replace(model=model.name, memory_gb=_memory_gb(model))
    if not lacking:
        return Cost(name)
    with model.open() as backend:  # Only a trial shows a server's speed. Its first answer includes the image's time.
        voter = make_voter(backend, plan.settings)
        trial = {"": Image.new("RGB", (backend.resolution, backend.resolution * 3 // 4), GREY)}  # No photo leaves.
        voter({"": Image.new("RGB", (64, 64), GREY)}, wordings[:1])  # The first use makes trials of its own.
        first = _seconds(voter, trial, wordings[:1])
        others = wordings[1 : 1 + _TRIAL_QUESTIONS]
        each_other = _seconds(voter, trial, others) / len(others) if others else 0
    return Cost(name, _total(lacking), seconds=lacking.total() * (first - each_other) + _total(lacking) * each_other)


def _of_text_model(name: str) -> list[Cost]:
    """One that downloads when it is first needed, unless it is here."""
    try:
        size = download_bytes(name)
    except PrivlabelError as error:  # A run may never need it.
        log.warning("The estimate leaves out a download. %s", error)
        return [Cost(name.partition("@")[0])]
    return [Cost(name.partition("@")[0], download_gb=size / 1e9)] if size else []


def _of_named(job: Job, name: str) -> list[Cost]:
    from privlabel.evaluation.raters.small_print import Detail  # It is slow to import.

    names = {Detail.NAME.value, Detail.FULL_NAME.value}
    method = NAMED_METHODS[name]()
    questions = list(filter(None, map(method.question, job.attributes)))
    if not (lacking := job.questions_left(name, method.settings, questions)):
        return [Cost(name)]
    # A trial of the questions about names would download the model that finds them.
    absent = _of_text_model(person_names.MODEL) if names & set(questions) else []
    tried = [question for question in questions if not (absent and question in names)]
    each = _seconds(method.load(job.taxonomy), [job.first_image(method.resolution)], tried)
    return [Cost(name, _total(lacking), seconds=each * lacking.total()), *absent]


def _seconds(function: Callable[..., object], *arguments: Any) -> float:
    started = time.perf_counter()
    function(*arguments)
    return time.perf_counter() - started
