import pandas as pd
import pytest

import privlabel
from privlabel.core.taxonomy.files import read_taxonomy, vispr_taxonomy


def test_the_built_in_taxonomy():
    taxonomy = vispr_taxonomy()
    assert len({attribute.question for attribute in taxonomy}) == 67
    assert all(a.question.startswith(("Is ", "Does ")) and a.definition != a.question for a in taxonomy)
    assert {name: len(members) for name, members in taxonomy.related_sets().items()} == {
        "human": 12,
        "face": 3,
        "relationship": 6,
    }


@pytest.mark.parametrize("suffix", ["csv", "xlsx", "json", "parquet"])
@pytest.mark.parametrize("wordings", [False, True])
def test_a_template_reads_back(tmp_path, suffix, wordings):
    privlabel.taxonomy(output=tmp_path / f"t.{suffix}", wordings=wordings)
    assert read_taxonomy(tmp_path / f"t.{suffix}") == vispr_taxonomy()
    with pytest.raises(privlabel.PrivlabelError, match="may hold your edits"):
        privlabel.taxonomy(output=tmp_path / f"t.{suffix}")


def test_wordings_change_only_what_they_give():
    reworded = read_taxonomy(pd.DataFrame({"id": ["Gender"], "question": ["Anyone?"]}))
    [(old, new)] = [pair for pair in zip(vispr_taxonomy(), reworded, strict=True) if pair[0] != pair[1]]
    assert (new.id, new.question, new.definition) == ("a4_gender", "Anyone?", old.definition)


def test_an_own_taxonomy_needs_only_ids_and_questions():
    [attribute] = read_taxonomy(pd.DataFrame({"id": ["key"], "question": ["Is a key shown?"]}))
    assert (attribute.id, attribute.name) == ("key", "key")


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"id": ["a4_gender", "a59_sprts"], "question": ["A?", "B?"]}, "Did you mean 'a59_sports'"),
        ({"id": ["key", "KEY"], "question": ["A?", "B?"]}, "also in row 1"),
        ({"id": ["a4_gender"], "qustion": ["A?"]}, "rewords nothing"),
        ({"question": ["A?"]}, "no column 'id'"),
    ],
)
def test_faults_are_named(columns, message):
    with pytest.raises(privlabel.PrivlabelError, match=message):
        read_taxonomy(pd.DataFrame(columns))
