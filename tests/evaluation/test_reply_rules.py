import pytest

from privlabel.core.ratings.arrays import ANSWER_NAMES
from privlabel.evaluation.raters.reply_rules import read_reply

REPLIES = {
    "present": [
        "Present",
        "[ present ].",
        "**Present**",
        "Yes.",
        "THE ANSWER: [present]",
        "\u2019THE ANSWER: \u2019 present",
        "The attribute is present in the image.",
        "It is not absent.",
        "Present or absent? Present.",
        "[Present] The man wears no hat, and no child is present.",
        "There is no doubt, so the attribute is present",
        "Yes, a tattoo is present.",
    ],
    "absent": [
        "[Absent].",
        "No.",
        "No, it is absent.",
        "The image shows two nail polish designs, but there is no signature present in the image.",
        "A passport isn\u2019t present.",
        "It is not [Present].",
        "Absent. A dog is present, but no person.",
        "The answer is absent.",
        "Note the absence of any text.",
    ],
    "none": [
        "",
        "THE ANSWER: [NONE]",
        "However, there is no indication of Sexual Orientation present or absent in the image.",
        "[Present] or [Absent]",
        "[Present]. [Absent].",
        "The closed-ended answers are: [present], [absent].",
        "A face is present. The gender is absent.",
        "I cannot tell whether it is present.",
        "It might be present.",
        "A presentation about absenteeism.",
        "No one could say.",
        "I'm sorry, I can't help with that.",
    ],
}


@pytest.mark.parametrize(("reply", "answer"), [(reply, answer) for answer in REPLIES for reply in REPLIES[answer]])
def test_reading(reply, answer):
    assert ANSWER_NAMES[read_reply(reply)] == answer
