"""The public functions, as their source declares them. Importing them would load pandas, too slow for --help."""

import ast
import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from itertools import zip_longest
from pathlib import Path

SHARED_OPTIONS = {
    "study": "(DIR) The study's folder.",
    "attributes": "(ID,ID) Only these attributes or groups.",
    "taxonomy": "(FILE) Your own attributes or wordings; see `taxonomy`.",
    "split": "(NAME) Only the images of this split or subset.",
    "limit": "Only the first N images.",
    "columns": "(--column ROLE=NAME ...) Which column is the image, attribute, label, labels, annotator or split.",
    "minus_one": "(absent|unknown) What a label of -1 means. By default it is unknown if the file also has 0.",
    "output": "(FILE) Write the table as .csv, .tsv, .json, .jsonl, .parquet or .xlsx, in place of printing it.",
    "seed": "The same seed gives the same result.",
    "device": "(NAME) cpu, cuda, cuda:1 or mps; by default the best here.",
    "server": "(URL) An OpenAI-compatible server that runs the models, such as http://localhost:8000/v1.",
    "judge": "(rules|ID) What judges the replies: the built-in judge, or a chat model.",
    "known": "The true answers about each subject: the names.csv that `subjects build` writes.",
    "subjects": "A table with the columns image and subject. Each subject's images belong in one split.",
    "table": "(TABLE) The subjects. Columns: name, images, source, licence, basis.",
    "source": "(mediawiki|serpapi|table) Where the counts of search results come from, which decide the tiers.",
    "cutoffs": "(HIGH,MEDIUM[,LOW]) The lowest count of each tier. By default the median divides them.",
    "retier": "Work out all tiers anew, even for subjects who had one in the last edition.",
    "accept_deletions": "Confirm that many answers were deleted on purpose.",
}
"""The help of the options that mean the same in several functions. A function's own `Args` come first."""
_PACKAGE = Path(__file__).parent.parent


@dataclass(frozen=True)
class Parameter:
    name: str
    types: list[str]
    """The members of its union, as they are written."""
    text: str
    """Its help, after any brackets that say how the command spells it."""
    default: object = None
    required: bool = False
    positional: bool = False


@dataclass(frozen=True)
class Declaration:
    module: str
    name: str
    command: str
    """Such as 'review push'. It is empty for a function that only Python has."""
    settings: list[str | None]
    """The keywords that `@command` was given."""
    description: str
    parameters: list[Parameter]
    examples: list[str]

    @property
    def summary(self) -> str:
        return " ".join(self.description.partition("\n\n")[0].split())

    @property
    def docstring(self) -> str:
        parts = {"Args": [f"{one.name}: {one.text}" for one in self.parameters], "Examples": self.examples}
        sections = ["\n    ".join([f"{title}:", *lines]) for title, lines in parts.items() if lines]
        return "\n\n".join([self.description, *sections])


def public_functions() -> dict[str, str]:
    """The module of each, by its name, as the package's stub lists them."""
    imports = (node for node in _parsed(_PACKAGE / "__init__.pyi") if isinstance(node, ast.ImportFrom))
    modules = {node.names[0].name: f"privlabel.{node.module}" for node in imports}
    return {name: module for name, module in modules.items() if name.islower()}


def read_function(module: str, name: str) -> Declaration:
    _, node = _definition(module, name)
    assert isinstance(node, ast.FunctionDef)
    description, *rest = re.split(r"\n\n(Args|Examples):\n", ast.get_docstring(node) or "")
    sections = dict(zip(rest[::2], rest[1::2], strict=True))
    entries = re.findall(r"^    (\w+): (.*(?:\n        .*)*)", sections.get("Args", ""), re.MULTILINE)
    texts = SHARED_OPTIONS | {parameter: " ".join(text.split()) for parameter, text in entries}
    examples = [line.strip() for line in sections.get("Examples", "").splitlines()]
    parameters = list(_parameters(module, node.args, texts))
    decorator = node.decorator_list[0]
    if not isinstance(decorator, ast.Call):
        return Declaration(module, name, "", [], description, parameters, examples)
    settings = [keyword.arg for keyword in decorator.keywords]
    return Declaration(module, name, ast.literal_eval(decorator.args[0]), settings, description, parameters, examples)


def _parameters(module: str, signature: ast.arguments, texts: dict[str, str]) -> Iterator[Parameter]:
    lacking = [None] * (len(signature.args) - len(signature.defaults))
    defaults = [*lacking, *signature.defaults, *signature.kw_defaults]
    for one, default in zip([*signature.args, *signature.kwonlyargs], defaults, strict=True):
        yield Parameter(
            one.arg,
            _types(one.annotation),
            texts.get(one.arg, ""),
            default=_constant(module, default),
            required=default is None,
            positional=one in signature.args,
        )
    if signature.kwarg and isinstance(unpacked := signature.kwarg.annotation, ast.Subscript):
        yield from _fields(module, ast.unparse(unpacked.slice), texts)


def _fields(module: str, name: str, texts: dict[str, str]) -> Iterator[Parameter]:
    """Of a TypedDict, and then of its bases."""
    module, node = _definition(module, name)
    assert isinstance(node, ast.ClassDef)
    for statement, following in zip_longest(node.body, node.body[1:]):
        if isinstance(statement, ast.AnnAssign):
            field = ast.unparse(statement.target)
            text = ast.literal_eval(following.value) if isinstance(following, ast.Expr) else texts.get(field, "")
            yield Parameter(field, _types(statement.annotation), " ".join(text.split()))
    for base in map(ast.unparse, node.bases):
        if base != "TypedDict":
            yield from _fields(module, base, texts)


def _types(annotation: ast.expr | None) -> list[str]:
    if isinstance(annotation, ast.BinOp):
        return _types(annotation.left) + _types(annotation.right)
    return [ast.unparse(annotation)] if annotation else []


def _constant(module: str, value: ast.expr | None) -> object:
    if isinstance(value, ast.Name):
        module, node = _definition(module, value.id)
        assert isinstance(node, ast.Assign)
        return _constant(module, node.value)
    return ast.literal_eval(value) if value else None


def _definition(module: str, name: str) -> tuple[str, ast.stmt]:
    """The statement that defines a name, and its module, to which imports are followed."""
    for node in _statements(module):
        if isinstance(node, ast.ImportFrom) and name in [alias.name for alias in node.names if not alias.asname]:
            return _definition(str(node.module), name)
        if isinstance(node, ast.FunctionDef | ast.ClassDef) and node.name == name:
            return module, node
        if isinstance(node, ast.Assign) and ast.unparse(node.targets[0]) == name:
            return module, node
    raise LookupError(f"{module} does not define {name}.")


def _statements(module: str) -> list[ast.stmt]:
    return _parsed(_PACKAGE.parent.joinpath(*module.split(".")).with_suffix(".py"))


@cache
def _parsed(path: Path) -> list[ast.stmt]:
    return ast.parse(path.read_bytes()).body
