"""Bringing a study's covers up to date: the models that are needed, their regions, and a second look."""

import hashlib
import math
from collections.abc import Sequence
from contextlib import closing, nullcontext

from privlabel.core.arguments import as_list
from privlabel.core.boxes import Origin
from privlabel.core.errors import PrivlabelError
from privlabel.core.messages import log, progress
from privlabel.core.ratings.arrays import Run
from privlabel.core.tables.table import fold
from privlabel.core.taxonomy.attributes import IDENTIFYING, Taxonomy
from privlabel.core.taxonomy.taxonomy_tables import vispr_taxonomy
from privlabel.curation.redaction.finds import covering_of, stored_finds
from privlabel.curation.redaction.second_look import SecondLook
from privlabel.evaluation.raters.detector_rater import LOADED_SIDE
from privlabel.evaluation.raters.labelling import seat_raters, usable_files
from privlabel.evaluation.raters.passes import readable
from privlabel.evaluation.raters.planning import Plan, plan_runs
from privlabel.evaluation.raters.schedule import Schedule
from privlabel.evaluation.raters.small_print import Detail, detail_of
from privlabel.evaluation.results import Results
from privlabel.evaluation.scoring.phrases import phrases_of
from privlabel.models import ocr
from privlabel.models.panels import DETECTOR, ENCODERS
from privlabel.pictures.file_bytes import UnreadableImageError
from privlabel.pictures.sight import Sight
from privlabel.study.database import Study, labelling_lock
from privlabel.study.runs import join_panel
from privlabel.study.stored_covers import load_coverings, save_covering, set_redacted_for
from privlabel.study.stored_files import StoredFile
from privlabel.study.stored_taxonomy import ever_covered, load_taxonomy, note_covered, save_taxonomy
from privlabel.study.votes import note_asked
from privlabel.study.withheld import withheld_contents

_METHOD = 1
"""Raise it when the same regions would give other covers, so that every photo is checked again."""


def prepare_redaction(
    study: Study,
    attributes: Sequence[str] | None,
    files: Sequence[StoredFile] | None = None,
    *,
    device: str | None = None,
    as_latest: bool = True,
) -> list[str]:
    """For these files, or for all. Returns the ids of the attributes, which `as_latest` makes `redacted_for`.

    Only what is missing is computed.
    """
    with labelling_lock(study.require_own().folder):
        taxonomy, ids = attributes_to_cover(load_taxonomy(study), attributes, ever_covered(study))
        positions = [taxonomy.ids.index(name) for name in ids]
        chosen = Taxonomy(tuple(taxonomy[position] for position in positions))
        plan = plan_runs({"models": _models_for(chosen), "device": device})
        withheld = withheld_contents(study)
        files = [one for one in files or usable_files(study, None, None) if one.image and one.content not in withheld]
        with study.writing():
            save_taxonomy(study, taxonomy)
            note_covered(study, ids)
            if as_latest:
                set_redacted_for(study, ids)
        _find(study, plan, files, positions)
        _look_again(study, plan, files, chosen)
    return ids


def attributes_to_cover(
    taxonomy: Taxonomy, names: Sequence[str] | None, earlier: Sequence[str] = ()
) -> tuple[Taxonomy, list[str]]:
    """The taxonomy, with any built-in attributes that it lacks for this, and the ids.

    By default, whatever an `earlier` redaction has covered stays covered.
    """
    built_in, ids = vispr_taxonomy(), []
    default = [IDENTIFYING, *earlier]
    for name in filter(None, default if names is None else as_list(names, ",")):
        is_own = fold(name) != IDENTIFYING and (_has(taxonomy, name) or not _has(built_in, name))
        source = taxonomy if is_own else built_in
        ids += [source[position].id for position in source.select([name])]
    if not ids:
        raise PrivlabelError("No attribute is named. Give ids separated by commas, or leave the option out.")
    whole = taxonomy.covering(one for one in built_in if one.id in ids)
    return whole, [name for name in whole.ids if name in ids]


def _has(taxonomy: Taxonomy, name: str) -> bool:
    return taxonomy.find(name) is not None or any(one.group and fold(one.group) == fold(name) for one in taxonomy)


def _models_for(chosen: Taxonomy) -> list[str]:
    """The encoder sees what the others fail to locate. The detector finds plates better than OCR does."""
    reads = any(detail_of(one) not in (None, Detail.PLATE) for one in chosen)
    return [ENCODERS[0], *[DETECTOR] * any(map(phrases_of, chosen)), *["ocr"] * reads]


def _find(study: Study, plan: Plan, files: Sequence[StoredFile], attributes: Sequence[int]) -> None:
    def seat(runs: Sequence[Run]) -> None:
        join_panel(study, runs)
        note_asked(study, runs, attributes, only=False)

    raters = seat_raters(study, plan, files, attributes, seat)
    with closing(plan.residents):
        list(Schedule(study, plan.residents, files, math.inf).work(raters, in_blocks=False))


def _look_again(study: Study, plan: Plan, files: Sequence[StoredFile], chosen: Taxonomy) -> None:
    with study.reading():
        finds, stored = stored_finds(Results(study), chosen.ids), load_coverings(study, chosen.ids)
    method = _METHOD, [(one.name, one.engine) for one in plan.detectors], list(map(phrases_of, chosen))
    bases = {file.content: _digest((method, finds.get(file.content))) for file in files}
    due = {
        file.content: file
        for file in files
        if not (earlier := stored.get(file.found.sha256)) or earlier.basis != bases[file.content]
    }
    if not due:
        return
    with (
        plan.detectors[0].open() if plan.detectors else nullcontext() as detector,
        progress("Covering, and looking again", len(due), "images") as advance,
    ):
        look = SecondLook(chosen, detector)
        with_text = {one for one in due if any(find.source == Origin.OCR for find in finds.get(one, ()))}
        for contents, side in ((due.keys() - with_text, LOADED_SIDE), (with_text, ocr.RESOLUTION // 2)):
            for file, [image] in readable(study, [due[content] for content in sorted(contents)], [Sight(side)]):
                known = finds.get(file.content, [])
                try:
                    covering = covering_of([*known, *look.more(image, known)], image.size, bases[file.content])
                    save_covering(study, chosen.ids, file.content, covering)
                except UnreadableImageError as error:
                    log.warning("Cannot check %s: %s.", file.name, error)
                advance(1)


def _digest(value: object) -> str:
    return hashlib.sha256(repr(value).encode()).hexdigest()[:16]
