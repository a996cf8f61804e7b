"""From a user's options to the settings that identify a run."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, TypedDict

from privlabel.core.errors import PrivlabelError, require_choice, require_keywords
from privlabel.core.messages import log
from privlabel.evaluation.prompts import PROMPTS
from privlabel.models.checkpoints import Checkpoint, fetch_checkpoints
from privlabel.models.families import family_of
from privlabel.models.panels import PANELS, short_name

if TYPE_CHECKING:
    import torch

BUILT_IN_PARSERS = ("self", "rules")


class LabelOptions(TypedDict, total=False):
    """The options of `audit` and `label`. None means the default."""

    panel: str | None
    """'small' (the default) or 'paper'."""
    models: Sequence[str] | None
    """Hub ids or folders, in place of the panel."""
    prompt: str | None
    """'question' (the default) or 'paper'."""
    preset: str | None
    """'paper' samples a reply to the paper's prompt and parses it, instead of reading probabilities."""
    parser: str | None
    """With the preset: 'self' (the default), 'rules', or another model."""
    seed: int | None
    """With the preset: the seed of the sampling, 0 by default."""
    resolution: int | None
    """The longer side in pixels. The default is 512 for SmolVLM and 1024 for others."""
    calibrate: bool | None
    """Subtract each question's log-odds on a grey image."""
    device: str | None
    dtype: str | None


@dataclass(frozen=True)
class PlannedRun:
    checkpoint: Checkpoint
    parser: Checkpoint | None
    """The parser, where it is another model."""
    device: "torch.device"
    settings: dict[str, Any]


def plan_runs(options: LabelOptions) -> list[PlannedRun]:
    """Check the options and the access to every model, and download what is missing."""
    common = _common_settings(options)
    require_choice("panel", panel := options.get("panel") or "small", PANELS)
    given = options.get("models")
    models = [given] if isinstance(given, str) else [str(model) for model in given or PANELS[panel]]

    from privlabel.models.hardware import choose_device, choose_dtype

    device = choose_device(options.get("device") or "auto")
    common["dtype"] = choose_dtype(options.get("dtype") or "auto", device)
    if device.type != "cpu" and set(models) <= set(PANELS["small"]):
        log.info("This machine has a GPU. A larger panel would do better: try --panel paper, or --model.")
    parser = options.get("parser") or "self"
    checkpoints = fetch_checkpoints(models, [] if parser in BUILT_IN_PARSERS else [parser])
    plans: dict[str, PlannedRun] = {}
    for checkpoint in map(checkpoints.__getitem__, models):
        family = family_of(checkpoint.model_type)
        resolution = family.default_resolution if (asked := options.get("resolution")) is None else asked
        family.check_resolution(resolution)
        settings = common | {"revision": checkpoint.revision, "resolution": resolution}
        other = None if checkpoints.get(parser) == checkpoint else checkpoints.get(parser)
        if settings["method"] == "sampled":
            settings |= parser_settings(parser, other)
        plan = PlannedRun(checkpoint, other, device, settings)
        if plans.setdefault(checkpoint.model, plan) != plan:
            raise PrivlabelError(f"A panel has one run per model. Label each revision of {checkpoint.model} in turn.")
    return list(plans.values())


def _common_settings(options: LabelOptions) -> dict[str, Any]:
    require_keywords(options, LabelOptions.__annotations__)
    prompt, preset = options.get("prompt"), options.get("preset")
    require_choice("prompt", prompt or "question", PROMPTS)
    if preset is None:
        if options.get("parser") is not None or options.get("seed") is not None:
            raise PrivlabelError("Only sampled replies have a parser and a seed. Add --preset paper.")
        method = {"method": "scored", "prompt": prompt or "question", "calibrate": bool(options.get("calibrate"))}
        return {"backend": "transformers", **method}
    require_choice("preset", preset, ("paper",))
    if prompt == "question" or options.get("calibrate"):
        raise PrivlabelError(
            "--preset paper samples replies to the paper's prompt. Leave out --prompt and --calibrate."
        )
    return {"backend": "transformers", "method": "sampled", "prompt": "paper", "seed": options.get("seed") or 0}


def parser_settings(parser: str, other_model: Checkpoint | None) -> dict[str, str]:
    if other_model:
        return {"parser": other_model.model, "parser_revision": other_model.revision}
    return {"parser": "rules" if parser == "rules" else "self"}


def without_parser(settings: Mapping[str, Any]) -> dict[str, Any]:
    """The settings that decide a run's replies."""
    return {name: value for name, value in settings.items() if not name.startswith("parser")}


def run_name(model: str, settings: Mapping[str, Any]) -> str:
    """Such as 'SmolVLM-256M-Instruct:question' or 'SmolVLM-256M-Instruct:sampled+rules+1024px'."""
    parser = settings.get("parser", "self")
    tags = [
        "sampled" if settings["method"] == "sampled" else settings["prompt"],
        parser != "self" and short_name(parser),
        settings.get("seed") and f"seed{settings['seed']}",
        settings.get("calibrate") and "calibrated",
        settings["resolution"] != 512 and f"{settings['resolution']}px",
    ]
    return f"{short_name(model)}:{'+'.join(filter(None, tags))}"
