"""From a user's options to the settings that identify a run."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

from privlabel.core.errors import PrivlabelError, require_choice, require_keywords
from privlabel.core.messages import log
from privlabel.evaluation.prompts import PROMPTS
from privlabel.models.choosing import Model, ModelOptions, choose_models
from privlabel.models.cluster import Cluster, join_cluster
from privlabel.models.panels import short_name

BUILT_IN_PARSERS = ("self", "rules")


class LabelOptions(ModelOptions, total=False):
    """The options of `audit` and `label`. None means the default."""

    prompt: str | None
    """'question' (the default) or 'paper'."""
    preset: str | None
    """'paper' samples a reply to the paper's prompt and parses it, instead of reading probabilities."""
    parser: str | None
    """With the preset: 'self' (the default), 'rules', or another model."""
    seed: int | None
    """With the preset: the seed of the sampling, 0 by default."""
    calibrate: bool | None
    """Subtract each question's log-odds on a grey image."""
    ray: str | None
    """The address of a Ray cluster to label on; 'local' starts one here."""
    workers: int | None
    """Model replicas on the cluster; by default one per GPU."""


@dataclass(frozen=True)
class PlannedRun:
    model: Model
    parser: Model | None
    """The parser, where it is another model."""
    settings: dict[str, Any]
    cluster: Cluster | None = None


@contextmanager
def planned_runs(options: LabelOptions) -> Iterator[list[PlannedRun]]:
    """`plan_runs`, with the cluster joined if one is named."""
    if not (address := options.get("ray")):
        if options.get("workers") is not None:
            raise PrivlabelError("--workers goes with --ray.")
        yield plan_runs(options)
        return
    if options.get("server") or options.get("device"):
        raise PrivlabelError("Ray's workers run the models, each on its own device. Leave out --server and --device.")
    with join_cluster(address, options.get("workers")) as cluster:
        # The driver's own hardware says nothing about the workers'.
        dtype = options.get("dtype") or ("bfloat16" if cluster.has_gpus else "float32")
        yield [replace(plan, cluster=cluster) for plan in plan_runs(options | {"dtype": dtype})]


def plan_runs(options: LabelOptions) -> list[PlannedRun]:
    """Check the options and the access to every model, and download what is missing."""
    common = _common_settings(options)
    parser = options.get("parser") or "self"
    models, parsers = choose_models(options, [] if parser in BUILT_IN_PARSERS else [parser])
    plans = []
    for model in models:
        other = next((one for one in parsers if one.name != model.name), None)
        settings = {**model.settings, **common}
        if common["method"] == "sampled":
            settings |= parser_settings(parser, other)
        elif not settings.get("logprobs", True):
            if common["calibrate"]:
                raise PrivlabelError("This server gives no probabilities to calibrate. Leave out --calibrate.")
            log.warning(
                "The server gives no log-probabilities, so replies are sampled and read by rules. There will "
                "be no ROC AUC."
            )
            settings |= {"method": "sampled", "seed": 0, "parser": "rules"}
        plans.append(PlannedRun(model, other, settings))
    return plans


def _common_settings(options: LabelOptions) -> dict[str, Any]:
    require_keywords(options, LabelOptions.__annotations__)
    prompt, preset = options.get("prompt"), options.get("preset")
    require_choice("prompt", prompt or "question", PROMPTS)
    if preset is None:
        if options.get("parser") is not None or options.get("seed") is not None:
            raise PrivlabelError("Only sampled replies have a parser and a seed. Add --preset paper.")
        return {"method": "scored", "prompt": prompt or "question", "calibrate": bool(options.get("calibrate"))}
    require_choice("preset", preset, ("paper",))
    if prompt == "question" or options.get("calibrate"):
        raise PrivlabelError(
            "--preset paper samples replies to the paper's prompt. Leave out --prompt and --calibrate."
        )
    return {"method": "sampled", "prompt": "paper", "seed": options.get("seed") or 0}


def parser_settings(parser: str, other_model: Model | None) -> dict[str, str]:
    if other_model:
        return {"parser": other_model.name, "parser_revision": other_model.settings.get("revision", "")}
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
        settings.get("quantize"),
        settings["backend"] == "server" and "server",
        settings["resolution"] != 512 and f"{settings['resolution']}px",
    ]
    return f"{short_name(model)}:{'+'.join(filter(None, tags))}"
