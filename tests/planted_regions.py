"""A study whose regions are known, without a real detector."""

import numpy as np
import pandas as pd
from PIL import Image

import privlabel
from privlabel.core.boxes import Box
from privlabel.core.ratings.run_settings import Detected, Engine
from privlabel.evaluation.scoring.phrases import detector_questions
from privlabel.study.catalog import load_catalog
from privlabel.study.opening import open_study
from privlabel.study.runs import find_or_add_run, join_panel
from privlabel.study.stored_regions import save_found
from privlabel.study.stored_taxonomy import load_taxonomy
from privlabel.study.votes import set_questions

FACE, SCENE, NUDITY = "a9_face_complete", "a60_occassion_personal", "a12_semi_nudity"
NAMES = [f"{n}.png" for n in range(8)]
LOWER_LEFT, UPPER_RIGHT = Box(0.1, 0.7, 0.15, 0.8), Box(0.7, 0.1, 0.9, 0.3)
SIZE = (1200, 600)


def add_detector(study, found):
    """`found` has, by image and attribute, each region's score and box."""
    with open_study(study) as opened:
        run = find_or_add_run(opened, "finder", Detected(Engine("transformers", 768)), "finder")
        join_panel(opened, [run])
        catalog, taxonomy = load_catalog(opened), load_taxonomy(opened)
        for (image, attribute), regions in found.items():
            [question] = set_questions(opened, run, detector_questions(taxonomy, [taxonomy.ids.index(attribute)]))
            content = int(catalog.contents[catalog.names.index(image)])
            save_found(opened, run, content, [(question, *region) for region in regions])


def faces(names=NAMES):
    """The detector is sure in the first four images, and only guesses in the others."""
    return {(name, FACE): [(0.9 if name < "4" else 0.001, LOWER_LEFT), (0.0001, UPPER_RIGHT)] for name in names}


def photo(number):
    """Greys, and at LOWER_LEFT red stripes that are too fine for a thumbnail."""
    greys = np.random.default_rng(number).integers(90, 170, size=(6, 12), dtype=np.uint8)
    pixels = np.array(Image.fromarray(greys).resize(SIZE, Image.Resampling.NEAREST).convert("RGB"))
    pixels[420:480, 120:180] = np.tile([[255, 0, 0]] * 2 + [[60, 0, 0]] * 2, (15, 1))
    return Image.fromarray(pixels)


def planted_study(study, folder):
    """All is labelled absent, and two models dispute that in the first four images."""
    folder.mkdir()
    for number, name in enumerate(NAMES):
        photo(number).save(folder / name, compress_level=1)
    privlabel.import_images(folder, study=study)
    privlabel.import_labels(pd.DataFrame({"image": NAMES, FACE: 0, SCENE: 0}), study=study)
    doubt = [0.99, 0.98, 0.97, 0.96] + [0.02] * 4
    for model in "ab":
        privlabel.import_votes(pd.DataFrame({"image": NAMES, FACE: doubt, SCENE: doubt}), study=study, model=model)
    return study


def outline_in(image):
    """The extent of the orange pixels, as shares of the image; None without any."""
    red, green, blue = np.asarray(image, int).transpose(2, 0, 1)
    rows, columns = np.nonzero((red - blue > 70) & (green - blue > 50))
    if not len(rows):
        return None
    return (
        columns.min() / image.width,
        rows.min() / image.height,
        columns.max() / image.width,
        rows.max() / image.height,
    )


def stripes_in(image):
    """How many red stripes can be told apart along the middle row."""
    red, green, _ = np.asarray(image, int)[image.height // 2].T[:3]
    return int((np.diff(((red > 160) & (green < 70)).astype(int)) == 1).sum())
