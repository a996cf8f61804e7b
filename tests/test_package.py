"""The package as it is installed, away from the checkout."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import privlabel
from tests.helpers import ROOT, SAMPLE

SOURCES = ["privlabel", "curation", "evaluation", "annotation", "datasets/sample"]
USE = """
import privlabel, sys
assert privlabel.__file__.startswith(sys.argv[1]), privlabel.__file__
sample = privlabel.write_sample()
privlabel.import_images(sample, study="s")
privlabel.import_labels(sample / "labels.csv", study="s")
privlabel.import_votes(privlabel.export("labels", study="s").eval("p_present = 1 - label").assign(model="m"), study="s")
privlabel.write_report(study="s")
privlabel.review_push(study="s", output="tasks.json", selection="ranked", budget=1)
privlabel.release_create("v1", study="s", output="set")
privlabel.subjects_build(sample / "subjects.csv", output="people", contact="me")
print(len(privlabel.taxonomy()), len(privlabel.probe_questions()))
"""


@pytest.mark.slow
def test_it_installs_whole_from_a_git_url_without_links_or_private_files(tmp_path):
    def run(*command, cwd=tmp_path, **env):
        result = subprocess.run(command, cwd=cwd, env=os.environ | env, capture_output=True, text=True)
        assert result.returncode == 0, result.stderr
        return result.stdout

    def links(folder, names):
        return [name for name in names if Path(folder, name).is_symlink() or name == "__pycache__"]

    checkout, site = tmp_path / "checkout", tmp_path / "site"
    for name in SOURCES:
        shutil.copytree(ROOT / name, checkout / name, ignore=links)
    for name in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, checkout)
    (checkout / "datasets" / "private.jpg").touch()
    for words in (["init"], ["add", "."], ["-c", "user.name=test", "-c", "user.email=", "commit", "-m", "Test"]):
        run("git", *words, cwd=checkout)
    options = ["--no-deps", "--no-build-isolation", "--no-cache-dir", "--target", site]
    run(sys.executable, "-m", "pip", "install", *options, f"git+{checkout.as_uri()}")

    assert {path.name for path in site.iterdir() if path.suffix != ".dist-info"} == {"bin", "privlabel"}
    assert not list(site.rglob("private.jpg"))
    assert run(sys.executable, "-c", USE, str(site), PYTHONPATH=str(site)) == "67 65\n"
    assert (tmp_path / "sample" / "cat.jpg").read_bytes() == (SAMPLE / "cat.jpg").read_bytes()


def test_the_sample_never_replaces_a_users_file(tmp_path):
    assert privlabel.write_sample(tmp_path) == privlabel.write_sample(tmp_path)
    (tmp_path / "labels.csv").write_text("mine")
    with pytest.raises(privlabel.PrivlabelError, match=r"its own labels\.csv"):
        privlabel.write_sample(tmp_path)
    assert (tmp_path / "labels.csv").read_text() == "mine"
