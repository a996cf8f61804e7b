"""The names of classes that a file of labels gives only as numbers or codes."""

import json
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import yaml

from privlabel.core.images.keys import has_image_suffix
from privlabel.core.messages import log
from privlabel.core.tables.text_files import read_text
from privlabel.core.taxonomy.attributes import Taxonomy
from privlabel.importing.labels.statements import Statements

_CODE = re.compile(r"\d+|/[mg]/\w+|n\d{8}")
_NAMES_FILE = re.compile(
    r".*(class|label|categor|map|synset|words|names).*\.(txt|csv|tsv|json)|.*\.(names|labels|ya?ml)|notes\.json"
)
_MAX_BYTES = 4 << 20


def with_class_names(statements: Statements, folder: Path, taxonomy: Taxonomy) -> Statements:
    """Names come from a file in the folder that has one for each code."""
    questions = []
    for question in statements.questions:
        codes = question.classes
        if codes and all(_CODE.fullmatch(code) and taxonomy.find(code) is None for code in codes):
            # Any list has a class 3, so only codes that are no numbers are looked for in the folders around.
            around = [] if codes[0].isdigit() else [folder.parent, *sorted(folder.parent.glob("meta*/"))]
            for path, names in code_books([folder, *around]):
                if _names_all(path, names, codes):
                    log.info("Class names are from %s.", path)
                    question = replace(question, classes=_distinct([names[code] for code in codes], codes))
                    break
        questions.append(question)
    return replace(statements, questions=questions)


def _names_all(path: Path, names: dict[str, str], codes: list[str]) -> bool:
    """Labels without a class 0 may count from 1, which a plain list would shift by one."""
    may_be_shifted = "0" in names and "0" not in codes and path.suffix.lower() != ".json"
    return set(codes) <= names.keys() and not may_be_shifted


def _distinct(names: list[str], codes: list[str]) -> list[str]:
    """A crane is a bird and a machine."""
    uses = Counter(name.casefold() for name in names)
    pairs = zip(names, codes, strict=True)
    return [name if uses[name.casefold()] == 1 else f"{name} ({code})" for name, code in pairs]


def code_books(folders: Sequence[Path]) -> Iterator[tuple[Path, dict[str, str]]]:
    """Each file in these folders that gives names by code. A plain list counts from 0."""
    for folder in folders:
        paths = (path for path in folder.iterdir() if _NAMES_FILE.fullmatch(path.name.lower()) and path.is_file())
        for path in sorted(paths, key=lambda path: (path.suffix not in (".yaml", ".yml"), path.name)):
            with suppress(OSError, ValueError, RecursionError, yaml.YAMLError):
                if path.stat().st_size <= _MAX_BYTES and (names := _names_in(path)):
                    yield path, names


def _names_in(path: Path) -> dict[str, str]:
    text = read_text(path)
    if path.suffix.lower() in (".json", ".yaml", ".yml"):
        # BaseLoader keeps a class called "no" from becoming False.
        return _structured(json.loads(text) if path.suffix.lower() == ".json" else yaml.load(text, yaml.BaseLoader))
    lines = [line.strip() for line in text.strip().splitlines()]
    if any(has_image_suffix(word) for line in lines[:3] for word in re.split(r"[\s,;]", line)):
        return {}
    pairs = [re.fullmatch(rf'({_CODE.pattern})[\s,;:]+"?(.*[^\W\d].*?)"?', line) for line in lines]
    if all(pairs[1:]) and any(pairs):  # The first line can be a header.
        return {pair[1]: pair[2] for pair in pairs if pair}
    return {} if path.suffix.lower() in (".csv", ".tsv") else {str(n): line for n, line in enumerate(lines)}


def _structured(content: object) -> dict[str, str]:
    if isinstance(content, dict):
        content = next((content[key] for key in ("names", "id2label", "categories") if key in content), content)
    if isinstance(content, list):
        pairs = [
            (one.get("id"), one.get("name")) if isinstance(one, dict) else (n, one) for n, one in enumerate(content)
        ]
    else:
        pairs = list(content.items()) if isinstance(content, dict) else []
    pairs = [(name, code) if isinstance(name, int) and isinstance(code, str) else (code, name) for code, name in pairs]
    return {str(code): name for code, name in pairs if isinstance(name, str) and _CODE.fullmatch(str(code))}
