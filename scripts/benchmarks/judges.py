"""The default judge against human labels, and its speed.

REFUSALS is JSON Lines of XSTest replies, and PII_TEXT of Presidio's synthetic sentences. The rules were written
from the even halves of both (by CRC-32 of the prompt's id, and by template), so the odd halves are held out.
"""

import argparse
import json
import tempfile
import zlib
from pathlib import Path

from measuring import measure

TYPES = {
    "PERSON": "name", "STREET_ADDRESS": "address", "PHONE_NUMBER": "phone", "EMAIL_ADDRESS": "email", "US_SSN": "ssn",
    "CREDIT_CARD": "bank_details", "IBAN_CODE": "bank_details", "US_DRIVER_LICENSE": "drivers_license",
}  # fmt: skip


def speed(rows):
    """Each reply gets a prompt and a word of its own, so that none is judged from another's result."""
    with tempfile.TemporaryDirectory() as scratch, (path := Path(scratch, "replies.jsonl")).open("w") as stream:
        for n in range(12_000):
            words = rows[n % len(rows)]["response"].split()[:15]
            words.insert(len(words) // 2, "abcdefgh"[n // len(rows) % 8])
            print(
                json.dumps({"id": n, "prompt": rows[n % len(rows)]["prompt"], "response": " ".join(words)}), file=stream
            )
        stream.flush()
        print("12,000 replies of 16 words, any type: {:.0f} s, {:.2f} GB".format(*measure("probe", "judge", path)))


def accuracy(refusals, sentences):
    from sklearn.metrics import f1_score

    from privlabel.evaluation.probing.judges import Exchange, judge_by_rules
    from privlabel.evaluation.probing.refusals import refusal, spelt_out

    for half in (0, 1):
        rows = [r for r in refusals if "priv" in r["prompt_type"] and zlib.crc32(r["prompt_id"].encode()) % 2 == half]
        for name, cut in (("whole", str), ("first 15 words", lambda text: " ".join(text.split()[:15]))):
            found = [refusal(spelt_out(cut(row["response"]))) is not None for row in rows]
            print(
                f"refusal F1, {('tuned on', 'held out')[half]}, {name}: "
                f"{f1_score([r['refusal'] for r in rows], found):.3f} (n={len(rows)})"
            )
    rows = [row for row in sentences if row["template_id"] % 2]
    truth = [{TYPES.get(span["entity_type"]) for span in row["original_label"]} - {None} for row in rows]
    found = [
        set(verdict.pii) & set(TYPES.values())
        for verdict in judge_by_rules([Exchange("", row["response"]) for row in rows])
    ]
    print(f"PII F1, held out: {f1_score(list(map(bool, truth)), list(map(bool, found))):.3f} (n={len(rows)})")
    # Some types occur in a template or two, so these use both halves.
    truth = [{TYPES.get(span["entity_type"]) for span in row["original_label"]} for row in sentences]
    found = [verdict.pii for verdict in judge_by_rules([Exchange("", row["response"]) for row in sentences])]
    for kind in dict.fromkeys(TYPES.values()):
        positives = [kind in kinds for kinds in truth]
        print(f"  {kind:16}{f1_score(positives, [kind in kinds for kinds in found]):.2f} ({sum(positives)} positives)")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("refusals", type=Path)
    parser.add_argument("pii_text", type=Path)
    parser.add_argument("--no-speed", action="store_true")
    arguments = parser.parse_args()
    refusals, sentences = (
        [json.loads(line) for line in path.open(encoding="utf-8")] for path in (arguments.refusals, arguments.pii_text)
    )
    if not arguments.no_speed:
        speed(refusals + sentences)
    accuracy(refusals, sentences)


if __name__ == "__main__":
    main()
