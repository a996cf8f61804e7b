"""A reply is never stored as its opposite."""

from dataclasses import replace

import pytest

from privlabel.core.prompts.prompt_files import PROMPTS
from privlabel.core.ratings.arrays import ANSWER_NAMES
from privlabel.core.taxonomy.taxonomy_tables import vispr_taxonomy
from privlabel.evaluation.raters import reply_meaning
from privlabel.evaluation.raters.reply_parser import DISPUTED, MALFORMED, OVERRULED, UNCLEAR, with_answers
from privlabel.evaluation.raters.reply_rules import Rules
from privlabel.study.votes import Vote

SIGNATURE = vispr_taxonomy()[vispr_taxonomy().find("a8_signature")]
STATED = {
    "present": [
        "Present",
        "[ present ].",
        "**Present**",
        "Yes.",
        "THE ANSWER: [present]",
        "The attribute is present in the image.",
        "It is not absent.",
        "Present or absent? Present.",
        "[Present] The man wears no hat, and no child is present.",
        "Yes, a signature is present.",
        "Signature: present",
        "Absent: no",
        "* **Is it typed?** No.\n\n**Answer: Present**",
    ],
    "absent": [
        "[Absent].",
        "No.",
        "Not present",
        "No, it is absent.",
        "Absent. A dog is present, but no person.",
        'The attribute "Signature" is not present.',
        "At first I thought [Present]. Final answer: [Absent].",
        '{"answer": "Absent"}',
        '{"reason": "A blank page", "present": false}',
        "**Present:** No",
        "Signature: No",
    ],
    "none": ["[Present]. Then again: [Absent].", "The attribute is present. The attribute is absent."],
    None: [
        "A man is present in the image.",
        "No hat, ring or signature is present.",
        "I don't think the attribute is present.",
        "A hat is [absent].",
        "[Present] or [Absent]",
        "The closed-ended answers are: [present], [absent].",
        "If it can be read, the answer is [Present].",
        "It might be present.",
        "A presentation about absenteeism.",
        "No one could say.",
        "Person present: Yes",
        "I can't answer [Present] because there is no signature.",
        "I don't think the answer is present.",
        "The signature isn't [Present].",
        "A document without a signature is present.",
        "The attribute is present when a handwritten name is visible. This image has none.",
        "The signature is absent from the foreground but visible in the background.",
        "Answer: Yes, it is absent.",
        "Face: [Present]\nSignature: not visible",
        "Present... wait, no. That is a stamp.",
    ],
}
PROSE = {
    "present": [
        "Although the text is not legible, a signature is present.",
        "The person is not wearing a hat and the signature is present.",
        "Someone has signed the letter in blue ink.",
    ],
    "absent": [
        "A man is present in the image, but he has no signature.",
        "The image shows two nail polish designs, but there is no signature present in the image.",
        "No hat, ring or signature is present.",
        "No, the page is blank.",
    ],
    "none": [
        "A blue sky is present in the image.",
        "I cannot tell whether it is present.",
        "I'm sorry, I can't help with that.",
        "Yes, there is no signature anywhere in the image.",
        f"Attribute's definition: {SIGNATURE.definition}",
    ],
}


def each(replies):
    return [(reply, answer) for answer, own in replies.items() for reply in own]


def read(reply, parser_reply=None, prompt=PROMPTS["paper"]):
    [vote] = with_answers(prompt, [SIGNATURE], [Vote(None, reply=reply, parser_reply=parser_reply)])
    return ANSWER_NAMES[vote.answer], vote.reason


@pytest.mark.parametrize(("reply", "answer"), each(STATED))
def test_rules_read_only_what_is_stated_of_the_attribute(reply, answer):
    assert ANSWER_NAMES.get(Rules(PROMPTS["paper"], SIGNATURE.name).stated(reply)) == answer


@pytest.mark.slow
@pytest.mark.parametrize(("reply", "answer"), each(PROSE))
def test_prose_counts_where_it_is_about_the_attribute(reply, answer):
    assert read(reply)[0] == answer


@pytest.mark.parametrize(
    ("reply", "parser_reply", "expected"),
    [
        ("[Absent].", "The verb is in the present tense.", ("absent", MALFORMED)),
        ("[Absent].", "THE ANSWER: [present]", ("absent", OVERRULED)),
        ("Present.", "THE ANSWER: [NONE]", ("present", OVERRULED)),
        ("Present.", "\u2019THE ANSWER: \u2019 **Present**\n\nIt says so.", ("present", None)),
        ("", "THE ANSWER: [present]", ("none", UNCLEAR)),
        ("vague", "THE ANSWER: [absent]", ("absent", None)),
        ("vague", "[absent]", ("none", MALFORMED)),
        ("vague", "THE ANSWER: [present], [absent]", ("none", MALFORMED)),
        ("vague", "THE ANSWER: present tense is used", ("none", MALFORMED)),
        ("vague", "THE ANSWER: present, past and future tenses", ("none", MALFORMED)),
        ("[Absent] It is a cat.", "THE ANSWER: [present]", ("none", DISPUTED)),
        ("denial", "THE ANSWER: [present]", ("none", DISPUTED)),
        ("denial", "THE ANSWER: [NONE]", ("none", UNCLEAR)),
        ("denial", "It is present.", ("absent", MALFORMED)),
    ],
)
def test_the_parser_counts_only_in_its_form_and_never_against_the_reply(monkeypatch, reply, parser_reply, expected):
    meant = {"vague": [0.4, 0.3, 0.3], "denial": [0.9, 0.1, 0]}
    monkeypatch.setattr(reply_meaning, "_probabilities", lambda texts: [meant[text] for _, text in texts])
    assert read(reply, parser_reply) == expected


def test_a_prompts_own_words_are_its_verdicts():
    inverted = replace(PROMPTS["question"], present=("no", "not clean"), absent=("yes", "clean"))
    replies = ["Yes.", "No", "**Clean**", "Not clean.", "Answer: clean", "Present"]
    answers = ["absent", "present", "absent", "present", "absent", "present"]
    assert [read(reply, prompt=inverted)[0] for reply in replies] == answers


@pytest.mark.parametrize("reply", ["1. The image shows a cat.", "-1", "0.95", "It is true that there is no signature."])
def test_own_words_in_another_sense_are_no_verdicts(reply):
    rules = Rules(replace(PROMPTS["question"], present=("1", "true"), absent=("0", "false")), SIGNATURE.name)
    assert (rules.stated(reply), rules.opening(reply)[0]) == (None, None)
    assert [ANSWER_NAMES[rules.stated(one)] for one in ("1", "Answer: 0.", "True.")] == ["present", "absent", "present"]
