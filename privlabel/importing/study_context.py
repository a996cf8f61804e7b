"""What input is checked against, before the study is touched."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from privlabel.core.arguments import as_list, require_type
from privlabel.core.ratings.arrays import UNKNOWN
from privlabel.core.ratings.grid import Grid
from privlabel.core.system.files import PathLike
from privlabel.core.taxonomy.attributes import Attribute, Taxonomy
from privlabel.core.taxonomy.taxonomy_tables import TaxonomySource, read_taxonomy, vispr_taxonomy
from privlabel.importing.label_files import LabelFile
from privlabel.importing.labels.candidate import Setting
from privlabel.study.class_sets import load_class_sets
from privlabel.study.database import study_exists
from privlabel.study.numberings import load_numbering
from privlabel.study.opening import open_study
from privlabel.study.sources import has_imports, load_cells, load_sources
from privlabel.study.stored_files import StoredFile, load_files
from privlabel.study.stored_taxonomy import ever_covered, load_taxonomy

ColumnRoles = Mapping[str, str | Sequence[str]]


@dataclass(frozen=True)
class StudyContext:
    """It is there whether or not the study exists yet."""

    taxonomy: Taxonomy
    files: list[StoredFile]
    is_open: bool
    """Whether labels may make the taxonomy, or add to it: the user has given none, and no label is under VISPR's."""
    class_sets: Sequence[Sequence[str]] = ()
    """The ids of the study's classes that exclude each other."""
    covered: Sequence[Attribute] = ()
    """What a redaction has looked for. It stays in any new taxonomy, so that no import uncovers it."""

    @property
    def class_names(self) -> list[str] | None:
        """For the columns of an array, unless there is no taxonomy yet."""
        is_default = self.is_open and self.taxonomy == vispr_taxonomy()
        return None if is_default else [self.taxonomy[position].name for position in self.taxonomy.own]

    def setting(self, columns: ColumnRoles | None = None, minus_one: str | None = None) -> Setting:
        require_type(columns or {}, Mapping, 'Columns are given by role, as in {"image": "Scan"}')
        named = {role: as_list(titles) for role, titles in (columns or {}).items()}
        places = {file.name: file.location for file in self.files}
        return Setting(self.taxonomy, self.is_open, places, named, minus_one, self.class_sets, self.covered)


def stored_labels(study: PathLike, taxonomy: Taxonomy) -> list[LabelFile]:
    """The study's label files in force, under this taxonomy."""
    if not study_exists(study):
        return []
    with open_study(study) as opened:
        own, files = load_taxonomy(opened), []
        columns = [-1 if (at := own.find(name)) is None else at for name in taxonomy.ids]
        for source in (source for source in load_sources(opened) if source.kind == "labels"):
            codes = load_cells(opened, source).codes
            labels = Grid(np.pad(codes.lines, ((0, 0), (0, 1)), constant_values=UNKNOWN)[:, columns], codes.line_of)
            numbering = load_numbering(opened, source.id)
            files.append(LabelFile(source.name, source.keys, labels, "", source.splits, numbering=numbering))
        return files


def read_context(study: PathLike, taxonomy: TaxonomySource | None) -> StudyContext:
    given = None if taxonomy is None else read_taxonomy(taxonomy)
    if not study_exists(study):
        return StudyContext(given or vispr_taxonomy(), [], given is None)
    with open_study(study) as opened:
        own = load_taxonomy(opened)
        is_open = own.is_made_from_names or (own == vispr_taxonomy() and not has_imports(opened))
        sets = [[own[position].id for position in members] for members in load_class_sets(opened, load_sources(opened))]
        ids = set(ever_covered(opened))
        covered = [one for one in own if one.id in ids]
        chosen = given.covering(covered) if given else own
        return StudyContext(chosen, load_files(opened), given is None and is_open, sets, covered)
