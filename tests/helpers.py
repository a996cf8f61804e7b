import os
import sqlite3
import subprocess
import sys
import threading
from contextlib import closing, contextmanager
from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image
from scipy.special import expit
from typer.testing import CliRunner

import privlabel
from privlabel.cli.app import make_app
from privlabel.core.ratings.arrays import UNKNOWN, Ratings, Run
from privlabel.core.ratings.grid import Grid
from privlabel.core.ratings.run_settings import Imported
from privlabel.core.system.files import cache_folder
from privlabel.core.taxonomy.attributes import Taxonomy
from privlabel.core.taxonomy.taxonomy_tables import vispr_taxonomy

ROOT = Path(__file__).parent.parent
SAMPLE = ROOT / "datasets" / "sample"
SMOLVLM = "HuggingFaceTB/SmolVLM-256M-Instruct"
MACHINE_CACHE = cache_folder()
"""Only for what takes minutes to make, such as Label Studio's environment."""
COMMAND = [sys.executable, "-m", "privlabel"]
HOSTILE = "=<img src=x onerror=\"document.title=1\">$image $\\frac{a}_%&amp;{{7*7}} [a](b) **c** `d` | 'e'"
PEOPLE = ["a1_age_approx", "a4_gender", "a6_hair_color", "a9_face_complete", "a10_face_partial", "a17_color"]


def cli(*arguments, env=None, cwd=None):
    command = [*COMMAND, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, env=os.environ | (env or {}), cwd=cwd)


def invoke(*arguments):
    words = list(map(str, arguments))
    result = CliRunner().invoke(make_app(words), words, catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.stdout


def picture(seed, size=(64, 48)):
    blocks = np.random.default_rng(seed).integers(256, size=(3, 4, 3), dtype=np.uint8)
    return Image.fromarray(blocks).resize(size, Image.Resampling.NEAREST)


def make_images(folder, *names):
    for seed, name in enumerate(names):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        picture(seed).save(folder / name)
    return folder


def dump(study):
    with closing(sqlite3.connect(study / "study.sqlite")) as db:
        return list(db.iterdump())


def cells(frame, value="label"):
    return {(row["image"], row["attribute"]): row[value] for row in frame.to_dict("records")}


def make_ratings(labels, answers, p_present=None):
    """Ratings on the first attributes of the built-in taxonomy."""
    labels, answers = np.array(labels, np.int8), np.array(answers, np.int8)
    return Ratings(
        Taxonomy(vispr_taxonomy().attributes[: labels.shape[1]]),
        [f"image{n}" for n in range(len(labels))],
        [None] * len(labels),
        Grid.of(labels),
        Grid.of(np.full_like(labels, UNKNOWN)),
        [Run(n, f"run{n}", f"model{n}", Imported(f"run{n}"), True) for n in range(len(answers))],
        answers,
        np.full(answers.shape, np.nan) if p_present is None else np.array(p_present, float),
    )


def simulate(images, attributes, seed=0):
    """True labels that go together, and three biased models' probabilities, which share some noise."""
    random = np.random.default_rng(seed)
    truth = random.normal(size=(images, 1)) + 0.35 * random.normal(size=(images, attributes)) > 0.2
    noise = 1.2 * (random.normal(size=truth.shape) + random.normal(size=(3, *truth.shape)))
    return truth.astype(np.int8), expit(1.8 * (2 * truth - 1) + noise + np.array([0.3, 0.9, 1.4])[:, None, None])


def simulated_tables(images=300, seed=0):
    """The truth, labels that miss a seventh of the positives, and votes."""
    truth, p_present = simulate(images, len(PEOPLE), seed)
    truth = pd.DataFrame(truth, pd.Index([f"{n:03}.jpg" for n in range(images)], name="image"), PEOPLE)
    labels = truth.where(np.random.default_rng(seed + 1).random(truth.shape) > 1 / 7, 0)
    index = pd.MultiIndex.from_product(
        [["alpha", "beta", "gamma"], truth.index, PEOPLE], names=["model", "image", "attribute"]
    )
    return truth, labels, pd.DataFrame({"p_present": p_present.ravel()}, index).reset_index()


@contextmanager
def running(server):
    threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
    with server:
        yield server.server_port
        server.shutdown()


def tables(study, *names):
    """As text, without what differs between two equal runs: random ids, times and the last digits."""
    frames = [privlabel.export(name, study=study, reveal=True) for name in names]
    return [frame.drop(columns=["case_id", "time"], errors="ignore").round(4).to_csv() for frame in frames]
