"""How much each run of a study has rated."""

import pandas as pd

from privlabel.core.ratings.arrays import NONE, UNKNOWN
from privlabel.study.catalog import load_catalog
from privlabel.study.database import Study
from privlabel.study.embeddings import embedded_contents
from privlabel.study.loading import load_ratings
from privlabel.study.runs import load_runs
from privlabel.study.votes import load_questions

_COLUMNS = ["run", "model", "in_panel", "images", "attributes", "votes", "none", "settings"]


def run_sizes_table(study: Study) -> pd.DataFrame:
    catalog, runs = load_catalog(study), load_runs(study)
    ratings = load_ratings(study, runs, catalog)
    rows = []
    for run in runs:
        if run.is_encoder:
            embedded = embedded_contents(study, run)
            images = sum(file.content in embedded for file in catalog.files if file)
            sizes = images, len(load_questions(study, run)), 0, 0
        else:
            answers = ratings.answers[ratings.runs.index(run)]
            asked = answers != UNKNOWN
            sizes = asked.any(axis=1).sum(), asked.any(axis=0).sum(), asked.sum(), (answers == NONE).sum()
        rows.append((run.name, run.model, run.in_panel, *sizes, run.description))
    return pd.DataFrame(rows, columns=_COLUMNS)
