"""The cases of `size` with one of many classes per image. A tenth of the labels are wrong, half of them alike."""

import time

from measuring import in_another_process, measure

_WRONG, _IMAGES_PER_CLASS, _MOST_CLASSES = 0.1, 10, 5000


def _truth_and_labels(images, classes):
    """Classes are of unequal size. A mistake is the next class, or any."""
    import numpy as np

    random = np.random.default_rng(0)
    sizes = random.lognormal(sigma=0.5, size=classes)
    truth = np.where(
        np.arange(images) < classes, np.arange(images), random.choice(classes, images, p=sizes / sizes.sum())
    )
    shift = np.where(random.random(images) < 0.5, 1, random.integers(1, classes, images))
    is_wrong = (random.random(images) < _WRONG) & (np.arange(images) >= classes)
    return truth, np.where(is_wrong, (truth + shift) % classes, truth)


def _write_inputs(folder, images, classes):
    import large_study

    names, labels = [f"{n:07}.jpg" for n in range(images)], _truth_and_labels(images, classes)[1]
    rows = (f"{name},class {label:04}\n" for name, label in zip(names, labels, strict=True))
    (folder / "labels.csv").write_text("image,label\n" + "".join(rows))
    large_study.add_files(folder / "study", names)


def _add_encoders(folder, images, classes):
    import large_study
    import numpy as np
    from scipy import sparse

    truth = _truth_and_labels(images, classes)[0]
    shown = sparse.csr_array((np.full(images, 1.5, np.float32), (np.arange(images), truth)), (images, classes))
    large_study.add_encoders(folder / "study", shown, views=1)


def _show_quality(folder, images, classes):
    import numpy as np
    import pandas as pd

    suspects = pd.read_parquet(folder / "suspects.parquet", columns=["image", "p_error"])
    wrong = np.not_equal(*_truth_and_labels(images, classes))
    first = suspects["image"].head(wrong.sum()).astype("str").str.removesuffix(".jpg").astype(int)
    total = suspects["p_error"].sum() / wrong.sum()
    print(f"  Of the first K suspects {wrong[first].mean():.3f} are wrong. p_error sums to {total:.2f} K.", flush=True)


def _commands(folder, images, classes):
    study = "--study", folder / "study"
    in_another_process(_write_inputs, folder, images, classes)
    yield "import labels", measure("import", "labels", folder / "labels.csv", *study)
    in_another_process(_add_encoders, folder, images, classes)
    yield "export suspects", measure("export", "suspects", "--output", folder / "suspects.parquet", *study)
    in_another_process(_show_quality, folder, images, classes)
    yield "export labels", measure("export", "labels", "--output", folder / "labels.parquet", *study)
    yield "status", measure("status", *study)
    yield "report", measure("report", "--no-images", *study)


def thousand_classes(folder, images):
    return _commands(folder, images, 1000)


def small_classes(folder, images):
    """Ten images each."""
    return _commands(folder, images, min(_MOST_CLASSES, images // _IMAGES_PER_CLASS))


def _probabilities(kind, rows, classes, random):
    """The truth, the labels, and a classifier's probabilities. Classes come in families of five look-alikes."""
    import numpy as np
    from scipy.special import softmax

    sizes = 1 / np.arange(3, classes + 3) if kind == "long tail" else np.ones(classes)
    truth = np.append(np.arange(classes), random.choice(classes, rows - classes, p=sizes / sizes.sum()))
    log_odds = np.zeros((rows, classes), np.float32) + np.log(sizes, dtype=np.float32)
    for size, skill in ((1, 2.5 if kind == "weak" else 3.0), (5, 0 if kind == "weak" else 2.5)):
        signs = random.standard_normal((rows, classes // size), np.float32)
        signs[np.arange(rows), truth // size] += skill
        log_odds += skill * signs.repeat(size, axis=1)
    log_odds += random.normal(0, 2 * (kind == "biased"), classes).astype(np.float32)
    others = {
        "look-alike mistakes": truth // 5 * 5 + (truth + random.integers(1, 5, rows)) % 5,
        "paired mistakes": (truth + 7) % classes,
    }.get(kind, (truth + random.integers(1, classes, rows)) % classes)
    labels = np.where(random.random(rows) < _WRONG, others, truth)
    return truth, labels, softmax(log_odds * (3 if kind == "overconfident" else 1), axis=1)


def compare_with_cleanlab(rows=10_000, classes=1000):
    """`find_label_errors`, by the average precision of its ranking."""
    import numpy as np
    from cleanlab.rank import get_label_quality_scores
    from sklearn.metrics import average_precision_score

    import privlabel

    print(f"{f'{rows:,} rows of {classes:,} classes':32} seconds of CPU   ours  cleanlab   sum of p_error / K")
    for kind in ("plain", "weak", "overconfident", "biased", "long tail", "paired mistakes", "look-alike mistakes"):
        truth, labels, probabilities = _probabilities(kind, rows, classes, np.random.default_rng(0))
        wrong, started = truth != labels, time.process_time()
        suspects = privlabel.find_label_errors(labels, probabilities)
        seconds = time.process_time() - started
        ours = average_precision_score(wrong[suspects["image"]], -np.arange(rows))
        theirs = average_precision_score(wrong, -get_label_quality_scores(labels, probabilities))
        total = suspects["p_error"].sum() / wrong.sum()
        print(f"{kind:32}{seconds:15.1f}{ours:7.3f}{theirs:10.3f}{total:21.2f}", flush=True)


if __name__ == "__main__":
    compare_with_cleanlab()
