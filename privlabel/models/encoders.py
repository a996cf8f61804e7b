"""Image encoders, with a text side or without, run by transformers."""

import math
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import closing, contextmanager
from functools import cache, lru_cache, partial
from typing import Any

import numpy as np
import torch
import transformers
from numpy.typing import NDArray
from PIL import Image

from privlabel.core.errors import PrivlabelError, first_line
from privlabel.models.checkpoints import OWN_FILES, Checkpoint
from privlabel.models.cores import in_lanes, lanes_for
from privlabel.models.hardware import (
    free_memory,
    in_halves,
    keep_freed_memory,
    loading,
    naming_lack_of_memory,
)
from privlabel.models.views import fitted, resized, shrunk_to_square, trial_picture
from privlabel.pictures.sight import Sight

_USUAL_SIDE = 224
_GRID = 3
_SAME = {torch.float32: 1e-4, torch.float16: 0.003, torch.bfloat16: 0.02}
"""How far apart two passes may put a picture, at unit length. A GPU's sums can come in any order."""


@lru_cache(maxsize=8)
def _image_processor(checkpoint: Checkpoint) -> Any:
    with loading(checkpoint):
        return transformers.AutoImageProcessor.from_pretrained(checkpoint.folder, local_files_only=True)


def input_side(checkpoint: Checkpoint) -> int:
    """The square that its image processor makes."""
    settings = _image_processor(checkpoint).to_dict()
    size = settings.get("crop_size") if settings.get("do_center_crop") else settings.get("size")
    sides = size.values() if isinstance(size, dict) else [size]
    return int(next(filter(None, sides), _USUAL_SIDE))


def sight_of(checkpoint: Checkpoint, side: int) -> Sight:
    processor = _image_processor(checkpoint)
    if hasattr(processor, "max_num_patches"):  # It takes any shape.
        longest = 2 * processor.patch_size * math.isqrt(processor.max_num_patches)
        return Sight(side, partial(fitted, longest_side=longest), is_portable=True)
    return _square_sight(side)


@cache
def _square_sight(side: int) -> Sight:
    """A processor would crop to the middle, and private details are often at the edge."""
    return Sight(side, partial(shrunk_to_square, side), is_portable=True)


def masks_at_random(checkpoint: Checkpoint) -> bool:
    """ViT-MAE hides three quarters of the patches and shuffles the rest, also in eval mode."""
    return checkpoint.model_type == "vit_mae"


class TransformersEncoder:
    def __init__(self, checkpoint: Checkpoint, device: str, dtype: str, side: int) -> None:
        self._checkpoint, self._side, self._processor = checkpoint, side, _image_processor(checkpoint)
        self._prepare: Any = sight_of(checkpoint, side).prepare
        with loading(checkpoint):
            model, report = transformers.AutoModel.from_pretrained(
                checkpoint.folder, dtype=getattr(torch, dtype), **OWN_FILES, output_loading_info=True
            )
            if checkpoint.reads_text:
                self._tokenizer = transformers.AutoTokenizer.from_pretrained(checkpoint.folder, local_files_only=True)
        if masks_at_random(checkpoint):
            model.config.mask_ratio = 0.0
        self._model = model.to(device).eval()
        self._lanes = lanes_for(self._model, side)
        self._require_repeatable(report["missing_keys"])

    def embed_images(self, images: Sequence[Image.Image | NDArray[np.uint8]]) -> NDArray[np.float32]:
        vectors = np.concatenate(in_lanes(partial(self._in_batches, self._views), images, self._lanes))
        vectors[~np.isfinite(vectors).all(axis=(1, 2))] = np.nan
        return vectors

    def embed_texts(self, texts: Sequence[str]) -> NDArray[np.float32]:
        return self._finite(self._in_batches(self._text_vectors, texts))

    def close(self) -> None:
        del self._model
        free_memory()

    def _require_repeatable(self, missing: Collection[str]) -> None:
        """One picture must have one embedding, in this pass and the next, and after the next loading."""
        embed = partial(self._in_batches, self._views, [trial_picture()])
        first, second = self._finite(embed()), self._finite(embed())
        name, tolerance = self._checkpoint.model, _SAME[self._model.dtype]
        if np.linalg.norm(first - second, axis=-1).max() > tolerance:
            raise PrivlabelError(f"{name} embeds one picture differently in each pass. Choose another --model.")
        # transformers draws the weights that the files lack. Many are never used, as a pooler's.
        drawn = {key: one for key, one in self._model.named_parameters() if key in missing and one.min() < one.max()}
        for weights in drawn.values():
            weights.data.fill_(torch.nan)
        if drawn and np.isnan(embed()).any():
            raise PrivlabelError(
                f"{name} lacks weights, such as {min(drawn)}, so it would embed a picture differently each time it is "
                "loaded. Save the whole model with save_pretrained, or choose another --model."
            )

    def _finite(self, vectors: NDArray[np.float32]) -> NDArray[np.float32]:
        if not np.isfinite(vectors).all():
            raise PrivlabelError(f"{self._checkpoint.model} gives no finite embedding. Try --dtype float32.")
        return vectors

    def _in_batches(self, embed: Callable[[Any], torch.Tensor], items: Sequence[Any]) -> NDArray[np.float32]:
        try:
            vectors = torch.cat(in_halves(embed, items)).float()
        except (TypeError, ValueError, AttributeError) as error:
            raise PrivlabelError(
                f"{self._checkpoint.model} fails as an image encoder: {first_line(error)} Choose another --model."
            ) from error
        return np.asarray(torch.nn.functional.normalize(vectors, dim=-1).cpu())

    def _views(self, images: Sequence[Image.Image | NDArray[np.uint8]]) -> torch.Tensor:
        model = self._model
        views = [image if isinstance(image, np.ndarray) else self._prepare(image) for image in images]
        if not hasattr(self._processor, "max_num_patches"):
            size, resample = (self._side,) * 2, int(self._processor.resample)
            views = [one if isinstance(one, np.ndarray) else np.asarray(resized(one, size, resample)) for one in views]
            squares = torch.from_numpy(np.stack(views)).permute(0, 3, 1, 2)
            if self._processor.backend == "torchvision":  # Bytes are the least to send.
                squares = squares.to(model.device)
            as_they_are = {"do_resize": False, "do_center_crop": False, "input_data_format": "channels_first"}
            inputs = self._processor(images=squares, **as_they_are, return_tensors="pt")
        else:
            inputs = self._processor(images=views, return_tensors="pt")
        inputs = inputs.to(model.device, model.dtype)
        if masks_at_random(self._checkpoint):  # It sorts the patches by this.
            patches = torch.arange(model.embeddings.patch_embeddings.num_patches, device=model.device)
            inputs["noise"] = patches.expand(len(images), -1)
        if model.config.model_type == "siglip":
            return _pool_views(model.vision_model.head, model.vision_model(**inputs).last_hidden_state)
        if self._checkpoint.reads_text:
            return torch.unsqueeze(model.get_image_features(**inputs).pooler_output, 1)
        states: torch.Tensor = model(**inputs).last_hidden_state
        if states.ndim == 4:  # A convolutional network's map of features.
            return states.mean(dim=(2, 3))[:, None]
        has_class_token = hasattr(getattr(model, "embeddings", None), "cls_token")
        return states[:, :1] if has_class_token else states.mean(dim=1, keepdim=True)

    def _text_vectors(self, texts: Sequence[str]) -> torch.Tensor:
        config = self._model.config
        longest = config.text_config.max_position_embeddings
        # SigLIP was trained on lower-case text, padded to its full length and without a mask.
        is_siglip = config.model_type.startswith("siglip")
        tokens = self._tokenizer(
            [text.lower() for text in texts],
            padding="max_length" if is_siglip else True,
            max_length=longest,
            truncation=True,
            return_attention_mask=not is_siglip,
            return_tensors="pt",
        )
        vectors: torch.Tensor = self._model.get_text_features(**tokens.to(self._model.device)).pooler_output
        return vectors


def _pool_views(head: Any, tokens: torch.Tensor) -> torch.Tensor:
    """(images, views, dims): SigLIP's attention pooling over all patches, then over each part of a grid.

    The first is the model's own embedding. The parts show small objects, and need no further pass through the model.
    """
    side = math.isqrt(tokens.shape[1])
    band = (_GRID * (2 * torch.arange(side, device=tokens.device) + 1)) // (2 * side)
    part = (_GRID * band[:, None] + band).ravel()
    hidden = torch.stack([part < 0, *(part != number for number in range(_GRID**2))])
    queries = head.probe.repeat(len(tokens), len(hidden), 1)
    pooled = head.attention(queries, tokens, tokens, attn_mask=hidden, need_weights=False)[0]
    views: torch.Tensor = pooled + head.mlp(head.layernorm(pooled))
    return views


@contextmanager
def open_encoder(checkpoint: Checkpoint, device: str, dtype: str, side: int) -> Iterator[TransformersEncoder]:
    keep_freed_memory()
    with (
        naming_lack_of_memory(checkpoint, device),
        closing(TransformersEncoder(checkpoint, device, dtype, side)) as encoder,
    ):
        yield encoder
