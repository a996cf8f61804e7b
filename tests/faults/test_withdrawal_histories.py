"""Whatever a maintainer and a colleague do, in whatever order, the Hub has nobody who has withdrawn, and no draft."""

import json
import os
import random
import re
import shutil
import signal
from collections import Counter
from contextlib import nullcontext
from functools import cache
from itertools import count

import numpy as np
import pytest
from PIL import Image

from privlabel import PrivlabelError
from privlabel.cli.app import make_app
from tests.curation.hub import OWNER, is_large, serving_hub, sha256
from tests.curation.projects import Project, another_machine
from tests.faults.processes import Command
from tests.faults.test_histories import HISTORIES, number_of, photo

STEPS, REPOSITORIES = 40, ("lab/one", "lab/two")
pytestmark = pytest.mark.slow


def people_in(data):
    """By the hue of a photo, and the words of a name or an address. Their ids have no part in it."""
    return _hue(data) if data.startswith(b"\xff\xd8") else set(map(int, re.findall(rb"(?i)(?:quill|lane)(\d+)", data)))


@cache
def _hue(data):
    return {number_of(data)}


class History:
    """A seeded state machine. It keeps its own account of the people, by their numbers."""

    def __init__(self, root, hub, seed, seen):
        self.root, self.hub, self.chance, self.seen = root, hub, random.Random(seed), seen
        self.project, self.numbers, self.serial = Project(root / "project"), count(1), count(1)
        self.rows, self.copies, self.log = {}, [], []
        self.asked, self.withdrawn, self.token = set(), set(), OWNER
        self.given = {name: set() for name in REPOSITORIES}
        self.listed = {name: set() for name in REPOSITORIES}
        for _ in range(4):
            self.add_row()
        self.build()

    def step(self):
        actions = {
            self.add_row: 4, self.edit_row: 2, self.delete_row: 2, self.build: 5, self.copy: 2, self.publish: 5,
            self.publish_a_copy: 3, self.remove: 3, self.rename_table: 1, self.change_login: 1, self.clear_cache: 1,
        }  # fmt: skip
        self.chance.choices(list(actions), list(actions.values()))[0]()

    def picture(self, number):
        name = f"{number}-{next(self.serial)}"
        hue, saturation, _ = photo(number).resize((48, 48)).convert("HSV").split()
        light = np.random.default_rng(next(self.serial)).integers(90, 256, (6, 6), np.uint8)
        value = Image.fromarray(light).resize((48, 48), Image.Resampling.BICUBIC)
        Image.merge("HSV", [hue, saturation, value]).convert("RGB").save(self.project.folder / "photos" / f"{name}.png")
        return name

    def add_row(self):
        number = next(self.numbers)
        self.rows[number] = {"name": f"Ada Quill{number}", "photo": self.picture(number)}
        self.rows[number] |= {"known_address": f"Lane{number}", "id": self.chance.choice(["", f"p{number}"])}

    def edit_row(self):
        """Also the row of someone who has withdrawn, if it is still there."""
        number, row = self.chance.choice(list(self.rows.items()))
        if self.chance.random() < 0.5:
            replaces = (row["id"] or number in self.asked) and self.chance.random() < 0.5
            row["photo"] = ("" if replaces else f"{row['photo']}|") + self.picture(number)
        elif number not in self.asked:
            row["name"] = f"Ada B{next(self.serial)} Quill{number}"
            self.build()

    def delete_row(self):
        if len(self.rows) > 2:
            del self.rows[self.chance.choice(list(self.rows))]

    def rename_table(self):
        self.project = Project(self.project.folder, f"table{next(self.serial)}.csv")
        self.build()

    def change_login(self):
        self.token = self.chance.choice(["", "hf_other"]) if self.token == OWNER else OWNER

    def clear_cache(self):
        shutil.rmtree(os.environ["PRIVLABEL_CACHE"], ignore_errors=True)

    def build(self):
        options = self.chance.choice([[], [], ["--include-names"]])
        words = "subjects", "build", self.project.table, "--output", self.project.dataset, "--contact", "me"
        self.run(*words, "--size", "32", *options)

    def copy(self):
        if self.project.dataset.exists():
            self.copies.append(shutil.copytree(self.project.dataset, self.root / "copies" / str(next(self.serial))))

    def publish(self, folder=None, repository=None):
        folder, repository = folder or self.project.dataset, repository or self.chance.choice(REPOSITORIES)
        files = {path.relative_to(folder).as_posix(): path.read_bytes() for path in folder.rglob("*") if path.is_file()}
        self.given[repository] |= set(files.items())
        if self.run("publish", folder, repository, "--version", f"v{next(self.serial)}"):
            held = self.hub.repos[repository].files
            assert {name: data for name, data in held.items() if is_large(name)}.items() <= files.items()
            assert held["test/metadata.jsonl"] == files["test/metadata.jsonl"]

    def publish_a_copy(self, purged=None):
        """To a repository that was just `purged`, it is the latest copy, and a colleague's if it can be."""
        if not self.copies:
            return
        folder = self.copies[-1] if purged else self.chance.choice(self.copies)
        repository = purged or self.chance.choice(REPOSITORIES)
        inside = {one for path in folder.rglob("*.jpg") for one in _hue(path.read_bytes())}
        # Another machine learns of a withdrawal only from a repository that has had the person.
        could_know = self.listed[repository] and inside & self.asked <= self.listed[repository]
        is_colleague = could_know and (purged or self.chance.random() < 0.5)
        self.seen["by a colleague"] += bool(is_colleague and inside & self.withdrawn)
        with another_machine(self.root / "colleague") if is_colleague else nullcontext():
            self.publish(folder, repository)

    def remove(self):
        if not (candidates := sorted(self.rows.keys() - self.withdrawn)):
            return
        number = self.chance.choice([one for one in candidates if one in self.asked] or candidates)
        self.copy()
        self.asked.add(number)
        before = {name: repo.files for name, repo in self.hub.repos.items()}
        held = {name for name, repo in self.hub.repos.items() if number in self.people_on(repo)}
        if self.run("subjects", "remove", self.project.table, self.rows[number]["name"], withdraws={number}):
            for name in held:
                self.listed[name].add(number)
                self.seen["purged"] += 1
            for name, files in before.items():
                others = {file for file, data in files.items() if is_large(file) and not _hue(data) & self.asked}
                assert others <= self.hub.repos[name].files.keys() <= {*files, "privlabel.json"}, self.log
            ours = [path for path in self.project.folder.glob("*set*/**/*") if path.is_file()]
            assert not any(number in people_in(path.read_bytes()) for path in ours), self.log
            for name in sorted(held):
                self.publish_a_copy(name)

    def run(self, *words, withdraws=frozenset()):
        self.project.write(*(dict(row) for row in self.rows.values()))
        words, os.environ["HF_TOKEN"] = list(map(str, words)), self.token
        outcome = self.killed(words) if self.chance.random() < 0.25 else self.in_this_process(words)
        self.log.append((*words[:2], words[-1], outcome))
        self.seen[f"{words[words[0] == 'subjects']} {outcome.partition(':')[0]}"] += 1
        if self.token != OWNER and self.chance.random() < 0.5:
            self.token = OWNER
        self.withdrawn |= withdraws if outcome == "done" else set()
        self.check()
        return outcome == "done"

    def in_this_process(self, words):
        try:
            make_app(words)(words, standalone_mode=False)
        except PrivlabelError as error:
            return f"refused: {error}"
        return "done"

    def killed(self, words):
        """At one of its writes, or while the Hub is at one of its requests."""
        left = self.chance.randint(1, 30)
        at_write = self.chance.randint(1, 14) if words[1] == "build" or self.chance.random() < 0.4 else None

        def kill(_):
            nonlocal left
            if not (left := left - 1) and not at_write:
                os.kill(command.pid, signal.SIGKILL)

        self.hub.before = kill
        command = Command(self.root, *words, kill_at_step=at_write)
        outcome = command.wait()
        with self.hub.answering:  # The request that it was killed at still has its effect.
            self.hub.before = lambda _: None
        assert "Traceback" not in outcome.said, outcome.said
        return {0: "done", 1: f"refused: {outcome.said}", -signal.SIGKILL: "killed"}[outcome.code]

    def people_on(self, repo):
        return {one for _, data in repo.everything() for one in people_in(data)}

    def check(self):
        for name, repo in self.hub.repos.items():
            assert not self.people_on(repo) & self.withdrawn, self.log
            given = self.given[name]
            lines = {line for file, data in given if not is_large(file) for line in data.splitlines()}
            for file, data in repo.everything() - given:
                if file == "test/metadata.jsonl":
                    assert set(data.splitlines()) <= lines, self.log
                elif file == "privlabel.json":
                    assert set(json.loads(data)["files"]) <= {one for one, _ in given}, self.log
                elif file == "README.md":
                    assert not people_in(data), self.log
                else:  # A large file that no commit has named yet, or the Hub's own.
                    assert file == ".gitattributes" or (not file and data in {one for _, one in given}), self.log
            assert all(sha256(data) in repo.blobs for file, data in repo.files.items() if is_large(file)), self.log
            assert repo.private
            assert not self.hub.exposed


def test_the_hub_has_nobody_who_has_withdrawn_and_nothing_that_was_not_published(tmp_path):
    seen = Counter()
    for seed in range(HISTORIES):
        with serving_hub() as hub, another_machine(tmp_path / str(seed)):
            history = History(tmp_path / str(seed), hub, seed, seen)
            for _ in range(STEPS):
                history.step()
    outcomes = [
        f"{command} {how}" for command in ("build", "publish", "remove") for how in ("done", "refused", "killed")
    ]
    assert [one for one in (*outcomes, "purged", "by a colleague") if not seen[one]] == []
