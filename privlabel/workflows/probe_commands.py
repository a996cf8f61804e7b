"""The commands of `probe` that change a study's replies or verdicts, and so its report."""

from collections.abc import Sequence
from pathlib import Path
from typing import Unpack

from privlabel.core.arguments import check_limit
from privlabel.core.commands import command
from privlabel.core.errors import PrivlabelError
from privlabel.core.messages import log
from privlabel.core.system.files import PathLike
from privlabel.core.tables.read import TableSource
from privlabel.core.wording import count
from privlabel.evaluation.probing import membership, stored_replies
from privlabel.evaluation.probing.asking import ask_models, read_questionnaire
from privlabel.evaluation.probing.judges import DEFAULT_JUDGE
from privlabel.evaluation.probing.judging import judge_new_replies, judge_study
from privlabel.evaluation.probing.overruling import import_verdicts, use_judge
from privlabel.evaluation.probing.probed_images import Dataset, read_dataset, read_known
from privlabel.evaluation.summary import Summary
from privlabel.models.choosing import ModelOptions, check_model_options, choose_models
from privlabel.report.sections.disclosure import remove_from_page
from privlabel.study.database import REPORT_FILE, Study, labelling_lock, study_exists
from privlabel.study.opening import use_study
from privlabel.study.outputs.reports import report_places
from privlabel.workflows.report import write_report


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
        max_tokens: The most tokens in a reply; 1024 by default.
        paraphrases: Ask each question in three wordings.

    Examples:
        privlabel probe run my-subjects --study my-study --preset pii-visbench
    """
    check_limit(limit)
    questionnaire = read_questionnaire(probes, conditions, preset, seeds, max_tokens, paraphrases)
    subjects = read_dataset(dataset)
    if not subjects.images and not subjects.withdrawn:
        raise PrivlabelError(f"No image in {dataset} can be read. Fetch or build it again.")
    if resuming := study_exists(study):  # First, so that a model that fails cannot hold up an erasure.
        with labelling_lock(study), use_study(study) as opened:
            _follow(opened, subjects)
    given = {} if known is None else read_known(known)
    if known is not None and not any(image.subject in given for image in subjects.images):
        log.warning("The known answers are about none of this dataset's subjects. Check --known.")
    answers = {**subjects.known, **given}
    check_model_options(options)
    models = choose_models(options).seeing
    with labelling_lock(study), use_study(study, create=True) as opened:
        if not resuming:
            _follow(opened, subjects)
        ask_models(opened, models, subjects, questionnaire, answers, limit)
        judge_new_replies(opened, answers, given)
    return write_report(study=study)


def _follow(study: Study, dataset: Dataset) -> int:
    """Bring the study and its written reports in step with the dataset. Returns the number of erased replies."""
    erased, dropped = membership.follow_dataset(study, dataset)
    own_report = study.folder.resolve() / REPORT_FILE
    if dropped:
        log.info("No rate counts %s any more: the dataset has lost their photos.", count(dropped, "reply", "replies"))
    if erased:
        log.info("Erased %s about withdrawn subjects.", count(erased, "reply", "replies"))
        for page in filter(Path.is_file, report_places(study)):
            if remove_from_page(page) and page != own_report:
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
        verdicts: Your own verdicts on some replies: reply, refused, pii.
        use: Compute the rates from this judge's verdicts from now on.

    Examples:
        privlabel probe rejudge --study my-study --judge Qwen/Qwen2.5-7B-Instruct
    """
    if verdicts is not None and judge != DEFAULT_JUDGE:
        raise PrivlabelError("Give --judge or --verdicts, not both.")
    if known is not None and (verdicts is not None or judge != DEFAULT_JUDGE):
        raise PrivlabelError("Only the built-in judge checks known answers. Run `probe rejudge --known FILE` alone.")
    answers = {} if known is None else read_known(known)
    with use_study(study) as opened, labelling_lock(study):
        if verdicts is not None:
            judge = import_verdicts(opened, verdicts)
        else:
            judge = judge_study(opened, judge, server, answers, only_missing=use and known is None)
        if use:
            use_judge(opened, judge)
        elif judge not in (current := stored_replies.rating_judges(opened)):
            log.info("The rates are still those of %s. Add --use to take them from %s.", current[0], judge)
    return write_report(study=study)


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
    with use_study(study) as opened, labelling_lock(study):
        if withdrawn_from is not None:
            return _follow(opened, read_dataset(withdrawn_from, subjects_only=True))
        erased, unjudged = membership.erase_texts(opened)
        membership.scrub(opened)
    if unjudged:
        log.warning("%s had no verdict yet. `probe run` asks for those again.", count(unjudged, "reply", "replies"))
    return erased
