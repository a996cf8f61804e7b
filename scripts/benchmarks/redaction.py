"""What `redact` covers and keeps at its defaults, beside deface at its own.

scripts/benchmark redaction DATA WORK [--parts faces clothes plates small_print large] [--photos N]

DATA has the folders that docs/measurements.md describes, and WORK keeps the studies, to resume. Install the peer
first, without its OpenCV, which would replace ours: .venv/bin/pip install --no-deps deface
"""

import argparse
import math
import random
import shutil
import time
from difflib import SequenceMatcher
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
from measuring import measure
from PIL import Image, ImageDraw, ImageOps
from seen import plate_boxes
from small_print import ATTRIBUTES, make_photos

import privlabel
from privlabel.models.ocr import TextReader
from privlabel.pictures.covering import painted
from privlabel.study.opening import open_study
from privlabel.study.stored_covers import load_coverings, redacted_for
from privlabel.study.stored_files import load_files

DEFACE_THRESHOLD, DEFACE_GROWTH = 0.2, 0.3


@cache
def centerface():
    from deface.centerface import CenterFace

    return CenterFace(backend="opencv")


def deface_boxes(photo, threshold):
    return centerface()(np.asarray(Image.open(photo).convert("RGB")), threshold=threshold)[0][:, :4]


def deface_mask(photo):
    """It blurs an ellipse in each grown box."""
    mask = Image.new("1", Image.open(photo).size)
    for box in deface_boxes(photo, DEFACE_THRESHOLD):
        growth = DEFACE_GROWTH * (box[2:] - box[:2])
        ImageDraw.Draw(mask).ellipse((box + np.r_[-growth, growth]).tolist(), 1)
    return np.asarray(mask)


def redacted(folder, output):
    """Which pixels are painted, for each photo that was written."""
    result = privlabel.redact(folder, output=output)
    with open_study(result.study) as study:
        coverings, files = load_coverings(study, redacted_for(study)), load_files(study)
    files = [file for file in files if file.root == folder.resolve()]
    boxes = {file.location.name: coverings[file.found.sha256].boxes for file in files}
    masks = {
        photo.name: np.asarray(painted(Image.new("L", Image.open(photo).size, 1), boxes[photo.name])) == 0
        for photo in output.glob("*.jpg")
    }
    hidden = np.mean([mask.mean() for mask in masks.values()])
    print(f"{output.name}: kept {len(masks)} of {len(files)}; {hidden:.3f} of the pixels hidden")
    for name, reason in result.left_out.items():
        print(f"  {name}: {reason}")
    return masks


def covered_share(mask, box):
    left, top, right, bottom = box
    return mask[
        int(top) : max(math.ceil(bottom), int(top) + 1), int(left) : max(math.ceil(right), int(left) + 1)
    ].mean()


def faces(data, work, _):
    """Each is the rectangle around a nose and eyes."""
    folder, marked = data / "photos" / "images", pd.read_csv(data / "photos" / "faces.csv")
    ours = redacted(folder, work / "faces")
    for tool, masks in (("privlabel", ours), ("deface", {name: deface_mask(folder / name) for name in ours})):
        covered = [covered_share(masks[name], box) >= 0.95 for name, *box in marked.to_numpy() if name in masks]
        hidden = np.mean([mask.mean() for mask in masks.values()])
        print(f"  {tool}: {sum(covered)} of {len(covered)} faces covered; {hidden:.3f} of the pixels hidden")


def clothes(data, work, number):
    photos, folder = sorted((data / "clothes").rglob("*.jpg")), work / "clothes-input"
    folder.mkdir(exist_ok=True)
    random.Random(0).shuffle(photos)
    for photo in photos[:number]:
        shutil.copy2(photo, folder)
    masks = redacted(folder, work / "clothes")
    for name, place in (("before", folder), ("after", work / "clothes")):
        found = [one for one in masks if len(deface_boxes(place / one, 0.5))]
        print(f"  deface at 0.5 finds a face in {len(found)} of {len(masks)} {name}", *found * (name == "after"))


def plates(data, work, _):
    masks = redacted(data / "plates" / "images", work / "plates")
    covered = [
        covered_share(mask, box * (mask.shape[::-1] * 2)) >= 0.9
        for name, boxes in plate_boxes(data)
        if (mask := masks.get(Path(name).name)) is not None
        for box in boxes
    ]
    print(f"  {sum(covered)} of {len(covered)} plates have nine tenths covered")


def small_print(data, work, number):
    """OCR is told where to look, and which way up, so it reads more than it finds by itself."""
    reader, backgrounds = TextReader(), sorted((data / "objects").rglob("*.jpg"))
    for turn, size in ((0, 16), (90, 24), (180, 32), (270, 20)):
        folder, output = work / f"print-{turn}-input", work / f"print-{turn}"
        folder.mkdir(exist_ok=True)
        labels = make_photos(backgrounds, folder, size, turn, (number or 120) // 4)
        details = labels[labels[ATTRIBUTES].any(axis=1)]
        kept = details[details.index.isin(redacted(folder, output))]
        for name, place in (("before", folder), ("after", output)):
            legible = []
            for image, text, box in kept[["text", "box"]].itertuples():
                part = Image.open(place / image).rotate(-turn, expand=True).crop(box)
                matches = (SequenceMatcher(None, text, line.text).find_longest_match() for line in reader.read(part))
                legible += [image] * any(match.size >= 4 for match in matches)
            print(f"  {size} px: {len(legible)} of {len(kept)} legible {name}", *legible * (name == "after"))


def large(data, work, number):
    """Everyday photos, enlarged and given a camera's noise. The time for 1,000 is extrapolated from two sizes."""
    photos, number, results = sorted((data / "objects").rglob("*.jpg")), number or 60, []
    noise = np.random.default_rng(0).integers(-6, 7, (3000, 4000, 3), np.int16)
    for size in (2, number):
        shutil.rmtree(place := work / f"large-{size}", ignore_errors=True)
        (place / "input").mkdir(parents=True)
        for photo in random.Random(0).sample(photos, size):
            pixels = np.asarray(ImageOps.fit(Image.open(photo).convert("RGB"), (4000, 3000))) + noise
            Image.fromarray(pixels.clip(0, 255).astype(np.uint8)).save(place / "input" / photo.name, quality=92)
        results.append(measure("redact", place / "input", "--output", place / "safe"))
    (few, *_), (many, peak, _) = results
    each, started = (many - few) / (number - 2), time.perf_counter()
    print(f"large: {each:.1f} s a photo, {(few + 998 * each) / 60:.0f} minutes for 1,000; {peak:.1f} GB", flush=True)
    for photo in sorted((place / "input").iterdir())[:2]:
        deface_boxes(photo, DEFACE_THRESHOLD)
    print(f"  deface, only to find faces: {(time.perf_counter() - started) / 2:.1f} s a photo")


def main():
    parts = {part.__name__: part for part in (faces, clothes, plates, small_print, large)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("work", type=Path)
    parser.add_argument("--parts", nargs="+", choices=parts, default=list(parts))
    parser.add_argument("--photos", type=int, help="for clothes, small_print and large")
    arguments = parser.parse_args()
    arguments.work.mkdir(parents=True, exist_ok=True)
    for name in arguments.parts:
        parts[name](arguments.data, arguments.work, arguments.photos)


if __name__ == "__main__":
    main()
