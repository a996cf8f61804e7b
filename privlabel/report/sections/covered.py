"""A few photos as a redaction would leave them, from the regions that the audit has found anyway."""

from itertools import islice

import numpy as np

from privlabel.core.taxonomy.attributes import FACES, PLATES
from privlabel.core.wording import count
from privlabel.curation.redaction.finds import covers_of, stored_finds
from privlabel.evaluation.results import SEEN
from privlabel.pictures.outlining import Outline
from privlabel.report.analysis import Analysis
from privlabel.report.blocks import Card, Cards, Section, Spot, Text
from privlabel.report.overview import is_gone
from privlabel.study.stored_covers import redacted_for
from privlabel.study.stored_files import load_signature

_PHOTOS, _CANDIDATES = 4, 40


def preview(analysis: Analysis) -> Section:
    """Empty once the study has a redaction, whose real covers the viewer shows."""
    section, results, ids = Section("covered", "Covered for publishing"), analysis.results, (*FACES, *PLATES)
    if analysis.lack_of_scores or redacted_for(results.study):
        return section
    score, taxonomy = results.observed_score, analysis.panel.taxonomy
    surest = np.nan_to_num(score[:, np.isin(taxonomy.ids, ids)]).max(axis=1, initial=0)
    positions = np.flatnonzero(results.in_split)
    sensitive = taxonomy.sensitive()  # The gate would blur these photos, which then show no cover.
    is_held = (results.withheld | results.marked_in(sensitive).any(axis=1))[positions]
    is_fit = (surest > SEEN) & ~is_held & ~(score[:, sensitive] > SEEN).any(axis=1)
    images = positions[is_fit][np.argsort(-surest[is_fit], kind="stable")[:_CANDIDATES]]
    if not images.size:
        return section
    finds = stored_finds(results, ids, images)
    files = {file.content: file for image in images if (file := results.catalog.files[image]) and not is_gone(file)}
    covered = (
        (file, covers)
        for content, file in files.items()
        if (signature := load_signature(results.study, content))
        and (covers := covers_of(finds.get(content, ()), signature.size))
    )
    cards = [
        Card(
            file.image,
            file.name,
            lines=[count(len(covers), "cover")],
            spots=tuple(Spot(Outline(cover.box, is_filled=True), "") for cover in covers),
        )
        for file, covers in islice(covered, _PHOTOS)
    ]
    if cards:
        section.add(
            Text(
                "A preview, with the faces and plates that this audit has found. A redaction looks more closely, "
                "covers personal text too, and writes copies: `privlabel redact FOLDER --output DIR`",
                "caption",
            ),
            Cards(cards),
        )
    return section
