"""Getting a prompt out of a model's chat template: the same on every day, and one that is answered at once."""

import re
from contextlib import suppress
from datetime import date
from functools import lru_cache
from typing import Any

from jinja2 import TemplateError

# Today's date would change the answers of a run from one day to the next. This is Llama's own stand-in for it.
_DAY = date(2024, 7, 26)
_CLOCK = re.compile(r"""strftime_now\(\s*(["'])(.*?)\1\s*\)""")
_OPEN_THOUGHT = re.compile(r"<([\w:]*think\w*)>(\s*)$")
_TRIAL = "Trial words"
_EXCHANGE = ("user", "?"), ("assistant", _TRIAL)


class Template:
    def __init__(self, processor: Any) -> None:
        self._tokenizer = getattr(processor, "tokenizer", processor)
        self._takes_parts = processor is not self._tokenizer
        source = (
            processor.chat_template["default"] if isinstance(processor.chat_template, dict) else processor.chat_template
        )
        # A template takes only plain data, so no other clock can be passed to it.
        self._source = _CLOCK.sub(lambda call: repr(_DAY.strftime(call[2])), source)
        self._system_form = lru_cache(self._find_system_form)

    def render(self, text: str, system: str | None, has_image: bool) -> str:
        form = self._system_form(has_image) if system else None
        if system and not form:
            text = f"{system}\n\n{text}"
        prompt = self._apply(text, self._content(system, form) if system and form else None, has_image)
        if thought := _OPEN_THOUGHT.search(prompt):  # Some templates have no switch.
            tag, gap = thought.groups()
            return f"{prompt}{gap}</{tag}>{gap * 2}"
        if not system and "[THINK]" in prompt.replace(text, ""):  # Mistral's default system prompt asks for a thought.
            return f"{prompt}[THINK][/THINK]"
        return prompt

    def after_a_reply(self) -> str:
        """What it writes once the model has spoken, or nothing if it takes no earlier replies."""
        for form in ("parts", "string") if self._takes_parts else ("string",):
            turns = [{"role": role, "content": self._content(text, form)} for role, text in _EXCHANGE]
            with suppress(TemplateError, TypeError):
                written = self._write(turns, add_generation_prompt=False)
                if _TRIAL in written and repr(_TRIAL) not in written:
                    return written.rpartition(_TRIAL)[2].strip()
        return ""

    def _find_system_form(self, has_image: bool) -> str | None:
        """Given the wrong form, a template drops the message or prints a Python list. Some take none in any form."""
        for form in ("string", "parts"):
            with suppress(TemplateError, TypeError):
                prompt = self._apply("?", self._content(_TRIAL, form), has_image)
                if _TRIAL in prompt and repr(_TRIAL) not in prompt:
                    return form
        return None

    @staticmethod
    def _content(text: str, form: str, has_image: bool = False) -> Any:
        # The image comes first, so that everything up to its end is shared by all questions.
        return text if form == "string" else [*[{"type": "image"}] * has_image, {"type": "text", "text": text}]

    def _apply(self, text: str, system: Any, has_image: bool) -> str:
        messages = [{"role": "system", "content": system}] if system else []
        form = "parts" if self._takes_parts else "string"
        messages.append({"role": "user", "content": self._content(text, form, has_image)})
        return self._write(messages, add_generation_prompt=True)

    def _write(self, messages: list[dict[str, Any]], *, add_generation_prompt: bool) -> str:
        return str(
            self._tokenizer.apply_chat_template(
                messages,
                chat_template=self._source,
                add_generation_prompt=add_generation_prompt,
                tokenize=False,
                enable_thinking=False,
                thinking=False,
            )
        )


def end_of_turn(processor: Any) -> int | None:
    """The mark with which the template closes a reply, or else the tokenizer's last token."""
    tokenizer = getattr(processor, "tokenizer", processor)
    closing = Template(processor).after_a_reply() if getattr(processor, "chat_template", None) else ""
    marks = {mark: token for mark, token in tokenizer.get_added_vocab().items() if closing.startswith(mark)}
    token: int | None = marks[max(marks, key=len)] if marks else tokenizer.eos_token_id
    return token
