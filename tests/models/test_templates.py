"""Prompts, from templates that behave as real ones do."""

import pytest

from privlabel import PrivlabelError
from privlabel.core.prompts.prompt import Choices
from privlabel.models.chat import Chat
from privlabel.models.families import Family
from scripts.benchmarks.random_models import LLAMA_TEMPLATE, template
from tests import tiny_models
from tests.models.tiny_families import THINKS_UNLESS_TOLD, build

END = "<end_of_utterance>\n"


@pytest.fixture(scope="module")
def processor():
    return tiny_models.llava()[1]


def prompt(processor, source, system=None, has_image=False):
    processor.chat_template = source
    return processor.decode(Chat(processor, Family(), 512).tokens("Is it?", system, has_image))


@pytest.mark.parametrize("sees", [True, False])
@pytest.mark.parametrize(
    ("reply", "expected"),
    [
        (THINKS_UNLESS_TOLD, "assistant\n<think>\n\n</think>\n\n"),
        ("{{ '<think>\n' }}", "<think>\n\n</think>\n\n"),
        ("<think>", "<think></think>"),
        ("{{ '/nothink' if enable_thinking is false }}", "/nothink"),
        ("{{ '</think>' if thinking is false else '<think>' }}", "</think>"),
        ("Draft between [THINK] and [/THINK].[/INST]", "Draft between [THINK] and [/THINK].[/INST][THINK][/THINK]"),
    ],
)
def test_no_reply_starts_with_a_thought(processor, sees, reply, expected):
    assert prompt(processor if sees else processor.tokenizer, "<s>" + reply) == "<s>" + expected


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        (LLAMA_TEMPLATE, f"system:Today Date: 26 Jul 2024 Be brief.{END}user:<|image|>Is it?"),
        (template("<image>"), f"system:Be brief.{END}user:<image>Is it?"),
        (template("<image>", "{{ m.content[0].text + '!' }}"), f"system:Be brief.!{END}user:<image>Is it?"),
        (template("<image>", "{{ raise_exception('Not beside an image') }}"), "user:<image>Be brief.\n\nIs it?"),
        (template("<image>", "ignored"), "user:<image>Be brief.\n\nIs it?"),
    ],
)
def test_the_system_message_arrives_as_text_and_the_date_is_fixed(processor, source, expected):
    assert prompt(processor, source, "Be brief.", has_image=True) == f"<s>{expected}{END}Assistant:"


def test_a_reply_to_a_special_token_starts_without_a_space():
    chat = Chat(build("mistral")[1], Family(), 512)
    assert "The current date is 26 Jul 2024." in chat.decode(chat.tokens("Is it?", None, True))
    spelt = {chat.tokenizer.decode(tokens) for tokens in chat.spellings(Choices(("yes",), ("no",), bracketed=True))}
    assert "[Yes" in spelt


@pytest.mark.parametrize(("text", "system"), [("Is <|image|> a cat?", None), ("Is it?", "See <|image>.")])
def test_an_image_token_in_the_users_words_is_refused(text, system):
    with pytest.raises(PrivlabelError, match="reserves"):
        Chat(build("gemma4")[1], Family(), 512).tokens(text, system, True)
