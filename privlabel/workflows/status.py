"""What a study holds, and what to do next."""

import shlex
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from privlabel.annotation.cases import Case, image_of
from privlabel.annotation.own_server import study_staging
from privlabel.annotation.store import has_projects, is_closed, load_cases
from privlabel.annotation.task_files import stagings_beside_files
from privlabel.core.ratings.arrays import UNKNOWN, Ratings, Run, is_decided
from privlabel.core.ratings.reviews import Verdict
from privlabel.core.ratings.run_settings import Embedded, Sampled, Scored, Voting
from privlabel.core.study.catalog import Catalog, load_catalog
from privlabel.core.study.database import REPORT_FILE, STUDY_FILE, Study, open_study
from privlabel.core.study.embeddings import embedded_contents, load_caption_vectors
from privlabel.core.study.loading import load_ratings
from privlabel.core.study.runs import find_runs, load_runs
from privlabel.core.study.splits import load_named_sets, load_partition, split_names
from privlabel.core.study.votes import load_questions
from privlabel.core.study.withheld import withheld_contents
from privlabel.core.system.files import PathLike
from privlabel.core.taxonomy.attributes import Taxonomy
from privlabel.core.wording import count, some
from privlabel.curation.releases import has_unreleased_changes, releases_table
from privlabel.evaluation.probing.runs import count_replies, probe_run_names
from privlabel.evaluation.prompts import PROMPTS
from privlabel.evaluation.scoring.captions import captions_of
from privlabel.results.results import Results
from privlabel.results.reviewing import review_advice, review_progress
from privlabel.workflows.curating.releases import releases_to_rewrite
from privlabel.workflows.declaring.decorators import command
from privlabel.workflows.summary import Summary, summary_of

_Steps = Iterator[tuple[str, str]]
"""Each a reason, and a command without `privlabel` and `--study`."""


@dataclass(frozen=True, kw_only=True)
class Status(Summary):
    next_steps: dict[str, str]
    """Commands, the most pressing first, each with its reason. Capitals stand for what only the user knows."""
    _details: list[str]

    def __str__(self) -> str:
        steps = [f"  {reason}\n    {line}" for line, reason in self.next_steps.items()]
        return "\n".join([super().__str__(), *self._details, "", "Next:" if steps else "Nothing is waiting.", *steps])


@command("status")
def status(*, study: PathLike) -> Status:
    """Say what a study holds, and what to do next.

    Examples:
        privlabel status --study my-study
    """
    with open_study(study) as opened, opened.reading():
        catalog = load_catalog(opened)
        panel = load_ratings(opened, find_runs(opened, None), catalog)
        summary = summary_of(opened, catalog, panel)
        withheld = withheld_contents(opened)
        shown = [case for case in load_cases(opened) if case.picture not in withheld]
        cases = [case for case in shown if image_of(case, catalog) is not None]
        steps = [
            *releases_to_rewrite(opened),
            *_import_steps(catalog, summary),
            *_labelling_steps(opened, catalog, panel),
            *_report_steps(opened, summary),
            *(_review_steps(opened, cases) if cases else _first_review_steps(panel, summary)),
            *_probing_steps(opened),
        ]
        details = _details(
            opened, catalog, cases, sum(f.content in withheld for f in catalog.files if f), len(shown) - len(cases)
        )
    commands = {f"privlabel {words} --study {shlex.quote(str(opened.folder))}": reason for reason, words in steps}
    if (report := opened.folder / REPORT_FILE).exists():
        summary = replace(summary, report=report)
    return Status(**vars(summary), next_steps=commands, _details=details)


def _details(study: Study, catalog: Catalog, cases: Sequence[Case], withheld: int, lapsed: int) -> list[str]:
    runs, verdicts = load_runs(study), Counter(case.verdict for case in cases)
    partition = load_partition(study, catalog.names)
    splits = zip(catalog.names, split_names(partition, len(catalog.names)), strict=True)
    lists = {
        "Panel": [run.name for run in runs if run.in_panel],
        "Other runs": [run.name for run in runs if not run.in_panel],
        "Splits": [f"{name} ({held.sum():,})" for name, held in load_named_sets(study, catalog.names).items()],
        "Review": [f"{verdicts[verdict]:,} {verdict}" for verdict in Verdict if verdicts[verdict]],
        "Lapsed, as their picture or attribute has changed": [count(lapsed, "case")] if lapsed else [],
        "In no split": [name for name, split in splits if partition and not split],
        "Probe runs": probe_run_names(study),
        "Withheld": [count(withheld, "image")] if withheld else [],
        "Releases": releases_table(study)["version"].tolist(),
    }
    return [f"{title}: {some(items, 8)}." for title, items in lists.items() if items]


def _import_steps(catalog: Catalog, summary: Summary) -> _Steps:
    files = [file for file in catalog.files if file]
    for root in sorted({file.root for file in files if file.image}):
        if not root.is_dir():
            yield f"The images are no longer in {root}. Say where they are:", "import images FOLDER"
    # A file without a stamp changed or vanished after it was imported.
    for root in sorted({file.root for file in files if not file.found.stamp and file.location.exists()}):
        yield "Read the changed files again:", f"import images {shlex.quote(str(root))}"
    if not summary.images and (summary.labels or not summary.replies):
        yield "Add the images, which models and annotators need:", "import images FOLDER"
    if (summary.votes or summary.encoders) and not summary.labels:
        yield "Look through what the models see:", "browse"
        yield "If you have human labels, add them to find their mistakes:", "import labels FILE"


def _labelling_steps(study: Study, catalog: Catalog, panel: Ratings) -> _Steps:
    usable, encoders = (
        np.array([file is not None for file in panel.files], bool),
        [r for r in find_runs(study, None) if r.is_encoder],
    )
    if not (panel.runs or encoders) and load_runs(study):
        yield "No run is in the panel. Choose some:", "runs choose RUN"
    elif not (panel.runs or encoders) and usable.any():
        yield "Ask the models about the images:", "label"
    yield from _encoding_steps(study, catalog, panel.taxonomy, encoders)
    # A run that was stopped before its turn has no questions of its own yet.
    questions = {run.id: load_questions(study, run) for run in panel.runs if not run.imported}
    shared = sorted({position for positions in questions.values() for position in positions})
    unfinished: dict[str, list[tuple[Run, int]]] = {}
    for run, answers in zip(panel.runs, panel.answers, strict=True):
        if not isinstance(run.settings, Scored | Sampled):
            continue
        asked = list(questions[run.id]) or shared or list(range(len(panel.taxonomy)))
        prompt = PROMPTS[run.settings.prompt]
        reworded = any(text != prompt.wording(panel.taxonomy[a]) for a, text in questions[run.id].items())
        if left := int(((answers[usable][:, asked] == UNKNOWN).any(axis=1) | reworded).sum()):
            ids = ",".join(panel.taxonomy[position].id for position in asked)
            options = _options_of(run.settings) + ["--attributes", ids] * (len(asked) < len(panel.taxonomy))
            unfinished.setdefault(shlex.join(options), []).append((run, left))
    for flags, runs in unfinished.items():
        models = shlex.join(word for run, _ in runs for word in ("--model", run.model))
        images = count(max(left for _, left in runs), "image")
        yield (
            f"Votes on the current questions are missing for {images}. Unless that is meant, or under way:",
            f"label {models} {flags}",
        )


def _encoding_steps(study: Study, catalog: Catalog, taxonomy: Taxonomy, encoders: Sequence[Run]) -> _Steps:
    contents = {file.content for file in catalog.files if file and file.image}
    for run in encoders:
        asked, vectors = [taxonomy[a] for a in load_questions(study, run)], load_caption_vectors(study, run)
        reworded = vectors and any(caption not in vectors for attribute in asked for caption in captions_of(attribute))
        if isinstance(run.settings, Embedded) and (reworded or contents - embedded_contents(study, run)):
            words = ["label", "--model", run.model, "--dtype", str(run.settings.engine.dtype)]
            words += ["--attributes", ",".join(attribute.id for attribute in asked)] * (0 < len(asked) < len(taxonomy))
            yield f"Embeddings of {run.name} are missing for some images or captions:", shlex.join(words)


def _options_of(settings: Voting) -> list[str]:
    """Those that continue such a run."""
    engine = settings.engine
    options = {
        "server": engine.server,
        "dtype": engine.dtype,
        "quantize": engine.quantize,
        "resolution": engine.resolution,
    }
    if isinstance(settings, Sampled) and settings.calibrate is None:
        words, options = ["--preset", "paper"], options | {"parser": settings.parser, "seed": settings.seed}
    else:
        words = ["--prompt", settings.prompt, *["--calibrate"] * bool(settings.calibrate)]
    return words + [word for name, value in options.items() if value is not None for word in (f"--{name}", str(value))]


def _report_steps(study: Study, summary: Summary) -> _Steps:
    report = study.folder / REPORT_FILE
    stores = [path.stat() for path in (study.folder / f"{STUDY_FILE}{end}" for end in ("", "-wal")) if path.exists()]
    changed = max(stat.st_mtime for stat in stores if stat.st_size)
    if (summary.votes or summary.encoders or summary.replies) and not (
        report.exists() and report.stat().st_mtime >= changed
    ):
        yield "Bring the report up to date:" if report.exists() else "Write the report:", "report"


def _first_review_steps(panel: Ratings, summary: Summary) -> _Steps:
    disputable = (is_decided(panel.labels) & (panel.answered | bool(summary.encoders))).any()
    if not (any(panel.files) and (disputable or panel.answered.any())):
        return
    yield "To start a review, run Label Studio in a terminal of its own:", "review serve"
    if disputable:
        yield "Then send it a first round of likely label errors:", "review push"
    else:
        yield "Then check a sample, to learn how accurate the models are:", "review push --selection unlabelled"


def _review_steps(study: Study, cases: Sequence[Case]) -> _Steps:
    live = has_projects(study)
    pull = "review pull" if live else "review pull --from EXPORT.json"
    pending = [case for case in cases if case.verdict == Verdict.PENDING]
    conflicts = [case for case in cases if case.verdict == Verdict.CONFLICT]
    unassigned = [case for case in conflicts if not case.adjudicator]
    closed = is_closed(study)
    if pending and not live and not stagings_beside_files(study):
        yield "Cases were chosen, and never sent:", "review push --again"
    elif (waiting := len(pending) + len(conflicts) - len(unassigned)) and not closed:
        yield f"Fetch the answers on {count(waiting, 'open case')}:", pull
    if unassigned:
        how = "ACCOUNT" if live else "NUMBER --output CONFLICTS.json"
        yield f"Have a third person settle {count(len(unassigned), 'conflict')}:", f"review push --adjudicate {how}"
    if closed or not (pending or conflicts):
        results = Results(study)
        advice = review_advice(results, review_progress(results))
        if advice and advice.go_on:
            yield advice.decision, "review push" if live else "review push --output NEXT.json"
            if not closed:
                return
        stagings = [study_staging(study), *stagings_beside_files(study)]
        if any((staging.folder / case.staged_name).exists() for staging in stagings for case in cases):
            reason = advice.decision if advice else "Every case is settled."
            yield f"{reason} Delete the annotators' copies of the images:", "review close"
        if has_unreleased_changes(study):
            yield "Release the result:", "release create VERSION --output FOLDER"


def _probing_steps(study: Study) -> _Steps:
    replies = count_replies(study)
    if replies.unjudged:
        yield "Probing was stopped. Repeat it, with the same options:", "probe run DATASET"
    elif replies.with_text:
        yield "Raw replies can hold personal details. Once you have no more use for them:", "probe erase"
