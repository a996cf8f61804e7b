"""Images that are none of the classes: some classes of a labelled folder are hidden among the others.

scripts/benchmark outsiders FOLDER --truth FILE --hide frog,ship                      they get any label
scripts/benchmark outsiders FOLDER --truth FILE --hide deer,truck --as horse,automobile --share 0.2
"""

import argparse
import logging
import shutil
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from cleanlab.outlier import OutOfDistribution
from cleanlab.rank import get_label_quality_scores
from folders import audit_folder, read_labels
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import cross_val_predict
from suspects import embeddings_of, share_in_first_k

import privlabel
from privlabel.core.taxonomy.one_class import NONE_OF_THESE


def relabelled(given, truth, hidden, look_alikes, share, random):
    """The labels of the images that stay. People's real mistakes among the other classes stay too."""
    is_hidden = truth.isin(hidden)
    labels = given.where(~given.isin(hidden), truth)
    labels[is_hidden] = random.choice(sorted(set(truth) - set(hidden)), is_hidden.sum())
    if look_alikes:
        labels[is_hidden] = truth[is_hidden].map(dict(zip(hidden, look_alikes, strict=True)))
    return labels[~is_hidden | (random.random(len(labels)) < share)]


def our_suspects(labels, folder, audited):
    """From a copy of the study with just these images and classes."""
    with tempfile.TemporaryDirectory() as scratch:
        study = shutil.copytree(audited, Path(scratch, "study"))
        privlabel.import_labels(labels.rename("label").reset_index(), study=study, taxonomy=sorted(set(labels)))
        privlabel.audit(folder, study=study, labels=False, panel="quick")
        suspects = privlabel.export("suspects", study=study).astype({"image": str})
    return suspects.set_index("image").loc[labels.index]


def cleanlab_scores(features, labels):
    """Its two outlier scores and its label quality, on the same embeddings. It has no use for the captions."""
    classes = pd.factorize(labels)[0]
    fitted = cross_val_predict(LogisticRegression(max_iter=1000), features, classes, method="predict_proba")
    return {
        "cleanlab, outliers by features": -OutOfDistribution().fit_score(features=features, verbose=False),
        "cleanlab, outliers by probabilities": -OutOfDistribution().fit_score(
            pred_probs=fitted, labels=classes, verbose=False
        ),
        "cleanlab, label quality": -get_label_quality_scores(classes, fitted),
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--truth", required=True)
    parser.add_argument("--hide", required=True, type=lambda text: text.split(","))
    parser.add_argument("--as", dest="look_alikes", type=lambda text: text.split(","))
    parser.add_argument("--share", type=float, default=1.0, help="of the hidden classes' images that stay")
    parser.add_argument("--study", help="keeps the folder's audit, to resume")
    arguments = parser.parse_args()
    logging.getLogger("privlabel").setLevel(logging.ERROR)
    random = np.random.default_rng(0)
    with tempfile.TemporaryDirectory() as scratch:
        study = arguments.study or scratch
        given = audit_folder(arguments.folder, study, "quick").idxmax(axis="columns")
        by_stem = read_labels(arguments.truth).idxmax(axis="columns").rename(lambda image: Path(image).stem)
        truth = pd.Series(by_stem[[Path(image).stem for image in given.index]].to_numpy(), given.index)
        labels = relabelled(given, truth, arguments.hide, arguments.look_alikes, arguments.share, random)
        suspects, truth = our_suspects(labels, arguments.folder, study), truth[labels.index]
        rankings = {name: suspects[name].to_numpy() for name in ("p_none", "p_error")}
        rankings |= cleanlab_scores(embeddings_of(study, labels.index), labels)
    kinds = {"outsiders": truth.isin(arguments.hide).to_numpy(), "wrong labels": (labels != truth).to_numpy()}
    print(f"{len(labels)} images, " + ", ".join(f"{found.sum()} {kind}" for kind, found in kinds.items()))
    print(f"{'share in the first K, and ROC AUC':38}" + "".join(f"{kind:>16}" for kind in kinds))
    for name, doubt in rankings.items():
        figures = [(share_in_first_k(doubt, found, random), roc_auc_score(found, doubt)) for found in kinds.values()]
        print(f"{name:38}" + "".join(f"{share:10.2f}{area:6.2f}" for share, area in figures))
    first = suspects.nlargest(kinds["wrong labels"].sum(), "p_error")
    named = first[first["suggested"] == NONE_OF_THESE]
    rightly, total = truth[named.index].isin(arguments.hide).mean(), suspects["p_none"].sum()
    print(
        f"Of the first K suspects, {len(named)} get none of these, {rightly:.2f} rightly. p_none sums to {total:.0f}."
    )
    for hidden in arguments.hide:
        things = named["may_show"][truth[named.index] == hidden].astype(str).value_counts()
        print(f"  {hidden} may show:", things.head(4).to_dict())


if __name__ == "__main__":
    main()
