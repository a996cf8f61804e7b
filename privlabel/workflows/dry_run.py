"""What a run would cost, before it starts."""

import tempfile
import time
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Unpack

import pandas as pd

from privlabel.core.arguments import check_limit
from privlabel.core.commands import public
from privlabel.core.display import Displayed
from privlabel.core.ratings.arrays import ImageFile
from privlabel.core.system.files import PathLike
from privlabel.core.wording import count, duration
from privlabel.evaluation.raters.costs import Cost, Job, costs
from privlabel.evaluation.raters.labelling import usable_files
from privlabel.importing.array_tables import Data
from privlabel.importing.audit_input import AuditInput, read_audit_input
from privlabel.importing.study_context import read_context
from privlabel.study.database import study_exists
from privlabel.study.opening import open_study
from privlabel.workflows.audit import AuditOptions

_READING_SECONDS = 3


@dataclass(frozen=True)
class DryRun(Displayed):
    table: pd.DataFrame
    """`model, questions, embeddings, download_gb, memory_gb, seconds`. The seconds leave out the download."""

    def __str__(self) -> str:
        lines = []
        for cost in map(Cost._make, self.table.itertuples(index=False)):
            if cost.download_gb and pd.isna(cost.memory_gb):  # It only reads text for another model.
                lines.append(f"{cost.model}: {cost.download_gb:.1f} GB to download, if it is needed.")
                continue
            work = count(cost.embeddings, "image") if cost.embeddings else count(cost.questions, "question")
            memory = "" if pd.isna(cost.memory_gb) else f"about {cost.memory_gb:.1f} GB of memory, "
            download = f"{cost.download_gb:.1f} GB to download"
            lines.append(f"{cost.model}: {work} left, {download}, {memory}about {duration(cost.seconds)}.")
        total = self.table[["seconds", "download_gb"]].sum()
        downloads = f", after {total['download_gb']:.1f} GB of downloads" if total["download_gb"] else ""
        return "\n".join([*lines, f"About {duration(total['seconds'])} in all{downloads}. Nothing was stored."])


@public
def estimate(folder: PathLike | Data | None = None, *, study: PathLike, **options: Unpack[AuditOptions]) -> DryRun:
    """Estimate an `audit` or a `label`. It downloads no model, and stores nothing.

    The time is a rough one for this machine, so divide it by the number of any Ray workers.

    Args:
        folder: That of an `audit`. Without one, it estimates a `label`.
    """
    with ExitStack() as stack:
        opened = stack.enter_context(open_study(study)) if folder is None or study_exists(study) else None
        if folder is None and opened:
            check_limit(limit := options.get("limit"))
            taxonomy = read_context(study, options.get("taxonomy")).taxonomy
            positions = taxonomy.select(options.get("attributes"))
            files = [file.image for file in usable_files(opened, options.get("split"), limit) if file.image]
            unread = 0
        else:
            given = read_audit_input(folder, study, Path(stack.enter_context(tempfile.TemporaryDirectory())), options)
            taxonomy, positions = given.taxonomy, given.attributes
            files, unread = _first_files(given)
            given.account.close(None)
        distinct = list({file.sha256: file for file in files}.values())
        job = Job(opened, distinct, unread, taxonomy, [taxonomy[position] for position in positions])
        return DryRun(pd.DataFrame(list(costs(job, options)), columns=list(Cost._fields)))


def _first_files(given: AuditInput) -> tuple[list[ImageFile], int]:
    """Those that can be read in a few seconds, and how many others there are. A large folder would take minutes."""
    files, deadline = [], time.monotonic() + _READING_SECONDS
    for read, found in enumerate(given.inspect(tuple), start=1):
        if not found.problem:
            files.append(ImageFile(given.images.root / found.path, found.sha256))
        if files and time.monotonic() > deadline:
            return files, max(0, given.most_images - read)
    return files, 0
