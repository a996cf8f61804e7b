"""Spoil K labels on purpose, and measure the precision among the first K suspects.

scripts/benchmark suspects LABELS              a wide label file, with a simulated panel
scripts/benchmark suspects --study STUDY       a study's own labels and votes
"""

import argparse
import logging
import tempfile

import numpy as np
import pandas as pd
from cleanlab.rank import get_label_quality_scores
from scipy import stats
from scipy.special import logit
from simulation import simulate_votes
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_val_predict

import privlabel
from privlabel.core.taxonomy_files import vispr_taxonomy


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


def cleanlab_doubt(labels, p_present):
    return 1 - get_label_quality_scores(labels.to_numpy(), np.column_stack([1 - p_present, p_present]))


def fitted_cleanlab_doubt(suspects, votes):
    """cleanlab as its docs advise: on out-of-fold probabilities of a classifier, here on the models' log-odds."""
    wide = votes.pivot(index=["image", "attribute"], columns="model", values="p_present")
    doubt = pd.Series(np.nan, suspects.index)
    for _, rows in suspects.groupby("attribute"):
        features = logit(wide.loc[rows.index].clip(1e-6, 1 - 1e-6))
        fitted = cross_val_predict(LogisticRegression(), features, rows["label"], method="predict_proba")
        doubt.loc[rows.index] = cleanlab_doubt(rows["label"], fitted[:, 1])
    return doubt


def one_trial(truth, votes, spoiled, random):
    with tempfile.TemporaryDirectory() as study:
        privlabel.import_labels(truth.where(~spoiled, 1 - truth), study=study)
        privlabel.import_votes(votes, study=study)
        suspects = privlabel.export("suspects", study=study).set_index(["image", "attribute"])
    wrong = spoiled.stack().reindex(suspects.index).to_numpy()
    mean = suspects["mean_p_present"]
    rankings = {
        "p_error": suspects["p_error"],
        "mean probability": (suspects["label"] - mean).abs(),
        "mean, absent labels only": mean.where(suspects["label"] == 0, -1),
        "cleanlab on the mean": cleanlab_doubt(suspects["label"], mean),
        "cleanlab, fitted": fitted_cleanlab_doubt(suspects, votes),
        "paper's rule": suspects["paper_rule"],
    }
    k = int(wrong.sum())
    ties = random.random(len(wrong))
    result = {name: wrong[np.lexsort((ties, -np.asarray(doubt)))[:k]].mean() for name, doubt in rankings.items()}
    gain = result["p_error"] - result["mean probability"]
    return result | {"p_error minus mean": gain, "sum of p_error / K": suspects["p_error"].sum() / k}


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    source = parser.add_mutually_exclusive_group(required=True)
    source.add_argument("labels", nargs="?")
    source.add_argument("--study")
    parser.add_argument("--share", type=float, default=0.1, help="of the positives to remove")
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--answers-only", action="store_true", help="round the probabilities to answers")
    arguments = parser.parse_args()
    logging.getLogger("privlabel").setLevel(logging.ERROR)

    with tempfile.TemporaryDirectory() as scratch:
        if arguments.labels:
            privlabel.import_labels(arguments.labels, study=scratch)
        labels = privlabel.export("labels", study=arguments.study or scratch)
    truth = labels.pivot(index="image", columns="attribute", values="label").dropna().astype(int)
    real_votes = arguments.study and privlabel.export("votes", study=arguments.study)
    for scenario, spoil in SCENARIOS.items():
        trials = []
        for seed in range(arguments.seeds):
            random = np.random.default_rng(seed)
            votes = real_votes if arguments.study else simulate_votes(truth, random)
            if arguments.answers_only:
                votes = votes.assign(p_present=(votes["p_present"] > 0.5).astype(float))
            trials.append(one_trial(truth, votes, spoil(truth, arguments.share, random), random))
        results = pd.DataFrame(trials)
        margins = stats.t.ppf(0.975, len(results) - 1) * results.sem()
        print(f"\n{scenario} (mean of {len(results)} seeds, with a 95% interval)")
        for name, mean in results.mean().items():
            print(f"  {name:26}{mean:6.2f} +- {margins[name]:.2f}")


if __name__ == "__main__":
    main()
