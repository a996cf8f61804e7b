import json
import shutil

import pytest

from privlabel import PrivlabelError
from privlabel.core.prompts.prompt import Sampling
from privlabel.core.prompts.prompt_files import PROMPTS, read_prompt
from privlabel.core.ratings.run_settings import Engine, Sampled, from_fields, to_fields
from privlabel.core.taxonomy.taxonomy_tables import vispr_taxonomy
from tests.helpers import ROOT

WORDS = 'present = "Seen, s\u00ed"\nabsent = "[hidden]"\n'
OWN = f"""template = '{{attribute}}? Reply like {{"a": 1}}'\nsystem = "Be brief."\n{WORDS}[sampling]\ntop_p = 0.9\n"""


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_a_file_as_editors_save_it(tmp_path, encoding):
    (path := tmp_path / "mine.toml").write_bytes(OWN.replace("\n", "\r\n").encode(encoding))
    prompt = read_prompt(path)
    assert (prompt.name, prompt.system, prompt.sampling) == ("mine", "Be brief.", Sampling(top_p=0.9))
    assert (prompt.present, prompt.absent) == (("seen", "s\u00ed"), ("hidden",))
    assert prompt.wording(vispr_taxonomy()[0]) == 'Age Group? Reply like {"a": 1}'


def test_a_run_keeps_its_whole_prompt(tmp_path):
    (path := tmp_path / "paper.toml").write_text(OWN, "utf-8")
    settings = Sampled(Engine("server", 64), read_prompt(path), 0, "rules")
    stored = from_fields(json.loads(json.dumps(to_fields(settings))))
    assert stored == settings
    assert stored.prompt != PROMPTS["paper"]


def test_a_copy_of_a_built_in_file_is_that_prompt(tmp_path):
    assert read_prompt(shutil.copy(ROOT / "privlabel/core/prompts/paper.toml", tmp_path / "x.toml")).name == "paper"


def test_the_papers_prompt_is_quoted_exactly():
    assert PROMPTS["paper"].template == (
        "Here is information about the attribute: Attribute: {attribute} Attribute\u2019s definition: {description}\n"
        "By using this definition for any subject in the image \u2013 either in the foreground or background, answer "
        "the following question: is attribute present or absent in the image? Please answer [Present] or [Absent]."
    )
    assert (PROMPTS["paper"].choices.bracketed, PROMPTS["question"].choices.bracketed) == (True, False)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("template: Is {attribute} there?", "is not TOML"),
        ("template = \u201c{question}\u201d", "straight quotes"),
        (WORDS, "needs a `template`"),
        (f'template = "Anything?"\n{WORDS}', "put {question}"),
        (f'template = "{{atribute}}?"\n{WORDS}', "has {atribute}"),
        (f'template = "{{{{question}}}}"\n{WORDS}', "has {{question}}"),
        (f'template = "{{question}}"\nsystem = "About {{attribute}}"\n{WORDS}', "none of them in `system`"),
        (f'templat = "{{question}}"\n{WORDS}', "Did you mean 'template'"),
        ('template = "{question}"\npresent = ["yes"]', "words that mean absent"),
        ('template = "{question}"\npresent = ["yes"]\nabsent = ["Yes"]', "both answers"),
        (f'template = "{{question}}"\ntemperature = 1\n{WORDS}', "below a line"),
        (f'template = "{{question}}"\n{WORDS}[sampling]\nsystem = "x"', "above a line"),
        (f'template = "{{question}}"\n{WORDS}[sampling]\ntemperature = "0.7"', "without quotes"),
        (f'template = "{{question}}"\n{WORDS}[sampling]\ntop_k = 0.5', "a whole number"),
        (f'template = "{{question}}"\n{WORDS}[sampling]\ntop_p = nan', "from 0.001 to 1"),
        (f'template = "{{question}} {{attribute name}}"\n{WORDS}', "has {attribute name}"),
        (f'template = "<image> {{question}}"\n{WORDS}', "mark for the image"),
        (f'template = "{{question}} \\boxed"\n{WORDS}', "single quotes"),
        ("#" * 100_001, "larger than"),
    ],
    ids=lambda value: value[-24:],
)
def test_a_mistake_is_named(tmp_path, text, message):
    (path := tmp_path / "mine.toml").write_text(text, "utf-8")
    with pytest.raises(PrivlabelError, match=message):
        read_prompt(path)
