"""Time and memory of large studies, with simulated labels, votes, regions and embeddings.

commands          every command at two sizes: 67 attributes, both encoders, a detector and three models' votes
ranking           a million images without files: 67 attributes, labels and both encoders. It needs 35 GB of disk.
thousand-classes  a million images in a thousand classes
small-classes     50,000 images in 5,000 classes
"""

import argparse
import json
import os
import tempfile
from pathlib import Path

from many_classes import small_classes, thousand_classes
from measuring import in_another_process, measure

_TASKS, _QUERIES = 200, 1000


def _truth(images):
    import numpy as np
    from simulation import simulate_labels

    return simulate_labels(images, np.random.default_rng(0))


def write_labels(folder, images):
    """A tenth of the positives are missing."""
    import numpy as np

    from privlabel.core.tables.write import write_table

    truth = _truth(images)
    labels = truth.where(np.random.default_rng(1).random(truth.shape) > 0.1, 0)
    write_table(labels.reset_index(), folder / "labels.csv")


def write_votes(folder, images):
    """As wide as what `export votes` writes for real models."""
    import numpy as np
    import pandas as pd
    from simulation import simulate_votes

    from privlabel.core.tables.write import write_table

    votes = simulate_votes(_truth(images), np.random.default_rng(2))
    models = votes["model"].astype("category")
    votes["model"] = models.cat.rename_categories("Publisher/{}-VLM-Instruct".format)
    votes["run"] = models.cat.rename_categories("{}-VLM-Instruct:question".format)
    votes["answer"] = pd.Categorical.from_codes((votes["p_present"] > 0.5).astype(int), ["absent", "present"])
    write_table(votes, folder / "votes.csv")


def write_images(folder, images):
    """Small ones, of which none is a copy of another."""
    import numpy as np
    from PIL import Image

    random = np.random.default_rng(0)
    (folder / "images").mkdir()
    for name in _truth(images).index:
        blots = Image.fromarray(random.integers(256, size=(6, 8, 3), dtype=np.uint8))
        blots.resize((64, 48)).save(folder / "images" / f"{name}.jpg")


def add_files(folder, images):
    import large_study

    large_study.add_files(folder / "study", [f"{name}.jpg" for name in _truth(images).index])


def add_models(folder, images, with_detector):
    import large_study

    large_study.add_encoders(folder / "study", truth := _truth(images).to_numpy())
    if with_detector:
        large_study.add_detector(folder / "study", truth)


def add_redaction(folder):
    import large_study

    large_study.add_redaction(folder / "study")


def show_recall(folder):
    """The index against a comparison with every image, for a sample of them."""
    import numpy as np

    from privlabel.evaluation.results import Results
    from privlabel.evaluation.scoring.kept_scores import kept_shortlists
    from privlabel.evaluation.scoring.neighbours import ALIKE, search_all
    from privlabel.study.opening import open_study

    with open_study(folder / "study") as study:
        results = Results(study)
        encodings, contents = list(results.encodings.values()), results.catalog.contents
        if not (listed := kept_shortlists(study, encodings, contents)):
            return
    sample = np.random.default_rng(0).choice(len(contents), _QUERIES, replace=False)
    exact = search_all([encoding.vectors for encoding in encodings], contents, sample, 3)
    found, alike = (exact.images[:, :, None] == listed.images[sample][:, None]).any(axis=2), exact.similarities > ALIKE
    print(f"  Index: {found.mean():.1%} of the three nearest, and {found[alike].sum()} of {alike.sum()} look-alikes")


def answer_tasks(folder):
    """As Label Studio would export them."""
    tasks = json.loads((folder / "tasks.json").read_text())
    for number, task in enumerate(tasks):
        result = [{"from_name": "answer", "value": {"choices": ["present" if number % 5 else "absent"]}}]
        task |= {"id": number, "annotations": [{"id": number, "completed_by": 1, "result": result}]}
    (folder / "answers.json").write_text(json.dumps(tasks))


def commands(folder, images):
    study = "--study", folder / "study"
    for write in (write_images, write_labels, write_votes):
        in_another_process(write, folder, images)
    yield "import images", measure("import", "images", folder / "images", *study)
    yield "import labels", measure("import", "labels", folder / "labels.csv", *study)
    in_another_process(add_models, folder, images, True)
    yield "import votes", measure("import", "votes", folder / "votes.csv", *study)
    for table in ("suspects", "metrics", "agreement", "votes"):
        yield f"export {table}", measure("export", table, *study)
    in_another_process(show_recall, folder)
    yield "report", measure("report", *study)
    yield "status", measure("status", *study)
    # These two first compare every sensitive image with its look-alikes, which is then kept.
    yield "browse, the first time", measure("browse", *study, serves=True)
    round_ = "--output", folder / "tasks.json", "--budget", _TASKS, "--annotators", 1, "--embed-images"
    yield "review push", measure("review", "push", *round_, *study)
    answer_tasks(folder)
    yield "review pull, which ranks anew", measure("review", "pull", "--from", folder / "answers.json", *study)
    yield "export suspects, after it", measure("export", "suspects", *study)
    yield "browse, after it", measure("browse", *study, serves=True)
    in_another_process(add_redaction, folder)
    yield "browse, after a redaction", measure("browse", *study, serves=True)


def ranking(folder, images):
    study = "--study", folder / "study"
    in_another_process(write_labels, folder, images)
    in_another_process(add_files, folder, images)
    yield "import labels", measure("import", "labels", folder / "labels.csv", *study)
    in_another_process(add_models, folder, images, False)
    yield "export suspects", measure("export", "suspects", "--output", folder / "suspects.parquet", *study)
    in_another_process(show_recall, folder)


CASES = {
    "commands": (commands, [8000, 80_000]),
    "ranking": (ranking, [1_000_000]),
    "thousand-classes": (thousand_classes, [1_000_000]),
    "small-classes": (small_classes, [50_000]),
}


def show(case, sizes, parent):
    """Each size is held against the first."""
    first = {}
    for images in sizes:
        print(f"\n{f'{case.__name__}, {images:,} images':32} seconds    of CPU   peak GB   ratio of seconds")
        with tempfile.TemporaryDirectory(dir=parent) as scratch:
            os.environ["PRIVLABEL_CACHE"] = str(Path(scratch, "cache"))
            os.environ["PRIVLABEL_DATA"] = str(Path(scratch, "data"))
            for name, took in case(Path(scratch), images):
                ratio = took.seconds / first.setdefault(name, took.seconds)
                print(
                    f"{name:32}{took.seconds:8.1f}{took.cpu_seconds:10.1f}{took.gigabytes:10.2f}{ratio:8.1f}",
                    flush=True,
                )


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--only", choices=CASES, nargs="+", default=CASES)
    parser.add_argument("--images", type=int, nargs="+", help="in place of each case's own sizes")
    parser.add_argument("--scratch", help="the folder for the studies, by default the temporary one")
    arguments = parser.parse_args()
    for case, sizes in map(CASES.get, arguments.only):
        show(case, arguments.images or sizes, arguments.scratch)


if __name__ == "__main__":
    main()
