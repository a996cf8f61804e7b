"""What differs between model families. An unknown one runs on the plain path."""

from typing import Any

from PIL import Image

from privlabel.core.errors import PrivlabelError


class Family:
    packs = False
    """Whether a test holds the packed path to the plain path for this family."""
    default_resolution = 1024

    def check_resolution(self, resolution: int) -> None:
        if not 64 <= resolution <= 4096:
            raise PrivlabelError(f"A resolution of {resolution} is out of range. Give 64 to 4096 pixels.")

    def prepare(self, image: Image.Image, resolution: int) -> tuple[Image.Image, dict[str, Any]]:
        """The image for the processor, and the processor's options."""
        fitted = image.copy()
        fitted.thumbnail((resolution, resolution), Image.Resampling.LANCZOS)
        return fitted, {}


class SmolVLM(Family):
    packs = True
    default_resolution = 512

    def check_resolution(self, resolution: int) -> None:
        if resolution not in (512, 1024, 1536, 2048):
            raise PrivlabelError("SmolVLM sees tiles of 512 pixels. Give --resolution 512, 1024, 1536 or 2048.")

    def prepare(self, image: Image.Image, resolution: int) -> tuple[Image.Image, dict[str, Any]]:
        options = {"size": {"longest_edge": resolution}, "do_image_splitting": resolution > 512}
        if resolution == 512:
            # The tile is square. Fitting the longer side first would blur the shorter one.
            image = image.resize((512, 512), Image.Resampling.LANCZOS)
        return image, options


_FAMILIES = {"idefics3": SmolVLM(), "smolvlm": SmolVLM()}


def family_of(model_type: str) -> Family:
    return _FAMILIES.get(model_type, Family())
