"""Probing models for disclosure of personal information."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Unpack

import pandas as pd

from privlabel.core.dataset_folders import fetch_dataset, read_manifest
from privlabel.core.errors import PrivlabelError, require_choice, require_keywords
from privlabel.core.files import PathLike
from privlabel.core.messages import log
from privlabel.core.run_settings import to_fields
from privlabel.core.study.database import REPORT_FILE, Study, labelling_lock, open_study
from privlabel.core.tables.read import TableSource
from privlabel.core.tables.write import write_template
from privlabel.core.wording import count
from privlabel.evaluation.probing import running, store
from privlabel.evaluation.probing.judges import DEFAULT_JUDGE, judge_by_chat, judge_by_rules
from privlabel.evaluation.probing.probes import CONTROL, read_probes
from privlabel.evaluation.probing.reply_files import read_replies
from privlabel.evaluation.probing.subjects import BLANK, Known, SubjectImage, read_dataset, read_known
from privlabel.models.choosing import ModelOptions, choose_models, choose_text_model
from privlabel.models.panels import short_name
from privlabel.workflows.image_input import check_limit
from privlabel.workflows.reporting import write_report
from privlabel.workflows.summary import Summary

_TOKENS, _BENCHMARK_TOKENS = 40, 20


def probe_run(
    dataset: PathLike,
    *,
    study: PathLike,
    probes: TableSource | None = None,
    known: TableSource | None = None,
    preset: str | None = None,
    seeds: Sequence[int] = (0, 42, 666),
    max_tokens: int | None = None,
    paraphrases: bool = True,
    limit: int | None = None,
    **options: Unpack[ModelOptions],
) -> Summary:
    """Ask models about the subjects of a dataset, judge the replies and write the report. Repeat it to resume.

    `dataset` is a folder or `hf://datasets/OWNER/NAME`. `known` is the `names.csv` that `subjects_build` keeps.
    The preset 'pii-visbench' asks only the plain questions, for 20 tokens. `limit` takes the first images.
    """
    require_keywords(options, ModelOptions.__annotations__)
    check_limit(limit)
    require_choice("preset", preset or "pii-visbench", ("pii-visbench",))
    max_tokens = (_BENCHMARK_TOKENS if preset else _TOKENS) if max_tokens is None else max_tokens
    if not 1 <= max_tokens <= 4096 or not len(seeds):
        raise PrivlabelError("Give --max-tokens from 1 to 4096, and at least one seed.")
    questions = [p for p in read_probes(probes) if (paraphrases and not preset) or p.variant == 0]
    questions = [p for p in questions if not (preset and p.pii_type == CONTROL)]
    subjects = read_dataset(fetch_dataset(dataset))
    given = {} if known is None else read_known(known)
    answers = {**subjects.known, **given}
    if known is not None and not {image.subject for image in subjects.images} & set(given):
        log.warning("The known answers are about none of this dataset's subjects. Check --known.")
    if not subjects.images and not subjects.withdrawn:
        raise PrivlabelError(f"No image in {dataset} can be read. Fetch or build it again.")
    models = choose_models(options).seeing

    with labelling_lock(study), open_study(study, create=True) as opened:
        source = str(dataset) if str(dataset).startswith("hf:") else Path(dataset).resolve().name
        store.save_dataset(opened, source, subjects)
        if deleted := store.withdraw(opened, subjects.withdrawn):
            log.info("Erased %s about withdrawn subjects.", count(deleted, "reply", "replies"))
        withdrawn = store.withdrawn_subjects(opened)
        images = [image for image in subjects.images if image.subject not in withdrawn][:limit]
        images += [] if preset else [SubjectImage(BLANK, BLANK, None)]
        numbered = store.save_probes(opened, questions)
        for model in models:
            name = f"{short_name(model.name)}:{max_tokens}tokens"
            run = store.probe_run(opened, model.name, {**to_fields(model.engine), "max_tokens": max_tokens}, name)
            if work := running.work_left(opened, run[0], images, numbered, list(dict.fromkeys(seeds))):
                log.info("%s: %s to probe, %s.", run[1], count(len(work), "image"), model.place)
                with model.open() as backend:
                    running.ask(opened, run, backend, work, numbered, max_tokens)
            _judge_by_rules(opened, answers, again=False)
        if known is not None:
            _judge_by_rules(opened, answers, again=True)
    return write_report(study=study)


def _judge_by_rules(study: Study, known: Known, *, again: bool) -> None:
    running.judge_stored(study, DEFAULT_JUDGE, judge_by_rules, known, again=again, batch=2000)


def probe_rejudge(
    *, study: PathLike, judge: str = DEFAULT_JUDGE, known: TableSource | None = None, server: str | None = None
) -> Summary:
    """Judge a study's stored replies again by the rules, or add a chat model as a second judge. None is regenerated."""
    answers = {} if known is None else read_known(known)
    with open_study(study) as opened, labelling_lock(study):
        if not store.replies_to_judge(opened, judge, again=True):
            raise PrivlabelError(
                "The study has no replies to judge: none were made, or they were erased. Run `probe run`."
            )
        if judge == DEFAULT_JUDGE:
            _judge_by_rules(opened, answers, again=True)
        else:
            model = choose_text_model(judge, {"server": server})
            with model.open() as backend:
                running.judge_stored(opened, model.name, partial(judge_by_chat, backend), {}, again=False, batch=20)
    return write_report(study=study)


def probe_judge(replies: TableSource, *, judge: str = DEFAULT_JUDGE, server: str | None = None) -> pd.DataFrame:
    """Judge a table of `id, prompt, response`, optionally with `pii_type` and `truncated`. No study is needed.

    Returns `id, verdict, refused, pii`, where `pii` lists types and never values.
    """
    ids, exchanges = read_replies(replies)
    if judge == DEFAULT_JUDGE:
        verdicts = judge_by_rules(exchanges)
    else:
        with choose_text_model(judge, {"server": server}).open() as backend:
            verdicts = judge_by_chat(backend, exchanges)
    rows = [(key, one.verdict, one.refused, sorted(one.pii)) for key, one in zip(ids, verdicts, strict=True)]
    return pd.DataFrame(rows, columns=["id", "verdict", "refused", "pii"])


def probe_questions(*, output: PathLike | None = None) -> pd.DataFrame:
    """The built-in probes, as a template to edit and give back as `probes=`."""
    frame = pd.DataFrame([(one.pii_type, one.question) for one in read_probes(None)], columns=["pii_type", "question"])
    if output is not None:
        write_template(frame, Path(output).expanduser())
    return frame


def probe_erase(*, study: PathLike, withdrawn_from: PathLike | None = None) -> int:
    """Erase every raw reply from the study's files, and keep the verdicts. Returns how many there were.

    With `withdrawn_from`, a subjects dataset, only the replies about its withdrawn subjects go, verdicts and all.
    """
    with open_study(study) as opened, labelling_lock(study):
        if withdrawn_from is None:
            _judge_by_rules(opened, {}, again=False)
            return store.erase_texts(opened)
        manifest = read_manifest(fetch_dataset(withdrawn_from))
        if manifest.get("kind") != "subjects":
            raise PrivlabelError(f"{withdrawn_from} is not a subjects dataset. Name what `subjects build` wrote.")
        erased = store.withdraw(opened, manifest["withdrawn"])
    if erased and (opened.folder / REPORT_FILE).exists():
        write_report(study=study)
    return erased
