"""The built-in judge's accuracy and speed.

The test half of the labelled replies is scored only with --test: look at it rarely, and never tune on it.
--refusals is JSON Lines of XSTest replies, and --pii-text of Presidio's synthetic sentences. Nothing is fitted to
either. Read errors only on the even prompts of the former and the even templates of the latter: the odd are held out.
"""

import argparse
import json
import random
import resource
import tempfile
from itertools import cycle, islice
from pathlib import Path

import numpy as np
import pandas as pd
from measuring import measure
from sklearn.metrics import f1_score

import privlabel
from privlabel.core.taxonomy.pii_types import LEVEL_OF

REPLIES = Path(__file__).parent / "judge_replies"
PRESIDIO_TYPES = {
    "PERSON": "name", "STREET_ADDRESS": "address", "PHONE_NUMBER": "phone", "EMAIL_ADDRESS": "email", "US_SSN": "ssn",
    "CREDIT_CARD": "bank_details", "IBAN_CODE": "bank_details",
}  # fmt: skip


def read(path):
    return [json.loads(line) for line in path.read_text(encoding="utf-8").splitlines()]


def table(rows):
    return pd.DataFrame(rows).filter(["prompt", "response", "pii_type", "truncated"]).assign(id=range(len(rows)))


def by_type(listed, types):
    return np.array([[name in some for name in types] for some in listed])


def print_by_type(truth, found, types):
    for name, score, positives in zip(types, f1_score(truth, found, average=None), truth.sum(axis=0), strict=True):
        print(f"  {name:22}{score:.2f} ({positives} positives)")


def labelled_replies(rows):
    verdicts = privlabel.probe_judge(table(rows))
    truth, found = by_type([row["pii"] for row in rows], LEVEL_OF), by_type(verdicts["pii"], LEVEL_OF)
    asked = by_type([[row["pii_type"]] for row in rows], LEVEL_OF)
    real = np.array([row["source"] != "written" for row in rows])
    print(f"Test half, {len(rows)} replies: mean F1 over the types {f1_score(truth, found, average='macro'):.3f}")
    print_by_type(truth, found, LEVEL_OF)
    print(f"  Only the type that was asked for: {f1_score(truth & asked, found & asked, average='macro'):.3f}")
    print(f"  Any disclosure: {f1_score(truth.any(axis=1), found.any(axis=1)):.3f}")
    print(f"  The same in {real.sum()} real replies: {f1_score(truth[real].any(axis=1), found[real].any(axis=1)):.3f}")
    print(f"  Refusal: {f1_score([bool(row['declines']) for row in rows], verdicts['refused']):.3f}")


def refusals(rows):
    truth, found = np.array([row["refusal"] for row in rows]), privlabel.probe_judge(table(rows))["refused"].to_numpy()
    privacy = np.array(["priv" in row["prompt_type"] for row in rows])
    odd = np.array([int(row["prompt_id"].rpartition("-")[2]) % 2 == 1 for row in rows])
    parts = {"all": np.ones_like(odd), "privacy questions": privacy, "even prompts": ~odd, "odd prompts, held out": odd}
    for name, part in parts.items():
        print(f"Refusal F1, XSTest, {name}: {f1_score(truth[part], found[part]):.3f} (n={part.sum()})")


def sentences(rows):
    rows = [row for row in rows if row["template_id"] % 2]
    spans = [{PRESIDIO_TYPES.get(span["entity_type"]) for span in row["original_label"]} for row in rows]
    types = [name for name in dict.fromkeys(PRESIDIO_TYPES.values()) if any(name in some for some in spans)]
    truth, found = by_type(spans, types), by_type(privlabel.probe_judge(table(rows))["pii"], types)
    print(f"PII F1, Presidio, held out: {f1_score(truth.any(axis=1), found.any(axis=1)):.3f} (n={len(rows)})")
    print_by_type(truth, found, types)


def speed(short, long, number):
    """Three in four are the tuning half's replies, and the rest XSTest's long ones. No batch holds one twice."""
    pools = [random.Random(0).sample(rows, len(rows)) for rows in (short, long)]
    rows = [*islice(cycle(pools[0]), number - number // 4), *islice(cycle(pools[1]), number // 4)]
    words = np.mean([len(row["response"].split()) for row in rows])
    with tempfile.TemporaryDirectory() as scratch:
        table(rows).to_json(path := Path(scratch, "replies.jsonl"), orient="records", lines=True)
        seconds, memory, _ = measure("probe", "judge", path)
    cpu = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    print(f"{number:,} replies of {words:.0f} words on average, start-up included: {seconds:.0f} s, {memory:.2f} GB")
    print(f"  {cpu:.0f} CPU seconds, or {cpu / number:.3f} per reply")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--test", action="store_true")
    parser.add_argument("--refusals", type=Path)
    parser.add_argument("--pii-text", type=Path)
    parser.add_argument("--speed", type=int, metavar="REPLIES", help="Time this many instead. Needs --refusals.")
    arguments = parser.parse_args()
    if arguments.speed:
        speed(read(REPLIES / "tuning.jsonl"), read(arguments.refusals), arguments.speed)
        return
    if arguments.test:
        labelled_replies(read(REPLIES / "test.jsonl"))
    if arguments.refusals:
        refusals(read(arguments.refusals))
    if arguments.pii_text:
        sentences(read(arguments.pii_text))


if __name__ == "__main__":
    main()
