"""Seconds per photo of each model of the quick panel, with reading and storing, but without loading the model.

scripts/benchmark detector_time FOLDER [--enlarge MEGAPIXELS]
"""

import argparse
import logging
import random
import tempfile
import time
from pathlib import Path
from unittest.mock import patch

from PIL import Image

import privlabel
from privlabel.evaluation.raters.detector_rater import DetectorRater
from privlabel.evaluation.raters.encoder_rater import EncoderRater


def timed(kind, paces):
    rate = kind.rate

    def timing(self, batches):
        steps, seconds, images = rate(self, batches), 0, 0
        yield next(steps)  # That batch has loaded the model.
        started = time.perf_counter()
        for step in steps:  # The encoders take turns.
            seconds, images = seconds + time.perf_counter() - started, images + len(step)
            paces[self.run.name] = seconds / images
            yield step
            started = time.perf_counter()

    return patch.object(kind, "rate", timing)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--images", type=int, default=56)
    parser.add_argument("--enlarge", type=float)
    arguments = parser.parse_args()
    logging.getLogger("privlabel").setLevel(logging.ERROR)
    photos, encoders, detectors = sorted(arguments.folder.rglob("*.jpg")), {}, {}
    with tempfile.TemporaryDirectory() as scratch, timed(EncoderRater, encoders), timed(DetectorRater, detectors):
        (folder := Path(scratch, "photos")).mkdir()
        for number, path in enumerate(random.Random(0).sample(photos, arguments.images)):
            photo = Image.open(path).convert("RGB")
            scale = (1e6 * arguments.enlarge / photo.width / photo.height) ** 0.5 if arguments.enlarge else 1
            photo.resize([round(side * scale) for side in photo.size]).save(folder / f"{number}.jpg", quality=92)
        privlabel.import_images(folder, study=Path(scratch, "study"))
        privlabel.label(study=Path(scratch, "study"), panel="quick")
    for name, seconds in (encoders | detectors).items():
        print(f"{seconds:.3f}  {name}")
    print(f"The detector takes {sum(detectors.values()) / sum(encoders.values()):.1f} times as long as the encoders.")


if __name__ == "__main__":
    main()
