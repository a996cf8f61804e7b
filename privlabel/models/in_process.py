"""The back end that runs a model in this process, with transformers."""

import gc
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import torch
import transformers
from PIL import Image
from transformers.models.auto import modeling_auto

from privlabel.core.errors import PrivlabelError, first_line
from privlabel.models.chat import Chat
from privlabel.models.checkpoints import Checkpoint
from privlabel.models.families import family_of
from privlabel.models.packed import PackedEngine
from privlabel.models.plain import PlainEngine
from privlabel.models.protocol import Choices, Request, Score
from privlabel.models.sampling import require_finite


class TransformersBackend:
    def __init__(self, model: Any, processor: Any, resolution: int, *, packed: bool = True) -> None:
        family = family_of(model.config.model_type)
        self.resolution = resolution
        self._chat = Chat(processor, family, resolution)
        self._engine = (PackedEngine if packed and family.packs else PlainEngine)(model, self._chat)

    @torch.inference_mode()
    def score(self, image: Image.Image, questions: Sequence[str], choices: Choices) -> list[Score]:
        spellings = self._chat.spellings(choices)
        stems = sorted({tokens[:length] for tokens in spellings for length in range(len(tokens))})
        logits = self._engine.next_logits(image, questions, stems).float()
        require_finite(logits)
        log_p = logits.log_softmax(dim=-1)
        totals = torch.zeros(len(questions), 2, dtype=torch.float64)
        for tokens, means_yes in spellings.items():
            steps = [log_p[:, stems.index(tokens[:length]), token] for length, token in enumerate(tokens)]
            totals[:, int(means_yes)] += torch.stack(steps).sum(dim=0).cpu().double().exp()
        return [Score(yes, no) for no, yes in totals.tolist()]

    @torch.inference_mode()
    def generate(self, image: Image.Image | None, requests: Sequence[Request], max_tokens: int) -> list[str]:
        return [self._chat.decode(tokens) for tokens in self._engine.sample(image, requests, max_tokens)]

    def close(self) -> None:
        """Free the weights now, since two models may not fit in memory together."""
        del self._engine
        gc.collect()
        if torch.accelerator.is_available():
            torch.accelerator.empty_cache()


def load_model(checkpoint: Checkpoint, device: torch.device, dtype: str) -> tuple[Any, Any]:
    """The model and its processor."""
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    sees = checkpoint.model_type in modeling_auto.MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING_NAMES
    model_class: Any = transformers.AutoModelForImageTextToText if sees else transformers.AutoModelForCausalLM
    try:
        processor = transformers.AutoProcessor.from_pretrained(checkpoint.folder, local_files_only=True)
        model = model_class.from_pretrained(checkpoint.folder, dtype=getattr(torch, dtype), local_files_only=True)
    except Exception as error:  # Each of transformers, tokenizers and safetensors has errors of its own.
        raise PrivlabelError(
            f"Cannot load {checkpoint.model}: {first_line(error)} "
            f"If its files are damaged, delete {checkpoint.folder} and fetch the model again."
        ) from error
    return model.to(device).eval(), processor


@contextmanager
def open_backend(
    checkpoint: Checkpoint, device: torch.device, dtype: str, resolution: int
) -> Iterator[TransformersBackend]:
    backend = None
    try:
        backend = TransformersBackend(*load_model(checkpoint, device, dtype), resolution)
        yield backend
    except torch.OutOfMemoryError as error:
        raise PrivlabelError(
            f"{checkpoint.model} does not fit on {device}. Choose a smaller model or --resolution, "
            "or use --device cpu. Finished answers are kept."
        ) from error
    finally:
        if backend:
            backend.close()
