from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import privlabel
from privlabel.core.boxes import SIDES, Box, Origin
from privlabel.core.taxonomy.attributes import Taxonomy
from privlabel.core.taxonomy.taxonomy_tables import vispr_taxonomy
from privlabel.evaluation.shown_regions import Region, ShownRegions, blind_guesses
from privlabel.study.opening import open_study
from privlabel.study.stored_taxonomy import save_taxonomy
from tests.helpers import make_ratings
from tests.planted_regions import FACE, LOWER_LEFT, NAMES, SCENE, UPPER_RIGHT, add_detector, faces, planted_study

MIDDLE = Box(0.4, 0.4, 0.6, 0.6)
REGIONS = pd.DataFrame(
    [
        (image, attribute, source, score, *box)
        for image, attribute, source, score, box in [
            (1, 2, "ocr", 0.95, MIDDLE),
            (1, 0, "prediction", 0.9, MIDDLE),
            (0, 0, "detector", 0.82, LOWER_LEFT),
            (0, 0, "detector", 0.4, MIDDLE),
            (1, 0, "detector", 0.05, LOWER_LEFT),
            (0, 1, "detector", 0.01, UPPER_RIGHT),
            (0, 1, "annotation", np.nan, LOWER_LEFT),
            (0, 0, "annotation", np.nan, UPPER_RIGHT),
            (1, 1, "annotation", np.nan, UPPER_RIGHT),
        ]
    ],
    columns=["image", "attribute", "source", "score", *SIDES],
)
RATINGS = make_ratings([[0, 1, 0], [0, 1, 0]], np.zeros((1, 2, 3)))
SEARCHED = np.zeros(RATINGS.labels.shape, bool)
SEARCHED[tuple(REGIONS[REGIONS["source"] == "detector"][["image", "attribute"]].to_numpy().T)] = True
SHOWN = ShownRegions(REGIONS, SEARCHED, 0.1)


def test_a_label_of_present_shows_the_users_own_box_first_and_any_other_the_surest():
    assert [region.box for region in SHOWN.of(0, 0, 1)] == [UPPER_RIGHT, LOWER_LEFT, MIDDLE]
    assert [region.box for region in SHOWN.of(0, 0, 0)] == [LOWER_LEFT, MIDDLE, UPPER_RIGHT]
    assert [region.source for region in SHOWN.of(1, 0, 0)] == ["prediction"]
    assert [(region.attribute, region.box) for region in SHOWN.apart(1, [2, 0, 1])] == [(2, MIDDLE), (1, UPPER_RIGHT)]


@pytest.mark.parametrize("ids", [("skis", "snowboard", "pole"), ("a9_face_complete", "a10_face_partial", "pole")])
def test_a_reason_names_another_thing_that_is_labelled_in_the_same_place(ids):
    renamed = tuple(replace(one, id=name, name=name) for one, name in zip(RATINGS.taxonomy, ids, strict=True))
    sentences = SHOWN.sentences(replace(RATINGS, taxonomy=Taxonomy(renamed)), 0, 0)
    assert sentences.endswith(f' That place is labelled "{ids[1]}".')


def test_a_reason_says_who_finds_what_and_where():
    age, _, height = (attribute.name for attribute in RATINGS.taxonomy)
    assert [SHOWN.sentences(RATINGS, image, attribute) for image in (0, 1) for attribute in range(3)] == [
        ' The detector finds "human face" at the lower left (0.82).',
        ' Your box is at the lower left. The detector finds no "person".',
        "",
        f' An imported prediction has "{age}" in the middle (0.90).',
        " Your box is at the upper right.",
        f' OCR reads "{height}" in the middle (0.95).',
    ]


@pytest.mark.parametrize(
    ("box", "place"), [((0, 0, 1, 0.6), "across most of the picture"), ((1, 1, 1, 1), "at the lower right")]
)
def test_places_at_the_extremes(box, place):
    assert Region(0, Origin.DETECTOR, 1, Box(*box)).place == place


def test_an_annotator_gets_no_box_that_only_positives_have():
    assert blind_guesses(REGIONS) == {(0, 0): LOWER_LEFT, (0, 1): UPPER_RIGHT, (1, 0): MIDDLE}


def test_the_exported_reason_names_the_region(study, tmp_path):
    add_detector(planted_study(study, tmp_path / "photos"), faces(NAMES[:7]))
    why = privlabel.export("suspects", study=study).set_index(["image", "attribute"])["why"]
    assert 'say present. The detector finds "human face" at the lower left (' in why["0.png", FACE]
    assert why["6.png", FACE].endswith('The detector finds no "human face".')
    assert "detector" not in why["7.png", FACE] + why["0.png", SCENE]


def test_boxes_for_other_phrases_are_no_longer_given(study, tmp_path):
    add_detector(planted_study(study, tmp_path / "photos"), faces())
    assert len(privlabel.export("regions", study=study)) == 4
    with open_study(study) as opened:
        save_taxonomy(opened, Taxonomy(tuple(replace(one, phrases=("mask",)) for one in vispr_taxonomy())))
    assert privlabel.export("regions", study=study).empty
