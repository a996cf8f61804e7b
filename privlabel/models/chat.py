"""Turning an image and a question into a model's input, and answers into tokens."""

import threading
from collections.abc import Sequence
from functools import cached_property, lru_cache
from typing import Any

from transformers import BatchFeature

from privlabel.core.errors import PrivlabelError
from privlabel.core.prompts.prompt import TELLING_LETTERS, Choices
from privlabel.models.families import Family
from privlabel.models.protocol import Prepared, Shown, picture_of
from privlabel.models.templates import Template
from privlabel.models.token_tree import Tokens
from privlabel.models.views import View

_PER_TOKEN_INPUTS = ("input_ids", "token_type_ids", "cross_attention_mask")


class Chat:
    def __init__(self, processor: Any, family: Family, resolution: int) -> None:
        self.processor = processor
        self.tokenizer = getattr(processor, "tokenizer", processor)
        self._family = family
        self._resolution = resolution
        self._template = Template(processor) if getattr(processor, "chat_template", None) else None
        self._reserved = [
            str(mark) for name in ("boi_token", "image_token") if (mark := getattr(processor, name, None))
        ]
        self._turn = threading.Lock()  # A tokenizer fails if two threads use it at once.
        # The same questions come with every image.
        self.tokens = lru_cache(maxsize=4096)(self._tokens)
        self.spellings = lru_cache(maxsize=8)(self._spellings)

    def inputs(self, image: Shown | None, text: str, system: str | None = None) -> Any:
        """The processor's tensors for one whole prompt."""
        prompt = self._render(text, system, has_image=image is not None)
        options = {"add_special_tokens": self._needs_opening(prompt), "return_tensors": "pt"}
        if image is None:
            return BatchFeature(dict(self.tokenizer(prompt, **options)))
        seen = self._view.of(picture_of(image))
        with self._turn:
            return self.processor(text=prompt, images=[seen], **options, **self._view.options)

    def prefix(self, image: Shown, system: str | None) -> Any:
        """The tensors up to the end of the image, which all questions share."""
        if isinstance(image, Prepared):
            return BatchFeature(dict(image.inputs))
        inputs, tail = self.inputs(image, "?", system), len(self.own_tokens("?", system, has_image=True))
        inputs.pop("attention_mask", None)
        for name in inputs:
            if name.endswith(_PER_TOKEN_INPUTS):
                inputs[name] = inputs[name][:, :-tail]
        return inputs

    def own_tokens(self, text: str, system: str | None, *, has_image: bool) -> Tokens:
        """The tokens that follow the image, which are the same for every image. Without one, all of them."""
        tokens = self.tokens(text, system, has_image)
        return tokens[tokens.index(self._placeholder) + 1 :] if has_image else tokens

    @cached_property
    def _view(self) -> View:
        return self._family.view(self.processor, self._resolution)

    @cached_property
    def _placeholder(self) -> int:
        """The token that the processor replaces with the image. Gemma 3 and 4 have both kinds, and use one each."""
        marks = self.tokenizer.convert_tokens_to_ids(self._reserved)
        return [token for token in self.tokens("?", None, True) if token in marks][-1]

    def decode(self, tokens: Sequence[int]) -> str:
        return str(self.tokenizer.decode(list(tokens), skip_special_tokens=True)).strip()

    def _tokens(self, text: str, system: str | None, has_image: bool) -> Tokens:
        prompt = self._render(text, system, has_image=has_image)
        with self._turn:
            return tuple(self.tokenizer.encode(prompt, add_special_tokens=self._needs_opening(prompt)))

    def _needs_opening(self, prompt: str) -> bool:
        return not (self.tokenizer.bos_token and prompt.startswith(self.tokenizer.bos_token))

    def _render(self, text: str, system: str | None, *, has_image: bool) -> str:
        for mark in self._reserved:
            if has_image and mark in f"{system} {text}":
                raise PrivlabelError(f"A question holds {mark}, which this model reserves. Reword it.")
        if self._template:
            return self._template.render(text, system, has_image)
        return "\n".join(filter(None, (system, *self._reserved[:1] * has_image, text)))

    def _spellings(self, choices: Choices) -> dict[Tokens, bool]:
        """The ways in which an answer can begin, each with whether it means yes.

        A word is cut where it can be told ("Abs" for "Absent"), and a spelling that is still several
        tokens long is left out. Only the opening bracket is worth a position of its own.
        """
        # No space follows a line break, nor a special token such as [/INST].
        usual_gap = "" if self._render("?", None, has_image=True)[-1] in " \n>]" else " "
        openings = ["", " "] + [f"{usual_gap}["] * choices.bracketed
        meanings: dict[Tokens, set[bool]] = {}
        for means_yes, words in ((True, choices.yes), (False, choices.no)):
            for word in words:
                for spelling in (word.lower(), word.capitalize(), word.upper()):
                    for opening in openings:
                        tokens = self._telling_start(opening, spelling)
                        usual = opening == usual_gap and spelling == word.capitalize()
                        if usual or len(tokens) <= 1 + ("[" in opening):
                            meanings.setdefault(tokens, set()).add(means_yes)
        # An unknown-word token can stand for both answers, and then stands for neither.
        return {tokens: meant.pop() for tokens, meant in meanings.items() if len(meant) == 1}

    def _telling_start(self, opening: str, word: str) -> Tokens:
        tokens = tuple(self.tokenizer.encode(opening + word, add_special_tokens=False))
        for length in range(1, len(tokens)):
            if word[:TELLING_LETTERS] in self.tokenizer.decode(tokens[:length]):
                return tokens[:length]
        return tokens
