"""How well a panel, without labels, orders the images of a folder with a labels.csv. A kept --study resumes."""

import argparse
import logging
import tempfile

import pandas as pd
from folders import audit_folder
from sklearn.metrics import average_precision_score, roc_auc_score

import privlabel


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder")
    parser.add_argument("--panel", default="small")
    parser.add_argument("--dtype")
    parser.add_argument("--study")
    arguments = parser.parse_args()
    logging.getLogger("privlabel").setLevel(logging.ERROR)
    with tempfile.TemporaryDirectory() as scratch:
        study = arguments.study or scratch
        labels = (
            audit_folder(arguments.folder, study, arguments.panel, dtype=arguments.dtype)
            .stack()
            .dropna()
            .rename("label")
            .reset_index()
        )
        votes = privlabel.export("votes", study=study).rename(columns={"run": "rater", "p_present": "score"})
        scores = [votes, privlabel.export("scores", study=study).assign(rater="export scores")]
        for run in privlabel.runs_list(study=study).query("in_panel and votes == 0")["run"]:
            scores.append(privlabel.export("scores", study=study, runs=[run]).assign(rater=run))
    cells = pd.concat(scores).astype({"image": str, "attribute": str}).merge(labels)
    for measure in (roc_auc_score, average_precision_score):
        values = {key: measure(rows["label"], rows["score"]) for key, rows in cells.groupby(["attribute", "rater"])}
        table = pd.Series(values).unstack()
        table.loc["mean"] = table.mean()
        print(f"\n{measure.__name__}\n{table.round(3).to_string()}")


if __name__ == "__main__":
    main()
