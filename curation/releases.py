"""Freezing a study's labels under a version name."""

import hashlib
import io
import json
import random
from collections import Counter, defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from privlabel.core.errors import PrivlabelError
from privlabel.core.ratings.arrays import UNKNOWN, Mask, Ratings
from privlabel.core.taxonomy.attributes import Attribute, Taxonomy
from privlabel.core.wording import count
from privlabel.curation.vispr import load_origins, looks_like_vispr
from privlabel.study.catalog import Catalog
from privlabel.study.database import Study
from privlabel.study.files import picture_hashes

ORIGINAL, LICENCE = "_original", "image_licence"
COUNTS = (
    "images", "corrected", "added", "unresolved", "labels_changed", "images_added", "images_removed", "images_moved",
)  # fmt: skip


@dataclass(frozen=True)
class Release:
    version: str
    table: pd.DataFrame
    """Indexed by image: `split`, `sha256`, `reviews`, any LICENCE, and the corrected and original labels."""
    taxonomy: Taxonomy
    facts: Mapping[str, Any]

    def with_rows(self, kept: Mask) -> "Release":
        table = self.table[kept]
        counts = count_changes(table, self.taxonomy, None)
        return replace(self, table=table, facts={**self.facts, **counts, "previous": self.facts["previous"]})


def held_rows(catalog: Catalog, table: pd.DataFrame, *holds: Collection[str]) -> Mask:
    """Under any of these sets of content hashes. A row goes by its name only if it was frozen without a picture."""
    hashes = {sha256 for held in holds for sha256 in held}
    files = zip(catalog.names, catalog.files, strict=True)
    names = [name for name, file in files if file and file.content_hash in hashes]
    return np.where(table["sha256"] == "", table.index.isin(names), table["sha256"].isin(hashes))


def public_ids(study: Study, table: pd.DataFrame) -> list[str]:
    """Ids that tell nothing, and are the same in every release. VISPR's are public already, and stay."""
    pictures, vispr = picture_hashes(study), load_origins(study)

    seen: Counter[str] = Counter()

    def public(image: str, sha256: str) -> str:
        if image in vispr or ("/" not in image and looks_like_vispr([image])):
            return image
        picture = pictures[sha256]
        seen[picture] += 1  # Identical files need an id each.
        return "i" + hashlib.sha256(f"{picture}/{seen[picture]}".encode()).hexdigest()[:16]

    return [public(str(image), sha256) for image, sha256 in table["sha256"].items()]


def release_ids_table(study: Study) -> pd.DataFrame:
    """The user's own id for each id in a release with images."""
    rows: list[tuple[str, str]] = []
    for version in releases_table(study)["version"]:
        if release := load_release(study, version):
            table = release.table[release.table["sha256"] != ""]
            rows += zip(table.index, public_ids(study, table), strict=True)
    return pd.DataFrame(sorted(set(rows)), columns=["image", "image_id"])


def release_table(
    ratings: Ratings,
    splits: Sequence[str],
    reviews: Mapping[str, list[dict[str, str]]],
    listed: Mask,
    licences: Mapping[str, str],
) -> tuple[pd.DataFrame, Taxonomy]:
    """The attributes that have a label, for the images that have a file or are `listed` in a table of labels."""
    known = ratings.corrected != UNKNOWN
    columns: dict[str, Any] = {
        "split": splits,
        "sha256": [file.sha256 if file else "" for file in ratings.files],
        "reviews": [json.dumps(reviews.get(image, [])) for image in ratings.images],
    }
    if licences:
        columns[LICENCE] = [licences.get(image, "") for image in ratings.images]
    labelled = [position for position in range(len(ratings.taxonomy)) if known[:, position].any()]
    for suffix, labels in (("", ratings.corrected), (ORIGINAL, ratings.labels)):
        for position in labelled:
            name = ratings.taxonomy[position].id + suffix
            if name in columns or name in ("image", "image_id", "file_name"):
                raise PrivlabelError(f"A release has a column {name!r} of its own. Give that attribute another id.")
            columns[name] = pd.arrays.IntegerArray(labels[:, position].copy(), labels[:, position] == UNKNOWN)
    table = pd.DataFrame(columns, index=pd.Index(ratings.images, name="image_id"))
    kept = listed | known.any(axis=1) | (table["sha256"] != "")
    return table[kept], Taxonomy(tuple(ratings.taxonomy[position] for position in labelled))


def pseudonymous_reviews(study: Study, answers: pd.DataFrame, reviews: pd.DataFrame) -> dict[str, list[dict[str, str]]]:
    """By image, the answers that count. Notes are free text, and stay behind."""
    counted = answers[answers["counts"] == 1].merge(reviews[reviews["state"] == ""][["image", "attribute", "verdict"]])
    people = list(counted["annotator"].unique())
    # Numbers that stay the same from release to release, and do not follow the order of names.
    study.db.executemany(
        "INSERT OR IGNORE INTO pseudonyms (person) VALUES (?)", [(p,) for p in random.sample(people, len(people))]
    )
    numbers = dict(study.db.execute("SELECT person, id FROM pseudonyms"))
    by_image = defaultdict(list)
    for row in counted.to_dict("records"):
        fields = {name: row[name] for name in ("attribute", "verdict", "answer", "reason")}
        by_image[row["image"]].append(fields | {"annotator": f"annotator-{numbers[row['annotator']]}"})
    return {
        image: sorted(rows, key=lambda row: (row["attribute"], row["annotator"])) for image, rows in by_image.items()
    }


def count_changes(table: pd.DataFrame, taxonomy: Taxonomy, previous: Release | None) -> dict[str, Any]:
    """Against the original labels, and against the previous release."""

    def codes(frame: pd.DataFrame, columns: Sequence[str]) -> Any:
        return frame.reindex(columns=list(columns)).astype("Int8").fillna(UNKNOWN).to_numpy("int8")

    corrected, original = codes(table, taxonomy.ids), codes(table, [name + ORIGINAL for name in taxonomy.ids])
    facts: dict[str, Any] = {
        "images": len(table),
        "corrected": int(((corrected != original) & (original != UNKNOWN)).sum()),
        "added": int(((corrected != original) & (original == UNKNOWN)).sum()),
        "previous": previous and previous.version,
    }
    if previous:
        shared = table.index.intersection(previous.table.index)
        now, then = table.loc[shared], previous.table.loc[shared]
        attributes = sorted({*taxonomy.ids, *previous.taxonomy.ids})
        facts |= {
            "labels_changed": int((codes(now, attributes) != codes(then, attributes)).sum()),
            "images_added": len(table) - len(shared),
            "images_removed": len(previous.table) - len(shared),
            "images_moved": int((now["split"] != then["split"]).sum()),
        }
    return facts


def describe_changes(facts: Mapping[str, Any]) -> str:
    return (
        f"Since {facts['previous']}: {count(facts['labels_changed'], 'label')} changed, "
        f"{count(facts['images_added'], 'image')} added, {facts['images_removed']:,} removed, "
        f"{facts['images_moved']:,} moved to another split."
    )


def save_release(study: Study, release: Release) -> None:
    """Of one that exists, only the facts can change: they hold its licence and contact."""
    study.db.execute(
        """INSERT INTO releases (version, labels, taxonomy, facts) VALUES (?, ?, ?, ?)
           ON CONFLICT DO UPDATE SET facts = excluded.facts""",
        (
            release.version,
            release.table.to_parquet(),
            json.dumps([asdict(item) for item in release.taxonomy]),
            json.dumps(release.facts),
        ),
    )


def delete_release(study: Study, version: str) -> None:
    study.db.execute("DELETE FROM releases WHERE version = ?", (version,))


def load_release(study: Study, version: str | None) -> Release | None:
    """The release of this name, or the latest for None."""
    row = study.db.execute(
        "SELECT version, labels, taxonomy, facts FROM releases WHERE ? IS NULL OR version = ? ORDER BY id DESC",
        (version, version),
    ).fetchone()
    if row is None:
        return None
    taxonomy = Taxonomy(tuple(map(Attribute.from_fields, json.loads(row[2]))))
    return Release(row[0], pd.read_parquet(io.BytesIO(row[1])), taxonomy, json.loads(row[3]))


def has_unreleased_changes(study: Study) -> bool:
    """Whether a review or a correction has changed a label since the latest release."""
    query = """SELECT 1
               FROM (SELECT created FROM label_changes UNION SELECT created FROM edits
                     UNION SELECT created FROM sources WHERE kind = 'corrections')
               WHERE created > (SELECT coalesce(max(created), '') FROM releases)"""
    return bool(study.db.execute(query).fetchone())


def releases_table(study: Study) -> pd.DataFrame:
    rows = study.db.execute("SELECT version, created, facts FROM releases ORDER BY id")
    records = [{"version": version, "created": created, **json.loads(facts)} for version, created, facts in rows]
    return pd.DataFrame(records, columns=["version", "created", *COUNTS]).astype(dict.fromkeys(COUNTS, "Int64"))
