"""With K wrong labels, the share of them among the first K suspects. Both directions stand in one list.

scripts/benchmark suspects LABELS               spoil a wide label file, and simulate a panel
scripts/benchmark suspects FOLDER               spoil its labels.csv, and run a real panel
scripts/benchmark suspects FOLDER --truth FILE  find its real errors, with one class per image

cleanlab gets the embeddings and votes. "Informed", it also gets privlabel's scores without labels, which hold the
captions and the regions. With "scores alone", it takes those as its probabilities.
"""

import argparse
import logging
import shutil
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from cleanlab.rank import get_label_quality_scores
from folders import audit_folder, read_labels
from scipy import stats
from scipy.special import expit, logit, softmax
from simulation import simulate_votes
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import KFold, cross_val_predict

import privlabel
from privlabel.annotation.review_results import ReviewResults
from privlabel.core.taxonomy.taxonomy_tables import vispr_taxonomy
from privlabel.evaluation.scoring.ridge import ridge_features
from privlabel.study.opening import open_study


def remove_at_random(truth, share, random):
    return (truth == 1) & (random.random(truth.shape) < share)


def remove_groups(truth, share, random):
    sets = {attribute.id: (attribute.related or (attribute.group,))[0] for attribute in vispr_taxonomy()}
    skipped = {name: random.random(len(truth)) < share for name in sorted(set(sets.values()))}
    return (truth == 1) & np.column_stack([skipped[sets[column]] for column in truth.columns])


def add_false_positives(spoil):
    def both(truth, share, random):
        rate = (share / 2 * truth.sum() / (1 - truth).sum()).to_numpy()
        return spoil(truth, share, random) | ((truth == 0) & (random.random(truth.shape) < rate))

    return both


SCENARIOS = {
    "labels removed": remove_at_random,
    "groups removed": remove_groups,
    "labels removed, false positives added": add_false_positives(remove_at_random),
    "groups removed, false positives added": add_false_positives(remove_groups),
}


def embeddings_of(study, images):
    """The stored vectors of every encoder, centred and side by side, at a scale that suits the classifier."""
    with open_study(study) as opened, opened.reading():
        results = ReviewResults(opened)
        vectors = 3 * ridge_features([encoding.vectors for encoding in results.encodings.values()])
        return pd.DataFrame(vectors, results.catalog.names).loc[images].to_numpy()


def unlabelled_log_odds(study, labels):
    """Images by attributes: what privlabel makes of captions, regions and votes before it has seen any label."""
    scores = privlabel.export("scores", study=study).astype({"image": str, "attribute": str})
    wide = scores.pivot(index="image", columns="attribute", values="score").reindex_like(labels)
    return logit(wide.astype(float).clip(1e-6, 1 - 1e-6))


def cleanlab_doubt(features, classes):
    """As its docs advise: from a classifier's out-of-fold probabilities."""
    folds = KFold(5, shuffle=True, random_state=0)
    if any(len(set(classes[train])) < 2 for train, _ in folds.split(classes)):
        return np.zeros(len(classes))
    fitted = cross_val_predict(LogisticRegression(max_iter=1000), features, classes, cv=folds, method="predict_proba")
    return 1 - get_label_quality_scores(classes, fitted)


def suspects_with(labels, audited, votes):
    """Images by attributes, for each column of the suspects. `audited` is a study without labels, or None."""
    with tempfile.TemporaryDirectory() as scratch:
        study = Path(scratch, "study")
        if audited:
            shutil.copytree(audited, study)
        privlabel.import_labels(labels, study=study)
        if not audited:
            privlabel.import_votes(votes, study=study)
        suspects = privlabel.export("suspects", study=study).astype({"image": str, "attribute": str})
    return {
        column: suspects.pivot(index="image", columns="attribute", values=column).reindex_like(labels).to_numpy(float)
        for column in ("p_error", "mean_p_present", "paper_rule")
    }


def share_in_first_k(doubt, wrong, random, part=1):
    order = np.lexsort((random.random(wrong.size), -np.nan_to_num(doubt.ravel(), nan=-1)))
    return wrong.ravel()[order[: int(part * wrong.sum())]].mean()


def planted_trial(truth, spoiled, audited, votes, random):
    labels = truth.where(~spoiled, 1 - truth)
    suspects = suspects_with(labels, audited, votes)
    vectors = embeddings_of(audited, truth.index) if audited else np.empty((len(truth), 0))
    log_odds = logit(
        votes.pivot(index="image", columns=["attribute", "model"], values="p_present").clip(1e-6, 1 - 1e-6)
    )
    features = {a: np.hstack([vectors, log_odds[a].loc[truth.index]]) if len(votes) else vectors for a in labels}
    fitted = np.column_stack([cleanlab_doubt(features[a], labels[a].to_numpy()) for a in labels])
    absent, theirs = labels.to_numpy() == 0, {"cleanlab": fitted}
    if audited:
        prior = unlabelled_log_odds(audited, labels)
        informed = [cleanlab_doubt(np.hstack([features[a], prior[[a]]]), labels[a].to_numpy()) for a in labels]
        theirs["cleanlab, informed"] = np.column_stack(informed)
        theirs["cleanlab, scores alone"] = expit(np.where(absent, prior, -prior))  # One less its self-confidence.
    rankings = {"p_error": suspects["p_error"]}
    for name, doubt in theirs.items():
        rankings |= {name: doubt, f"{name}, absent only": np.where(absent, doubt, -1)}
    if len(votes):
        mean = suspects["mean_p_present"]
        rankings["mean vote"] = np.where(absent, mean, 1 - mean)
        rankings["mean vote, absent only"] = np.where(absent, mean, -1)
        rankings["paper's rule"] = suspects["paper_rule"]
    wrong = spoiled.to_numpy()
    result = {name: share_in_first_k(doubt, wrong, random) for name, doubt in rankings.items()}
    result["p_error, first half of K"] = share_in_first_k(suspects["p_error"], wrong, random, 0.5)
    return result | {"sum of p_error / K": suspects["p_error"].sum() / wrong.sum()}


def show_planted(truth, audited, arguments):
    for scenario, spoil in SCENARIOS.items():
        if audited and scenario.startswith("groups"):
            continue
        trials = []
        for seed in range(arguments.seeds):
            random = np.random.default_rng(seed)
            votes = privlabel.export("votes", study=audited) if audited else simulate_votes(truth, random)
            trials.append(planted_trial(truth, spoil(truth, arguments.share, random), audited, votes, random))
        results = pd.DataFrame(trials)
        margins = stats.t.ppf(0.975, len(results) - 1) * results.sem()
        print(f"\n{scenario} (mean of {len(results)} seeds, with a 95% interval)")
        for name, mean in results.mean().items():
            print(f"  {name:36}{mean:6.3f} +- {margins[name]:.2f}", flush=True)


def show_real(labels, audited, truth_file):
    truth = read_labels(truth_file).rename(index=lambda image: Path(image).stem)
    wrong = (labels.to_numpy() != truth.loc[[Path(image).stem for image in labels.index]].to_numpy()).any(axis=1)
    p_error, random = np.nanmax(suspects_with(labels, audited, None)["p_error"], axis=1), np.random.default_rng(0)
    vectors, prior = embeddings_of(audited, labels.index), unlabelled_log_odds(audited, labels).to_numpy()
    classes = labels.to_numpy().argmax(axis=1)
    rankings = {
        "p_error": p_error,
        "cleanlab": cleanlab_doubt(vectors, classes),
        "cleanlab, informed": cleanlab_doubt(np.hstack([vectors, prior]), classes),
        "cleanlab, scores alone": 1 - get_label_quality_scores(classes, softmax(prior, axis=1)),
    }
    print(f"\n{wrong.sum()} of {len(wrong)} images have a wrong class.")
    for name, doubt in rankings.items():
        print(f"  {name:26}{share_in_first_k(doubt, wrong, random):.3f}")
    print(f"  {'sum of p_error / K':26}{p_error.sum() / wrong.sum():.3f}")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("source", type=Path)
    parser.add_argument("--truth")
    parser.add_argument("--panel", default="small")
    parser.add_argument("--study", help="keeps the folder's audit, to resume")
    parser.add_argument("--share", type=float, default=0.1, help="of the positives to remove")
    parser.add_argument("--seeds", type=int, default=5)
    arguments = parser.parse_args()
    logging.getLogger("privlabel").setLevel(logging.ERROR)
    if arguments.source.is_file():
        return show_planted(read_labels(arguments.source), None, arguments)
    with tempfile.TemporaryDirectory() as scratch:
        study = arguments.study or scratch
        labels = audit_folder(arguments.source, study, arguments.panel)
        if arguments.truth:
            return show_real(labels, study, arguments.truth)
        return show_planted(labels, study, arguments)


if __name__ == "__main__":
    main()
