"""The maintainer withholds images, by name or as the models flag them."""

from collections.abc import Sequence
from itertools import compress

import numpy as np

from privlabel.core.errors import PrivlabelError, did_you_mean
from privlabel.core.images.keys import match_keys
from privlabel.core.messages import log
from privlabel.core.wording import count
from privlabel.results.results import Results
from privlabel.results.screening import findings_by_image, note_screening, presence
from privlabel.study.files import StoredFile
from privlabel.study.withheld import accept_findings, let_back_in, set_withheld


def withhold_named(results: Results, keys: Sequence[str], *, undo: bool) -> int:
    """Returns the number of images."""
    with results.study.reading():
        catalog = results.catalog
    found, files = match_keys(keys, catalog.names).found, []
    for key in keys:
        if key not in found:
            raise PrivlabelError(
                f"The study has no one image {key!r}.{did_you_mean(key, catalog.names)} `export images` lists them."
            )
        if not (file := catalog.files[found[key]]):
            raise PrivlabelError(f"The study has labels or votes for {key!r}, and no image to withhold.")
        files.append(file)
    with results.study.reading():
        accepted = findings_by_image(results) if undo else None
    with results.study.writing():
        set_withheld(results.study, _contents(files), lifted=undo)
        if accepted:
            accept_findings(
                results.study, {file.picture: accepted(found[key]) for key, file in zip(keys, files, strict=True)}
            )
    return len(files)


def withhold_flagged(results: Results, above: float) -> int:
    """Returns the number of images."""
    study = results.study
    with study.reading():
        scores = presence(results)[:, results.attributes]
    unknown = np.asarray(np.isnan(scores).all(axis=0))
    if unknown.all() or (results.attribute_names is not None and unknown.any()):
        ids = ",".join(results.taxonomy[position].id for position in compress(results.attributes, unknown))
        which = "" if results.attribute_names is None else f" --attributes {ids}"
        raise PrivlabelError(f"No model has looked for that, so nothing is flagged. Run `privlabel label{which}`.")
    flagged = np.asarray((scores > above).any(axis=1))
    files = [file for file in compress(results.catalog.files, flagged) if file]
    if again := let_back_in(study) & {file.picture for file in files}:
        log.warning("This withholds %s that you had let back in.", count(len(again), "image"))
    with study.writing():
        set_withheld(study, _contents(files), lifted=False)
        note_screening(results, above)
    return len(files)


def _contents(files: Sequence[StoredFile]) -> list[int]:
    return [content for file in files for content in (file.content, file.picture) if content]
