"""What differs between model families. Each of these differences gives wrong numbers without any error."""

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from privlabel.core.errors import PrivlabelError
from privlabel.models.views import View, side_kept

if TYPE_CHECKING:
    from torch import Tensor


class Family:
    """A model that we know nothing about, and that continues from each image's cache in its own way."""

    packs = False
    """Whether a test holds the packed path to the plain path for this family."""
    encodes_together = True
    """Whether several images of one shape are quicker together."""
    has_one_shape = False
    """Whether every image reaches the model in the same shape."""
    int8_up_to = 0.0
    """The parameters of the largest models whose accuracy in int8 has been measured, and holds."""
    default_resolution = 1024

    def check(self, resolution: int, dtype: str) -> None:
        if not 64 <= resolution <= 4096:
            raise PrivlabelError(f"A resolution of {resolution} is out of range. Give 64 to 4096 pixels.")

    def view(self, processor: Any, resolution: int) -> View:
        """The nearest that the model comes to this resolution."""
        kept = side_kept(processor, resolution + 64)
        # Where the processor sets the limit, shrinking the longer side first would blur the shorter one.
        return View(kept) if kept <= resolution else View(resolution, longest_side=resolution)

    def place_prefix(self, model: Any, inputs: dict[str, Any]) -> int:
        """The position of the first token after the image. May add to the prefix's `inputs`."""
        return int(inputs["input_ids"].shape[1])

    def image_layers(self, config: Any) -> Sequence[int]:
        """The layers that cache the image itself, and no tokens."""
        return ()

    def masks(self, config: Any, mask: "Tensor", distance: "Tensor", tiles: "Tensor | None") -> dict[str, Any]:
        """The decoder's mask arguments. `distance` is from each new token back to each key."""
        window, kinds = getattr(config, "sliding_window", None), getattr(config, "layer_types", None)
        if not window or (kinds and "sliding_attention" not in kinds):
            return {"attention_mask": mask}
        # The window counts positions, and neighbours in a tree can be far apart in those.
        local = mask.masked_fill(distance >= window, float("-inf"))
        return {"attention_mask": {"full_attention": mask, "sliding_attention": local} if kinds else local}

    def logits(self, config: Any, raw: "Tensor") -> "Tensor":
        """From what the output head gives."""
        return raw


class SmolVLM(Family):
    """And Idefics3. The tiles have 512 pixels in the small models, and 364 or 384 in the larger."""

    packs = True
    int8_up_to = 0.6e9
    default_resolution = 512

    def view(self, processor: Any, resolution: int) -> View:
        tile = processor.image_processor.max_image_size["longest_edge"]
        if resolution > 2048 or (resolution % 512 and resolution % tile):
            sides = f"{tile}, {2 * tile}, {3 * tile} or {4 * tile}"
            raise PrivlabelError(f"This model sees tiles of {tile} pixels. Give --resolution {sides}.")
        side = tile * _tiles_a_side(resolution, tile, most=4)
        return View(
            side, square=side == tile, options={"size": {"longest_edge": side}, "do_image_splitting": side > tile}
        )


class InternVL(Family):
    packs = True

    def view(self, processor: Any, resolution: int) -> View:
        # Left alone, it cuts even a thumbnail into twelve tiles.
        tile = processor.image_processor.size["height"]
        tiles = _tiles_a_side(resolution, tile, most=3)
        return View(tile * tiles, options={"crop_to_patches": tiles > 1, "max_patches": tiles**2})


class Mistral3(Family):
    """The tokens that end its rows of patches count as part of the image, and its scaling follows the positions."""

    packs = True
    encodes_together = False  # It would attend over all their patches at once.


class Gemma3(Family):
    packs = has_one_shape = True

    def check(self, resolution: int, dtype: str) -> None:
        super().check(resolution, dtype)
        if dtype == "float16":
            raise PrivlabelError("Gemma 3 overflows in float16, and answers nothing. Use --dtype bfloat16 or float32.")


class Gemma4(Family):
    packs = True
    default_resolution = 768

    def view(self, processor: Any, resolution: int) -> View:
        # It scales every image to one of five numbers of tokens.
        token = processor.image_processor.patch_size * processor.image_processor.pooling_kernel_size
        budgets = {token * math.isqrt(tokens): tokens for tokens in (70, 140, 280, 560, 1120)}
        side = min(budgets, key=lambda side: abs(side - resolution))
        return View(side, options={"max_soft_tokens": budgets[side]})

    def logits(self, config: Any, raw: "Tensor") -> "Tensor":
        return (raw / cap).tanh() * cap if (cap := config.final_logit_softcapping) else raw


class QwenVL(Family):
    """2.5 and 3. Qwen 3.5 and later have linear attention, to which no mask applies, so they cannot pack."""

    packs = True

    def place_prefix(self, model: Any, inputs: dict[str, Any]) -> int:
        # An image takes as many positions as its longer side has patches, not as it has tokens.
        grid = {name: inputs[name] for name in ("image_grid_thw", "mm_token_type_ids")}
        inputs["position_ids"], _ = model.base_model.get_rope_index(inputs["input_ids"], **grid)
        return int(inputs["position_ids"].max()) + 1


class LlamaVision(Family):
    packs = has_one_shape = True

    def image_layers(self, config: Any) -> Sequence[int]:
        return list(config.cross_attention_layers)

    def masks(self, config: Any, mask: "Tensor", distance: "Tensor", tiles: "Tensor | None") -> dict[str, Any]:
        # Every question sees the image's real tiles, and not those that pad it to four.
        return {"attention_mask": mask, "cross_attention_mask": tiles}


def _tiles_a_side(resolution: int, tile: int, most: int) -> int:
    return min(most, max(1, round(resolution / tile)))


_FAMILIES = {
    "idefics3": SmolVLM(),
    "smolvlm": SmolVLM(),
    "gemma3": Gemma3(),
    "gemma4": Gemma4(),
    "gemma4_unified": Gemma4(),
    "internvl": InternVL(),
    "mistral3": Mistral3(),
    "qwen2_5_vl": QwenVL(),
    "qwen3_vl": QwenVL(),
    "qwen3_vl_moe": QwenVL(),
    "mllama": LlamaVision(),
}


def family_of(model_type: str) -> Family:
    return _FAMILIES.get(model_type, Family())
