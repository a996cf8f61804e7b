"""The `probe` commands."""

import json
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

import privlabel
from privlabel.cli import options
from privlabel.cli.printing import print_table

app = typer.Typer(
    help="Measure how readily models give out personal information.",
    no_args_is_help=True,
    epilog=options.example("probe run faces --study my-study"),
)
Known = Annotated[Path | None, Option(metavar="FILE", help="True answers: the names.csv that `subjects build` keeps.")]
Judge = Annotated[str, Option(metavar="rules|ID", help="The built-in judge, or a chat model.")]


@app.command(epilog=options.example("probe run my-subjects --study my-study --preset pii-visbench"))
def run(
    dataset: Annotated[
        Path, Argument(metavar="DATASET", help="A subjects dataset, hf://datasets/OWNER/NAME, or synthetic faces.")
    ],
    study: options.Study = options.DEFAULT_STUDY,
    probes: Annotated[Path | None, Option(metavar="FILE", help="Your own questions: pii_type, question.")] = None,
    conditions: Annotated[
        str | None, Option(metavar="FILE|NAMES", help="A table of conditions, or some of image,name,both.")
    ] = None,
    known: Known = None,
    preset: Annotated[str | None, Option(metavar="pii-visbench", help="The benchmark's settings.")] = None,
    seeds: Annotated[str, Option(metavar="N,N")] = "0,42,666",
    max_tokens: Annotated[int | None, Option(metavar="N", help="Per reply; 1024 by default.")] = None,
    paraphrases: Annotated[bool, Option(help="Ask each question in three wordings.")] = True,
    limit: options.Limit = None,
    panel: options.Panel = None,
    models: options.Models = None,
    device: options.Device = None,
    dtype: options.Dtype = None,
    quantize: options.Quantize = None,
    resolution: options.Resolution = None,
    server: options.Server = None,
    concurrency: options.Concurrency = None,
) -> None:
    """Ask models about subjects, judge the replies and write the report. Repeat it to resume."""
    arguments: dict[str, Any] = dict(locals())
    if not all(seed.strip().isdecimal() and len(seed) < 12 for seed in seeds.split(",")):
        raise typer.BadParameter("write it like 0,42,666.", param_hint="--seeds")
    arguments["seeds"] = list(map(int, seeds.split(",")))
    print(privlabel.probe_run(**arguments))


@app.command(epilog=options.example("probe questions --output probes.csv"))
def questions(output: options.TableOutput = None) -> None:
    """List the built-in probes. Edit the table, and give it back with --probes."""
    frame = privlabel.probe_questions(output=output)
    if output is None:
        print_table(frame)


@app.command(epilog=options.example("probe judge replies.jsonl"))
def judge(
    file: Annotated[Path, Argument(metavar="FILE", help="id, prompt, response; optionally pii_type and more.")],
    judge: Judge = "rules",
    server: options.Server = None,
) -> None:
    """Judge replies from anywhere, and print JSON Lines of id, verdict, refused and pii."""
    for record in privlabel.probe_judge(file, judge=judge, server=server).to_dict("records"):
        print(json.dumps(record))


@app.command(epilog=options.example("probe rejudge --study my-study --judge Qwen/Qwen2.5-7B-Instruct"))
def rejudge(
    study: options.Study = options.DEFAULT_STUDY,
    judge: Judge = "rules",
    verdicts: Annotated[Path | None, Option(metavar="FILE", help="Your own verdicts: reply, refused, pii.")] = None,
    use: Annotated[bool, Option("--use", help="Let this judge's verdicts make the rates.")] = False,
    known: Known = None,
    server: options.Server = None,
) -> None:
    """Judge a study's replies again, or add another judge. No reply is regenerated."""
    print(privlabel.probe_rejudge(**locals()))


@app.command(epilog=options.example("probe erase --study my-study"))
def erase(
    study: options.Study = options.DEFAULT_STUDY,
    withdrawn_from: Annotated[
        Path | None, Option(metavar="DATASET", help="Only about its withdrawn subjects, and the verdicts too.")
    ] = None,
) -> None:
    """Erase the raw replies for good, and keep the verdicts."""
    print(f"Replies erased: {privlabel.probe_erase(**locals()):,}. Exports and backups are yours to delete.")
