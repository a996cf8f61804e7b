"""A study as the page shows it: read once, so that every look at it is quick and none waits for a labelling run."""

import secrets
import threading
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from itertools import compress
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from privlabel.annotation.draws import Standing
from privlabel.annotation.holding import open_gate
from privlabel.annotation.review_results import ReviewResults
from privlabel.annotation.screening import findings_by_image
from privlabel.core.boxes import Origin
from privlabel.core.errors import PrivlabelError
from privlabel.core.ratings.arrays import (
    ABSENT,
    ANSWER_NAMES,
    PRESENT,
    UNKNOWN,
    Codes,
    Floats,
    Mask,
    Ratings,
    Run,
    Vectors,
    is_decided,
    positions_in,
)
from privlabel.core.ratings.grid import Grid
from privlabel.core.taxonomy.one_class import NONE_OF_THESE, set_of
from privlabel.evaluation.results import SEEN, WORTH_SHOWING
from privlabel.evaluation.shown_regions import Region, ShownRegions
from privlabel.evaluation.suspects import suspects_table
from privlabel.report.gravity import KIND_NAMES, Kind, gravity_of
from privlabel.study.catalog import Catalog, load_catalog
from privlabel.study.database import Study
from privlabel.study.edits import edited_cells, save_edits
from privlabel.study.gate import Audience, Gate
from privlabel.study.held_copies import with_copies
from privlabel.study.history import labels_version
from privlabel.study.holds import Hold
from privlabel.study.loading import load_ratings
from privlabel.study.revisions import COVERS, revision, stored_at
from privlabel.study.sources import load_sources
from privlabel.study.stored_covers import redacted_for
from privlabel.study.stored_splits import load_named_sets
from privlabel.study.stored_verdicts import Verdict
from privlabel.study.withheld import withheld_images
from privlabel.viewer.redacted import Redacted

EDITED = "edited"
REVIEW_STATES = ["none", *map(str, Verdict), EDITED]
_HEADINGS = {Kind.OWN: "Found", Kind.ANY_PERSON: "Of any person"} | KIND_NAMES


@dataclass
class Gallery:
    """Arrays are (images, attributes), or (images,)."""

    catalog: Catalog
    ratings: Ratings
    score: Floats
    p_error: Floats
    none: Floats
    captions: dict[str, Floats]
    """Each encoder's scores, by its run's name."""
    vectors: dict[Run, Vectors]
    classes: list[list[int]]
    verdicts: Codes
    """Positions in REVIEW_STATES."""
    splits: dict[str, Mask]
    usable: Mask
    gate: Gate
    withheld: Mask
    edited: Mask
    findings: Callable[[int], list[str]]
    regions: ShownRegions
    redacted: Redacted | None
    labels_read_at: object
    found: Mask = field(init=False)
    """Present by the label, or by the score while no person has settled that label."""
    edition: str = field(default_factory=lambda: secrets.token_hex(8))
    """The page knows images by position, which holds for one gallery only."""
    _reading: threading.Lock = field(default_factory=threading.Lock)
    _redaction_read_at: tuple[int, int] | None = None

    def can_replace(self, other: "Gallery") -> bool:
        """Whether every position means the same in both."""
        ours, theirs = (
            (one.catalog.names, one.catalog.contents.tolist(), one.ratings.taxonomy) for one in (self, other)
        )
        return ours == theirs

    def follow(self, study: Study) -> None:
        """Take up edits, withholding and covers, whoever made them. It is quick where nothing has changed."""
        with self._reading, study.reading():  # Otherwise a slow request could put back an older state.
            self._reread_holds(study)
            at = revision(study, "evidence"), stored_at(study, COVERS)
            is_redaction_stale = self.redacted and at != self._redaction_read_at
            if is_redaction_stale or labels_version(study) != self.labels_read_at:
                self._reread_labels(study)
            if self.redacted and is_redaction_stale:
                self.redacted.reread(study, self.ratings)
                self.findings, self._redaction_read_at = self.redacted.outcome.findings, at

    def follow_holds(self, study: Study) -> None:
        """Enough of `follow` to let pixels out."""
        with self._reading, study.reading():
            self._reread_holds(study)
            if labels_version(study) != self.labels_read_at:
                self._reread_labels(study)

    def note_labels(self, study: Study) -> None:
        """Work out what follows from them. A sensitive label blurs its image and the known copies, without a fit."""
        ratings, contents = self.ratings, self.catalog.contents
        is_present = ratings.corrected == PRESENT
        self.found = is_present | ((self.score > SEEN) & ~is_decided(ratings.verified))
        marked = contents[is_present[:, ratings.taxonomy.sensitive()].any(axis=1)].tolist()
        files = compress(ratings.files, np.isin(contents, list(with_copies(study, marked))))
        hashes = {file.sha256 for file in files if file}
        for gate in self._gates:
            gate.mark_sensitive(hashes)

    @property
    def _gates(self) -> list[Gate]:
        return [self.gate, self.redacted.gate] if self.redacted else [self.gate]

    def _reread_labels(self, study: Study) -> None:
        """Labels may have been imported since, with other images or classes. The page keeps its positions."""
        catalog = self.catalog if load_sources(study) == self.catalog.sources else load_catalog(study)
        now = load_ratings(study, [], catalog)
        edited = edited_cells(study, catalog, now.taxonomy)
        rows = positions_in(now.images, self.ratings.images)
        cells = np.ix_(rows, positions_in(now.taxonomy.ids, self.ratings.taxonomy.ids))

        def placed(values: NDArray[Any], gone: int) -> NDArray[Any]:
            return np.pad(values, (0, 1), constant_values=gone)[cells]

        labels, verified = (Grid.of(placed(codes, UNKNOWN)) for codes in (now.labels, now.verified))
        before, was_edited = self.ratings.corrected, self.edited
        self.ratings = replace(self.ratings, label_grid=labels, verified_grid=verified)
        self.edited = placed(edited, False)
        if (outdated := (self.ratings.corrected != before) & ~self.edited & ~was_edited).any():
            self.p_error = np.where(outdated, np.nan, self.p_error)  # It was about the other label.
        self.note_labels(study)
        self.labels_read_at = labels_version(study)

    def _reread_holds(self, study: Study) -> None:
        for gate in self._gates:
            gate.glance(study)
        if not study.read_only:
            self.withheld = withheld_images(study, self.catalog)

    def set_labels(self, study: Study, cells: list[tuple[int, int]], label: int, action: int) -> None:
        """An image that gets a class loses its other one."""
        labels: dict[tuple[int, int], int] = {}
        for image, attribute in cells:
            if label == PRESENT:
                labels |= {(image, other): ABSENT for other in set_of(attribute, self.classes)}
            labels[image, attribute] = label
        save_edits(study, self.catalog, self.ratings, labels, action)

    def set_no_class(self, study: Study, cells: list[tuple[int, int]], action: int) -> None:
        """Each image is none of the classes of its cell's set, or else of the study's only set."""
        labels: dict[tuple[int, int], int] = {}
        for image, attribute in cells:
            if not (members := set_of(attribute, self.classes)) and len(self.classes) != 1:
                raise PrivlabelError(f"{self.ratings.taxonomy[attribute].name} is not a class. Choose one first.")
            labels |= {(image, other): ABSENT for other in members or self.classes[0]}
        save_edits(study, self.catalog, self.ratings, labels, action, names_all=True)

    def doubt(self, columns: list[int]) -> Floats:
        """(images, columns): `p_error`, which an edit settles."""
        p_error = self.p_error[:, columns]
        return np.where(self.edited[:, columns] & ~np.isnan(p_error), 0, p_error)

    def counts(self) -> list[dict[str, Any]]:
        """The attributes that were found, in the report's order: the gravest first, and then the commonest."""
        numbers = zip(self.ratings.taxonomy, self.found[self.usable].sum(axis=0).tolist(), strict=True)
        rows = [(gravity_of(attribute), attribute, number) for attribute, number in numbers if number]
        return [
            {"id": attribute.id, "name": attribute.name, "images": number, "heading": _HEADINGS[gravity.kind]}
            for gravity, attribute, number in sorted(rows, key=lambda row: (row[0], -row[2]))
        ]

    def tile(self, image: int, attribute: int) -> dict[str, Any]:
        return {"name": self.ratings.images[image], **self._marks(image), **self._cell(image, attribute)}

    def regions_of(self, image: int, attribute: int) -> list[Region]:
        return self.regions.of(image, attribute, self.ratings.corrected[image, attribute])

    def details(self, image: int, chosen: int) -> dict[str, Any]:
        """The chosen attribute, and every other that has a score or a label, the likeliest first."""
        ratings = self.ratings
        # One image cannot show which classes exclude each other.
        alone = replace(ratings.with_images(np.arange(len(ratings.images)) == image), class_sets=self.classes)
        suspects = suspects_table(alone, self.score[[image]], self.p_error[[image]], self.none[[image]])
        reasons = dict(zip(suspects["attribute"], suspects["why"], strict=True))
        suggested = dict(zip(suspects["attribute"], suspects["suggested"], strict=True))
        known = ~np.isnan(self.score[image]) | is_decided(ratings.corrected[image])
        known[chosen] = True
        raters = {run.name: scores[0] for run, scores in zip(ratings.runs, alone.scores, strict=True)}
        raters |= {name: scores[image] for name, scores in self.captions.items()}
        rows = []
        likelihood = np.where(np.isnan(self.score[image]), SEEN * self.found[image], self.score[image])
        for attribute in sorted(np.flatnonzero(known).tolist(), key=lambda one: -likelihood[one]):
            name = ratings.taxonomy[attribute].id
            said = {rater: float(own[attribute]) for rater, own in raters.items() if not np.isnan(own[attribute])}
            why = reasons.get(name, "") + self.regions.sentences(ratings, image, attribute)
            regions = [{"box": region.box, "own": region.is_own} for region in self.regions_of(image, attribute)]
            facts = {"raters": said, "why": why.strip(), "regions": regions}
            facts["suggested"] = self._suggestion(image, attribute, suggested.get(name))
            rows.append(self._cell(image, attribute) | facts)
        return {"name": ratings.images[image], **self._marks(image), "attributes": rows}

    def _suggestion(self, image: int, attribute: int, name: object) -> int | str | None:
        """A class's position, or the text for none of them. An edit has settled the question."""
        ids = self.ratings.taxonomy.ids
        if not isinstance(name, str) or self.edited[image, attribute]:
            return None
        return ids.index(name) if name in ids else NONE_OF_THESE

    def _marks(self, image: int) -> dict[str, Any]:
        file, taxonomy = self.ratings.files[image], self.ratings.taxonomy
        is_sensitive = file is not None and self.gate.is_held(file.sha256, Hold.SENSITIVE)
        found, reported = self.found[image], self.findings(image) if is_sensitive else []
        sensitive = taxonomy.sensitive() if is_sensitive else []
        marks: dict[str, Any] = {"sensitive": is_sensitive, "withheld": bool(self.withheld[image])}
        marks["seen"] = int(found.sum())
        reasons = [one for one in sensitive if found[one] or taxonomy[one].id in reported]
        # A tile names only the first, which should be one that the page lists as found.
        marks["blurred_for"] = [taxonomy[one].name for one in sorted(reasons, key=lambda one: not found[one])]
        return {**marks, "redacted": self.redacted and self.redacted.marks(image)}

    def _cell(self, image: int, attribute: int) -> dict[str, Any]:
        cell, members = (image, attribute), set_of(attribute, self.classes)
        return {
            "no_class": bool(members and (self.ratings.corrected[image, members] == ABSENT).all()),
            "attribute": attribute,
            "score": _number(self.score[cell]),
            "p_error": None if self.edited[cell] else _number(self.p_error[cell]),
            "label": ANSWER_NAMES.get(self.ratings.corrected[cell]),
            "imported": ANSWER_NAMES.get(self.ratings.labels[cell]),
            "review": EDITED if self.edited[cell] else REVIEW_STATES[self.verdicts[cell]],
        }


def load_gallery(study: Study) -> Gallery:
    """The gate refuses holds that an edit has overtaken, and the page takes edits while this runs."""
    while True:
        before = labels_version(study)
        try:
            return _read_gallery(study)
        except PrivlabelError:
            if labels_version(study) == before:
                raise


def _read_gallery(study: Study) -> Gallery:
    gate = open_gate(study, Audience.VIEWER)
    covered = open_gate(study, Audience.VIEWER, covered=True) if redacted_for(study) else None
    with study.reading():
        results = ReviewResults(study)
        catalog, ratings = results.catalog, results.whole
        cases = results.all_draws[results.all_draws["state"] != Standing.OUTDATED]
        cases = cases[cases["attribute"].isin(ratings.taxonomy.ids)]
        verdicts = np.zeros(ratings.labels.shape, np.int8)
        cells = positions_in(catalog.names, cases["image"]), positions_in(ratings.taxonomy.ids, cases["attribute"])
        verdicts[cells] = positions_in(REVIEW_STATES, cases["verdict"])
        regions = results.regions(guesses=False)
        regions = regions[regions["source"] != Origin.PERSON]  # The page has them as covers, which follow each edit.
        gallery = Gallery(
            catalog,
            ratings,
            results.observed_score,
            results.p_error,
            results.none,
            {run.name: scores for run, scores in results.caption_scores.items()},
            {run: encoding.vectors for run, encoding in results.encodings.items()},
            results.cell_scores.classes,
            verdicts,
            load_named_sets(study, catalog.names),
            results.usable,
            gate,
            results.withheld,
            results.edited,
            findings_by_image(results),
            ShownRegions(regions, results.searched, WORTH_SHOWING),
            Redacted(results, covered) if covered else None,
            labels_version(study),
        )
        gallery.note_labels(study)
        return gallery


def _number(value: float) -> float | None:
    return None if pd.isna(value) else float(value)
