"""What is kept of a detector's boxes. The detector here sees colours, and no face that is small in its view."""

import numpy as np
import pytest
from PIL import Image
from scipy.special import logit

from privlabel.evaluation.raters.looking import find_things
from privlabel.models.protocol import Proposals

COLOURS = {"person": (0, 0, 255), "human face": (255, 0, 0), "cup": (0, 255, 0)}


class ColourDetector:
    def __init__(self):
        self.sizes = []

    def propose(self, images, phrases, detail=1):
        self.sizes += [image.size for image in images]
        return [self._one(image, phrases) for image in images]

    def _one(self, image, phrases):
        logits, boxes = [np.full(len(phrases), -8.0)], [[0, 0, 0.1, 0.1]]
        for phrase, colour in COLOURS.items():
            rows, columns = np.nonzero((np.asarray(image) == colour).all(axis=2))
            if rows.size and np.ptp(columns) > (0.02 if phrase == "person" else 0.1) * image.width:
                boxes.append(np.divide([columns.min(), rows.min(), columns.max() + 1, rows.max() + 1], image.size * 2))
                logits.append(np.where(np.equal(phrases, phrase), 1.0, -9))
        return Proposals(np.array(logits), np.array(boxes))


def street(left):
    image = Image.new("RGB", (2000, 1000))
    image.paste(COLOURS["person"], (left, 500, left + 100, 900))
    image.paste(COLOURS["human face"], (left + 30, 510, left + 70, 560))
    image.paste(COLOURS["cup"], (left + 10, 580, left + 50, 620))
    return image


@pytest.mark.parametrize("left", [0, 700, 1900])
def test_a_closer_look_finds_a_small_face_in_its_place_and_nothing_else(left):
    detector = ColourDetector()
    [([(score, box)], [(cup_score, _)])] = find_things(detector, [street(left)], [["human face"], ["cup"]])
    assert np.multiply(box, (2000, 1000) * 2) == pytest.approx([left + 30, 510, left + 70, 560], abs=1)
    assert (logit(score), logit(cup_score)) == pytest.approx((1, -8))
    assert len(detector.sizes) == 2


def test_no_closer_look_is_taken_for_other_things_or_at_someone_near():
    detector = ColourDetector()
    find_things(detector, [street(700)], [["cup"]])
    find_things(detector, [street(700).crop((650, 480, 850, 920))], [["human face"]])
    assert len(detector.sizes) == 2


class Fixed:
    def __init__(self, *rows):
        self.rows = np.array(rows, float)

    def propose(self, images, phrases, detail=1):
        return [Proposals(logit(self.rows[:, 4:]), self.rows[:, :4]) for _ in images]


def test_an_object_has_one_box_and_any_phrase_will_do():
    detector = Fixed(
        [0.1, 0.1, 0.5, 0.5, 0.6, 0.001],
        [0.12, 0.1, 0.52, 0.5, 0.5, 0.001],  # The same again.
        [0.2, 0.2, 0.3, 0.3, 0.4, 0.001],  # A part of it.
        [0.6, 0.6, 0.9, 0.9, 0.001, 0.2],
        [0.6, 0.1, 0.9, 0.3, 0.01, 0.01],
    )
    [[found]] = find_things(detector, [Image.new("RGB", (200, 200))], [["cup", "mug"]])
    assert found == [(pytest.approx(0.6), (0.1, 0.1, 0.5, 0.5)), (pytest.approx(0.2), (0.6, 0.6, 0.9, 0.9))]


def test_nan_gives_no_boxes():
    assert find_things(Fixed([0, 0, 1, 1, np.nan]), [Image.new("RGB", (200, 200))], [["cup"]]) == [None]
