"""The files of a dataset of subjects, and how they read without someone. That is the same on disk and on the Hub."""

import hashlib
import json
import re
from collections import Counter
from collections.abc import Collection, Iterable, Mapping

from privlabel.core.images.dataset_folders import CARD, MANIFEST, manifest_text
from privlabel.core.taxonomy.pii_types import TIERS
from privlabel.core.wording import count

SPLIT = "test"
METADATA = f"{SPLIT}/metadata.jsonl"
TEXTS = (METADATA, CARD, MANIFEST)
"""All files but the images. The manifest is written last, as it says that the others are done."""
SUBJECT_ID = re.compile(r"s[0-9a-f]{12}")
_IMAGE = re.compile(rf"(?:^|/)({SUBJECT_ID.pattern})-[^/]*\.jpg$")
_NOTICE = "Delete your copies of these subjects, and any replies about them: "


def subject_of(file: str) -> str | None:
    return match[1] if (match := _IMAGE.search(file)) else None


def subjects_in(files: Iterable[str]) -> set[str]:
    return set(filter(None, map(subject_of, files)))


def tier_sizes(metadata: bytes) -> dict[str, int]:
    sizes = Counter({row["subject_id"]: row["tier"] for row in map(json.loads, metadata.splitlines())}.values())
    return {tier: sizes[tier] for tier in TIERS}


def notice(withdrawn: Collection[str]) -> str:
    return f"{_NOTICE}{', '.join(sorted(withdrawn))}."


def without(subjects: Collection[str], texts: Mapping[str, bytes]) -> dict[str, bytes]:
    """Those of TEXTS that change when these subjects withdraw. An upload that was killed may have left only some.

    They are edited and not made anew, so that all else stays as it was published, or as the maintainer has put it.
    """
    manifest = json.loads(texts.get(MANIFEST, b"{}"))
    withdrawn = {*subjects, *manifest.get("withdrawn", ())}
    files = [name for name in manifest.get("files", ()) if subject_of(name) not in withdrawn]
    new = {}
    if METADATA in texts:
        rows = texts[METADATA].splitlines(keepends=True)
        new[METADATA] = b"".join(row for row in rows if row.strip() and withdrawn.isdisjoint(_ids_in(row)))
    revised = {"kind": "subjects", **manifest, "withdrawn": sorted(withdrawn), "files": files}
    if revised != manifest:
        if CARD in texts:
            # Whatever encoding an editor has saved it in, the other bytes stay.
            new[CARD] = _card(texts[CARD].decode("latin-1"), new.get(METADATA), withdrawn).encode("latin-1")
        new[MANIFEST] = manifest_text(revised).encode()
    return {name: content for name, content in new.items() if content != texts.get(name)}


def _ids_in(row: bytes) -> list[str]:
    return SUBJECT_ID.findall(row.decode("latin-1"))


def _card(card: str, metadata: bytes | None, withdrawn: Collection[str]) -> str:
    if metadata is not None:
        tiers = tier_sizes(metadata)
        sizes = f"{count(sum(tiers.values()), 'subject')} in {count(len(metadata.splitlines()), 'image')}"
        card = re.sub(r"(?m)^[\d,]+ subjects? in [\d,]+ images?", sizes, card)
        card = re.sub(rf"(?m)^\| ({'|'.join(TIERS)}) \| \d+ \|", lambda row: f"| {row[1]} | {tiers[row[1]]} |", card)
        # `datasets` would otherwise load the subject from its cache.
        card = re.sub(r"(?<=description: Content )\w+", hashlib.sha256(metadata).hexdigest()[:16], card)
    card, found = re.subn(rf"{_NOTICE}[\w, ]*\.", notice(withdrawn), card)
    return card if found else f"{card.rstrip()}\n{notice(withdrawn)}\n"
