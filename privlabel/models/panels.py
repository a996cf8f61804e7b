"""The named panels."""

from collections.abc import Sequence

ENCODERS = ("google/siglip2-base-patch16-224", "facebook/dinov2-small")
"""Every named panel has these, beside the models that answer."""
DETECTOR, WITH_DETECTOR = "google/owlvit-base-patch32", ("quick", "small")
PANELS = {
    "quick": (),
    "small": (
        "HuggingFaceTB/SmolVLM-256M-Instruct",
        "HuggingFaceTB/SmolVLM-500M-Instruct",
        "HuggingFaceTB/SmolVLM2-500M-Video-Instruct",
    ),
    "paper": ("google/gemma-3-4b-it", "Qwen/Qwen2.5-VL-7B-Instruct", "meta-llama/Llama-3.2-11B-Vision-Instruct"),
}


_LINEAGES = ("smolvlm", "gemma", "qwen", "llama", "llava", "internvl", "idefics", "pixtral", "gpt", "gemini")


def shared_lineage(models: Sequence[str]) -> str | None:
    """The family to which all of several models belong, going by their names."""
    names = [short_name(model).casefold() for model in models]
    return next((word for word in _LINEAGES if len(names) > 1 and all(word in name for name in names)), None)


def short_name(model: str) -> str:
    """'SmolVLM-256M-Instruct' for a Hub id or a folder that ends so."""
    return model.replace("\\", "/").rstrip("/").rpartition("/")[2] or model
