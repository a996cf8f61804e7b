"""The `review` commands."""

import shlex
import signal
from contextlib import suppress
from pathlib import Path
from typing import Annotated

import typer
from typer import Option

import privlabel
from privlabel.cli import options

app = typer.Typer(
    help="Send suspects to blind re-annotation in Label Studio, and bring back corrected labels.",
    no_args_is_help=True,
    epilog=options.example("review serve", "review push", "review pull"),
)
Export = Annotated[
    Path | None, Option("--from", metavar="EXPORT.json", help="Label Studio's JSON export, in place of a server.")
]
AcceptDeletions = Annotated[
    bool, Option("--accept-deletions", help="Confirm that many answers were deleted on purpose.")
]


@app.command(epilog=options.example("review serve --study my-study --public-url https://labels.example.org"))
def serve(
    study: options.Study = options.DEFAULT_STUDY,
    port: Annotated[int, Option(metavar="N", help="On 127.0.0.1.")] = 8080,
    public_url: Annotated[
        str | None, Option(metavar="URL", help="The address of a TLS proxy or tunnel in front.")
    ] = None,
    email: Annotated[
        str, Option(metavar="ADDRESS", help="The first account's login. No mail is sent.")
    ] = "maintainer@example.org",
    snapshot_seconds: Annotated[float, Option(metavar="N", help="How often the answers are pulled.")] = 60,
    budget: Annotated[
        int | None, Option(metavar="N", help="Keep sending rounds, until the study has N tasks in all.")
    ] = None,
) -> None:
    """Run Label Studio for this study until Ctrl-C, installing it on first use."""
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with privlabel.review_serve(**locals()) as serving, suppress(KeyboardInterrupt):
        following = f"Next, in another terminal: privlabel review push --study {shlex.quote(str(study))}"
        print(serving if budget else f"{serving}\n{following}", flush=True)
        serving.wait()


@app.command(epilog=options.example("review push --study my-study --budget 200"))
def push(
    study: options.Study = options.DEFAULT_STUDY,
    selection: Annotated[
        str | None,
        Option(
            metavar="NAME",
            help="round (the default), ranked, agreement, sample, unlabelled or screen.",
            autocompletion=options.choices("round", "ranked", "agreement", "sample", "unlabelled", "screen"),
        ),
    ] = None,
    attributes: options.Attributes = None,
    min_kappa: Annotated[float | None, Option(metavar="K", help="Only attributes from this kappa up.")] = None,
    min_votes: Annotated[
        int | None, Option(metavar="N", help="Models that must dispute the label; all by default.")
    ] = None,
    budget: Annotated[
        int | None, Option(metavar="N", help="Open tasks, controls included. A round has as many as the last, or 200.")
    ] = None,
    random: Annotated[float | None, Option(metavar="SHARE", help="A round's random part; 0.1 by default.")] = None,
    per_attribute: Annotated[int | None, Option(metavar="N", help="A sample's size: 50, or 20 for unlabelled.")] = None,
    seed: Annotated[int | None, Option(metavar="N", help="The seed of the samples and controls; 0 by default.")] = None,
    controls: Annotated[float | None, Option(metavar="SHARE", help="Of the tasks: 0.2, or none in a round.")] = None,
    exclude: Annotated[
        str | None, Option(metavar="WHAT,WHAT", help="Leave out images of nudity, documents or an attribute.")
    ] = None,
    include_nudity: Annotated[
        bool, Option("--include-nudity", help="Also show nudity under questions about other attributes.")
    ] = False,
    annotators: Annotated[int | None, Option(metavar="1|2", help="People per case; 2 by default.")] = None,
    adjudicate: Annotated[
        str | None, Option(metavar="ACCOUNT", help="Send the conflicts to this email or user number.")
    ] = None,
    output: Annotated[
        Path | None, Option("--output", "-o", metavar="TASKS.json", help="Write files, in place of a server.")
    ] = None,
    image_base_url: Annotated[str | None, Option(metavar="URL", help="Where you host the staged images.")] = None,
    embed_images: Annotated[
        bool, Option("--embed-images", help="Put small copies of the images in the tasks.")
    ] = False,
    again: Annotated[
        bool, Option("--again", help="Send the open cases anew, after a project or file was lost.")
    ] = False,
) -> None:
    """Send the next round of cases to annotators. Repeating it doubles no task."""
    print(privlabel.review_push(**locals()))


@app.command(epilog=options.example("review pull --study my-study --from export.json"))
def pull(
    study: options.Study = options.DEFAULT_STUDY, source: Export = None, accept_deletions: AcceptDeletions = False
) -> None:
    """Fetch the answers, and correct the labels on which annotators agree."""
    print(privlabel.review_pull(**locals()))


@app.command(epilog=options.example("review status --study my-study"))
def status(study: options.Study = options.DEFAULT_STUDY) -> None:
    """Show the errors found and left, and whether to go on, as of the last pull."""
    print(privlabel.review_status(study=study))


@app.command(epilog=options.example("review decide decisions.csv --study my-study"))
def decide(
    file: Annotated[
        Path, typer.Argument(metavar="FILE", help="Columns: image, attribute, decision, and optionally by.")
    ],
    study: options.Study = options.DEFAULT_STUDY,
) -> None:
    """Import decisions that were reached in discussion."""
    print(privlabel.review_decide(file, study=study))


@app.command(epilog=options.example("review withhold beach/12.jpg --study my-study"))
def withhold(
    images: Annotated[list[str] | None, typer.Argument(metavar="[IMAGE]...")] = None,
    study: options.Study = options.DEFAULT_STUDY,
    undo: Annotated[bool, Option("--undo", help="Let withheld or flagged images back in.")] = False,
    flagged: Annotated[bool, Option("--flagged", help="Every image in which the models see an attribute.")] = False,
    attributes: options.Attributes = None,
    above: Annotated[float | None, Option(metavar="SCORE", help="What counts as flagged; 0.5 by default.")] = None,
) -> None:
    """Keep images and their copies out of review, reports and releases."""
    privlabel.review_withhold(images or (), study=study, undo=undo, flagged=flagged, attributes=attributes, above=above)


@app.command(epilog=options.example("review close --study my-study"))
def close(
    study: options.Study = options.DEFAULT_STUDY,
    source: Export = None,
    no_pull: Annotated[bool, Option("--no-pull", help="Close although the server cannot be reached.")] = False,
    accept_deletions: AcceptDeletions = False,
) -> None:
    """Pull a last time, withdraw the open tasks, and delete the staged images."""
    print(privlabel.review_close(study=study, source=source, pull=not no_pull, accept_deletions=accept_deletions))
