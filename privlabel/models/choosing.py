"""From a user's options to models that are ready to open, here or on a server."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Protocol, TypedDict

from privlabel.core.arguments import as_list
from privlabel.core.errors import PrivlabelError, require_choice
from privlabel.core.messages import log
from privlabel.core.prompts.prompt import Sampling
from privlabel.core.ratings.run_settings import Engine, Provenance
from privlabel.models.checkpoints import Checkpoint, fetch_checkpoints
from privlabel.models.families import Family, family_of
from privlabel.models.number_formats import Formats
from privlabel.models.panels import DETECTOR, ENCODERS, PANELS, WITH_DETECTOR
from privlabel.models.protocol import Backend, Detector, Encoder
from privlabel.models.provenance import model_versions
from privlabel.pictures.sight import Sight

QUANTIZATIONS = ("8bit", "4bit")


class ModelOptions(TypedDict, total=False):
    """Which models run, and where. None means the default."""

    panel: str | None
    """(quick|small|paper) A named panel; small by default. quick is the image encoders and the detector alone."""
    models: Sequence[str] | None
    """(--model ID ...) A Hub id, a folder, a server's model, or ocr. Replaces the default panel, or adds to --panel."""
    resolution: int | None
    """(PIXELS) The longer side at which VLMs see an image: by default 512 for SmolVLM, and up to 1024 for others."""
    device: str | None
    dtype: str | None
    """(float32|bfloat16|float16|int8) The models' number format; by default what suits the device."""
    quantize: str | None
    """(8bit|4bit) Load the weights quantised, with bitsandbytes, to fit a small GPU."""
    server: str | None
    concurrency: int | None
    """Requests in flight to the server; 8 by default."""


class Model(Protocol):
    @property
    def name(self) -> str: ...

    @property
    def engine(self) -> Engine: ...

    @property
    def place(self) -> str: ...

    @property
    def footprint(self) -> Counter[str]: ...

    def open(self) -> AbstractContextManager[Backend]: ...

    def provenance(self, asked: Sampling | None) -> Provenance:
        """Once it has answered. None is for answers that were not sampled."""


@dataclass(frozen=True)
class Weights:
    """A model that transformers runs, here or on a Ray worker."""

    checkpoint: Checkpoint
    device: str
    dtype: str
    resolution: int
    quantize: str | None = None
    sampling: str | None = None

    @property
    def name(self) -> str:
        return self.checkpoint.model

    @property
    def engine(self) -> Engine:
        return Engine(
            "transformers", self.resolution, self.checkpoint.revision, self.dtype, self.quantize, sampling=self.sampling
        )

    @property
    def place(self) -> str:
        return f"on {self.device} in {self.dtype}"

    @cached_property
    def footprint(self) -> Counter[str]:
        return Counter(
            {self.device: self.checkpoint.weight_bytes(self.dtype, self.quantize or {"int8": "8bit"}.get(self.dtype))}
        )

    def open(self) -> AbstractContextManager[Any]:
        raise NotImplementedError


class LocalModel(Weights):
    def open(self) -> AbstractContextManager[Backend]:
        from privlabel.models.in_process import open_backend

        return open_backend(self.checkpoint, self.device, self.dtype, self.resolution, self.quantize)

    def provenance(self, asked: Sampling | None) -> Provenance:
        from privlabel.models.sampling import in_effect, own_settings

        if asked is None:
            return model_versions()
        return {**model_versions(), **in_effect(own_settings(self.checkpoint), asked), "max_tokens": asked.max_tokens}


class LocalEncoder(Weights):
    def open(self) -> AbstractContextManager[Encoder]:
        from privlabel.models.encoders import open_encoder

        return open_encoder(self.checkpoint, self.device, self.dtype, self.resolution)

    def sight(self) -> Sight:
        from privlabel.models.encoders import sight_of

        return sight_of(self.checkpoint, self.resolution)


class LocalDetector(Weights):
    def open(self) -> AbstractContextManager[Detector]:
        from privlabel.models.detectors import open_detector

        return open_detector(self.checkpoint, self.device, self.dtype, self.resolution)


_AnyModel = Model | LocalEncoder | LocalDetector


@dataclass(frozen=True)
class Chosen:
    seeing: list[Model]
    encoders: list[LocalEncoder]
    detectors: list[LocalDetector]
    text_only: list[Model]


def model_names(options: ModelOptions, *, encoders: bool) -> list[str]:
    """Without `encoders`, a named panel gives only its models that reply."""
    require_choice("panel", panel := options.get("panel") or "small", PANELS)
    named = [*ENCODERS, *[DETECTOR] * (panel in WITH_DETECTOR), *PANELS[panel]] if encoders else PANELS[panel]
    if (given := options.get("models")) is None:
        return list(named)
    return list(dict.fromkeys([*(named if options.get("panel") else ()), *as_list(given)]))


def check_model_options(options: ModelOptions) -> None:
    if options.get("server"):
        if not options.get("models"):
            raise PrivlabelError("Name the server's model with --model.")
        if any(options.get(name) for name in ("device", "dtype", "quantize")):
            raise PrivlabelError("The server chooses its device, dtype and quantisation. Leave those options out.")
    elif options.get("concurrency") is not None:
        raise PrivlabelError("--concurrency goes with --server.")
    if quantize := options.get("quantize"):
        require_choice("quantisation", quantize, QUANTIZATIONS)
        if options.get("dtype") == "int8":
            raise PrivlabelError("Give either --dtype int8 or --quantize.")


def choose_models(
    options: ModelOptions,
    text_only: Sequence[str] = (),
    *,
    encoders: bool = False,
    scoring: bool = False,
    workers: Formats | None = None,
) -> Chosen:
    """From options that `check_model_options` has passed. Access to all is checked before any is downloaded.

    With `scoring`, no reply will be sampled. `workers` is for the devices of a cluster, in place of this machine's.
    """
    names = model_names(options, encoders=encoders)
    opened = _choose(names, text_only, options, scoring, workers)
    by_model = {opened[name].name: opened[name] for name in names}
    if any(by_model[opened[name].name] != opened[name] for name in names):
        raise PrivlabelError("A panel has one run per model. Label each revision of a model in turn.")
    chosen = Chosen(
        _answering(by_model.values()),
        [model for model in by_model.values() if isinstance(model, LocalEncoder)],
        [model for model in by_model.values() if isinstance(model, LocalDetector)],
        _answering(opened[name] for name in text_only),
    )
    if not encoders and not (names or options.get("panel")):
        raise PrivlabelError("The list of models is empty. Name one, or leave `models` out for the default panel.")
    if not encoders and (chosen.encoders or chosen.detectors or not names):
        raise PrivlabelError("An image encoder or a detector gives no replies. Choose another --panel or --model.")
    return chosen


def choose_text_model(name: str, options: ModelOptions) -> Model:
    check_model_options(options | {"models": [name]})
    return _answering(_choose([], [name], options).values())[0]


def _answering(models: Iterable[_AnyModel]) -> list[Model]:
    return [model for model in models if not isinstance(model, LocalEncoder | LocalDetector)]


def _choose(
    seeing: Sequence[str],
    text_only: Sequence[str],
    options: ModelOptions,
    scoring: bool = False,
    workers: Formats | None = None,
) -> Mapping[str, _AnyModel]:
    if server := options.get("server"):
        from privlabel.models.server import server_models

        return server_models(server, seeing, text_only, options.get("resolution"), options.get("concurrency"))

    from privlabel.models.encoders import input_side, masks_at_random
    from privlabel.models.hardware import choose_device, formats_of, require_room
    from privlabel.models.quantizing import published_method, require_bitsandbytes
    from privlabel.models.sampling import departures

    device, asked = choose_device(options.get("device") or "auto"), options.get("dtype")
    (workers or formats_of(device)).choose(asked)  # A wrong one is refused before any download.
    if quantize := options.get("quantize"):
        require_bitsandbytes()
    if device.type != "cpu" and set(seeing) - {*ENCODERS, DETECTOR} == set(PANELS["small"]):
        log.info("This machine has a GPU. A larger panel would do better: try --panel paper, or --model.")
    models: dict[str, _AnyModel] = {}
    for name, checkpoint in fetch_checkpoints(seeing, text_only).items():
        runs_here = not (workers and name in seeing)  # A parser does, also beside a cluster.
        formats = workers if workers and not runs_here else formats_of(device)
        dtype = float_dtype = formats.choose_float(asked)
        if checkpoint.is_encoder:  # It is small, and knows one size.
            sampling = "unmasked" if masks_at_random(checkpoint) else None
            models[name] = LocalEncoder(checkpoint, str(device), dtype, input_side(checkpoint), sampling=sampling)
            continue
        if checkpoint.is_detector:
            models[name] = LocalDetector(checkpoint, str(device), dtype, input_side(checkpoint))
            continue
        published_method(checkpoint, quantize)  # One that cannot be loaded is refused before any model runs.
        family = family_of(checkpoint.model_type)
        resolution = family.default_resolution if (given := options.get("resolution")) is None else given
        family.check(resolution if name in seeing else family.default_resolution, dtype)
        sampling = None
        if name in seeing:
            processor = _image_text_processor(checkpoint)
            resolution = family.view(processor, resolution).resolution
            sampling = None if scoring else departures(checkpoint, processor)
            dtype = vlm_dtype(formats, family, checkpoint.parameters, options, scoring=scoring)
        if runs_here:
            require_room(checkpoint, str(device), float_dtype, quantize)
        models[name] = LocalModel(checkpoint, str(device), dtype, resolution, quantize, sampling)
    return models


def vlm_dtype(formats: Formats, family: Family, parameters: float, options: ModelOptions, *, scoring: bool) -> str:
    """int8 is the default only where its accuracy has been measured."""
    is_measured = scoring and 0 < parameters <= family.int8_up_to and not options.get("quantize")
    return formats.choose(options.get("dtype"), tolerates_int8=is_measured)


def _image_text_processor(checkpoint: Checkpoint) -> Any:
    from privlabel.models.in_process import load_processor

    processor = load_processor(checkpoint)
    if not hasattr(processor, "tokenizer"):  # It is itself the tokenizer, which is all that was found.
        raise PrivlabelError(f"{checkpoint.model} has no processor for images. Save one there with save_pretrained.")
    return processor
