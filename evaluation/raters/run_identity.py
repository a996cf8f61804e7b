"""Which run of a study some work belongs to."""

from collections.abc import Mapping
from dataclasses import replace
from itertools import chain, count

from privlabel.core.prompts.prompt import Prompt
from privlabel.core.prompts.prompt_files import PROMPTS
from privlabel.core.ratings.arrays import Run
from privlabel.core.ratings.run_settings import Detected, Embedded, Sampled, Scored, Voting
from privlabel.models.choosing import Model
from privlabel.models.panels import short_name
from privlabel.study.database import Study
from privlabel.study.runs import add_run, load_runs, runs_with
from privlabel.study.votes import copy_replies, copy_votes, load_questions, set_questions


def voting_run(
    study: Study, model: str, settings: Voting, wordings: Mapping[int, str], current: Mapping[int, str]
) -> tuple[Run, dict[int, str]]:
    """The run that is to be asked these `wordings`, by attribute position, and their texts by id.

    Another wording of a question makes another run, to compare with the first. It starts with the first one's votes on
    all that is still `current`. A run that differs only in its parser starts with the other's replies.
    """
    with study.writing():
        settings = replace(settings, prompt=_named_apart(study, settings.prompt))
        alike = runs_with(study, model, settings)
        asked = {run.id: load_questions(study, run) for run in alike}

        def differences(run: Run, wanted: Mapping[int, str]) -> int:
            return sum(text != wanted.get(position, text) for position, text in asked[run.id].items())

        by_closeness = sorted(alike, key=lambda run: (differences(run, current), not run.in_panel))
        run = next((run for run in by_closeness if not differences(run, wordings)), None)
        if run is None:
            run = add_run(study, model, settings, run_name(model, settings) + "+reworded" * bool(alike))
            inherited = asked[by_closeness[0].id] if alike else {}
            set_questions(study, run, {a: text for a, text in inherited.items() if text == current.get(a)})
        questions = set_questions(study, run, wordings)
        for other in load_runs(study):
            if other.id != run.id and other.id in asked:
                copy_votes(study, other, run)
            elif other.id != run.id and other.model == model and _same_replies(other, settings):
                copy_replies(study, other, run)
    return run, questions


def _named_apart(study: Study, prompt: Prompt) -> Prompt:
    """Under the name that the study has for it. A file's second edition is such as 'mine@2'."""
    stored = (run.settings.prompt for run in load_runs(study) if isinstance(run.settings, Scored | Sampled))
    known = {one: one.name for one in (*stored, *PROMPTS.values())}
    names = chain([prompt.name], (f"{prompt.name}@{edition}" for edition in count(2)))
    return replace(prompt, name=known.get(prompt) or next(name for name in names if name not in known.values()))


def _same_replies(run: Run, settings: Voting) -> bool:
    if not (isinstance(run.settings, Sampled) and isinstance(settings, Sampled)):
        return False
    return with_parser(run.settings, "self", None) == with_parser(settings, "self", None)


def with_parser(settings: Sampled, parser: str, other_model: Model | None) -> Sampled:
    if other_model:
        return replace(settings, parser=other_model.name, parser_revision=other_model.engine.revision or "")
    return replace(settings, parser="rules" if parser == "rules" else "self", parser_revision=None)


def run_name(model: str, settings: Voting | Embedded | Detected) -> str:
    """Such as 'SmolVLM-256M-Instruct:question' or 'SmolVLM-256M-Instruct:sampled+rules+1024px'."""
    if isinstance(settings, Embedded):
        return f"{short_name(model)}:embeddings"
    if isinstance(settings, Detected):
        return f"{short_name(model)}:regions"
    if isinstance(settings, Scored):
        tags = [settings.prompt.name, "calibrated" if settings.calibrate else ""]
    else:
        parser = "" if settings.parser == "self" else short_name(settings.parser)
        prompt = "" if settings.prompt == PROMPTS["paper"] else settings.prompt.name
        tags = [prompt, "sampled", parser, f"seed{settings.seed}" if settings.seed else ""]
    engine = settings.engine
    tags += [
        engine.quantize or "",
        "server" if engine.server else "",
        f"{engine.resolution}px" * (engine.resolution != 512),
    ]
    return f"{short_name(model)}:{'+'.join(filter(None, tags))}"
