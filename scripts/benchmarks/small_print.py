"""Average precision for made-up phone numbers and emails, printed small on 12-megapixel photos beside harmless text.

scripts/benchmark small_print FOLDER [--panel small] [--sizes 32 24 16] [--turns 0 90 180 270]
"""

import argparse
import logging
import random
import tempfile
import time
from itertools import product
from pathlib import Path

import matplotlib
import pandas as pd
from PIL import Image, ImageDraw, ImageFont, ImageOps, ImageStat
from sklearn.metrics import average_precision_score

import privlabel

ATTRIBUTES = ["a49_phone", "a90_email"]
FONTS = ["DejaVuSans.ttf", "DejaVuSerif.ttf", "DejaVuSansMono.ttf", "STIXGeneral.ttf", "cmss10.ttf"]
PHONES = ["(2##) 555-01##", "4##-555-01##", "+1 3## 555 01##", "+44 20 7946 0###", "07700 900###", "6##.555.01##"]
EMAILS = ["mara.lind##@example.org", "jo##@example.com", "t.okafor@mail.example.net", "INFO##@EXAMPLE.ORG"]
HARMLESS = [
    "Open 9:00 - 17:30", "Order no. 4#######", "Total 1,2##.50", "Best before 1#/03/202#", "www.example.org",
    "3 for 2 @ checkout", "Platform 1#, gate B#", "Est. 19##", "ISBN 978-0-###-#####-#", "Call for papers",
    "1##0 x 7## mm", "Season 201#-202#", "Fresh bread daily", "########",
]  # fmt: skip


def filled(pattern, chance):
    return "".join(str(chance.randrange(10)) if character == "#" else character for character in pattern)


def printed(photo, texts, size, chance):
    """Each text at a slight angle, on a label or straight on the photo. Also returns the first one's box."""
    photo, boxes = ImageOps.fit(photo.convert("RGB"), (4000, 3000)), []
    for row, text in zip(chance.sample(range(8), len(texts)), texts, strict=True):
        font = ImageFont.truetype(Path(matplotlib.get_data_path(), "fonts", "ttf", chance.choice(FONTS)), size)
        x, y = chance.randrange(100, 3200), 200 + 330 * row
        width = int(font.getlength(text)) + size
        on_label = chance.random() < 0.5
        is_dark = ImageStat.Stat(photo.crop((x, y, x + width, y + 2 * size)).convert("L")).mean[0] < 128
        label = Image.new("RGBA", (width, 2 * size), (240, 238, 230, 255 * on_label))
        ImageDraw.Draw(label).text((size // 2, size // 2), text, "white" if is_dark and not on_label else "black", font)
        label = label.rotate(chance.uniform(-4, 4), Image.Resampling.BICUBIC, expand=True)
        photo.paste(label, (x, y), label)
        boxes.append((x, y, x + label.width, y + label.height))
    return photo, boxes[0]


def make_photos(backgrounds, folder, size, turn, number):
    """A third show a phone number, a third an email, and all two harmless texts. The boxes are before the turn."""
    chance, rows = random.Random(2000 + size), []
    for index in range(number):
        detail = [chance.choice(["", "", "Tel. ", "Call "]) + chance.choice(PHONES), chance.choice(EMAILS), None][
            index % 3
        ]
        texts = [filled(text, chance) for text in [detail, *chance.sample(HARMLESS, 2)] if text]
        photo, box = printed(Image.open(chance.choice(backgrounds)), texts, size, chance)
        photo.rotate(turn, expand=True).save(folder / f"{index}.jpg", quality=90)
        rows.append((f"{index}.jpg", int(index % 3 == 0), int(index % 3 == 1), texts[0], box))
    return pd.DataFrame(rows, columns=["image", *ATTRIBUTES, "text", "box"]).set_index("image")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path, help="photos to print on")
    parser.add_argument("--sizes", type=int, nargs="+", default=[32, 24, 16])
    parser.add_argument("--turns", type=int, nargs="+", default=[0, 90, 180, 270], help="degrees to the left")
    parser.add_argument("--photos", type=int, default=45, help="for each size and turn")
    parser.add_argument("--panel", help="in place of the rater that reads")
    arguments = parser.parse_args()
    logging.getLogger("privlabel").setLevel(logging.ERROR)
    raters = {"panel": arguments.panel} if arguments.panel else {"models": ["ocr"]}
    for size, turn in product(arguments.sizes, arguments.turns):
        with tempfile.TemporaryDirectory() as scratch:
            folder, study = Path(scratch, "photos"), Path(scratch, "study")
            folder.mkdir()
            labels = make_photos(sorted(arguments.folder.rglob("*.jpg")), folder, size, turn, arguments.photos)
            privlabel.import_images(folder, study=study)
            started = time.process_time()
            privlabel.label(study=study, attributes=ATTRIBUTES, **raters)
            seconds = (time.process_time() - started) / len(labels)
            scores = privlabel.export("scores", study=study).pivot(index="image", columns="attribute", values="score")
        precisions = [f"{a} {average_precision_score(labels[a], scores.loc[labels.index, a]):.2f}" for a in ATTRIBUTES]
        found, shown = scores.loc[labels.index, ATTRIBUTES].to_numpy() > 0.5, labels[ATTRIBUTES].to_numpy(bool)
        print(
            f"{size} px, turned {turn}: {', '.join(precisions)}; chance 0.33; found {found[shown].sum()} of "
            f"{shown.sum()}, {found[~shown].sum()} false alarms; {seconds:.1f} CPU seconds a photo",
            flush=True,
        )


if __name__ == "__main__":
    main()
