import numpy as np
import pytest
from PIL import Image

from privlabel.curation.subjects.cropping import square_around_face
from tests.helpers import SAMPLE, picture

SKY = (120, 170, 230)


@pytest.mark.parametrize(("size", "place"), [((200, 600), (0, 400)), ((600, 200), (400, 0))])
def test_an_off_centre_face_stays_even_beside_a_busier_scene(size, place):
    head = Image.open(SAMPLE / "astronaut.jpg").resize((512, 512)).crop((100, 0, 350, 250)).resize((200, 200))
    photo = Image.new("RGB", size, SKY)
    photo.paste(Image.fromarray(np.indices((200, 200)).sum(axis=0).astype(np.uint8) % 4 * 80))
    photo.paste(head, place)
    square, found = square_around_face(photo)
    assert found
    assert square.size == (200, 200)
    assert (np.asarray(square) == SKY).all(axis=-1).mean() < 0.1
    assert np.asarray(square, float).std(axis=-1).mean() > 1  # The stripes are grey.


def test_without_a_face_the_sky_goes():
    photo = Image.new("RGB", (60, 240), SKY)
    photo.paste(picture(0).resize((60, 60)), (0, 180))
    square, found = square_around_face(photo)
    assert not found
    assert (np.asarray(square) == SKY).all(axis=-1).mean() < 0.5
