"""Prompts as TOML files."""

import os
import re
import tomllib
from collections.abc import Collection, Mapping
from dataclasses import asdict, fields
from pathlib import Path
from typing import Any

from privlabel.core.arguments import require_type
from privlabel.core.errors import PrivlabelError, did_you_mean, first_line
from privlabel.core.prompts.prompt import FIELDS, Prompt, Sampling
from privlabel.core.tables.text_files import read_text
from privlabel.core.wording import quoted

_LARGEST_FILE = 100_000
_KEYS = ("template", "system", "present", "absent", "sampling")
# The types, the least and the most.
_RANGES: Mapping[str, tuple[tuple[type, ...], float, float]] = {
    "temperature": ((int, float), 0, 2),
    "top_p": ((int, float), 0.001, 1),
    "top_k": ((int,), 0, 1_000_000),
    "max_tokens": ((int,), 1, 4096),
}


def read_prompt(source: str | os.PathLike[str]) -> Prompt:
    """A built-in one by its name, or a file."""
    require_type(source, str | os.PathLike, "A prompt is a name or the path of a file")
    if isinstance(source, str) and source in PROMPTS:
        return PROMPTS[source]
    path = Path(source).expanduser()
    if not os.path.isfile(path):  # noqa: PTH113 - Path.is_file raises for a text that is too long to be a name.
        raise PrivlabelError(
            f"The prompt {quoted(str(source))} is neither a file nor a built-in one."
            f"{did_you_mean(str(source), PROMPTS)} Give a TOML file, or one of: {', '.join(PROMPTS)}."
        )
    try:
        if path.stat().st_size > _LARGEST_FILE:
            raise ValueError(f"it is larger than {_LARGEST_FILE // 1000} kB")
        own = prompt_from(path.stem, tomllib.loads(read_text(path)))
    except tomllib.TOMLDecodeError as error:
        raise PrivlabelError(
            f'{path} is not TOML: {first_line(error)}. Write lines such as template = "{{question}} Answer yes or '
            'no.", with straight quotes, and three of them around a text of several lines.'
        ) from None
    except (OSError, ValueError) as error:
        raise PrivlabelError(f"The prompt in {path} cannot be used: {first_line(error)}.") from None
    return next((built_in for built_in in PROMPTS.values() if built_in == own), own)


def prompt_from(name: str, given: Mapping[str, Any]) -> Prompt:
    _refuse_others(given, _KEYS)
    template, system = given.get("template"), given.get("system") or None
    if not isinstance(template, str) or not isinstance(system, str | None):
        raise ValueError("it needs a `template`, and that and `system` are texts in quotes")
    for field in re.findall(r"\{\{[^{}]*\}\}|\{[\w .]+\}", template):
        if not FIELDS.fullmatch(field):
            raise ValueError(
                f"the template has {field}. Write {{question}}, {{attribute}} or {{description}}, and double no braces"
            )
    if re.search(r"<\|?image", f"{system} {template}"):
        raise ValueError("leave out the mark for the image, which always comes before the template")
    if re.search(r"[\b\f]", f"{system} {template}"):
        raise ValueError("a backslash within double quotes made a control character. Use single quotes there")
    if not FIELDS.search(template) or FIELDS.search(system or ""):
        raise ValueError("put {question}, {attribute} or {description} in the `template`, and none of them in `system`")
    present, absent = _words(given, "present"), _words(given, "absent")
    if both := set(present) & set(absent):
        raise ValueError(f"{both.pop()!r} is given for both answers. Remove one")
    return Prompt(name, template, present, absent, system, _sampling(given.get("sampling")))


def fields_of(prompt: Prompt) -> dict[str, Any]:
    """What `prompt_from` takes."""
    given = asdict(prompt, dict_factory=lambda pairs: {key: value for key, value in pairs if value is not None})
    return {key: given[key] for key in _KEYS if key in given}


def _refuse_others(given: Mapping[str, Any], keys: Collection[str]) -> None:
    for key in given:
        if key in keys:
            continue
        if key in _KEYS or key in _RANGES:
            raise ValueError(f"move `{key}` {'above' if key in _KEYS else 'below'} a line [sampling]")
        raise ValueError(f"{key!r} is unknown.{did_you_mean(key, keys)} Choose from: {', '.join(keys)}")


def _words(given: Mapping[str, Any], answer: str) -> tuple[str, ...]:
    words = given.get(answer)
    words = [words] if isinstance(words, str) else words
    if not (isinstance(words, list) and words and all(isinstance(one, str) and re.search(r"\w", one) for one in words)):
        raise ValueError(f'give the words that mean {answer}, such as {answer} = ["{answer}"]')
    listed = (word.strip(" []*.").lower() for text in words for word in re.split("[,;|]", text))
    return tuple(dict.fromkeys(filter(None, listed)))


def _sampling(given: object) -> Sampling | None:
    if given is None:
        return None
    if not isinstance(given, dict):
        raise ValueError("write [sampling] on a line of its own, and its settings below")
    _refuse_others(given, [one.name for one in fields(Sampling)])
    for name, value in given.items():
        kinds, least, most = _RANGES[name]
        if type(value) not in kinds or not least <= value <= most:
            kind = "a number" if float in kinds else "a whole number"
            raise ValueError(f"give `{name}` as {kind} from {least:,} to {most:,}, without quotes")
    return Sampling(**given)


PROMPTS = {
    name: prompt_from(name, tomllib.loads(Path(__file__).with_name(f"{name}.toml").read_text("utf-8")))
    for name in ("question", "paper")
}
