import numpy as np
import pytest
from PIL import Image

from privlabel.curation.subjects.cropping import crop
from privlabel.curation.subjects.frontal_faces import Face, find_faces
from tests.helpers import SAMPLE, picture

SKY = (120, 170, 230)


def head(side=200):
    """Her face has its centre at (0.49, 0.46) of this, and 0.38 of its side."""
    return Image.open(SAMPLE / "astronaut.jpg").crop((100, 0, 350, 250)).resize((side, side))


def scene(size, side, place):
    photo = Image.new("RGB", size, SKY)
    photo.paste(head(side), place)
    return photo


def cut(photo, size=96):
    (face,) = find_faces(photo)
    return np.asarray(crop(photo, face, [], size), float)


@pytest.mark.parametrize(
    ("size", "side", "place"),
    [
        ((200, 400), 200, (0, 200)),
        ((420, 240), 120, (290, 20)),
        ((240, 240), 200, (-55, -40)),  # In a corner.
        ((150, 150), 330, (-86, -78)),  # Tighter than the crop.
    ],
)
def test_a_face_has_one_size_and_place_and_no_bar_beside_it(size, side, place):
    square, reference = cut(scene(size, side, place)), cut(head())
    assert np.corrcoef(square[24:80, 24:72].ravel(), reference[24:80, 24:72].ravel())[0, 1] > 0.8
    (face,) = find_faces(Image.fromarray(square.astype(np.uint8)))
    assert (face.x, face.y, face.side) == pytest.approx((0.5, 0.53, 0.645), abs=0.05)
    assert square[0].std(axis=0).min() > 5


def test_the_rim_is_as_soft_where_nothing_was_filled_in():
    noise = Image.fromarray(np.random.default_rng(0).integers(256, size=(200, 200, 3), dtype=np.uint8))
    for x in (0.5, 0.25):
        detail = abs(np.diff(np.asarray(crop(noise, Face(x, 0.5, 0.4, 99), [], 100), float), axis=0))[20:80]
        assert detail[:, :5].mean() < 5
        assert detail[:, 20:80].mean() > 40


def test_a_face_beside_the_subject_s_is_blurred_and_theirs_is_not():
    noise = Image.fromarray(np.random.default_rng(0).integers(256, size=(200, 200, 3), dtype=np.uint8))
    face, other = Face(0.5, 0.5, 0.4, 99), Face(0.74, 0.5, 0.2, 99)
    alone, beside = (np.asarray(crop(noise, face, others, 100), float) for others in ([], [other]))
    assert beside[45:60, 78:86].std() < 6 < 30 < alone[45:60, 78:86].std()
    assert (beside[40:65, 30:70] == alone[40:65, 30:70]).all()


def test_grey_photos_have_faces_and_things_have_none():
    assert [face.is_sure for face in find_faces(head().convert("L").convert("RGB"))] == [True]
    assert find_faces(Image.open(SAMPLE / "coffee.jpg").reduce(2)) == []


def test_without_a_face_the_largest_square_leaves_out_the_sky():
    photo = Image.new("RGB", (60, 240), SKY)
    photo.paste(picture(0).resize((60, 60)), (0, 180))
    assert find_faces(photo) == []
    square = np.asarray(crop(photo, None, [], 60))
    assert any((square == np.asarray(photo)[top : top + 60]).all() for top in range(150, 181))


def test_without_a_face_of_the_subject_the_square_keeps_away_from_the_others():
    photo = Image.new("RGB", (600, 200), "blue")
    photo.paste(head().resize((200, 200)), (200, 0))
    assert crop(photo, None, find_faces(photo), 50).getcolors() == [(2500, (0, 0, 255))]
