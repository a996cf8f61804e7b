"""How often a sampled reply is stored as its opposite, or as NONE though it is clear.

The test replies are scored only with --test, which shows none of them.
"""

import argparse
import time
from pathlib import Path

import pandas as pd

from privlabel.core.prompts.prompt_files import PROMPTS
from privlabel.core.ratings.arrays import ANSWER_NAMES
from privlabel.core.taxonomy.taxonomy_tables import vispr_taxonomy
from privlabel.evaluation.raters.reply_parser import with_answers
from privlabel.models.text_encoders import entailment
from privlabel.study.votes import Vote


def read(replies, parser_replies):
    attributes = {attribute.id: attribute for attribute in vispr_taxonomy()}
    votes = [Vote(None, reply=a, parser_reply=b) for a, b in zip(replies["reply"], parser_replies, strict=True)]
    votes = with_answers(PROMPTS["paper"], [attributes[name] for name in replies["attribute"]], votes)
    return replies.assign(answer=[ANSWER_NAMES[vote.answer] for vote in votes])


def print_figures(title, replies):
    clear, answered = replies["label"] != "none", replies["answer"] != "none"
    reversed_ = clear & answered & (replies["answer"] != replies["label"])
    print(
        f"{title}: {len(replies)} replies, {reversed_.sum()} reversed ({reversed_.mean():.1%}), "
        f"{(clear & ~answered).sum()} of {clear.sum()} clear ones NONE ({(~answered[clear]).mean():.1%}), "
        f"{(~clear & answered).sum()} of {(~clear).sum()} unclear ones answered"
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--test", action="store_true")
    name = "test" if parser.parse_args().test else "tuning"
    replies = pd.read_json(Path(__file__).parent / "label_replies" / f"{name}.jsonl", lines=True, dtype=False)
    entailment([("It is loaded.", "It is ready.")])
    started = time.perf_counter()
    replies = read(replies, [None] * len(replies))
    print(f"{len(replies) / (time.perf_counter() - started):.1f} replies a second")
    print_figures("All, by rules", replies)
    if len(real := replies[replies["source"] != "written"]):
        print_figures("Written", replies[replies["source"] == "written"])
        print_figures("Real, by rules", real)
        print_figures("Real, with the model as its own parser", read(real, real["parser_reply"]))
    if name == "tuning":
        for row in replies[replies["answer"] != replies["label"]].itertuples():
            print(f"{row.label} read as {row.answer}: {row.attribute} {row.reply!r}")


if __name__ == "__main__":
    main()
