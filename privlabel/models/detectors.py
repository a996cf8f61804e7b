"""Open-vocabulary detectors, run by transformers. Each family takes its phrases in another way."""

import math
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from functools import partial
from typing import Any

import numpy as np
import torch
import transformers
from PIL import Image
from torchvision.ops import box_convert
from torchvision.transforms.v2.functional import normalize

from privlabel.core.errors import PrivlabelError, first_line
from privlabel.models.checkpoints import OWN_FILES, Checkpoint
from privlabel.models.cores import in_lanes, lanes_for
from privlabel.models.gpu_kernels import cudnn_attention
from privlabel.models.hardware import (
    free_memory,
    in_halves,
    keep_freed_memory,
    loading,
    naming_lack_of_memory,
)
from privlabel.models.protocol import Prepared, Proposals, Shown
from privlabel.models.views import fitted, resized, trial_picture

_Outputs = tuple[torch.Tensor, torch.Tensor]
"""(images, boxes, phrases) logits, and (images, boxes, 4) centres and sizes as shares of the image."""
_WORDINGS = ("{}", "a {}", "a photo of a {}")
_TEXTS_AT_ONCE, _FEWEST_PATCHES = 256, 4
_LANE_PIXELS = 512
"""Its patches are large, so to `lanes_for` an image is no more work than one of this size."""


class TransformersDetector:
    def __init__(self, checkpoint: Checkpoint, device: str, dtype: str, side: int) -> None:
        self._name, self._side = checkpoint.model, side
        with loading(checkpoint):
            self._processor = transformers.AutoProcessor.from_pretrained(checkpoint.folder, local_files_only=True)
            model = transformers.AutoModelForZeroShotObjectDetection.from_pretrained(
                checkpoint.folder, dtype=getattr(torch, dtype), **OWN_FILES
            )
        self._model = model.to(device).eval()
        self._lanes = lanes_for(self._model, _LANE_PIXELS)

    def prepare(self, image: Image.Image) -> Prepared:
        return Prepared(image, self._view(image, 1))

    def propose(self, images: Sequence[Shown], phrases: Sequence[str], detail: float = 1) -> list[Proposals]:
        if not images:
            return []
        with self._failing_clearly(), cudnn_attention(is_wanted=False):
            self._learn(phrases)
            work = partial(self._by_size, tuple(phrases))
            views = [one.inputs if isinstance(one, Prepared) else self._view(one, detail) for one in images]
            return [one for share in in_lanes(work, views, self._lanes) for one in share]

    def require_finite(self) -> None:
        if not np.isfinite(self.propose([trial_picture()], ["thing"], 0.25)[0].logits).all():
            raise PrivlabelError(f"{self._name} gives no finite score. Try --dtype float32.")

    def close(self) -> None:
        del self._model
        free_memory()

    def _learn(self, phrases: Sequence[str]) -> None:
        """Do once what all images share."""

    def _view(self, image: Image.Image, detail: float) -> Image.Image:
        """The processor sets the size."""
        return fitted(image)

    def _forward(self, phrases: Sequence[str], views: Sequence[Image.Image]) -> _Outputs:
        raise NotImplementedError

    def _by_size(self, phrases: Sequence[str], views: Sequence[Image.Image]) -> list[Proposals]:
        """A batch has one size. With padding, an image's boxes would depend on the others."""
        alike = defaultdict(list)
        for position, view in enumerate(views):
            alike[view.size].append(position)
        found: dict[int, Proposals] = {}
        for positions in alike.values():
            parts = in_halves(partial(self._forward, phrases), [views[one] for one in positions])
            logits, boxes = (torch.cat(own).cpu().double() for own in zip(*parts, strict=True))
            corners = box_convert(boxes, "cxcywh", "xyxy").clip(0, 1)
            found |= zip(positions, map(Proposals, logits.numpy(), corners.numpy()), strict=True)
        return [found[position] for position in range(len(views))]

    def _inputs(self, views: Sequence[Image.Image], **texts: Any) -> Any:
        inputs = self._processor(images=list(views), return_tensors="pt", **texts).to(self._model.device)
        inputs["pixel_values"] = inputs["pixel_values"].to(self._model.dtype)
        return inputs

    @contextmanager
    def _failing_clearly(self) -> Iterator[None]:
        try:
            yield
        except (TypeError, ValueError, AttributeError) as error:
            raise PrivlabelError(
                f"{self._name} fails as a detector: {first_line(error)} Choose another --model."
            ) from error


class _Owl(TransformersDetector):
    """OWL-ViT and OWLv2. A phrase is a vector, so any number of them cost one pass."""

    def __init__(self, checkpoint: Checkpoint, device: str, dtype: str, side: int) -> None:
        super().__init__(checkpoint, device, dtype, side)
        self._vectors: dict[str, torch.Tensor] = {}
        # In 16 bits, a box's edge would move in steps that are a good part of a small face.
        self._model.box_head.float()
        self._model.class_head.float()

    def _learn(self, phrases: Sequence[str]) -> None:
        new = [phrase for phrase in dict.fromkeys(phrases) if phrase not in self._vectors]
        texts = [wording.format(phrase) for phrase in new for wording in _WORDINGS]
        if texts:
            parts = [
                self._embed(texts[start : start + _TEXTS_AT_ONCE]) for start in range(0, len(texts), _TEXTS_AT_ONCE)
            ]
            self._vectors |= dict(
                zip(new, torch.cat(parts).view(len(new), len(_WORDINGS), -1).mean(dim=1), strict=True)
            )

    @torch.inference_mode()
    def _embed(self, texts: Sequence[str]) -> torch.Tensor:
        longest = self._model.config.text_config.max_position_embeddings
        tokens = self._processor.tokenizer(
            texts, padding="longest", truncation=True, max_length=longest, return_tensors="pt"
        ).to(self._model.device)
        both = getattr(self._model, self._model.config.model_type)
        vectors = both.get_text_features(tokens["input_ids"], tokens["attention_mask"]).pooler_output
        return torch.nn.functional.normalize(vectors.float(), dim=-1)

    def _view(self, image: Image.Image, detail: float) -> Image.Image:
        """As many patches as its square has, in the picture's own shape. That finds more than squeezing does."""
        patch = self._model.config.vision_config.patch_size
        image = fitted(image)
        patches_per_pixel = self._side / patch * math.sqrt(detail / (image.width * image.height))
        width, height = (patch * max(_FEWEST_PATCHES, round(side * patches_per_pixel)) for side in image.size)
        return resized(image, (width, height), Image.Resampling.BICUBIC)

    def _forward(self, phrases: Sequence[str], views: Sequence[Image.Image]) -> _Outputs:
        model, own = self._model, self._processor.image_processor  # OWLv2's fails unless it may resize.
        pixels = (
            torch.from_numpy(np.stack([np.asarray(view) for view in views])).to(model.device).permute(0, 3, 1, 2) / 255
        )
        pixels = normalize(pixels, own.image_mean, own.image_std).to(model.dtype).contiguous()
        grid = model.image_embedder(pixels, interpolate_pos_encoding=True)[0].float()
        queries = torch.stack([self._vectors[phrase] for phrase in phrases])
        logits = model.class_predictor(grid.flatten(1, 2), queries.expand(len(views), -1, -1))[0]
        return logits, model.box_predictor(grid.flatten(1, 2), grid, interpolate_pos_encoding=True)


class _GroundingDino(TransformersDetector):
    """It reads phrases as one short text, and scores every token of that."""

    def _forward(self, phrases: Sequence[str], views: Sequence[Image.Image]) -> _Outputs:
        tokenizer, room = self._processor.tokenizer, self._model.config.max_text_len - 2
        # A full stop or a question mark would end the phrase.
        words = [tokenizer.encode(re.sub(r"[.?]", " ", one.lower()), add_special_tokens=False) for one in phrases]
        words = [own[: room - 1] or [tokenizer.unk_token_id] for own in words]
        inputs, stop = self._inputs(views), tokenizer.convert_tokens_to_ids(".")
        logits, boxes, start = [], [], 0
        while start < len(phrases):
            ids, spans = [tokenizer.cls_token_id], list[slice]()
            while start + len(spans) < len(words) and len(ids) + len(own := words[start + len(spans)]) <= room:
                spans.append(slice(len(ids), len(ids) + len(own)))
                ids += [*own, stop]
            text = torch.tensor([[*ids, tokenizer.sep_token_id]] * len(views), device=self._model.device)
            outputs = self._model(**inputs, input_ids=text)
            scored = torch.stack([outputs.logits[..., span].float().amax(dim=-1) for span in spans], dim=-1)
            # Each text gives boxes of its own, which say nothing of the other texts' phrases.
            others = (start, len(phrases) - start - len(spans))
            logits.append(torch.nn.functional.pad(scored, others, value=torch.finfo(torch.float32).min))
            boxes.append(outputs.pred_boxes)
            start += len(spans)
        return torch.cat(logits, dim=1), torch.cat(boxes, dim=1)


class _OmDet(TransformersDetector):
    def _forward(self, phrases: Sequence[str], views: Sequence[Image.Image]) -> _Outputs:
        texts = {"text": [list(phrases)] * len(views), "task": ["Detect all objects."] * len(views)}
        outputs = self._model(**self._inputs(views, **texts))
        return outputs.decoder_class_logits, outputs.decoder_coord_logits


_FAMILIES = {
    "owlvit": _Owl,
    "owlv2": _Owl,
    "grounding-dino": _GroundingDino,
    "mm-grounding-dino": _GroundingDino,
    "omdet-turbo": _OmDet,
}


def family_of_detector(checkpoint: Checkpoint) -> type[TransformersDetector]:
    if checkpoint.model_type not in _FAMILIES:
        raise PrivlabelError(
            f"{checkpoint.model} is a detector of the type {checkpoint.model_type!r}, which is newer than this "
            f"privlabel. Choose one of these types: {', '.join(_FAMILIES)}."
        )
    return _FAMILIES[checkpoint.model_type]


@contextmanager
def open_detector(checkpoint: Checkpoint, device: str, dtype: str, side: int) -> Iterator[TransformersDetector]:
    keep_freed_memory()
    with (
        naming_lack_of_memory(checkpoint, device),
        closing(family_of_detector(checkpoint)(checkpoint, device, dtype, side)) as detector,
    ):
        detector.require_finite()
        yield detector
