"""The manual against the product."""

import re
from collections import Counter

import pytest

import privlabel
from tests.docs.examples import PAGES, steps
from tests.helpers import ROOT
from tests.promises.interface import commands, parses

OUTPUTS = (ROOT / "docs" / "outputs.md").read_text(encoding="utf-8")


def test_every_command_has_an_example_and_every_example_parses():
    lines = [text for page in PAGES for kind, text, _ in steps(page) if kind == "sh"]
    examples = re.findall(r"^(?:scripts/)?privlabel (.*)$", "\n".join(lines), re.M)
    assert len(examples) > 40
    for _, command in commands():
        own = re.findall(r"Example: privlabel (.*)", command.epilog or "")
        assert own, command.name
        examples += own
    assert [line for line in examples if not parses(f"privlabel {line}")] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8")):
        target = page.parent / path if path else page
        assert target.is_file(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)$", target.read_text(encoding="utf-8"), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


def test_functions_are_named_after_their_commands():
    leaves = [name.removeprefix("privlabel ") for name, command in commands() if not hasattr(command, "commands")]
    named = {re.sub("[ -]", "_", name) for name in leaves}
    exceptions = {"report", "sample", "write_report", "write_sample", "estimate", "PrivlabelError"}
    exceptions.add("find_label_errors")
    assert named ^ set(privlabel.__all__) == exceptions


def test_the_manual_has_the_true_columns(voted_study):
    section = OUTPUTS.partition("## Tables\n")[2].partition("\n## ")[0]
    rows = re.findall(r"^\| ((?:`[\w-]+`(?:, )?)+) \| `([\w, ]+)`", section, re.M)
    assert len(rows) > 20
    for names, columns in rows:
        for name in re.findall(r"[\w-]+", names):
            assert set(columns.split(", ")) <= set(privlabel.export(name, study=voted_study).columns), name


def test_the_architecture_names_real_files_and_no_two_modules_share_a_name():
    folders = ("privlabel", "curation", "annotation", "evaluation")
    modules = {path.resolve() for folder in folders for path in (ROOT / folder).rglob("[!_]*.py")}
    assert [name for name, uses in Counter(path.name for path in modules).items() if uses > 1] == []
    known = [path.as_posix() for path in (*modules, *(ROOT / "tests").rglob("*.py"))]
    named = re.findall(r"`([\w/]+\.py)`", (ROOT / "docs" / "architecture.md").read_text(encoding="utf-8"))
    assert len(named) > 20
    assert [name for name in named if not any(path.endswith(f"/{name}") for path in known)] == []
