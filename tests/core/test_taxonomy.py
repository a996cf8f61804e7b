from dataclasses import asdict, replace

import pandas as pd
import pytest

import privlabel
from privlabel.core.taxonomy.attributes import Attribute
from privlabel.core.taxonomy.taxonomy_tables import read_taxonomy, vispr_taxonomy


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


YES = ["yes", "TRUE", "1", "1.0", "x", "high", "ja", "oui", "sí", "✓"]
NO = ["", "no", "No.", "FALSE", "0", "0.0", "nein", "non", "none", "N/A", "-", "not sensitive"]


@pytest.mark.parametrize("value", [*YES, *NO, "nsfw", "nudity", "documents"])
def test_no_value_lowers_the_sensitivity_that_a_name_gives(value):
    own = read_taxonomy(pd.DataFrame({"id": ["a", "b"], "name": ["Nudity", "Passport"], "sensitive": value}))
    assert [attribute.sensitivity for attribute in own] == ["nudity", "documents"]
    assert (0 in own.sensitive("nudity"), 1 in own.sensitive("documents")) == (True, True)
    built_in = [attribute for attribute in vispr_taxonomy() if attribute.sensitive]
    reworded = read_taxonomy(pd.DataFrame({"id": [a.id for a in built_in], "question": "Seen?", "sensitive": value}))
    assert [a.sensitivity for a in reworded if a.sensitivity] == [a.sensitive for a in built_in]
    for attribute in built_in:
        for stored in (replace(attribute, id="mine"), replace(attribute, name="Mine")):
            assert Attribute.from_fields(asdict(stored) | {"sensitive": value}).sensitivity == attribute.sensitive


def test_what_the_sensitive_column_adds():
    values = [*NO, *YES, "NSFW", "Sexual content", "Document", "medical|nude"]
    taxonomy = read_taxonomy(pd.DataFrame({"id": [f"c{n}" for n in range(len(values))], "sensitive": values}))
    kinds = {kind: [values[n] for n in taxonomy.sensitive(kind)] for kind in (None, "nudity", "documents", "medical")}
    assert kinds == {
        None: values[len(NO) :],
        "nudity": ["NSFW", "Sexual content", "medical|nude"],
        "documents": ["Document"],
        "medical": ["medical|nude"],
    }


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
