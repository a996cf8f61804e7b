"""The commands for duplicates, splits, releases and publishing."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

import privlabel
from privlabel.cli import options
from privlabel.cli.printing import print_table

app = typer.Typer()
splits = typer.Typer(help="List, make and check splits.", no_args_is_help=True, epilog=options.example("splits make"))
release = typer.Typer(
    help="Freeze the labels, and write them as a dataset.",
    no_args_is_help=True,
    epilog=options.example("release create v1 --output out"),
)
app.add_typer(splits, name="splits")
app.add_typer(release, name="release")

Subjects = Annotated[Path | None, Option(metavar="FILE", help="A table of image, subject: who must stay in one split.")]
Seed = Annotated[int, Option(metavar="N", help="The same seed gives the same result.")]
Repository = Annotated[str, Argument(metavar="OWNER/NAME", help="A dataset on the Hugging Face Hub.")]


@app.command(epilog=options.example("dedup photos --sheet copies.html"))
def dedup(
    folder: Annotated[Path, Argument(metavar="FOLDER")],
    against: Annotated[Path | None, Option(metavar="FOLDER", help="List only copies shared with this folder.")] = None,
    sheet: Annotated[Path | None, Option(metavar="FILE.html", help="Also write a page that shows the groups.")] = None,
) -> None:
    """Group the copies in a folder, and name the best of each. No file is changed."""
    print_table(privlabel.dedup(**locals()))


@splits.command("list", epilog=options.example("splits list --study my-study"))
def splits_list(study: options.Study = options.DEFAULT_STUDY) -> None:
    """List the splits and subsets. `export splits` gives their images."""
    print_table(privlabel.splits_list(study=study))


@splits.command(epilog=options.example("splits make --study my-study --shares train=80,test=20"))
def make(
    study: options.Study = options.DEFAULT_STUDY,
    shares: Annotated[str, Option(metavar="NAME=N,NAME=N")] = "train=70,val=10,test=20",
    seed: Seed = 0,
    subjects: Subjects = None,
    replace: Annotated[bool, Option("--replace", help="Although the study has splits.")] = False,
) -> None:
    """Make stratified splits in which no copy and no subject straddles two."""
    print_table(privlabel.splits_make(**locals()))


@splits.command(epilog=options.example("splits official --study my-study"))
def official(study: options.Study = options.DEFAULT_STUDY) -> None:
    """Go back to the splits that came with the labels."""
    print_table(privlabel.splits_official(study=study))


@splits.command(epilog=options.example("splits subset small --size 500 --split test --study my-study"))
def subset(
    name: Annotated[str, Argument(metavar="NAME", help="For use with --split.")],
    size: Annotated[int, Option(metavar="N", help="How many images.")],
    study: options.Study = options.DEFAULT_STUDY,
    split: options.Split = None,
    at_least: Annotated[int, Option(metavar="N", help="Positives to keep of each attribute.")] = 5,
    seed: Seed = 0,
) -> None:
    """Draw a smaller set that keeps the rare attributes."""
    print_table(privlabel.splits_subset(**locals()))


@splits.command(epilog=options.example("splits check --study my-study"))
def check(study: options.Study = options.DEFAULT_STUDY, subjects: Subjects = None) -> None:
    """List leaks between the splits, and copies whose labels disagree. A leak gives the exit code 1."""
    problems = privlabel.splits_check(study=study, subjects=subjects)
    print_table(problems)
    raise typer.Exit(int("leak" in set(problems["problem"])))


@release.command(epilog=options.example("release create v1 --study my-study --output my-dataset"))
def create(
    version: Annotated[str, Argument(metavar="VERSION")],
    output: Annotated[Path, Option("--output", "-o", metavar="DIR", help="The dataset's folder.")],
    study: options.Study = options.DEFAULT_STUDY,
    images: Annotated[
        bool | None, Option("--images/--no-images", help="By default they go in, unless they are VISPR's.")
    ] = None,
    own_ids: Annotated[bool, Option("--own-ids", help="Publish your ids beside the images, not opaque ones.")] = False,
    format: Annotated[str, Option(metavar="huggingface|vispr")] = "huggingface",
    licence: Annotated[str | None, Option(metavar="ID", help="For the card, such as cc-by-4.0.")] = None,
    contact: Annotated[str | None, Option(metavar="ADDRESS", help="Where to ask for an image's removal.")] = None,
) -> None:
    """Freeze the labels under a version name, and write a dataset."""
    print(privlabel.release_create(**locals()))


@release.command("list", epilog=options.example("release list --study my-study"))
def release_list(study: options.Study = options.DEFAULT_STUDY) -> None:
    """List the releases, and what changed in each."""
    print_table(privlabel.release_list(study=study))


@app.command(epilog=options.example("publish my-dataset my-lab/privacy-labels --dry-run"))
def publish(
    folder: Annotated[Path, Argument(metavar="FOLDER", help="A release, or a subjects dataset.")],
    repository: Repository,
    version: Annotated[str | None, Option(metavar="TAG", help="By default the release's.")] = None,
    study: Annotated[Path | None, Option(metavar="DIR", help="The release's study, if it has moved.")] = None,
    dry_run: Annotated[bool, Option("--dry-run", help="Say what would happen, and send nothing.")] = False,
) -> None:
    """Upload a dataset to the Hugging Face Hub, gated and private."""
    print(privlabel.publish(**locals()))


@app.command("make-public", epilog=options.example("make-public my-lab/privacy-labels"))
def make_public(repository: Repository) -> None:
    """Let anyone see a published dataset's card and ask for access."""
    privlabel.make_public(repository)
