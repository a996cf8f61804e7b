"""What the top of a report says of the study itself, and the words that its summary explains."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import compress

from privlabel.core.wording import count, some
from privlabel.report.analysis import Analysis
from privlabel.report.blocks import Number
from privlabel.study.stored_files import MISSING, StoredFile

FIND_PHOTOS = "import images FOLDER"


@dataclass(frozen=True)
class Overview:
    numbers: Sequence[Number] = ()
    missing: str = ""
    """A warning about the photos that are gone, which leads up to the command FIND_PHOTOS."""
    words: Mapping[str, str] = field(default_factory=dict)


NO_OVERVIEW = Overview()


def overview_of(analysis: Analysis) -> Overview:
    results = analysis.results
    if not (images := len(analysis.panel.images)):
        return NO_OVERVIEW
    numbers = [Number(images, "image" if images == 1 else "images")]
    images_here = compress(zip(results.catalog.names, results.catalog.files, strict=True), results.in_split)
    has_photos = any(results.catalog.files) and not results.study.is_shared
    gone = [name for name, file in images_here if is_gone(file)] if has_photos else []
    if not gone:
        return Overview(numbers, words=_words(analysis))
    missing = (
        f"The study cannot find {count(len(gone), 'photo')}, so the report cannot show {'them' if gone[1:] else 'it'}: "
        f"{some(gone, 3)}. To add photos that are elsewhere, name their FOLDER:"
    )
    numbers.append(Number(len(gone), "without their photo", is_warning=True))
    return Overview(numbers, missing, _words(analysis))


def is_gone(file: StoredFile | None) -> bool:
    return not file or file.found.problem == MISSING or (file.is_usable and not file.location.exists())


def _words(analysis: Analysis) -> dict[str, str]:
    words = {}
    if names := list(analysis.display_names.values()):
        words["The panel"] = f"The models whose evidence counts: {some(names, 10)}."
        words["Score"] = "How sure all the evidence makes it that an image shows an attribute, from 0 to 1."
    if not analysis.lack_for_ranking:
        words["p_error"] = "The chance that a label is wrong, from 0 to 1."
        words["ROC AUC"] = "How often an image labelled present scores above one labelled absent. 0.5 is by chance."
    if not analysis.lack_for_comparing:
        words["Cell"] = "One attribute in one image."
        words["F1-macro"] = "How well a model's answers match the labels, of present and of absent alike. 1 is perfect."
    if len(analysis.panel.runs) > 1 or analysis.panel.annotations:
        words["Fleiss' kappa"] = "How far models, or people, agree with each other. 1 is always, and 0 is by chance."
    return words
