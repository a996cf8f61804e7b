"""A study with a redaction, and what a maintainer does to its covers."""

import base64
import io
from itertools import count

import numpy as np
import pandas as pd
from PIL import Image

import privlabel
from privlabel.annotation.holding import open_gate
from privlabel.annotation.review_results import ReviewResults
from privlabel.annotation.screening import screening_of
from privlabel.core.boxes import Box
from privlabel.core.taxonomy.attributes import FACES
from privlabel.study.drawn_boxes import draw_box, remove_box, undo_box_edits
from privlabel.study.gate import Audience
from privlabel.study.opening import open_study
from privlabel.study.stored_files import load_files
from tests.annotation.conftest import ByFile, annotation
from tests.helpers import make_images
from tests.planted_covers import plant_covers

FOUND, MISSED = (0.1, 0.1, 0.4, 0.4), (0.6, 0.6, 0.9, 0.9)


class Covered(ByFile):
    """Every photo has a face, which is flagged and covered."""

    def __init__(self, folder, photos):
        super().__init__(folder / "study", folder)
        self.names, self._actions = [f"{number:02}.png" for number in range(photos)], count(1)
        privlabel.import_images(make_images(folder / "photos", *self.names), study=self.study)
        self.vote(self.names, FACES[0])
        self.redact()

    def vote(self, names, attribute):
        votes = pd.DataFrame({"image": names, "attribute": attribute, "model": attribute, "p_present": 0.9})
        privlabel.import_votes(votes, study=self.study)

    def redact(self, attributes=FACES, boxes=(FOUND,)):
        plant_covers(self.study, dict.fromkeys(self.names, boxes), attributes)

    def sample(self, name="tasks.json", **options):
        """The key of each image's task."""
        keys = self.push(name, **{"selection": "screen", "annotators": 1} | options)
        return dict(zip(self.reviews.loc[keys, "image"], keys, strict=True))

    def answer(self, keys, present=()):
        return self.pull({key: [annotation(2, "present" if one in present else "absent")] for one, key in keys.items()})

    def draw(self, name, box=MISSED):
        return self._edit(name, lambda study, file, action: draw_box(study, file, FACES[0], Box(*box), action))

    def remove(self, name):
        return self._edit(name, lambda study, file, action: remove_box(study, file, Box(*FOUND), action))

    def _edit(self, name, edit):
        with open_study(self.study) as study:
            edit(study, next(file for file in load_files(study) if file.name == name), action := next(self._actions))
        return action

    def undo(self, action):
        with open_study(self.study) as study:
            undo_box_edits(study, action)

    def left_out(self, covered=True):
        """Of a release, with the reasons."""
        with open_study(self.study) as study:
            gate = open_gate(study, Audience.RELEASE, covered=covered)
            holds = {file: gate.hold(file.found.sha256) for file in load_files(study)}
        return {file.name: gate.reasons(hold)[file.found.sha256] for file, hold in holds.items() if hold}

    def screening(self, covered=FACES):
        out = self.left_out(bool(covered))
        with open_study(self.study) as study:
            results = ReviewResults(study)
            return screening_of(results, ~np.isin(results.catalog.names, list(out)), covered)


def black_in(image):
    """Which of the two boxes a file or an embedded image has."""
    source = io.BytesIO(base64.b64decode(image.partition(",")[2])) if isinstance(image, str) else image
    with Image.open(source) as opened:
        grey = np.array(opened.convert("L").resize((100, 100)))
    insides = {box: slice(round(100 * box[0]) + 6, round(100 * box[2]) - 6) for box in (FOUND, MISSED)}
    return [box for box, inside in insides.items() if grey[inside, inside].max() < 20]
