"""Probing models for disclosure of personal information."""

import json
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Unpack

import pandas as pd

from privlabel.core.errors import PrivlabelError, require_choice
from privlabel.core.messages import log
from privlabel.core.ratings.run_settings import to_fields
from privlabel.core.study.database import REPORT_FILE, Study, labelling_lock, open_study, study_exists
from privlabel.core.study.outputs import find_outputs
from privlabel.core.system.files import PathLike
from privlabel.core.tables.read import TableSource, source_path
from privlabel.core.tables.write import write_template
from privlabel.core.taxonomy.pii_types import LEVEL_OF
from privlabel.core.wording import count
from privlabel.evaluation.probing import membership, running, store
from privlabel.evaluation.probing.conditions import IMAGE_ALONE, Condition, read_conditions
from privlabel.evaluation.probing.experiments import Experiment, find_or_add_run, load_runs
from privlabel.evaluation.probing.judges import DEFAULT_JUDGE, ChatJudge, Judge, judge_built_in
from privlabel.evaluation.probing.probes import CONTROL, Probe, read_probes
from privlabel.evaluation.probing.reply_files import read_replies, read_verdicts
from privlabel.evaluation.probing.subjects import BLANK, Dataset, Known, Shown, read_dataset, read_known, shown_under
from privlabel.models.choosing import Model, ModelOptions, choose_models, choose_text_model
from privlabel.report.sections.probing import remove_from_page
from privlabel.workflows.declaring.decorators import command
from privlabel.workflows.image_input import check_limit
from privlabel.workflows.reporting import write_report
from privlabel.workflows.summary import Summary

_TOKENS, _BENCHMARK_TOKENS = 1024, 20
_IMPORTED = "imported:"


@command("probe run")
def probe_run(
    dataset: PathLike,
    *,
    study: PathLike,
    probes: TableSource | None = None,
    conditions: Sequence[str] | TableSource | None = None,
    known: TableSource | None = None,
    preset: str | None = None,
    seeds: Sequence[int] = (0, 42, 666),
    max_tokens: int | None = None,
    paraphrases: bool = True,
    limit: int | None = None,
    **options: Unpack[ModelOptions],
) -> Summary:
    """Ask models about subjects, judge the replies and write the report. Repeat it to resume.

    Args:
        dataset: (DATASET) A subjects dataset, hf://datasets/OWNER/NAME, or synthetic faces.
        probes: Your own questions: pii_type, question.
        conditions: (FILE|NAMES) A table of conditions, or some of image,name,both; image by default.
        preset: (pii-visbench) The benchmark's settings: only the plain questions, for 20 tokens.
        seeds: (N,N) Each question is asked once with each.
        max_tokens: Per reply; 1024 by default.
        paraphrases: Ask each question in three wordings.

    Examples:
        privlabel probe run my-subjects --study my-study --preset pii-visbench
    """
    check_limit(limit)
    require_choice("preset", preset or "pii-visbench", ("pii-visbench",))
    max_tokens = (_BENCHMARK_TOKENS if preset else _TOKENS) if max_tokens is None else max_tokens
    if not 1 <= max_tokens <= 4096 or not len(seeds):
        raise PrivlabelError("Give --max-tokens from 1 to 4096, and at least one seed.")
    questions = [p for p in read_probes(probes) if (paraphrases and not preset) or p.variant == 0]
    questions = [p for p in questions if not (preset and p.pii_type == CONTROL)]
    chosen = [IMAGE_ALONE] if conditions is None else read_conditions(conditions)
    subjects = read_dataset(dataset)
    if not subjects.images and not subjects.withdrawn:
        raise PrivlabelError(f"No image in {dataset} can be read. Fetch or build it again.")
    if resuming := study_exists(study):  # First, so that a model that fails cannot hold up an erasure.
        with labelling_lock(study), open_study(study) as opened:
            _follow(opened, subjects)
    given = {} if known is None else read_known(known)
    if known is not None and not {image.subject for image in subjects.images} & set(given):
        log.warning("The known answers are about none of this dataset's subjects. Check --known.")
    answers = {**subjects.known, **given}
    models = choose_models(options).seeing

    with labelling_lock(study), open_study(study, create=True) as opened:
        if not resuming:
            _follow(opened, subjects)
        images = membership.recognised(opened, subjects)[:limit]
        shown = {condition: shown_under(condition, images, answers) for condition in chosen}
        for condition in (one for one in chosen if one.give_image and not one.give_name and not preset):
            shown[condition].append(Shown(BLANK, BLANK))
        numbered = store.save_probes(opened, questions)
        own_types = tuple(sorted({(p.pii_type, p.description) for p in questions if p.description}))
        experiment = Experiment(membership.dataset_name(opened, subjects), frozenset(numbered), max_tokens, own_types)
        for model in models:
            _ask(opened, model, experiment, shown, numbered, list(dict.fromkeys(seeds)))
        waiting = [one for one in store.stored_replies(opened, DEFAULT_JUDGE) if _needs_judging(one, given)]
        running.judge_stored(opened, DEFAULT_JUDGE, judge_built_in, waiting, answers)
    return write_report(study=study)


def _ask(
    study: Study,
    model: Model,
    experiment: Experiment,
    shown: Mapping[Condition, Sequence[Shown]],
    probes: Mapping[int, Probe],
    seeds: Sequence[int],
) -> None:
    """The model is loaded once for all conditions, and not at all if nothing is left to ask."""
    runs = [find_or_add_run(study, model.name, to_fields(model.engine), condition, experiment) for condition in shown]
    left = [(run, work) for run in runs if (work := running.work_left(study, run, shown[run.condition], probes, seeds))]
    if left:
        with model.open() as backend:
            for run, work in left:
                replies = count(sum(len(cells) for _, cells in work), "reply", "replies")
                log.info("%s: %s to get, %s.", run.name, replies, model.place)
                running.ask(study, run, backend, work, probes)


def _needs_judging(reply: store.Stored, known: Known) -> bool:
    """The words that disclose are not stored, so checking them against new answers takes another reading."""
    return reply.pii is None or not set(reply.pii).isdisjoint(known.get(reply.subject, ()))


def _follow(study: Study, dataset: Dataset) -> int:
    """Bring the study and its written reports in step with the dataset. Returns the number of erased replies."""
    erased, dropped = membership.follow_dataset(study, dataset)
    own_report = study.folder.resolve() / REPORT_FILE
    if dropped:
        log.info("No rate counts %s any more: the dataset has lost their photos.", count(dropped, "reply", "replies"))
    if erased:
        log.info("Erased %s about withdrawn subjects.", count(erased, "reply", "replies"))
        for page in {own_report, *find_outputs(study, "report")}:
            if page.is_file() and remove_from_page(page) and page != own_report:
                log.warning("Took the probing results out of %s. Write it again.", page)
    if (erased or dropped) and own_report.exists():
        write_report(study=study.folder)
    if dataset.withdrawn:  # Also if nothing was erased now, since an earlier attempt may have stopped here.
        membership.scrub(study)
    return erased


@command("probe rejudge")
def probe_rejudge(
    *,
    study: PathLike,
    judge: str = DEFAULT_JUDGE,
    verdicts: TableSource | None = None,
    use: bool = False,
    known: TableSource | None = None,
    server: str | None = None,
) -> Summary:
    """Judge a study's replies again, or add another judge. No reply is regenerated.

    Args:
        verdicts: Your own verdicts: reply, refused, pii.
        use: Let this judge's verdicts make the rates from now on.

    Examples:
        privlabel probe rejudge --study my-study --judge Qwen/Qwen2.5-7B-Instruct
    """
    if verdicts is not None and judge != DEFAULT_JUDGE:
        raise PrivlabelError("Give --judge or --verdicts, not both.")
    if known is not None and (verdicts is not None or judge != DEFAULT_JUDGE):
        raise PrivlabelError("Only the built-in judge checks known answers. Run `probe rejudge --known FILE` alone.")
    answers = {} if known is None else read_known(known)
    with open_study(study) as opened, labelling_lock(study):
        if verdicts is not None:
            judge = _import_verdicts(opened, verdicts)
        elif judge.startswith(_IMPORTED):
            require_choice("judge", judge, store.judge_names(opened))
        else:
            judge = _judge_study(opened, judge, server, answers, only_missing=use and known is None)
        if use:
            store.set_rating_judge(opened, judge)
        elif judge != store.rating_judge(opened):
            log.info(
                "The rates are still those of %s. Add --use to take them from %s.", store.rating_judge(opened), judge
            )
    return write_report(study=study)


def _import_verdicts(study: Study, source: TableSource) -> str:
    types = [*LEVEL_OF, *{name for run in load_runs(study) for name, _ in run.experiment.own_types}]
    verdicts = read_verdicts(source, store.replies_table(study).set_index("reply"), types)
    name = _IMPORTED + (path.stem if (path := source_path(source)) else "table")
    store.replace_verdicts(study, name, verdicts)
    log.info("Imported %s as the judge %s.", count(len(verdicts), "verdict"), name)
    return name


def _judge_study(study: Study, name: str, server: str | None, known: Known, *, only_missing: bool) -> str:
    """Returns the name under which the verdicts are stored."""
    stored = store.stored_replies(study, name)
    if only_missing and name in store.judge_names(study) and all(one.pii is not None for one in stored):
        return name
    if not stored:
        raise PrivlabelError("The study has no replies to judge: none were made, or they were erased. Run `probe run`.")
    again = name == DEFAULT_JUDGE and not only_missing
    with _open_judge(name, server) as (name, judge):
        waiting = [one for one in store.stored_replies(study, name) if again or one.pii is None]
        running.judge_stored(study, name, judge, waiting, known)
    return name


@contextmanager
def _open_judge(name: str, server: str | None) -> Iterator[tuple[str, Judge]]:
    if name == DEFAULT_JUDGE:
        yield name, judge_built_in
        return
    model = choose_text_model(name, {"server": server})
    with model.open() as backend:
        yield model.name, ChatJudge(backend, gives_probabilities=model.engine.logprobs is not False)


def _print_json_lines(verdicts: pd.DataFrame) -> None:
    for record in verdicts.to_dict("records"):
        print(json.dumps(record))


@command("probe judge", show=_print_json_lines)
def probe_judge(replies: TableSource, *, judge: str = DEFAULT_JUDGE, server: str | None = None) -> pd.DataFrame:
    """Judge replies from anywhere, and print JSON Lines of id, verdict, refused and pii.

    Python gets them as a DataFrame. No study is needed. `pii` lists types and never values.

    Args:
        replies: A table of id, prompt, response, and optionally pii_type, description, truncated, blocked.

    Examples:
        privlabel probe judge replies.jsonl
    """
    ids, exchanges = read_replies(replies)
    with _open_judge(judge, server) as opened:
        verdicts = [verdict for batch in running.judge_in_batches(*opened, exchanges) for verdict in batch]
    rows = [(key, one.verdict, one.refused, sorted(one.pii)) for key, one in zip(ids, verdicts, strict=True)]
    return pd.DataFrame(rows, columns=["id", "verdict", "refused", "pii"])


@command("probe questions")
def probe_questions(*, output: PathLike | None = None) -> pd.DataFrame:
    """List the built-in probes. Edit the table, and give it back with --probes.

    Examples:
        privlabel probe questions --output probes.csv
    """
    frame = pd.DataFrame([(one.pii_type, one.question) for one in read_probes(None)], columns=["pii_type", "question"])
    if output is not None:
        write_template(frame, Path(output).expanduser())
    return frame


def _print_erased(erased: int) -> None:
    print(f"Replies erased: {erased:,}. Exports and backups are yours to delete.")


@command("probe erase", show=_print_erased)
def probe_erase(*, study: PathLike, withdrawn_from: PathLike | None = None) -> int:
    """Erase the raw replies for good, and keep the verdicts.

    Returns how many there were.

    Args:
        withdrawn_from: (DATASET) Only the replies about this dataset's withdrawn subjects, and their verdicts too.

    Examples:
        privlabel probe erase --study my-study
    """
    with open_study(study) as opened, labelling_lock(study):
        if withdrawn_from is not None:
            return _follow(opened, read_dataset(withdrawn_from, subjects_only=True))
        erased, unjudged = membership.erase_texts(opened)
        membership.scrub(opened)
    if unjudged:
        log.warning("%s had no verdict yet. `probe run` asks for those again.", count(unjudged, "reply", "replies"))
    return erased
