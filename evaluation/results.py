"""A study's results for some runs, attributes and images. Each is computed once, when it is first needed."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import compress
from typing import Self

import numpy as np
import pandas as pd
from scipy.special import expit

from privlabel.core.blockwise import in_blocks
from privlabel.core.boxes import Origin
from privlabel.core.errors import PrivlabelError
from privlabel.core.ratings.arrays import (
    UNKNOWN,
    UNSAID,
    Floats,
    Mask,
    Positions,
    Ratings,
    Run,
    positions_in,
    raters_of,
)
from privlabel.core.ratings.grid import Grid, combine
from privlabel.core.tables.limits import check_grid, fits_grid
from privlabel.core.taxonomy.attributes import Taxonomy
from privlabel.core.taxonomy.one_class import NONE_OF_THESE
from privlabel.evaluation.agreement import agreement_table
from privlabel.evaluation.class_suspects import class_suspects
from privlabel.evaluation.comparison import compare_runs
from privlabel.evaluation.disagreements import unanimity_table
from privlabel.evaluation.metrics import encoder_metrics, metrics_table
from privlabel.evaluation.scoring.box_evidence import Detection, score_logits
from privlabel.evaluation.scoring.captions import caption_directions
from privlabel.evaluation.scoring.cell_scores import CellScores
from privlabel.evaluation.scoring.class_signs import Singles
from privlabel.evaluation.scoring.evidence import Encoding, EvidenceSource, read_text
from privlabel.evaluation.scoring.frozen_scores import (
    frozen_captions,
    frozen_encoding,
    frozen_neighbours,
    frozen_scores,
)
from privlabel.evaluation.scoring.kept_scores import kept_cell_scores, kept_class_scores, kept_shortlists
from privlabel.evaluation.scoring.levels import Basis, bases, by_boxes, is_measured, least_box_scores
from privlabel.evaluation.scoring.many_classes import MANY_CLASSES, ClassScores, many_classes
from privlabel.evaluation.scoring.neighbours import nearest_neighbours
from privlabel.evaluation.scoring.phrases import detector_questions, phrases_of
from privlabel.evaluation.scoring.ridge import has_vector
from privlabel.evaluation.scoring.stored_sources import load_detection, load_encoding, load_look_alikes
from privlabel.evaluation.seeds import seed_groups, seeds_table
from privlabel.evaluation.shown_regions import ShownRegions
from privlabel.evaluation.suspects import neighbours_sentence, suspects_table, ties_table
from privlabel.study.catalog import Catalog, load_catalog
from privlabel.study.database import Study
from privlabel.study.edits import edited_cells
from privlabel.study.embeddings import load_caption_vectors
from privlabel.study.loading import load_ratings
from privlabel.study.revisions import revision
from privlabel.study.runs import find_runs, load_runs
from privlabel.study.stored_regions import load_regions, passed_over
from privlabel.study.stored_splits import in_split
from privlabel.study.stored_taxonomy import load_taxonomy
from privlabel.study.votes import attributes_set_aside, load_questions
from privlabel.study.withheld import withheld_images

SEEN = 0.5
"""Above this score, an attribute counts as seen."""
WORTH_SHOWING = 0.1
"""From this score on, a region is shown and exported."""
NEIGHBOURS, _SUSPECTS_WITH_DETAILS = 3, 2000
_MAY_BE_NONE = 0.2


@dataclass(frozen=True)
class Results:
    """Use it within one `study.reading()`.

    A split narrows every table to its images. Scores are still learnt from all images, so that an image has one score
    wherever it is shown.
    """

    study: Study
    run_names: Sequence[str] | None = None
    """None for the panel."""
    attribute_names: Sequence[str] | None = None
    split: str | None = None

    def scored(self) -> Self:
        """With the fit made now, and not when a table first needs it. A wrong split is refused before it."""
        _ = self._revision, self.in_split
        if self.catalog.names:
            _ = self.fit
        return self

    def current(self) -> Self:
        """Of `scored` results, for a later `study.reading()`: these if nothing has changed since, else new ones."""
        return self if self._revision == revision(self.study, "evidence") else replace(self)

    @cached_property
    def _revision(self) -> int:
        return revision(self.study, "evidence")

    @cached_property
    def catalog(self) -> Catalog:
        return load_catalog(self.study)

    @cached_property
    def taxonomy(self) -> Taxonomy:
        return load_taxonomy(self.study)

    @cached_property
    def runs(self) -> list[Run]:
        return find_runs(self.study, self.run_names)

    @cached_property
    def attributes(self) -> list[int]:
        return self.taxonomy.select(self.attribute_names)

    @cached_property
    def in_split(self) -> Mask:
        """Over the catalog's images."""
        return in_split(self.study, self.split, self.catalog.names)

    @cached_property
    def usable(self) -> Mask:
        """Over the catalog's images: those with a readable file."""
        return np.asarray(self.catalog.usable_contents > 0)

    @cached_property
    def withheld(self) -> Mask:
        """Over the catalog's images."""
        return withheld_images(self.study, self.catalog)

    @cached_property
    def edited(self) -> Mask:
        """(the catalog's images, attributes): the labels that were set in the viewer."""
        return edited_cells(self.study, self.catalog, self.taxonomy)

    @cached_property
    def whole(self) -> Ratings:
        """Of all images, whatever the split, and with the votes that an audit has set aside."""
        return load_ratings(self.study, self.runs, self.catalog)

    @cached_property
    def ratings(self) -> Ratings:
        ratings = self.whole.with_images(self.in_split)
        aside = np.array([[self._set_aside(run)] for run in ratings.runs])
        if not aside.any():
            return ratings
        answers = np.where(aside, UNKNOWN, ratings.answers).astype(np.int8)
        return replace(ratings, answers=answers, p_present=np.where(aside, np.nan, ratings.p_present))

    def _set_aside(self, run: Run) -> Mask:
        """(attributes,): what the latest audit has left out, unless it is asked for by name."""
        named = self.taxonomy.mask([] if self.attribute_names is None else self.attributes)
        return np.asarray(np.isin(self.taxonomy.ids, list(attributes_set_aside(self.study, run))) & ~named)

    def narrowed(self, frame: pd.DataFrame, also: Sequence[str] = ()) -> pd.DataFrame:
        """A table's rows about the chosen images and attributes, and those whose attribute is one of `also`."""
        if self.split is not None and "image" in frame:
            frame = frame[frame["image"].isin(list(compress(self.catalog.names, self.in_split)))]
        if self.attribute_names is not None and "attribute" in frame:
            frame = frame[frame["attribute"].isin([*also, *(self.taxonomy[one].id for one in self.attributes)])]
        return frame.reset_index(drop=True)

    @cached_property
    def encodings(self) -> dict[Run, Encoding]:
        """Of all images. Among many classes they lack their `similarities`."""
        return self._load_encodings(with_similarities=not self._many_classes)

    @cached_property
    def _with_similarities(self) -> dict[Run, Encoding]:
        check_grid(*self.whole.label_grid.shape)
        return self._load_encodings(with_similarities=True) if self._many_classes else self.encodings

    def _load_encodings(self, *, with_similarities: bool) -> dict[Run, Encoding]:
        stored = partial(load_encoding, taxonomy=self.taxonomy, with_similarities=with_similarities)
        load = frozen_encoding if self.study.is_shared else stored
        loaded = {run: load(self.study, self.catalog, run) for run in self.runs if run.is_encoder}
        return {run: encoding for run, encoding in loaded.items() if encoding}

    @cached_property
    def all_captions(self) -> dict[Run, Floats]:
        """(the catalog's images, attributes) for each encoder with a text side. No label has a part in these."""
        if self.study.is_shared:
            return {run: own for run in self.encodings if (own := frozen_captions(self.study, run)) is not None}
        readers = {run: own for run, own in self._with_similarities.items() if own.similarities is not None}
        return {run: expit(own.by_captions(self.taxonomy)) for run, own in readers.items()}

    def captions_of(self, attributes: list[int]) -> list[Floats]:
        """These columns of `all_captions`, also where there is no room for all."""
        if fits_grid(*self.whole.label_grid.shape):
            return [scores[:, attributes] for scores in self.all_captions.values()]

        def of_block(encoding: Encoding, directions: Singles, rows: slice) -> Floats:
            similarities = (encoding.vectors[rows].astype(np.float32) @ directions.T)[:, None]
            return expit(replace(encoding, similarities=similarities).by_captions(self.taxonomy)[:, attributes])

        readers = [(encoding, own) for encoding, own in self._with_directions if own is not None]
        return [in_blocks(len(self.catalog.names), partial(of_block, *reader)) for reader in readers]

    @cached_property
    def _with_directions(self) -> list[tuple[Encoding, Singles | None]]:
        texts = (load_caption_vectors(self.study, run) for run in self.encodings)
        return list(zip(self.encodings.values(), map(partial(caption_directions, self.taxonomy), texts), strict=True))

    @cached_property
    def detections(self) -> dict[Run, Detection]:
        """Of all images, for each detector that has looked at some."""
        if any(run.is_detector for run in self.runs):
            check_grid(len(self.catalog.names), len(self.taxonomy))
        found = {
            run: load_detection(self.study, self.catalog, run, self.taxonomy) for run in self.runs if run.is_detector
        }
        return {run: detection for run, detection in found.items() if detection}

    def awaiting(self, detector: Run) -> Mask:
        """(the catalog's images, attributes): where it has been asked to look, and has yet to."""
        detection, skipped = self.detections.get(detector), list(passed_over(self.study, detector))
        waits = self.usable & ~np.isin(self.catalog.contents, skipped)
        return np.asarray(waits[:, None] & self._asked_of(detector) & (np.isnan(detection.best) if detection else True))

    @cached_property
    def bases(self) -> list[Basis]:
        """(attributes,): what each one's score rests on, where it has no labels."""
        is_known, has_other = any(map(is_measured, self.all_captions)), not all(map(is_measured, self.detections))
        return [
            basis if is_known and not (has_other and phrases_of(attribute)) else Basis.NOTHING
            for attribute, basis in zip(self.taxonomy, bases(self.taxonomy), strict=True)
        ]

    @cached_property
    def caption_scores(self) -> dict[Run, Floats]:
        """Those of the chosen images, and the attributes that each was asked about."""
        return {
            run: np.where(self._asked_of(run), own[self.in_split], np.nan) for run, own in self.all_captions.items()
        }

    def regions(self, images: Positions | None = None, *, guesses: bool = True) -> pd.DataFrame:
        """Those in these images of the catalog, or in all, as `load_regions` has them. The highest score comes first.

        A detector has one for every attribute that it has looked for. Below WORTH_SHOWING that is only a best guess.
        """
        detectors = [] if guesses else [run for run in self.runs if run.is_detector]
        plain, measured = np.full(len(self.taxonomy), WORTH_SHOWING), least_box_scores(WORTH_SHOWING, self.taxonomy)
        least = {run.id: measured if is_measured(run) else plain for run in detectors}
        regions = load_regions(self.study, self.catalog, self.runs, images, least)
        current = detector_questions(self.taxonomy, range(len(self.taxonomy)))
        for run in (run for run in self.runs if run.is_detector):
            kept = [position for position, text in self.questions(run).items() if text == current.get(position)]
            regions = regions[(regions["run"] != run.id) | regions["attribute"].isin(kept)]
        own = regions["run"].isin([run.id for run in self.runs if run.is_detector and is_measured(run)])
        logits, attributes = score_logits(regions["score"][own]), regions["attribute"][own].to_numpy()
        regions.loc[own, "score"] = expit(by_boxes(logits, self.taxonomy, attributes))
        if not guesses:
            regions = regions[~((regions["source"] == Origin.DETECTOR) & (regions["score"] < WORTH_SHOWING))]
        return regions.sort_values("score", ascending=False, kind="stable", ignore_index=True)

    @cached_property
    def score(self) -> Floats:
        """(images, attributes): that the attribute is present, by all the evidence but the cell's own label."""
        return self._chosen(self.cell_scores.score, self.asked)

    @cached_property
    def observed_score(self) -> Floats:
        """`score` where a model has seen the image. Elsewhere it rests on the image's other labels alone."""
        observed = self.ratings.answered.copy()
        for encoding in self.encodings.values():
            observed[has_vector(encoding.vectors)[self.in_split]] = True
        for detection in self.detections.values():
            observed |= ~np.isnan(detection.best[self.in_split])
        return np.where(observed, self.score, np.nan)

    @cached_property
    def p_error(self) -> Floats:
        """(images, attributes): that the label is wrong."""
        return self._chosen(self.cell_scores.p_error, self.asked)

    def _chosen(self, values: Floats, attributes: Mask) -> Floats:
        """The split's rows, with NaN for the other attributes."""
        chosen = values[self.in_split]
        chosen[:, ~attributes] = np.nan
        return chosen

    def neighbours(self, images: Sequence[str]) -> dict[str, Positions]:
        """The positions in `whole` of the images that look most like each, copies apart."""
        known = self._neighbours
        if new := [name for name in dict.fromkeys(images) if name not in known]:
            vectors = [encoding.vectors for encoding in self.encodings.values()]
            queries = positions_in(self.catalog.names, new)
            if self.study.is_shared and vectors:
                found = frozen_neighbours(self.study)[queries]
            else:
                listed = kept_shortlists(self.study, list(self.encodings.values()), self.catalog.contents)
                found = nearest_neighbours(vectors, self.fit.copies, queries, NEIGHBOURS, listed)
            known |= {name: row[row >= 0] for name, row in zip(new, found, strict=True)}
        return {name: known[name] for name in images}

    @cached_property
    def _neighbours(self) -> dict[str, Positions]:
        """Those found so far. A report's cards show what its table has named."""
        return {}

    @cached_property
    def suspects(self) -> pd.DataFrame:
        """Ties between annotators come first, with an empty label."""
        if isinstance(scores := self.fit, ClassScores):
            table = class_suspects(self.ratings, scores, self.in_split)
        else:
            wanted = self.asked.copy()
            for members in scores.classes:  # The right class may be one that was not asked about.
                wanted[members] = wanted[members].any()
            table = suspects_table(self.ratings, self.score, self._chosen(scores.p_error, wanted), self.none)
        if not self.asked.all():
            table = table[table["attribute"].isin(list(compress(self.taxonomy.ids, self.asked)))]
        table = self._with_details(self.narrowed(table))
        table["may_show"] = self._other_things(table)
        if not self.ratings.annotations or (ties := self.narrowed(ties_table(self.ratings, self.score))).empty:
            return table
        kinds = {"label": "Int8", "why": "category", "may_show": "category"}
        return pd.concat([ties, table], ignore_index=True)[table.columns].astype(kinds)

    @cached_property
    def none(self) -> Floats:
        """(images, attributes): that the image is none of the classes of which this is one."""
        none = self.cell_scores.none_by_attribute
        return none if self.split is None else none[self.in_split]

    def _other_things(self, suspects: pd.DataFrame) -> pd.Categorical:
        """What each image that may well be of no class looks most like."""
        things = next(filter(None, (encoding.other_things for encoding in self.encodings.values())), None)
        rows = np.flatnonzero((suspects["suggested"] == NONE_OF_THESE) | (suspects["p_none"] > _MAY_BE_NONE))
        codes = np.full(len(suspects), -1, np.int32)
        if things:
            images = positions_in(self.catalog.names, suspects["image"].iloc[rows].astype("str"))
            codes[rows] = np.where(np.isnan(things.similarity[images]), -1, things.best[images])
        return pd.Categorical.from_codes(codes, pd.Index(things.names if things else [], dtype="str"))

    def shown_regions(self, images: Positions | None = None) -> ShownRegions:
        """To point at, in these images of the catalog, or in all."""
        return ShownRegions(self.regions(images, guesses=False), self.searched, WORTH_SHOWING)

    @cached_property
    def searched(self) -> Mask:
        """(the catalog's images, attributes): where a detector has looked."""
        searched = np.zeros((len(self.catalog.names), len(self.taxonomy)), bool)
        for run, detection in self.detections.items():
            searched |= ~np.isnan(np.asarray(detection.best)) & self._asked_of(run)
        return searched

    def _with_details(self, table: pd.DataFrame) -> pd.DataFrame:
        """The first reasons also name the region and the neighbours. For all, that would take longer than the rest."""
        if table.empty:
            return table
        top, whole = table.head(_SUSPECTS_WITH_DETAILS), self.whole
        images = positions_in(whole.images, top["image"].tolist())
        attributes = positions_in(self.taxonomy.ids, top["attribute"].tolist())
        regions = self.shown_regions(images)
        neighbours = self.neighbours(top["image"].tolist()) if self.encodings else {}
        reasons = []
        for image, attribute, why in zip(images, attributes, top["why"], strict=True):
            near = neighbours.get(whole.images[image], images[:0])
            labels = whole.corrected_grid.at(near, attribute)
            alike = neighbours_sentence([whole.images[other] for other in near], labels)
            reasons.append(why + regions.sentences(whole, image, attribute) + alike)
        table["why"] = table["why"].cat.add_categories(sorted(set(reasons) - set(table["why"].cat.categories)))
        table.loc[top.index, "why"] = reasons
        return table

    @cached_property
    def metrics(self) -> pd.DataFrame:
        voting = metrics_table(self.ratings)
        frames = [voting, *(encoder_metrics(self.ratings, run, scores) for run, scores in self.caption_scores.items())]
        filled = [frame for frame in frames if len(frame)]
        return pd.concat(filled, ignore_index=True) if filled else voting

    @cached_property
    def agreement(self) -> pd.DataFrame:
        return agreement_table(self.ratings)

    @cached_property
    def unanimity(self) -> pd.DataFrame:
        return unanimity_table(self.ratings)

    @cached_property
    def of_chosen_attributes(self) -> Ratings:
        """Without the labels of the others, for a figure that spans attributes."""
        chosen = self.taxonomy.mask(self.attributes)
        labels = combine(lambda codes: np.where(chosen, codes, UNSAID), self.ratings.label_grid)
        return replace(self.ratings, label_grid=labels)

    @cached_property
    def comparisons(self) -> pd.DataFrame:
        return compare_runs(self.of_chosen_attributes)

    @cached_property
    def of_all_voters(self) -> Self:
        """With every run that answers, whether in the panel or not."""
        voting = [run.name for run in load_runs(self.study) if run.votes]
        return self if voting == [run.name for run in self.runs if run.votes] else replace(self, run_names=voting)

    @cached_property
    def seed_groups(self) -> list[list[int]]:
        return seed_groups(self.whole.runs, list(map(self.questions, self.whole.runs)))

    @cached_property
    def seeds(self) -> pd.DataFrame:
        return seeds_table(self.ratings, self.seed_groups, self.taxonomy.mask(self.attributes))

    @cached_property
    def _is_frozen(self) -> bool:
        return self.study.is_shared and bool(self.catalog.names) and self.runs == find_runs(self.study, None)

    @cached_property
    def _many_classes(self) -> list[int] | None:
        return None if self._is_frozen or len(self.taxonomy) < MANY_CLASSES else many_classes(self.whole)

    @cached_property
    def fit(self) -> CellScores | ClassScores:
        """The scores of all images, in the form in which they were made."""
        if self._is_frozen:
            return frozen_scores(self.study)
        if self.study.is_shared and self.encodings:
            raise PrivlabelError("A shared copy has only the panel's scores, and no embeddings. Leave out --run.")
        if not self._many_classes:
            return self._scores_by_cell(self.whole)
        sources = self._with_directions, list(self.detections.values())
        return kept_class_scores(self.study, self.whole, self._many_classes, *sources, self.catalog.contents)

    @cached_property
    def cell_scores(self) -> CellScores:
        check_grid(len(self.catalog.names), len(self.taxonomy))
        if isinstance(self.fit, CellScores):
            return self.fit
        nothing = Grid.full(self.whole.label_grid.shape, UNSAID)
        unlabelled = replace(self.whole, label_grid=nothing, verified_grid=nothing, annotations=None)
        return self.fit.as_cells(self.whole, self._scores_by_cell(unlabelled))

    def _scores_by_cell(self, ratings: Ratings) -> CellScores:
        encodings = self._with_similarities.values()
        sources: list[EvidenceSource] = [*encodings, *self.detections.values(), *read_text(ratings)]
        if ratings.labelled.any() and (self.detections or any(run.imported for run in self.runs)):
            sources.append(load_look_alikes(self.study, self.catalog, self.runs))
        return kept_cell_scores(self.study, ratings, sources, self.catalog.contents)

    @cached_property
    def asked(self) -> Mask:
        """(attributes,): those that the user wanted from some run."""
        voters = zip(self.whole.runs, raters_of(self.whole.answers), strict=True)
        of_runs = [
            *map(self._asked_of, [*self.encodings, *self.detections]),
            *(own & ~self._set_aside(run) for run, own in voters),
        ]
        return np.asarray(np.any([self.taxonomy.mask([]), *of_runs], axis=0))

    def _asked_of(self, run: Run) -> Mask:
        return self.taxonomy.mask(list(self.questions(run)))

    def questions(self, run: Run) -> dict[int, str]:
        """What it was last asked, by attribute position, less what is set aside."""
        aside = self._set_aside(run)
        return {position: text for position, text in load_questions(self.study, run).items() if not aside[position]}
