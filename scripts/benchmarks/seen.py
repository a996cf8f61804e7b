"""Without labels, is what the quick panel calls seen really there? Recall and false alarms at a score of 0.5.

scripts/benchmark seen DATA WORK          measure; WORK keeps the audits, to resume
scripts/benchmark seen DATA WORK --fit    first make evaluation/scoring/levels.csv again

DATA has the folders that docs/measurements.md describes. seen_labels.csv has labels for 540 of their photos, which a
model gave by looking at them.
"""

import argparse
import shutil
import xml.etree.ElementTree as ET
import zlib
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pandas as pd
from fit_levels import any_class, fit_levels
from folders import audit_folder, read_labels
from PIL import Image

import privlabel
from privlabel.annotation.review_results import ReviewResults
from privlabel.annotation.sensitive import to_blur
from privlabel.core.boxes import SIDES, overlap
from privlabel.evaluation.scoring import levels
from privlabel.evaluation.scoring.captions import caption_log_odds
from privlabel.study.opening import open_study

SETS = ("clothes", "objects", "photos", "plates", "privacy", "faces")
FACES, PLATES = ["a9_face_complete", "a10_face_partial"], ["a103_license_plate_complete", "a104_license_plate_partial"]
FOLDS = 5


def audit_together(data, work):
    for name in SETS:
        (work / "images" / name).mkdir(parents=True, exist_ok=True)
        for photo in (data / name).rglob("*.jpg"):
            shutil.copy2(photo, work / "images" / name)
    privlabel.audit(work / "images", study=work / "together", labels=False, panel="quick")


def signs_in(study):
    """The results, with all that is needed of them at hand, and the signs that levels.csv weighs."""
    with open_study(study) as opened, opened.reading():
        results = ReviewResults(opened)
        [reader] = (one for one in results.encodings.values() if one.similarities is not None)
        [detection] = results.detections.values()
        captions = caption_log_odds(reader.similarities, results.taxonomy)
        return results, levels.signs_from(captions, detection)


def own_classes(data, work, name):
    labels = audit_folder(data / name, work / name, "quick")
    results, signs = signs_in(work / name)
    return signs, labels.loc[results.catalog.names, results.taxonomy.ids].to_numpy()


def known_labels(data, images, taxonomy):
    """Images by attributes, NaN where unknown. COCO's people have the last word on a whole face."""
    listed = pd.read_csv(Path(__file__).with_name("seen_labels.csv"), index_col="image", keep_default_na=False)
    present, unsure = (
        listed[column].str.get_dummies(" ").reindex(columns=[one.split("_")[0] for one in taxonomy.ids], fill_value=0)
        for column in ("present", "unsure")
    )
    labels = present.mask(unsure == 1).set_axis(taxonomy.ids, axis=1).reindex(images).astype(float)
    coco = read_labels(data / "photos" / "labels.csv")
    labels.loc["objects/" + coco.index[coco[FACES[0]] == 1], FACES[0]] = 1
    return labels, labels.index.str.startswith("clothes/") & ~labels.index.isin(listed.index)


def show_attributes(results, signs, labels, ordinary, pooled):
    """Each photo is scored by weights that were fitted without it."""
    taxonomy, [detection] = results.taxonomy, results.detections.values()
    folds = np.array([zlib.crc32(name.encode()) % FOLDS for name in labels.index])
    seen = np.zeros(labels.shape, bool)
    for fold in (folds == number for number in range(FOLDS)):
        table = fit_levels(
            taxonomy, signs, labels.mask(np.broadcast_to(fold[:, None], labels.shape)), ordinary & ~fold, pooled
        )
        with patch.object(levels, "_levels", lambda table=table: table.fillna(0)):
            seen[fold] = (levels.by_both(signs["captions"], detection, taxonomy) > 0)[fold]
    print("| Attribute | Photos with it | Recall | Photos without it | False alarms |\n|---|---|---|---|---|")
    for attribute, own, given in zip(taxonomy, seen.T, labels.to_numpy().T, strict=True):
        recall = f"{own[given == 1].mean():.2f}" if (given == 1).any() else ""
        print(
            f"| {attribute.name} | {(given == 1).sum()} | {recall} | {(given == 0).sum()} | {own[given == 0].sum()} |"
        )


def plate_boxes(data):
    for photo in sorted((data / "plates" / "images").iterdir()):
        marks = ET.parse(data / "plates" / "annotations" / f"{photo.stem}.xml").iter("bndbox")
        boxes = [[float(box.findtext(side)) for side in ("xmin", "ymin", "xmax", "ymax")] for box in marks]
        yield f"plates/{photo.name}", np.divide(boxes, Image.open(photo).size * 2)


def show_targets(data, study):
    seen = privlabel.export("scores", study=study).pivot(index="image", columns="attribute", values="score") > 0.5
    regions = privlabel.export("regions", study=study, attributes=PLATES).sort_values("score", ascending=False)
    with open_study(study) as opened, opened.reading():
        results = ReviewResults(opened)
        blurred = pd.Series(to_blur(results), results.catalog.names)
        documents = [one.id for one in results.taxonomy if one.group == "Documents"]
    photos, objects = (
        read_labels(data / name / "labels.csv").rename(index=f"{name}/{{}}".format) for name in ("photos", "objects")
    )
    has_plate, best = seen[PLATES].any(axis=1), regions.drop_duplicates("image").set_index("image")[SIDES]
    on_plate = [
        has_plate[name] and name in best.index and overlap(best.loc[name].to_numpy(), boxes).max() > 0.3
        for name, boxes in plate_boxes(data)
    ]
    without_vehicle = objects.index[~objects[["car", "truck", "bus", "motorcycle"]].any(axis=1)]
    shares = {
        "photos with a whole face, flagged for it": seen.loc[photos.index[photos[FACES[0]] == 1], FACES[0]],
        "photos without a person, flagged for it": seen.loc[photos.index[photos["a4_gender"] == 0], FACES[0]],
        "clothes, flagged for any face": seen.filter(like="clothes/", axis=0)[FACES].any(axis=1),
        "plates, flagged with the best box on a marked plate": pd.Series(on_plate),
        "objects without a vehicle, flagged for a plate": has_plate[without_vehicle],
        "letters, flagged for a document": seen.filter(like="privacy/signatures", axis=0)[documents].any(axis=1),
        "clothes and objects, blurred": blurred.filter(regex="^(clothes|objects)/"),
    }
    for name, flags in shares.items():
        print(f"{flags.mean():.3f}  {flags.sum():4} of {len(flags):4}  {name}")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("work", type=Path)
    parser.add_argument("--fit", action="store_true")
    arguments = parser.parse_args()
    data, work = arguments.data, arguments.work
    audit_together(data, work)
    results, signs = signs_in(work / "together")
    labels, ordinary = known_labels(data, results.catalog.names, results.taxonomy)
    pooled = {"attribute": levels.ANY_CLASS, **levels._levels().loc[levels.ANY_CLASS]}
    if arguments.fit:
        pooled = any_class([own_classes(data, work, name) for name in ("objects", "clothes")])
        fit_levels(results.taxonomy, signs, labels, ordinary, pooled).to_csv(levels.LEVELS_FILE)
        levels._levels.cache_clear()
    show_attributes(results, signs, labels, ordinary, pooled)
    show_targets(data, work / "together")


if __name__ == "__main__":
    main()
