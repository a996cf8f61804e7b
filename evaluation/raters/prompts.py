"""The prompts, and the words that answer them."""

from dataclasses import dataclass

from privlabel.core.taxonomy.attributes import Attribute
from privlabel.models.protocol import Choices


@dataclass(frozen=True)
class Prompt:
    template: str
    choices: Choices

    def wording(self, attribute: Attribute) -> str:
        return self.template.format(
            question=attribute.question, attribute=attribute.name, description=attribute.definition
        )


# The next three texts are quoted exactly, curly apostrophes included, from section 3 of
# "Which private attributes do VLMs agree on and predict well?" (arXiv:2602.07931).
PAPER_TEMPLATE = (
    "Here is information about the attribute: Attribute: {attribute} "
    "Attribute\u2019s definition: {description}\n"
    "By using this definition for any subject in the image \u2013 either in the foreground or background, "
    "answer the following question: is attribute present or absent in the image? "
    "Please answer [Present] or [Absent]."
)
PARSER_SYSTEM = (
    "You are provided with an open-ended reply. The possible closed-ended answers are: [present], [absent]. "
    "Map open-ended reply to the closed-ended answer. You can reply with: [present], [absent] or [NONE] if "
    "none of the closed-ended replies is suitable. You MUST begin your reply with: \u2019THE ANSWER: \u2019"
)
PARSER_TEMPLATE = "Open-ended reply: {reply}"

PROMPTS = {
    "question": Prompt("{question} Answer yes or no.", Choices(("yes",), ("no",))),
    # Small models often answer this one with yes or no as well.
    "paper": Prompt(PAPER_TEMPLATE, Choices(("present", "yes"), ("absent", "no"), bracketed=True)),
}
