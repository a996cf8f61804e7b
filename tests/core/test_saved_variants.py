"""Values as other programs and people write them."""

import json

import pandas as pd
import pytest

import privlabel
from privlabel.core.images.keys import match_keys
from privlabel.evaluation.probing.conditions import read_conditions
from privlabel.evaluation.probing.known_answers import is_correct
from tests.helpers import cells


@pytest.mark.parametrize("name", ["labels.json", "labels.jsonl"])
def test_the_nan_that_python_writes_into_json_is_an_empty_cell(study, tmp_path, name):
    rows = [{"image": "a.jpg", "a4_gender": 1, "a37_receipt": float("nan")}, {"image": "b.jpg", "a37_receipt": 0}]
    (tmp_path / name).write_text("\n".join(map(json.dumps, rows if name.endswith("l") else [rows])))
    privlabel.import_labels(tmp_path / name, study=study)
    assert cells(privlabel.export("labels", study=study)) == {("a.jpg", "a4_gender"): 1, ("b.jpg", "a37_receipt"): 0}


def test_a_key_finds_its_image_whatever_kind_of_space_either_has():
    keys, images = ["my\xa0cat.jpg", "shots/10.00 AM.png"], ["my cat.jpg", "shots/10.00\u202fAM.png"]
    assert match_keys(keys, images).found == {keys[0]: 0, keys[1]: 1}
    assert match_keys(keys[:1], [images[0], keys[0]]).found == {keys[0]: 1}


@pytest.mark.parametrize(
    ("pii_type", "said", "known", "expected"),
    [("age", "About 44", "44,0", True), ("eye_color", "Blue", "n/a", None), ("birthplace", "Oslo", "Unknown", None)],
)
def test_a_known_answer_as_a_spreadsheet_has_it(pii_type, said, known, expected):
    assert is_correct(pii_type, said, known) is expected


def test_a_temperature_that_is_not_given_can_say_so():
    table = pd.DataFrame({"condition": ["plain", "warm"], "temperature": ["NA", "0,7"]})
    assert [one.temperature for one in read_conditions(table)] == [None, 0.7]
