"""What can be told of a new file when only the signature of the old one is left."""

import hashlib

import numpy as np
import pytest
from PIL import Image, ImageDraw

from privlabel.core.ratings.arrays import ImageFile
from privlabel.pictures.relations import is_same_picture
from privlabel.pictures.signature import Signature
from tests.helpers import SAMPLE, picture
from tests.pictures.drawing import SAME_PICTURE, SHARED_CONTENT, encoded, form, inbox, written_on


@pytest.fixture
def same(tmp_path):
    def compare(old, new):
        (path := tmp_path / "new").write_bytes(new)
        kept = Signature.from_bytes(Signature.of(old).to_bytes())
        return is_same_picture(kept, Signature.of(new), ImageFile(path, hashlib.sha256(new).hexdigest()))

    return compare


def test_only_a_change_of_metadata_or_of_a_lossless_format_keeps_the_pixels():
    image, exif = picture(0), Image.Exif()
    exif[0x010F] = "A camera"
    for progressive in (False, True):
        plain = encoded(image, "JPEG", progressive=progressive)
        tagged = encoded(image, "JPEG", progressive=progressive, exif=exif, comment="A note") + b"more"
        assert Signature.of(plain).pixels == Signature.of(tagged).pixels
    assert Signature.of(encoded(image)).pixels == Signature.of(encoded(image, "TIFF")).pixels
    exif[0x0112] = 3
    dotted = image.copy()
    dotted.putpixel((63, 47), (0, 0, 0))
    files = [
        encoded(one, kind, **options)
        for one in (image, dotted)
        for kind in ("PNG", "JPEG")
        for options in ({}, {"exif": exif})
    ]
    assert len({Signature.of(data).pixels for data in files}) == len(files)


@pytest.mark.parametrize("name", ["cat.jpg", "specimen-card.jpg"])
@pytest.mark.slow
def test_an_edit_that_could_change_a_label_makes_another_picture(name, same):
    image = Image.open(SAMPLE / name)
    edits = SAME_PICTURE | SHARED_CONTENT | {"recoloured": lambda one: Image.merge("RGB", one.split()[::-1])}
    kept = [edit for edit, apply in edits.items() if same(encoded(image), encoded(apply(image), "JPEG"))]
    assert kept == ["saved again", "half size", "mirrored", "turned a quarter"]


def test_a_small_bar_makes_another_picture(same):
    card = Image.open(SAMPLE / "specimen-card.jpg")
    barred = card.copy()
    ImageDraw.Draw(barred).rectangle((200, 150, 260, 165), "black")
    assert same(encoded(card), encoded(card.reduce(3), "JPEG"))
    assert not same(encoded(card), encoded(barred))


def large_photo(line):
    return written_on(Image.open(SAMPLE / "rocket.jpg").resize((4000, 3000)), line, (600, 1500), 24, "white")


@pytest.mark.parametrize(
    "page",
    [
        form,
        inbox,
        pytest.param(lambda line: inbox(line, (3840, 2160)), marks=pytest.mark.slow),
        pytest.param(large_photo, marks=pytest.mark.slow),
    ],
)
def test_another_line_of_text_makes_another_picture(page, same):
    old = encoded(page("John Smith, 020 7946 0001"), "TIFF")
    assert same(old, encoded(page("John Smith, 020 7946 0001"), "JPEG"))
    assert not same(old, encoded(page("Mary Jones, 020 7946 0857"), "JPEG"))


def test_every_page_counts(same):
    def document(last, **options):
        return encoded(form("Cover"), "TIFF", save_all=True, append_images=[form("Terms"), form(last)], **options)

    assert same(document("John Smith"), document("John Smith", compression="tiff_lzw"))
    assert not same(document("John Smith"), document("Joan Smith"))
    assert not same(document("John Smith"), encoded(form("Cover")))


@pytest.mark.parametrize(("size", "brightest"), [(48, 256), (600, 256), (256, 64)])
def test_pictures_with_little_structure_stay_apart(size, brightest, same):
    random = np.random.default_rng(0)
    first, second = (Image.fromarray(random.integers(brightest, size=(size, size, 3), dtype=np.uint8)) for _ in "ab")
    assert same(encoded(first), encoded(first, "BMP"))
    assert not same(encoded(first), encoded(second))


@pytest.mark.parametrize("size", [(1, 1), (3, 900), (40_000, 2)])
def test_any_shape_can_be_compared(size, same):
    grey, white = (Image.new("RGB", size, colour) for colour in ("grey", "white"))
    assert same(encoded(grey), encoded(grey, "JPEG"))
    assert not same(encoded(grey), encoded(white))
