"""ROC AUC of the small panel's mean probability on a labelled folder. A kept --study resumes."""

import argparse
import tempfile

from sklearn.metrics import roc_auc_score

import privlabel


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", help="images, with a labels.* file")
    parser.add_argument("--attributes", required=True, help="the labelled ones, separated by commas")
    parser.add_argument("--study")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        study = arguments.study or scratch
        privlabel.audit(arguments.folder, study=study, attributes=arguments.attributes)
        votes, labels, metrics = (privlabel.export(table, study=study) for table in ("votes", "labels", "metrics"))
    cells = votes.groupby(["image", "attribute"], as_index=False)["p_present"].mean().merge(labels)
    table = metrics.pivot(index="model", columns="attribute", values="roc_auc")
    table.loc["the panel's mean"] = {
        a: roc_auc_score(c["label"], c["p_present"]) for a, c in cells.groupby("attribute")
    }
    print(table.assign(mean=table.mean(axis="columns")).round(3).to_string())


if __name__ == "__main__":
    main()
