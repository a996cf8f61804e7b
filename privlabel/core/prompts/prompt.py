"""A prompt: its wording, the words that answer it, and how its replies are sampled."""

import re
from dataclasses import dataclass, field

from privlabel.core.taxonomy.attributes import Attribute

FIELDS = re.compile(r"\{(question|attribute|description)\}")
TELLING_LETTERS = 3
"""A word's probability is that of its beginning, as a model may spell the rest in several tokens."""


@dataclass(frozen=True)
class Choices:
    """The words that answer a closed question. A back end tries their usual spellings."""

    yes: tuple[str, ...]
    no: tuple[str, ...]
    bracketed: bool = False
    """Whether the prompt invites an answer in square brackets."""


@dataclass(frozen=True)
class Sampling:
    """None is the model's own."""

    temperature: float | None = None
    top_p: float | None = None
    top_k: int | None = None
    max_tokens: int = 100
    """The paper names no limit. Its longest quoted reply is about 45 tokens."""


@dataclass(frozen=True)
class Prompt:
    name: str = field(compare=False)
    """A file that is renamed is still the same prompt."""
    template: str
    present: tuple[str, ...]
    absent: tuple[str, ...]
    system: str | None = None
    sampling: Sampling | None = None
    """Where it is given, replies are always sampled."""

    @property
    def choices(self) -> Choices:
        shown = f"{self.system} {self.template}".casefold()
        return Choices(self.present, self.absent, any(f"[{word}]" in shown for word in self.present + self.absent))

    def wording(self, attribute: Attribute) -> str:
        # Other braces, such as those of an example in JSON, stay as they are.
        values = {"question": attribute.question, "attribute": attribute.name, "description": attribute.definition}
        return FIELDS.sub(lambda match: values[match[1]], self.template)
