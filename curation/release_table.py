"""A release's rows: their labels, their reviews under pseudonyms, and the ids under which they go out."""

import hashlib
import json
import random
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

import pandas as pd

from privlabel.core.errors import PrivlabelError
from privlabel.core.ratings.arrays import UNKNOWN, Mask, Ratings
from privlabel.core.taxonomy.attributes import Taxonomy
from privlabel.core.wording import count
from privlabel.curation.vispr import load_origins, looks_like_vispr
from privlabel.study.database import Study
from privlabel.study.outputs.image_names import keyed_hash
from privlabel.study.stored_files import picture_hashes
from privlabel.study.stored_releases import LICENCE, ORIGINAL, load_release, releases_table


def public_ids(study: Study, table: pd.DataFrame, *, is_redacted: bool) -> list[str]:
    """Ids that tell nothing, and are the same in every release. VISPR's are public already, and stay.

    Redacted releases share ids of their own, which lead to no uncovered copy.
    """
    pictures, vispr, keyed = picture_hashes(study), load_origins(study), keyed_hash(study)
    seen: Counter[str] = Counter()

    def public(image: str, sha256: str) -> str:
        if not is_redacted and (image in vispr or ("/" not in image and looks_like_vispr([image]))):
            return image
        picture = pictures[sha256]
        seen[picture] += 1  # Identical files need an id each.
        text = f"{picture}/{seen[picture]}"
        return "i" + (keyed(text) if is_redacted else hashlib.sha256(text.encode()).hexdigest()[:16])

    return [public(str(image), sha256) for image, sha256 in table["sha256"].items()]


def release_ids_table(study: Study) -> pd.DataFrame:
    """The user's own id for each id in a release with images."""
    rows: list[tuple[str, str]] = []
    for version in releases_table(study)["version"]:
        if release := load_release(study, version):
            table = release.table[release.table["sha256"] != ""]
            rows += zip(table.index, public_ids(study, table, is_redacted=bool(release.redacted)), strict=True)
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


def describe_changes(facts: Mapping[str, Any]) -> str:
    return (
        f"Since {facts['previous']}: {count(facts['labels_changed'], 'label')} changed, "
        f"{count(facts['images_added'], 'image')} added, {facts['images_removed']:,} removed, "
        f"{facts['images_moved']:,} moved to another split."
    )
