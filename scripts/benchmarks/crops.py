"""How many faces `subjects build` finds, how often it stops, and how alike its crops are.

scripts/benchmark crops DATA --stops stops.png

DATA holds faces/ (aligned synthetic portraits), clothes/images (street photos of one person),
privacy/images/occupations-*, and photos/ (COCO) with labels.csv and faces.csv.
"""

import argparse
import time
from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image

from privlabel.curation.subjects.cropping import FRAME, crop
from privlabel.curation.subjects.frontal_faces import find_faces

SAMPLE = Path(__file__).parents[2] / "datasets" / "sample"
TILE, COLUMNS = 96, 16


def load(path):
    return Image.open(path).convert("RGB")


def sure(faces):
    return [face for face in faces if face.is_sure]


def at(faces, photo, x, y):
    """The face that covers this pixel."""
    unit = min(photo.size)
    return next((one for one in faces if max(abs(one.x - x / unit), abs(one.y - y / unit)) < one.side / 2), None)


def survey(name, paths):
    started = time.process_time()
    found = {path: find_faces(load(path)) for path in paths}
    print(
        f"{name}: {len(found)} photos, {sum(map(bool, found.values()))} with a face, "
        f"{sum(len(sure(faces)) > 1 for faces in found.values())} stop, "
        f"{(time.process_time() - started) / len(found):.2f} s each"
    )
    return found


def recall(found, boxes):
    paths = {path.name: path for path in found}
    boxes["found"] = [
        bool(
            at(found[paths[row.image]], load(paths[row.image]), (row.left + row.right) / 2, (row.top + row.bottom) / 2)
        )
        for row in boxes.itertuples()
    ]
    wide = boxes[boxes["right"] - boxes["left"] >= 12]
    print(f"COCO's faces: {boxes['found'].sum()} of {len(boxes)}; from 12 px: {wide['found'].sum()} of {len(wide)}")


def spread(name, values):
    low, middle, high = np.percentile(values, [5, 50, 95])
    print(
        f"  {name}: median {middle:.2f}, 5% to 95% {low:.2f} to {high:.2f}, CV {np.std(values) / np.mean(values):.0%}"
    )


def pasted(portraits, scenes, found):
    """The portraits are aligned, so one that is pasted into a scene has a known size and place."""
    chance, rows, false, pairs = np.random.default_rng(0), [], 0, 0
    for number in range(4 * len(portraits)):
        photo = load(scenes[number % len(scenes)])
        unit = min(photo.size)
        side = round(unit * chance.uniform(0.15, 0.6))
        left, top = (int(chance.integers(length - side)) for length in photo.size)
        photo.paste(load(portraits[number % len(portraits)]).resize((side, side)), (left, top))
        faces = find_faces(photo)
        face = at(faces, photo, left + side / 2, top + side / 2)
        false += any(one != face for one in sure(faces))
        if face:
            off = np.hypot(face.x - (left + side / 2) / unit, face.y - (top + 0.54 * side) / unit)
            rows.append((side / unit, side / unit / (FRAME * face.side), off / (FRAME * face.side)))
    print(f"Pasted into scenes: {len(rows)} of {4 * len(portraits)} found, {false} with a false second face")
    before, after, off = np.transpose(rows)
    spread("portrait's side in the largest square", before)
    spread("in the crop", after)
    spread("the portraits alone, in the crop", [1 / (FRAME * found[path][0].side) for path in portraits if found[path]])
    print(f"  off centre by {np.median(off):.1%} of the crop, 95% within {np.percentile(off, 95):.1%}")
    for number, path in enumerate(portraits):
        photo = load(scenes[number % len(scenes)]).resize((640, 480))
        photo.paste(load(path).resize((220, 220)), (60, 100))
        photo.paste(load(portraits[number - 1]).resize((110, 110)), (400, 140))
        pairs += len(sure(find_faces(photo))) > 1
    print(f"Two pasted, one at half the size: {pairs} of {len(portraits)} stop")


def draw_stops(found, target):
    stops = {path: sure(faces) for path, faces in found.items() if len(sure(faces)) > 1}
    tiles = [tile for path, faces in stops.items() for tile in (*(crop(load(path), f, [], TILE) for f in faces), None)]
    sheet = Image.new("RGB", (TILE * COLUMNS, TILE * (len(tiles) // COLUMNS + 1)), "white")
    for number, tile in enumerate(tiles):
        if tile:
            sheet.paste(tile, (number % COLUMNS * TILE, number // COLUMNS * TILE))
    sheet.save(target)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--stops", type=Path, help="draw the faces of each photo that stops, to see which are false")
    arguments = parser.parse_args()
    data = arguments.data
    synthetic = survey("Synthetic", sorted(data.glob("faces/*.jpg")))
    coco = survey("COCO", sorted(data.glob("photos/**/*.jpg")))
    recall(coco, pd.read_csv(data / "photos" / "faces.csv"))
    labels = pd.read_csv(data / "photos" / "labels.csv")
    nobody = {Path(name).name for name in labels.loc[labels["a4_gender"] == 0, "image"]}
    scenes = [path for path in coco if path.name in nobody]
    print(f"Without people: {sum(bool(coco[path]) for path in scenes)} of {len(scenes)} with a face")
    pasted(list(synthetic), scenes, synthetic)
    real = coco | survey("Sample", sorted(SAMPLE.glob("*.jpg")))
    real |= survey("At work", sorted(data.glob("privacy/images/occupations-*")))
    real |= survey("Street", sorted(data.glob("clothes/images/*")))
    if arguments.stops:
        draw_stops(real, arguments.stops)
