"""Which of a folder's files hold its labels."""

import posixpath
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from logging import LogRecord
from pathlib import Path

from privlabel.core.errors import PrivlabelError
from privlabel.core.images.keys import clean_key, loosest_form, match_keys
from privlabel.core.images.masks import YOLO_RUN
from privlabel.core.messages import held_messages, log
from privlabel.core.tables.read import faults_named
from privlabel.core.tables.text_files import read_text
from privlabel.core.wording import count
from privlabel.importing.labels.candidate import ADDS_NO_LABEL, PREDICTIONS, Candidate, Setting
from privlabel.importing.labels.class_folders import read_class_folders
from privlabel.importing.labels.class_names import with_class_names
from privlabel.importing.labels.columns import SplitsOnlyError
from privlabel.importing.labels.formats import has_known_suffix, read_known_format, readings, yolo
from privlabel.importing.labels.image_column import NoImageColumnError
from privlabel.importing.labels.relative_keys import NoMatchError, anchored
from privlabel.importing.labels.rivals import Found
from privlabel.importing.labels.split_lists import split_lists, with_splits
from privlabel.importing.labels.statements import NotLabelsError, Statements
from privlabel.importing.labels.table_shapes import table_statements

_LIKELY = re.compile(r"label|annot|attr|class|instances|export|train|test|val")
_PREDICTED = re.compile(r"predict|^votes")
_UNLIKELY = re.compile(r"suspects|submission|credit|licen[cs]e|readme|^(taxonomy|subjects)$")
_MOST_TRIED = 100
_OTHER_LABELS = "other labels; to use them, name them with --labels"


def read_file(source: Candidate, *, place: Path | None, alone: bool = True) -> Statements:
    """One file, in any layout. `place` is where it can be found again."""
    with faults_named(source.name):
        statements = read_known_format(source) or table_statements(source.table, source.setting)
        statements = with_class_names(statements, source.folder, source.setting.taxonomy)
    return anchored(replace(statements, path=place), source.setting.images, alone=alone)


def find_labels(folder: Candidate, *, asked_for: bool) -> tuple[list[Statements], list[Statements]]:
    """The labels, and any file of single annotators' answers beside them. Both can be empty."""
    return _Search(folder).run(asked_for=asked_for)


def with_splits_beside(statements: Statements, setting: Setting) -> Statements:
    """For a file that the user has named: those of the lists and tables in its folder."""
    if not statements.path or setting.corrects:
        return statements
    others = [path for path in statements.path.parent.glob("*.*") if path != statements.path and path.is_file()]
    tables = {}
    for path in (path for path in others if has_known_suffix(path) and re.search("split|partition", path.stem.lower())):
        try:
            with held_messages():
                read_file(Candidate(path.name, path, replace(setting, columns={})), place=path)
        except PrivlabelError as error:
            if isinstance(error, SplitsOnlyError):
                tables[path] = error.splits
    return with_splits(statements.name, [statements], split_lists(others, setting), setting, tables)[0]


class _Search:
    """Reads, in ranks: `labels.*`, any `metadata.*`, a file for each image, files with telling names, and the others.

    The first rank that has labels is taken. A later one adds images that have none yet, and must not contradict it.
    A `metadata.*` whose columns of labels had to be guessed comes last.
    """

    def __init__(self, folder: Candidate) -> None:
        self._folder, self._names = folder, list(folder.setting.images)
        self._of_files = replace(folder.setting, is_found=True)
        self._kept: list[Found] = []
        self._beside: list[Found] = []
        self._taken: dict[Path, str] = {}
        """The `files` of all that was read."""
        self._numbers: dict[str, int] = {}
        """Where no image is known, the keys stand for them."""
        self._split_tables: dict[Path, Mapping[str, str]] = {}

    def run(self, *, asked_for: bool) -> tuple[list[Statements], list[Statements]]:
        folder = self._folder
        own, named, likely, others = self._ranked()
        self._take(self._files(own, strict=True))
        is_settled = bool(self._kept)
        metadata = list(self._files(named))
        self._take((one for one in metadata if not one.is_guess), is_settled=is_settled)
        self._take(self._layouts(), is_settled=is_settled)
        lists = split_lists((path for path in folder.files if not self._taken.get(path)), folder.setting)
        for paths in (likely, others):
            self._take(self._files(path for path in paths if path not in lists), is_settled=is_settled)
        self._take((one for one in metadata if one.is_guess), is_settled=is_settled)
        if self._names and not folder.named:
            self._add_class_folders(asked_for=asked_for, is_settled=is_settled)
        if not self._kept:
            for path in own:
                read_file(self._file(path), place=path)  # To say what is wrong with it.
            return [], []
        for record in (record for one in self._kept for record in one.messages):
            log.handle(record)
        parts = [one.statements for one in self._kept]
        if parts[1:]:  # A split without the class 0 counts as the others do.
            proven, taxonomy = {path for part in parts for path in part.files}, folder.setting.taxonomy
            homes = [
                one.statements.path.parent if one.statements.path and not one.is_folder else folder.path
                for one in self._kept
            ]
            parts = [with_class_names(part, home, taxonomy, proven) for part, home in zip(parts, homes, strict=True)]
        if any(part.splits for part in parts if part.path == folder.path):
            lists = {}  # The dataset has said which lists count.
        parts = with_splits(folder.name, parts, lists, folder.setting, self._split_tables)
        for path in (path for part in parts for path in part.files):
            folder.passed_over.pop(path, None)
        return parts, [one.statements for one in self._beside]

    def _ranked(self) -> list[list[Path]]:
        folder = self._folder
        ranks: list[list[Path]] = [[], [], [], []]
        for path in () if folder.named else filter(has_known_suffix, folder.files):
            stem = path.stem.lower()
            if _UNLIKELY.search(stem) or (stem != "labels" and loosest_form(clean_key(stem)) in folder.setting.by_stem):
                continue
            if stem == "sample" and path.with_stem("test").exists():  # A competition's made-up submission.
                continue
            place = path.relative_to(folder.path).as_posix().lower()
            if _PREDICTED.search(stem):
                folder.passed_over[path] = PREDICTIONS
            elif YOLO_RUN.search(place):
                continue
            elif stem in ("labels", "metadata"):
                ranks[stem != "labels" or path.parent != folder.path].append(path)
            else:
                ranks[2 if _LIKELY.search(place) else 3].append(path)
        return ranks

    def _file(self, path: Path) -> Candidate:
        folder = self._folder
        return Candidate(str(Path(folder.name, path.relative_to(folder.path))), path, self._of_files)

    def _files(self, paths: Iterable[Path], *, strict: bool = False) -> Iterator[Found]:
        """Until labels are found, a fault is raised if its file is about these images: no other may stand in for it."""
        is_first, misses = not self._kept, 0
        for path in sorted(paths, key=lambda path: len(path.parts)):
            if path in self._taken:
                continue
            if misses == _MOST_TRIED:
                self._folder.passed_over[path] = "one of too many files to try; if it has labels, name it with --labels"
                continue
            source = self._file(path)
            try:
                with held_messages() as messages:
                    statements = read_file(source, place=path, alone=False)
            except SplitsOnlyError as table:
                self._split_tables[path] = table.splits
            except NoImageColumnError:
                misses += 1
            except PrivlabelError as error:
                is_fault = not isinstance(error, NotLabelsError)
                if strict or (is_first and is_fault and self._mentions_an_image(path)):
                    raise
                misses += 1
                if is_fault or isinstance(error, NoMatchError) or path.suffix.lower() != ".txt":
                    reason = str(error).removeprefix(source.name).strip(":,. ").replace(source.name, "it")
                    self._folder.passed_over[path] = reason
            else:
                yield self._found(statements, messages)

    def _layouts(self) -> Iterator[Found]:
        """Those with a file for each image."""
        folder, is_first = self._folder, not self._kept
        found = filter(None, map(yolo.read, [folder])) if folder.named else readings(folder)
        while True:
            try:
                with faults_named(folder.name), held_messages() as messages:
                    if (statements := next(found, None)) is None:
                        return
                    statements = self._of_folder(statements)
            except PrivlabelError as error:
                if is_first:
                    raise
                log.warning("Passed over other labels. %s", error)
                continue
            yield self._found(statements, messages)

    def _found(self, statements: Statements, messages: list[LogRecord]) -> Found:
        self._taken.update(statements.files)
        if self._names:
            return Found(statements, messages, match_keys(statements.keys, self._names).found)
        numbers = self._numbers
        return Found(statements, messages, {key: numbers.setdefault(key, len(numbers)) for key in statements.keys})

    def _of_folder(self, statements: Statements) -> Statements:
        folder = self._folder
        if statements.form != "yolo":
            statements = with_class_names(statements, folder.path, folder.setting.taxonomy)
        return anchored(replace(statements, path=folder.path), folder.setting.images, alone=False)

    def _mentions_an_image(self, path: Path) -> bool:
        try:
            text = read_text(path)
        except (ValueError, OSError):
            return path.suffix.lower() != ".txt"  # A workbook could.
        words, stems = re.finditer(r'[^,;|\t\r\n"<>/\\]+', text), self._folder.setting.by_stem
        return any(loosest_form(word[0].strip()) in stems and not word[0].isdigit() for word in words)

    def _take(self, rank: Iterable[Found], *, is_settled: bool = False) -> None:
        """Files about different images add up. With `is_settled`, the user's own `labels.*` has been read."""
        earlier, found = list(self._kept), list(rank)
        for one in sorted(found, key=lambda one: one.extent, reverse=True) if found[1:] else found:
            if any(map(one.only_describes_tests_of, found)):
                self._pass_over(one, _OTHER_LABELS)
                continue
            rivals = [other for other in self._kept if other.overlaps(one)]
            if earlier and one.has_annotators and not any(other.has_annotators for other in earlier):
                if is_settled and len(one.statements.annotators) > 1 and one.classes <= earlier[0].classes:
                    self._beside.append(one)
                    continue
                if rivals:
                    self._pass_over(one, _OTHER_LABELS)
                    continue
            if not (is_settled and rivals):
                rivals = [other for other in rivals if not (one.has_annotators and other.has_annotators)]
                for other in rivals:
                    if difference := one.difference(other):
                        raise self._several(other, one, f" They differ about {difference}.")
                    if one.is_as_likely_as(other):
                        raise self._several(other, one)
            if whole := next((other for other in rivals if other.says_all_of(one)), None):
                self._pass_over(one, ADDS_NO_LABEL, whole)
            elif earlier and (rivals or not any(one.classes & other.classes for other in earlier)):
                self._pass_over(one, _OTHER_LABELS)
            elif rivals and not all(own.statements.is_long for own in (one, *rivals)):
                raise self._several(rivals[0], one)
            else:
                self._kept.append(one)
        self._kept.sort(key=lambda one: (one not in earlier, one.statements.name))

    def _several(self, one: Found, other: Found, detail: str = "") -> PrivlabelError:
        return PrivlabelError(
            f"{self._folder.name} has several label files: {one.title}, {other.title}.{detail} "
            "Choose one with --labels."
        )

    def _pass_over(self, one: Found, reason: str, whole: Found | None = None) -> None:
        """A COCO file that only repeats the `whole` one is part of the same dataset."""
        files = {
            **one.statements.files,
            **({} if one.is_folder else dict.fromkeys(filter(None, [one.statements.path]), "")),
        }
        if whole and whole.statements.form == one.statements.form == "coco":
            whole.statements = replace(whole.statements, files={**whole.statements.files, **files})
        else:
            self._folder.passed_over.update(dict.fromkeys(files, reason))

    def _add_class_folders(self, *, asked_for: bool, is_settled: bool) -> None:
        """For the folders of which no image has labels yet, as where only one split has a table."""
        folder = self._folder
        inside = [name for name, path in folder.setting.images.items() if path.is_relative_to(folder.path)]
        if self._kept and not is_settled and (every := self._class_folders(inside, asked_for=False)):
            for one in self._kept:
                if difference := one.difference(every):
                    log.warning("%s counts, and the class folders differ from it, as about %s.", one.title, difference)
        labelled = {posixpath.dirname(self._names[image]) for one in self._kept for image in one.images}
        images = [name for name in inside if posixpath.dirname(name) not in labelled]
        if not (found := self._class_folders(images, asked_for=asked_for and not self._kept)):
            return
        if not self._kept or any(found.classes & other.classes for other in self._kept):
            self._kept.insert(0, found)
        else:
            log.warning(
                "%s has no labels for %s in folders such as %s, whose names are none of its classes. To read those "
                "as classes, name their folder with `import labels`.",
                *(self._kept[0].title, count(len(found.images), "image"), posixpath.dirname(found.statements.keys[0])),
            )

    def _class_folders(self, images: list[str], *, asked_for: bool) -> Found | None:
        with held_messages() as messages:
            statements = read_class_folders(self._folder, images, asked_for=asked_for) if images else None
            return self._found(self._of_folder(statements), messages) if statements else None
