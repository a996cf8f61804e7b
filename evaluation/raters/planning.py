"""From a user's options to the raters that they ask for."""

import math
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, nullcontext
from dataclasses import dataclass, field, replace
from itertools import product, starmap
from numbers import Integral
from typing import Any

from privlabel.core.arguments import require_type
from privlabel.core.errors import PrivlabelError, require_choice
from privlabel.core.messages import log
from privlabel.core.prompts.prompt import TELLING_LETTERS, Prompt
from privlabel.core.prompts.prompt_files import read_prompt
from privlabel.core.ratings.run_settings import Sampled, Scored, Voting
from privlabel.core.system.files import PathLike
from privlabel.core.taxonomy.taxonomy_tables import TaxonomySource
from privlabel.evaluation.raters.function_rater import Function, Method, users_method
from privlabel.evaluation.raters.run_identity import with_parser
from privlabel.models.choosing import (
    LocalDetector,
    LocalEncoder,
    Model,
    ModelOptions,
    check_model_options,
    choose_models,
)
from privlabel.models.cluster import Cluster, join_cluster
from privlabel.models.residents import Residents
from privlabel.study.runs import free_name

BUILT_IN_PARSERS = ("self", "rules")


def _ocr() -> Method:
    from privlabel.evaluation.raters.ocr_rater import ocr_method  # Its checks of identifiers are slow to import.

    return ocr_method()


NAMED_METHODS = {"ocr": _ocr}
"""What `--model` takes by a short name."""


class LabelOptions(ModelOptions, total=False):
    """The options of `audit` and `label`. None means the default."""

    attributes: Sequence[str] | None
    taxonomy: TaxonomySource | None
    limit: int | None
    split: str | None
    raters: Mapping[str, Function] | Sequence[Function] | Function | None
    """(Python only) Functions from a list of PIL images to probabilities. They replace a panel that is not named."""
    prompt: str | PathLike | None
    """(question|paper|FILE) A short question (the default), the paper's prompt, or your own in a TOML file."""
    calibrate: bool | None
    """(--calibrate) Remove a model's habit of saying yes or no, as measured on a grey image."""
    preset: str | None
    """(paper) The paper's method: sample a reply and parse it, instead of reading probabilities."""
    parser: str | None
    """(self|rules|ID) The model that parses replies, or rules for none: by default self with --preset, else rules."""
    seeds: Sequence[int] | None
    """(N,N) Have the models write replies, in one run for each seed. The first seed's run joins the panel."""
    seed: int | None
    """As --seeds, with a single seed."""
    ray: str | None
    """(ADDRESS) Label on a Ray cluster: its address, auto, or local to start one here."""
    workers: int | None
    """Model replicas on the cluster; by default one per GPU."""
    budget: str | float | None
    """(TIME) Stop asking models after this long: 90s, 30m, 2h. In Python, a number is seconds."""


@dataclass(frozen=True)
class Asking:
    """How the models that answer are asked."""

    prompt: Prompt
    seeds: Sequence[int]
    """With none, probabilities are read and no reply is sampled."""
    parser: str


@dataclass(frozen=True)
class VotingPlan:
    model: Model
    settings: Voting
    parser: Model | None
    """Where it is another model."""


@dataclass(frozen=True)
class Plan:
    """The raters that some options ask for, before they have runs in a study."""

    encoders: Sequence[LocalEncoder] = ()
    vlms: Sequence[VotingPlan] = ()
    methods: Sequence[Method] = ()
    budget: float = math.inf
    """In seconds."""
    cluster: Cluster | None = None
    detectors: Sequence[LocalDetector] = ()
    residents: Residents = field(default_factory=Residents)
    """Those of its models that are loaded."""


@contextmanager
def planned_runs(options: LabelOptions) -> Iterator[Plan]:
    """`plan_runs`, with the options checked, and the cluster joined if one is named."""
    check_options(options)
    address = options.get("ray")
    if not address and options.get("workers") is not None:
        raise PrivlabelError("--workers goes with --ray.")
    if address and (options.get("server") or options.get("device")):
        raise PrivlabelError("Ray's workers run the models, each on its own device. Leave out --server and --device.")
    with join_cluster(address, options.get("workers")) if address else nullcontext() as cluster:
        plan = plan_runs(options, cluster)
        with closing(plan.residents):
            yield plan


def plan_runs(options: LabelOptions, cluster: Cluster | None = None) -> Plan:
    """Check the access to every model, and download what is missing."""
    models = _listed(options.get("models"))
    named = [name for name in NAMED_METHODS if name in models]
    methods = [*(NAMED_METHODS[name]() for name in named), *starmap(users_method, functions_of(options).items())]
    plan = Plan((), (), methods, budget_seconds(options.get("budget")), cluster)
    if methods or (options.get("models") is not None and not models):
        options = options | {"models": [model for model in models if not callable(model) and model not in named]}
        if not (options["models"] or options.get("panel")):
            return plan
    asking = asking_of(options)
    chosen = choose_models(
        options,
        [] if asking.parser in BUILT_IN_PARSERS else [asking.parser],
        encoders=True,
        scoring=not asking.seeds,
        workers=cluster.formats if cluster else None,
    )
    voters = []
    for model in chosen.seeing:
        other = next((one for one in chosen.text_only if one.name != model.name), None)
        settings = _settings(model, other, asking, calibrate=bool(options.get("calibrate")))
        voters += [VotingPlan(model, one, other) for one in settings]
    return replace(plan, encoders=chosen.encoders, detectors=chosen.detectors, vlms=voters)


def functions_of(options: LabelOptions) -> dict[str, Function]:
    """The `raters`, and any function among the `models`."""
    given = options.get("raters")
    functions = dict(given) if isinstance(given, Mapping) else {}
    unnamed = [] if isinstance(given, Mapping) else _listed(given)
    for function in [*unnamed, *filter(callable, _listed(options.get("models")))]:
        functions[free_name(getattr(function, "__name__", type(function).__name__).strip("<>"), functions)] = function
    for function in functions.values():
        if not callable(function):
            raise PrivlabelError(
                f"A rater is a function of a list of images, not of the type {type(function).__name__}."
            )
    return functions


def _listed(given: Any) -> list[Any]:
    return [] if given is None else list(given) if isinstance(given, list | tuple) else [given]


def budget_seconds(budget: str | float | None) -> float:
    if budget is None:
        return math.inf
    require_type(budget, str | int | float, "A budget is a time such as '30m', or a number of seconds")
    text = budget.strip().casefold() if isinstance(budget, str) else f"{budget:f}s"
    part = r"(\d+(?:\.\d+)?) ?(s|secs?|seconds?|m|mins?|minutes?|h|hrs?|hours?|d|days?) ?"
    units = {"s": 1, "m": 60, "h": 3600, "d": 86_400}
    seconds = sum(float(number) * units[unit[0]] for number, unit in re.findall(part, text))
    if not (re.fullmatch(f"(?:{part})+", text) and seconds):
        raise PrivlabelError(f"A budget is a time above zero with its unit, such as 90s, 30m or 1h30m, not {budget!r}.")
    return seconds


def check_options(options: LabelOptions) -> None:
    check_model_options(options)
    budget_seconds(options.get("budget"))
    asking_of(options)


def asking_of(options: LabelOptions) -> Asking:
    if (preset := options.get("preset")) is not None:
        require_choice("preset", preset, ("paper",))
    prompt, seeds = read_prompt(options.get("prompt") or preset or "question"), _seeds(options)
    if not (preset or seeds or prompt.sampling):
        if options.get("parser") is not None:
            raise PrivlabelError("Only sampled replies have a parser. Add --preset paper, or --seeds.")
        _check_words_differ(prompt)
        return Asking(prompt, [], "rules")
    if options.get("calibrate"):
        raise PrivlabelError("Sampled replies have no probabilities to calibrate. Leave out --calibrate.")
    if len(seeds) > 1 and prompt.sampling and (prompt.sampling.temperature == 0 or prompt.sampling.top_k == 1):
        raise PrivlabelError(
            f"The prompt {prompt.name} always takes the likeliest token, so every seed would give the same replies. "
            "Give one seed, or change its [sampling]."
        )
    return Asking(prompt, seeds or [0], options.get("parser") or ("self" if preset else "rules"))


def _seeds(options: LabelOptions) -> list[int]:
    seed, seeds = options.get("seed"), options.get("seeds")
    if seed is not None and seeds is not None:
        raise PrivlabelError("Give --seed or --seeds, not both.")
    given = list(seeds) if isinstance(seeds, Iterable) else _listed(seed if seeds is None else seeds)
    for one in given:
        require_type(one, Integral, "A seed is a whole number")
    return list(dict.fromkeys(map(int, given)))


def _check_words_differ(prompt: Prompt) -> None:
    for yes, no in product(prompt.present, prompt.absent):
        if yes.startswith(no[:TELLING_LETTERS]) or no.startswith(yes[:TELLING_LETTERS]):
            raise PrivlabelError(
                f"In the prompt {prompt.name}, {yes!r} and {no!r} begin alike, so their probabilities cannot be told "
                "apart. Choose other words, or add a line [sampling] to read whole replies."
            )


def _settings(model: Model, other_parser: Model | None, asking: Asking, *, calibrate: bool) -> list[Voting]:
    if asking.seeds:
        sampled = [Sampled(model.engine, asking.prompt, seed, "self") for seed in asking.seeds]
        return [with_parser(one, asking.parser, other_parser) for one in sampled]
    if model.engine.logprobs is not False:
        return [Scored(replace(model.engine, sampling=None), asking.prompt, calibrate)]
    if calibrate:
        raise PrivlabelError("This server gives no probabilities to calibrate. Leave out --calibrate.")
    log.warning(
        "The server gives no log-probabilities, so replies are sampled and read by rules. There will be no ROC AUC."
    )
    return [Sampled(model.engine, asking.prompt, 0, "rules", calibrate=False)]
