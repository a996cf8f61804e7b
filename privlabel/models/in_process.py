"""The back end that runs a model in this process, with transformers."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from typing import Any, TypeVar

import torch
import transformers
from PIL import Image
from transformers.models.auto import modeling_auto

from privlabel.core.errors import first_line
from privlabel.core.messages import log
from privlabel.models.chat import Chat
from privlabel.models.checkpoints import Checkpoint
from privlabel.models.families import family_of
from privlabel.models.hardware import free_memory, keep_freed_memory, loading, naming_lack_of_memory
from privlabel.models.packed import PackedEngine
from privlabel.models.plain import PlainEngine
from privlabel.models.protocol import Choices, Reply, Request, Score
from privlabel.models.sampling import Sampler, require_finite

Item = TypeVar("Item")
Result = TypeVar("Result")

TOLERANCES = {torch.float32: 0.01, torch.float16: 0.3, torch.bfloat16: 1.0}
"""How far a likely token's log-probability may differ between the two paths."""
_MOST_IMAGES, _MOST_REPLIES = 16, 256
_SMALLEST_TREE = 64


class TransformersBackend:
    def __init__(self, model: Any, processor: Any, resolution: int, *, packed: bool = True) -> None:
        family = family_of(model.config.model_type)
        self.resolution = resolution
        self._chat = Chat(processor, family, resolution)
        self._plain = PlainEngine(model, self._chat)
        self._engine = PackedEngine(model, self._chat, family) if packed and family.packs else self._plain
        self._end_tokens = Sampler(model.generation_config).end_tokens
        # int8 picks its outliers per batch, so it rounds as coarsely as bfloat16 whatever the dtype.
        self._tolerance = TOLERANCES[torch.bfloat16 if getattr(model, "is_quantized", False) else model.dtype]
        self._unchecked = self.is_packed
        self.batch_size = _images_that_fit(model) if self.is_packed else 1
        self._replies_at_once = _MOST_REPLIES

    @property
    def is_packed(self) -> bool:
        return self._engine is not self._plain

    @torch.inference_mode()
    def score(
        self, images: Sequence[Image.Image | None], questions: Sequence[str], choices: Choices
    ) -> list[list[Score]]:
        self._check_once(images[0], questions)
        spellings = self._chat.spellings(choices)
        stems = sorted({tokens[:length] for tokens in spellings for length in range(len(tokens))})

        def score_batch(batch: Sequence[Image.Image | None]) -> list[list[Score]]:
            logits = self._engine.next_logits(batch, questions, stems)
            require_finite(logits)
            log_p = logits.log_softmax(dim=-1, dtype=torch.float32)
            paths = [
                torch.stack([log_p[..., stems.index(tokens[:n]), token] for n, token in enumerate(tokens)]).sum(dim=0)
                for tokens in spellings
            ]
            p, means_yes = torch.stack(paths).cpu().double().exp(), torch.tensor(list(spellings.values()))
            totals = torch.stack([p[means_yes].sum(dim=0), p[~means_yes].sum(dim=0)], dim=-1)
            return [[Score(*pair) for pair in image] for image in totals.tolist()]

        results, self.batch_size = self._within_memory(score_batch, images, self.batch_size)
        return results

    @torch.inference_mode()
    def generate(self, image: Image.Image | None, requests: Sequence[Request], max_tokens: int) -> list[Reply]:
        self._check_once(image, [request.text for request in requests])
        replies, self._replies_at_once = self._within_memory(
            lambda batch: self._engine.sample(image, batch, max_tokens), requests, self._replies_at_once
        )
        return [Reply(self._chat.decode(tokens), tokens[-1] not in self._end_tokens) for tokens in replies]

    def _within_memory(
        self, run: Callable[[Sequence[Item]], list[Result]], items: Sequence[Item], size: int
    ) -> tuple[list[Result], int]:
        """Run the items in batches, halving the batch and then the trees when memory runs out. Returns the size too."""
        results: list[Result] = []
        while batch := items[len(results) : len(results) + size]:
            try:
                results += run(batch)
                continue
            except torch.OutOfMemoryError:
                if len(batch) > 1:
                    size = len(batch) // 2
                elif isinstance(self._engine, PackedEngine) and self._engine.tree_size > _SMALLEST_TREE:
                    self._engine.tree_size //= 2
                else:
                    raise
            # Only here has the exception let go of the failed batch's tensors.
            log.info("Memory ran out, so the batches are now half the size.")
            free_memory()
        return results, size

    def _check_once(self, image: Image.Image | None, questions: Sequence[str]) -> None:
        """Tests hold each family to the plain path, but not with these weights or this release of transformers."""
        if not self._unchecked or image is None:
            return
        few = list(dict.fromkeys([questions[0], questions[-1]]))
        plain = self._plain.next_logits([image], few, [()]).float().log_softmax(dim=-1)
        require_finite(plain)
        likely = plain.topk(3)
        try:
            packed = self._engine.next_logits([image], few, [()]).float().log_softmax(dim=-1)
            gap = float((packed.gather(-1, likely.indices) - likely.values).abs().max())
            problem = None if gap <= self._tolerance else f"differs from the plain one by {gap:.2g} in log-probability"
        except (TypeError, ValueError, LookupError, AttributeError, RuntimeError) as error:
            problem = f"fails ({first_line(error)})"
        self._unchecked = False
        if problem:
            log.warning(
                "For this model the packed path %s, so the plain path runs. It is right, but far slower.", problem
            )
            self._engine, self.batch_size = self._plain, 1

    def close(self) -> None:
        """Free the weights now, since two models may not fit in memory together."""
        del self._engine, self._plain
        free_memory()


def _images_that_fit(model: Any) -> int:
    """A first guess, which running out of memory corrects. On a CPU, one image already fills the cores."""
    if model.device.type != "cuda":
        return 1
    config = model.config.get_text_config()
    cache = 2 * config.num_hidden_layers * config.hidden_size * config.num_key_value_heads // config.num_attention_heads
    per_image = 4096 * model.dtype.itemsize * (2 * cache + 2 * config.intermediate_size)
    return int(max(1, min(_MOST_IMAGES, 0.7 * torch.cuda.mem_get_info(model.device)[0] // per_image)))


def load_model(
    checkpoint: Checkpoint, device: torch.device, dtype: str, quantize: str | None = None
) -> tuple[Any, Any]:
    """The model and its processor."""
    keep_freed_memory()
    sees = checkpoint.model_type in modeling_auto.MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING_NAMES
    model_class: Any = transformers.AutoModelForImageTextToText if sees else transformers.AutoModelForCausalLM
    options: dict[str, Any] = {"dtype": getattr(torch, dtype), "local_files_only": True}
    if quantize:
        options["device_map"] = device
        options["quantization_config"] = transformers.BitsAndBytesConfig(
            load_in_8bit=quantize == "8bit",
            load_in_4bit=quantize == "4bit",
            bnb_4bit_quant_type="nf4",
            bnb_4bit_compute_dtype=options["dtype"],
        )
    with loading(checkpoint):
        processor = transformers.AutoProcessor.from_pretrained(checkpoint.folder, local_files_only=True)
        model = model_class.from_pretrained(checkpoint.folder, **options)
    return (model if quantize else model.to(device)).eval(), processor


@contextmanager
def open_backend(
    checkpoint: Checkpoint, device: str, dtype: str, resolution: int, quantize: str | None
) -> Iterator[TransformersBackend]:
    with (
        naming_lack_of_memory(checkpoint, device),
        closing(
            TransformersBackend(*load_model(checkpoint, torch.device(device), dtype, quantize), resolution)
        ) as backend,
    ):
        yield backend
