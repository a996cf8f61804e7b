"""Asking models about a study's images."""

import time
from collections.abc import Sequence
from typing import Unpack

from privlabel.core.arguments import check_limit
from privlabel.core.commands import command
from privlabel.core.errors import PrivlabelError
from privlabel.core.ratings.arrays import Run
from privlabel.core.system.files import PathLike
from privlabel.evaluation.raters.labelling import label_runs, reparse, usable_files
from privlabel.evaluation.raters.planning import LabelOptions, planned_runs
from privlabel.importing.context import read_context
from privlabel.results.summary import Summary, summarise
from privlabel.study.attributes import save_taxonomy
from privlabel.study.database import Study, labelling_lock
from privlabel.study.opening import use_study
from privlabel.study.runs import join_panel
from privlabel.study.scope import note_asked


@command("label", dry_run="estimate")
def label(*, study: PathLike, **options: Unpack[LabelOptions]) -> Summary:
    """Ask models about a study's images. Only missing votes are computed, and the runs join the panel.

    Examples:
        privlabel label --study my-study --prompt paper
    """
    check_limit(limit := options.get("limit"))
    with use_study(study) as opened, labelling_lock(study):
        context = read_context(study, options.get("taxonomy"))
        chosen = context.taxonomy.select(options.get("attributes"))
        files = usable_files(opened, options.get("split"), limit)
        if not files:
            raise PrivlabelError(f"{study} has no images to label. Add them with `privlabel import images FOLDER`.")
        if not any(file.location.exists() for file in files):
            raise PrivlabelError(
                f"The images are no longer in {files[0].root}. Re-point the study with `privlabel import images "
                "FOLDER`."
            )
        with planned_runs(options) as plan:
            save_taxonomy(opened, context.taxonomy)

            def seat(study: Study, runs: Sequence[Run]) -> None:
                join_panel(study, runs)
                note_asked(study, runs, chosen, only=False)

            label_runs(opened, plan, files, chosen, seat, started=time.monotonic())
        return summarise(opened)


@command("runs reparse")
def runs_reparse(run: str, *, study: PathLike, parser: str, device: str | None = None) -> Summary:
    """Parse a run's stored replies again, as a new run that takes its place in the panel. No image is needed.

    Args:
        run: (RUN) A run of --preset paper.
        parser: (self|rules|ID) What parses the replies: the same model, rules, or another model.

    Examples:
        privlabel runs reparse SmolVLM-256M-Instruct:sampled --parser rules --study my-study
    """
    with use_study(study) as opened, labelling_lock(study):
        reparse(opened, run, parser, device)
        return summarise(opened)
