"""Turning an image and a question into a model's input, and answers into tokens."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any

from PIL import Image

from privlabel.core.errors import PrivlabelError
from privlabel.models.families import Family
from privlabel.models.protocol import Choices
from privlabel.models.token_tree import Tokens

_TELLING_LETTERS = 3


class Chat:
    def __init__(self, processor: Any, family: Family, resolution: int) -> None:
        self.processor = processor
        self.tokenizer = getattr(processor, "tokenizer", processor)
        self._family = family
        self._resolution = resolution
        self._image_token = str(getattr(processor, "boi_token", None) or getattr(processor, "image_token", ""))
        # The same questions come with every image.
        self.tokens = lru_cache(maxsize=4096)(self._tokens)
        self.spellings = lru_cache(maxsize=8)(self._spellings)

    def inputs(self, image: Image.Image | None, text: str, system: str | None = None) -> Any:
        """The processor's tensors for one whole prompt."""
        prompt = self._render(text, system, has_image=image is not None)
        options = {"add_special_tokens": self._needs_opening(prompt), "return_tensors": "pt"}
        if image is None:
            return self.tokenizer(prompt, **options)
        image, image_options = self._family.prepare(image, self._resolution)
        return self.processor(text=prompt, images=[image], **options, **image_options)

    def after_image(self, text: str, system: str | None = None) -> Tokens:
        """The tokens that follow the image, which are the same for every image."""
        tokens = self.tokens(text, system, True)
        return tokens[tokens.index(self.tokenizer.convert_tokens_to_ids(self._image_token)) + 1 :]

    def decode(self, tokens: Sequence[int]) -> str:
        return str(self.tokenizer.decode(list(tokens), skip_special_tokens=True)).strip()

    def _tokens(self, text: str, system: str | None, has_image: bool) -> Tokens:
        prompt = self._render(text, system, has_image=has_image)
        return tuple(self.tokenizer.encode(prompt, add_special_tokens=self._needs_opening(prompt)))

    def _needs_opening(self, prompt: str) -> bool:
        return not (self.tokenizer.bos_token and prompt.startswith(self.tokenizer.bos_token))

    def _render(self, text: str, system: str | None, *, has_image: bool) -> str:
        if has_image and self._image_token and self._image_token in text:
            raise PrivlabelError(f"A question holds {self._image_token}, which this model reserves. Reword it.")
        if not getattr(self.processor, "chat_template", None):
            return "\n".join(filter(None, (system, self._image_token if has_image else "", text)))

        def content(words: str, *before: dict[str, str]) -> Any:
            return words if self.processor is self.tokenizer else [*before, {"type": "text", "text": words}]

        # The image comes first, so that everything up to its end is shared by all questions.
        messages = [{"role": "user", "content": content(text, *[{"type": "image"}] * has_image)}]
        if system:
            messages.insert(0, {"role": "system", "content": content(system)})
        return str(self.processor.apply_chat_template(messages, add_generation_prompt=True, tokenize=False))

    def _spellings(self, choices: Choices) -> dict[Tokens, bool]:
        """The ways in which an answer can begin, each with whether it means yes.

        A word is cut where it can be told ("Abs" for "Absent"), and a spelling that is still several
        tokens long is left out. Only the opening bracket is worth a position of its own.
        """
        usual_gap = "" if self._render("?", None, has_image=True)[-1].isspace() else " "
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
            if word[:_TELLING_LETTERS] in self.tokenizer.decode(tokens[:length]):
                return tokens[:length]
        return tokens
