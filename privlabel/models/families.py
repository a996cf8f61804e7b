"""What differs between model families. Each of these differences gives wrong numbers without any error."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from PIL import Image

from privlabel.core.errors import PrivlabelError

if TYPE_CHECKING:
    from torch import Tensor


class Family:
    """A model that we know nothing about, and run on the plain path."""

    packs = False
    """Whether a test holds the packed path to the plain path for this family."""
    default_resolution = 1024

    def check(self, resolution: int, dtype: str) -> None:
        if not 64 <= resolution <= 4096:
            raise PrivlabelError(f"A resolution of {resolution} is out of range. Give 64 to 4096 pixels.")

    def prepare(self, image: Image.Image, resolution: int) -> tuple[Image.Image, dict[str, Any]]:
        """The image for the processor, and the processor's options."""
        fitted = image.copy()
        fitted.thumbnail((resolution, resolution), Image.Resampling.LANCZOS)
        return fitted, {}

    def place_prefix(self, model: Any, inputs: dict[str, Any]) -> int:
        """The position of the first token after the image. May add to the prefix's `inputs`."""
        return int(inputs["input_ids"].shape[1])

    def image_layers(self, config: Any) -> Sequence[int]:
        """The layers that cache the image itself, and no tokens."""
        return ()

    def masks(self, config: Any, mask: "Tensor", distance: "Tensor", tiles: "Tensor | None") -> dict[str, Any]:
        """The decoder's mask arguments. `distance` is from each new token back to each key."""
        return {"attention_mask": mask}


class SmolVLM(Family):
    packs = True
    default_resolution = 512

    def check(self, resolution: int, dtype: str) -> None:
        if resolution not in (512, 1024, 1536, 2048):
            raise PrivlabelError("SmolVLM sees tiles of 512 pixels. Give --resolution 512, 1024, 1536 or 2048.")

    def prepare(self, image: Image.Image, resolution: int) -> tuple[Image.Image, dict[str, Any]]:
        options = {"size": {"longest_edge": resolution}, "do_image_splitting": resolution > 512}
        if resolution == 512:
            # The tile is square. Fitting the longer side first would blur the shorter one.
            image = image.resize((512, 512), Image.Resampling.LANCZOS)
        return image, options


class Gemma3(Family):
    packs = True

    def check(self, resolution: int, dtype: str) -> None:
        super().check(resolution, dtype)
        if dtype == "float16":
            raise PrivlabelError("Gemma 3 overflows in float16, and answers nothing. Use --dtype bfloat16 or float32.")

    def masks(self, config: Any, mask: "Tensor", distance: "Tensor", tiles: "Tensor | None") -> dict[str, Any]:
        # The window counts positions, and neighbours in a tree can be far apart in those.
        local = mask.masked_fill(distance >= config.sliding_window, float("-inf"))
        return {"attention_mask": {"full_attention": mask, "sliding_attention": local}}


class Qwen25VL(Family):
    """Its `max_pixels` has been ignored by some releases, so the size is set in `prepare`."""

    packs = True

    def place_prefix(self, model: Any, inputs: dict[str, Any]) -> int:
        # An image takes as many positions as its longer side has patches, not as it has tokens.
        grid = {name: inputs[name] for name in ("image_grid_thw", "mm_token_type_ids")}
        inputs["position_ids"], _ = model.base_model.get_rope_index(inputs["input_ids"], **grid)
        return int(inputs["position_ids"].max()) + 1


class LlamaVision(Family):
    packs = True

    def image_layers(self, config: Any) -> Sequence[int]:
        return list(config.cross_attention_layers)

    def masks(self, config: Any, mask: "Tensor", distance: "Tensor", tiles: "Tensor | None") -> dict[str, Any]:
        # Every question sees the image's real tiles, and not those that pad it to four.
        return {"attention_mask": mask, "cross_attention_mask": tiles}


_FAMILIES = {
    "idefics3": SmolVLM(),
    "smolvlm": SmolVLM(),
    "gemma3": Gemma3(),
    "qwen2_5_vl": Qwen25VL(),
    "mllama": LlamaVision(),
}


def family_of(model_type: str) -> Family:
    return _FAMILIES.get(model_type, Family())
