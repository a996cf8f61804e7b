"""`review withhold`: the maintainer withholds images, by name or as the models flag them."""

from collections.abc import Sequence
from itertools import compress

import numpy as np

from privlabel.annotation.holding import take_back_copies
from privlabel.annotation.review_results import ReviewResults
from privlabel.annotation.screening import findings_by_image, note_screening, presence
from privlabel.core.arguments import as_list
from privlabel.core.commands import command
from privlabel.core.errors import PrivlabelError, did_you_mean
from privlabel.core.images.keys import clean_key, match_keys
from privlabel.core.messages import log
from privlabel.core.system.files import PathLike
from privlabel.core.wording import count
from privlabel.evaluation.results import SEEN
from privlabel.study.folder_import import read_changed_files
from privlabel.study.opening import open_study
from privlabel.study.outputs.written_releases import name_outdated_releases
from privlabel.study.stored_files import StoredFile
from privlabel.study.withheld import accept_findings, let_back_in, note_flags, set_withheld


@command("review withhold")
def review_withhold(
    images: Sequence[str] = (),
    *,
    study: PathLike,
    undo: bool = False,
    flagged: bool = False,
    attributes: Sequence[str] | None = None,
    above: float | None = None,
) -> None:
    """Keep images and their copies out of review, reports and releases.

    Args:
        images: (IMAGE ...) The images' ids, as `export images` lists them.
        undo: Let withheld or flagged images back in.
        flagged: Withhold every image in which a model or a person has found something.
        above: (SCORE) With --flagged, the score above which something counts as found; 0.5 by default.

    Examples:
        privlabel review withhold beach/12.jpg --study my-study
    """
    keys = [clean_key(image) for image in as_list(images or ())]
    if bool(keys) == flagged:
        raise PrivlabelError("Name the images, or give --flagged for all that the models flag. Not both.")
    if not flagged and (attributes is not None or above is not None):
        raise PrivlabelError("--attributes and --above go with --flagged.")
    if flagged and undo:
        raise PrivlabelError("--undo would also let in what people have withheld. Name the images, or use `browse`.")
    above = SEEN if above is None else above
    if not 0 <= above < 1:
        raise PrivlabelError(f"--above {above} is out of range. Give a score from 0 to below 1.")
    with open_study(study) as opened:
        read_changed_files(opened)  # A name means the picture that its file has now.
        results = ReviewResults(opened, attribute_names=attributes)
        number = _withhold_flagged(results, above) if flagged else _withhold_named(results, keys, undo=undo)
        take_back_copies(opened)
        if undo:
            log.info("No longer withholding %s. The next push sends any open cases.", count(number, "image"))
        else:
            log.info("Withholding %s. The next pull withdraws any open tasks.", count(number, "image"))
        name_outdated_releases(opened)


def _withhold_named(results: ReviewResults, keys: Sequence[str], *, undo: bool) -> int:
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


def _withhold_flagged(results: ReviewResults, above: float) -> int:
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
        note_flags(study, [(content, "the models") for content in _contents(files)])
        note_screening(results, above)
    return len(files)


def _contents(files: Sequence[StoredFile]) -> list[int]:
    return [content for file in files for content in (file.content, file.picture) if content]
