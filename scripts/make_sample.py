"""Rebuilds datasets/sample: free photos that scikit-image and matplotlib ship, and drawn specimens.

Every value on a specimen is made up. Run it with the environment that scripts/test makes.
"""

import csv
from pathlib import Path

from matplotlib import cbook, font_manager
from PIL import Image, ImageDraw, ImageFont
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


def specimen(size, paper, ink, lines, family="DejaVu Sans"):
    """A sheet on a desk. Each line is its top, its font size and its text."""
    image = Image.new("RGB", size, "#b9a78f")
    draw = ImageDraw.Draw(image)
    draw.rounded_rectangle((16, 16, size[0] - 16, size[1] - 16), 18, paper)
    font = font_manager.findfont(family)
    for top, points, text in lines:
        draw.text((44, top), text, ink, ImageFont.truetype(font, points))
    draw.text((size[0] - 150, size[1] - 50), "SPECIMEN", "#e0503c", ImageFont.truetype(font, 22))
    return image


def specimens():
    card = specimen(
        (560, 360), "#1d3f73", "white",
        [(40, 28, "EXAMPLE BANK    Credit Card"), (180, 38, "4111 1111 1111 1111"), (238, 18, "VALID THRU 09/31"),
         (274, 26, "ALEX SPECIMEN")],
    )  # fmt: skip
    ImageDraw.Draw(card).rounded_rectangle((46, 104, 116, 158), 8, "#d9b54a", "#8a7020", 2)
    till = [
        "RECEIPT", "Example Corner Shop", "1 Sample Street, Exampleton", "Tel. 020 7946 0123", "14 March 2024  17:42",
        "-" * 27, "Bread                  2.10", "Apples                 3.25", "Tea                    4.15", "-" * 27,
        "TOTAL                  9.50", "Paid in cash. Thank you!",
    ]  # fmt: skip
    message = [
        "Inbox", "From: Sam Example <sam@example.org>", "To: alex@example.com", "Subject: Dinner on Friday", "",
        "Hi Alex,", "I booked a table for 7 pm on 12 April.", "Call me on 020 7946 0456 if you are late.", "Sam",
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
        "specimen-card": card,
        "specimen-receipt": specimen(
            (440, 560), "white", "black", [(40 + 38 * n, 21, line) for n, line in enumerate(till)], "DejaVu Sans Mono"
        ),
        "specimen-email": specimen(
            (600, 460), "white", "black", [(40 + 40 * n, 23, line) for n, line in enumerate(message)]
        ),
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
