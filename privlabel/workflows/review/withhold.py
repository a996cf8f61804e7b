"""The maintainer withholds images, by name or as the models flag them."""

import shlex
from collections.abc import Sequence
from itertools import compress

import numpy as np

from privlabel.core.arguments import as_list
from privlabel.core.errors import PrivlabelError, did_you_mean
from privlabel.core.images.keys import clean_key, match_keys
from privlabel.core.messages import log
from privlabel.core.study.catalog import Catalog
from privlabel.core.study.database import Study, open_study
from privlabel.core.study.files import StoredFile
from privlabel.core.study.withheld import let_back_in, set_withheld
from privlabel.core.system.files import PathLike
from privlabel.core.wording import count
from privlabel.results.results import SEEN, Results
from privlabel.results.screening import note_screening, presence
from privlabel.workflows.curating.releases import releases_to_rewrite
from privlabel.workflows.declaring.decorators import command
from privlabel.workflows.withholding import enforce_withholding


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
        images: (IMAGE ...) Their ids.
        undo: Let withheld or flagged images back in.
        flagged: Every image in which the models see an attribute.
        above: (SCORE) What counts as flagged; 0.5 by default.

    Examples:
        privlabel review withhold beach/12.jpg --study my-study
    """
    if bool(keys := [clean_key(image) for image in as_list(images or ())]) == flagged:
        raise PrivlabelError("Name the images, or give --flagged for all that the models flag. Not both.")
    if not flagged and (attributes is not None or above is not None):
        raise PrivlabelError("--attributes and --above go with --flagged.")
    if flagged and undo:
        raise PrivlabelError("--undo would also let in what people have withheld. Name the images, or use `browse`.")
    if above is not None and not 0 <= above < 1:
        raise PrivlabelError(f"--above {above} is out of range. Give a score from 0 to below 1.")
    above = SEEN if above is None else above
    with open_study(study) as opened:
        results = Results(opened, attribute_names=attributes)
        with opened.reading():
            files = _flagged(results, above) if flagged else _named(results.catalog, keys)
        if flagged and (again := len(let_back_in(opened) & {file.picture for file in files})):
            log.warning("This withholds %s that you had let back in.", count(again, "image"))
        with opened.writing():
            set_withheld(opened, [content for f in files for content in (f.content, f.picture) if content], lifted=undo)
            if flagged:
                note_screening(results, above)
        enforce_withholding(opened)
        later = "The next push sends any open cases." if undo else "The next pull withdraws any open tasks."
        log.info("%s %s. %s", "No longer withholding" if undo else "Withholding", count(len(files), "image"), later)
        name_outdated_releases(opened)


def name_outdated_releases(study: Study) -> None:
    for reason, words in releases_to_rewrite(study):
        log.warning("%s privlabel %s --study %s", reason, words, shlex.quote(str(study.folder)))


def _named(catalog: Catalog, keys: Sequence[str]) -> list[StoredFile]:
    found, files = match_keys(keys, catalog.names).found, []
    for key in keys:
        if key not in found:
            raise PrivlabelError(
                f"The study has no one image {key!r}.{did_you_mean(key, catalog.names)} `export images` lists them."
            )
        if not (file := catalog.files[found[key]]):
            raise PrivlabelError(f"The study has labels or votes for {key!r}, and no image to withhold.")
        files.append(file)
    return files


def _flagged(results: Results, above: float) -> list[StoredFile]:
    scores = presence(results)[:, results.attributes]
    unknown = np.asarray(np.isnan(scores).all(axis=0))
    if unknown.all() or (results.attribute_names is not None and unknown.any()):
        ids = ",".join(results.taxonomy[position].id for position in compress(results.attributes, unknown))
        which = "" if results.attribute_names is None else f" --attributes {ids}"
        raise PrivlabelError(f"No model has looked for that, so nothing is flagged. Run `privlabel label{which}`.")
    return [file for file in compress(results.catalog.files, np.asarray((scores > above).any(axis=1))) if file]
