"""What to do next with a study."""

import re
import shlex
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

from privlabel.annotation.cases import Case
from privlabel.annotation.label_studio.task_files import keys_by_file
from privlabel.annotation.review_results import ReviewResults
from privlabel.annotation.reviewable import review_advice, review_progress
from privlabel.annotation.sending import taken_back
from privlabel.annotation.stored_cases import has_projects, is_closed
from privlabel.core.prompts.prompt_files import PROMPTS
from privlabel.core.ratings.arrays import UNKNOWN, Run, is_decided
from privlabel.core.ratings.run_settings import Detected, Embedded, Sampled, Scored, Voting
from privlabel.core.tables.limits import fits_grid
from privlabel.core.taxonomy.attributes import Taxonomy
from privlabel.core.wording import command_line, count
from privlabel.evaluation.dissent import tied
from privlabel.evaluation.probing.reply_counts import count_replies
from privlabel.evaluation.scoring.captions import captions_of
from privlabel.evaluation.scoring.phrases import phrases_of
from privlabel.evaluation.summary import Summary
from privlabel.study.catalog import Catalog
from privlabel.study.database import REPORT_FILE, Study
from privlabel.study.embeddings import embedded_contents, load_caption_vectors
from privlabel.study.outputs.staged_images import held_as_nude, staging_folders
from privlabel.study.outputs.written_releases import NEW_RELEASE
from privlabel.study.revisions import report_is_current
from privlabel.study.runs import load_runs
from privlabel.study.stored_covers import redacted_for
from privlabel.study.stored_releases import has_unreleased_changes
from privlabel.study.stored_verdicts import Verdict
from privlabel.study.votes import may_be_misread, unparsed_contents

Step = tuple[str, str]
"""A reason, and a command without `privlabel` and `--study`."""
_Steps = Iterator[Step]


def next_steps(
    results: ReviewResults, summary: Summary, cases: Sequence[Case], outdated: Sequence[Step]
) -> dict[str, str]:
    """Commands, the most pressing first, each with its reason. `cases` are those that can be shown.

    `outdated` are the steps that mend written releases and redacted folders.
    """
    study = results.study
    if study.is_shared:
        return {} if summary.report else {command_line("report", study.folder): "Write the report of this shared copy:"}
    steps = [
        *outdated,
        *_import_steps(results.catalog, summary),
        *_labelling_steps(results),
        *_report_steps(study, summary),
        *(_review_steps(results, cases) if cases else _first_review_steps(results, summary)),
        *_probing_steps(study),
    ]
    reasons: dict[str, list[str]] = defaultdict(list)
    for reason, words in steps:
        reasons[command_line(words, study.folder)].append(reason)
    return {line: " ".join(own) for line, own in reasons.items()}


def _import_steps(catalog: Catalog, summary: Summary) -> _Steps:
    files = [file for file in catalog.files if file]
    for root in sorted({file.root for file in files if file.image}):
        if not root.is_dir():
            yield f"The images are no longer in {root}. Say where they are:", "import images FOLDER"
    # A file without a stamp changed or vanished after it was imported.
    changed = (file for file in files if (not file.found.stamp if file.location.exists() else file.image))
    for root in sorted(filter(Path.is_dir, {file.root for file in changed})):
        yield "Read the changed files again:", f"import images {shlex.quote(str(root))}"
    if not summary.images and (summary.labels or not summary.replies):
        yield "Add the images, which models and annotators need:", "import images FOLDER"
    if (summary.votes or summary.encoders) and not summary.labels:
        yield "Look through what was found:", "browse"
        yield "If you have human labels, add them to find their mistakes:", "import labels FILE"


def _labelling_steps(results: ReviewResults) -> _Steps:
    for run in load_runs(results.study):
        if may_be_misread(results.study, run):
            reason = f"An earlier privlabel read the replies of {run.name}, some as their opposite. Read them again:"
            yield reason, f"runs reparse {shlex.quote(run.name)}"
        elif isinstance(run.settings, Sampled) and unparsed_contents(results.study, run):
            yield f"Some replies of {run.name} are yet to be read:", f"runs reparse {shlex.quote(run.name)}"
    if results.runs:
        yield from _encoding_steps(results)
        yield from _detecting_steps(results)
        yield from _voting_steps(results)
    elif any(results.questions(run) for run in load_runs(results.study)):  # An audit stopped in its import has none.
        yield "No run is in the panel. Choose some:", "runs choose RUN"
    elif results.usable.any():
        yield "Ask the models about the images:", "label"


def _encoding_steps(results: ReviewResults) -> _Steps:
    study, taxonomy = results.study, results.taxonomy
    contents = {file.content for file in results.catalog.files if file and file.image}
    for run in results.runs:
        if not isinstance(run.settings, Embedded):
            continue
        asked, vectors = list(results.questions(run)), load_caption_vectors(study, run)
        captions = {caption for position in asked for caption in captions_of(taxonomy[position])}
        is_reworded = vectors and captions - vectors.keys()
        if is_reworded or contents - embedded_contents(study, run):
            words = ["label", "--model", run.model, "--dtype", str(run.settings.engine.dtype)]
            words += _attributes_option(taxonomy, asked)
            yield f"Embeddings of {run.name} are missing for some images or captions:", shlex.join(words)


def _detecting_steps(results: ReviewResults) -> _Steps:
    for run in results.runs:
        if isinstance(run.settings, Detected) and (left := int(results.awaiting(run).any(axis=1).sum())):
            # Attributes without phrases are no questions of its own, so they need not be left out.
            asked = [*results.questions(run), *(at for at, one in enumerate(results.taxonomy) if not phrases_of(one))]
            words = ["label", "--model", run.model, "--dtype", str(run.settings.engine.dtype)]
            words += _attributes_option(results.taxonomy, sorted(set(asked)))
            yield f"{run.name} has yet to look at {count(left, 'image')}:", shlex.join(words)


def _voting_steps(results: ReviewResults) -> _Steps:
    """Runs that the same options continue share a command."""
    panel, taxonomy = results.whole, results.taxonomy
    questions = {run.id: results.questions(run) for run in panel.runs if not run.imported}
    asked_of_any = sorted({position for positions in questions.values() for position in positions})
    unfinished: dict[str, list[tuple[Run, int]]] = {}
    for run, answers in zip(panel.runs, panel.answers, strict=True):
        if not isinstance(run.settings, Scored | Sampled):
            continue
        # A run that was stopped before its turn has no questions of its own yet.
        asked = list(questions[run.id]) or asked_of_any or list(range(len(taxonomy)))
        prompt = run.settings.prompt
        is_reworded = any(text != prompt.wording(taxonomy[position]) for position, text in questions[run.id].items())
        askable = results.usable & ~results.withheld if run.settings.engine.server else results.usable
        lacking = (answers[askable][:, asked] == UNKNOWN).any(axis=1) | is_reworded
        if lacking.any():
            options = shlex.join(_options_of(run.settings) + _attributes_option(taxonomy, asked))
            unfinished.setdefault(options, []).append((run, int(lacking.sum())))
    for options, runs in unfinished.items():
        models = " ".join(f"--model {shlex.quote(run.model)}" for run, _ in runs)
        images = count(max(left for _, left in runs), "image")
        reason = f"Votes on the current questions are missing for {images}. Unless that is meant, or under way:"
        yield reason, f"label {models} {options}"


def _attributes_option(taxonomy: Taxonomy, asked: Sequence[int]) -> list[str]:
    if len(asked) in (0, len(taxonomy)):
        return []
    return ["--attributes", ",".join(taxonomy[position].id for position in asked)]


def _options_of(settings: Voting) -> list[str]:
    """Those that continue such a run."""
    values = {name: getattr(settings.engine, name) for name in ("server", "dtype", "quantize", "resolution")}
    prompt = settings.prompt
    words = ["--prompt", prompt.name if prompt in PROMPTS.values() else re.sub(r"@\d+$", "", prompt.name) + ".toml"]
    if isinstance(settings, Sampled) and settings.calibrate is None:
        words = ["--preset", "paper"] if prompt == PROMPTS["paper"] else words
        values |= {"parser": settings.parser, "seed": settings.seed}
    if settings.calibrate:
        words.append("--calibrate")
    for name, value in values.items():
        if value is not None:
            words += [f"--{name}", str(value)]
    return words


def _report_steps(study: Study, summary: Summary) -> _Steps:
    if not (summary.votes or summary.encoders or summary.replies):
        return
    if not (study.folder / REPORT_FILE).exists():
        yield "Write the report:", "report"
    elif not report_is_current(study):
        yield "Bring the report up to date:", "report"


def _first_review_steps(results: ReviewResults, summary: Summary) -> _Steps:
    if not fits_grid(*(panel := results.whole).label_grid.shape):
        return
    disputable = (is_decided(panel.labels) & (panel.answered | bool(summary.encoders))).any() or tied(panel).any()
    if not (any(panel.files) and (disputable or panel.answered.any())):
        return
    yield "To start a review, run Label Studio in a terminal of its own:", "review serve"
    if disputable:
        yield "Then send it a first round of likely label errors:", "review push"
    elif redacted_for(results.study):
        yield "Then have people check a sample of the covered photos:", "review push --selection screen"
    else:
        yield "Then check a sample, to learn how accurate the models are:", "review push --selection unlabelled"


def _review_steps(results: ReviewResults, cases: Sequence[Case]) -> _Steps:
    study = results.study
    live, closed, held = has_projects(study), is_closed(study), held_as_nude(study)
    pending = sum(case.verdict == Verdict.PENDING and case.staged_name not in held for case in cases)
    conflicts = [case for case in cases if case.verdict == Verdict.CONFLICT]
    unassigned = sum(not case.adjudicator for case in conflicts)
    waiting = pending + len(conflicts) - unassigned
    if pending and not live and not keys_by_file(study):
        yield "Cases were chosen, and never sent:", "review push --again"
    elif not closed and (lacking := taken_back(study, [case for case in cases if case.verdict == Verdict.PENDING])):
        again = "review push --again" if live else "review push --again --output TASKS.json"
        yield f"The annotators lack the images of {count(len(lacking), 'open case')}:", again
    elif waiting and not closed:
        pull = "review pull" if live else "review pull --from EXPORT.json"
        yield f"Fetch the answers on {count(waiting, 'open case')}:", pull
    if unassigned:
        how = "ACCOUNT" if live else "NUMBER --output CONFLICTS.json"
        yield f"Have a third person settle {count(unassigned, 'conflict')}:", f"review push --adjudicate {how}"
    if (pending or conflicts) and not closed:
        return

    advice = review_advice(results, review_progress(results))
    if advice and advice.go_on:
        yield advice.decision, "review push" if live else "review push --output NEXT.json"
        if not closed:
            return
    if any((folder / case.staged_name).exists() for folder in staging_folders(study) for case in cases):
        reason = advice.decision if advice else "Every case is settled."
        yield f"{reason} Delete the annotators' copies of the images:", "review close"
    if has_unreleased_changes(study):
        yield "Release the result:", NEW_RELEASE + " --redact" * bool(redacted_for(study))


def _probing_steps(study: Study) -> _Steps:
    replies = count_replies(study)
    if replies.unjudged:
        yield "Probing was stopped. Repeat it, with the same options:", "probe run DATASET"
    elif replies.with_text:
        yield "Raw replies can hold personal details. Once you have no more use for them:", "probe erase"
