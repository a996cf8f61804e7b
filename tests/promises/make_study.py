"""Makes the study of today's format, with a row in every table, and records what it exports. Its data is made up."""

import os
import shutil
import tempfile
from pathlib import Path

import pandas as pd

import privlabel
from privlabel.annotation.pulling import learn_emails
from privlabel.annotation.review_results import ReviewResults
from privlabel.core.ratings.arrays import PRESENT
from privlabel.models.panels import ENCODERS
from privlabel.study.database import STUDY_FILE
from privlabel.study.edits import save_edits
from privlabel.study.opening import open_study
from privlabel.study.schema import MIGRATIONS
from tests.annotation.conftest import ByFile, annotation
from tests.helpers import SMOLVLM, make_images

STORED = ["labels", "original-labels", "votes", "replies", "splits", "draws", "answers", "changes"]
ATTRIBUTES = ["a4_gender", "a37_receipt"]
RUNS = [{}, {"preset": "paper", "parser": "rules", "limit": 1}]


def contents(study):
    """All that a study has stored, as opposed to statistics, which a later release may correct."""
    runs = privlabel.runs_list(study=study).query("kind == 'labelling'")
    return {name: privlabel.export(name, study=study, runs=list(runs["run"])) for name in STORED} | {
        "probe-verdicts": privlabel.export("probe-verdicts", study=study, reveal=True),
        "images": privlabel.export("images", study=study).drop(columns="path"),
        "runs": runs.drop(columns="settings"),
        "releases": privlabel.release_list(study=study),
        "taxonomy": privlabel.taxonomy(study=study),
    }


def fill(study):
    names = ["007.png", "Zo\u00eb.png", "trip/c.png", "trip/d.png", "e.png", "f.png"]
    make_images(Path("photos"), *names)
    Path("photos/broken.jpg").write_text("not an image")
    taxonomy = privlabel.taxonomy().set_index("id").loc[[*ATTRIBUTES, "a9_face_complete", "a49_phone"]]
    labels = pd.DataFrame({"image": [*names, "no-file"], "a4_gender": [1, 0, 0, 1, 0, 1, 1], "split": "train"})
    privlabel.import_labels(labels.assign(a4_gender=0), study=study, taxonomy=taxonomy)
    privlabel.import_labels(labels.assign(a37_receipt=0, source="made up"), study=study, replace=True)
    privlabel.import_images("photos", study=study)
    for options in reversed(RUNS):
        privlabel.label(study=study, models=[SMOLVLM], attributes=ATTRIBUTES, dtype="float32", **options)
    votes = {"image": names, "attribute": "a4_gender", "model": "other", "p_present": [0.1, 0.9, 0.8, None, 0.2, 0.7]}
    privlabel.import_votes(pd.DataFrame(votes), study=study)
    privlabel.label(study=study, models=[ENCODERS[0], "ocr"], attributes=[*ATTRIBUTES, "a49_phone"], dtype="float32")
    several = pd.DataFrame({"image": "e.png", "annotator": ["x", "y", "z"], "a9_face_complete": [1, 1, 0]})
    privlabel.import_labels(several, study=study)
    privlabel.splits_make(study=study, shares={"train": 2, "test": 1}, replace=True)
    privlabel.splits_subset("small", study=study, size=2)
    privlabel.release_create("v1", study=study, output="v1", images=False)

    review = ByFile(study, Path())
    agreed, ruled, decided, flagged, _ = review.push(selection="ranked", budget=5, controls=0)
    split = [annotation(2, "present"), annotation(3, "absent", reason="Statue")]
    opposite = "absent" if review.reviews.loc[agreed, "label"] == "present" else "present"
    review.pull({agreed: [annotation(2, opposite), annotation(3, opposite)], ruled: split})
    [ruling] = review.push("conflicts.json", adjudicate="4")
    review.pull({ruling: [annotation(4, "present")], decided: split, flagged: [annotation(2, "unsure", flag=True)]})
    privlabel.review_decide(review.reviews.loc[[decided]].assign(decision="absent", by="both"), study=study)
    review.push("round.json", budget=3)
    privlabel.review_close(study=study, pull=False)
    privlabel.import_labels(pd.DataFrame({"image": ["f.png"], "a37_receipt": 1}), study=study, corrections=True)
    with open_study(study) as opened:
        results = ReviewResults(opened)
        save_edits(opened, results.catalog, results.ratings, {(0, 2): PRESENT}, action=1)
    privlabel.release_create("v2", study=study, output="v2", images=False)

    subjects = pd.DataFrame({"name": ["A", "B"], "images": ["photos/e.png", "photos/f.png"]})
    subjects.assign(source="s", licence="CC0", basis="synthetic").to_csv("subjects.csv", index=False)
    privlabel.subjects_build("subjects.csv", output="people", contact="nobody", size=48)
    privlabel.subjects_remove("subjects.csv", "B")
    probes = pd.DataFrame({"pii_type": ["eye_color", "control"], "question": ["Which eye colour?", "Is it light?"]})
    privlabel.probe_run(
        "people", study=study, models=[SMOLVLM], dtype="float32", probes=probes, seeds=[0], max_tokens=8
    )

    with open_study(study) as opened:
        # What a server and VISPR would have left, and paths as if from another machine.
        learn_emails(opened, {"2": "first@example.org"})
        opened.db.execute("INSERT INTO projects VALUES ('own', 'review', 'privlabel-000000000000', 1)")
        opened.db.execute("""INSERT INTO vispr_origins VALUES ('no-file', '{"source_url": ""}')""")
        for table in ("folders", "task_files", "outputs", "probe_datasets"):
            opened.db.execute(f"UPDATE {table} SET path = replace(path, ?, '/elsewhere')", (str(Path.cwd()),))
        opened.db.execute("VACUUM")


def main():
    target = Path(__file__).resolve().with_name(f"study-{len(MIGRATIONS)}")
    target.mkdir()  # A released study is never made again.
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        fill(Path("study"))
        for name in ("study", "expected"):
            (target / name).mkdir()
        for name, frame in contents("study").items():
            frame.to_csv(target / "expected" / f"{name}.csv", index=False)
        shutil.copy(Path("study", STUDY_FILE), target / "study")
        shutil.copytree("photos", target / "photos")


if __name__ == "__main__":
    main()
