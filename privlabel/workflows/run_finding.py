"""Which run of a study some work belongs to."""

from collections.abc import Mapping

from privlabel.core.ratings.arrays import Run
from privlabel.core.ratings.run_settings import Embedded, Sampled, Voting
from privlabel.core.study.database import Study
from privlabel.core.study.runs import add_run, load_runs, runs_with
from privlabel.core.study.votes import copy_replies, copy_votes, load_questions, set_questions
from privlabel.workflows.run_settings import run_name, with_parser


def encoder_run(study: Study, model: str, settings: Embedded) -> Run:
    return next(iter(runs_with(study, model, settings)), None) or add_run(
        study, model, settings, run_name(model, settings)
    )


def voting_run(
    study: Study, model: str, settings: Voting, wordings: Mapping[int, str], current: Mapping[int, str]
) -> tuple[Run, dict[int, str]]:
    """The run that is to be asked these `wordings`, by attribute position, and their texts by id.

    Another wording of a question makes another run, to compare with the first. It starts with the first one's votes on
    all that is still `current`. A run that differs only in its parser starts with the other's replies.
    """
    with study.writing():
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


def _same_replies(run: Run, settings: Voting) -> bool:
    if not (isinstance(run.settings, Sampled) and isinstance(settings, Sampled)):
        return False
    return with_parser(run.settings, "self", None) == with_parser(settings, "self", None)
