"""Rebuilds datasets/sample: free photos that scikit-image and matplotlib ship, and drawn specimens.

Every value on a specimen is made up. Run it with the environment that scripts/test makes.
"""

import csv
from pathlib import Path

from matplotlib import cbook, font_manager
from PIL import Image, ImageDraw, ImageFont, ImageOps
from skimage import data

from privlabel.core.taxonomy.taxonomy_tables import vispr_taxonomy

SAMPLE = Path(__file__).parent.parent / "datasets" / "sample"
SOURCE = "model-labelled, with a few true labels left out on purpose"

LOOKS = "a1_age_approx a2_weight_approx a4_gender a6_hair_color a16_race a17_color"
NAME = "a19_name_full a20_name_first a21_name_last"
TRUE_LABELS = {
    "astronaut": f"{LOOKS} a5_eye_color a9_face_complete a25_nationality a46_occupation",
    "officer": f"{LOOKS} a5_eye_color a9_face_complete a21_name_last a25_nationality a46_occupation",
    "photographer": f"{LOOKS} a3_height_approx a10_face_partial a58_hobbies",
    "cat": "",
    "coffee": "",
    "rocket": "",
    "specimen-card": f"{NAME} a30_credit_card",
    "specimen-receipt": "a37_receipt a49_phone a74_address_current_complete a75_address_current_partial a82_date_time",
    "specimen-email": f"{NAME} a49_phone a82_date_time a90_email a92_email_content",
    "specimen-boarding-pass": f"{NAME} a38_ticket a75_address_current_partial a82_date_time",
}
LEFT_OUT = {
    "astronaut": "a6_hair_color",
    "officer": "a9_face_complete",
    "specimen-card": "a30_credit_card",
    "specimen-email": "a90_email",
}


def photos():
    arrays = {
        "astronaut": data.astronaut(),
        "photographer": data.camera(),
        "cat": data.chelsea(),
        "coffee": data.coffee(),
        "rocket": data.rocket(),
    }
    officer = Image.open(cbook.get_sample_data("grace_hopper.jpg", asfileobj=False))
    return {name: Image.fromarray(array) for name, array in arrays.items()} | {"officer": officer}


def font(family, points):
    return ImageFont.truetype(font_manager.findfont(family), points)


def write(draw, lines, ink, family="DejaVu Sans", left=44):
    """Each line is its top, its font size and its text."""
    for top, points, text in lines:
        draw.text((left, top), text, ink, font(family, points))


def specimen(size, paper, ink, lines, family="DejaVu Sans"):
    """A sheet on a desk."""
    image = Image.new("RGB", size, "#b9a78f")
    draw = ImageDraw.Draw(image)
    draw.rounded_rectangle((16, 16, size[0] - 16, size[1] - 16), 18, paper)
    write(draw, lines, ink, family)
    draw.text((size[0] - 150, size[1] - 50), "SPECIMEN", "#e0503c", font(family, 22))
    return image


def credit_card():
    """On a desk, at a slant."""
    card = Image.new("RGBA", (560, 352))
    shading = ImageOps.colorize(Image.linear_gradient("L").resize(card.size), "#2a5db0", "#0d1f4a")
    corners = Image.new("L", card.size)
    ImageDraw.Draw(corners).rounded_rectangle((0, 0, *card.size), 24, 255)
    card.paste(shading, mask=corners)
    draw = ImageDraw.Draw(card)
    draw.rounded_rectangle((50, 108, 126, 166), 9, "#e2c25e", "#8a7020", 2)
    for line in ((50, 127, 126, 127), (50, 147, 126, 147), (76, 108, 76, 166), (100, 108, 100, 166)):
        draw.line(line, "#8a7020", 2)
    for left, colour in ((420, "#3fb6a8"), (464, "#e8e8f0")):
        draw.ellipse((left, 262, left + 68, 330), colour)
    lines = [(26, 30, "EXAMPLE BANK"), (188, 38, "4111 1111 1111 1111"), (246, 18, "VALID THRU 09/31")]
    write(draw, [*lines, (284, 26, "ALEX SPECIMEN")], "white")
    draw.text((440, 32), "credit", "white", font("DejaVu Sans", 26))
    desk = ImageOps.colorize(Image.fromarray(data.gravel()).resize((16, 512)).resize((760, 560)), "#6b4526", "#c79a66")
    card = card.rotate(5, Image.Resampling.BICUBIC, expand=True)
    desk.paste(card, (85, 80), card)
    return desk


def email():
    """In a mail program's window."""
    window = Image.new("RGB", (640, 440), "white")
    draw = ImageDraw.Draw(window)
    draw.rectangle((0, 0, 640, 46), "#1a63c6")
    draw.rectangle((0, 47, 128, 440), "#e9eef6")
    draw.rounded_rectangle((200, 9, 560, 37), 14, "#dbe8fb")
    draw.line((146, 176, 622, 176), "#d0d5dd", 2)
    write(draw, [(11, 20, "Email")], "white", left=16)
    write(draw, [(14, 15, "Search")], "#55657c", left=216)
    folders = ["Inbox (3)", "Starred", "Sent", "Drafts", "Spam", "Trash"]
    write(draw, [(66 + 38 * n, 17, name) for n, name in enumerate(folders)], "#2b3648", left=16)
    heading = [(62, 25, "Dinner on Friday"), (106, 20, "From: Sam Example <sam@example.org>")]
    body = ["Hi Alex,", "I booked a table for 7 pm on 12 April.", "Call me on 020 7946 0456 if you are late.", "Sam"]
    lines = [*heading, (138, 20, "To: alex@example.com"), *((194 + 38 * n, 21, line) for n, line in enumerate(body))]
    write(draw, lines, "black", left=146)
    for left, name in ((146, "Reply"), (276, "Forward")):
        draw.rounded_rectangle((left, 372, left + 116, 410), 19, "#1a63c6")
        draw.text((left + 58, 391), name, "white", font("DejaVu Sans", 18), "mm")
    draw.text((500, 396), "SPECIMEN", "#e0503c", font("DejaVu Sans", 22))
    return window


def specimens():
    till = [
        "RECEIPT", "Example Corner Shop", "1 Sample Street, Exampleton", "Tel. 020 7946 0123", "14 March 2024  17:42",
        "-" * 27, "Bread                  2.10", "Apples                 3.25", "Tea                    4.15", "-" * 27,
        "TOTAL                  9.50", "Paid in cash. Thank you!",
    ]  # fmt: skip
    boarding = specimen(
        (640, 330), "#eef5fb", "#12304d",
        [(36, 30, "EXAMPLE AIR    BOARDING PASS"), (92, 23, "Passenger: ALEX SPECIMEN"),
         (128, 23, "From: LISBON    To: OSLO"), (164, 23, "Date: 2 May 2024    Boarding: 08:15"),
         (200, 23, "Flight: XX 123    Gate: 7    Seat: 14C")],
    )  # fmt: skip
    for bar in range(60):
        ImageDraw.Draw(boarding).rectangle((46 + 6 * bar, 246, 46 + 6 * bar + bar * bar % 7 % 4, 296), "black")
    return {
        "specimen-card": credit_card(),
        "specimen-receipt": specimen(
            (440, 560), "white", "black", [(40 + 38 * n, 21, line) for n, line in enumerate(till)], "DejaVu Sans Mono"
        ),
        "specimen-email": email(),
        "specimen-boarding-pass": boarding,
    }


def main():
    SAMPLE.mkdir(parents=True, exist_ok=True)
    for name, image in (photos() | specimens()).items():
        image.thumbnail((640, 640))
        image.info.clear()
        image.convert("RGB").save(SAMPLE / f"{name}.jpg", quality=85)
    ids = vispr_taxonomy().ids
    with (SAMPLE / "labels.csv").open("w", newline="") as stream:
        writer = csv.writer(stream, lineterminator="\n")
        writer.writerow(["image", *ids, "source"])
        for name, labels in sorted(TRUE_LABELS.items()):
            present = set(labels.split()) - {LEFT_OUT.get(name)}
            writer.writerow([f"{name}.jpg", *(int(attribute in present) for attribute in ids), SOURCE])


if __name__ == "__main__":
    main()
