"""The commands, the reference and the package's names all follow from the public functions."""

import inspect
import shlex
import typing
from pathlib import Path

import pytest
from typer.testing import CliRunner

import privlabel
from privlabel.cli import calling
from privlabel.cli.app import make_app
from privlabel.core.declarations import public_functions, read_function
from scripts.generate import FILES

DECLARED = [read_function(module, name) for name, module in public_functions().items()]


@pytest.mark.parametrize("path", FILES, ids=lambda path: path.name)
def test_generated_files_are_current(path):
    assert path.read_text(encoding="utf-8") == FILES[path](), "Run `python -m scripts.generate`."


def test_every_command_is_found_from_its_words():
    for words in (declared.command.split() for declared in DECLARED if declared.command):
        assert CliRunner().invoke(make_app(words), [*words, "--help"]).exit_code == 0, words


def test_the_source_is_read_as_python_reads_it():
    for declared in DECLARED:
        defaults = {}
        for one in inspect.signature(getattr(privlabel, declared.name)).parameters.values():
            if one.kind == one.VAR_KEYWORD:
                defaults |= dict.fromkeys(typing.get_args(one.annotation)[0].__annotations__)
            else:
                defaults[one.name] = one.default
        read = {one.name: inspect.Parameter.empty if one.required else one.default for one in declared.parameters}
        assert read == defaults, declared.name


def test_python_shows_help_for_every_parameter_and_no_other():
    for declared in DECLARED:
        function = getattr(privlabel, declared.name)
        for one in declared.parameters:
            assert one.text.endswith("."), (declared.name, one.name)
            assert f"    {one.name}: {one.text}" in function.__doc__
        written = inspect.getdoc(function.__wrapped__).partition("Args:\n")[2].partition("\n\n")[0]
        documented = {line.split(":")[0].strip() for line in written.splitlines() if line[4] != " "}
        assert documented <= {one.name for one in declared.parameters}, declared.name


@pytest.mark.parametrize("name", ["audit", "export"])
def test_an_unknown_keyword_is_refused_before_any_work(name, study):
    with pytest.raises(privlabel.PrivlabelError, match="Did you mean 'attributes'") as caught:
        getattr(privlabel, name)("labels", study=study, atributes=["a4_gender"])
    assert isinstance(caught.value, TypeError)
    assert not study.exists()


@pytest.fixture
def called(monkeypatch):
    """Types a line, and gives the exit code and the arguments that reach the function."""
    received, load = {}, calling.load

    def load_recorder(declared):
        def record(**arguments):
            received.update(arguments)

        record.command = load(declared).command
        return record

    def type_line(line):
        words = shlex.split(line)
        return CliRunner().invoke(make_app(words), words, catch_exceptions=False).exit_code, received

    monkeypatch.setattr(calling, "load", load_recorder)
    monkeypatch.setenv("PRIVLABEL_STUDY", "mine")
    return type_line


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("audit x --no-labels --model a --model b", {"labels": False, "models": ["a", "b"], "study": Path("mine")}),
        ("audit x --labels l.csv --calibrate", {"labels": Path("l.csv"), "calibrate": True, "folder": Path("x")}),
        ("import labels x --column Label=a --column label=b", {"columns": {"label": ["a", "b"]}}),
        ("report --no-images --elbow 3 --pair a,b", {"images": False, "blur": True, "elbow": 3, "pairs": ["a,b"]}),
        ("report --elbow human=6 -o r.html", {"elbow": {"human": 6}, "output": Path("r.html")}),
        ("probe run x --conditions image,both", {"conditions": "image,both", "seeds": [0, 42, 666]}),
        ("subjects tiers x --cutoffs 50,2.5", {"cutoffs": [50, 2.5]}),
        ("review close --from e.json --no-pull", {"source": Path("e.json"), "pull": False}),
        ("export votes --run a", {"runs": ["a"], "compact": True}),
        ("runs drop a b", {"runs": ["a", "b"], "study": Path("mine")}),
        ("runs --study outer drop a", {"study": Path("outer")}),
        ("runs --study outer drop a --study inner", {"study": Path("inner")}),
    ],
)
def test_what_is_typed_reaches_the_function(called, line, expected):
    code, received = called(line)
    assert (code, {name: received.get(name) for name in expected}) == (0, expected)


@pytest.mark.parametrize(
    "line",
    [
        "audit x --no-labels --labels l.csv",
        "audit x --column Scan",
        "audit x --limit many",
        "audit x --raters f",
        "report --elbow 3 --elbow 4",
        "probe run x --seeds 0,-1",
        "subjects tiers x --cutoffs high",
        "splits subset small",
    ],
)
def test_a_malformed_line_calls_nothing(called, line):
    assert called(line) == (2, {})


def test_a_dry_run_estimates_with_the_same_arguments(called, monkeypatch):
    estimated = {}
    monkeypatch.setattr(privlabel, "estimate", estimated.update)
    assert called("label --limit 3 --dry-run") == (0, {})
    assert estimated == {"study": Path("mine"), "limit": 3}


@pytest.mark.parametrize("line", ["-h", "review -h", "review push -h", "audit --help", "runs -h", "runs list -h"])
def test_each_level_has_help(line):
    result = CliRunner().invoke(make_app(line.split()), line.split())
    assert (result.exit_code, "Example: privlabel" in result.stdout) == (0, True)
