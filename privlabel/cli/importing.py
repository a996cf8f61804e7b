"""The `import` commands."""

from pathlib import Path
from typing import Annotated

import typer

import privlabel
from privlabel.cli import options

app = typer.Typer(
    help="Add images, labels or votes to a study, in any order.",
    no_args_is_help=True,
    epilog=options.example("import labels labels.csv --study my-study"),
)
TableFile = Annotated[
    Path, typer.Argument(metavar="FILE", help="CSV, TSV, JSON, JSON Lines, xlsx or Parquet; - for stdin.")
]


@app.command(epilog=options.example("import images photos --study my-study"))
def images(
    folder: Annotated[Path, typer.Argument(metavar="FOLDER")],
    study: options.Study = options.DEFAULT_STUDY,
    limit: options.Limit = None,
) -> None:
    """Add the images in a folder and its subfolders, or re-point the study to a moved one."""
    print(privlabel.import_images(folder, study=study, limit=limit))


@app.command(epilog=options.example("import labels labels.csv --study my-study"))
def labels(
    file: Annotated[
        Path,
        typer.Argument(metavar="FILE", help="A table, a labelling tool's export or a dataset's folder; - for stdin."),
    ],
    study: options.Study = options.DEFAULT_STUDY,
    taxonomy: options.Taxonomy = None,
    replace: Annotated[bool, typer.Option("--replace", help="Set all earlier labels, or corrections, aside.")] = False,
    corrections: Annotated[
        bool, typer.Option("--corrections", help="Record these as changes, and keep the original labels.")
    ] = False,
    columns: options.Columns = None,
    minus_one: options.MinusOne = None,
) -> None:
    """Add human labels: a table in any shape, COCO, VOC, YOLO, class folders, or the export of a labelling tool."""
    summary = privlabel.import_labels(
        file,
        study=study,
        taxonomy=taxonomy,
        replace=replace,
        corrections=corrections,
        columns=options.column_roles(columns),
        minus_one=minus_one,
    )
    print(summary)


@app.command(epilog=options.example("import votes predictions.csv --study my-study"))
def votes(
    file: TableFile,
    study: options.Study = options.DEFAULT_STUDY,
    taxonomy: options.Taxonomy = None,
    model: Annotated[
        str | None, typer.Option(metavar="NAME", help="The model, where the file does not name it.")
    ] = None,
) -> None:
    """Add votes made elsewhere: `image, attribute, model, p_present`, or a column of probabilities per attribute."""
    print(privlabel.import_votes(file, study=study, taxonomy=taxonomy, model=model))


@app.command(epilog=options.example("import vispr ~/data/vispr --study my-study"))
def vispr(
    root: Annotated[Path, typer.Argument(metavar="ROOT", help="Where the archives were unpacked.")],
    study: options.Study = options.DEFAULT_STUDY,
) -> None:
    """Add VISPR's labels, official splits and images, and say what is missing."""
    print(privlabel.import_vispr(root, study=study))
