"""Options that several commands share."""

from collections.abc import Callable
from pathlib import Path
from typing import Annotated

from typer import BadParameter, Option

DEFAULT_STUDY = Path("study")


def choices(*values: str) -> Callable[[], list[str]]:
    """For shell completion. The functions check the value, so that Python callers get the same message."""
    return lambda: list(values)


Study = Annotated[Path, Option("--study", metavar="DIR", envvar="PRIVLABEL_STUDY", help="The study's folder.")]
Taxonomy = Annotated[
    Path | None, Option("--taxonomy", metavar="FILE", help="Your own attributes or wordings; see `taxonomy`.")
]
TableOutput = Annotated[
    Path | None,
    Option("--output", "-o", metavar="FILE", help=".csv, .tsv, .json, .jsonl, .parquet or .xlsx; else CSV on stdout."),
]
Attributes = Annotated[str | None, Option("--attributes", metavar="ID,ID", help="Only these attributes or groups.")]
Columns = Annotated[
    list[str] | None,
    Option(
        "--column",
        metavar="ROLE=NAME",
        help="Say which column is the image, attribute, label, labels, annotator or split. Repeat for more.",
    ),
]
MinusOne = Annotated[
    str | None,
    Option(
        "--minus-one",
        metavar="absent|unknown",
        help="What a label of -1 means; by default unknown where the file also has 0.",
        autocompletion=choices("absent", "unknown"),
    ),
]
Limit = Annotated[int | None, Option("--limit", metavar="N", help="Only the first N images.")]
Split = Annotated[str | None, Option("--split", metavar="NAME", help="Only the images of this split or subset.")]
Panel = Annotated[
    str | None,
    Option(
        "--panel",
        metavar="quick|small|paper",
        help="A named panel; small by default. quick is the image encoders alone.",
        autocompletion=choices("quick", "small", "paper"),
    ),
]
Models = Annotated[
    list[str] | None,
    Option("--model", metavar="ID", help="A Hub id, a folder or ocr, in place of the default panel. Repeat for more."),
]
Device = Annotated[
    str | None, Option("--device", metavar="NAME", help="cpu, cuda, cuda:1 or mps; by default the best here.")
]
Dtype = Annotated[
    str | None,
    Option(
        "--dtype",
        metavar="NAME",
        help="float32, bfloat16 or float16; by default what suits the device.",
        autocompletion=choices("float32", "bfloat16", "float16"),
    ),
]
Quantize = Annotated[
    str | None,
    Option(
        "--quantize",
        metavar="8bit|4bit",
        help="Load the weights quantised, to fit a small GPU.",
        autocompletion=choices("8bit", "4bit"),
    ),
]
Server = Annotated[
    str | None, Option("--server", metavar="URL", help="An OpenAI-compatible server, such as http://localhost:8000/v1.")
]
Concurrency = Annotated[
    int | None, Option("--concurrency", metavar="N", help="Requests in flight to the server; 8 by default.")
]
Ray = Annotated[
    str | None, Option("--ray", metavar="ADDRESS", help="Label on a Ray cluster: its address, auto, or local.")
]
Workers = Annotated[
    int | None, Option("--workers", metavar="N", help="Model replicas on the cluster; by default one per GPU.")
]
Budget = Annotated[str | None, Option("--budget", metavar="TIME", help="Stop asking models after this long: 30m, 2h.")]
DryRun = Annotated[bool, Option("--dry-run", help="Estimate the questions, downloads, memory and time, and stop.")]
Prompt = Annotated[
    str | None,
    Option(
        "--prompt",
        metavar="question|paper",
        help="A short question (the default), or the paper's prompt.",
        autocompletion=choices("question", "paper"),
    ),
]
Resolution = Annotated[
    int | None,
    Option(
        "--resolution", metavar="PIXELS", help="More detail for small print: 1024 or 2048. SmolVLM's default is 512."
    ),
]
Calibrate = Annotated[bool, Option("--calibrate", help="Subtract each question's log-odds on a grey image.")]
Preset = Annotated[
    str | None,
    Option(
        "--preset",
        metavar="paper",
        help="The paper's method: sample a reply, then parse it.",
        autocompletion=choices("paper"),
    ),
]
Parser = Annotated[
    str | None,
    Option("--parser", metavar="self|rules|ID", help="What parses the preset's replies; the same model by default."),
]
Seed = Annotated[int | None, Option("--seed", metavar="N", help="The seed of the preset's sampling; 0 by default.")]


def column_roles(given: list[str] | None) -> dict[str, list[str]]:
    roles: dict[str, list[str]] = {}
    for role, _, name in (text.partition("=") for text in given or ()):
        if not name:
            raise BadParameter("write a role and a name, such as image=Scan.", param_hint="--column")
        roles.setdefault(role.strip().lower(), []).append(name.strip())
    return roles


def example(*commands: str) -> str:
    """The closing lines of a command's help."""
    return "\n\n".join(f"Example: privlabel {command}" for command in commands)
