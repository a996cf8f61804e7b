import io

import numpy as np
import pytest
from PIL import ExifTags, Image, ImageCms, ImageOps, PngImagePlugin

from privlabel.core.boxes import Box
from privlabel.pictures.covering import covered_copy
from privlabel.pictures.file_bytes import UnreadableImageError
from tests.helpers import picture

LEFT, SECRET = Box(0, 0, 0.5, 1), "12 Example Street"


def saved(image, kind, **options):
    image.save(buffer := io.BytesIO(), kind, **options)
    return buffer.getvalue()


def opened(data):
    return Image.open(io.BytesIO(data))


def colours(image):
    return np.asarray(image.convert("RGB"), int)


@pytest.mark.parametrize(
    ("kind", "mode"),
    [
        *((kind, "RGB") for kind in ("JPEG", "PNG", "WEBP", "TIFF", "BMP", "AVIF", "HEIF")),
        *(("PNG", mode) for mode in ("P", "L", "1", "RGBA", "LA")),
        ("JPEG", "CMYK"),
        ("JPEG", "L"),
        ("TIFF", "CMYK"),
        ("GIF", "P"),
    ],
)
def test_the_box_is_black_and_the_rest_keeps_its_size_format_and_colours(kind, mode):
    data = saved(picture(1, (128, 96)).convert(mode), kind)
    copy = opened(covered_copy(data, [LEFT]))
    assert (copy.format, copy.size) == (kind, (128, 96))
    assert colours(copy)[:, :56].max() <= 8
    assert abs(colours(copy) - colours(opened(data)))[:, 72:].mean() < 3


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "WEBP"])
def test_nothing_of_what_was_beneath_is_in_the_copy(kind):
    one, other = picture(1, (128, 96)), picture(1, (128, 96))
    other.paste("white", (16, 16, 32, 32))
    copies = {covered_copy(saved(image, kind, lossless=True), [LEFT]) for image in (one, other)}
    assert len(copies) == 1


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "WEBP", "TIFF", "HEIF", "AVIF"])
def test_metadata_goes_and_the_colour_profile_stays(kind):
    exif, notes = Image.Exif(), PngImagePlugin.PngInfo()
    exif[ExifTags.Base.ImageDescription] = SECRET
    notes.add_text("Comment", SECRET)
    profile = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    options = {"exif": exif.tobytes(), "comment": SECRET, "xmp": SECRET.encode(), "pnginfo": notes}
    data = saved(picture(1), kind, icc_profile=profile, **options)
    copy = covered_copy(data + SECRET.encode() * (kind == "JPEG"), [])
    assert (SECRET.encode() in data, SECRET.encode() in copy) == (True, False)
    assert opened(copy).info["icc_profile"] == profile


@pytest.mark.parametrize("kind", ["JPEG", "TIFF"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_a_box_is_in_the_upright_picture(kind, orientation):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = orientation
    data = saved(picture(1, (128, 96)), kind, exif=exif.tobytes(), quality=95 if kind == "JPEG" else None)
    expected = colours(ImageOps.exif_transpose(opened(data)))
    expected[:, : expected.shape[1] // 2] = 0
    assert abs(colours(ImageOps.exif_transpose(opened(covered_copy(data, [LEFT])))) - expected).mean() < 2


def test_sixteen_bits_are_kept():
    pixels = np.arange(1000, 1000 + 64 * 48, dtype=np.uint16).reshape(48, 64)
    copy = np.asarray(opened(covered_copy(saved(Image.fromarray(pixels), "PNG"), [LEFT])))
    assert (copy[:, 32:] == pixels[:, 32:]).all()
    assert not copy[:, :32].any()


def test_what_the_models_cannot_see_on_white_is_gone():
    image = picture(1).convert("RGBA")
    image.putalpha(0)
    image.paste("white", (8, 8, 24, 24))
    assert opened(covered_copy(saved(image, "PNG"), [])).getcolors() == [(64 * 48, (255, 255, 255))]


def test_further_pages_are_refused_and_a_phones_previews_dropped():
    frames = {"save_all": True, "append_images": [picture(2)]}
    for kind in ("TIFF", "GIF", "PNG", "WEBP"):
        with pytest.raises(UnreadableImageError, match="2 pages or frames"):
            covered_copy(saved(picture(1), kind, **frames), [])
    copy = covered_copy(saved(picture(1), "MPO", **frames), [])
    assert (opened(copy).format, copy.count(b"\xff\xd8\xff")) == ("JPEG", 1)
