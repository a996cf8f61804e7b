"""Whether a release is redacted, and what its metadata and its card say of that."""

import json
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from typing import Any

from privlabel.annotation.holding import enforce_holds
from privlabel.annotation.review_results import ReviewResults
from privlabel.core.errors import PrivlabelError
from privlabel.core.images.dataset_folders import REDACTED
from privlabel.core.ratings.run_settings import Read
from privlabel.core.taxonomy.attributes import FACES, PLATES
from privlabel.core.wording import some
from privlabel.curation.redaction.preparing import attributes_to_cover, prepare_redaction
from privlabel.models.panels import short_name
from privlabel.study.database import Study
from privlabel.study.drawn_boxes import load_box_edits
from privlabel.study.outputs.image_names import make_key
from privlabel.study.stored_covers import Covering, redacted_for
from privlabel.study.stored_files import load_files, picture_hashes
from privlabel.study.stored_releases import Release
from privlabel.study.stored_taxonomy import load_taxonomy

REDACTION = "redaction"
"""The fact that has what the card says."""


def has_redaction(study: Study) -> bool:
    return bool(redacted_for(study) or load_box_edits(study))


def require_as_frozen(study: Study, earlier: Release, redact: bool | None, attributes: Sequence[str] | None) -> None:
    """A name stands for one dataset, and copies of it may be anywhere."""
    version = earlier.version
    if redact and not earlier.redacted:
        raise PrivlabelError(
            f"{version} was frozen without a redaction. Give the redacted release a new name, and delete any folder "
            f"that holds {version}."
        )
    if redact is False and earlier.redacted:
        raise PrivlabelError(f"{version} is redacted, and stays so. Leave out --no-redact, or give a new name.")
    if attributes is not None:
        taxonomy, ids = attributes_to_cover(load_taxonomy(study), attributes)
        if others := [one.name for one in taxonomy if one.id in ids and one.id not in earlier.redacted]:
            raise PrivlabelError(
                f"{version} was frozen with a redaction that does not cover {some(others, 3)}. Give the release a new "
                "name, or leave out --attributes."
            )


def find_covers(
    study: Study, earlier: Release | None, attributes: Sequence[str] | None, device: str | None
) -> list[str]:
    """Run such models as are still needed. Returns the ids of what is covered."""
    files = [file for file in load_files(study) if file.image]
    if not files:
        raise PrivlabelError("The study has no images to redact. Add them with `privlabel import images FOLDER`.")
    if REDACTED in load_taxonomy(study).ids:
        raise PrivlabelError(
            f"A redacted release has a column {REDACTED!r} of its own. Give that attribute another id."
        )
    if earlier:
        pictures, attributes = picture_hashes(study), earlier.redacted
        own = {pictures.get(sha256) for sha256 in earlier.table["sha256"]}
        files = [file for file in files if pictures[file.found.sha256] in own]
    # An old version must not make the study forget what it has come to cover since.
    redacted = prepare_redaction(study, attributes, files, device=device, as_latest=not earlier)
    make_key(study)
    enforce_holds(study)
    return earlier.redacted if earlier else redacted


def redaction_facts(results: ReviewResults, redacted: Sequence[str]) -> dict[str, Any]:
    positions = [position for position, attribute in enumerate(results.taxonomy) if attribute.id in redacted]
    runs = (run for run in results.runs if not run.imported and results.questions(run).keys() & set(positions))
    return {
        "names": {results.taxonomy[position].id: results.taxonomy[position].name for position in positions},
        "models": list(
            dict.fromkeys("OCR" if isinstance(run.settings, Read) else short_name(run.model) for run in runs)
        ),
    }


def with_covers(release: Release, coverings: Sequence[Covering], left_out: Mapping[str, int]) -> Release:
    """`coverings` are those of its rows. `left_out` counts, by reason, the rows that it has lost since the freeze."""
    marks = [_covered_in(covering, release.redacted) for covering in coverings]
    covers, frozen = [cover for covering in coverings for cover in covering.covers], release.facts[REDACTION]
    facts = {
        "boxes": len(covers),
        "drawn": sum(cover.is_drawn for cover in covers),
        "photos": sum(bool(covering.covers) for covering in coverings),
        "photos_by_attribute": Counter(attribute for own in marks for attribute in own),
        "left_out": (Counter(frozen["left_out"]) + Counter(left_out)).most_common(),
    }
    table = release.table.assign(**{REDACTED: list(map(json.dumps, marks))})
    return replace(release, table=table, facts={**release.facts, REDACTION: frozen | facts})


def _covered_in(covering: Covering, redacted: Collection[str]) -> list[str]:
    """A box does not tell a whole face or plate from part of one."""
    ids = {attribute for cover in covering.covers for attribute in cover.attributes}
    pairs = (pair for pair in (FACES, PLATES) if ids.intersection(pair))
    return sorted(ids | {attribute for pair in pairs for attribute in pair if attribute in redacted})
