"""Pictures that are easily taken for each other, and copies that are easily missed."""

import io

import numpy as np
from PIL import Image, ImageDraw, ImageEnhance, ImageFilter, ImageFont, ImageOps

PEOPLE = ["John Smith", "Joan Smith", "Mary Jones", "Alfred Poole", "Eva Kim", "Gus Orr"]


def encoded(image, kind="PNG", **options):
    image.save(buffer := io.BytesIO(), kind, **options)
    return buffer.getvalue()


def written_on(image, text, place, points=16, colour="black"):
    image = image.copy()
    ImageDraw.Draw(image).text(place, text, colour, ImageFont.load_default(points))
    return image


def form(name):
    page = Image.new("RGB", (700, 900), "white")
    draw, font = ImageDraw.Draw(page), ImageFont.load_default(16)
    draw.rectangle((40, 40, 660, 130), "navy")
    for row, value in enumerate(["Example Street", name, "Exampleton", "None"]):
        draw.rectangle((250, 200 + 150 * row, 640, 250 + 150 * row), outline="black")
        draw.text((60, 215 + 150 * row), f"Field {row}", "black", font)
        draw.text((260, 215 + 150 * row), value, "black", font)
    return page


def inbox(sender, size=(1280, 720)):
    """A mail program, in which one line of 13 pixels tells whose mail is open."""
    screen = Image.new("RGB", size, (250, 250, 248))
    draw, font = ImageDraw.Draw(screen), ImageFont.load_default(13)
    draw.rectangle((0, 0, size[0], 44), (40, 44, 52))
    draw.rectangle((0, 44, 220, size[1]), (232, 236, 230))
    for row, name in enumerate(["Inbox", "Drafts", "Sent", "Archive 2021", "Junk", "Bin"]):
        draw.text((24, 70 + 30 * row), name, "black", font)
    body = "Thank you for your letter.\nThe parcel left on Monday, and should be with you soon.\nWith kind regards"
    draw.multiline_text((260, 160), body, "black", font, spacing=12)
    return written_on(screen, f"From: {sender}", (260, 100), 13)


def scanned(page, seed):
    random = np.random.default_rng(seed)
    shift = tuple(random.uniform(-10, 10, 2))
    page = page.rotate(random.uniform(-1.5, 1.5), Image.Resampling.BICUBIC, translate=shift, fillcolor="white")
    values = np.asarray(page) * random.uniform(0.88, 0.96) + random.normal(0, 4, (page.height, page.width, 1))
    return Image.fromarray(values.clip(0, 255).astype(np.uint8))


def part(image, *shares):
    return tuple(np.multiply(shares, image.size * 2).astype(int).tolist())


def boxed(image):
    draw = ImageDraw.Draw(image := image.copy())
    for box in (part(image, 0.05, 0.05, 0.7, 0.8), part(image, 0.4, 0.3, 0.9, 0.9)):
        draw.rectangle(box, outline="red", width=3)
        draw.rectangle((*box[:2], box[0] + 70, box[1] + 22), "red")
        draw.text((box[0] + 4, box[1] + 2), "person", "white", ImageFont.load_default(16))
    return image


def patched(image, edit):
    image, box = image.copy(), part(image, 0.2, 0.2, 0.5, 0.5)
    image.paste(edit(image.crop(box)), box)
    return image


SAME_PICTURE = {
    "saved again": lambda image: image,
    "half size": lambda image: image.resize((image.width // 2, image.height // 2)),
    "mirrored": ImageOps.mirror,
    "turned a quarter": lambda image: image.transpose(Image.Transpose.ROTATE_90),
    "grey": lambda image: image.convert("L"),
    "brighter": lambda image: ImageEnhance.Brightness(image).enhance(1.2),
}
SHARED_CONTENT = {
    "cropped a little": lambda image: image.crop(part(image, 0.02, 0.06, 0.95, 0.97)),
    "cropped to a third": lambda image: image.crop(part(image, 0.1, 0.15, 0.7, 0.7)),
    "bordered": lambda image: ImageOps.expand(image, image.width // 12, "white"),
    "tilted": lambda image: image.rotate(8, Image.Resampling.BICUBIC),
    "mirrored and tilted": lambda image: ImageOps.mirror(image).rotate(-25, Image.Resampling.BILINEAR, expand=True),
    "boxed": boxed,
    "captioned": lambda image: written_on(image, "ann@example.org", part(image, 0.3, 0.5, 0, 0)[:2]),
    "partly black": lambda image: patched(image, lambda patch: patch.point(lambda _: 0)),
    "partly blurred": lambda image: patched(image, lambda patch: patch.filter(ImageFilter.GaussianBlur(6))),
}
