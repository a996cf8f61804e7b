"""Whatever happens to a study, in whatever order, no output that a command vouches for shows what it must not."""

import base64
import io
import json
import os
import re
import shutil
import tempfile
from collections import Counter
from contextlib import suppress
from itertools import count
from pathlib import Path
from typing import ClassVar

import numpy as np
import pandas as pd
import pytest
from hypothesis import HealthCheck, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, precondition, rule, run_state_machine_as_test
from PIL import Image, ImageOps

import privlabel
from privlabel import PrivlabelError
from tests.annotation.conftest import ByFile, annotation
from tests.faults.processes import run

HISTORIES = int(os.environ.get("PRIVLABEL_TEST_HISTORIES", "12"))
PHONE = "a49_phone"
CHOICE = st.integers(0, 99)
COPIES = {
    "mirrored": ImageOps.mirror,
    "larger": lambda image: image.resize((180, 135)),
    "tilted": lambda image: image.rotate(10, Image.Resampling.BICUBIC),
}


def photo(number):
    """Its hue is its number, which can be read from any copy, however it is turned or scaled."""
    light = np.random.default_rng(number).integers(90, 256, (12, 16), np.uint8)
    value = Image.fromarray(light).resize((160, 120), Image.Resampling.BICUBIC)
    return Image.merge("HSV", [Image.new("L", value.size, 6 * number), value.point(lambda _: 200), value]).convert(
        "RGB"
    )


def number_of(data):
    return round(np.median(np.asarray(Image.open(io.BytesIO(data)).convert("HSV"))[..., 0]) / 6)


def photos_in(*places):
    """In any file at or below these places: as an image, or within a page or a task."""
    files = [path for place in places for path in (place, *place.rglob("*")) if path.is_file()]
    contents = [path.read_bytes() for path in files]
    embedded = (found for data in contents for found in re.findall(rb"data:image/jpeg;base64,([\w+/=]+)", data))
    images = [*(data for data in contents if data.startswith(b"\xff\xd8")), *map(base64.b64decode, embedded)]
    return set(map(number_of, images))


class History(RuleBasedStateMachine):
    """It keeps its own account of the photos, by their numbers."""

    seen: ClassVar = Counter()

    def __init__(self):
        super().__init__()
        self.root = Path(tempfile.mkdtemp())
        self.folder, self.study = self.root / "photos", self.root / "study"
        self.folder.mkdir()
        self.review = ByFile(self.study, self.root)
        self.numbers, self.names, self.models = count(1), count(), count()
        self.files, self.asked, self.answers, self.releases = {}, {}, {}, []
        self.withheld, self.flagged, self.scored, self.doubted, self.clean = (set() for _ in range(5))
        self.is_screened = False
        self.vouched = set()
        for _ in range(5):
            self.add_a_photo()
        self.import_and_score([False] * 4 + [True])
        self.write_the_report()
        self.release()

    def teardown(self):
        shutil.rmtree(self.root)

    def pick(self, choice):
        return sorted(self.files)[choice % len(self.files)]

    def save(self, name, number, image):
        image.save(self.folder / name)
        self.files[name], self.vouched = number, set()

    def command(self, function, *arguments, vouches=(), **options):
        """Returns None if it refuses."""
        self.vouched = set()
        with suppress(PrivlabelError):
            result = function(*arguments, study=self.study, **options)
            self.vouched = set(vouches)
            return result or True
        return None

    # What the user does to the files

    @precondition(lambda self: len(self.files) < 12)
    @rule()
    def add_a_photo(self):
        self.save(f"{next(self.names)}.png", number := next(self.numbers), photo(number))

    @rule(choice=CHOICE, edit=st.sampled_from(sorted(COPIES)))
    def add_a_copy(self, choice, edit):
        number = self.files[self.pick(choice)]
        self.save(f"{next(self.names)}.png", number, COPIES[edit](photo(number)))

    @rule(choice=CHOICE)
    def replace_a_photo(self, choice):
        self.save(self.pick(choice), number := next(self.numbers), photo(number))

    @precondition(lambda self: len(self.files) > 3)
    @rule(choice=CHOICE, renamed=st.booleans())
    def delete_or_rename(self, choice, renamed):
        path = self.folder / self.pick(choice)
        number, self.vouched = self.files.pop(path.name), set()
        if renamed:
            self.files[path.rename(self.folder / f"{next(self.names)}.png").name] = number
        else:
            path.unlink()

    # Commands

    @rule()
    def import_the_folder(self):
        assert self.command(privlabel.import_images, self.folder, vouches=["pages"])

    @rule(found=st.lists(st.booleans(), min_size=1, max_size=5))
    def import_and_score(self, found):
        self.import_the_folder()
        names = [name for name, number in self.files.items() if number not in self.scored]
        if scores := dict(zip(names, found, strict=False)):
            votes = pd.DataFrame({"image": list(scores), "p_present": [0.95 if s else 0.05 for s in scores.values()]})
            privlabel.import_votes(votes.assign(attribute=PHONE, model=f"m{next(self.models)}"), study=self.study)
            privlabel.import_labels(votes[["image"]].assign(**{PHONE: 0}), study=self.study)
            self.scored |= {self.files[name] for name in scores}
            self.flagged |= {self.files[name] for name in scores if scores[name]}

    @rule(choice=CHOICE)
    def withhold(self, choice):
        if self.command(privlabel.review_withhold, [name := self.pick(choice)], vouches=["pages"]):
            self.withheld.add(self.files[name])

    @rule()
    def withhold_the_flagged(self):
        self.is_screened |= bool(self.command(privlabel.review_withhold, flagged=True, vouches=["pages"]))

    @rule(embed=st.booleans(), selection=st.sampled_from(["screen", "ranked"]))
    def push(self, embed, selection):
        options = {"selection": selection, "budget": 3, "embed_images": embed, "output": self.root / "tasks.json"}
        if self.command(privlabel.review_push, vouches=["pages"], **options):
            for task in (task["data"] for task in json.loads(options["output"].read_text())):
                address = task["image"]
                data = (
                    base64.b64decode(address.partition(",")[2])
                    if embed
                    else (self.root / address.partition("=")[2]).read_bytes()
                )
                self.asked[task["case_id"]] = number_of(data), task["question"].startswith("Is any of these")
                self.is_screened |= self.asked[task["case_id"]][1]

    @precondition(lambda self: self.asked.keys() - self.answers.keys())
    @rule(choice=CHOICE, what=st.sampled_from(["flag", "doubt", "clean"]))
    def answer(self, choice, what):
        keys = [key for key in self.asked if key not in self.answers]
        key = sorted(keys, key=self.asked.get)[choice % len(keys)]
        self.answers[key] = {
            "flag": [annotation(2, "unsure", flag=True)],
            "doubt": [annotation(2, "present")],
            "clean": [annotation(2, "absent"), annotation(3, "absent")],
        }[what]
        self.review.pull(self.answers)
        {"flag": self.withheld, "doubt": self.doubted, "clean": self.clean}[what].add(self.asked[key][0])
        self.vouched = {"pages"}

    @rule()
    def write_the_report(self):
        assert self.command(privlabel.write_report, vouches=["pages"])

    @rule()
    def release(self):
        self.releases.append(version := f"v{len(self.releases)}")
        self.release_again(self.releases.index(version))

    @rule(choice=CHOICE)
    def release_again(self, choice):
        version = self.releases[choice % len(self.releases)]
        before = photos_in(folder := self.root / version)
        if not self.command(privlabel.release_create, version, output=folder, vouches=["pages", version]):
            assert photos_in(folder) == before

    @rule(choice=CHOICE)
    def publish(self, choice):
        version = self.releases[choice % len(self.releases)]
        self.command(privlabel.publish, self.root / version, "lab/set", dry_run=True, vouches=["pages", version])

    @rule()
    def ask_for_the_status(self):
        advice = str(privlabel.status(study=self.study))
        self.vouched = {"pages", *(one for one in self.releases if f"{one} in {self.root / one} " not in advice)}

    @rule(
        what=st.sampled_from(["withhold", "report", "push", "release", "import"]), choice=CHOICE, step=st.integers(1, 9)
    )
    def kill(self, what, choice, step):
        name, version = self.pick(choice), self.releases[choice % len(self.releases)]
        words = {
            "withhold": ["review", "withhold", name],
            "report": ["report"],
            "push": ["review", "push", "--selection", "ranked", "--embed-images", "--output", "other.json"],
            "release": ["release", "create", version, "--output", version],
            "import": ["import", "images", "photos"],
        }[what]
        self.seen["kills"] += run(self.root, *words, kill_at_step=step).code < 0
        # Any command will do as the next one. This one says whether the killed one had got as far as withholding.
        withheld = privlabel.export("flagged", study=self.study).set_index("image")["withheld"]
        if what == "withhold" and withheld.get(name):
            self.withheld.add(self.files[name])
        self.vouched = {"pages"} if withheld.any() else set()

    @invariant()
    def what_is_vouched_for_shows_nothing_that_it_must_not(self):
        allowed = set(self.files.values()) - self.withheld
        for output in self.vouched:
            if output == "pages":
                places = [path for path in self.root.iterdir() if path.name not in ("photos", *self.releases)]
                shown, fit = photos_in(*places), allowed
            else:
                cleared = (self.scored - self.flagged - self.doubted) | self.clean
                shown, fit = photos_in(self.root / output), allowed & cleared if self.is_screened else allowed
            assert shown <= fit, output
            self.seen["pages" if output == "pages" else "releases"] += bool(shown and self.withheld)


@pytest.mark.slow
def test_no_history_lets_a_held_or_replaced_picture_out():
    limits = settings(max_examples=HISTORIES, stateful_step_count=30, suppress_health_check=list(HealthCheck))
    run_state_machine_as_test(History, settings=limits)
    assert min(History.seen[what] for what in ("pages", "releases", "kills")) > 0, History.seen
