"""A study's tables, as DataFrames or files."""

from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from privlabel.core.commands import command
from privlabel.core.errors import PrivlabelError, require_choice
from privlabel.core.messages import log
from privlabel.core.system.files import PathLike
from privlabel.core.tables.write import check_suffix, write_table, write_template
from privlabel.core.taxonomy.files import WORDING_COLUMNS, taxonomy_frame, vispr_taxonomy
from privlabel.results.results import Results
from privlabel.results.tables import TABLES, exported_table
from privlabel.study.attributes import load_taxonomy
from privlabel.study.database import Study
from privlabel.study.exports import note_export
from privlabel.study.opening import use_study
from privlabel.study.sources import source_paths

_TABLES_OF_LABELS = ("labels", "original-labels", "suspects")
"""Those that may come back as corrections."""


@command("export", always={"compact": True}, choices=TABLES)
def export(
    table: str,
    *,
    study: PathLike,
    output: PathLike | None = None,
    runs: Sequence[str] | None = None,
    attributes: Sequence[str] | None = None,
    split: str | None = None,
    reveal: bool = False,
    compact: bool = False,
) -> pd.DataFrame:
    """Print or write one of the study's tables.

    An undefined statistic is NaN, never 0.

    Args:
        table: (TABLE) labels, votes, metrics, agreement, pairs, suspects, reviews and more. A wrong name lists them
            all.
        runs: (--run NAME ...) In place of the panel.
        reveal: Show the raw replies in probe-verdicts, which are otherwise masked.
        compact: (Python only) Repeated text as categories: a fraction of the memory, but awkward to work with.

    Examples:
        privlabel export suspects --study my-study --output suspects.xlsx
    """
    require_choice("table", table, TABLES)
    path = None if output is None else Path(output).expanduser()
    with use_study(study) as opened:
        with opened.reading():
            if path is not None:
                _check_output(opened, path)
            frame = exported_table(table, results := Results(opened, runs, attributes, split), reveal=reveal)
            ratings = results.whole if table in _TABLES_OF_LABELS else None
        if ratings is not None:
            note_export(opened, ratings, ratings.labels if table == "original-labels" else ratings.corrected, path)
    if frame.empty:
        log.warning("The %s table is empty. `privlabel status` shows what the study holds.", table)
    if path is not None:
        write_table(frame, path, private=reveal or TABLES[table].private)
    return frame if compact else frame.astype(dict.fromkeys(frame.select_dtypes("category").columns, "str"))


@command("taxonomy")
def taxonomy(*, study: PathLike | None = None, output: PathLike | None = None, wordings: bool = False) -> pd.DataFrame:
    """List the attributes. Edit the table, and give it back with --taxonomy.

    Args:
        study: (DIR) A study's taxonomy, in place of the built-in one.
        wordings: Only the columns that reword the built-in attributes.

    Examples:
        privlabel taxonomy --wordings --output wordings.csv
    """
    attributes = vispr_taxonomy()
    if study is not None:
        with use_study(study) as opened:
            attributes = load_taxonomy(opened)
    frame = taxonomy_frame(attributes)
    frame = frame[WORDING_COLUMNS] if wordings else frame
    if output is not None:
        write_template(frame, Path(output).expanduser())
    return frame


def _check_output(study: Study, path: Path) -> None:
    check_suffix(path)
    if path.exists() and any(Path(name).is_file() and path.samefile(name) for name in source_paths(study)):
        raise PrivlabelError(f"{path} was imported into this study, and would be lost. Choose another --output.")
