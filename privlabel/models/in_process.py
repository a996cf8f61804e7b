"""The back end that runs a model in this process, with transformers."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from functools import lru_cache
from typing import Any, TypeVar

import torch
import transformers
from PIL import Image
from transformers.models.auto import modeling_auto

from privlabel.core.errors import PrivlabelError, first_line
from privlabel.core.messages import log
from privlabel.core.prompts.prompt import Choices
from privlabel.models.chat import Chat
from privlabel.models.checkpoints import OWN_FILES, Checkpoint
from privlabel.models.cores import in_lanes, lanes_for
from privlabel.models.families import family_of
from privlabel.models.gpu_kernels import cudnn_attention, use_gpu_kernels
from privlabel.models.hardware import (
    formats_of,
    free_memory,
    is_lack_of_memory,
    keep_freed_memory,
    loading,
    naming_lack_of_memory,
)
from privlabel.models.packed import PackedEngine
from privlabel.models.panels import short_name
from privlabel.models.plain import PlainEngine
from privlabel.models.protocol import (
    NOT_FINITE,
    NotFiniteError,
    Prepared,
    Probabilities,
    Reply,
    Request,
    Shown,
    picture_of,
)
from privlabel.models.quantizing import quantization_options
from privlabel.models.reusing import ReusingEngine
from privlabel.models.sampling import add_end_tokens, end_tokens, is_finite, is_greedy
from privlabel.models.token_tree import plant_trees
from privlabel.models.views import trial_picture

Item = TypeVar("Item")
Result = TypeVar("Result")

TOLERANCES = {torch.float32: 0.01, torch.float16: 0.3, torch.bfloat16: 1.0}
"""How far a likely token's log-probability may differ between a fast path and the plain one."""
INT8_TOLERANCE = 3.0
_MOST_IMAGES, _MOST_REPLIES = 16, 256
_TRIAL_QUESTIONS = ["Is it day?", "Is it night?"]


class TransformersBackend:
    def __init__(self, model: Any, processor: Any, resolution: int, *, packed: bool = True) -> None:
        family = family_of(model.config.model_type)
        self.resolution = resolution
        self._model, self._dtype = model, model.dtype
        if model.device.type == "cuda":
            use_gpu_kernels(model)
        self._chat = Chat(processor, family, resolution)
        self._plain = PlainEngine(model, self._chat)
        self._engine: PackedEngine | ReusingEngine | PlainEngine = self._plain
        if packed and hasattr(processor, "tokenizer"):  # A text model's processor is its tokenizer.
            self._engine = PackedEngine(model, self._chat, family) if family.packs else ReusingEngine(model, self._chat)
        self._name = short_name(model.name_or_path) or "This model"
        self._greedy_unsaid = is_greedy(model.generation_config)
        add_end_tokens(model.generation_config, processor)  # Every path reads them from there.
        self._end_tokens = end_tokens(model.generation_config)
        # int8 picks its outliers per batch, so it rounds as coarsely as bfloat16 whatever the dtype.
        self._tolerance = TOLERANCES[torch.bfloat16 if getattr(model, "is_quantized", False) else model.dtype]
        self._checked: set[bool] = set()
        self._cost_unsaid = packed
        self._lanes = lanes_for(model, resolution) if self.is_packed else 1
        self.batch_size = max(self._lanes, _images_that_fit(model)) if self.is_packed else 1
        self._replies_at_once = _MOST_REPLIES

    @property
    def is_packed(self) -> bool:
        return isinstance(self._engine, PackedEngine)

    def prepare(self, image: Image.Image, system: str | None) -> Shown:
        if self._engine is self._plain:
            return image
        return Prepared(image, self._chat.prefix(image, system).to(self._dtype))

    @torch.inference_mode()
    @cudnn_attention(is_wanted=False)
    def score(
        self,
        images: Sequence[Shown | None],
        questions: Sequence[str],
        choices: Choices,
        system: str | None = None,
    ) -> list[list[Probabilities]]:
        self._check_once(images[0], questions)
        self._state_cost(images[0], questions)
        spellings = self._chat.spellings(choices)
        stems = sorted({tokens[:length] for tokens in spellings for length in range(len(tokens))})

        def score_batch(batch: Sequence[Shown | None]) -> list[list[Probabilities]]:
            shares = in_lanes(
                lambda share: self._engine.next_logits(share, questions, stems, system), batch, self._lanes
            )
            logits = torch.cat(shares)
            finite = is_finite(logits).all(dim=-1)
            if not finite.all():
                self._require_sound(batch[0])
            log_p = logits.log_softmax(dim=-1, dtype=torch.float32)
            paths = [
                torch.stack([log_p[..., stems.index(tokens[:n]), token] for n, token in enumerate(tokens)]).sum(dim=0)
                for tokens in spellings
            ]
            p, means_yes = torch.stack(paths).cpu().double().exp(), torch.tensor(list(spellings.values()))
            totals = torch.stack([p[means_yes].sum(dim=0), p[~means_yes].sum(dim=0)], dim=-1)
            return [
                [
                    Probabilities(*pair) if is_sound else Probabilities(0, 0, NOT_FINITE)
                    for pair, is_sound in zip(*image, strict=True)
                ]
                for image in zip(totals.tolist(), finite.tolist(), strict=True)
            ]

        results, self.batch_size = self._within_memory(score_batch, images, self.batch_size)
        return results

    @torch.inference_mode()
    @cudnn_attention(is_wanted=False)
    def generate(self, image: Shown | None, requests: Sequence[Request], max_tokens: int) -> list[Reply]:
        self._check_once(image, texts := [request.text for request in requests])
        self._state_cost(image, texts)
        if self._greedy_unsaid and requests[0].temperature is None:
            log.info("%s's own settings give one reply whatever the seed, so it samples at temperature 1.", self._name)
            self._greedy_unsaid = False
        try:
            replies, self._replies_at_once = self._within_memory(
                lambda batch: self._engine.sample(image, batch, max_tokens), requests, self._replies_at_once
            )
        except NotFiniteError:
            self._require_sound(image)
            raise
        return list(map(self._reply, replies))

    def _reply(self, tokens: Sequence[int]) -> Reply:
        has_ended = tokens[-1] in self._end_tokens  # Decoding keeps one that is not marked as special.
        return Reply(self._chat.decode(tokens[:-1] if has_ended else tokens), truncated=not has_ended)

    @torch.inference_mode()
    def use_int8(self) -> None:
        """One fixed picture sets the scales, so no vote depends on which of the user's images came first."""
        from privlabel.models.int8 import CALIBRATION_QUESTIONS, calibration_picture, use_int8

        picture = calibration_picture()
        self._check_once(picture, CALIBRATION_QUESTIONS)  # While in float: rounding would hide a fault.
        use_int8(self._model, lambda: self._engine.next_logits([picture], CALIBRATION_QUESTIONS, [()]))
        self._tolerance = INT8_TOLERANCE
        free_memory()

    def _within_memory(
        self, run: Callable[[Sequence[Item]], list[Result]], items: Sequence[Item], size: int
    ) -> tuple[list[Result], int]:
        """The results, and the batch size. When memory runs out, that is halved, and then the engine shrinks."""
        results: list[Result] = []
        while batch := items[len(results) : len(results) + size]:
            try:
                results += run(batch)
                continue
            except Exception as error:
                if not is_lack_of_memory(error) or not (len(batch) > 1 or self._engine.shrink()):
                    raise
                size = max(1, len(batch) // 2)
            # Only here has the exception let go of the failed batch's tensors.
            log.info("Memory ran out, so the batches are now half the size.")
            free_memory()
        return results, size

    def _check_once(self, shown: Shown | None, questions: Sequence[str]) -> None:
        """Tests hold each family to the plain path, but not with these weights or this release of transformers."""
        image = None if shown is None else picture_of(shown)  # The check has no system prompt.
        has_image = image is not None
        if self._engine is self._plain or has_image in self._checked:
            return
        few = list(dict.fromkeys([questions[0], questions[-1]]))
        plain = self._plain.next_logits([image], few, [()])
        if not is_finite(plain).all():
            image, few = _stand_in(image), _TRIAL_QUESTIONS
            plain = self._require_sound(image, self._plain)
        plain = plain.float().log_softmax(dim=-1)
        likely = plain.topk(3)
        try:
            fast = self._engine.next_logits([image], few, [()]).float().log_softmax(dim=-1)
            gap = float((fast.gather(-1, likely.indices) - likely.values).abs().max())
            problem = None if gap <= self._tolerance else f"differs from the plain one by {gap:.2g} in log-probability"
        except Exception as error:  # A family that nobody has tried can fail in any way.
            problem = f"fails ({first_line(error)})"
        self._checked.add(has_image)
        if problem:
            log.warning("For %s the fast path %s, so the plain path runs.", self._name, problem)
            self._engine, self.batch_size, self._lanes = self._plain, 1, 1

    def _require_sound(self, image: Shown | None, engine: PlainEngine | None = None) -> torch.Tensor:
        """After a NaN, the logits of a trial. If the fault is not that input's, going on would store no answer."""
        logits = (engine or self._engine).next_logits([_stand_in(image)], _TRIAL_QUESTIONS, [()])
        if not is_finite(logits).all():
            raise PrivlabelError(
                f"{self._name} computes NaN even on a trial of privlabel's own. Run it with --dtype float32, "
                "or choose another --model. Finished answers are kept."
            )
        return logits

    def _state_cost(self, image: Shown | None, questions: Sequence[str]) -> None:
        if image is None or self.is_packed or not self._cost_unsaid:
            return
        self._cost_unsaid = False
        if self._engine is self._plain:
            log.warning(
                "The plain path is right, but encodes each image again for every question: up to %d times the work.",
                len(questions),
            )
            return
        prompts = [self._chat.own_tokens(text, None, has_image=True) for text in questions]
        tokens = sum(map(len, prompts))
        log.info(
            "%s cannot pack its questions. It encodes each image once, but then reads %d tokens in place of %d.",
            *(self._name, tokens, len(plant_trees(prompts, tokens)[0].tokens)),
        )

    def close(self) -> None:
        """Free the weights now, since two models may not fit in memory together."""
        del self._model, self._engine, self._plain
        free_memory()


def _stand_in(image: Shown | None) -> Image.Image | None:
    return None if image is None else trial_picture()


def _images_that_fit(model: Any) -> int:
    """A first guess, which running out of memory corrects."""
    if model.device.type != "cuda":
        return 1
    config = model.config.get_text_config()
    cache = 2 * config.num_hidden_layers * config.hidden_size * config.num_key_value_heads // config.num_attention_heads
    per_image = 4096 * model.dtype.itemsize * (2 * cache + 2 * config.intermediate_size)
    return int(max(1, min(_MOST_IMAGES, 0.7 * torch.cuda.mem_get_info(model.device)[0] // per_image)))


@lru_cache(maxsize=8)
def load_processor(checkpoint: Checkpoint) -> Any:
    """Planning needs it, and so does loading."""
    with loading(checkpoint):
        return transformers.AutoProcessor.from_pretrained(checkpoint.folder, local_files_only=True)


def load_model(
    checkpoint: Checkpoint, device: torch.device, dtype: str, quantize: str | None = None
) -> tuple[Any, Any]:
    """The model and its processor."""
    keep_freed_memory()
    sees = checkpoint.model_type in modeling_auto.MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING_NAMES
    model_class: Any = transformers.AutoModelForImageTextToText if sees else transformers.AutoModelForCausalLM
    floats = getattr(torch, dtype)
    with loading(checkpoint):
        options = quantization_options(model_class, checkpoint, device, floats, quantize)
        model = model_class.from_pretrained(checkpoint.folder, dtype=floats, **OWN_FILES, **options)
    return (model if "device_map" in options else model.to(device)).eval(), load_processor(checkpoint)


@contextmanager
def open_backend(
    checkpoint: Checkpoint, device: str, dtype: str, resolution: int, quantize: str | None
) -> Iterator[TransformersBackend]:
    place = torch.device(device)
    with naming_lack_of_memory(checkpoint, device):
        floats = formats_of(place).float_dtype if dtype == "int8" else dtype
        with closing(TransformersBackend(*load_model(checkpoint, place, floats, quantize), resolution)) as backend:
            if dtype == "int8":
                backend.use_int8()
            yield backend
