"""Makes studies of today's format, which together have a row in every table, and records what they export.

`study` has votes, a review and probes. `with-boxes/study` has a COCO dataset, a redaction and the viewer's edits, and
`with-boxes/shared` is a co-author's copy of it. Their data is made up.
"""

import io
import json
import os
import shutil
import sqlite3
import tempfile
from contextlib import closing
from pathlib import Path

import pandas as pd
from PIL import Image, ImageDraw

import privlabel
from privlabel.annotation.pulling import learn_emails
from privlabel.annotation.review_results import ReviewResults
from privlabel.core.ratings.arrays import PRESENT
from privlabel.models.panels import ENCODERS
from privlabel.study.database import STUDY_FILE
from privlabel.study.edits import save_edits
from privlabel.study.history import load_history
from privlabel.study.opening import open_study
from privlabel.study.schema import MIGRATIONS
from privlabel.study.stored_covers import load_coverings, redacted_for
from privlabel.study.withheld import let_back_in, withheld_contents
from tests.annotation.conftest import ByFile, annotation
from tests.curation import given_datasets
from tests.helpers import SMOLVLM, make_images, picture
from tests.viewer.test_browse import Client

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


def contents_with_boxes(study):
    """A detector's scores and its choice of boxes are calibrated, and so count as statistics."""
    tables = {name: privlabel.export(name, study=study) for name in ("labels", "votes", "splits", "answers", "changes")}
    regions = privlabel.export("regions", study=study).query("source != 'detector'").drop(columns="score")
    with open_study(study) as opened:
        coverings = sorted(load_coverings(opened, redacted_for(opened)).items())
        covers = [(key, *one.box, *one.attributes[:1]) for key, covering in coverings for one in covering.covers]
        history = [(one.deed, one.created, "|".join(one.attributes)) for one in load_history(opened, 99)]
        holds = [
            (one, one in let_back_in(opened)) for one in sorted({*withheld_contents(opened), *let_back_in(opened)})
        ]
    return tables | {
        "regions": regions.round(4),
        "covers": pd.DataFrame(covers, columns=["sha256", "left", "top", "right", "bottom", "attribute"]).round(4),
        "history": pd.DataFrame(history, columns=["deed", "created", "attribute"]),
        "holds": pd.DataFrame(holds, columns=["content", "let_in"]),
        "releases": privlabel.release_list(study=study),
    }


def given_back(study, output):
    """The label files of the release that was frozen as COCO, by name."""
    privlabel.release_create("v1", study=study, output=output, format="coco", own_ids=True, redact=False)
    return {path.name: json.loads(path.read_bytes()) for path in output.glob("annotations/*.json")}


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
        # What a server and VISPR would have left.
        learn_emails(opened, {"2": "first@example.org"})
        opened.db.execute("INSERT INTO projects VALUES ('own', 'review', 'privlabel-000000000000', 1)")
        opened.db.execute("""INSERT INTO vispr_origins VALUES ('no-file', '{"source_url": ""}')""")


def fill_with_boxes(study):
    photos = given_datasets.coco(Path("photos"))
    sign = picture(0, (480, 240))  # The only one that is large enough for the detector.
    ImageDraw.Draw(sign).rectangle((0, 0, 480, 80), "white")
    ImageDraw.Draw(sign).text((20, 20), "Tel. +44 20 7946 0958", "black", font_size=32)
    sign.save(photos / "val2017" / "sign.png")
    Image.open(photos / "val2017" / "ed.jpg").save(photos / "val2017" / "ed-again.png")
    given_datasets.bring(photos, study)
    for stem in ("anna", "bo", "cy"):
        given_datasets.write(Path("predicted", f"{stem}.txt"), "0 0.7 0.6 0.2 0.4 0.95\n")
    given_datasets.write(Path("predicted", "classes.txt"), "cat\ndog\n")
    privlabel.import_votes("predicted", study=study, model="other")
    Image.open(turned := photos / "val2017" / "di.jpg").rotate(180).save(turned, quality=95)
    privlabel.redact(photos, output="safe", study=study, attributes=["cat", "a49_phone"])

    labels = privlabel.export("labels", study=study, output="labels.csv")
    labels.loc[labels["image"].str.contains("cy") & (labels["attribute"] == "dog"), "label"] = 1
    labels.to_csv("labels.csv", index=False)
    privlabel.import_labels("labels.csv", study=study, corrections=True)
    edit_in_the_viewer(study)

    review = ByFile(study, Path())
    privlabel.import_labels(pd.DataFrame({"image": ["sign.png"], "cat": 1}), study=study)
    outlined = review.push(selection="ranked", attributes=["cat"], budget=9, controls=0, annotators=1)
    review.pull({key: [annotation(2, "present")] for key in outlined[:1]})
    screened = review.push("screen.json", selection="screen", annotators=1)
    review.pull({key: [annotation(2, "absent")] for key in screened})
    given_back(study, Path("v1"))
    # Nothing says where this is, so the photo is held back.
    privlabel.import_labels(pd.DataFrame({"image": ["cy.jpg"], "a49_phone": 1}), study=study)
    privlabel.release_create("v2", study=study, output="v2", redact=True, attributes=["cat", "a49_phone"])


def edit_in_the_viewer(study):
    with privlabel.browse(study=study) as served:
        page = Client(served.url)

        def ask(route, **body):
            return page.post(route, **body).raise_for_status().json()

        def tile(image):
            return ask("/tiles", cells=[[image, 0]])[0]

        images = {Path(tile(image)["name"]).stem: image for image in page.get("/view").json()["images"]}
        anna, bo, ed = images["anna"], images["bo"], images["ed"]
        ask("/label", cells=[[anna, 1]], present=False)
        ask("/undo", action=ask("/label", cells=[[bo, 1]], present=False)["action"])
        ask("/withhold", cells=[[bo, 0], [ed, 0]], withheld=True)
        ask("/withhold", cells=[[bo, 0]], withheld=False)
        covered = tile(anna)["redacted"]
        ask("/remove_cover", image=anna, digest=covered["digest"], box=covered["covers"][0]["box"])
        ask("/draw_cover", image=bo, digest=tile(bo)["redacted"]["digest"], box=[0, 0.5, 0.3, 1], attribute="cat")


def keep(study, target):
    target.mkdir(parents=True)
    with closing(sqlite3.connect(shutil.copy(study / STUDY_FILE, target), isolation_level=None)) as db:
        move_elsewhere(db, str(Path.cwd()))


def move_elsewhere(db, folder):
    """Gives it paths as if from another machine."""
    query = "SELECT one.name, its.name FROM sqlite_master AS one, pragma_table_info(one.name) AS its"
    for table, column in db.execute(f"{query} WHERE its.type = 'TEXT'").fetchall():
        change = f"UPDATE {table} SET {column} = replace({column}, ?1, '/elsewhere') WHERE instr({column}, ?1)"
        db.execute(change, (folder,))
    for version, stored in db.execute("SELECT version, places FROM releases WHERE places IS NOT NULL").fetchall():
        places = pd.read_parquet(io.BytesIO(stored))
        places.attrs = json.loads(json.dumps(places.attrs).replace(folder, "/elsewhere"))
        db.execute("UPDATE releases SET places = ? WHERE version = ?", (places.to_parquet(), version))
    db.execute("VACUUM")


def make(target, filling, reading):
    """In the working folder."""
    filling(study := Path("study"))
    (target / "expected").mkdir(parents=True)
    for name, frame in reading(study).items():
        frame.to_csv(target / "expected" / f"{name}.csv", index=False)
    keep(study, target / "study")
    shutil.copytree("photos", target / "photos")


def main():
    target = Path(__file__).resolve().with_name(f"study-{len(MIGRATIONS)}")
    target.mkdir()  # A released study is never made again.
    with tempfile.TemporaryDirectory() as first, tempfile.TemporaryDirectory() as second:
        os.environ["PRIVLABEL_DATA"] = str(Path(first, "data"))
        os.chdir(first)
        make(target, fill, contents)
        os.chdir(second)
        make(boxes := target / "with-boxes", fill_with_boxes, contents_with_boxes)
        (boxes / "given-back.json").write_text(json.dumps(given_back("study", Path("v1")), sort_keys=True))
        privlabel.share(study="study", output="shared")
        keep(Path("shared"), boxes / "shared")


if __name__ == "__main__":
    main()
