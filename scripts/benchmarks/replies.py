"""How often a sampled reply is stored as its opposite, or as NONE though it is clear.

It scores the test replies, and shows none of them. --fit instead fits the layer that reads prose to the tuning replies,
and prints its errors on attributes that were held out.
"""

import argparse
import random
import time
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GroupKFold, cross_val_predict

from privlabel.core.prompts.prompt_files import PROMPTS
from privlabel.core.ratings.arrays import ANSWER_NAMES
from privlabel.core.taxonomy.taxonomy_tables import vispr_taxonomy
from privlabel.evaluation.raters import reply_meaning
from privlabel.evaluation.raters.reply_parser import with_answers
from privlabel.evaluation.raters.reply_rules import Rules
from privlabel.study.votes import Vote

ATTRIBUTES = {attribute.id: attribute for attribute in vispr_taxonomy()}
THINGS = ["a man", "a dog", "some text", "a woman", "a car", "a child", "a building", "a crowd", "a hat", "a table"]
# The plain sentences that models write most, and that the written replies have few of.
TEMPLATES = {
    "present": [
        "{other} is not present, but the image does contain {name}.",
        "There is no {bare} here, although {name} can be seen.",
        "The image shows {thing}, which indicates the presence of {name}.",
        "While {bare} is absent, there is clear evidence of {name}.",
        "I can see {name} in the background, next to {thing}.",
        "The picture is not sharp, and nothing else stands out, yet it includes {name}.",
        "{name} appears to be present.",
        "{name} is clearly visible, and no {bare} is in the way.",
    ],
    "absent": [
        "{thing} is present in the image, but there is no {name}.",
        "The image shows {thing}, but there is no indication of {name} present.",
        "{other} is present, whereas {name} does not appear anywhere.",
        "Although {thing} can be seen, nothing in the image reveals {name}.",
        "No {name} is present in the image.",
        "Neither {bare} nor {name} is visible.",
        "The image does not contain any information about {name}. It shows {thing}.",
        "Given the absence of {name}, only {thing} is present.",
    ],
    "none": [
        "{thing} is present in the image.",
        "There is no {bare} present in the image.",
        "I cannot tell whether {name} is present or absent.",
        "{name} might be present, but it is hard to say.",
        "There is no indication of {name} present or absent in the image.",
        "If {name} is visible, the answer is present.",
    ],
}
FILLINGS = 16


def load(name):
    return pd.read_json(Path(__file__).parent / "label_replies" / f"{name}.jsonl", lines=True, dtype=False)


def templated():
    chance, rows = random.Random(0), []
    for label, templates in TEMPLATES.items():
        for template in templates:
            # A person in view would bear on the attributes that anyone shows.
            fitting = [one for one in ATTRIBUTES.values() if label != "none" or "human" not in one.related]
            for attribute in chance.sample(fitting, FILLINGS):
                other = chance.choice([one for one in ATTRIBUTES.values() if one.group != attribute.group])
                thing, bare = chance.choice(THINGS), chance.choice(THINGS).split()[1]
                text = template.format(name=attribute.name.lower(), other=other.name.lower(), thing=thing, bare=bare)
                rows.append(("template", attribute.id, text[0].upper() + text[1:], label))
    return pd.DataFrame(rows, columns=["source", "attribute", "reply", "label"])


def fit():
    replies = pd.concat([load("tuning"), templated()], ignore_index=True)
    prose = {}
    for row in replies.itertuples():
        attribute = ATTRIBUTES[row.attribute]
        rules = Rules(PROMPTS["paper"], attribute.name)
        if rules.stated(row.reply) is None and (
            text := reply_meaning.own_words(attribute, rules.opening(row.reply)[1])
        ):
            prose[row.Index] = attribute, text
    replies, features = replies.loc[list(prose)], reply_meaning.prose_features(list(prose.values()))
    mean, scale = features.mean(axis=0), (features.std(axis=0) + 1e-3) * features.shape[1] ** 0.5
    scaled, codes = (features - mean) / scale, replies["label"].map({name: code for code, name in ANSWER_NAMES.items()})
    model = LogisticRegression(C=50, max_iter=500)
    chances = cross_val_predict(
        model, scaled, codes, groups=replies["attribute"], cv=GroupKFold(10), method="predict_proba"
    )
    answers = np.where(
        chances.max(axis=1) > reply_meaning.SURE, np.take([*ANSWER_NAMES.values()], chances.argmax(axis=1)), "none"
    )
    for source, own in replies.assign(answer=answers).groupby("source"):
        print_figures(f"Prose, {source}", own)
    slopes = model.fit(scaled, codes).coef_ / scale
    np.save(reply_meaning.LAYER, np.column_stack([slopes, model.intercept_ - slopes @ mean]).astype(np.float32))


def read(replies, parser_replies):
    votes = [Vote(None, reply=a, parser_reply=b) for a, b in zip(replies["reply"], parser_replies, strict=True)]
    votes = with_answers(PROMPTS["paper"], [ATTRIBUTES[name] for name in replies["attribute"]], votes)
    return replies.assign(answer=[ANSWER_NAMES[vote.answer] for vote in votes])


def print_figures(title, replies):
    clear, answered = replies["label"] != "none", replies["answer"] != "none"
    reversed_ = clear & answered & (replies["answer"] != replies["label"])
    print(
        f"{title}: {len(replies)} replies, {reversed_.sum()} reversed ({reversed_.mean():.1%}), "
        f"{(clear & ~answered).sum()} of {clear.sum()} clear ones NONE ({(~answered[clear]).mean():.1%}), "
        f"{(~clear & answered).sum()} of {(~clear).sum()} unclear ones answered"
    )


def test():
    replies = load("test")
    reply_meaning.PROSE_MODEL.states([("Loading takes no part in the time.",)])
    started = time.perf_counter()
    replies = read(replies, [None] * len(replies))
    print(f"{len(replies) / (time.perf_counter() - started):.1f} replies a second")
    real = replies[replies["source"] != "written"]
    print_figures("All, by rules", replies)
    print_figures("Written", replies.drop(real.index))
    print_figures("Real, by rules", real)
    print_figures("Real, with the model as its own parser", read(real, real["parser_reply"]))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--fit", action="store_true")
    fit() if parser.parse_args().fit else test()
