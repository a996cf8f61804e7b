"""Whatever is said about the labels, in whatever order, the study agrees with a plain replay of it all."""

import os
import random
from collections import Counter
from contextlib import ExitStack
from itertools import count

import pandas as pd
import pytest

import privlabel
from tests.helpers import cells, make_images
from tests.viewer.test_browse import Client

HISTORIES = int(os.environ.get("PRIVLABEL_TEST_HISTORIES", "8"))
IMAGES = [f"{n}.png" for n in range(8)]
BLURRY, CLASS, NONE = "blurry", "class", "none of these"
SPELLINGS = {"ann": ["Ann Lee", "ann lee", "ANN_LEE"], "bo": ["Bo", "bo"], "cy": ["cy@lab.org", "Cy@Lab.org"]}


class Model:
    """Shares no code with the product. A statement is (image, CLASS, a class or NONE) or (image, attribute, 0/1)."""

    def __init__(self):
        self.clock = count()
        self.files = {"labels": {}, "corrections": {}}
        """By kind and name: {(image, topic, person): (time, value)}."""
        self.verdicts, self.edits = {}, []

    def read(self, kind, name, rows):
        """An unchanged file says everything again. An edited one says something new only where it differs."""
        old, now = self.files[kind].get(name, {}), next(self.clock)
        if {key: value for key, (_, value) in old.items()} == rows:
            old = {}
        self.files[kind][name] = {
            key: old[key] if key in old and old[key][1] == value else (now, value) for key, value in rows.items()
        }

    def statements(self, kind):
        timed = sorted((entry, key) for file in self.files[kind].values() for key, entry in file.items() if entry)
        latest, votes = {key: value for (_, value), key in timed}, {}
        for (image, topic, _), value in latest.items():
            votes.setdefault((image, topic), Counter())[value] += 1
        for (image, topic), tally in votes.items():
            (value, most), *rest = tally.most_common()
            if not rest or rest[0][1] < most:
                yield image, topic, value

    def replay(self, statements):
        """Each image's labels. "*" stands for every class that is not named."""
        labels = {image: {} for image in IMAGES}
        for image, topic, value in statements:
            if topic == CLASS:
                kept = {name: label for name, label in labels[image].items() if name == BLURRY}
                labels[image] = kept | {"*": 0} | ({} if value == NONE else {value: 1})
            else:
                labels[image][topic] = value
        return labels

    def originals(self):
        return self.replay(self.statements("labels"))

    def current(self):
        later = [*self.verdicts.values(), *(statement for _, statement in self.edits)]
        # A corrected class that someone has denied says nothing more about the others.
        standing = [one for one in self.statements("corrections") if (one[0], one[2], 0) not in later]
        return self.replay([*self.statements("labels"), *standing, *later])


def value_of(labels, attribute):
    return labels.get(attribute, None if attribute == BLURRY else labels.get("*"))


def class_of(labels):
    return next((name for name, label in labels.items() if label and name != BLURRY), NONE)


class History:
    def __init__(self, seed, root, stack):
        self.random, self.root, self.stack, self.model = random.Random(seed), root, stack, Model()
        self.has_annotators = seed % 2
        self.data, self.study, self.numbers = root / "data", root / "study", count()
        self.classes, self.tables, self.exported, self.viewer = ["cat", "dog"], {}, [], None
        privlabel.import_images(make_images(self.data / "photos", *IMAGES), study=self.study)
        for name, topic in (("a", CLASS), ("blur", BLURRY)):
            values = self.classes if topic == CLASS else [0, 1]
            self.save(
                name, {(image, topic, self.person(topic, "ann")): values[n % 2] for n, image in enumerate(IMAGES)}
            )
        cases = pd.MultiIndex.from_product([IMAGES, ["cat", "dog", BLURRY]], names=["image", "attribute"])
        privlabel.import_votes(cases.to_frame(index=False).assign(model="m", p_present=0.6), study=self.study)
        privlabel.review_push(study=self.study, output=root / "tasks.json", selection="ranked", budget=24, controls=0)
        drawn = privlabel.export("reviews", study=self.study)[["image", "attribute"]].to_numpy().tolist()
        self.cases = sorted({(image, name == BLURRY): (image, name) for image, name in sorted(drawn)}.values())

    def person(self, topic, name=None):
        return (name or self.random.choice(sorted(SPELLINGS))) if self.has_annotators and topic == CLASS else ""

    def save(self, name, rows):
        self.tables[name] = rows
        records = [
            {"image": image, "label" if topic == CLASS else topic: value}
            | ({"annotator": self.random.choice(SPELLINGS[person])} if person else {})
            for (image, topic, person), value in rows.items()
        ]
        pd.DataFrame(records).to_csv(path := self.data / f"{name}.csv", index=False)
        privlabel.import_labels(path, study=self.study)
        self.model.read("labels", name, rows)

    def some_value(self, topic):
        return self.random.choice(self.classes if topic == CLASS else [0, 1])

    def in_force(self):
        """A class that nobody gives any more has left the set."""
        return sorted({value for rows in self.tables.values() for value in rows.values()} & set(self.classes))

    def a_change(self, *seen):
        """An image, a topic and a value that is in none of these labels."""
        while True:
            image, topic = self.random.choice(IMAGES), self.random.choice([CLASS, CLASS, BLURRY])
            value = self.random.choice([*self.in_force(), NONE] if topic == CLASS else [0, 1])
            had = [class_of(one[image]) if topic == CLASS else one[image].get(BLURRY) for one in seen]
            if value not in had:
                return image, topic, value

    # Label files

    def edit_a_file(self, new_class=None):
        names = [name for name, rows in self.tables.items() if not new_class or next(iter(rows))[1] == CLASS]
        rows = dict(self.tables[name := self.random.choice(names)])
        # The first two rows of the first file keep its two classes together.
        free = [key for key in rows if name != "a" or key[0] not in IMAGES[:2]]
        for key in self.random.sample(free, min(2, len(free))):
            rows[key] = new_class or self.some_value(key[1])
        if len(rows) > 5 and self.random.random() < 0.3 and not new_class:
            del rows[free[-1]]
        # Another file's classes are known to be of the same set by one that the first has.
        if name not in ("a", "blur"):
            rows[next(iter(rows))] = "cat"
        if rows != self.tables[name]:
            self.save(name, rows)

    def import_another_file(self):
        keys = [(image, CLASS, self.person(CLASS)) for image in self.random.sample(IMAGES, 4)]
        self.save(f"more{next(self.numbers)}", {key: self.some_value(CLASS) for key in keys} | {keys[0]: "cat"})

    def import_a_file_again(self):
        name = self.random.choice(sorted(self.tables))
        privlabel.import_labels(self.data / f"{name}.csv", study=self.study)
        self.model.read("labels", name, self.tables[name])

    def add_a_class(self):
        new = f"bird{next(self.numbers)}"
        if self.random.random() < 0.5:
            self.edit_a_file(new)
        else:
            key = self.random.choice(IMAGES), CLASS, self.person(CLASS)
            table = {"image": [key[0]], "label": new} | ({"annotator": SPELLINGS[key[2]][-1]} if key[2] else {})
            privlabel.import_labels(pd.DataFrame(table), study=self.study)
            self.model.read("labels", new, {key: new})
        self.classes.append(new)

    def move_the_folder(self):
        self.data = self.data.rename(self.root / f"data{next(self.numbers)}")
        if self.random.random() < 0.5:
            self.edit_a_file()
        privlabel.import_images(self.data / "photos", study=self.study)

    # Corrections

    def correct(self, table, statement):
        privlabel.import_labels(table, study=self.study, corrections=True)
        image, topic, value = statement
        self.model.read("corrections", next(self.numbers), {(image, topic, ""): value})

    def correct_by_hand(self):
        image, topic, value = statement = self.a_change(self.model.current())
        self.correct(pd.DataFrame({"image": [image], "label" if topic == CLASS else topic: value}), statement)

    def export(self):
        privlabel.export("labels", study=self.study, output=(path := self.root / f"export{next(self.numbers)}.csv"))
        self.exported.append((path, self.model.current()))

    def correct_an_export(self):
        if not self.exported:
            self.export()
        path, then = self.exported.pop(0)
        image, topic, value = statement = self.a_change(then, self.model.current())
        table = pd.read_csv(path, dtype=str).set_index(["image", "attribute"])
        cell, text = {BLURRY: (BLURRY, str(value)), CLASS: ("cat", NONE) if value == NONE else (value, "1")}[topic]
        table.loc[(image, cell), "label"] = text
        table.to_csv(path)
        self.correct(path, statement)

    # Verdicts and edits

    def decide(self):
        (image, attribute), decision = self.random.choice(self.cases), self.random.choice([0, 1, None])
        word = {0: "absent", 1: "present", None: "pending"}[decision]
        table = pd.DataFrame({"image": [image], "attribute": attribute, "decision": word})
        privlabel.review_decide(table, study=self.study)
        self.model.verdicts.pop((image, attribute), None)
        if decision is not None:
            self.model.verdicts[image, attribute] = self.about_a_cell(image, attribute, decision)

    def about_a_cell(self, image, attribute, label):
        return (image, CLASS, attribute) if label and attribute != BLURRY else (image, attribute, label)

    def edit(self):
        image, attribute = self.random.choice(IMAGES), self.random.choice([*self.in_force(), BLURRY, NONE])
        ids, label = privlabel.taxonomy(study=self.study)["id"].tolist(), self.random.choice([0, 1, 1])
        if self.viewer is None:
            self.viewer = self.stack.enter_context(privlabel.browse(study=self.study)).url
        Client(self.viewer).post("/reload").raise_for_status()
        cell = [IMAGES.index(image), ids.index("cat" if attribute == NONE else attribute)]
        answer = Client(self.viewer).post(
            "/no_class" if attribute == NONE else "/label", cells=[cell], present=bool(label)
        )
        statement = (image, CLASS, NONE) if attribute == NONE else self.about_a_cell(image, attribute, label)
        self.model.edits.append((answer.raise_for_status().json()["action"], statement))

    def undo(self):
        if self.model.edits:
            Client(self.viewer).post("/undo", action=self.model.edits.pop()[0]).raise_for_status()

    def check(self):
        for table, model in (("original-labels", self.model.originals()), ("labels", self.model.current())):
            found = cells(privlabel.export(table, study=self.study))
            present = [(image, name) for image in IMAGES for name in [*self.classes, BLURRY] if model[image].get(name)]
            assert sorted(cell for cell, label in found.items() if label) == sorted(present), table
            assert max(Counter(image for image, name in present if name != BLURRY).values()) == 1
            asked = [(image, name) for image in IMAGES for name in [*self.in_force(), BLURRY]]
            assert {cell: found.get(cell) for cell in asked} == {(i, a): value_of(model[i], a) for i, a in asked}, table
        corrected = privlabel.export("changes", study=self.study).query("how == 'correction' and new == 1")
        originals, corrections = self.model.originals(), self.model.replay(self.model.statements("corrections"))
        given = {(image, name) for image in IMAGES for name, label in corrections[image].items() if label}
        assert set(cells(corrected, "new")) == {(i, a) for i, a in given if not originals[i].get(a)}


STEPS = {
    History.edit_a_file: 4,
    History.import_another_file: 2,
    History.import_a_file_again: 1,
    History.add_a_class: 2,
    History.move_the_folder: 1,
    History.correct_by_hand: 2,
    History.export: 2,
    History.correct_an_export: 3,
    History.decide: 2,
    History.edit: 3,
    History.undo: 1,
}


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(HISTORIES))
def test_every_history_gives_the_labels_of_a_replay(seed, tmp_path):
    with ExitStack() as stack:
        history = History(seed, tmp_path, stack)
        for step in history.random.choices(list(STEPS), list(STEPS.values()), k=25):
            print(step.__name__)  # Shown where it fails.
            step(history)
            history.check()
